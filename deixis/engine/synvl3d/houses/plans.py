"""From a seed to a furnished house: one or two rows of rooms, with a hall between them if there are many."""

import itertools
import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from deixis.engine.synvl3d.furniture.stock import Stock
from deixis.engine.synvl3d.houses import groups
from deixis.engine.synvl3d.houses.house import House, Piece, Space
from deixis.engine.synvl3d.houses.palettes import decor
from deixis.engine.synvl3d.houses.placing import Furnisher
from deixis.engine.synvl3d.houses.recipes import RECIPES
from deixis.engine.synvl3d.houses.things import Block, Thing

MAX_ROOMS = 8
_WALL = 0.05
_FRAME = 0.14
_HOME: dict[str, float] = {
    "living room": 9,
    "bedroom": 9,
    "kitchen": 8,
    "bathroom": 8,
    "study": 3,
    "children's room": 2,
    "guest room": 2,
}
_HOME |= {"dining room": 2, "laundry room": 1, "storeroom": 0.6, "games room": 0.6, "gym": 0.5}
_WORK: dict[str, float] = {
    "office": 9,
    "meeting room": 7,
    "lounge": 3,
    "kitchen": 3,
    "classroom": 2,
    "restroom": 2,
    "study": 2,
}
_WORK |= {"copy room": 1.5, "storeroom": 1}


class _Plot(NamedTuple):
    label: str
    west: float
    south: float
    east: float
    north: float


class _Stretch(NamedTuple):
    """A length of wall. It faces the first of its rooms, and has no second if it is on the outside."""

    rooms: tuple[int, ...]
    wall: Block


def design_house(name: str, rng: Random, stock: Stock, labels: Sequence[str]) -> House:
    """A house with these rooms, of which at most one is a hall."""
    plots, height = _plots(rng, labels), round(rng.uniform(2.5, 2.9), 2)
    openings = _openings(rng, stock, plots)
    pieces: list[Piece] = [thing.piece(rooms[0]) for rooms, thing in openings]
    spaces = []
    for number, (label, west, south, east, north) in enumerate(plots):
        floor = Block(
            east - west - 2 * _WALL, north - south - 2 * _WALL, height, (west + east) / 2, (south + north) / 2
        )
        room = Furnisher(floor, stock, rng, [thing for rooms, thing in openings if number in rooms])
        groups.fittings(room, RECIPES[label].curtains)
        RECIPES[label].furnish(room)
        pieces += [thing.piece(number) for thing in room.things]
        spaces.append(Space(label, ((west, south), (east, south), (east, north), (west, north)), *decor(rng, label)))
    return House(name, rng.getrandbits(31), height, _WALL, tuple(spaces), tuple(pieces))


def choose_rooms(rng: Random, count: int) -> list[str]:
    """The rooms of a home or of a workplace. No two are of a kind, so that a sentence can name any of them."""
    weights, hall = (_HOME, "hallway") if rng.random() < 0.68 else (_WORK, "corridor")
    likeliest = sorted(weights, key=lambda label: rng.expovariate(weights[label]))
    return [*likeliest[: count - 1], hall] if count >= 5 else likeliest[:count]


def _plots(rng: Random, labels: Sequence[str]) -> list[_Plot]:
    areas = {label: rng.uniform(*RECIPES[label].area) for label in labels if RECIPES[label].privacy}
    by_size = sorted(areas, key=lambda label: -areas[label])
    cut = (len(by_size) - 1) // 2 + (len(by_size) in (4, 6)) if len(by_size) > 2 else len(by_size)
    rows = [rng.sample(row, len(row)) for row in (by_size[:cut], by_size[cut:]) if row]
    depths = [
        max(
            math.sqrt(sum(areas[x] for x in row) / len(row)) * rng.uniform(0.85, 1.1),
            *(RECIPES[x].narrowest for x in row),
        )
        for row in rows
    ]
    widths = [
        [max(areas[x] / depth, RECIPES[x].narrowest) for x in row] for row, depth in zip(rows, depths, strict=True)
    ]
    length, plots, south = max(map(sum, widths)), [], 0.0
    for row, depth, spans in zip(rows, depths, widths, strict=True):
        stretch = length / sum(spans) if length < 1.25 * sum(spans) else 1  # Squares the house off, if it nearly is.
        edges = [round(edge * stretch, 2) for edge in itertools.accumulate(spans, initial=0.0)]
        north = round(south + depth, 2)
        plots += [
            _Plot(label, west, south, east, north) for label, west, east in zip(row, edges, edges[1:], strict=False)
        ]
        south = north
        for hall in [label for label in labels if label not in areas] if row is rows[0] else ():
            south = round(north + RECIPES[hall].narrowest, 2)
            plots.append(_Plot(hall, 0, north, round(length, 2), south))
    return plots


