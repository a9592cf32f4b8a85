"""Runs whose ids, boxes or references are not what they seem, the causes of failures, and comparisons."""

import os
import subprocess
import sys

import msgspec
import numpy as np
import pytest

import deixis
from deixis import DeixisError
from deixis.annotate.collection import Collection
from deixis.annotate.editor import Editor
from deixis.app.score_printing import print_scores
from deixis.engine.evaluation.benchmarks import read_cases
from deixis.engine.evaluation.comparison import compute_interval
from deixis.engine.evaluation.dataset import Dataset
from deixis.engine.evaluation.scoring import score_run
from deixis.engine.evaluation.tables import row_of
from tests.evaluation import office
from tests.evaluation.office import BOUNDS, OBJECTS, box_file, write_json, write_lines

FAR_BOX = [40, 40, 0, 1, 1, 1]
TEXTS = ["a wide desk", "the near chair", "the far chair here", "one small lamp on top", "some grey trash can"]


@pytest.fixture
def annotations(tmp_path):
    """One case for each object of the office."""
    return office.write_scanrefer(tmp_path, OBJECTS, enumerate(TEXTS))


@pytest.fixture
def no_java(monkeypatch):
    monkeypatch.setenv("PATH", "")


def write_run(annotations, predictions, name="run.jsonl"):
    lines = [{"id": f"a|{index}|{index}", **prediction} for index, prediction in enumerate(predictions)]
    return write_lines(annotations.with_name(name), lines)


def score_predictions(annotations, predictions, **options):
    return deixis.score(write_run(annotations, predictions), annotations.parent, annotations, **options)


def join_notes(summary):
    return " ".join(summary["notes"])


def test_ids_that_contradict_their_boxes_are_reported_and_the_boxes_are_scored(annotations):
    far = score_predictions(annotations, [{"objects": [index], "boxes": [FAR_BOX]} for index in BOUNDS])
    assert far["metrics"] == {"acc@0.25": 0, "acc@0.5": 0}
    assert "`objects` and `boxes` disagree: 5" in join_notes(far)
    proposal_ids = score_predictions(annotations, [{"objects": [4 - i], "boxes": [BOUNDS[i]]} for i in BOUNDS])
    assert (proposal_ids["metrics"], proposal_ids["causes"]) == ({"acc@0.25": 100, "acc@0.5": 100}, {})


def test_a_correct_id_does_not_make_a_loose_box_tight(annotations):
    summary = score_predictions(annotations, [{"objects": [0], "boxes": [office.LOOSE_DESK]}])
    assert summary["metrics"] == {"acc": 20, "acc@0.25": 20, "acc@0.5": 0}


@pytest.mark.parametrize("extra", [{"objects": []}, {"objects": [0]}])
def test_one_line_with_ids_does_not_fail_the_others(annotations, extra):
    predictions = [{"boxes": [[x + 0.02, *rest]]} for x, *rest in BOUNDS.values()]
    summary = score_predictions(annotations, [predictions[0] | extra, *predictions[1:]])
    assert (summary["metrics"], summary["causes"]) == ({"acc@0.25": 100, "acc@0.5": 100}, {})


def test_an_id_that_is_not_in_the_scene_is_wrong_and_is_reported(annotations):
    run = write_run(annotations, [{"objects": [index]} for index in (0, 1, 72, 73, 74)])
    scored = score_run(run, annotations.parent, annotations)
    assert scored.summary()["causes"] == {"object not in the scene": {"count": 3, "gain": 60}}
    assert "a has no object 72" in scored.notes[0]
    assert row_of(scored, 2).predicted == "#72 (not in the scene)"


