"""Checks and fixes that follow an edit, and checks of large scenes."""

import dataclasses

import msgspec
import numpy as np
import pytest

import deixis
from deixis.annotate import spans
from deixis.annotate.checks.checker import Checker
from deixis.annotate.checks.facts import Facts
from deixis.annotate.sites import Site
from deixis.engine.scene import Box
from deixis.engine.scene.description import Description, Link, inline
from tests.annotate.conftest import described
from tests.evaluation import office

CHAIRS = [Box(np.array([index, 0, 0.45]), np.array([0.5, 0.5, 0.9]), id=index, label="chair") for index in range(6)]
SOFA = Box(np.array([2, 3, 0.4]), np.array([2, 0.9, 0.8]), id=6, label="sofa", color=(40, 80, 200))


def make_description(marked_text, **fields):
    return msgspec.convert(described(0, "a", marked_text, **fields), Description)


def check_description(description, boxes=(*CHAIRS, SOFA), source_text=None):
    return Checker(Facts(Site(tuple(boxes), (), np.eye(4)), {}))(description, source_text)


@pytest.mark.parametrize(
    ("text", "noun", "expected_targets"),
    [
        ("the clock above the green sofa", "sofa", ()),
        ("the clock above the green sofa", "clock", (6,)),
        ("Next to the sofa, the lamp", "sofa", ()),
        ("Next to the sofa, the lamp", "lamp", (6,)),
    ],
)
def test_only_a_link_of_the_subject_sets_the_target(text, noun, expected_targets):
    start = text.index(noun)
    assert spans.linked(make_description(text), start, start + len(noun), [6]).targets == expected_targets


def test_a_description_with_only_its_anchor_linked_gets_its_target_later():
    description = spans.linked(make_description("the chair near the sofa"), 19, 23, [6])
    assert spans.linked(description, 4, 9, [2]).targets == (2,)


@pytest.mark.parametrize(
    "replacement", [[dataclasses.replace(CHAIRS[3], label="fridge")], []], ids=["relabel", "delete"]
)
def test_the_first_fix_unlinks_only_the_object_that_changed(replacement):
    findings = check_description(make_description("the chairs(0,1,2,3,4,5)"), [*CHAIRS[:3], *replacement, *CHAIRS[4:]])
    fixed = next(fix for finding in findings for fix in finding.fixes).description
    assert (inline(fixed.text, fixed.phrases), fixed.targets) == ("the chairs(0,1,2,4,5)", (0, 1, 2, 4, 5))


@pytest.mark.parametrize(("color", "expected_kinds"), [("red", ["colour"]), ("blue", [])])
def test_a_color_within_a_phrase_is_checked(color, expected_kinds):
    text = f"the {color} sofa"
    description = Description(0, "a", "object", text, (6,), (Link(4, len(text), (6,)),))
    assert [finding.kind for finding in check_description(description)] == expected_kinds


@pytest.mark.parametrize(
    ("marked_text", "right_answer", "wrong_answer"),
    [
        ("How many chairs(0,1,2,3,4,5) are there?", "six", "5"),
        ("What colour is the sofa(6)?", "blue", "Red"),
        ("Is there a sofa(6)?", "yes", "no"),
        ("Is there a piano(none)?", "no", "yes"),
    ],
)
def test_an_answer_is_checked_against_the_targets(marked_text, right_answer, wrong_answer):
    assert check_description(make_description(marked_text, answers=[right_answer])) == []
    assert [finding.kind for finding in check_description(make_description(marked_text, answers=[wrong_answer]))] == [
        "answer"
    ]


@pytest.mark.parametrize(
    ("ending", "expected_messages"),
    [
        ("next to the piano", ["No object of the scene fits 'piano'."]),
        ("next to the theremin", ["No object of the scene fits 'theremin'."]),
        ("next to the piano(none)", []),
    ],
)
def test_a_noun_without_a_box_is_reported(ending, expected_messages):
    findings = check_description(make_description(f"the sofa(6) {ending}"), source_text="the sofa")
    assert [finding.message for finding in findings] == expected_messages


def test_a_target_that_is_the_anchor_is_reported():
    (finding,) = check_description(make_description("the sofa(6) farthest from the chair(0)", targets=[0]))
    assert (finding.kind, finding.fixes[0].description.targets) == ("link", (6,))


def test_no_break_spaces_are_read_as_spaces():
    findings = check_description(make_description("the sofa(6) next\u00a0to the chair(0)"))
    assert [finding.kind for finding in findings] == ["relation"]


def write_large_dataset(directory):
    objects = [
        {"id": index, "label": "chair", "center": [index % 60, index // 60, 0.45], "size": [0.5, 0.5, 0.9]}
        for index in range(2999)
    ]
    objects.append({"id": 2999, "label": "lamp", "center": [0, 0, 1.1], "size": [0.2, 0.2, 0.4]})
    (directory / "scenes").mkdir()
    office.write_json(directory / "scenes/a.boxes.json", {"scene": "a", "objects": objects})
    texts = ["the lamp(2999) on the chair(0)", "the lamp(2999) on the chair(1500)"]
    office.write_lines(
        directory / "descriptions.jsonl", [described(*pair) for pair in zip((0, 1), "aa", texts, strict=True)]
    )


def test_relations_are_checked_among_3000_objects(tmp_path):
    write_large_dataset(tmp_path)
    assert [(finding["description"], finding["kind"]) for finding in deixis.check(tmp_path)] == [("d1", "relation")]


def test_a_corrupted_findings_cache_is_rebuilt(dataset, cache_folder):
    expected_findings = deixis.check(dataset)
    (entry_path,) = cache_folder.glob("findings-*")
    content = entry_path.read_bytes()
    entry_path.write_bytes(content[:4096].ljust(len(content), b"\0"))
    assert deixis.check(dataset) == expected_findings != []


@pytest.mark.models
def test_every_check_says_that_the_model_skipped_a_scene_over_its_limit(tmp_path, caplog):
    write_large_dataset(tmp_path)
    for _ in range(2):
        caplog.clear()
        deixis.check(tmp_path, model="synformer3d")
        assert "it has 3,000 objects, and the model's limit is 1,000" in caplog.text
