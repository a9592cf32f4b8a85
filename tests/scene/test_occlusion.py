"""A wall with a picture on each side, seen from 6 m."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from deixis.engine.scene import Blob, Box, Frame, Intrinsics, Scene
from deixis.engine.scene.geometry import looking
from deixis.engine.scene.visibility import SEEN, visibility

CAMERA = Intrinsics(130.0, 130.0, 79.5, 59.5, 160, 120)
WALL = Box(np.array([6.05, 0, 1.5]), np.array([0.1, 6, 3]))
FRONT_PICTURE = Box(np.array([5.99, -1, 1.5]), np.array([0.02, 0.8, 0.6]))
BACK_PICTURE = replace(FRONT_PICTURE, center=np.array([6.13, 1, 1.5]))


@pytest.mark.parametrize("depth", [6.0, 5.92, 0.0], ids=["exact depth", "biased depth", "beyond the sensor's range"])
def test_a_frame_does_not_see_through_a_wall(depth):
    points = np.concatenate([box.surface(0.03) for box in (WALL, FRONT_PICTURE, BACK_PICTURE)])
    color = Blob.picture(Image.new("RGB", (CAMERA.width, CAMERA.height)))
    depth_image = Blob.depth(np.full((CAMERA.height, CAMERA.width), depth))
    frame = Frame("0", looking(np.array([0, 0, 1.5]), 0, 0), color, depth_image, CAMERA, CAMERA)
    scene = Scene("wall", points=np.random.default_rng(0).permutation(points).astype(np.float32), frames=(frame,))
    assert (visibility(scene, [FRONT_PICTURE, BACK_PICTURE]).share[:, 0] > SEEN).tolist() == [True, False]
