"""What each kind of room has in it, most important first."""

import math
from collections.abc import Callable
from typing import NamedTuple

from deixis.engine.synvl3d.houses import groups
from deixis.engine.synvl3d.houses.placing import Furnisher


class Recipe(NamedTuple):
    furnish: Callable[[Furnisher], None]
    area: tuple[float, float]
    narrowest: float
    privacy: int
    """How unwilling people are to pass through it to another room."""
    curtains: bool = False


def _living_room(room: Furnisher) -> None:
    groups.sitting(room)
    groups.shelves(room)
    groups.chest(room, "cabinet, dresser, fireplace, piano")
    room.in_corner("floor plant")
    room.in_corner("floor lamp, armchair, floor plant, bean bag")
    if room.floor.width * room.floor.depth > 27:
        groups.dining(room, (0.7, 1.5))
    room.on(room.by_wall("cabinet" if room.maybe(0.2) else None), "aquarium, stereo, fan")
    room.hang("air conditioner, wall lamp" if room.maybe(0.25) else None, 2.1)
    groups.finish(room, 3, "floor plant, ottoman, guitar, chair, storage box, side table, stool")


def _lounge(room: Furnisher) -> None:
    groups.sitting(room, television=room.maybe(0.4))
    groups.dining(room, (0.7, 1.3))
    room.row(room.by_wall("armchair"), room.rng.randint(2, 4), gap=0.15)
    room.in_corner("floor plant")
    groups.finish(room, 3, "water cooler, trash can, recycling bin, floor plant, floor lamp, ottoman")


def _kitchen(room: Furnisher) -> None:
    groups.counters(room)
    island = room.in_middle("kitchen island, bar table" if room.maybe(0.35) else None, 0.7)
    stool = room.pick("bar stool")
    for along in (-0.27, 0.27):
        room.seat(island, stool, along)
    room.strew(island, "fruit bowl, cutting board, wine bottle, glass, cake, bowl", 1, 3)
    if not island:
        groups.dining(room, (0.7, 1.6))
    room.by_wall("trash can", 0.3)
    groups.finish(room, 1, "recycling bin, floor plant, stool, broom, high chair, cardboard box")


def _dining_room(room: Furnisher) -> None:
    groups.dining(room, (1.2, 2.5))
    groups.chest(room, "cabinet, dresser")
    room.in_corner("floor plant")
    groups.finish(room, 3, "bookcase, floor lamp, chair, high chair, piano, floor plant, bench")


def _bedroom(room: Furnisher) -> None:
    groups.sleeping(room)
    room.by_wall(room.pick("wardrobe"), 0.6)
    groups.chest(room, "dresser")
    if room.maybe(0.45):
        groups.desk(room)
    else:
        room.seat(room.by_wall("dressing table" if room.maybe(0.3) else None, 0.7), "stool, ottoman")
        room.on(room.in_corner("armchair, chair"), "pile of clothes, pillow, handbag", (0, 0))
    groups.finish(
        room, 2, "laundry basket, pair of shoes, suitcase, backpack, floor lamp, clothes rack, floor plant, trash can"
    )


def _guest_room(room: Furnisher) -> None:
    twins = room.row(room.by_wall("single bed", 0.5, margin=0.1), 2, gap=0.65) if room.maybe(0.5) else []
    pillow = room.pick("pillow")
    for bed in twins:
        room.on(bed, pillow, (0, 1), 0)
        room.on(room.beside(bed, "nightstand"), "table lamp, telephone, alarm clock")
    if not twins:
        groups.sleeping(room)
    groups.desk(room)
    room.on(room.by_wall("dresser, cabinet"), room.pick("television", (0, 0.9)), (0, 0), 0)
    room.in_corner("armchair, floor lamp")
    room.hang("mirror")
    groups.finish(room, 2, "suitcase, wardrobe, trash can, chair, pair of shoes, backpack")


