import json
from dataclasses import replace

import msgspec
import pytest

import deixis
from deixis.annotate.checks.ledger import Ledger
from deixis.annotate.records import Stated
from deixis.engine.progress import silent
from deixis.engine.scene.description import Description, inline
from tests.annotate import spoiling
from tests.annotate.conftest import described
from tests.annotate.test_store import retype
from tests.app.test_cli import records
from tests.evaluation import office
from tests.synvl3d.conftest import libraries  # noqa: F401


@pytest.fixture
def found(opened, dataset):
    scene = json.loads((dataset / "scenes/a.boxes.json").read_text())
    scene["objects"][1]["color"] = [40, 80, 200]
    office.write_json(dataset / "scenes/a.boxes.json", scene)
    checker = Ledger(opened()[0]).checker("a")

    def check(marked, **fields):
        findings = checker(msgspec.convert(described(0, "a", marked, **fields), Description))
        return [
            (one.kind, *(inline(fix.description.text, fix.description.phrases) for fix in one.fixes[:1]))
            for one in findings
        ]

    return check


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("the blue seat(1) beside the desk(0) that has a lamp(3) on it", []),
        ("On the desk(0) there is a lamp(3).", []),
        ("the chair(2) that is not next to the desk(0)", []),
        ("the sofa(3) on the desk(0)", [("noun", "the lamp(3) on the desk(0)")]),
        ("the lamp(3) under the desk(0)", [("relation", "the lamp(3) on the desk(0)")]),
        ("the chair(2) closest to the desk(0)", [("relation", "the chair(2) farthest from the desk(0)")]),
        ("the chair(2) next to the desk(0)", [("relation", "the chair(1) next to the desk(0)")]),
        ("the red chair(1) next to the desk(0)", [("colour", "the blue chair(1) next to the desk(0)")]),
        ("the chair(1)", [("ambiguous", "the chair(1,2)")]),
        ("the lamp(3) on the desk(9)", [("link", "the lamp(3) on the desk")]),
        ("the lamp(3) on the desk", [("link", "the lamp(3) on the desk(0)")]),
    ],
)
def test_each_kind_of_mistake_is_found_with_its_fix(found, marked, expected):
    assert found(marked) == expected


def test_a_text_without_links_is_checked_by_its_nouns(found):
    assert [found("The chair closest to the desk.", targets=[at]) for at in (1, 3)] == [[], [("noun",)]]
    assert found("The chair closest to the desk.", targets=[2])[0][0] == "relation"


def test_the_command_sees_edits_and_only_what_changed_is_checked_again(opened, dataset):
    assert [(one["description"], one["kind"]) for one in records("check", dataset)] == [("d2", "relation")]
    collection, editor = opened()
    ledger, lamp = Ledger(collection), collection.site("a").boxes[3]
    assert ledger.update(silent) == 0
    retype(collection, editor, 2, "under", "on")
    assert (ledger.update(silent), deixis.check(dataset)) == (1, [])
    editor.change_object("a", replace(lamp, center=lamp.center + 3), "Move")
    assert [one["description"] for one in deixis.check(dataset)] == ["d1", "d2"]
    editor.state("a", lamp, [Stated("on", 0, True)])
    assert deixis.check(dataset) == []


@pytest.mark.models
def test_the_model_disagrees_where_the_rules_cannot_read(dataset):
    rows = [
        described(at, "a", "Of these seats I want the more distant one from the desk", targets=[at]) for at in (1, 2)
    ]
    file = office.write_lines(dataset / "mine.jsonl", rows)
    assert deixis.check(dataset, file) == []
    assert [(one["description"], one["kind"]) for one in deixis.check(dataset, file, model="auto")] == [("d1", "model")]


def test_spoilt_descriptions_come_first_and_few_clean_ones_are_doubted(libraries, tmp_path):  # noqa: F811
    deixis.synth(tmp_path / "houses", 12, seed=21, rooms=(1, 2))
    scores = spoiling.measured(tmp_path / "houses", None, tmp_path, spoiling.OF_OURS)
    assert (scores["in the first tenth"] >= 90, scores["clean flagged"] < 2) == (True, True), scores
