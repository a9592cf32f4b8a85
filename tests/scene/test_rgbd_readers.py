import codecs
import shutil

import numpy as np
import pytest
from PIL import Image

from deixis.engine.errors import ScanError
from deixis.engine.scene.geometry import affine, transform
from deixis.engine.scene.opening import open_scene
from tests import rooms
from tests.conftest import shared

WRITERS = [rooms.write_pose_list, rooms.write_frame_files, rooms.write_tum]


def in_room(scene, source_from_room=rooms.TILTED):
    return transform(np.linalg.inv(source_from_room) @ scene.source_from_scene, scene.points)


def poses(scene):
    return np.array([scene.source_from_scene @ frame.scene_from_camera for frame in scene.frames])


@pytest.mark.parametrize("write", WRITERS)
def test_every_layout_gives_the_same_level_room_whatever_its_folder_is_called(tmp_path, write):
    scene = open_scene(write(tmp_path / "моя комната, v2.1"))
    assert np.allclose(poses(scene), [rooms.TILTED @ shot.pose for shot in rooms.walk()], atol=1e-6)
    assert rooms.distance_to_surface(in_room(scene)).max() < 0.01
    assert np.allclose(scene.summary()["up"], rooms.TILTED[:3, 2], atol=0.005)
    assert np.abs(scene.points[:, 2] - in_room(scene)[:, 2]).max() < 0.02
    assert np.allclose(sorted(np.ptp(scene.points[:, :2], axis=0)), [4, 5], atol=0.06)
    on_sofa = rooms.FURNITURE[3].contains(in_room(scene), 0.005)
    assert np.allclose(np.median(scene.colors[on_sofa], axis=0), rooms.FURNITURE[3].color, atol=6)


def test_a_room_far_from_the_origin_keeps_its_millimetres(tmp_path):
    far = affine(translation=np.array([500_000.0, 5_400_000, 0]))
    scene = open_scene(rooms.write_pose_list(tmp_path / "far", far))
    assert np.median(rooms.distance_to_surface(in_room(scene, far))) < 0.001
    assert np.abs(scene.points).max() < 4


def test_bad_frames_are_counted_and_the_others_keep_their_own_poses(scan):
    (scan / "images" / "1.png").unlink()
    (scan / "depth" / "4.png").write_bytes((scan / "depth" / "4.png").read_bytes()[:300])
    (scan / "images" / "0.png").write_bytes(b"")
    table = np.loadtxt(scan / "poses.txt")
    table[7] = -np.inf
    np.savetxt(scan / "poses.txt", table)
    scene = open_scene(scan)
    kept = [2, 3, 5, 6, 8, 9, 10, 11]
    assert [frame.name for frame in scene.frames] == list(map(str, kept))
    assert scene.skipped_frames == 4
    assert np.allclose(poses(scene), table[kept].reshape(-1, 4, 4))


def test_colour_may_be_larger_than_depth(scan):
    for path in (scan / "images").iterdir():
        Image.open(path).resize((480, 360), Image.Resampling.NEAREST).save(path)
    scene = open_scene(scan)
    assert scene.frames[0].color_camera == rooms.LENS.resized(480, 360)
    assert rooms.distance_to_surface(in_room(scene)).max() < 0.01


