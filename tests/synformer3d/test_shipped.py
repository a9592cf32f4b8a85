"""The shipped weights, on rooms and sentences that are in no training set."""

import shutil

import numpy as np
import pytest

import deixis
from deixis.engine.places import RESOURCES
from deixis.engine.scene.geometry import looking
from deixis.engine.scene.opening import open_scene
from tests.evaluation import office

pytestmark = pytest.mark.models
MORE = [(5, "window", [3.5, 2.6, 1.5, 1, 0.1, 1.2]), (6, "theremin", [-2, 2, 0.5, 0.5, 0.3, 1])]


@pytest.fixture
def room(tmp_path, models):
    def make(objects=(*office.OBJECTS, *MORE)):
        return deixis.Session(
            open_scene(office.write_json(tmp_path / "a.boxes.json", office.box_file(objects))), models=models
        )

    return make


def ids(boxes):
    return sorted(box.id for box in boxes)


def test_they_are_small():
    assert sum(path.stat().st_size for path in (RESOURCES / "synformer3d").iterdir()) < 10e6


def test_none_one_or_many_are_found(room):
    expected = {
        "the chair next to the desk": [1],
        "There are two chairs. I want the one that is not at the desk.": [2],
        "the seat farthest from the window": [1],
        "the theremin": [6],
        "all the chairs": [1, 2],
        "the bathtub": [],
        "the bin": [4],
        "the thing on the desk": [3],
    }
    session = room()
    assert {text: ids(session.ask(text).boxes) for text in expected} == expected
    assert [ids(answer.boxes) for answer in session.ask_all(list(expected), "ground")] == list(expected.values())


def test_a_plain_name_is_found_however_many_share_it():
    assert deixis.open("demo").ask("the chair").boxes[0].label.endswith("chair")


def test_each_phrase_has_its_own_object_and_the_subjects_comes_first(room):
    text = "Near the window there is a chair"
    assert [(text[p.start : p.end], ids(p.boxes)) for p in room().ask(text).phrases] == [
        ("chair", [2]),
        ("window", [5]),
    ]


def test_left_is_the_viewers(room):
    session, views = room(), [looking(np.array([1.5, y, 2]), np.copysign(np.pi / 2, -y), -0.3) for y in (-5, 5)]
    assert [ids(session.ask("the chair on the left", viewpoint=view).boxes) for view in views] == [[1], [2]]


def test_its_own_heads_answer_and_caption_when_it_is_named(room):
    session = room()
    assert session.ask("How many chairs are there?", model="synformer3d").answer == "2."
    assert session.ask("What is on the desk?", model="synformer3d").answer == "Lamp."
    caption = session.ask("Describe the lamp", model="synformer3d")
    assert ids(caption.boxes) == [3]
    assert "lamp" in caption.answer


def test_no_candidate_is_dropped_and_past_the_limit_the_rules_answer(room):
    crowd = [(at, "chair", [at % 20, at // 20, 0.45, 0.5, 0.5, 0.9]) for at in range(1001)]
    piano = (2000, "piano", [-2, 0, 0.6, 1.5, 0.6, 1.2])
    assert ids(room([*crowd[:300], piano]).ask("the piano", model="synformer3d").boxes) == [2000]
    session = room([*crowd, piano])
    assert ids(session.ask("the piano").boxes) == [2000]
    with pytest.raises(deixis.DeixisError, match="limit is 1,000"):
        session.ask("the piano", model="synformer3d")


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_damaged_checkpoint_is_named(room, tmp_path, name):
    folder = shutil.copytree(RESOURCES / "synformer3d", tmp_path / "mine")
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(deixis.DeixisError, match="mine"):
        room().ask("the lamp", model=str(folder))


def test_a_text_over_the_token_limit_is_refused_and_one_at_it_is_read(room):
    session = room()
    assert session.ask("the lamp" + " ," * 508, task="ground", model="synformer3d").task == "ground"
    with pytest.raises(deixis.DeixisError, match="more than 512 tokens"):
        session.ask("the lamp" + " ," * 509, task="ground")
