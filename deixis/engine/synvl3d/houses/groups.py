"""Furniture that goes together, in more than one kind of room."""

import math

from deixis.engine.synvl3d.houses.placing import SKIRTING, Furnisher, Maybe, Wanted
from deixis.engine.synvl3d.houses.things import Block, Thing

ORNAMENTS = "plant, plant, vase, vase of flowers, photo, candle, figurine, book, table lamp, radio, storage box"
_SHELVED = "row of books, row of books, row of books, book, plant, vase, photo, storage box, jar, figurine, camera"
_ON_DESKS = "desk lamp, mug, pen holder, book, telephone, binder, stapler, letter tray, calendar, plant, pen, bottle"
_ON_COUNTERS = (
    "microwave, microwave, kettle, toaster, coffee machine, toaster oven, blender, mixer, knife block, cutting board, "
    "bread box, kitchen scale, spice rack, paper towel roll, fruit bowl, bowl, mug, jar, wine bottle, milk carton, "
    "loaf, tray, teapot, apple, tomato, potato"
)
_ON_COFFEE_TABLES = (
    "remote control, book, newspaper, fruit bowl, cup, candle, vase of flowers, tablet, chessboard, game controller"
)
_WORKTOP = 0.88


def fittings(room: Furnisher, curtains: bool) -> None:
    """What the builders left: switches by the doors, and radiators and curtains at the windows."""
    for door in room.doors:
        wall, along = _wall_of(room, door)
        switch, offset = room.pick("light switch" if room.maybe(0.4) else None), door.width / 2 + 0.15
        _ = room.at_wall(switch, wall, along + offset, 1.1) or room.at_wall(switch, wall, along - offset, 1.1)
    curtain = room.pick("curtain" if curtains and room.maybe(0.55) else None)
    radiator = room.pick("radiator" if room.maybe(0.45) else None, (0.5, 1.5))
    for window in room.windows:
        wall, along = _wall_of(room, window)
        for side in (-1, 1) if curtain else ():
            assert curtain
            drawn_back = curtain.sized(0.45, 0.09, window.z + window.height + 0.08)
            room.near(wall, drawn_back, along + side * (window.width / 2 + 0.14), -0.075, z=0.04)
        if radiator:
            room.at_wall(radiator.sized(min(radiator.width, window.width - 0.25), 0.14, 0.62), wall, along)