def _childrens_room(room: Furnisher) -> None:
    bed = room.in_corner("single bed, single bed, bunk bed, crib", 0.4)
    room.strew(bed, "teddy bear, pillow, book", 1, 2)
    room.strew(room.beside(bed, "nightstand"), "table lamp, alarm clock, toy", 1, 2)
    room.by_wall(room.pick("wardrobe, dresser", (0, 1.8)))
    groups.shelves(room, "shelving unit", 2, "toy, toy, toy, row of books, storage box, teddy bear, ball")
    table = room.in_middle("children's table" if room.maybe(0.6) else None, 0.45)
    room.round(table, "children's chair")
    room.strew(table, "toy, book, pen holder, cup", 1, 2)
    if not table:
        groups.desk(room)
    groups.rug(room, room.floor if room.maybe(0.6) else None, 1.8, 1.4)
    room.in_middle("toy, ball, teddy bear", 0.15)
    groups.finish(room, 3, "rocking horse, doll's house, bean bag, storage box, ball, skateboard, backpack, trunk")


def _study(room: Furnisher) -> None:
    for _ in range(room.rng.randint(1, 2)):
        groups.desk(room)
    groups.shelves(room, most=3)
    room.on(room.by_wall("filing cabinet, cabinet"), "printer, plant, letter tray")
    room.beside(room.in_corner("armchair"), "floor lamp, side table")
    groups.rug(room, room.floor if room.maybe(0.4) else None, 2, 1.5)
    groups.finish(room, 2, "floor plant, cardboard box, safe, guitar, chair, trash can, sofa")


def _office(room: Furnisher) -> None:
    desk, chair = room.pick("desk", (1.1, 1.65)), room.pick("office chair")
    desks = room.row(room.by_wall(desk, 0.9), room.rng.randint(2, 4), room.rng.choice((0.01, 0.3)), 0.9)
    middle = room.in_middle(desk, 0.9)
    desks += filter(None, [middle, middle and room.near(middle, desk, 0, middle.depth + 0.01, math.pi)])
    for one in desks if len(desks) > 3 else desks + room.row(room.by_wall(desk, 0.9), 2, aisle=0.9):
        groups.workplace(room, one, chair if room.maybe(0.75) else "office chair")
    room.hang("whiteboard", 1.45)
    for cabinet in room.row(room.by_wall("filing cabinet"), room.rng.randint(1, 4)):
        room.strew(cabinet, "plant, binder, letter tray, storage box", 0, 1)
    groups.shelves(room, holding="binder, binder, binder, row of books, row of books, storage box, cardboard box")
    room.on(room.by_wall("cabinet"), "printer, coffee machine")
    room.hang("bulletin board, fire extinguisher" if room.maybe(0.6) else None, 1.4)
    groups.finish(room, 1, "water cooler, floor plant, recycling bin, cardboard box, chair, trash can, sofa")


def _meeting_room(room: Furnisher) -> None:
    table, floor = room.pick("table", (1.35, 2.5)), room.floor
    length, breadth = max(floor.width, floor.depth) - 2.3, min(floor.width, floor.depth) - 2.2
    table = room.in_middle(table and table.sized(min(max(length, 1.5), 4.2), min(max(breadth, 0.9), 1.4)), 0.7)
    chair = room.pick("office chair, chair", (0.4, 0.66))
    room.round(table, chair)
    room.strew(table, "projector, telephone, laptop, laptop, bottle, mug, mug, glass, pen, book, binder", 2, 7)
    room.hang("whiteboard", 1.45)
    room.hang(room.pick("television, whiteboard", (0.9, 3)), 1.5)
    room.row(room.by_wall(chair if room.maybe(0.5) else None, 0.3), room.rng.randint(2, 5), 0.05, 0.3)
    room.strew(room.by_wall("cabinet"), "coffee machine, plant, tray, cup, cup", 1, 3)
    groups.finish(room, 2, "trash can, floor plant, water cooler, recycling bin")


def _classroom(room: Furnisher) -> None:
    number = 0 if room.floor.depth > room.floor.width else 1
    front, depth = room.wall(number), max(room.floor.width, room.floor.depth)
    _ = room.at_wall("whiteboard", front, 0, 0.9) or room.hang("whiteboard", 1.45)
    table, chair = room.pick("table", (1.05, 1.6)), room.pick("chair", (0.3, 0.52))
    columns = int((front.width - 0.5) / 1.75)
    for back in range(int((depth - 1.2) / 1.5)):
        for column in range(columns):
            desk = room.near(
                front, table and table.sized(1.25, 0.6), 1.75 * (column - (columns - 1) / 2), -1.5 - 1.5 * back
            )
            for along in (-0.31, 0.31):
                room.seat(desk, chair, along)
            room.strew(desk, "book, pen, laptop, bottle, binder", 0, 2)
    room.hang("bulletin board", 1.45)
    groups.finish(room, 1, "trash can, bookcase, cabinet, backpack, recycling bin")


