"""Which frames see which objects, and where in the picture."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from deixis.engine.progress import Report, silent
from deixis.engine.scene.box import Box
from deixis.engine.scene.frame import Frame
from deixis.engine.scene.occlusion import OcclusionTest
from deixis.engine.scene.parallel import each
from deixis.engine.scene.scene import Scene

SEEN = 0.15
"""The share of an object that a frame must show to count as seeing it."""

_SAMPLES = 200
_ENOUGH = 200
_CLOUD_SAMPLE = 400_000


class Visibility(NamedTuple):
    """Arrays with a row for each object and a column for each frame."""

    share: np.ndarray
    """How much of the object the frame shows, from 0 to 1."""
    rectangles: np.ndarray
    """Left, top, right and bottom of that part, as fractions of the picture."""

    def of(self, position: int) -> Visibility:
        """One object's rows."""
        return Visibility(self.share[position], self.rectangles[position])


def behind_surface(frame: Frame, depth: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each point lies behind the frame's depth reading, and (n, 2) where it falls in the picture.

    The first is in units of the sensor's error: within ±1 is on the surface. It is infinite for a point out of view,
    and NaN where there is no reading. The second is in fractions of the picture.
    """
    in_camera, camera = frame.to_camera(points), frame.color_camera
    rows, columns, measured = frame.depth_camera.pixel_at(in_camera)
    reading = np.where(measured, depth[rows, columns], 0)
    gap = np.where(reading > 0, (in_camera[:, 2] - reading) / (0.04 + 0.025 * reading), np.nan)
    where = (camera.project(in_camera) + 0.5) / (camera.width, camera.height)
    pictured = (in_camera[:, 2] > 0.1) & ((where >= 0) & (where < 1)).all(axis=1)
    return np.where(pictured, gap, np.inf), where


def visibility(
    scene: Scene, boxes: Sequence[Box], report: Report = silent, among: Iterable[int] | None = None
) -> Visibility:
    """Test a sample of each object's points against the depth of every frame, or of those `among` them."""
    found = np.zeros((len(boxes), len(scene.frames), 5))
    positions = list(range(len(scene.frames)) if among is None else among)
    if not boxes or not positions:
        return Visibility(found[..., 0], found[..., 1:])
    samples = np.concatenate([_sample(scene, box) for box in boxes])
    occlusion = OcclusionTest(scene.points, boxes, samples.reshape(len(boxes), _SAMPLES, 3))

    def look(frame: Frame) -> np.ndarray:
        depth = frame.read_depth()
        gap, where = behind_surface(frame, depth, samples)
        # Dark and shiny things return no depth, so a hole is weak evidence that they are in view.
        weights = np.where(np.isnan(gap), 0.3, gap < 1).reshape(len(boxes), _SAMPLES)
        where, shown = where.reshape(len(boxes), _SAMPLES, 2), weights[..., None] > 0
        low, high = where.min(axis=1, where=shown, initial=1), where.max(axis=1, where=shown, initial=0)
        fractions = weights.mean(axis=1)
        unoccluded_mask = ~occlusion.find_occluded(frame, depth, gap.reshape(weights.shape))
        unoccluded_fractions = (weights * unoccluded_mask).mean(axis=1)
        # The occlusion test is coarse at silhouettes, so it counts only where it rejects most of an object.
        fractions = np.where(unoccluded_fractions < fractions / 2, unoccluded_fractions, fractions)
        return np.column_stack([fractions, low, np.maximum(high, low)])

    frames = [scene.frames[at] for at in positions]
    found[:, positions] = np.stack(list(each(look, frames, "Finding views of the objects", report)), axis=1)
    return Visibility(found[..., 0], found[..., 1:])


def enough_frames(scene: Scene, chosen: Iterable[int] = ()) -> list[int]:
    """Those to look among for an object's best views. A long scan's are so alike that a few hundred will do."""
    return sorted({*range(0, len(scene.frames), max(len(scene.frames) // _ENOUGH, 1)), *chosen})


def _sample(scene: Scene, box: Box) -> np.ndarray:
    points = box.mask
    if points is None:
        cloud = scene.points[:_CLOUD_SAMPLE]
        points = cloud[box.contains(cloud, margin=0.01)]
    if len(points) < 5:
        points = box.surface(spacing=box.size.max() / 8 + 1e-3)
    return points[np.linspace(0, len(points) - 1, _SAMPLES).astype(int)]
