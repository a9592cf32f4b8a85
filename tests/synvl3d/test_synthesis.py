"""`deixis synth` as a whole: what it writes, and that it never spoils what is there."""

import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from filelock import FileLock

import deixis
from deixis import DeixisError
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.readers import scenes_of
from deixis.engine.scene.readers.boxes import read_boxes
from deixis.engine.synvl3d.houses.house import read_house
from tests.app import test_cli
from tests.synvl3d.conftest import contents, records

pytestmark = pytest.mark.usefixtures("libraries")
SMALL = {"rooms": (1, 2), "descriptions": 20}


def test_the_command_reports_what_the_files_hold(tmp_path):
    (totals,) = test_cli.records("synth", tmp_path / "my höuses", "--houses", 2, "--seed", 3)
    boxes = [box for path in (tmp_path / "my höuses").glob("scenes/*.boxes.json") for box in read_boxes(path).boxes]
    expected = {
        "houses": 2,
        "objects": len(boxes),
        "categories": len({box.label for box in boxes}),
        "descriptions": 200,
    }
    assert totals == {**expected, "seconds": totals["seconds"]}
    assert len(records(tmp_path / "my höuses")) == 200
    assert [path.name for path in scenes_of(tmp_path / "my höuses")] == ["house-00000.house", "house-00001.house"]
    assert "Creative Commons" in (tmp_path / "my höuses" / "CREDITS.txt").read_text("utf-8")


def test_a_seed_gives_the_same_data_with_any_workers_and_in_any_steps(tmp_path):
    deixis.synth(tmp_path / "one", 7, workers=1, detector_faults=True, **SMALL)
    for count in (3, 7, 2):
        totals = deixis.synth(tmp_path / "three", count, workers=3, detector_faults=True, **SMALL)
    assert totals["houses"] == 7
    assert contents(tmp_path / "one") == contents(tmp_path / "three")
    deixis.synth(tmp_path / "other", 1, seed=1, **SMALL)
    assert records(tmp_path / "other") != records(tmp_path / "one")[:20]


def test_a_run_that_is_killed_carries_on_to_the_same_data(tmp_path):
    options = ["--houses", "40", "--rooms", "1", "2", "--descriptions", "20", "--workers", "1"]
    run = subprocess.Popen([sys.executable, "-m", "deixis", "synth", tmp_path / "killed", *options])
    while not (tmp_path / "killed/scenes/house-00002.house").exists():
        assert run.poll() is None
        time.sleep(0.005)
    run.send_signal(signal.SIGKILL)
    run.wait()
    deixis.synth(tmp_path / "whole", 40, **SMALL)
    begun, whole = ((tmp_path / name / "descriptions.jsonl") for name in ("killed", "whole"))
    size = json.loads((tmp_path / "killed/synvl3d.json").read_text())["size"]
    assert size < whole.stat().st_size
    begun.write_bytes(whole.read_bytes()[: size + 100])  # As if it had been in the middle of a line.
    deixis.synth(tmp_path / "killed", 40, **SMALL)
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


@pytest.mark.parametrize("edit", [lambda text: text.replace("the", "The", 1), lambda text: text + '{"id": "mine"}\n'])
def test_descriptions_that_were_edited_are_left_alone(tmp_path, edit):
    deixis.synth(tmp_path / "set", 1, **SMALL)
    file = tmp_path / "set/descriptions.jsonl"
    file.write_text(edit(file.read_text()))
    before = contents(tmp_path / "set")
    with pytest.raises(DeixisError, match="has been changed"):
        deixis.synth(tmp_path / "set", 2, **SMALL)
    assert contents(tmp_path / "set") == before


def test_it_writes_only_into_its_own_folder_and_with_its_own_settings(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/descriptions.jsonl").write_text("precious")
    with pytest.raises(DeixisError, match="not empty"):
        deixis.synth(tmp_path / "mine", 1)
    with pytest.raises(DeixisError, match="Cannot write"):
        deixis.synth(tmp_path / "mine/descriptions.jsonl", 1)
    assert contents(tmp_path / "mine") == {"descriptions.jsonl": b"precious"}
    deixis.synth(tmp_path / "set", 1, seed=4, **SMALL)
    with pytest.raises(DeixisError, match=r"other settings \(seed 4\)"):
        deixis.synth(tmp_path / "set", 2, seed=5, **SMALL)
    with FileLock(tmp_path / "set/.lock"):
        result = test_cli.deixis("synth", tmp_path / "set", "--houses", 2)
    assert "Another synth" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "how many houses"),
        ({"houses": 0}, "from 1 to"),
        ({"houses": 1, "rooms": (3, 2)}, "fewest rooms"),
        ({"houses": 1, "rooms": (1, 9)}, "most rooms"),
        ({"houses": 1, "workers": 0}, "workers"),
        ({"houses": 1, "furniture": ["nowhere"]}, "no furniture library"),
        ({"houses": 1, "furniture": [__file__]}, "not a Sweet Home 3D"),
        ({"procthor": "nowhere"}, "does not exist"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(DeixisError, match=message):
        deixis.synth(tmp_path / "set", **options)
    assert not (tmp_path / "set").exists()


def test_without_furniture_it_says_how_to_get_some(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("DEIXIS_FURNITURE", str(tmp_path))
    for work in (lambda: deixis.synth(tmp_path / "set", 1), lambda: deixis.open(dataset / "scenes/house-00000.house")):
        with pytest.raises(DeixisError, match="apt-get install sweethome3d-furniture"):
            work()
    assert deixis.open(dataset / "scenes/house-00000.boxes.json").objects()


def test_some_furniture_and_some_wordings_are_kept_out_of_training(dataset, stock):
    houses = [read_house(path) for path in scenes_of(dataset)]
    assert [house.split for house in houses[7:11]] == ["train", "validation", "test", "train"]
    assert {house.split for house in houses for piece in house.pieces if stock.assets[piece.model].held_out} == {
        "validation",
        "test",
    }
    splits = {house.name: house.split for house in houses}
    assert all(one["split"] == splits[one["scene"]] for one in records(dataset))
    assert {one["split"] for one in records(dataset) if one.get("held_out")} == {"validation", "test"}
    rare = re.compile("beneath|alongside|whereabouts|resting on|not far from")
    assert {one["split"] for one in records(dataset) if rare.search(one["text"])} == {"validation", "test"}


def test_the_detector_has_every_fault_and_scores_its_good_boxes_higher(dataset):
    best, doubled, mislabelled, scores = [], 0, 0, {True: [], False: []}
    for path in (dataset / "proposals").iterdir():
        truth = [box for box in read_boxes(dataset / "scenes" / path.name).boxes if box.label not in ("wall", "floor")]
        found = read_boxes(path).boxes
        overlap = iou(aligned(truth)[:, None], aligned(found))
        best += overlap.max(axis=1).tolist()
        doubled += ((overlap > 0.5).sum(axis=1) > 1).sum()
        for box, column in zip(found, overlap.T, strict=True):
            right = column.max() > 0.5 and truth[column.argmax()].label == box.label
            mislabelled += column.max() > 0.5 and not right
            scores[bool(right)].append(box.score)
    assert 0.05 < np.mean(np.array(best) < 0.25) < 0.3
    assert 0.5 < np.mean(np.array(best) > 0.5) < 0.85
    assert min(doubled, mislabelled) > 0.03 * len(best)
    assert np.mean(scores[True]) > np.mean(scores[False]) + 0.15