def _bathroom(room: Furnisher) -> None:
    tub = room.in_corner("bathtub, bathtub, shower", 0.5) or room.in_corner("shower", 0.4)
    sink = room.by_wall("bathroom vanity, sink", 0.5)
    room.above(sink, "mirror")
    toilet = room.by_wall("toilet", 0.45, margin=0.25)
    room.beside(toilet, "toilet brush")
    if toilet and (holder := room.pick("toilet paper holder")):
        back = toilet.depth / 2 + 0.028 - holder.depth / 2
        _ = room.near(toilet, holder, 0.42, back, z=0.65) or room.near(toilet, holder, -0.42, back, z=0.65)
    room.beside(toilet, "bidet" if room.maybe(0.15) else None, gap=0.3, aisle=0.4)
    room.before(tub, "bath mat" if room.maybe(0.7) else None, 0.05)
    for corner in (-1, 1):
        room.on(
            sink if sink and sink.asset.kind != "sink" else None,
            "soap dispenser, bar of soap, cup, sponge",
            (corner, 1),
        )
    towel = room.pick("towel")
    room.row(room.hang(towel, 1.2), room.rng.randint(1, 3), 0.1, 0)
    room.hang("towel rack, towel radiator" if room.maybe(0.5) else None, 1.2)
    room.strew(
        room.hang("wall shelf" if room.maybe(0.5) else None, 1.4),
        "shampoo bottle, toilet roll, folded towel, tissue box, plant, candle",
        2,
        4,
    )
    groups.finish(room, 0, "trash can, laundry basket, washing machine, stool, trash can")


def _restroom(room: Furnisher) -> None:
    mirror = room.pick("mirror")
    for sink in room.row(room.by_wall("sink", margin=0.15), room.rng.randint(1, 3), 0.25):
        room.above(sink, mirror)
    room.beside(room.by_wall("toilet", margin=0.25), "toilet brush")
    room.row(room.hang("urinal" if room.maybe(0.6) else None, 0.85), 2, 0.35)
    room.hang("towel, toilet paper holder", 1.0)
    groups.finish(room, 0, "trash can, trash can, broom")


def _laundry_room(room: Furnisher) -> None:
    washer = room.by_wall("washing machine")
    for machine in (washer, room.beside(washer, "dryer, dryer, washing machine", gap=0.03, aisle=0.5)):
        room.strew(machine, "spray bottle, pile of clothes, folded towel, bottle", 1, 2)
    room.strew(room.above(washer, "wall shelf", 1.55), "spray bottle, folded towel, jar, shampoo bottle", 1, 3)
    room.row(room.by_wall("laundry basket", 0.3), room.rng.randint(1, 3), 0.05, 0.3)
    groups.shelves(room, "shelving unit", 1, "folded towel, folded towel, storage box, spray bottle, pile of clothes")
    groups.finish(room, 0, "drying rack, water heater, broom, freezer, ladder, clothes rack, kitchen sink")


def _storeroom(room: Furnisher) -> None:
    for _ in range(2):
        groups.shelves(
            room, "shelving unit", 3, "storage box, storage box, cardboard box, jar, binder, spray bottle, bottle"
        )
    for box in room.row(room.by_wall("cardboard box, crate", 0.3), room.rng.randint(1, 4), 0.05, 0.3):
        room.on(box, "storage box" if room.maybe(0.4) else None, (0, 0), 0)
    for kind in room.some(
        "ladder, bicycle, workbench, freezer, suitcase, safe, trunk, stroller, wheelchair, chair", 2, 4
    ):
        room.by_wall(kind, 0.3)
    groups.finish(room, 0)


