"""The flat patches of a cloud: what floors, walls and table tops are made of."""

from typing import NamedTuple

import numpy as np

from deixis.engine.scene.geometry import sum_by_key, voxel_keys


class Patches(NamedTuple):
    """One row for each occupied cell of a grid."""

    keys: np.ndarray
    centers: np.ndarray
    normals: np.ndarray
    """Unit length, of either sign."""
    flat: np.ndarray
    counts: np.ndarray


def patches(points: np.ndarray, size: float) -> Patches:
    """Fit a plane to the points in each cell of the given size."""
    xyz = points.T.astype(np.float64)
    moments = np.vstack([np.ones((1, len(points))), xyz, (xyz[:, None] * xyz).reshape(9, -1)])
    keys, sums = sum_by_key(voxel_keys(points, size), moments)
    counts, centers = sums[0], (sums[1:4] / sums[0]).T
    covariances = (sums[4:] / counts).T.reshape(-1, 3, 3) - centers[:, :, None] * centers[:, None]
    spreads, axes = np.linalg.eigh(covariances)
    flat = (counts >= 6) & (spreads[:, 0] < 0.15 * spreads[:, 1]) & (spreads[:, 1] > (size / 8) ** 2)
    return Patches(keys, centers, axes[:, :, 0], flat, counts)
