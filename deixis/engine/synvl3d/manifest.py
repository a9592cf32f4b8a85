"""`synvl3d.json`: what a data set was made from, and how far it has got."""

from pathlib import Path
from typing import Annotated

import msgspec

from deixis.engine.errors import reading
from deixis.engine.scene.readers.tables import read_text
from deixis.engine.synvl3d.furniture.library import find_libraries

NAME = "synvl3d.json"
VERSION = 1
GENERATOR = 1
"""Raise this when a seed gives other data, so that a data set is not continued by a generator that did not begin it."""


class Settings(msgspec.Struct, frozen=True):
    """All that decides what a house and its descriptions are, but for its number."""

    seed: int
    rooms: tuple[int, int]
    descriptions: int
    scanner_faults: bool
    detector_faults: bool
    rephrase: str | None
    rephrase_share: float
    furniture: str
    procthor: str | None
    """These two are digests of the files."""
    generator: int = GENERATOR


class Manifest(msgspec.Struct):
    settings: Settings
    libraries: list[str] = []
    """Where the furniture was, if it was not in the usual places."""
    houses: int = 0
    objects: int = 0
    categories: list[str] = []
    descriptions: int = 0
    rephrasings: dict[str, int] = {}
    """How many were accepted, and how many rejected for each reason."""
    left_out: dict[str, int] = {}
    """ProcTHOR's objects that we have no mesh or no room for, by type."""
    size: int = 0
    checksum: int = 0
    """The length and CRC-32 of `descriptions.jsonl` after the last whole house."""
    version: Annotated[int, msgspec.Meta(le=VERSION)] = VERSION


def read_manifest(dataset: Path) -> Manifest | None:
    if not (path := dataset / NAME).exists():
        return None
    with reading(path, "a data set's manifest"):
        return msgspec.json.decode(read_text(path), type=Manifest)


def libraries_for(house: Path) -> list[Path]:
    """The usual libraries, and any others that a house's data set was made from and that are still there."""
    manifest = read_manifest(house.resolve().parents[1]) if len(house.resolve().parents) > 1 else None
    return [*find_libraries(), *filter(Path.is_file, map(Path, manifest.libraries if manifest else ()))]
