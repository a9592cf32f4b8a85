"""ProcTHOR's houses, with their own rooms and layout and our meshes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random

import msgspec
import numpy as np

from deixis.engine.errors import ScanError
from deixis.engine.synvl3d.furniture.stock import Stock
from deixis.engine.synvl3d.houses import procthor_files as files
from deixis.engine.synvl3d.houses.house import House, Space, check_outline
from deixis.engine.synvl3d.houses.palettes import decor
from deixis.engine.synvl3d.houses.placing import Furnisher
from deixis.engine.synvl3d.houses.procthor_files import Database, Source
from deixis.engine.synvl3d.houses.things import Block, Thing

_WALL = 0.002
"""Its walls have no thickness, and its furniture touches them."""
_KINDS = {
    "arm chair": "armchair",
    "basket ball": "ball",
    "boots": "pair of shoes",
    "box": "cardboard box",
    "bread": "loaf",
    "butter knife": "knife",
    "cell phone": "mobile phone",
    "clothes dryer": "dryer",
    "counter top": "kitchen cabinet",
    "desktop": "monitor",
    "dining table": "table",
    "doorframe": "doorway",
    "doorway": "door",
    "footstool": "ottoman",
    "fridge": "refrigerator",
    "garbage can": "trash can",
    "hand towel": "towel",
    "hand towel holder": "towel rack",
    "house plant": "plant",
    "key chain": "bunch of keys",
    "laundry hamper": "laundry basket",
    "painting": "picture",
    "pencil": "pen",
    "pepper shaker": "salt shaker",
    "pot": "cooking pot",
    "room decor": "vase",
    "scrub brush": "toilet brush",
    "soap bottle": "soap dispenser",
    "soap bar": "bar of soap",
    "dish sponge": "sponge",
    "toilet paper": "toilet roll",
    "statue": "figurine",
    "table top decor": "figurine",
    "toilet paper hanger": "toilet paper holder",
    "towel holder": "towel rack",
    "tvstand": "tv stand",
}
"""Our name for each type that has another. A type that is not one of our kinds is left out."""
_NUDGES = [
    (0.0, 0.0),
    *((x * d, y * d) for d in (0.01, 0.04, 0.1, 0.2, 0.35) for x, y in ((0, 1), (0, -1), (1, 0), (-1, 0))),
]


def import_house(
    name: str, source: Source, database: Database, stock: Stock, rng: Random
) -> tuple[House, Counter[str]]:
    """The house, and how many objects of each type it had to leave out."""
    try:
        theirs = msgspec.json.decode(source.text, type=files.House)
        height = round(max(corner.y for wall in theirs.walls for corner in wall.polygon), 3)
        shell = House(
            name, rng.getrandbits(31), height, _WALL, tuple(_space(room, theirs, rng) for room in theirs.rooms), ()
        )
        importer = _Importer(shell, database, stock, rng)
        numbers, walls = {room.id: at for at, room in enumerate(theirs.rooms)}, {wall.id: wall for wall in theirs.walls}
        pieces = [
            thing.piece(numbers[opening.room0])
            for usual, openings in (("door", theirs.doors), ("window", theirs.windows))
            for opening in openings
            for thing in importer.opening(opening, walls[opening.wall0], usual)
        ]
        for one in sorted(theirs.objects, key=lambda one: -math.prod(importer.lookup(one.asset_id)[1][:2])):
            importer.add(one)
        pieces += [thing.piece(number) for number, room in enumerate(importer.rooms) for thing in room.things]
        # Through the file's own checks, so that what is written can be read.
        return msgspec.json.decode(
            msgspec.json.encode(msgspec.structs.replace(shell, pieces=pieces)), type=House
        ), importer.left_out
    except (ValueError, KeyError, RecursionError) as error:
        reason = f"it refers to {error}, which it lacks" if isinstance(error, KeyError) else error
        raise ScanError(f"{source.origin} is not a ProcTHOR house that can be read: {reason}.") from error


def _space(room: files.Room, house: files.House, rng: Random) -> Space:
    corners = [corner.flat for corner in room.floor_polygon]
    corners = [
        corner
        for corner, following in zip(corners, np.roll(corners, -1, axis=0).tolist(), strict=True)
        if list(corner) != following
    ]
    space = Space(files.in_words(room.room_type), tuple(corners), *decor(rng, files.in_words(room.room_type)))
    outline = space.outline if space.room(0).signed_area > 0 else space.outline[::-1]
    check_outline(outline)
    missing = [
        {corner.flat for corner in wall.polygon} for wall in house.walls if wall.empty and wall.room_id == room.id
    ]
    sides = tuple(at for at in range(len(outline)) if {outline[at], outline[(at + 1) % len(outline)]} in missing)
    return msgspec.structs.replace(space, outline=outline, open_sides=sides)


class _Importer:
    def __init__(self, shell: House, database: Database, stock: Stock, rng: Random) -> None:
        self._database, self._stock, self._rng = database, stock, rng
        self._outlines = shell.contents().rooms
        self._made: dict[str, Thing] = {}
        self.left_out: Counter[str] = Counter()
        self.rooms = [Furnisher(Block(400, 400, shell.height), stock, rng) for _ in shell.rooms]
        self._walls = [Block(*wall.size, *wall.base, wall.yaw) for wall in shell.structure() if wall.label == "wall"]
        self._obstruct(self._walls)

    def lookup(self, asset: str) -> tuple[str, tuple[float, float, float]]:
        if asset not in self._database:
            raise ValueError(f"its asset {asset} is not in the asset database")
        return self._database[asset]

    def opening(self, opening: files.Opening, wall: files.Wall, usual: str) -> list[Thing]:
        """A double door is two."""
        low, high = opening.hole_polygon or (opening.bounding_box["min"], opening.bounding_box["max"])
        (x, y), (far_x, far_y) = wall.polygon[0].flat, wall.polygon[1].flat
        line = Block(0, 0, 0, x, y, 0, math.atan2(far_y - y, far_x - x))
        kind = "doorway" if self._database.get(opening.asset_id, ("",))[0] == "doorframe" else usual
        count = 2 if kind == "door" and high.x - low.x > 1.4 else 1
        width = (high.x - low.x) / count
        thing = self._thing(opening.asset_id, kind, (width, 0.1, high.y - low.y)).sized(width, 0.05, high.y - low.y)
        things = [thing.moved(*line.point(low.x + (at + 0.5) * width, 0), low.y, line.yaw) for at in range(count)]
        self._obstruct(things)
        return things

    def add(self, theirs: files.Object) -> None:
        type_, size = self.lookup(theirs.asset_id)
        centre = np.array(theirs.position.flat)
        room = self.rooms[int(np.argmax([outline.depth(centre) for outline in self._outlines]))]
        bottom = theirs.position.y - size[2] / 2
        spot = Block(*size, *theirs.position.flat, bottom * (bottom > 0.12), math.pi - math.radians(theirs.rotation.y))
        placed: list[Thing] = []
        if kind := self._kind(type_, size):
            for part in self._units(spot) if type_ == "counter top" else [spot]:
                thing = self._thing(theirs.asset_id, kind, (part.width, part.depth, part.height))
                thing = thing.sized(max(part.width - 0.008, 0.01), max(part.depth - 0.008, 0.01), part.height)
                tries = (room.put(thing.moved(*part.point(*nudge), part.z, part.yaw)) for nudge in _NUDGES)
                placed += filter(None, [next(filter(None, tries), None)])
        self.left_out[type_] += not placed
        for child in theirs.children or ():
            self._settle(child, room, placed)

    def _settle(self, theirs: files.Object, room: Furnisher, bases: list[Thing]) -> None:
        """Our mesh has other shelves than theirs, so a thing on it goes to the nearest spot that will take it."""
        type_, size = self.lookup(theirs.asset_id)
        kind, placed = self._kind(type_, size), None
        if kind and bases:
            thing = self._thing(theirs.asset_id, kind, size)
            scale = min(max(max(size) / max(thing.width, thing.depth, thing.height), 0.6), 1.3)
            thing = thing.sized(thing.width * scale, thing.depth * scale, thing.height * scale)
            base = min(bases, key=lambda base: math.dist((base.x, base.y), theirs.position.flat))
            along, back = base.own(*theirs.position.flat)
            on_top = theirs.position.y - size[2] / 2 > base.z + 0.8 * base.height or base.asset.kind in ("bed", "sofa")
            turn = math.pi - math.radians(theirs.rotation.y) - base.yaw
            wish = 2.2 * along / base.width, 2.2 * back / base.depth
            placed = (on_top and room.on(base, thing, wish, turn)) or room.on(base, thing)
        self.left_out[type_] += not placed
        for child in theirs.children or ():
            self._settle(child, room, bases)

    def _kind(self, type_: str, size: tuple[float, float, float]) -> str | None:
        kind = "floor plant" if type_ == "house plant" and size[2] > 0.65 else _KINDS.get(type_, type_)
        return kind if kind in self._stock.by_kind else None

    def _thing(self, asset: str, kind: str, size: tuple[float, float, float]) -> Thing:
        """One of the models that are nearest in their proportions. An asset is the same thing all through a house."""
        if asset not in self._made:

            def distortion(model_size: tuple[float, float, float]) -> float:
                return float(np.ptp(np.log(np.maximum(size, 0.01) / model_size)))

            likeliest = sorted(self._stock.by_kind[kind], key=lambda one: distortion(one.measures.size))[:3]
            close = [
                one for one in likeliest if distortion(one.measures.size) < distortion(likeliest[0].measures.size) + 0.2
            ]
            self._made[asset] = Thing.of(self._rng.choice(close), self._rng)
        return self._made[asset]

    def _units(self, counter: Block) -> Iterator[Block]:
        """A counter may be an L or a U. Cabinets go along those sides of its box that touch a wall."""
        for side in range(4):
            length, across = (counter.depth, counter.width) if side % 2 else (counter.width, counter.depth)
            run = Block(length, across, 0, counter.x, counter.y, 0, counter.yaw + side * math.pi / 2)
            probe = Block(0.1, 0.3, 1, *run.point(0, across / 2), 0, run.yaw)
            if (side == 0 and across < 1) or (min(length, across) >= 1 and any(map(probe.meets, self._walls))):
                count, depth = max(round(length / 0.62), 1), min(across, 0.62)
                for at in range(count):
                    yield Block(
                        length / count,
                        depth,
                        0.88,
                        *run.point(length * ((at + 0.5) / count - 0.5), (across - depth) / 2),
                        0,
                        run.yaw,
                    )

    def _obstruct(self, blocks: Sequence[Block]) -> None:
        for room in self.rooms:
            room.obstruct(blocks)