def test_an_unknown_id_is_a_false_positive_among_several_targets(annotations):
    rows = [
        {"scene_id": "a", "ann_id": index, "description": "chairs", "object_ids": ids, "eval_type": "mt"}
        for index, ids in enumerate([[], [1, 2]])
    ]
    multi = write_json(annotations.with_name("multi.json"), rows)
    lines = [{"id": "a|0", "objects": [99]}, {"id": "a|1", "objects": [99, 1, 2]}]
    scored = score_run(write_lines(annotations.with_name("run.jsonl"), lines), annotations.parent, multi)
    assert scored.values.tolist() == [0, 0.8]


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("two corners", lambda center, size: [*(center - size / 2), *(center + size / 2)]),
        ("minimum corner and size", lambda center, size: [*(center - size / 2), *size]),
        ("centre and half size", lambda center, size: [*center, *(size / 2)]),
        ("millimetres", lambda center, size: [*(1000 * center), *(1000 * size)]),
        ("feet", lambda center, size: [*(center / 0.3048), *(size / 0.3048)]),
    ],
)
def test_boxes_in_another_convention_are_reported(tmp_path, name, convert):
    objects = [(index, label, np.add(bounds, (5, 5, 0, 0, 0, 0)).tolist()) for index, label, bounds in OBJECTS]
    annotations = office.write_scanrefer(tmp_path, objects, enumerate(TEXTS))
    predictions = [{"boxes": [convert(*np.reshape(bounds, (2, 3)))]} for _, _, bounds in objects]
    summary = score_predictions(annotations, predictions)
    assert summary["metrics"]["acc@0.5"] == 0
    assert f"The boxes look like {name}," in join_notes(summary)
    assert score_predictions(annotations, [{"boxes": [bounds]} for _, _, bounds in objects])["notes"] == []


def test_corners_with_a_negative_maximum_are_refused_with_the_likely_cause(annotations):
    with pytest.raises(DeixisError, match=r"line 1: .*not two corners"):
        score_predictions(annotations, [{"boxes": [[-3, -1, 0, -2, 1, 1]]}])


@pytest.mark.parametrize("miss", [{"boxes": []}, {"boxes": [FAR_BOX]}, {"objects": []}, {}])
def test_a_caption_without_a_box_on_its_target_is_empty_and_has_a_gain(annotations, no_java, miss):
    lines = [
        {"id": f"a|{index}", "answer": text, **(miss if index else {"boxes": [BOUNDS[0]]})}
        for index, text in enumerate(TEXTS)
    ]
    run = write_lines(annotations.with_name("run.jsonl"), lines)
    summary = deixis.score(run, annotations.parent, annotations, task="caption")
    assert (summary["metrics"]["cider"], summary["metrics"]["cider@0.5"]) == pytest.approx((1000, 200))
    assert summary["causes"] == {"target never proposed": {"count": 4, "gain": pytest.approx(800)}}


def test_captions_of_given_objects_need_no_boxes_and_are_compared_by_cider(annotations, no_java):
    new, old = (
        write_lines(annotations.with_name(name), [{"id": f"a|{i}", "answer": text} for i, text in enumerate(texts)])
        for name, texts in (("new.jsonl", TEXTS), ("old.jsonl", [*TEXTS[:4], ""]))
    )
    summary = deixis.score(new, annotations.parent, annotations, task="caption", against=old)
    assert (summary["metrics"]["cider@0.5"], summary["against"]["difference"]) == pytest.approx((1000, 200))


def test_scanqa_results_with_one_reference_need_the_annotations(tmp_path, no_java):
    question = {"scene_id": "a", "question_id": "val-a-0", "question": "What?", "answers": ["a lamp", "lamp"]}
    line = {"dataset": "scanQA", "sample_id": "scanqa_val-a-0_0", "pred_response": "lamp", "gt_response": "a lamp"}
    run = write_lines(tmp_path / "run.jsonl", [line])
    with pytest.raises(DeixisError, match=r"only the first accepted answer.*--annotations"):
        deixis.score(run)
    questions = write_json(tmp_path / "qa.json", [question])
    assert deixis.score(run, annotations=questions)["metrics"]["em"] == 100
    capitalized = deixis.score(write_lines(run, [line | {"pred_response": "Lamp."}]), annotations=questions)
    assert "only in capitals" in join_notes(capitalized)


@pytest.fixture
def proposals(tmp_path):
    """The desk has only a loose proposal, the far chair and the trash can have none, and no id is a true one."""
    boxes = [(10, "table", office.LOOSE_DESK), (11, "chair", BOUNDS[1]), (12, "lamp", BOUNDS[3])]
    write_json(tmp_path / "proposals/a.boxes.json", box_file(boxes))
    return [bounds for _, _, bounds in boxes]