def finish(room: Furnisher, pictures: int = 2, extras: str = "") -> None:
    """A light, and something for the walls and the floor that are left."""
    room.overhead("ceiling light" if room.maybe(0.6) else None)
    for _ in range(room.rng.randint(pictures // 2, pictures)):
        room.hang("picture")
    room.hang("clock" if pictures and room.maybe(0.3) else None, 1.95)
    room.hang("power outlet" if room.maybe(0.4) else None, 0.35)
    for kind in room.some(extras, 1, 3) if extras else ():
        room.by_wall(kind, 0.3)


def shelves(room: Furnisher, kinds: str = "bookcase, shelving unit", most: int = 2, holding: str = _SHELVED) -> None:
    for unit in room.row(room.by_wall(room.pick(kinds, (0.6, 1.8))), room.rng.randint(1, most)):
        room.strew(unit, holding, 3, 6)


def chest(room: Furnisher, kinds: str) -> None:
    """A low piece with things on it and something over it."""
    base = room.by_wall(kinds)
    room.strew(base, ORNAMENTS, 1, 3)
    room.above(base, "picture, mirror" if room.maybe(0.6) else None)


def rug(room: Furnisher, under: Block | None, width: float, depth: float) -> None:
    if under and (thing := room.pick("rug")):
        sides = (width, depth) if thing.asset.measures.outline == "rectangle" else ((width + depth) / 2,) * 2
        _ = room.near(under, thing.sized(*sides), 0, 0) or room.near(
            under, thing.sized(*(0.7 * s for s in sides)), 0, 0
        )


def workplace(room: Furnisher, desk: Maybe, chair: Wanted = "office chair, office chair, chair") -> None:
    """A chair at a desk, and somebody's work on it."""
    room.seat(desk, chair, room.rng.uniform(-0.15, 0.15))
    if room.maybe(0.65):
        monitor = room.pick("monitor")
        for across in (-0.7, 0.7) if desk and desk.width > 1.35 and room.maybe(0.45) else (0,):
            room.on(desk, monitor, (across, 0.9), 0)
        room.on(desk, "keyboard", (-0.1, -0.7), room.rng.gauss(0, 0.05))
        room.on(desk, "mouse", (0.45, -0.7))
        room.under(desk, "computer tower" if room.maybe(0.5) else None)
    else:
        room.on(desk, "laptop", (0, -0.4), room.rng.gauss(0, 0.15))
    room.strew(desk, _ON_DESKS, 1, 4)
    if room.maybe(0.55):
        _ = (room.maybe(0.5) and room.under(desk, "trash can")) or room.beside(desk, "trash can, backpack, briefcase")


def desk(room: Furnisher) -> None:
    placed = room.by_wall(room.pick("desk", (0.9, 1.65)), aisle=0.85)
    workplace(room, placed)
    if room.maybe(0.4):
        room.strew(room.above(placed, "wall shelf", 1.45), _SHELVED, 1, 3)
    else:
        room.above(placed, "bulletin board, picture" if room.maybe(0.6) else None, 1.35)


def sleeping(room: Furnisher) -> None:
    bed = room.by_wall("bed", 0.5, margin=0.6) or room.by_wall("bed, single bed", 0.3)
    nightstand, lamp, pillow = room.pick("nightstand"), room.pick("table lamp", (0.1, 0.34)), room.pick("pillow")
    for side in (-1, 1):
        stand = room.beside(bed, nightstand, side, aisle=0.4)
        room.on(stand, lamp if room.maybe(0.8) else None, (side, 1))
        room.strew(stand, "alarm clock, book, glass, mobile phone, watch, photo, tissue box", 0, 2)
        room.on(bed, pillow if room.maybe(0.7) else None, (0.7 * side, 1), room.rng.gauss(0, 0.1))
    room.on(
        bed, "pile of clothes, laptop, book, teddy bear, folded towel, hat" if room.maybe(0.4) else None, (0.3, -0.5)
    )
    room.above(bed, "picture" if room.maybe(0.6) else None)
    if bed and room.maybe(0.5):
        rug(room, bed.ahead(0.01, 1), bed.width + 0.7, 1.4)
    room.before(bed, "bench, trunk" if room.maybe(0.25) else None, 0.08)


def sitting(room: Furnisher, television: bool = True) -> None:
    """A sofa with a low table before it, armchairs to the sides and a television across the room."""
    sofa = room.by_wall("sofa, sofa, sofa, corner sofa", 1.5, margin=0.65) or room.by_wall("sofa", 1.0)
    if not sofa:
        return
    table = room.before(sofa, room.pick("coffee table", (0.8, 1.5)), room.rng.uniform(0.3, 0.45))
    room.strew(table, _ON_COFFEE_TABLES, 1, 3)
    rug(room, table if room.maybe(0.75) else None, sofa.width + 0.3, 1.6)
    if television:
        opposite = room.wall(round(sofa.yaw / (math.pi / 2)) + 2)
        across, tv, unit = opposite.own(sofa.x, sofa.y)[0], room.pick("television", (0.7, 2)), room.pick("tv stand")
        stand = next(
            filter(None, (room.at_wall(unit, opposite, across + shift, 0, 0.6) for shift in (0, 0.4, -0.4, 0.8, -0.8))),
            None,
        )
        tv = tv and tv.sized(1.15, height=1.15 * tv.height / tv.width)
        room.keep_clear(sofa.ahead(abs(opposite.own(sofa.x, sofa.y)[1]) - 1, 0.6))
        _ = room.on(stand, tv, (0, 0.3), 0) or room.above(stand, tv)
        room.strew(stand, "game console, speaker, plant, photo", 0, 1)
        speaker = room.pick("speaker" if room.maybe(0.3) else None)
        for side in (-1, 1):
            room.beside(stand, speaker, side)
    armchair, cushion = room.pick("armchair"), room.pick("pillow")
    for side in (-1, 1):
        if table and armchair and room.maybe(0.65):
            along = side * (table.width / 2 + 0.45 + armchair.depth / 2)
            room.near(table, armchair, along, -0.2, -side * room.rng.uniform(1.4, 2))
        room.on(sofa, cushion and cushion.sized(0.34, 0.27, 0.13) if room.maybe(0.6) else None, (side, 1), 0)
        if room.maybe(0.5):
            room.strew(room.beside(sofa, "side table", side), "table lamp, plant, mug, photo, book", 1, 2)
        else:
            room.beside(sofa, "floor lamp, floor plant", side)
    room.above(sofa, "picture" if room.maybe(0.75) else None)


def dining(room: Furnisher, widths: tuple[float, float] = (0.7, 2.5)) -> None:
    table = room.in_middle(room.pick("table", widths)) or room.in_middle(room.pick("table", (0.7, 1.2)), 0.5)
    room.round(table, room.pick("chair", (0.3, 0.56)))
    room.on(table, "fruit bowl, vase of flowers, candle, teapot, cake", (0, 0))
    plate, glass = room.pick("plate" if room.maybe(0.5) else None), room.pick("glass, cup, mug")
    for place in ((-0.55, -1), (0.55, 1), (0.55, -1), (-0.55, 1))[: room.rng.choice((2, 4))]:
        if room.on(table, plate, place):
            room.on(table, glass, (place[0] + 0.3, 0.6 * place[1]))
    room.strew(table, "wine bottle, salt shaker, bowl, bottle, knife, fork, spoon, newspaper", 0, 3)
    lamp = room.pick("pendant lamp" if table and room.maybe(0.5) else None)
    room.overhead(lamp and lamp.sized(height=min(lamp.height, room.floor.height - 1.9)), table)


def counters(room: Furnisher) -> None:
    """Units along the freest wall and round the corner, with cupboards above."""
    sink = room.pick("kitchen sink")
    walls = sorted(
        range(4),
        key=lambda at: -room.wall(at).width + 9 * any(_wall_of(room, d)[0] == room.wall(at) for d in room.doors),
    )
    fitted = [
        sink,
        "dishwasher" if room.maybe(0.6) else None,
        "kitchen cabinet",
        room.pick("stove", (0, 0.7 + room.maybe(0.3))),
    ]
    queue = [room.pick("refrigerator"), "kitchen cabinet", *fitted, "kitchen cabinet"]
    queue += ["kitchen cabinet"] * room.rng.randint(0, 3) + ["tall cabinet"] * room.maybe(0.3)
    units = [unit for one in queue if (unit := room.pick(one, (0.4, 0.62), like=sink if one != "dishwasher" else None))]
    cupboard = room.pick("wall cabinet", (0.5, 1.2), like=sink)
    clutter = room.some(_ON_COUNTERS, 5, 10)
    for number, start in ((walls[0], SKIRTING), (walls[0] - 1, 0.7), (walls[0] + 1, SKIRTING)):
        wall = room.wall(number)
        edge = start - wall.width / 2
        while units and edge + units[0].width < wall.width / 2:
            unit = _to_worktop(units[0])
            if placed := room.at_wall(unit, wall, edge + unit.width / 2):
                units.pop(0)
                _over_unit(room, placed, cupboard, clutter)
            edge += unit.width + 0.002 if placed else 0.1
    for unit in [thing for thing in room.things if thing.z == 0]:
        room.keep_clear(unit.ahead(0.65, 0.6))


def _to_worktop(unit: Thing) -> Thing:
    """Fitted units are all as deep and as high as each other."""
    width, _, height = unit.asset.measures.size
    if unit.asset.kind == "refrigerator":
        return unit.sized(min(unit.width, 0.85), min(unit.depth, 0.72))
    return unit.sized(width, 0.6, height if height > 0.93 else _WORKTOP)


def _over_unit(room: Furnisher, unit: Thing, cupboard: Maybe, clutter: list[str]) -> None:
    kind = unit.asset.kind
    if kind == "stove":
        hood = room.pick("range hood")
        room.above(unit, hood and hood.sized(unit.width), 1.6)
        room.on(unit, "cooking pot, kettle" if room.maybe(0.6) else None, (0.6, -0.6))
    elif kind in ("kitchen cabinet", "dishwasher"):
        room.above(unit, cupboard and cupboard.sized(unit.width, 0.34, 0.72), 1.48)
        for _ in range(min(2, len(clutter))):
            room.on(unit, clutter.pop(), (room.rng.uniform(-1, 1), room.rng.uniform(-0.3, 1)))


def _wall_of(room: Furnisher, opening: Thing) -> tuple[Block, float]:
    """The wall that a door or window is in, and how far along it."""
    wall = min(map(room.wall, range(4)), key=lambda wall: abs(wall.own(opening.x, opening.y)[1]))
    return wall, wall.own(opening.x, opening.y)[0]
