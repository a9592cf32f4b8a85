"""One house of a data set, with its descriptions. It depends only on the settings and its number."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import msgspec
import numpy as np

from deixis.engine.scene.description import Description
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.scene.readers import HOUSE_SUFFIX
from deixis.engine.scene.readers.boxes import BOXES_SUFFIX, BoxFile, decode_boxes, encode_boxes
from deixis.engine.synvl3d.furniture.stock import Stock
from deixis.engine.synvl3d.houses.house import House
from deixis.engine.synvl3d.houses.plans import choose_rooms, design_house
from deixis.engine.synvl3d.houses.procthor import import_house
from deixis.engine.synvl3d.houses.procthor_files import Database, Source
from deixis.engine.synvl3d.language.describing import describe
from deixis.engine.synvl3d.manifest import Settings
from deixis.engine.synvl3d.scans.detections import detections

_DIGITS = 5


class Made(NamedTuple):
    files: dict[str, bytes]
    """By their paths within the data set."""
    descriptions: list[Description]
    labels: list[str]
    left_out: Counter[str]


@dataclass(frozen=True)
class Maker:
    settings: Settings
    stock: Stock
    database: Database

    def __call__(self, number: int, source: Source | None = None) -> Made:
        settings, name, split = self.settings, f"house-{number:05}", split_of(number)
        rng, stock = Random(f"{settings.seed} {number}"), self.stock.for_training() if split == "train" else self.stock
        if source:
            house, left_out = import_house(name, source, self.database, stock, rng)
        else:
            house, left_out = design_house(name, rng, stock, choose_rooms(rng, rng.randint(*settings.rooms))), Counter()
        house = msgspec.structs.replace(house, scanner_faults=settings.scanner_faults, split=split)
        boxes = encode_boxes(house.contents(), name, _DIGITS)
        contents = decode_boxes(boxes)  # Descriptions are held to the very numbers that are stored.
        files = {f"scenes/{name}{HOUSE_SUFFIX}": msgspec.json.encode(house), f"scenes/{name}{BOXES_SUFFIX}": boxes}
        if settings.detector_faults:
            found = detections(contents.boxes, np.random.default_rng(house.seed))
            files[f"proposals/{name}{BOXES_SUFFIX}"] = encode_boxes(BoxFile(found), name, 3)
        descriptions = list(descriptions_of(house, contents, stock, rng, settings.descriptions))
        return Made(files, descriptions, [box.label for box in contents.boxes], +left_out)


def split_of(number: int) -> str:
    return {8: "validation", 9: "test"}.get(number % 10, "train")


def descriptions_of(house: House, contents: BoxFile, stock: Stock, rng: Random, count: int) -> Iterator[Description]:
    captions = {at: stock.assets[piece.model].measures.caption for at, piece in enumerate(house.pieces)}
    return describe(house.name, SceneGraph(*contents), captions, rng, count, house.split)
