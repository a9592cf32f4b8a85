import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deixis.engine.scene.geometry import transform
from deixis.engine.scene.opening import open_scene
from deixis.viewer.camera import Camera
from tests import rooms

cameras = st.builds(Camera, st.just(np.array([1.0, 2, 3])), st.floats(0.5, 50), st.floats(-7, 7), st.floats(-1.5, 1.5))


def pixels(camera, points, size=(800, 600)):
    return camera.intrinsics(*size).project(transform(np.linalg.inv(camera.pose), points))


@given(cameras, st.sampled_from([(800, 600), (300, 900)]))
def test_framing_shows_everything_and_wastes_no_room(camera, size):
    corners = rooms.FURNITURE[3].corners
    spread = np.abs(pixels(camera.framing(corners, *size, fill=0.9), corners, size) / size - 0.5) * 2
    assert np.isclose(spread.max(), 0.9)


@given(cameras)
def test_what_is_dragged_follows_the_mouse(camera):
    assert np.allclose(pixels(camera.panned(60 / 600, -30 / 600), camera.target), (460, 270))


def test_looking_through_a_frame_lays_the_scene_over_its_picture(scan):
    frame = open_scene(scan).frames[3]
    corner = frame.to_scene(frame.color_camera.rays(np.array(-0.5), np.array(-0.5)))
    camera = Camera(np.zeros(3), 1).looking_through(frame)
    assert np.allclose(pixels(camera, corner, (1000, 600)), (100, 0), atol=1e-3)
    assert np.allclose(camera.zoomed(1).pose[:3, 3], frame.scene_from_camera[:3, 3])
