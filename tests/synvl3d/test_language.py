import json
import re
from collections import Counter
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deixis
from deixis.engine.scene.description import Description, Link, from_inline, inline
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.scene.readers.boxes import read_boxes
from deixis.engine.synvl3d.casual.relations import denied
from deixis.engine.synvl3d.casual.talker import Talker
from deixis.engine.synvl3d.language.markup import written
from deixis.engine.synvl3d.language.nouns import features, plural
from deixis.engine.synvl3d.language.rephrasing import judged, rephrased
from tests.synvl3d import audit
from tests.synvl3d.conftest import records


def test_an_independent_check_disputes_nothing(dataset):
    descriptions, spans, claims, disputed = audit.audit(dataset, 2000)
    assert disputed == []
    assert descriptions == 2000 < min(spans, claims)


def test_the_check_notices_a_wrong_link_a_false_relation_and_a_wrong_target(dataset):
    house = audit.House(dataset / "scenes/house-00000.boxes.json")
    usable = [one for one in records(dataset)[:100] if one.get("style") == "one" and one.get("claims")]
    assert len(usable) > 20
    for one in usable:
        stranger = next(at for at, thing in house.things.items() if thing.label == "floor")
        assert list(
            audit.disputes(house, one | {"phrases": [*one["phrases"], one["phrases"][0] | {"objects": [0, stranger]}]})
        )
    placed = [
        (one, claim) for one in usable for claim in one["claims"] if claim["relation"] in ("on", "above", "below")
    ]
    for one, claim in placed:
        swapped = claim | {"subjects": claim["anchors"], "anchors": claim["subjects"]}
        assert claim.get("negated") or list(audit.disputes(house, one | {"task": "caption", "claims": [swapped]}))
    assert placed


def test_every_answer_of_grey_may_be_spelt_gray(dataset):
    answers = [one["answers"] for one in records(dataset) if "grey" in one.get("answers", ())]
    assert answers
    assert all("gray" in own for own in answers)


def test_a_denial_takes_the_place_of_the_article(dataset):
    graph = SceneGraph(read_boxes(dataset / "scenes/house-00000.boxes.json").boxes)
    talker, ids = Talker(graph, Random(0)), range(len(graph.boxes))
    clues = (denied(talker, at, talker.things) for at in list(ids) * 20)
    texts = " | ".join(written(clue.words, ids, tidy=False)[0] for clue in clues if clue)
    assert " no other " in texts
    assert not re.findall(r"\bno (?:an?|another|the) \w+", texts)


def test_there_is_data_for_every_task_level_and_relation(dataset):
    made = records(dataset)
    assert len({(one["scene"], one["text"].lower()) for one in made}) == len({one["id"] for one in made}) == 3000
    assert {one["level"] for one in made} == {"object", "view", "room", "house"}
    assert {(one["style"], min(len(one["targets"]), 2)) for one in made if one["task"] == "ground"} == {
        ("none", 0),
        ("one", 1),
        ("several", 2),
    }
    assert all(bool(one.get("answers")) == (one["task"] == "question") for one in made)
    assert all(("viewpoint" in one) == (one["level"] == "view") for one in made)
    claims = [claim for one in made for claim in one.get("claims", ())]
    assert {claim["relation"] for claim in claims} >= set(audit.WORDS) - {"same shape as"} | {
        "second leftmost",
        "second closest",
    }
    assert any(claim.get("negated") for claim in claims)
    sided = [one for one in made if any(re.search("left|right", claim["relation"]) for claim in one.get("claims", ()))]
    assert all("viewpoint" in one for one in sided)


def test_no_text_is_misspelt_by_its_assembly(dataset):
    slips = re.compile(r"[{}\[\]*]|  | [.,?]|\.\.|\ba [aeio]|\ban [^aeiou]|\b(\w+) \1\b|^\W|\s$", re.IGNORECASE)
    assert [one["text"] for one in records(dataset) if slips.search(one["text"])] == []


