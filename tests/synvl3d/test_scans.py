import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

import deixis
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.saving import save_scene
from deixis.engine.scene.visibility import SEEN, visibility

VERSION_1 = Path(__file__).with_name("version-1.house")


@pytest.fixture(scope="module")
def scans(libraries, tmp_path_factory):
    """One room, scanned perfectly and with faults."""
    folder = tmp_path_factory.mktemp("scans")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEIXIS_CACHE", str(folder / "cache"))
        for name in ("clean", "faulty"):
            deixis.synth(folder / name, 1, seed=1, rooms=(1, 1), descriptions=0, scanner_faults=name == "faulty")
        return [open_scene(folder / name / "scenes/house-00000.house") for name in ("clean", "faulty")]


def off_surface(scene, truth):
    depths = np.concatenate([frame.to_scene(frame.surface())[::50] for frame in scene.frames])
    return KDTree(truth.points).query(depths[depths[:, 2] < 2.2])[0]


def test_every_object_has_its_own_points_and_they_fill_its_box(scans):
    scene, _ = scans
    for at, box in enumerate(scene.objects):
        own = scene.points[scene.instances == at]
        assert len(own)
        assert box.contains(own, 0.002).all()
        assert box.contains(box.mask, 0.002).all()
        assert np.ptp(own @ box.rotation, axis=0).max() > 0.8 * box.size.max() - 0.04, box.label


def test_the_frames_lie_on_the_cloud_and_see_the_objects(scans):
    scene, _ = scans
    assert np.quantile(off_surface(scene, scene), 0.98) < 0.02
    assert (scene.frames[0].read_color().size, scene.frames[0].read_depth().min() > 0) == ((640, 480), True)
    assert (visibility(scene, scene.objects).share > SEEN).any(axis=1).mean() > 0.85


def test_an_objects_stated_colour_is_the_colour_of_its_points(scans):
    scene, _ = scans
    errors = [
        np.abs(np.median(scene.colors[scene.instances == at], axis=0) / 0.82 - box.color).max()
        for at, box in enumerate(scene.objects)
        if box.color
    ]
    assert len(errors) > 10
    assert np.median(errors) < 25


def test_a_faulty_scanner_has_noise_holes_and_fewer_views(scans):
    clean, faulty = scans
    assert 1.15 * np.median(off_surface(clean, clean)) < np.median(off_surface(faulty, clean)) < 0.03
    assert 0.02 < np.mean([np.mean(frame.read_depth() == 0) for frame in faulty.frames]) < 0.3
    assert len(faulty.frames) < len(clean.frames)
    assert np.mean(KDTree(faulty.points).query(clean.points[:5000])[0] > 0.1) > 0.1
    at = max(range(len(faulty.objects)), key=lambda at: faulty.objects[at].volume)
    assert faulty.objects[at].contains(faulty.points[faulty.instances == at], 0.06).mean() > 0.99


def test_masks_rooms_and_fronts_survive_saving_and_a_box_file_that_moves_an_object(scans, tmp_path):
    scene, _ = scans
    save_scene(scene, tmp_path / "room.h5")
    saved = open_scene(tmp_path / "room.h5")
    assert np.array_equal(np.bincount(saved.instances + 1), np.bincount(scene.instances + 1))
    assert [box.to_json() for box in saved.objects] == [box.to_json() for box in scene.objects]
    assert saved.rooms[0].label == scene.rooms[0].label
    door, window = (box.to_json() for box in scene.objects[:2])
    (tmp_path / "room.boxes.json").write_text(json.dumps({"objects": [window, door | {"center": [0, 0, 9]}]}))
    edited = open_scene(tmp_path / "room.h5")
    assert np.sum(edited.instances >= 0) == np.sum(edited.instances == 0) == np.sum(scene.instances == 1)
    assert edited.objects[1].mask is None


def test_a_house_of_the_first_version_opens_and_is_the_same_every_time(libraries, tmp_path):
    first, second = (open_scene(shutil.copy(VERSION_1, tmp_path / f"{name}.house")) for name in "ab")
    assert {"toilet", "mirror", "door"} <= {box.label for box in first.objects}
    assert np.array_equal(first.points, second.points)
    assert first.frames[3].color.read() == second.frames[3].color.read()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "version"),
        ("[0.0,0.0]", "[0.5,0.7]", "along an axis"),
        ('"height":', '"height":9', "height"),
    ],
)
def test_a_bad_house_is_refused(tmp_path, old, new, message):
    (tmp_path / "bad.house").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(deixis.DeixisError, match=message):
        deixis.open(tmp_path / "bad.house")