def test_a_minimal_run_among_the_proposals_knows_what_was_never_proposed(annotations, proposals):
    run = write_run(annotations, [{"boxes": [proposals[index]]} for index in (0, 1, 1, 1, 2)])
    scored = score_run(run, annotations.parent, annotations)
    never_proposed = "target never proposed"
    assert scored.causes.tolist() == [never_proposed, "", never_proposed, "wrong class", never_proposed]
    assert (row_of(scored, 1).predicted, row_of(scored, 1).expected) == ("proposal 11 (chair) on chair #1", "chair #1")


def test_a_run_with_boxes_of_its_own_is_not_explained_by_the_proposals(annotations, proposals):
    summary = score_predictions(annotations, [{"boxes": [[0, 0, 0.4, 3, 1, 0.8]]}, {"boxes": [BOUNDS[2]]}])
    assert set(summary["causes"]) == {"loose box", "same-class distractor", "no prediction"}


@pytest.mark.parametrize(
    ("target_label", "text", "picked_label", "cause"),
    [
        ("toilet paper", "The toilet paper is white. The toilet-paper hangs.", "toilet", "wrong class"),
        ("toilet paper", "the toilet paper beside the toilet", "toilet", "picked the anchor"),
        ("sink", "the sink above the toilet paper", "toilet", "wrong class"),
        ("lamp", "the black desk lamp", "desk", "wrong class"),
        ("lamp", "it is on the desk. lamp is black", "desk", "picked the anchor"),
        ("table", "the bedside table", "bed", "wrong class"),
        ("box", "the box between the shelves", "book_shelf", "picked the anchor"),
        ("desk", "the table by the window", "table", "wrong class"),
        ("couch", "the sofa behind the table", "table", "picked the anchor"),
        ("Office_Chair", "the chair", "office chair", "same-class distractor"),
    ],
)
def test_a_word_of_a_compound_name_is_not_an_anchor(tmp_path, target_label, text, picked_label, cause):
    objects = [(0, target_label, BOUNDS[0]), (1, picked_label, BOUNDS[2])]
    annotations = office.write_scanrefer(tmp_path, objects, [(0, text)])
    assert list(score_predictions(annotations, [{"objects": [1]}])["causes"]) == [cause]


def test_video_3d_llms_boxes_do_not_replace_a_scans_own_objects(tmp_path, annotations):
    deixis.open(tmp_path / "scenes/a.boxes.json").save(tmp_path / "scenes/scan.h5")
    table = {"scannet/scan": [FAR_BOX], "scannet/absent": [FAR_BOX]}
    write_json(tmp_path / "metadata/scannet_val_gt_box.json", table)
    dataset = Dataset(tmp_path)
    assert [box.label for box in dataset.truth("scan").boxes] == [label for _, label, _ in OBJECTS]
    assert dataset.truth("absent").bounds.tolist() == [FAR_BOX]


def test_unlike_runs_and_few_scenes_are_reported_in_a_comparison(annotations, proposals):
    among_proposals = write_run(annotations, [{"boxes": [proposals[0]]}] * 5, "old.jsonl")
    for predictions in ([{"objects": [index]} for index in BOUNDS], [{"boxes": [box]} for box in BOUNDS.values()]):
        summary = score_predictions(annotations, predictions, against=among_proposals)
        assert "run.jsonl selects among true objects, and old.jsonl among proposals" in join_notes(summary)
        assert "only 1 scene," in join_notes(summary)
    assert "selects among" not in join_notes(
        deixis.score(among_proposals, annotations.parent, annotations, against=among_proposals)
    )


@pytest.mark.parametrize("scene_count", [3, 30])
def test_the_interval_covers_the_true_difference_95_times_in_100(scene_count):
    generator = np.random.default_rng(0)
    counts = np.full(scene_count, 20)
    intervals = [compute_interval(counts * generator.normal(4, 10, scene_count), counts) for _ in range(1000)]
    assert np.mean([low <= 4 <= high for low, high in intervals]) == pytest.approx(0.95, abs=0.025)
    assert compute_interval(counts[:2] * 4.0, counts[:2]) is None


def test_a_score_is_rounded_once(tmp_path, capsys):
    """167 of 901 is 18.53496, which is 18.535 to four decimals."""
    annotations = office.write_scanrefer(tmp_path, OBJECTS, [(0, "the desk")] * 901)
    lines = [{"id": f"a|0|{index}", "objects": [int(index >= 167)]} for index in range(901)]
    print_scores(deixis.score(write_lines(tmp_path / "run.jsonl", lines), tmp_path, annotations), False)
    assert capsys.readouterr().out.splitlines()[1].split()[2] == "18.53"


