"""Each benchmark's files, laid out as its publishers lay them out."""

import numpy as np
import pytest
import scipy.sparse
import trimesh

import deixis
from deixis import DeixisError
from deixis.engine.evaluation.benchmarks import get_default_split, list_source_files, read_cases
from deixis.engine.evaluation.dataset import Dataset
from deixis.engine.evaluation.splits import SCANNET_VALIDATION_ROOMS, normalize_split
from deixis.engine.places import PREPARED
from tests.evaluation.office import BOUNDS, write_json, write_lines

NR3D = '''stimulus_id,utterance,scan_id,instance_type,target_id,tokens,dataset,mentions_target_class
a-chair-2-1-2,"The chair, by the ""desk""",a,chair,1,"['the', 'chair', ',', 'by']",nr3d,True
a-chair-2-1-2,That one,a,chair,1,"['that', 'one']",nr3d,False
a-office_chair-3-1-2-7,Left chair,a,chair,1,"['left', 'chair']",nr3d,True
'''


def summary(cases):
    return [(case.id, case.text, case.targets, case.subsets) for case in cases]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + ",,,\r\n",
        lambda text: (
            "My sentences\n\n" + text.replace("True", "TRUE").replace("False", "FALSE").replace("scan_id", " Scan ID ")
        ),
        lambda text: text.replace(",", ";").replace("chair; by", "chair, by"),
    ],
)
def test_nr3d_however_it_was_saved(tmp_path, saved):
    (tmp_path / "nr3d.CSV").write_bytes(saved(NR3D).encode())
    assert summary(read_cases(tmp_path / "nr3d.CSV")) == [
        ("a|1|0", 'The chair, by the "desk"', ("1",), ("easy", "view-independent")),
        ("a|1|2", "Left chair", ("1",), ("hard", "view-dependent")),
    ]


def test_sr3d_has_anchors_and_is_scored_by_the_object_chosen(dataset):
    heading = "scan_id,target_id,utterance,stimulus_id,coarse_reference_type,anchor_ids\n"
    (dataset / "sr3d.csv").write_text(heading + 'a,1,the chair near it,a-chair-2-1-2,horizontal,"[0, 3]"\n' * 2)
    run = write_lines(dataset / "ids.jsonl", [{"id": "a|1|0", "objects": [1]}, {"id": "a|1|1", "objects": ["3"]}])
    result = deixis.score(run, dataset, dataset / "sr3d.csv")
    assert result["metrics"] == {"acc": 50, "acc@0.25": 50, "acc@0.5": 50}
    assert (list(result["causes"]), result["subsets"]["horizontal"]["count"]) == (["picked the anchor"], 2)


def test_unique_goes_by_scannets_classes_where_their_table_is_there(dataset):
    assert {case.subsets for case in read_cases(dataset / "scanrefer.json")} == {("unique by name",)}
    (dataset / "scannetv2-labels.combined.tsv").write_text(
        "id\traw_category\tnyu40id\n1\tchair\t5\n2\tdesk\t14\n3\tlamp\t35\n"
    )
    subsets = [case.subsets[0] for case in read_cases(dataset / "scanrefer.json")]
    assert subsets[:4] == ["unique", "unique", "multiple", "multiple"], "a lamp and a bin are both of the class 'other'"
    (dataset / "scannetv2-labels.combined.tsv").write_text("id\traw_category\tnyu40id\n1\tchair\t\n2\tdesk\t#N/A\n")
    with pytest.raises(deixis.DeixisError, match=r"combined\.tsv, line 3: .*nyu40id"):
        read_cases(dataset / "scanrefer.json")


def test_a_missing_prediction_is_wrong_even_where_there_is_no_target(dataset):
    rows = [([], "zt_w_d"), ([], "zt_wo_d"), ([1, 2], "mt"), ([1], "st_w_d")]
    write_json(
        dataset / "multi.json",
        [
            {"scene_id": "a", "ann_id": at, "description": "chairs", "object_ids": ids, "eval_type": kind}
            for at, (ids, kind) in enumerate(rows)
        ],
    )
    lines = [
        {"id": "a|0", "boxes": []},
        {"id": "a|2", "boxes": [BOUNDS[2]]},
        {"id": "a|3", "boxes": [BOUNDS[2], BOUNDS[1]]},
    ]
    result = deixis.score(write_lines(dataset / "multi.jsonl", lines), dataset, dataset / "multi.json")
    assert {name: one["metrics"]["f1@0.5"] for name, one in result["subsets"].items()} == pytest.approx(
        {"zt_w_d": 100, "zt_wo_d": 0, "mt": 66.6667, "st_w_d": 66.6667}, abs=1e-4
    )
    assert {name: one["gain"] for name, one in result["causes"].items()} == pytest.approx(
        {"no prediction": 25, "too few boxes": 8.3333, "too many boxes": 8.3333}, abs=1e-4
    )