def test_colour_from_a_wider_lens_is_registered_and_colour_from_the_same_lens_is_left_alone(tmp_path):
    lens = rooms.LENS.resized(480, 360)
    wide = lens._replace(fx=lens.fx * 0.9, fy=lens.fy * 0.9)
    mixed = [a._replace(color=b.color) for a, b in zip(rooms.walk(8, lens), rooms.walk(8, wide), strict=True)]
    found = open_scene(rooms.write_pose_list(tmp_path / "raw", shots=mixed, lens=lens)).frames[0].color_camera
    assert np.allclose(found, wide, atol=5)
    same = open_scene(rooms.write_pose_list(tmp_path / "registered", shots=rooms.walk(8, lens), lens=lens))
    assert same.frames[0].color_camera == lens


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8.decode() + text.replace("\n", "\r\n"),
        lambda text: "Camera poses\n\n" + text.replace("\n", "\n\n"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ";"),
        lambda text: text.replace(".", ","),
        lambda text: text.replace(".", ",").replace(" ", ";"),
        lambda text: "".join('"' + line.replace(".", ",").replace(" ", '","') + '"\n' for line in text.splitlines()),
        lambda text: "size 160 120\n" + text,
        lambda text: text.replace(" ", "\t") + "\t\t\n",
    ],
)
def test_text_files_as_editors_save_them_read_the_same(scan, resave):
    clean = open_scene(scan).summary()
    for name in ("poses.txt", "K.txt"):
        (scan / name).write_bytes(resave((scan / name).read_text()).encode())
    assert open_scene(scan).summary() == clean


def test_hidden_files_and_upper_case_names_change_nothing(scan):
    clean = open_scene(scan).summary()
    (scan / "images" / "._3.png").write_bytes(b"resource fork")
    (scan / ".DS_Store").write_bytes(b"x")
    (scan / "depth" / "3.png").rename(scan / "depth" / "3.PNG")
    (scan / "poses.txt").rename(scan / "Poses.TXT")
    assert open_scene(scan).summary() == clean


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scan: (scan / "K.txt").unlink(), "K.txt is missing"),
        (lambda scan: (scan / "K.txt").write_text(""), "K.txt is empty"),
        (lambda scan: (scan / "K.txt").write_text("130 0 0\n0 130 0\n80 60 1"), "not a camera matrix"),
        (lambda scan: (scan / "poses.txt").write_text((scan / "poses.txt").read_text()[:1000]), "line 3.*truncated"),
        (lambda scan: (scan / "poses.txt").write_text("1 0 0 1,500 0 1 0 0 0 0 1 0 0 0 0 1"), "line 1.*no commas"),
        (lambda scan: (scan / "poses.txt").write_text("1,0," * 16), "line 1: 32 numbers.*point"),
        (lambda scan: (scan / "poses.txt").write_text("N/A" + " 0" * 15 + "\n" + "0 " * 16), "line 1: 'N/A' is not"),
        (lambda scan: np.savetxt(scan / "poses.txt", np.loadtxt(scan / "poses.txt")[1:]), "11 poses for 12 frames"),
        (lambda scan: shutil.rmtree(scan / "depth"), "depth is missing"),
        (lambda scan: shutil.copytree(scan / "images", scan / "depth", dirs_exist_ok=True), "not a 16-bit depth"),
        (lambda scan: shutil.rmtree(scan), "does not exist"),
        (lambda scan: (shutil.rmtree(scan), scan.mkdir()), "empty folder"),
    ],
)
def test_a_broken_scan_is_refused_with_the_cause(scan, spoil, message):
    spoil(scan)
    with pytest.raises(ScanError, match=message):
        open_scene(scan)


def test_a_list_of_images_cannot_reach_outside_its_scan(tmp_path):
    folder = rooms.write_tum(tmp_path / "tum")
    (folder / "rgb.txt").write_text("1341841278.5 ../private.png")
    with pytest.raises(ScanError, match="outside the scan's folder"):
        open_scene(folder)


@pytest.mark.parametrize(
    ("name", "frames", "up"),
    [("hololens", 187, (0, 1, 0)), ("redkitchen", 100, (0.015, -0.889, -0.458)), ("tum-cabinet", 58, (0, 0, 1))],
)
def test_real_scans_are_levelled_to_two_degrees(name, frames, up):
    facts = open_scene(shared(f"data/{name}")).summary()
    assert (facts["frames"], facts["skipped_frames"]) == (frames, 0)
    assert np.dot(facts["up"], up) / np.linalg.norm(up) > np.cos(np.radians(2))
    assert np.ptp(facts["bounds"], axis=0).max() < 15
