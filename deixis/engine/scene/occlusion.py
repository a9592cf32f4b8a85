"""Occlusion that a depth image alone cannot show, decided from the scene's point cloud.

At a range of 5 m the depth tolerance exceeds the thickness of a wall, and beyond the sensor's range there is no depth.
"""

from collections.abc import Sequence

import numpy as np

from deixis.engine.scene.box import Box
from deixis.engine.scene.frame import Frame

_BOX_MARGIN = 0.05
"""Metres. A cloud point this close to a box belongs to its object, and does not occlude it."""
_SEARCH_RADIUS = 0.3
_TREE_POINT_COUNT = 400_000
_BUFFER_POINT_COUNT = 100_000
_BUFFER_WIDTH = 48
_MIN_GAP = 0.2
"""A sample that is less far behind its reading, in units of the sensor's error, is on the measured surface."""
_MIN_UNMEASURED_FRACTION = 0.25
"""The depth buffer is rendered only if some box has more than this fraction of its samples without a reading."""


class OcclusionTest:
    """Tests `samples`, of shape (boxes, samples, 3), against `points`, which must be in random order."""

    def __init__(self, points: np.ndarray, boxes: Sequence[Box], samples: np.ndarray) -> None:
        from scipy.spatial import KDTree  # Slow to import, and the reader must start quickly.

        self._samples = samples
        self._centers = np.array([box.center for box in boxes])
        self._rotations = np.array([box.rotation for box in boxes])
        self._half_sizes = np.array([box.size for box in boxes]) / 2 + _BOX_MARGIN
        self._buffer_points = points[:_BUFFER_POINT_COUNT]
        points = points[:_TREE_POINT_COUNT]
        lower_bounds = samples.min(axis=(0, 1)) - 2 * _SEARCH_RADIUS
        upper_bounds = samples.max(axis=(0, 1)) + 2 * _SEARCH_RADIUS
        nearby_mask = ((points > lower_bounds) & (points < upper_bounds)).all(axis=1)
        self._tree = KDTree(points[nearby_mask], balanced_tree=False, compact_nodes=False)

    def find_occluded(self, frame: Frame, depth: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """A (boxes, samples) mask. `gaps` is the first result of `visibility.behind_surface`, in that shape."""
        occluded_mask = np.zeros(gaps.shape, bool)
        if (measured_mask := (gaps > _MIN_GAP) & (gaps < 1)).any():
            occluded_mask[measured_mask] = self._test_measured_samples(frame, depth, measured_mask)
        if (unmeasured_mask := np.isnan(gaps)).mean(axis=1).max() > _MIN_UNMEASURED_FRACTION:
            occluded_mask[unmeasured_mask] = self._test_unmeasured_samples(frame, unmeasured_mask)
        return occluded_mask

    def _test_measured_samples(self, frame: Frame, depth: np.ndarray, sample_mask: np.ndarray) -> np.ndarray:
        """Whether the cloud point nearest to the depth reading in front of each sample belongs to another surface."""
        samples = frame.to_camera(self._samples[sample_mask])
        rows, columns, _ = frame.depth_camera.pixel_at(samples)
        readings = frame.to_scene(samples * (depth[rows, columns] / samples[:, 2])[:, None])
        distances, indices = self._tree.query(readings, distance_upper_bound=_SEARCH_RADIUS)
        return self._test_occluders(self._tree.data, indices, np.isfinite(distances), sample_mask)

    def _test_unmeasured_samples(self, frame: Frame, sample_mask: np.ndarray) -> np.ndarray:
        """Whether a coarse depth buffer of the cloud has another surface in front of each sample."""
        camera = frame.color_camera
        camera = camera.resized(_BUFFER_WIDTH, max(_BUFFER_WIDTH * camera.height // camera.width, 1))
        points = frame.to_camera(self._buffer_points)
        rows, columns, in_view = camera.pixel_at(points)
        depth_buffer = np.full((camera.height, camera.width), np.inf)
        np.minimum.at(depth_buffer, (rows[in_view], columns[in_view]), points[in_view, 2])
        nearest_indices = np.flatnonzero(in_view & (points[:, 2] == depth_buffer[rows, columns]))
        index_buffer = np.zeros(depth_buffer.shape, int)
        index_buffer[rows[nearest_indices], columns[nearest_indices]] = nearest_indices

        samples = frame.to_camera(self._samples[sample_mask])
        pixels = camera.pixel_at(samples)[:2]
        behind_mask = depth_buffer[pixels] < samples[:, 2] - _BOX_MARGIN
        return self._test_occluders(self._buffer_points, index_buffer[pixels], behind_mask, sample_mask)

    def _test_occluders(
        self, points: np.ndarray, indices: np.ndarray, valid_mask: np.ndarray, sample_mask: np.ndarray
    ) -> np.ndarray:
        """For each sample of `sample_mask`, whether `points[index]` is valid and outside the sample's own box."""
        box_indices = sample_mask.nonzero()[0][valid_mask]
        offsets = points[indices[valid_mask]] - self._centers[box_indices]
        local_offsets = np.einsum("ni,nij->nj", offsets, self._rotations[box_indices])
        occluded_mask = valid_mask.copy()
        occluded_mask[valid_mask] = (np.abs(local_offsets) > self._half_sizes[box_indices]).any(axis=1)
        return occluded_mask