def _copy_room(room: Furnisher) -> None:
    for cabinet in room.row(room.by_wall(room.pick("cabinet, table", (1, 1.6))), 2):
        room.on(cabinet, "printer", (0, 0), 0)
        room.strew(cabinet, "stapler, letter tray, pen holder, storage box, binder, telephone", 1, 3)
    groups.shelves(room, "shelving unit", 2, "binder, binder, storage box, cardboard box")
    room.row(room.by_wall("trash can, recycling bin", 0.3), 3, 0.05, 0.3)
    room.hang("bulletin board", 1.45)
    groups.finish(room, 0, "cardboard box, filing cabinet, water cooler, safe")


def _games_room(room: Furnisher) -> None:
    room.in_middle("pool table, ping-pong table, foosball table", 0.7)
    sofa = room.by_wall("sofa")
    room.strew(room.beside(sofa, "side table"), "bottle, glass, game controller, radio", 1, 2)
    room.row(room.by_wall("bar stool", 0.3), 3, 0.2, 0.3)
    room.hang("dartboard", 1.7)
    groups.finish(room, 3, "pinball machine, bean bag, guitar, speaker, refrigerator, piano, floor lamp")


def _gym(room: Furnisher) -> None:
    room.row(room.by_wall("treadmill", 0.5), room.rng.randint(1, 3), 0.4)
    room.row(room.by_wall("exercise bike", 0.5), room.rng.randint(1, 3), 0.4)
    room.strew(room.by_wall("bench"), "folded towel, bottle, mobile phone", 1, 2)
    room.in_corner("punching bag")
    room.row(room.hang("mirror", 1.4), 3, 0.05, 0)
    room.hang("television, towel, air conditioner", 1.9)
    groups.finish(room, 1, "ball, tennis racket, water cooler, backpack, pair of shoes, fan")


def _hallway(room: Furnisher) -> None:
    base = room.by_wall(room.pick("cabinet, dresser, bench, side table", (0, 1.3)), 0.8)
    room.strew(base, "bunch of keys, plant, telephone, hat, handbag, vase, bowl", 1, 3)
    room.above(base, "mirror, picture")
    room.hang("coat rack", 1.7)
    room.before(room.doors[-1] if room.doors else None, "doormat", 0.05)
    for _ in range(room.rng.randint(0, 3)):
        room.by_wall("pair of shoes", 0.3)
    groups.finish(room, 4, "floor plant, backpack, stool, skateboard, suitcase")


def _corridor(room: Furnisher) -> None:
    room.row(room.by_wall("chair", 0.8), room.rng.randint(2, 5), 0.04, 0.8)
    for kind, height in (("fire extinguisher", 1.0), ("bulletin board", 1.45), ("exit sign", 2.25)):
        room.hang(kind, height)
    groups.finish(room, 4, "floor plant, water cooler, trash can, recycling bin, bench")


RECIPES = {
    "living room": Recipe(_living_room, (19, 33), 4.0, 1, curtains=True),
    "lounge": Recipe(_lounge, (22, 36), 4.2, 1),
    "kitchen": Recipe(_kitchen, (13, 21), 3.3, 2),
    "dining room": Recipe(_dining_room, (13, 20), 3.4, 1, curtains=True),
    "bedroom": Recipe(_bedroom, (14, 22), 3.5, 8, curtains=True),
    "guest room": Recipe(_guest_room, (14, 21), 3.5, 8, curtains=True),
    "children's room": Recipe(_childrens_room, (11, 17), 3.0, 8, curtains=True),
    "study": Recipe(_study, (9, 16), 2.8, 5, curtains=True),
    "office": Recipe(_office, (18, 38), 3.8, 3),
    "meeting room": Recipe(_meeting_room, (18, 34), 3.9, 4),
    "classroom": Recipe(_classroom, (26, 42), 4.3, 4),
    "bathroom": Recipe(_bathroom, (5.5, 9), 2.2, 40),
    "restroom": Recipe(_restroom, (5.5, 9), 2.2, 40),
    "laundry room": Recipe(_laundry_room, (6, 9), 2.2, 12),
    "storeroom": Recipe(_storeroom, (7, 13), 2.4, 12),
    "copy room": Recipe(_copy_room, (8, 12), 2.5, 6),
    "games room": Recipe(_games_room, (22, 32), 4.2, 3),
    "gym": Recipe(_gym, (15, 24), 3.6, 5),
    "hallway": Recipe(_hallway, (0, 0), 1.7, 0),
    "corridor": Recipe(_corridor, (0, 0), 1.9, 0),
}