def _stretches(plots: list[_Plot]) -> Iterator[_Stretch]:
    for number, plot in enumerate(plots):
        for side in range(4):
            along_x = side % 2 == 0
            line, (low, high) = _side(plot, side)
            others = [
                (at, span)
                for at, other in enumerate(plots)
                for where, span in [_side(other, side + 2)]
                if where == line
            ]
            marks = sorted({low, high, *(end for _, span in others for end in span if low < end < high)})
            for start, end in itertools.pairwise(marks):
                middle = (start + end) / 2
                beyond = [at for at, span in others if span[0] < middle < span[1]]
                x, y = (middle, line) if along_x else (line, middle)
                yield _Stretch((number, *beyond), Block(end - start, 0, 0, x, y, 0, side * math.pi / 2))


def _side(plot: _Plot, side: int) -> tuple[float, tuple[float, float]]:
    """Where a side lies and what it spans. They are numbered as `Furnisher` numbers walls."""
    line = (plot.north, plot.west, plot.south, plot.east)[side % 4]
    return line, (plot.south, plot.north) if side % 2 else (plot.west, plot.east)


def _openings(rng: Random, stock: Stock, plots: list[_Plot]) -> list[tuple[tuple[int, ...], Thing]]:
    """Doors that join every room by the least private way, a front door, and windows in outside walls."""
    stretches = [stretch for stretch in _stretches(plots) if stretch.wall.width > 1.3]
    stretches.sort(key=lambda one: sum(RECIPES[plots[at].label].privacy for at in one.rooms) + rng.random())
    door, arch, front_door, window = (
        Thing.of(rng.choice(stock.by_kind[kind]), rng) for kind in ("door", "doorway", "door", "window")
    )
    openings, part = [], list(range(len(plots)))

    def add(stretch: _Stretch, thing: Thing, along: float, z: float = 0) -> None:
        openings.append((stretch.rooms, thing.moved(*stretch.wall.point(along, 0), z, stretch.wall.yaw)))

    def add_door(stretch: _Stretch, thing: Thing) -> None:
        add(
            stretch,
            thing.sized(0.92, _FRAME, 2.08),
            rng.choice((-1, 1)) * (stretch.wall.width / 2 - rng.uniform(0.6, 0.65)),
        )

    for stretch in stretches:
        first, second = part[stretch.rooms[0]], part[stretch.rooms[-1]]
        if first != second:
            part = [first if one == second else one for one in part]
            public = all(RECIPES[plots[at].label].privacy <= 2 for at in stretch.rooms)
            add_door(stretch, arch if public and rng.random() < 0.7 else door)
    entrance, *outside = (stretch for stretch in stretches if len(stretch.rooms) == 1)
    add_door(entrance, front_door)
    lit: list[int] = []
    for stretch in outside:
        (number,), width = stretch.rooms, stretch.wall.width
        recipe = RECIPES[plots[number].label]
        if lit.count(number) < 2 and rng.random() < (0.15 if number in lit else 0.6 if recipe.privacy > 10 else 1):
            lit.append(number)
            sill, pane = 1.2 if recipe.privacy > 10 else 1.0, min(max(window.width, 0.8), width - 0.9)
            count = 2 if width > 2 * pane + 2 and lit.count(number) == 1 and rng.random() < 0.4 else 1
            shift = rng.uniform(-0.25, 0.25) * (width / count - pane - 0.5)
            for at in range(count):
                add(stretch, window.sized(pane, _FRAME, 2.2 - sill), width * ((at + 0.5) / count - 0.5) + shift, sill)
    return openings
