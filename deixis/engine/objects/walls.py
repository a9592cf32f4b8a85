"""A scan's walls and ceiling: wide flat surfaces that reach overhead."""

from collections.abc import Iterator

import numpy as np

from deixis.engine.objects.clumps import main_body
from deixis.engine.scene import Box
from deixis.engine.scene.box import MASK_VOXEL
from deixis.engine.scene.geometry import distinct, lookup, neighbourhood, voxel_keys
from deixis.engine.scene.patches import patches

_PATCH = 0.15
_MIN_PATCHES = 40
_THICKNESS = 0.06
_MAX_POINTS = 400_000


class Walls:
    """Planes, each with the cells of a coarse grid that it passes through."""

    def __init__(self, points: np.ndarray) -> None:
        self._planes: list[tuple[np.ndarray, np.ndarray, np.ndarray, float]] = []
        cells = patches(points[:_MAX_POINTS], _PATCH)
        centers, normals = cells.centers[cells.flat], cells.normals[cells.flat]
        while len(centers) >= _MIN_PATCHES and len(self._planes) < 60:
            trials = slice(None, None, max(1, len(centers) // 200))
            offsets = normals[trials] @ centers.T - (normals[trials] * centers[trials]).sum(axis=1, keepdims=True)
            agree = (np.abs(offsets) < _THICKNESS) & (np.abs(normals[trials] @ normals.T) > 0.95)
            members = agree[agree.sum(axis=1).argmax()]
            plane, centers, normals = centers[members], centers[~members], normals[~members]
            if len(plane) < _MIN_PATCHES:
                break
            if np.quantile(plane[:, 2], 0.95) > 1.4:
                middle = plane.mean(axis=0)
                normal = np.linalg.svd(plane - middle, full_matrices=False)[2][2]
                reach = distinct(neighbourhood(voxel_keys(plane, _PATCH)).ravel())
                self._planes.append((middle, normal, reach, len(plane)))

    def hold(self, points: np.ndarray) -> np.ndarray:
        """Which points lie on a wall."""
        held = np.zeros(len(points), bool)
        for on_plane, _ in self._split(points):
            held[on_plane] = True
        return held

    def trimmed(self, box: Box) -> Box:
        """A solid object without the wall behind it, which a mask takes in where the two are of a colour."""
        assert box.mask is not None
        kept = np.ones(len(box.mask), bool)
        for on_plane, share in self._split(box.mask):
            kept[on_plane] &= share > 0.7  # The plane is the object's own, as a wardrobe's front is.
        if not 0.4 < kept.mean() < 0.9:
            return box
        mask = box.mask[kept][main_body(voxel_keys(box.mask[kept], MASK_VOXEL))]
        solid = Box.of_mask(mask, box.score)
        return solid if solid.size.min() > 0.3 else box

    def _split(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """For each plane, the positions of the points on it and the share of it that they cover."""
        for middle, normal, reach, area in self._planes:
            near = np.flatnonzero(np.abs((points - middle) @ normal) < _THICKNESS)
            keys = voxel_keys(points[near], _PATCH)
            within = lookup(reach, keys) >= 0
            yield near[within], len(distinct(keys[within])) / area
