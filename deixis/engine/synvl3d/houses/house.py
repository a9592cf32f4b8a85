"""A house as it is stored: its rooms, and where each piece of furniture stands. `docs/formats.md` has the fields."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from deixis.engine.errors import reading
from deixis.engine.scene import Box, Room
from deixis.engine.scene.color_names import Color
from deixis.engine.scene.geometry import about_z
from deixis.engine.scene.readers.boxes import BoxFile
from deixis.engine.scene.readers.tables import read_text

VERSION = 1
OPENINGS = ("door", "doorway", "window")
"""The kinds that are set into a hole in the wall."""
SLAB = 0.02
"""The thickness of a floor's box."""

_Coordinate = Annotated[float, msgspec.Meta(ge=-100, le=100)]
_Length = Annotated[float, msgspec.Meta(gt=0, le=20)]
Point = tuple[_Coordinate, _Coordinate]
Flooring = Literal["planks", "tiles", "cloth"]


class Piece(msgspec.Struct, frozen=True, array_like=True):
    label: str
    model: str
    room: int
    base: tuple[_Coordinate, _Coordinate, _Coordinate]
    """The middle of its underside."""
    yaw: float
    """Radians anticlockwise from facing -Y."""
    size: tuple[_Length, _Length, _Length]
    dye: tuple[Color, Color] | None = None
    """Materials of about the first colour are given the second."""
    color: Color | None = None
    shape: str | None = None
    has_front: bool = False

    def box(self, number: int) -> Box:
        rotation, size = about_z(self.yaw), np.array(self.size)
        center, front = self.base + size * (0, 0, 0.5), -rotation[:, 1] if self.has_front else None
        return Box(center, size, rotation, number, self.label, 1.0, self.color, None, front, self.room, self.shape)


class Space(msgspec.Struct, frozen=True):
    """A room."""

    label: str
    outline: Annotated[tuple[Point, ...], msgspec.Meta(min_length=4, max_length=100)]
    """Anticlockwise, along the middle of its walls, which run along X and Y."""
    paint: Color
    flooring: Flooring
    floor_color: Color
    open_sides: tuple[int, ...] = ()
    """The sides that have no wall. Side 0 runs from the first corner to the second."""

    def room(self, number: int) -> Room:
        return Room(number, self.label, np.column_stack([self.outline, np.zeros(len(self.outline))]))


class House(msgspec.Struct, frozen=True):
    name: str
    seed: Annotated[int, msgspec.Meta(ge=0)]
    """For the floors' patterns, the walk and the scanner's faults."""
    height: _Length
    wall: _Length
    """The thickness of each room's half of a wall."""
    rooms: Annotated[tuple[Space, ...], msgspec.Meta(min_length=1, max_length=40)]
    pieces: Annotated[tuple[Piece, ...], msgspec.Meta(max_length=2000)]
    scanner_faults: bool = False
    split: str = "test"
    version: Annotated[int, msgspec.Meta(le=VERSION)] = VERSION

    def contents(self) -> BoxFile:
        """The pieces, then each room's walls and floor. An object's id is its position."""
        pieces = (*self.pieces, *self.structure())
        rooms = tuple(space.room(number) for number, space in enumerate(self.rooms))
        return BoxFile(tuple(piece.box(number) for number, piece in enumerate(pieces)), rooms)

    def structure(self) -> Iterator[Piece]:
        """Walls and floors. A wall faces into its room."""
        for number, space in enumerate(self.rooms):
            corners = np.array(space.outline)
            for side, (start, end) in enumerate(zip(corners, np.roll(corners, -1, axis=0), strict=True)):
                if side not in space.open_sides:
                    (dx, dy), length = end - start, float(np.linalg.norm(end - start))
                    x, y = (start + end) / 2 + np.array([-dy, dx]) / length * self.wall / 2
                    yaw, size = float(np.arctan2(-dy, -dx)), (length, self.wall, self.height)
                    yield Piece("wall", "", number, (x, y, 0), yaw, size, color=space.paint)
            (x, y), (width, depth) = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0)
            yield Piece("floor", "", number, (x, y, -SLAB), 0, (width, depth, SLAB), color=space.floor_color)


def read_house(path: Path) -> House:
    with reading(path, "a house file"):
        house = msgspec.json.decode(read_text(path), type=House)
        for space in house.rooms:
            check_outline(space.outline)
        return house


def check_outline(outline: tuple[Point, ...]) -> None:
    """Raises `ValueError` unless it goes anticlockwise, along X and Y."""
    corners = np.array(outline)
    steps = np.abs(np.roll(corners, -1, axis=0) - corners)
    if (steps.min(axis=1) > 1e-3).any() or (steps.max(axis=1) < 1e-3).any():
        raise ValueError("a room has a wall that does not run along an axis")
    if Room(0, "", corners).signed_area < 0.5:
        raise ValueError("a room's outline runs clockwise or holds next to no floor")
