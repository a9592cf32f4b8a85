import json
import shutil
from pathlib import Path

import pytest

import deixis
from deixis import DeixisError
from deixis.annotate.tags import Tags
from deixis.engine import remembered
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.scoring import score_run
from deixis.engine.hints import NO_HINTS, Hints
from tests import rooms
from tests.app import test_cli
from tests.evaluation import office
from tests.evaluation.office import write_json, write_lines


def test_each_failure_has_its_cause_and_the_gains_add_up(dataset):
    scored = score_run(dataset / "run.jsonl", dataset, dataset / "scanrefer.json")
    assert scored.causes.tolist() == office.CAUSES
    (result,) = test_cli.records(
        "score", dataset / "run.jsonl", "--dataset", dataset, "--annotations", dataset / "scanrefer.json"
    )
    assert (result["count"], result["missing"], result["metrics"]) == (8, 1, {"acc@0.25": 25, "acc@0.5": 12.5})
    assert sum(cause["gain"] for cause in result["causes"].values()) == 87.5
    assert sum(subset["count"] for subset in result["subsets"].values()) == 8
    assert "lost is not in" in result["notes"][0]


def test_two_runs_are_compared_case_by_case(dataset):
    change = deixis.score(dataset / "better.jsonl", dataset, dataset / "scanrefer.json", against=dataset / "run.jsonl")[
        "against"
    ]
    assert (change["fixed"], change["broke"], change["difference"], change["scenes"]) == (5, 1, 50, 3)
    assert change["interval"][0] < 50 < change["interval"][1]
    same = deixis.score(dataset / "run.jsonl", dataset, dataset / "scanrefer.json", against=dataset / "run.jsonl")[
        "against"
    ]
    assert same["interval"] == [0, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "x", "boxes": [[1, 2, 3]]}', "run.jsonl, line 8: .*length"),
        ('{"id": "x", "boxes": [[0, 0, 0, 1, -1, 1]]}', "line 8"),
        ('{"id": "x", "boxes": [[0, 0, "nan", 1, 1, 1]]}', "line 8"),
        ('{"id": "x", "box": [0, 0, 0, 1, 1, 1]}', "line 8: a prediction needs"),
        ('{"id": "a|1|0", "boxes": []}', "line 8: .* predicted already"),
        ('{"id": "x", "box', "line 8"),
        ('{"sample_id": 1, "dataset": "scanrefer", "pred_response": "here", "gt_response": []}', "line 8"),
    ],
)
def test_a_malformed_line_is_reported_with_its_number(dataset, line, message):
    with (dataset / "run.jsonl").open("a") as file:
        file.write(line)
    with pytest.raises(DeixisError, match=message):
        deixis.score(dataset / "run.jsonl", dataset, dataset / "scanrefer.json")


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n"])
def test_a_run_scores_the_same_however_its_lines_end(dataset, ending):
    run, others = dataset / "run.jsonl", (dataset, dataset / "scanrefer.json")
    clean = deixis.score(run, *others)
    run.write_bytes(("\ufeff" + run.read_text().replace("\n", ending)).encode())
    assert deixis.score(run, *others) == clean


def test_a_run_that_cannot_be_scored_says_what_it_needs(dataset):
    with pytest.raises(DeixisError, match="--annotations"):
        deixis.score(dataset / "run.jsonl")
    with pytest.raises(DeixisError, match="--dataset"):
        deixis.score(dataset / "run.jsonl", annotations=dataset / "scanrefer.json")
    with pytest.raises(DeixisError, match="--dataset"):
        deixis.score(
            write_lines(dataset / "ids.jsonl", [{"id": "a|1|0", "objects": [1]}]), None, dataset / "scanrefer.json"
        )
    with pytest.raises(DeixisError, match="Its first is for 7"):
        deixis.score(
            write_lines(dataset / "other.jsonl", [{"id": 7, "boxes": []}]), dataset, dataset / "scanrefer.json"
        )


def test_tags_last_and_two_windows_keep_each_others(dataset):
    first, second = Tags(dataset), Tags(dataset)
    assert not (dataset / "annotations.sqlite").exists()
    case = Case("a", "single", "nr3d", "a", "the chair", ("1",))
    first.set_tag(case, tag="ambiguous")
    second.set_tag(case, note="'; DROP TABLE tags; --")
    assert Tags(dataset).get_tag(case) == ("ambiguous", "'; DROP TABLE tags; --")
    assert Tags(dataset).get_tag(Case("a", "single", "sr3d", "a", "the chair", ("1",))) == ("", "")