def test_nr3d_is_scored_on_its_test_rooms_unless_another_split_is_named(tmp_path):
    annotations = office.write_nr3d(tmp_path)
    lines = [{"id": f"scene0011_00|{target}|0", "objects": [target]} for target in (0, 3)]
    run = write_lines(tmp_path / "run.jsonl", lines)
    summary = deixis.score(run, tmp_path, annotations)
    assert (summary["count"], summary["metrics"]["acc"]) == (2, 100)
    assert "Only the test split" in join_notes(summary)
    assert deixis.score(run, tmp_path, annotations, split="all")["metrics"]["acc"] == 40
    training_run = write_lines(run, [{"id": "scene0000_00|0|0", "objects": [0]}])
    assert "Cases in the training split: 3" in join_notes(deixis.score(training_run, tmp_path, annotations))


def test_rejected_texts_are_scored_as_published_and_that_is_reported(annotations):
    predictions = [{"objects": [index]} for index in (0, 2, 2, 3, 4)]
    published = score_predictions(annotations, predictions)
    Editor(Collection(annotations.parent, annotations)).judge(1, "rejected")
    summary = score_predictions(annotations, predictions)
    assert (summary["metrics"], published["notes"]) == (published["metrics"], [])
    assert "(rejected texts: 1). The published texts" in join_notes(summary)


def test_a_prediction_follows_its_text_when_the_annotations_are_renumbered(annotations):
    cases = read_cases(annotations)
    lines = [{"id": case.id, "objects": [index], "case": msgspec.to_builtins(case)} for index, case in enumerate(cases)]
    for line, case in zip(lines, cases[::-1], strict=True):
        line["id"] = line["case"]["id"] = case.id
    lines[2]["case"]["text"] = "an earlier wording"
    summary = deixis.score(write_lines(annotations.with_name("run.jsonl"), lines), annotations.parent, annotations)
    assert summary["metrics"]["acc"] == 100
    assert "not the one that the run was asked: 1, such as a|2|2" in join_notes(summary)


def test_nan_in_a_run_is_named(annotations):
    with pytest.raises(DeixisError, match=r"line 1: .*NaN"):
        score_predictions(annotations, [{"boxes": [[np.nan] * 6]}])


@pytest.mark.parametrize("template", ["{}", '{{"id": 1, "boxes": [], "extra": {}}}', '{{"pred_response": {}}}'])
def test_deeply_nested_json_is_one_error(annotations, template):
    run = annotations.with_name("run.jsonl")
    run.write_text(template.format("[" * 400_000 + "]" * 400_000))
    with pytest.raises(DeixisError, match=r"run\.jsonl"):
        deixis.score(run, annotations.parent, annotations)
    with pytest.raises(DeixisError, match="not a run that eval began"):
        deixis.evaluate(annotations.parent, annotations, run, model="spatial")


@pytest.mark.parametrize(
    ("script", "expected_output"),
    [("read line; kill -INT $PPID; read line", "interrupted"), ("exit 1", "METEOR is left out, as Java failed.")],
)
def test_meteor_does_not_hang_after_an_interrupt_or_a_crash(tmp_path, script, expected_output):
    java = tmp_path / "java"
    java.write_text(f"#!/bin/sh\n{script}\n")
    java.chmod(0o755)
    line = {"dataset": "scanqa", "sample_id": 0, "pred_response": "a stool", "gt_response": [str(tmp_path)]}
    program = (
        "import deixis, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: print(*deixis.score(sys.argv[1])['notes'])\n"
        "except KeyboardInterrupt: print('interrupted')"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, write_lines(tmp_path / "run.jsonl", [line])],
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert (result.stdout.strip(), result.stderr) == (expected_output, "")


def test_predictions_of_another_split_are_not_reported_as_unknown(tmp_path):
    annotations = office.write_nr3d(tmp_path)
    lines = [{"id": case.id, "objects": case.targets} for case in read_cases(annotations)]
    run = write_lines(tmp_path / "run.jsonl", lines)
    assert deixis.score(run, tmp_path, annotations, split="test")["notes"] == []
    write_lines(run, [*lines, {"id": "typo", "objects": [0]}])
    assert deixis.score(run, tmp_path, annotations, split="test")["notes"] == [
        "Predictions that are for no case of nr3d.csv, and are not scored: 1, such as typo."
    ]


