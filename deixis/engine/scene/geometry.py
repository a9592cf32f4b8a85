"""Transforms and voxel keys."""

import numpy as np

OPENCV_FROM_OPENGL = np.array([1.0, -1, -1, 1])
"""Multiplies the columns of the pose of a camera that has Y up and looks along -Z."""

_BITS = 21
_HALF = 1 << (_BITS - 1)


def transform(target_from_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 4x4 transform to (..., 3) points."""
    return points @ target_from_source[:3, :3].T + target_from_source[:3, 3]


def affine(linear: np.ndarray | None = None, translation: np.ndarray | None = None) -> np.ndarray:
    """The 4x4 transform that applies `linear`, then `translation`."""
    matrix = np.eye(4)
    if linear is not None:
        matrix[:3, :3] = linear
    if translation is not None:
        matrix[:3, 3] = translation
    return matrix


def about_z(angle: float) -> np.ndarray:
    """The 3x3 rotation by `angle` radians about Z."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors scaled to length one along the last axis; zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def parse_axis(name: str) -> np.ndarray:
    """Return the unit vector of an axis such as "y" or "-z"."""
    return np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)


def rotate_to_z(up: np.ndarray) -> np.ndarray:
    """Return a 3x3 rotation that takes the unit vector `up` to Z."""
    x = np.eye(3)[0 if abs(up[0]) < 0.9 else 1]
    x = unit(x - up * (x @ up))
    return np.stack([x, np.cross(up, x), up])


def looking(eye: np.ndarray, yaw: float, pitch: float) -> np.ndarray:
    """The pose of an upright camera at `eye`, heading `yaw` radians from +X and tilted `pitch` above the horizon."""
    forward = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.array([np.sin(yaw), -np.cos(yaw), 0])
    return affine(np.column_stack([right, np.cross(forward, right), forward]), eye)


def pack(cells: np.ndarray) -> np.ndarray:
    """One sortable int64 for each (..., 3) integer cell. Cells beyond a million from zero share the edge's key."""
    shifted = np.clip(cells, -_HALF, _HALF - 1).astype(np.int64) + _HALF
    return (shifted[..., 0] << 2 * _BITS) | (shifted[..., 1] << _BITS) | shifted[..., 2]


def unpack(keys: np.ndarray) -> np.ndarray:
    """The inverse of `pack`."""
    return ((keys[..., None] >> np.array([2 * _BITS, _BITS, 0])) & (2 * _HALF - 1)) - _HALF


def voxel_keys(points: np.ndarray, size: float) -> np.ndarray:
    """The key of each point's voxel. Voxels are centred on multiples of `size`."""
    return pack(np.rint(points / size))


def distinct(keys: np.ndarray) -> np.ndarray:
    """The sorted distinct keys. Several times faster on voxel keys than `np.unique`, which hashes them."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def lookup(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The position of each key among `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(keys.shape, -1)
    positions = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[positions] == keys, positions, -1)


def neighbourhood(keys: np.ndarray) -> np.ndarray:
    """(n, 27): each voxel's key and those of the voxels that touch it."""
    steps = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    return keys[:, None] + (pack(steps) - pack(np.zeros(3)))


def sum_by_key(keys: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, and for each the sum of its columns of the (k, n) array."""
    found, owner = np.unique(keys, return_inverse=True)
    return found, np.stack([np.bincount(owner, row, len(found)).astype(columns.dtype) for row in columns])


def thin(points: np.ndarray, size: float) -> np.ndarray:
    """The mean point of each occupied voxel."""
    _, sums = sum_by_key(voxel_keys(points, size), np.vstack([points.T, np.ones(len(points), points.dtype)]))
    return (sums[:3] / sums[3]).T


def robust_bounds(points: np.ndarray, tail: float = 0.002) -> np.ndarray:
    """(2, 3) bounds that ignore strays."""
    sample = points[:: max(1, len(points) // 50_000)]
    return np.quantile(sample, [tail, 1 - tail], axis=0, method="nearest").astype(np.float64)


def point_spacing(points: np.ndarray) -> float:
    """Roughly how far apart the points are on their surfaces. They must be in random order."""
    sample = points[:100_000]
    size = float(np.ptp(robust_bounds(sample), axis=0).max()) / 400 + 1e-6
    while (occupied := len(distinct(voxel_keys(sample, size)))) > max(len(sample) / 5, 8):
        size *= 1.5  # Until the sample has found nearly every voxel of the surface.
    return size * (occupied / len(points)) ** 0.5
