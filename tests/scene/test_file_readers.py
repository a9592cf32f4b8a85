import json
import shutil

import h5py
import numpy as np
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.scene.geometry import affine, transform
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.readers import scenes_of
from deixis.engine.scene.saving import save_scene
from tests import rooms

POINTS, COLORS = rooms.cloud(spacing=0.05)
FEW = slice(None, None, 40)


def in_source(scene):
    return transform(scene.source_from_scene, scene.points)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize(
    ("color_type", "scale", "prefix"), [("uchar", 1, ""), ("float", 1 / 255, ""), ("ushort", 257, "diffuse_")]
)
def test_ply_colours_come_out_the_same_however_they_are_stored(tmp_path, encoding, color_type, scale, prefix):
    path = rooms.write_ply(
        tmp_path / "a.PLY", POINTS[FEW], COLORS[FEW].astype(int) * scale, encoding, color_type, prefix
    )
    facts = open_scene(path).summary()
    assert facts["points"] == len(POINTS[FEW])
    assert np.allclose(facts["mean_color"], COLORS[FEW].mean(axis=0), atol=0.01)
    assert np.allclose(facts["bounds"], [POINTS[FEW].min(axis=0), POINTS[FEW].max(axis=0)], atol=1e-4)


@pytest.mark.parametrize("turn", [(0, 0, 0), (-90, 0, 0), (90, 0, 20), (180, 0, 0), (0, 90, 0), (115, 20, 40)])
@pytest.mark.parametrize("units", [1, 1000])
def test_a_bare_cloud_is_stood_on_its_floor_in_metres(tmp_path, turn, units):
    rotation = Rotation.from_euler("xyz", turn, degrees=True).as_matrix()
    scene = open_scene(rooms.write_ply(tmp_path / "a.ply", transform(affine(rotation * units), POINTS), COLORS))
    assert np.allclose(scene.summary()["up"], rotation[:, 2], atol=0.01)
    assert np.allclose(scene.extent[:, 2], (0, 2.45), atol=0.04)


def test_points_that_are_not_numbers_go_with_their_colours_and_a_stray_does_not_spoil_the_framing(tmp_path):
    points = np.vstack([[np.nan, 0, 0], POINTS, [10_000, 0, 0]])
    scene = open_scene(rooms.write_ply(tmp_path / "a.ply", points, np.vstack([[0, 0, 0], COLORS, [1, 1, 1]])))
    assert len(scene.points) == len(POINTS) + 1
    assert "not numbers: 1" in scene.notes[0]
    assert np.ptp(scene.extent, axis=0).max() < 5.1
    on_mug = rooms.FURNITURE[4].contains(in_source(scene), 1e-3) & (in_source(scene)[:, 2] > 0.75)
    assert (scene.colors[on_mug] == 240).all()


