"""Simple solids, from which walls and the plainest furniture are put together."""

from collections.abc import Sequence

import numpy as np

from deixis.engine.scene.color_names import Color
from deixis.engine.synvl3d.furniture.mesh import Material, Mesh

type Finish = Color | np.ndarray | Material
"""A colour, a texture or a material."""

_SIDES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
_BLOCK = np.indices((2, 2, 2)).reshape(3, -1).T[_SIDES[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)]


def block(x: Sequence[float], y: Sequence[float], z: Sequence[float], finish: Finish) -> Mesh:
    """A cuboid over three ranges."""
    low, high = np.array([x, y, z]).T
    return _finished(low + _BLOCK * (high - low), finish)


def turned(profile: Sequence[tuple[float, float]], finish: Finish, squareness: float = 1.0) -> Mesh:
    """A profile of (radius, height), spun about Z. Below one, `squareness` pushes its circles out towards squares."""
    angles = np.linspace(0, 2 * np.pi, 41)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    circle = np.sign(circle) * np.abs(circle).round(9) ** squareness
    grid = np.array([np.column_stack([radius * circle, np.full(len(circle), z)]) for radius, z in profile])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return _finished(np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3), finish)


def disc(radius: float, z: Sequence[float], finish: Finish) -> Mesh:
    """An upright cylinder."""
    return turned([(0, z[0]), (radius, z[0]), (radius, z[1]), (0, z[1])], finish)


def padded(size: Sequence[float] | np.ndarray, finish: Finish, squareness: float, plumpness: float) -> Mesh:
    """A rounded solid. The smaller the two exponents, the nearer it is to a cuboid from above and from the side."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 15)
    radii, heights = np.abs(np.cos(angles)).round(9) ** plumpness, np.sign(angles) * np.abs(np.sin(angles)) ** plumpness
    return turned(list(zip(radii, heights, strict=True)), finish, squareness).fitted(size)


def _finished(triangles: np.ndarray, finish: Finish) -> Mesh:
    """A texture is stretched across the solid's two longest sides."""
    if not isinstance(finish, Material):
        finish = Material(finish) if isinstance(finish, np.ndarray) else Material.plain(finish)
    low, extent = triangles.min(axis=(0, 1)), np.ptp(triangles, axis=(0, 1))
    sides = np.delete(np.arange(3), extent.argmin())
    return Mesh.of(triangles, finish, 0.999 * (triangles - low)[..., sides] / extent[sides] + 0.0005)
