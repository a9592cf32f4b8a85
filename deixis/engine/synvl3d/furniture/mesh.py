"""Textured triangles, in metres with Z up. A piece of furniture stands on the origin and faces -Y."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from deixis.engine.scene.color_names import Color
from deixis.engine.scene.geometry import transform


class Material(NamedTuple):
    texels: np.ndarray
    """(height, width, 3) uint8. A plain colour is one texel."""
    glass: bool = False

    @classmethod
    def plain(cls, color: Sequence[float], glass: bool = False) -> Self:
        return cls(np.array([[color]], np.uint8), glass)

    @property
    def color(self) -> Color:
        return tuple(self.texels.mean(axis=(0, 1)).astype(int).tolist())

    def resembles(self, color: Color) -> bool:
        return not self.glass and math.dist(self.color, color) < 40

    def dyed(self, color: Color) -> Self:
        """The same pattern of light and dark, in another colour."""
        light = self.texels.mean(axis=2, keepdims=True) + 20
        return self._replace(texels=np.clip((light / light.mean()) ** 0.7 * color, 0, 255).astype(np.uint8))


@dataclass(frozen=True, eq=False)
class Mesh:
    triangles: np.ndarray
    """(n, 3, 3) float32."""
    uvs: np.ndarray
    """(n, 3, 2) float32. Textures repeat, and v runs upwards."""
    material: np.ndarray
    """(n,) positions among `materials`."""
    materials: tuple[Material, ...]

    @classmethod
    def of(cls, triangles: np.ndarray, material: Material, uvs: np.ndarray | None = None) -> Self:
        """Triangles of one material."""
        uvs = np.zeros((len(triangles), 3, 2)) if uvs is None else uvs
        return cls(triangles.astype(np.float32), uvs.astype(np.float32), np.zeros(len(uvs), np.int32), (material,))

    @classmethod
    def joined(cls, parts: Sequence[Mesh]) -> Self:
        firsts = np.cumsum([0, *(len(part.materials) for part in parts)], dtype=np.int32)
        return cls(
            np.concatenate([part.triangles for part in parts]),
            np.concatenate([part.uvs for part in parts]),
            np.concatenate([part.material + first for part, first in zip(parts, firsts, strict=False)]),
            tuple(material for part in parts for material in part.materials),
        )

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3)."""
        corners = np.ascontiguousarray(self.triangles.reshape(-1, 3).T)
        return np.array([corners.min(axis=1), corners.max(axis=1)], np.float64)

    def moved(self, new_from_old: np.ndarray) -> Self:
        corners = transform(new_from_old.astype(np.float32), self.triangles.reshape(-1, 3))
        return replace(self, triangles=corners.reshape(-1, 3, 3))

    def fitted(self, size: Sequence[float] | np.ndarray) -> Self:
        """Stretched to a size, and standing on the origin."""
        low, high = self.bounds
        base, scale = np.append((low + high)[:2] / 2, low[2]), size / np.maximum(high - low, 1e-9)
        return replace(self, triangles=((self.triangles - base) * scale).astype(np.float32))

    def dyed(self, old: Color, new: Color) -> Self:
        return replace(self, materials=tuple(one.dyed(new) if one.resembles(old) else one for one in self.materials))
