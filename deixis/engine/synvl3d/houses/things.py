"""A piece of furniture while a house is being laid out. Plain floats: numpy is slow on one box at a time."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from deixis.engine.scene.color_names import Color
from deixis.engine.synvl3d.furniture.kinds import KINDS
from deixis.engine.synvl3d.furniture.stock import Asset
from deixis.engine.synvl3d.furniture.survey import Surface
from deixis.engine.synvl3d.houses.house import Piece
from deixis.engine.synvl3d.houses.palettes import PALETTES, drawn

FLAT = 0.004
"""A rug's thickness. Furniture stands on the floor, and sinks that far into a rug."""
_DYED = 0.7


@dataclass(frozen=True, slots=True)
class Block:
    """An upright box. Its own x runs along its width, and its own y from its front to its back."""

    width: float
    depth: float
    height: float
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def point(self, along: float, back: float) -> tuple[float, float]:
        """From its own coordinates to the house's."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return self.x + along * cos - back * sin, self.y + along * sin + back * cos

    def own(self, x: float, y: float) -> tuple[float, float]:
        """The inverse of `point`."""
        cos, sin, dx, dy = math.cos(self.yaw), math.sin(self.yaw), x - self.x, y - self.y
        return dx * cos + dy * sin, dy * cos - dx * sin

    def reach(self, yaw: float) -> tuple[float, float]:
        """Half its extent along the width and the depth of something that is turned by `yaw`."""
        cos, sin = abs(math.cos(self.yaw - yaw)), abs(math.sin(self.yaw - yaw))
        return (cos * self.width + sin * self.depth) / 2, (sin * self.width + cos * self.depth) / 2

    def meets(self, other: Block) -> bool:
        if min(self.z + self.height - other.z, other.z + other.height - self.z) <= FLAT * (self.z == other.z == 0):
            return False
        if 2 * math.hypot(self.x - other.x, self.y - other.y) > self.width + self.depth + other.width + other.depth:
            return False
        return self._spans(other) and other._spans(self)

    def ahead(self, depth: float, height: float) -> Block:
        """The space in front of it."""
        return Block(self.width, depth, height, *self.point(0, -(self.depth + depth) / 2 - 0.005), self.z, self.yaw)

    def _spans(self, other: Block) -> bool:
        (along, back), (wide, deep) = self.own(other.x, other.y), other.reach(self.yaw)
        return abs(along) < self.width / 2 + wide - 1e-4 and abs(back) < self.depth / 2 + deep - 1e-4


@dataclass(frozen=True, slots=True, kw_only=True)
class Thing(Block):
    asset: Asset
    dye: Color | None = None

    @classmethod
    def of(cls, asset: Asset, rng: Random) -> Self:
        """One make of a model, with a size and a colour of its own. Only small things vary much in height."""
        shrunk = min(KINDS[asset.kind].longest / max(asset.measures.size), 1)
        (width, depth, height), scale = (side * shrunk for side in asset.measures.size), rng.uniform(0.9, 1.1)
        height *= scale ** (0.3 if height > 0.6 else 1)
        palette = PALETTES.get(KINDS[asset.kind].dye)
        dye = drawn(rng, palette) if palette and asset.measures.body and rng.random() < _DYED else None
        return cls(width * scale, depth * scale, FLAT if asset.kind == "rug" else height, asset=asset, dye=dye)

    def sized(self, width: float = 0, depth: float = 0, height: float = 0) -> Self:
        return replace(self, width=width or self.width, depth=depth or self.depth, height=height or self.height)

    def moved(self, x: float, y: float, z: float, yaw: float) -> Self:
        return type(self)(self.width, self.depth, self.height, x, y, z, yaw, asset=self.asset, dye=self.dye)

    def surfaces(self) -> list[Surface]:
        x, y, z = (
            now / was for now, was in zip((self.width, self.depth, self.height), self.asset.measures.size, strict=True)
        )
        scales = x, x, y, y, z, z
        return [Surface(*(a * b for a, b in zip(one, scales, strict=True))) for one in self.asset.measures.surfaces]

    def piece(self, room: int) -> Piece:
        measures, kind = self.asset.measures, KINDS[self.asset.kind]
        dye = (measures.body, self.dye) if measures.body and self.dye else None
        color = measures.color if dye is None else self.dye if measures.plain else None
        base = round(self.x, 4), round(self.y, 4), round(self.z, 4)
        size = round(self.width, 4), round(self.depth, 4), round(self.height, 4)
        yaw, shape = round(math.remainder(self.yaw, math.tau), 5), self._shape() if kind.shaped else None
        return Piece(self.asset.kind, self.asset.id, room, base, yaw, size, dye, color, shape, kind.front)

    def _shape(self) -> str | None:
        """None where two people might use different words."""
        short, long = sorted((self.width, self.height if self.depth < 0.06 else self.depth))
        words = {"ellipse": ("round", "oval"), "rectangle": ("square", "rectangular"), None: (None, None)}
        even, stretched = words[self.asset.measures.outline]
        return even if long < 1.08 * short else stretched if long > 1.25 * short else None
