"""ProcTHOR's files, as published.

They are in Unity's frame: left-handed, with Y up. They give an object's centre and the id of its asset; the asset's
type and size are in a separate database.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from deixis.engine.errors import DeixisError, reading
from deixis.engine.scene.readers.folders import listing
from deixis.engine.scene.readers.tables import read_text, stream_lines

DATABASE = "asset-database.json"
_SUFFIXES = (".json", ".jsonl", ".jsonl.gz")


class _Vector(msgspec.Struct, frozen=True):
    x: float
    y: float
    z: float = 0.0

    @property
    def flat(self) -> tuple[float, float]:
        return round(self.x, 3), round(self.z, 3)


class _Record(msgspec.Struct, rename="camel"):
    pass


class Room(_Record):
    id: str
    room_type: str
    floor_polygon: list[_Vector]


class Wall(_Record):
    id: str
    room_id: str
    polygon: tuple[_Vector, _Vector, _Vector, _Vector]
    empty: bool = False


class Opening(_Record):
    asset_id: str
    room0: str
    wall0: str
    hole_polygon: tuple[_Vector, _Vector] | None = None
    bounding_box: dict[str, _Vector] = {}
    """The same, in the older schema."""


class Object(_Record):
    asset_id: str
    position: _Vector
    rotation: _Vector
    children: list[Object] | None = None


class House(_Record):
    rooms: list[Room]
    walls: list[Wall]
    objects: list[Object]
    doors: list[Opening] = []
    windows: list[Opening] = []


class _Asset(_Record):
    asset_id: str
    bounding_box: _Vector


Database = dict[str, tuple[str, tuple[float, float, float]]]
"""Each asset's type in lower-case words, and its width, depth and height."""


class Source(NamedTuple):
    """One house's JSON."""

    text: str
    origin: str


def house_files(place: Path) -> list[Path]:
    with reading(place, "ProcTHOR's houses"):
        files = [path for name, path in listing(place).items() if name.endswith(_SUFFIXES) and name != DATABASE]
    if place.is_dir() and not files:
        raise DeixisError(f"{place} holds no ProcTHOR house: no {', '.join(_SUFFIXES)} file.")
    return files or [place]


def sources(files: Sequence[Path]) -> Iterator[Source]:
    for path in files:
        if path.suffix.lower() == ".json":
            yield Source(read_text(path), str(path))
        else:
            yield from (Source(line, f"{path}, line {number},") for number, line in stream_lines(path))


def find_database(houses: Path) -> Path:
    """Beside the houses, or in a `databases` folder there or one level up."""
    folder = houses if houses.is_dir() else houses.parent
    for place in (folder, folder / "databases", folder.parent, folder.parent / "databases"):
        if (place / DATABASE).is_file():
            return place / DATABASE
    raise DeixisError(
        f"ProcTHOR's houses give no sizes. Name its {DATABASE}, from the procthor package, with --procthor-assets."
    )


def read_database(path: Path) -> Database:
    with reading(path, "ProcTHOR's asset database"):
        types = msgspec.json.decode(read_text(path), type=dict[str, list[_Asset]])
    return {
        one.asset_id: (in_words(name), (one.bounding_box.x, one.bounding_box.z, one.bounding_box.y))
        for name, assets in types.items()
        for one in assets
    }


def in_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