@pytest.mark.models
def test_eval_resumes_to_the_same_run_which_scores_on_its_own(dataset):
    out, annotations = dataset / "ours.jsonl", dataset / "scanrefer.json"
    (result,) = test_cli.records("eval", dataset, annotations, "--out", out)
    assert (result["count"], result["missing"], result["objects"]) == (8, 1, "true")
    assert result["metrics"]["acc"] >= 75
    whole = out.read_text().splitlines()
    out.write_text("\n".join(whole[:4]) + "\n" + whole[4][:30])
    assert deixis.evaluate(dataset, annotations, out)["metrics"] == result["metrics"]
    assert [json.loads(line).get("objects") for line in out.read_text().splitlines() if '"case"' in line] == [
        json.loads(line).get("objects") for line in whole if '"case"' in line
    ]
    moved = shutil.move(dataset, dataset.with_name("moved"))
    assert deixis.score(moved / "ours.jsonl")["metrics"] == result["metrics"]


@pytest.mark.models
def test_eval_never_writes_into_another_file(dataset):
    annotations, before = dataset / "scanrefer.json", (dataset / "run.jsonl").read_bytes()
    with pytest.raises(DeixisError, match="not a run that eval began"):
        deixis.evaluate(dataset, annotations, dataset / "run.jsonl")
    assert (dataset / "run.jsonl").read_bytes() == before
    deixis.evaluate(dataset, annotations, dataset / "ours.jsonl")
    with pytest.raises(DeixisError, match=r"other settings \(model, weights\)"):
        deixis.evaluate(dataset, annotations, dataset / "ours.jsonl", model="appearance")


@pytest.mark.models
def test_eval_does_not_carry_on_once_a_scene_has_other_boxes_or_hints(tmp_path):
    scan = rooms.write_pose_list(tmp_path / "scenes" / "room")
    boxes = scan.with_suffix(".boxes.json")
    rooms.write_boxes(boxes, source_from_room=rooms.TILTED)
    first = rooms.FURNITURE[0]
    row = {"scene_id": "room", "object_id": first.id, "object_name": first.label, "ann_id": 0}
    arguments = tmp_path, write_json(tmp_path / "refer.json", [row | {"description": first.label}]), tmp_path / "run"
    result, before = deixis.evaluate(*arguments), arguments[2].read_bytes()

    remembered.keep(scan, Hints(depth_scale=500))
    with pytest.raises(DeixisError, match="room has other boxes, or is read in another way"):
        deixis.evaluate(*arguments)
    remembered.keep(scan, NO_HINTS)
    assert deixis.evaluate(*arguments) == result

    rooms.write_boxes(boxes, rooms.FURNITURE[:2], source_from_room=rooms.TILTED)
    with pytest.raises(DeixisError, match="room has other boxes"):
        deixis.evaluate(*arguments)
    assert arguments[2].read_bytes() == before


@pytest.mark.models
def test_our_runs_know_what_was_never_proposed_and_what_no_frame_saw(tmp_path):
    scan = rooms.write_pose_list(tmp_path / "scenes" / "room")
    rooms.write_boxes(scan.with_suffix(".boxes.json"), source_from_room=rooms.TILTED)
    (tmp_path / "proposals").mkdir()
    rooms.write_boxes(tmp_path / "proposals/room.boxes.json", rooms.FURNITURE[:1], source_from_room=rooms.TILTED)
    rows = [
        {
            "scene_id": "room",
            "object_id": box.id,
            "object_name": box.label,
            "ann_id": 0,
            "description": f"the {box.label}",
        }
        for box in rooms.FURNITURE
    ]
    write_json(tmp_path / "refer.json", rows)
    causes = [
        deixis.evaluate(tmp_path, tmp_path / "refer.json", tmp_path / f"{n}.jsonl", sampling=deixis.Sampling(n))[
            "causes"
        ]
        for n in (12, 1)
    ]
    assert causes[0] == {"target never proposed": {"count": 4, "gain": 80}}
    assert causes[1]["target in no chosen frame"]["count"] >= 1
    evidence = score_run(tmp_path / "1.jsonl").run.evidence["room"]
    assert (len(evidence.frames), len(evidence.candidates)) == (1, 1)


def test_a_run_and_tags_of_the_first_version_still_open(dataset):
    shutil.copytree(Path(__file__).with_name("version-1"), dataset, dirs_exist_ok=True)
    result = deixis.score(dataset / "ours.jsonl")
    assert (result["count"], result["missing"], result["metrics"]["acc"]) == (8, 1, 75)
    assert Tags(dataset).get_tag(score_run(dataset / "ours.jsonl").cases[1]) == ("ambiguous", "two are as close")