def test_scanqa_counts_the_first_answer_and_the_first_ten(dataset, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write_json(
        dataset / "qa.json",
        [
            {"scene_id": "a", "question_id": f"q{at}", "question": "What?", "answers": ["a lamp", "lamp"]}
            for at in range(4)
        ],
    )
    ranked = [["lamp", "desk"], ["desk", "lamp"], ["desk"] * 10 + ["lamp"], ["Lamp"]]
    result = deixis.score(
        write_lines(dataset / "qa.jsonl", [{"id": f"q{at}", "answers": one} for at, one in enumerate(ranked)]),
        annotations=dataset / "qa.json",
    )
    assert (result["metrics"]["em"], result["metrics"]["em@10"]) == (25, 50)
    assert "METEOR is left out, as it needs Java." in result["notes"]


def test_a_caption_of_a_box_that_misses_counts_as_empty(dataset, monkeypatch):
    monkeypatch.setenv("PATH", "")
    lines = [{"id": "a|3", "answer": "the lamp on the desk", "boxes": [[0.5, 0, 1, 0.5, 0.2, 0.4]]}]
    metrics = deixis.score(
        write_lines(dataset / "captions.jsonl", lines), dataset, dataset / "scanrefer.json", task="caption"
    )["metrics"]
    assert metrics["cider"] == metrics["cider@0.25"] > metrics["cider@0.5"] + 100


def test_sqa3d_is_joined_from_either_of_its_files(tmp_path):
    question = {"scene_id": "a", "question_id": 22, "situation": "I sit.", "question": "Which way?"}
    questions = write_json(tmp_path / "v1_balanced_questions_test_scannetv2.json", {"questions": [question]})
    with pytest.raises(DeixisError, match="two files"):
        read_cases(questions)
    answers = write_json(
        tmp_path / "v1_balanced_sqa_annotations_test_scannetv2.json",
        {"annotations": [{"question_id": 22, "answers": [{"answer": "left"}]}]},
    )
    assert read_cases(questions) == read_cases(answers)
    assert (summary(read_cases(answers)), read_cases(answers)[0].answers) == (
        [("22", "I sit. Which way?", (), ("which",))],
        ("left",),
    )


def test_video_3d_llms_run_is_matched_to_its_own_file_by_id_and_to_the_publishers_by_text(dataset):
    prompt = "Identify the object according to the following description.\nThe chair closest to the desk"
    metadata = {"dataset": "scanrefer", "question_type": "multiple", "object_id": "1"}
    turns = [{"from": "human", "value": f"<image>{prompt}"}, {"from": "gpt", "value": "<ground>"}]
    write_json(
        dataset / "processed.json",
        [{"id": 0, "video": "scannet/a", "conversations": turns, "box": BOUNDS[1], "metadata": metadata}],
    )
    run = write_lines(
        dataset / "theirs.jsonl",
        [
            {
                "dataset": "scanrefer",
                "sample_id": 0,
                "prompt": prompt,
                "pred_response": BOUNDS[2],
                "gt_response": BOUNDS[1],
            }
        ],
    )
    assert list(deixis.score(run)["causes"]) == ["unknown"]
    assert list(deixis.score(run, dataset, dataset / "processed.json")["causes"]) == ["same-class distractor"]
    result = deixis.score(run, dataset, dataset / "scanrefer.json")
    assert (result["count"], result["missing"], result["causes"]["same-class distractor"]["count"]) == (8, 7, 1)


def test_our_descriptions_are_cases_of_all_five_kinds():
    cases = read_cases(PREPARED.with_name("descriptions.jsonl"))
    assert {(case.protocol, "situated" in case.subsets) for case in cases} == {
        ("single", False),
        ("multi", False),
        ("caption", False),
        ("sqa3d", False),
        ("sqa3d", True),
    }
    assert any(case.anchors for case in cases)
    with pytest.raises(DeixisError, match="no cases in the split 'train'"):
        read_cases(PREPARED.with_name("descriptions.jsonl"), split="train")


def test_mask3ds_masks_become_aligned_boxes(tmp_path):
    scan = tmp_path / "scenes/scene0000_00"
    scan.mkdir(parents=True)
    trimesh.PointCloud([(0, 0, 0), (1, 2, 3), (9, 9, 9)]).export(scan / "scene0000_00_vh_clean_2.ply")
    (scan / "scene0000_00.txt").write_text("axisAlignment = 0 -1 0 5 1 0 0 0 0 0 1 0 0 0 0 1 \nsceneType = Office\n")
    (tmp_path / "proposals").mkdir()
    scipy.sparse.save_npz(
        tmp_path / "proposals/scene0000_00.mask.npz", scipy.sparse.csr_matrix([[0, 0, 0]] + [[1, 1, 0]] * 60)
    )
    boxes = Dataset(tmp_path).proposals("scene0000_00")
    assert len(boxes) == 49
    assert np.allclose([*boxes[0].center, *boxes[0].size], (4, 0.5, 1.5, 2, 1, 3))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", NR3D + "a,b\n", "a.csv, line 5: 2 fields"),
        ("a.csv", NR3D.replace("chair,1", "chair,one", 1), "line 2.*target_id"),
        ("a.csv", "name,age\n", "no column"),
        ("a.csv", NR3D.replace("False", "FALSCH"), "line 3: mentions_target_class is 'FALSCH'"),
        ("a.csv", NR3D.replace("instance_type", "utterance"), "more than one column 'utterance'"),
        ("a.csv", NR3D.replace(",a,", ",,", 1), "line 2.*scan_id"),
        ("a.json", '[{"scene_id": "a", "object_id": 1}]', r"object_name.*\[0\]"),
        ("a.json", '{"a": 1}', "is not ScanRefer"),
        ("a.jsonl", '\n{"id": 1}', "a.jsonl, line 2"),
    ],
)
def test_a_bad_file_is_reported_with_its_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(DeixisError, match=message):
        read_cases(tmp_path / name)


