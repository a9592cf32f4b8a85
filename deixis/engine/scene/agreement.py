"""Measuring whether frames fit together: whether one frame's points lie on the surfaces that another sees."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from deixis.engine.errors import ScanError
from deixis.engine.scene.frame import Frame, Intrinsics
from deixis.engine.scene.parallel import each

_GROUP_COUNT = 8
_GROUP_OFFSETS = (0, 1, 3, 8)
_POINTS_PER_FRAME = 200
_DEPTH_WIDTH = 256
_TOLERANCE = 0.04
"""A fraction of the depth, so that a wrong depth scale does not change it."""

type Pair = tuple[int, int]


class Fit(NamedTuple):
    """Counts of points. Those that are occluded or out of view are in neither."""

    matches: float
    """On the other frame's surface, weighted by how closely."""
    conflicts: float
    """In space that the other frame sees through."""

    @property
    def conflict_fraction(self) -> float:
        return self.conflicts / max(self.matches + self.conflicts, 1)

    @property
    def score(self) -> float:
        return self.matches - self.conflicts


class _DepthSample(NamedTuple):
    depth: np.ndarray
    camera: Intrinsics
    points: np.ndarray
    """(n, 3), in the camera's coordinates."""


class FrameComparer:
    """Compares some frames' depth images under any poses. It decodes each image once."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames = frames
        self._samples: dict[int, _DepthSample | None] = {}
        stride = max(len(frames) // 150, 1)
        starts = range(0, len(frames), len(frames) // _GROUP_COUNT + 1)
        groups = [self.load(start + stride * offset for offset in _GROUP_OFFSETS) for start in starts]
        self.pairs: list[Pair] = sorted({pair for group in groups for pair in combinations(group, 2)})

    @property
    def loaded_indices(self) -> list[int]:
        return [index for index, sample in self._samples.items() if sample]

    @property
    def median_depth(self) -> float:
        return float(np.median([np.median(sample.points[:, 2]) for sample in self._samples.values() if sample]))

    def load(self, indices: Iterable[int]) -> list[int]:
        """Decode those frames' depth, and return the indices of the frames that exist and have readings."""
        valid_indices = [index for index in indices if 0 <= index < len(self._frames)]
        new_indices = sorted(set(valid_indices) - self._samples.keys())
        samples = each(_sample_depth, [self._frames[index] for index in new_indices])
        self._samples.update(zip(new_indices, samples, strict=True))
        return [index for index in valid_indices if self._samples[index]]

    def measure_fit(self, poses: np.ndarray, pairs: Iterable[Pair] | None = None) -> Fit:
        return self.measure_scales(poses, np.ones(1), pairs)[0]

    def measure_scales(self, poses: np.ndarray, scales: np.ndarray, pairs: Iterable[Pair] | None = None) -> list[Fit]:
        """Return the fit of `pairs` with the cameras' positions multiplied by each of `scales`."""
        counts = np.zeros((2, len(scales)))
        for pair in self.pairs if pairs is None else pairs:
            for source_index, target_index in (pair, pair[::-1]):
                source, target = self._samples[source_index], self._samples[target_index]
                assert source and target
                rotation = poses[target_index, :3, :3]
                baseline = (poses[source_index, :3, 3] - poses[target_index, :3, 3]) @ rotation
                points = source.points @ (poses[source_index, :3, :3].T @ rotation) + scales[:, None, None] * baseline
                rows, columns, is_in_view = target.camera.pixel_at(points)
                readings = target.depth[rows, columns]
                errors = (points[..., 2] - readings) / (_TOLERANCE * readings + 1e-9)
                errors[~is_in_view | (readings == 0)] = np.inf
                counts += [np.maximum(1 - np.abs(errors) / 2, 0).sum(axis=1), (errors < -2).sum(axis=1)]
        return [Fit(*column) for column in counts.T.tolist()]


def _sample_depth(frame: Frame) -> _DepthSample | None:
    try:
        depth = frame.read_depth()
    except ScanError:  # Fusion counts the bad frames.
        return None
    fx, fy, cx, cy, width, _ = frame.depth_camera
    step = max(width // _DEPTH_WIDTH, 1)
    depth = depth[::step, ::step].copy()
    camera = Intrinsics(fx / step, fy / step, cx / step, cy / step, depth.shape[1], depth.shape[0])
    if not len(pixels := np.flatnonzero(depth)):
        return None
    rows, columns = np.divmod(np.random.default_rng(0).choice(pixels, _POINTS_PER_FRAME), camera.width)
    return _DepthSample(depth, camera, camera.rays(columns, rows) * depth[rows, columns, None])
