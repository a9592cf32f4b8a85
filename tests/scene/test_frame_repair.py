"""Scans whose poses, depth and colour do not fit together as they are stored."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from deixis.engine.errors import ScanError
from deixis.engine.hints import NO_HINTS, Hints
from deixis.engine.scene.geometry import affine
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.pose_repair import repair_poses
from deixis.engine.scene.readers import recognise
from deixis.engine.scene.readers.layouts.shots import Reading
from tests import layouts, rooms
from tests.conftest import shared
from tests.scene.test_layouts import assert_is_the_room
from tests.scene.test_rgbd_readers import in_room


def edit_poses(scan, edit):
    poses = np.loadtxt(scan / "poses.txt").reshape(-1, 4, 4)
    np.savetxt(scan / "poses.txt", [edit(index, pose).ravel() for index, pose in enumerate(poses)])


def edit_images(directory, edit):
    for path in directory.iterdir():
        edit(Image.open(path)).save(path)


@pytest.mark.parametrize(
    ("factor", "expected_note"),
    [(2.2, "2.2 times too far apart"), (0.7, "1.4 times too close"), (1 / 0.3048, "units were taken for ft")],
)
def test_positions_at_another_scale_are_fitted_to_the_depth(scan, factor, expected_note):
    edit_poses(scan, lambda _, pose: affine(pose[:3, :3], pose[:3, 3] * factor))
    scene = open_scene(scan)
    assert expected_note in scene.notes[0]
    assert rooms.distance_to_surface(in_room(scene, affine(np.eye(3) * factor) @ rooms.TILTED)).max() < 0.04
    assert np.ptp(scene.extent, axis=0).max() == pytest.approx(5, abs=0.08)


@pytest.mark.parametrize("factor", [5, 0.256])
def test_a_wrong_depth_scale_is_corrected(scan, factor):
    edit_images(scan / "depth", lambda image: Image.fromarray(np.rint(np.asarray(image) * factor).astype(np.uint16)))
    scene = open_scene(scan)
    assert scene.notes[0].endswith(f"The depth scale was taken for {1000 * factor:,.0f}.")
    assert_is_the_room(scene, rooms.TILTED)


def test_explicit_units_and_depth_scale_are_never_overridden(scan):
    scene = open_scene(scan, hints=Hints(units="m", depth_scale=2000))
    assert "2.0 times too far apart" in scene.notes[0]
    assert (scene.frames[0].depth_scale, np.linalg.det(scene.scene_from_source)) == (2000, pytest.approx(1))


@pytest.mark.parametrize(
    ("convert", "expected_note"), [(np.linalg.inv, "world-to-camera."), (lambda pose: pose @ layouts.FLIP, "OpenGL")]
)
def test_poses_in_another_convention_are_converted(scan, convert, expected_note):
    edit_poses(scan, lambda _, pose: convert(pose))
    scene = open_scene(scan)
    assert expected_note in scene.notes[0]
    assert_is_the_room(scene, rooms.TILTED)


def test_poses_that_no_correction_fits_are_noted(scan):
    rotations = Rotation.random(12, rng=0).as_matrix()
    edit_poses(scan, lambda index, pose: pose @ affine(rotations[index]))
    assert "do not fit together" in open_scene(scan).notes[0]


@pytest.mark.parametrize(("axis", "degrees"), [("x", 25), ("y", 40), ("z", 90)])
def test_a_frame_with_a_wrong_rotation_is_skipped(scan, axis, degrees):
    error = affine(Rotation.from_euler(axis, degrees, degrees=True).as_matrix())
    edit_poses(scan, lambda index, pose: pose @ error if index == 5 else pose)
    scene = open_scene(scan)
    assert scene.notes == ("Frames skipped for a pose that other frames contradict: 1, from 5.",)
    assert_is_the_room(scene, rooms.TILTED, [index for index in range(12) if index != 5])


def test_a_matrix_that_is_not_a_rotation_is_named(scan):
    edit_poses(scan, lambda index, pose: pose @ np.diag([1, 1, 1 - 2 * (index == 3), 1]))
    assert "pose of frame 3 is not a rotation" in open_scene(scan).notes[0]


@pytest.mark.parametrize("name", ["hololens", "redkitchen", "tum-cabinet", "redwood", "iphone"])
def test_real_scans_and_their_excerpts_need_no_repair(name):
    scene = replace(recognise(shared(f"data/{name}")).read(Reading()), notes=())
    for frames in (scene.frames, scene.frames[2:9], scene.frames[::7]):
        assert repair_poses(replace(scene, frames=frames), NO_HINTS).notes == ()


@pytest.mark.parametrize(("stream", "degrees"), [("images", 90), ("images", 270), ("images", 180), ("depth", 90)])
def test_images_that_are_turned_from_their_camera_are_turned_back(scan, stream, degrees):
    edit_images(scan / stream, lambda image: image.rotate(degrees, expand=True))
    open_scene(scan)
    scene = open_scene(scan)
    assert "were turned by" in scene.notes[0]
    assert np.array_equal(scene.frames[3].read_color(), rooms.walk()[3].color)
    assert_is_the_room(scene, rooms.TILTED)


@pytest.mark.parametrize("degrees", [90, 180])
def test_unregistered_colour_is_turned_back(scan, degrees):
    def shrink_and_rotate(image):
        width, height = image.size
        bounds = (-0.06 * width, -0.06 * height, 1.06 * width, 1.06 * height)
        return image.transform(image.size, Image.Transform.EXTENT, bounds).rotate(degrees, expand=True)

    edit_images(scan / "images", shrink_and_rotate)
    assert f"were turned by {degrees}°" in open_scene(scan).notes[0]


def test_turned_images_without_edges_are_refused(scan):
    edit_images(scan / "images", lambda _: Image.new("RGB", (120, 160), "grey"))
    with pytest.raises(ScanError, match="a quarter turn from the depth"):
        open_scene(scan)


def test_colour_of_another_aspect_ratio_is_noted(scan):
    edit_images(scan / "images", lambda image: image.resize((320, 180)))
    assert "Colour is 320x180 and depth is 160x120" in open_scene(scan).notes[0]


@pytest.mark.parametrize(
    ("kept_indices", "skipped_count"), [((0, 3, 6, 9), 0), ((0, 2, 5, 9), 0), ((0, 2, 4, 8, 10), 1)]
)
def test_phone_frames_between_pictures_are_not_counted_as_skipped(tmp_path, kept_indices, skipped_count):
    layouts.scanner_app(tmp_path / "a", rooms.walk())
    for index in set(range(12)) - set(kept_indices):
        (tmp_path / "a" / f"frame_{index:05}.jpg").unlink()
    scene = open_scene(tmp_path / "a")
    assert (len(scene.frames), scene.skipped_frames, len(scene.notes)) == (len(kept_indices), *[skipped_count] * 2)