def test_an_nr3d_run_that_records_no_split_is_split_by_room(tmp_path):
    cases = [
        msgspec.structs.replace(case, split=None, boxes=(FAR_BOX,)) for case in read_cases(office.write_nr3d(tmp_path))
    ]
    lines = [{"id": case.id, "boxes": [FAR_BOX], "case": msgspec.to_builtins(case)} for case in cases]
    run = write_lines(tmp_path / "run.jsonl", lines)
    assert "Cases in the training split: 3" in join_notes(deixis.score(run))
    assert deixis.score(run, split="test")["count"] == 2
    with pytest.raises(DeixisError, match="records no case that matches `--split validation`"):
        deixis.score(run, split="val")


def test_captions_scored_as_grounding_name_the_missing_option(annotations):
    run = write_lines(annotations.with_name("run.jsonl"), [{"id": "a|1", "answer": "a chair"}])
    with pytest.raises(DeixisError, match=r"first case is a\|0\|0\. For Scan2Cap, give `--task caption`"):
        deixis.score(run, annotations.parent, annotations)


def score_multiple_targets(annotations, target_ids, prediction):
    row = {"scene_id": "a", "ann_id": 0, "description": "chairs", "object_ids": target_ids, "eval_type": "mt"}
    run = write_lines(annotations.with_name("run.jsonl"), [{"id": "a|0", **prediction}])
    return deixis.score(run, annotations.parent, write_json(annotations.with_name("multi.json"), [row]))


def test_a_text_answer_is_not_a_prediction_of_no_object(annotations):
    summary = score_multiple_targets(annotations, [], {"answer": "1, 2"})
    assert (summary["metrics"]["f1@0.5"], summary["missing"]) == (0, 1)
    assert "lack their task's field" in join_notes(summary)


@pytest.mark.parametrize(
    ("boxes", "cause"), [([BOUNDS[1], BOUNDS[1]], "too many boxes"), ([[3, 2, 0.45, 0.5, 0.5, 3]], "loose box")]
)
def test_a_box_on_another_target_is_not_a_distractor(annotations, boxes, cause):
    assert list(score_multiple_targets(annotations, [1, 2], {"boxes": boxes})["causes"]) == [cause]


def test_acc_is_not_mentioned_for_cases_that_never_have_it(annotations):
    summary = score_multiple_targets(annotations, [1], {"objects": [], "boxes": [BOUNDS[1]]})
    assert (summary["metrics"]["f1@0.5"], summary["notes"]) == (100, [])


def test_only_the_first_box_of_a_single_target_is_scored_and_that_is_reported(annotations):
    summary = score_predictions(annotations, [{"objects": list(BOUNDS)}] * 5)
    assert summary["metrics"]["acc"] == 20
    assert "the first is scored: 5" in join_notes(summary)


def test_an_integer_answer_is_scored_as_text(tmp_path, no_java):
    question = {"scene_id": "a", "question_id": "0", "question": "How many?", "answers": ["3"]}
    run = write_lines(tmp_path / "run.jsonl", [{"id": 0, "answer": 3}])
    assert deixis.score(run, annotations=write_json(tmp_path / "qa.json", [question]))["metrics"]["em"] == 100


def test_a_comparison_of_runs_without_scene_names_asks_for_the_annotations(tmp_path):
    line = {"dataset": "scanrefer", "sample_id": 0, "pred_response": FAR_BOX, "gt_response": FAR_BOX}
    run = write_lines(tmp_path / "run.jsonl", [line])
    assert deixis.score(run, against=run)["notes"] == [
        "run.jsonl does not name its scenes, which the interval needs. Give --annotations."
    ]


def test_a_caption_metric_is_printed_on_one_row_with_its_thresholds(annotations, no_java, capsys):
    lines = [{"id": f"a|{index}", "answer": text, "boxes": [BOUNDS[0]]} for index, text in enumerate(TEXTS)]
    run = write_lines(annotations.with_name("run.jsonl"), lines)
    print_scores(deixis.score(run, annotations.parent, annotations, task="caption"), False)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["captions", "any", "box", "@0.25", "@0.5"] in rows
    assert ["cider", "1000.00", "200.00", "200.00"] in rows