def test_answers_agree_with_the_objects(dataset):
    kinds = Counter()
    for one in (one for one in records(dataset) if one["task"] == "question"):
        objects = json.loads((dataset / "scenes" / f"{one['scene']}.boxes.json").read_text())["objects"]
        answer, text = one["answers"][0], one["text"].lower()
        if answer.isdigit():
            kinds["count"] += 1
            assert int(answer) == len(one["targets"])
        elif answer in ("yes", "no"):
            kinds[answer] += 1
            assert (answer == "yes") == bool(one["targets"])
        elif re.search("colou?r", text):
            kinds["colour"] += 1
            assert audit.looks(objects[one["targets"][0]]["color"], answer)
            assert not re.search(rf"\b{answer} {re.escape(objects[one['targets'][0]]['label'])}", text)
        elif answer in ("left", "right"):
            kinds["side"] += 1
            (x, y, _), (dx, dy, _) = one["viewpoint"]
            east, north, _ = objects[one["targets"][0]]["center"]
            assert (dx * (north - y) - dy * (east - x) > 0) == (answer == "left")
    assert len(kinds) == 5
    assert 0.4 < kinds["yes"] / kinds["no"] < 2.5


def test_plurals_and_captions():
    assert list(map(plural, ["wall shelf", "row of books", "box", "toy", "bathroom vanity"])) == [
        "wall shelves",
        "rows of books",
        "boxes",
        "toys",
        "bathroom vanities",
    ]
    assert features("It is a lamp with a yellow shade and an orange wooden base.") == ("a shade", "a wooden base")
    assert features("It is a bed with a metal frame and a bedside table.") == ("a metal frame",)
    assert features("It is a dresser with seven drawers.") == ("drawers",)
    assert features("It is a mug with a white background.") == features("It is a mug with a handle and a") == ()


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["🛋 ", "e\u0301 ", "the ", ", a red "]),
            st.sampled_from(["chair", "coffee table", "table"]),
            st.lists(st.integers(0, 999), max_size=3),
        )
    )
)
def test_the_papers_inline_form_reads_back_the_same(parts):
    text, links = "", []
    for before, noun, objects in parts:
        text += f" {before}{noun}"
        links.append(Link(len(text) - len(noun), len(text), tuple(objects)))
    assert from_inline(inline(text, links), ["table", "coffee table"]) == (text, tuple(links))


ORIGINAL = Description(
    "a/1", "a", "object", "the red mug on the coffee table", (3,), (Link(8, 11, (3,)), Link(19, 31, (7,)))
)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("the red mug(3) that is on the coffee table", "marks lost or invented"),
        ("the red mug(3) on the coffee table(7) by the sofa(1)", "marks lost or invented"),
        ("the red mug(7) on the coffee table(3)", "mark on another word"),
        ("The red mug(3) on the coffee table(7).", "unchanged"),
        ("the blue mug(3) on the coffee table(7)", "meaning changed"),
        ("the mug(3) on the red coffee table(7)", "meaning changed"),
        ("the red mug(3) under the coffee table(7)", "meaning changed"),
        ("the coffee table(7) on the red mug(3)", "meaning changed"),
        ("the red mug(3) that is not on the coffee table(7)", "meaning changed"),
    ],
)
def test_a_rephrasing_that_cannot_be_trusted_is_rejected(reply, reason):
    assert judged(ORIGINAL, reply) == reason


def test_a_sound_rephrasing_keeps_its_links():
    (new,), tally = rephrased(
        [ORIGINAL] * 2, lambda _: ["Atop the coffee table(7) you will find a red mug(3).", "Sure!"]
    )
    assert [(new.text[link.start : link.end], link.objects) for link in new.phrases] == [
        ("coffee table", (7,)),
        ("mug", (3,)),
    ]
    assert (new.targets, new.rephrases) == ((3,), "a/1")
    assert tally == {"accepted": 1, "marks lost or invented": 1}


@pytest.mark.models
def test_a_real_chat_model_is_offered_its_share(libraries, tmp_path):
    totals = deixis.synth(
        tmp_path / "set",
        1,
        rooms=(1, 1),
        descriptions=8,
        rephrase="HuggingFaceTB/SmolLM2-135M-Instruct",
        rephrase_share=0.5,
    )
    assert sum(totals["rephrasings"].values()) == 4
    made = msgspec.json.Decoder(Description).decode_lines((tmp_path / "set/descriptions.jsonl").read_bytes())
    assert len(made) == totals["descriptions"] == 8 + totals["rephrasings"].get("accepted", 0)