def write_referit3d(path, scenes, **columns):
    header = ["stimulus_id", "scan_id", "target_id", "utterance", *columns]
    rows = [
        ["s-chair-1-1", scene, "1", "the chair", *cells]
        for scene, *cells in zip(scenes, *columns.values(), strict=True)
    ]
    path.write_text("".join(",".join(row) + "\n" for row in [header, *rows]))
    return path


def test_scannet_validation_rooms_are_the_test_split_of_nr3d(tmp_path):
    scenes = ["scene0000_00", "scene0011_00", "scene0011_01", "scene0704_01", "scene0706_00", "office"]
    path = write_referit3d(tmp_path / "nr3d.csv", scenes)
    cases = read_cases(path)
    assert len(SCANNET_VALIDATION_ROOMS) == 142
    assert [case.split for case in cases] == ["train", "test", "test", "test", "train", None]
    assert [case.scene for case in read_cases(path, split="Training")] == ["scene0000_00", "scene0706_00"]
    assert read_cases(path, split="all") == cases
    assert (get_default_split(cases), get_default_split(cases[:1])) == ("test", None)
    with pytest.raises(DeixisError, match=r"no cases in the split 'validation'\. Its splits: test, train"):
        read_cases(path, split="val")


def test_split_columns_and_a_validation_list_override_the_default_rooms(tmp_path, caplog):
    scenes = ["scene0000_00", "scene0011_00"]
    path = write_referit3d(tmp_path / "a.csv", scenes, is_train=["False", "True"])
    assert [case.split for case in read_cases(path)] == ["test", "train"]
    write_referit3d(path, scenes, split=["Val", ""])
    assert [case.split for case in read_cases(path)] == ["validation", "test"]
    list_path = tmp_path / "scannetv2_val.txt"
    list_path.write_text("scene0000_01\r\n")
    assert [case.split for case in read_cases(write_referit3d(path, scenes))] == ["test", "train"]
    assert "differ from ScanNet's validation rooms" in caplog.text
    assert list_source_files(path) == [path, list_path]


def test_split_aliases_are_normalized_and_unknown_names_are_reported(tmp_path, caplog):
    names = ["val", " Validation", "Train", "training", "TEST", "holdout", ""]
    assert list(map(normalize_split, names)) == ["validation"] * 2 + ["train"] * 2 + ["test", "holdout", None]
    row = {"scene": "a", "level": "object", "text": "the lamp", "targets": [3], "phrases": []}
    path = write_lines(tmp_path / "a.jsonl", [row | {"id": name, "split": name} for name in names])
    assert [case.id for case in read_cases(path, split="valid")] == ["val", " Validation"]
    assert "unknown splits: 'holdout'" in caplog.text
    assert [case.id for case in read_cases(path, split="holdout")] == ["holdout"]
