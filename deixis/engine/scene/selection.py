"""Choosing the frames that a video model sees: by maximum coverage, or evenly through time."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from deixis.engine import cache
from deixis.engine.errors import DeixisError
from deixis.engine.progress import Report, silent
from deixis.engine.scene.frame import Frame
from deixis.engine.scene.geometry import distinct, lookup, pack, transform, voxel_keys
from deixis.engine.scene.parallel import each
from deixis.engine.scene.scene import Scene

VOXEL = 0.1


@dataclass(frozen=True)
class Sampling:
    """How frames are chosen."""

    budget: int = 32
    """The most frames to choose."""
    ratio: float | None = None
    """Stop as soon as this share of the scene is covered. None spends the whole budget."""
    uniform: bool = False
    """Space the frames evenly through the scan instead of maximising coverage."""

    def __post_init__(self) -> None:
        if self.budget < 1:
            raise DeixisError(f"The frame budget must be at least 1, not {self.budget}.")
        if self.ratio is not None and not 0 < self.ratio <= 1:
            raise DeixisError(f"Coverage must be above 0 and at most 1, not {self.ratio}.")


@dataclass(frozen=True)
class Selection:
    """Positions among a scan's frames, as picked, and the share of the scene covered after each."""

    order: tuple[int, ...] = ()
    coverage: tuple[float, ...] = ()


class Coverage:
    """Which voxels each frame sees."""

    def __init__(self, keys_by_frame: Sequence[np.ndarray]) -> None:
        """`keys_by_frame` holds each frame's distinct voxel keys."""
        self._keys = distinct(np.concatenate([np.empty(0, np.int64), *keys_by_frame]))
        self._seen_by = [np.searchsorted(self._keys, keys) for keys in keys_by_frame]

    @classmethod
    def of(cls, scene: Scene, report: Report = silent) -> Self:
        """A scene's coverage, from the cache if it is there."""

        def compute() -> cache.Arrays:
            found = frame_voxels(scene, report)
            return {"keys": np.concatenate(found), "ends": np.cumsum([len(keys) for keys in found])}

        if not scene.frames:
            return cls([])
        stored = cache.arrays(cache.entry("coverage", scene.key, VOXEL), compute)
        return cls(np.split(stored["keys"], stored["ends"][:-1]))

    def __len__(self) -> int:
        return len(self._seen_by)

    def select(self, sampling: Sampling) -> Selection:
        """Choose frames. No frame is chosen twice."""
        count = min(sampling.budget, len(self))
        order = self._evenly(count) if sampling.uniform else self._greedy(count)
        covered = np.zeros(len(self._keys), bool)
        shares = []
        for frame in order:
            covered[self._seen_by[frame]] = True
            shares.append(int(np.count_nonzero(covered)) / max(len(covered), 1))
            if sampling.ratio is not None and shares[-1] >= sampling.ratio:
                break
        return Selection(tuple(order[: len(shares)]), tuple(shares))

    def evenly_covered(self, count: int) -> float:
        """The share of the scene that so many evenly spaced frames cover."""
        return np.count_nonzero(self.covered(self._evenly(count))) / max(len(self._keys), 1)

    def voxels_of(self, scene: Scene, points: np.ndarray) -> np.ndarray:
        """The voxel of each scene point, as a position in the array that `covered` returns."""
        return lookup(self._keys, voxel_keys(transform(_grid_from_scene(scene), points), VOXEL))

    def covered(self, order: Sequence[int]) -> np.ndarray:
        """For each voxel, whether one of these frames sees it. A last entry stands for voxels that no frame sees."""
        covered = np.zeros(len(self._keys) + 1, bool)
        for frame in order:
            covered[self._seen_by[frame]] = True
        return covered

    def _evenly(self, count: int) -> list[int]:
        return np.linspace(0, len(self) - 1, count).astype(int).tolist()

    def _greedy(self, count: int) -> list[int]:
        """Gains only fall, so a stale gain is an upper bound and most frames need no recount. Ties go to the first."""
        uncovered = np.ones(len(self._keys), bool)
        heap = sorted((-len(voxels), frame) for frame, voxels in enumerate(self._seen_by))
        order: list[int] = []
        while len(order) < count:
            _, frame = heapq.heappop(heap)
            fresh = (-int(np.count_nonzero(uncovered[self._seen_by[frame]])), frame)
            if heap and fresh > heap[0]:
                heapq.heappush(heap, fresh)
            else:
                order.append(frame)
                uncovered[self._seen_by[frame]] = False
        return order


def frame_voxels(scene: Scene, report: Report = silent) -> list[np.ndarray]:
    """The distinct keys of the voxels that each frame's depth readings fall in."""
    return list(each(partial(_voxels, _grid_from_scene(scene)), scene.frames, "Measuring coverage", report))


def _grid_from_scene(scene: Scene) -> np.ndarray:
    """The voxel grid is the source's, so picks do not depend on levelling; in metres, and shifted by whole voxels."""
    grid_from_scene = scene.source_from_scene.copy()
    grid_from_scene[:3] /= np.linalg.norm(grid_from_scene[:3, 0])
    grid_from_scene[:3, 3] -= np.rint(grid_from_scene[:3, 3] / VOXEL) * VOXEL
    return grid_from_scene


def _voxels(grid_from_scene: np.ndarray, frame: Frame) -> np.ndarray:
    depth, camera = frame.read_depth(), frame.depth_camera
    pose = ((grid_from_scene @ frame.scene_from_camera)[:3] / VOXEL).astype(np.float32)
    x = (np.arange(camera.width, dtype=np.float32) - camera.cx) / camera.fx
    y = (np.arange(camera.height, dtype=np.float32)[:, None] - camera.cy) / camera.fy
    cells = np.empty((3, *depth.shape), np.float32)
    for axis, (from_x, from_y, from_z, offset) in zip(cells, pose, strict=True):
        np.add(from_x * x, from_y * y + from_z, out=axis)
        axis *= depth
        axis += offset
        np.rint(axis, out=axis)
    # Most pixels share a voxel with the one to their left or the one above. Dropping those leaves little to sort.
    new = depth > 0
    valid = new.copy()
    new[:, 1:] &= (cells[:, :, 1:] != cells[:, :, :-1]).any(axis=0) | ~valid[:, :-1]
    new[1:] &= (cells[:, 1:] != cells[:, :-1]).any(axis=0) | ~valid[:-1]
    return distinct(pack(cells.reshape(3, -1)[:, np.flatnonzero(new)].T))