def test_a_coarse_mesh_gets_points_on_its_faces(tmp_path):
    trimesh.creation.box((4, 3, 2.5)).export(tmp_path / "a.ply")
    points = in_source(open_scene(tmp_path / "a.ply"))
    assert len(points) > 100_000
    assert np.allclose((np.abs(points) / (2, 1.5, 1.25)).max(axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
@pytest.mark.parametrize("kept", [0.0, 0.002, 0.5, 0.995])
def test_a_truncated_ply_is_refused(tmp_path, encoding, kept):
    path = rooms.write_ply(tmp_path / "a.ply", POINTS[FEW], COLORS[FEW], encoding)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(ScanError, match=r"a\.ply is (empty|truncated)"):
        open_scene(path)


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    path = rooms.write_ply(tmp_path / "a.ply", POINTS[:3])
    path.write_bytes(path.read_bytes().replace(b"vertex 3", b"vertex 99000000000"))
    with pytest.raises(ScanError, match="claims 99,000,000,000 points"):
        open_scene(path)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(kind=st.sampled_from(["ascii", "binary_little_endian", "boxes"]), seed=st.integers(0, 10**6))
def test_a_damaged_file_opens_or_is_refused_but_never_crashes(tmp_path, kind, seed):
    if kind == "boxes":
        path = rooms.write_boxes(tmp_path / f"{seed}.boxes.json")
    else:
        path = rooms.write_ply(tmp_path / f"{kind}{seed}.ply", POINTS[::2000], COLORS[::2000], kind)
    rng, data = np.random.default_rng(seed), np.fromfile(path, np.uint8)
    data[rng.integers(len(data), size=2)] = rng.choice([*b"0123456789 -.e\n", 0x7F, 0xFF], 2)
    data.tofile(path)
    try:
        facts = open_scene(path).summary()
    except ScanError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite(facts["bounds"]).all()


def test_boxes_alone_are_a_scene_and_are_not_levelled(tmp_path):
    scene = open_scene(rooms.write_boxes(tmp_path / "a.boxes.json"))
    assert (scene.scene_from_source == np.eye(4)).all()
    assert [(box.label, box.color) for box in scene.objects] == [(box.label, box.color) for box in rooms.FURNITURE]


def test_boxes_beside_a_scan_land_on_its_points(labelled_scan):
    scene = open_scene(labelled_scan)
    chair = scene.objects[2]
    assert np.allclose(np.median(scene.colors[chair.contains(scene.points, 0.01)], axis=0), chair.color)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": [1, -1, 1]}, r"size\[1\]"),
        ({"center": [1, 2]}, "center"),
        ({"center": ["nan", 0, 0]}, "not a number"),
        ({"id": 1}, "more than one object has the id 1"),
        ({"rotation": [[2, 0, 0], [0, 1, 0], [0, 0, 1]]}, "not a rotation"),
    ],
)
def test_a_bad_box_is_named(tmp_path, change, message):
    path = rooms.write_boxes(tmp_path / "a.boxes.json")
    content = json.loads(path.read_text())
    content["objects"][0] |= change
    path.write_text(json.dumps(content))
    with pytest.raises(ScanError, match=message):
        open_scene(path)


def test_a_saved_scene_is_whole_without_its_source(labelled_scan, tmp_path):
    scene = open_scene(labelled_scan)
    depth, picture = scene.frames[5].read_depth(), scene.frames[5].read_color()
    save_scene(scene, tmp_path / "copy.h5")
    shutil.rmtree(labelled_scan)
    copy = open_scene(tmp_path / "copy.h5")
    assert copy.summary() == scene.summary()
    assert [box.to_json() for box in copy.objects] == [box.to_json() for box in scene.objects]
    assert (copy.frames[5].read_depth() == depth).all()
    assert copy.frames[5].read_color() == picture


def test_saving_never_replaces_a_file(scan, tmp_path):
    (tmp_path / "mine.h5").write_text("precious")
    with pytest.raises(DeixisError, match="already exists"):
        save_scene(open_scene(scan), tmp_path / "mine.h5")
    assert (tmp_path / "mine.h5").read_text() == "precious"


def test_version_1_of_the_scene_file_still_opens():
    scene = open_scene(rooms.__file__.replace("rooms.py", "scene/version-1.h5"))
    assert rooms.distance_to_surface(transform(np.linalg.inv(rooms.TILTED), in_source(scene))).max() < 0.01
    assert np.allclose(scene.frames[1].read_depth(), rooms.walk()[1].depth, atol=1e-3)
    assert [box.label for box in scene.objects] == [box.label for box in rooms.FURNITURE]


def test_a_scene_file_that_is_cut_short_newer_or_points_elsewhere_is_refused(scan, tmp_path, cache_folder):
    save_scene(open_scene(scan), path := tmp_path / "a.h5")
    (tmp_path / "short.h5").write_bytes(path.read_bytes()[:-999])
    shutil.copy(next(cache_folder.glob("scene-*")), tmp_path / "links.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    for name, message in (("short", "truncated"), ("a", "newer Deixis"), ("links", "not a Deixis scene")):
        with pytest.raises(ScanError, match=message):
            open_scene(tmp_path / f"{name}.h5")


def test_a_linked_scan_takes_the_boxes_beside_the_link(scan, tmp_path):
    (tmp_path / "linked").symlink_to(scan)
    rooms.write_boxes(tmp_path / "linked.boxes.json")
    assert (len(open_scene(tmp_path / "linked").objects), open_scene(scan).objects) == (5, None)


def test_a_data_set_lists_its_scans_but_not_their_box_files(tmp_path):
    folder = rooms.write_pose_list(tmp_path / "scenes" / "s10").parent
    rooms.write_boxes(folder / "s10.boxes.json")
    rooms.write_boxes(folder / "s9.boxes.json")
    assert [path.name for path in scenes_of(tmp_path)] == ["s9.boxes.json", "s10"]
