"""Putting things into one room so that nothing passes through anything else, and doors and windows stay clear.

Every method takes None for a thing that the stock lacks or that did not fit, and then does nothing.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

from deixis.engine.synvl3d.furniture.kinds import KINDS
from deixis.engine.synvl3d.furniture.stock import Stock
from deixis.engine.synvl3d.furniture.survey import Surface
from deixis.engine.synvl3d.houses.things import Block, Thing

Maybe = Thing | None
Wanted = Thing | str | None
"""A thing, or the kind to pick one of."""

SKIRTING = 0.03
"""How far furniture stands from a wall."""
_FLUSH = 0.002
_TRIES = 14


class Furnisher:
    """`floor` is the room's inside. Its walls are numbered anticlockwise from the one at the back, on +Y."""

    def __init__(self, floor: Block, stock: Stock, rng: Random, openings: Sequence[Thing] = ()) -> None:
        self.floor, self.rng, self._stock = floor, rng, stock
        self.things: list[Thing] = []
        self.doors = [thing for thing in openings if thing.asset.kind != "window"]
        self.windows = [thing for thing in openings if thing.asset.kind == "window"]
        self._solids: list[Block] = [*self.doors, *self.windows]
        self._passages = [Block(door.width, 1.7, 2, door.x, door.y, 0, door.yaw) for door in self.doors]
        self._views = [Block(w.width, 1.1, w.height - 0.3, w.x, w.y, w.z + 0.3, w.yaw) for w in self.windows]
        self._aisles: list[Block] = []

    def maybe(self, chance: float) -> bool:
        return self.rng.random() < chance

    def some(self, kinds: str, fewest: int, most: int) -> list[str]:
        """A few different kinds from a list with commas."""
        options = kinds.split(", ")
        return self.rng.sample(options, min(self.rng.randint(fewest, most), len(options)))

    def pick(self, wanted: Wanted, widths: tuple[float, float] = (0, 9), like: Maybe = None) -> Maybe:
        """A thing of one of some kinds. Given `like`, it is of the same range and colour as that."""
        if not isinstance(wanted, str):
            return wanted
        assets = self._stock.by_kind.get(self.rng.choice(wanted.split(", ")), [])
        assets = [asset for asset in assets if widths[0] <= asset.measures.size[0] <= widths[1]]
        if like:
            maker = like.asset.id.partition("#")[0]
            assets = [asset for asset in assets if asset.id.startswith(f"{maker}#")] or assets
        thing = Thing.of(self.rng.choice(assets), self.rng) if assets else None
        return replace(thing, dye=like.dye) if thing and like else thing

    def put(self, thing: Thing, *, aisle: float = 0, on: Maybe = None, close: bool = False) -> Maybe:
        """Add a thing, if it fits where it is. It keeps `aisle` metres before it free. One `close` may be in one."""
        front = thing.ahead(aisle, 0.6) if aisle else None
        if not self._inside(thing) or (front and not (self._inside(front) and self._free(front, self._solids))):
            return None
        kept_clear = [*self._passages, *(() if close else (*self._views, *self._aisles))]
        in_the_way = not on and min(thing.height, thing.depth) > 0.03 and not self._free(thing, kept_clear)
        if in_the_way or not self._free(thing, self._solids, but=on):
            return None
        self.things.append(thing)
        self._solids.append(thing)
        self._aisles += [front] if front else []
        return thing

    def obstruct(self, solids: Iterable[Block]) -> None:
        self._solids += solids

    def keep_clear(self, aisle: Block) -> None:
        self._aisles.append(aisle)

    def wall(self, number: int) -> Block:
        """A wall's inner face, which faces the room."""
        yaw, floor = number * math.pi / 2, self.floor
        length, across = (floor.depth, floor.width) if number % 2 else (floor.width, floor.depth)
        return Block(
            length, 0, floor.height, floor.x - math.sin(yaw) * across / 2, floor.y + math.cos(yaw) * across / 2, 0, yaw
        )

    def at_wall(self, wanted: Wanted, wall: Block, along: float, z: float = 0, aisle: float = 0) -> Maybe:
        """With its back to a wall, `along` from the wall's middle."""
        if not (thing := self.pick(wanted)):
            return None
        turn = math.pi / 2 * KINDS[thing.asset.kind].sideways
        spot = wall.point(along, -thing.reach(thing.yaw + turn)[1] - (_FLUSH if z else SKIRTING))
        return self.put(thing.moved(*spot, z, wall.yaw + turn), aisle=0 if turn else aisle)

    def by_wall(self, wanted: Wanted, aisle: float = 0.55, margin: float = 0, z: float = 0) -> Maybe:
        """Against any wall, at least `margin` from its ends."""
        thing = self.pick(wanted)
        for _ in range(2 * _TRIES if thing else 0):
            assert thing
            wall = self.wall(self.rng.randrange(4))
            play = (wall.width - thing.width) / 2 - max(margin, SKIRTING)
            along = self.rng.uniform(-play, play) if margin or self.maybe(0.7) else self.rng.choice((-play, play))
            if play >= 0 and (placed := self.at_wall(thing, wall, along, z, aisle)):
                return placed
        return None

    def hang(self, wanted: Wanted, middle: float = 1.55) -> Maybe:
        """On any wall, with its middle at about that height."""
        thing = self.pick(wanted)
        return thing and self.by_wall(thing, 0.5, 0.2, middle - thing.height / 2 + self.rng.uniform(-0.05, 0.05))

    def in_corner(self, wanted: Wanted, aisle: float = 0) -> Maybe:
        thing = self.pick(wanted)
        for corner in self.rng.sample(range(8), 8) if thing else ():
            assert thing
            wall = self.wall(corner // 2)
            if placed := self.at_wall(
                thing, wall, ((wall.width - thing.width) / 2 - SKIRTING) * (-1) ** corner, 0, aisle
            ):
                return placed
        return None

    def in_middle(self, wanted: Wanted, space: float = 0.6) -> Maybe:
        """Near the middle of the room, lengthways, with `space` all round."""
        thing, floor = self.pick(wanted), self.floor
        for attempt in range(3 * _TRIES if thing else 0):
            assert thing
            spread, yaw = (
                0.04 + attempt / (8 * _TRIES),
                math.pi / 2 * ((floor.depth > floor.width) != (attempt % 4 == 3)),
            )
            spot = floor.point(*(side * self.rng.uniform(-spread, spread) for side in (floor.width, floor.depth)))
            room = Block(thing.width + 2 * space, thing.depth + 2 * space, 0.6, *spot, 0, yaw)
            if (
                self._inside(room)
                and self._free(room, self._solids)
                and (placed := self.put(thing.moved(*spot, 0, yaw)))
            ):
                return placed
        return None

    def near(
        self, base: Block | None, wanted: Wanted, along: float, back: float, turn: float = 0, z: float = 0
    ) -> Maybe:
        """At a point in the base's own coordinates."""
        thing = self.pick(wanted)
        return (
            self.put(thing.moved(*base.point(along, back), z, base.yaw + turn), close=True) if base and thing else None
        )

    def beside(self, base: Maybe, wanted: Wanted, side: int = 0, gap: float = 0.06, aisle: float = 0) -> Maybe:
        """With their backs in line. A side is 1 or -1; 0 is either."""
        thing = self.pick(wanted)
        for sign in ([side] if side else self.rng.sample((1, -1), 2)) if base and thing else ():
            assert base and thing
            spot = base.point(sign * ((base.width + thing.width) / 2 + gap), (base.depth - thing.depth) / 2)
            if placed := self.put(thing.moved(*spot, base.z, base.yaw), aisle=aisle):
                return placed
        return None

    def row(self, first: Maybe, count: int, gap: float = 0.01, aisle: float = 0.5) -> list[Thing]:
        """The first thing and up to `count` in all like it, side by side."""
        things = [first] if first else []
        for side in (1, -1):
            last = first
            while len(things) < count and (last := self.beside(last, first, side, gap, aisle)):
                things.append(last)
        return things

    def before(self, base: Maybe, wanted: Wanted, gap: float, turn: float = 0, along: float = 0) -> Maybe:
        thing = self.pick(wanted)
        if not (base and thing):
            return None
        return self.near(base, thing, along, -base.depth / 2 - gap - thing.reach(thing.yaw - turn)[1], turn)

    def seat(self, table: Maybe, chair: Wanted, along: float = 0) -> Maybe:
        """A chair at a table's front, as somebody left it."""
        return self.before(table, chair, self.rng.uniform(0.01, 0.1), math.pi + self.rng.gauss(0, 0.13), along)

    def round(self, table: Maybe, wanted: Wanted) -> None:
        """Chairs on every side of a table that has room for them."""
        chair = self.pick(wanted)
        for side in range(4) if table and chair else ():
            assert table and chair
            edge = replace(table, yaw=table.yaw + side * math.pi / 2)
            edge = edge.sized(table.depth, table.width) if side % 2 else edge
            count = 1 if table.asset.measures.outline == "ellipse" else max(int(edge.width / (chair.width + 0.14)), 1)
            for at in range(count if side % 2 == 0 or self.maybe(0.7) else 0):
                self.seat(edge, chair, edge.width * ((at + 0.5) / count - 0.5))

    def above(self, base: Maybe, wanted: Wanted, z: float = 0) -> Maybe:
        """On the wall behind something, with its underside at `z` or else a little higher than that thing."""
        thing = self.pick(wanted)
        if not (base and thing):
            return None
        spot = base.point(0, (base.depth - thing.depth) / 2 + SKIRTING - _FLUSH)
        return self.put(thing.moved(*spot, z or max(base.height + self.rng.uniform(0.2, 0.4), 1.15), base.yaw))

    def overhead(self, wanted: Wanted, over: Block | None = None) -> Maybe:
        thing, over = self.pick(wanted), over or self.floor
        return thing and self.near(over, thing, 0, 0, z=self.floor.height - thing.height - _FLUSH)

    def on(
        self, base: Maybe, wanted: Wanted, at: tuple[float, float] | None = None, turn: float | None = None
    ) -> Maybe:
        """On a top or a shelf. `at` is a place on the largest top, from -1 to 1 across it and from front to back."""
        if not base:
            return None
        # A hearth or a table's foot is level too, but nobody puts things there.
        lowest = 0.02 if KINDS[base.asset.kind].shelves else 0.26 * base.height
        surfaces = [one for one in base.surfaces() if one.height > lowest]
        tops = sorted((one for one in surfaces if one.headroom > 2), key=_area)[-1:]
        return self._within(base, self.pick(wanted), tops if at else surfaces, at, turn)

    def strew(self, base: Maybe, kinds: str, fewest: int, most: int) -> None:
        for kind in self.some(kinds, fewest, most):
            self.on(base, kind)

    def under(self, base: Maybe, wanted: Wanted) -> Maybe:
        floors = [one for one in base.surfaces() if one.height == 0] if base else []
        return self._within(base, self.pick(wanted), floors, (self.rng.choice((-1, 1)), self.rng.random()), 0)

    def _within(
        self, base: Maybe, thing: Maybe, surfaces: list[Surface], at: tuple[float, float] | None, turn: float | None
    ) -> Maybe:
        if not (base and thing):
            return None
        spots = self._spots(base, thing, [one for one in surfaces if one.headroom > thing.height + 0.01], at, turn)
        return next(filter(None, (self.put(spot, on=base) for spot in spots)), None)

    def _spots(
        self, base: Thing, thing: Thing, surfaces: list[Surface], at: tuple[float, float] | None, turn: float | None
    ) -> Iterator[Thing]:
        rng, squared = self.rng, KINDS[thing.asset.kind].front or thing.width > 0.28
        for attempt in range(_TRIES if surfaces else 0):
            (surface,) = rng.choices(
                surfaces, [_area(one) * (0.15 if base.z + one.height > 1.7 else 1) for one in surfaces]
            )
            yaw = turn if turn is not None else 0 if squared or surface.headroom < 2 else rng.gauss(0, 0.6)
            wide, deep = thing.reach(thing.yaw - yaw)
            margin = 0.015 if surface.height else 0.05  # Handles jut into the space under a desk.
            play = (surface.right - surface.left) / 2 - wide - margin, (surface.back - surface.front) / 2 - deep - 0.015
            u, v = (
                (part + attempt * rng.uniform(-0.04, 0.04) for part in at)
                if at
                else (rng.uniform(-1, 1), rng.uniform(-1, 1))
            )
            if min(play) >= 0:
                along = (surface.left + surface.right) / 2 + play[0] * max(-1, min(u, 1))
                back = (surface.front + surface.back) / 2 + play[1] * max(-1, min(v, 1))
                yield thing.moved(
                    *base.point(along, back), base.z + surface.height + 0.001 * (surface.height > 0), base.yaw + yaw
                )

    def _inside(self, block: Block) -> bool:
        (wide, deep), floor = block.reach(0), self.floor
        flat = abs(block.x - floor.x) + wide <= floor.width / 2 and abs(block.y - floor.y) + deep <= floor.depth / 2
        return flat and block.z + block.height <= floor.height

    @staticmethod
    def _free(block: Block, others: Iterable[Block], but: Block | None = None) -> bool:
        return not any(other is not but and block.meets(other) for other in others)


def _area(surface: Surface) -> float:
    return (surface.right - surface.left) * (surface.back - surface.front)
