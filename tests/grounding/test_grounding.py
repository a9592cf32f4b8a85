"""Asking about a scene of labelled boxes, where every answer is known."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deixis import DeixisError, Session
from deixis.engine.scene.geometry import looking
from deixis.engine.scene.opening import open_scene
from tests import rooms
from tests.grounding.test_language import WORDS

pytestmark = pytest.mark.models

BEDROOM = (
    rooms.thing("bed", "bed", None, (0, 2, 0.3), (1.6, 2, 0.6)),
    rooms.thing("west stand", "nightstand", None, (-1.1, 2.7, 0.25), (0.4, 0.4, 0.5)),
    rooms.thing("east stand", "Night_Stand", None, (1.1, 2.7, 0.25), (0.4, 0.4, 0.5)),
    rooms.thing("bed lamp", "lamp", (250, 250, 250), (1.1, 2.7, 0.7), (0.2, 0.2, 0.4)),
    rooms.thing("desk", "desk", None, (-2, -2, 0.37), (1.4, 0.7, 0.74)),
    rooms.thing("desk lamp", "lamp", (20, 160, 40), (-2.4, -2, 0.94), (0.2, 0.2, 0.4)),
    rooms.thing("low box", "box", None, (-2, -2, 0.15), (0.3, 0.3, 0.3)),
    rooms.thing("big box", "box", None, (2.5, -2.5, 0.4), (0.8, 0.8, 0.8)),
    rooms.thing("mid box", "box", None, (0.3, -2.3, 0.2), (0.4, 0.4, 0.4)),
    rooms.thing("odd", "theremin", None, (2.5, 0, 0.5), (0.5, 0.3, 1)),
)


@pytest.fixture
def bedroom(tmp_path, models):
    return Session(open_scene(rooms.write_boxes(tmp_path / "bedroom.boxes.json", BEDROOM)), models=models)


def ids(answer):
    return {box.id for box in answer.boxes}


def test_names_colours_and_places_pick_the_right_objects(bedroom):
    expected = {
        "the bed": {"bed"},
        "the theremin": {"odd"},
        "the green lamp": {"desk lamp"},
        "the white lamp": {"bed lamp"},
        "the lamp on the desk": {"desk lamp"},
        "the lamp next to the bed": {"bed lamp"},
        "the box under the desk": {"low box"},
        "the box farthest from the desk": {"big box"},
        "the box closest to the theremin": {"big box"},
        "the box between the desk and the largest box": {"mid box"},
        "the smallest box": {"low box"},
        "the bedside table with a lamp on it": {"east stand"},
        "facing the bed, the nightstand on the left": {"west stand"},
        "all the boxes": {"low box", "big box", "mid box"},
        "the lamps on the desk": {"desk lamp"},
        "the bathtub": set(),
        "the giraffe": set(),
        "the box on the bed": set(),
    }
    assert {text: ids(bedroom.ask(text)) for text in expected} == expected


def test_left_is_as_the_viewer_sees_it(bedroom):
    from_south, from_north = looking(np.array([0, -5, 2]), np.pi / 2, -0.3), looking(np.array([0, 9, 2]), -np.pi / 2, 0)
    for text in ("the nightstand left of the bed", "the left nightstand"):
        assert ids(bedroom.ask(text, viewpoint=from_south)) == {"west stand"}
        assert ids(bedroom.ask(text, viewpoint=from_north)) == {"east stand"}
    assert ids(bedroom.ask("facing the bed, the left nightstand", viewpoint=from_north)) == {"west stand"}


def test_each_phrase_is_linked_to_its_own_object(bedroom):
    answer = bedroom.ask("🛋 the lamp on the desk")
    links = [(answer.text[phrase.start : phrase.end], [box.id for box in phrase.boxes]) for phrase in answer.phrases]
    assert links == [("lamp", ["desk lamp"]), ("desk", ["desk"])]


def test_questions_about_number_and_place_are_answered_from_the_objects(bedroom):
    expected = {
        "How many boxes are there?": "3.",
        "how many lamps are on the desk?": "1.",
        "How many ovens are in the room?": "0.",
        "Is there a lamp?": "Yes.",
        "Is there a lamp under the bed?": "No.",
        "Is there a lamp on the piano?": "No.",
        "Is there a box on the floor?": "Yes.",
        "Is there a giraffe?": "No.",
        "count every box": "3.",
        "how many lamp?": "2.",
        "What is under the desk?": "A box.",
        "Where is the green lamp?": "On the desk.",
        "Describe the green lamp": "A green lamp, 0.20 × 0.20 × 0.40 m. On the desk.",
    }
    assert {text: bedroom.ask(text).answer for text in expected} == expected


def test_the_baseline_goes_by_looks_alone(bedroom):
    assert ids(bedroom.ask("the green lamp", model="appearance")) == {"desk lamp"}
    assert len(bedroom.ask("the lamp on the desk", model="appearance").phrases) == 1


@pytest.mark.parametrize("request_", [{"text": " ? "}, {"text": "a" * 2001}, {"model": "gpt"}, {"task": "sing"}])
def test_a_request_that_makes_no_sense_is_refused(bedroom, request_):
    with pytest.raises(DeixisError):
        bedroom.ask(**{"text": "the bed"} | request_)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(words=st.lists(st.sampled_from([*WORDS, "closest to", "with", "largest", "box"]), max_size=8))
def test_any_string_of_words_grounds_with_scores_from_zero_to_one(bedroom, words):
    answer = bedroom.ask(" ".join([*words, "bed"]), task="ground")
    assert all(0 <= box.score <= 1 for box in (*answer.boxes, *answer.runners_up))
