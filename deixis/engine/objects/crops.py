"""The pictures that show an object best."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from deixis.engine.scene import Box, Frame, Scene
from deixis.engine.scene.geometry import unit
from deixis.engine.scene.visibility import Visibility

_ENOUGH_PIXELS = 170
_MIN_SIDE = 40
_MAX_STRETCH = 1.5


class Crop(NamedTuple):
    """A rectangle of a frame, in pixels."""

    frame: int
    rectangle: tuple[int, int, int, int]

    def read(self, scene: Scene) -> Image.Image:
        return scene.frames[self.frame].read_color().crop(self.rectangle)


def best_crops(scene: Scene, box: Box, seen: Visibility, count: int, margin: float = 0.12) -> list[Crop]:
    """Up to `count` crops that show the object whole and large, from different directions, best first.

    `seen` is this object's alone. `margin` is a fraction of its size.
    """
    share, rectangles = seen
    if not scene.frames:
        return []
    sizes = np.array([frame.color_camera[4:] for frame in scene.frames])
    side = np.sqrt(((rectangles[:, 2:] - rectangles[:, :2]) * sizes).prod(axis=1))
    quality = share**1.5 * np.tanh(side / _ENOUGH_PIXELS)
    directions = unit(np.array([frame.scene_from_camera[:3, 3] for frame in scene.frames]) - box.center)
    crops: list[Crop] = []
    while len(crops) < count and quality.max() > 0:
        best = int(quality.argmax())
        crops.append(Crop(best, _with_context(scene.frames[best], rectangles[best], margin)))
        quality *= np.where(directions @ directions[best] > np.cos(np.radians(15)), 0.6, 1)
        quality[best] = 0
    return crops


def _with_context(frame: Frame, rectangle: np.ndarray, margin: float) -> tuple[int, int, int, int]:
    size = np.array(frame.color_camera[4:])
    low, high = rectangle[:2] * size, rectangle[2:] * size
    sides = (high - low) * (1 + 2 * margin)
    sides = np.maximum(sides, max(_MIN_SIDE, sides.max() / _MAX_STRETCH))
    left, top, right, bottom = np.rint(np.clip([(low + high - sides) / 2, (low + high + sides) / 2], 0, size)).ravel()
    return int(left), int(top), int(right), int(bottom)
