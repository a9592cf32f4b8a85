import json
import random
from pathlib import Path

import pytest

from deixis.engine.errors import ScanError
from deixis.engine.scene.description import Description
from deixis.engine.training.corpus import load_corpora
from deixis.engine.training.recipe import Data, SynFormerRecipe
from deixis.engine.training.splitting import Source, assign_splits
from tests import rooms

TEST_SCENES = ["scene0011_00", "scene0011_01", "scene0015_00"]
"""Of ScanNet's validation rooms."""
TRAINING_SCENES = [f"scene{room:04}_{scan:02}" for room in range(10) for scan in range(2)]


def make_source(scene_splits, id_prefix="", directory="dataset"):
    descriptions = [
        Description(f"{id_prefix}{index}", scene, "object", "the chair", (1,), (), split=split)
        for index, (scene, split) in enumerate(scene_splits)
    ]
    return Source(Path(directory, "texts.jsonl"), Path(directory), descriptions)


def write_nr3d(directory, scenes, missing_scenes=(), target_id=1):
    (directory / "scenes").mkdir(parents=True)
    for scene in set(scenes) - set(missing_scenes):
        rooms.write_boxes(directory / "scenes" / f"{scene}.boxes.json")
    rows = [f"{scene}-chair-2-{target_id}-0,{scene},{target_id},the chair\n" for scene in scenes]
    (directory / "nr3d.csv").write_text("".join(["stimulus_id,scan_id,target_id,utterance\n", *rows]))
    return (Data(str(directory), str(directory / "nr3d.csv")),)


def test_nr3ds_test_rooms_are_not_trained_or_validated_on_and_need_no_scene(tmp_path):
    data = write_nr3d(tmp_path, TRAINING_SCENES + TEST_SCENES, missing_scenes=TEST_SCENES[:1])
    (corpus,) = load_corpora(SynFormerRecipe(steps=1, data=data))
    first_scene, second_scene = sorted(corpus.texts["validation", "ground"])
    assert first_scene[:9] == second_scene[:9]
    assert set(corpus.texts["train", "ground"]) == set(TRAINING_SCENES) - {first_scene, second_scene}


def test_a_text_about_a_missing_object_is_refused_before_training(tmp_path):
    data = write_nr3d(tmp_path, TRAINING_SCENES[:1], target_id=77)
    with pytest.raises(ScanError, match="names object 77"):
        load_corpora(SynFormerRecipe(steps=1, data=data))


@pytest.mark.parametrize("seed", range(20))
def test_no_room_is_in_two_splits_across_rescans_and_files(seed):
    rng = random.Random(seed)
    scenes = [f"scene{room:04}_{scan:02}" for room in range(30) for scan in range(rng.randint(1, 4))]
    sources = [
        make_source([(scene, None) for scene in rng.sample(scenes, 28)], id_prefix, directory)
        for id_prefix, directory in (("nr3d:", "first"), ("scanrefer:", "second"))
    ]
    splits_by_room = {}
    for source, splits in zip(sources, assign_splits(sources), strict=True):
        assert {"train", "validation"} <= set(splits)
        for description, split in zip(source.descriptions, splits, strict=True):
            assert splits_by_room.setdefault(description.scene[:9], split) == split


def test_one_room_of_many_rescans_is_trained_on():
    assert assign_splits([make_source([(f"scene0000_{scan:02}", None) for scan in range(12)])]) == [["train"] * 12]


def test_split_aliases_are_understood_and_unknown_splits_reported(caplog):
    names = ["val", "Train", " training", "TEST", "dev", "fold-2"]
    (splits,) = assign_splits([make_source([("office", name) for name in names])])
    assert splits == ["validation", "train", "train", "test", "validation", "fold-2"]
    assert "'fold-2'" in caplog.text
    assert "not used: 1." in caplog.text


def test_a_text_without_a_split_takes_its_rooms():
    declared = [("a", "test"), ("b", "val"), ("c", "train"), ("d", "train"), ("d", "test")]
    (splits,) = assign_splits([make_source([*declared, *((scene, None) for scene in "abcde")])])
    assert splits[5:] == ["test", "validation", "train", "test", "train"]


def test_a_declared_training_split_is_all_trained_on():
    assert assign_splits([make_source([(f"room-{index}", "train") for index in range(30)])]) == [["train"] * 30]


def test_a_version_1_run_keeps_its_splits_and_its_digest(tmp_path, caplog):
    expected = json.loads((Path(__file__).parent / "version-1" / "nr3d-splits.json").read_text())
    data = write_nr3d(tmp_path, TRAINING_SCENES + TEST_SCENES)
    (corpus,) = load_corpora(SynFormerRecipe(steps=1, data=data, legacy_splits=True))
    assert corpus.digest == expected["digest"]
    assert list(corpus.texts["validation", "ground"]) == expected["validation"]
    assert list(corpus.texts["train", "ground"]) == expected["train"]
    assert "test rooms included" in caplog.text
