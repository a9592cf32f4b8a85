"""What the store's records hold. `docs/formats.md` lists the kinds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

import msgspec
import numpy as np
from msgspec import Struct

from deixis.engine.scene import Box
from deixis.engine.scene.description import Description, Id

TEXT, REVIEW, OBJECT, RELATIONS, SCENE, CONFLICT, MERGED = "text review object relations scene conflict merged".split()
SUBJECT = "subject"
Key = tuple[str, str]
"""A record's kind, and its name among those."""
Verdict = Literal["", "accepted", "rejected"]
_Vector = tuple[float, float, float]


class Edited(Struct, frozen=True, omit_defaults=True, gc=False):
    now: Description | None
    """None once it is deleted."""
    original: Description | None
    """As its source had it. None if it was added."""
    source: str = ""
    """If it was added, the name of the file that was open."""


class Stamp(Struct, frozen=True):
    who: str
    time: str


class Review(Struct, frozen=True, omit_defaults=True):
    verdict: Verdict = ""
    flagged: bool = False
    comment: str = ""
    done: Stamp | None = None
    reviewed: Stamp | None = None


class Region(Struct, frozen=True, omit_defaults=True):
    """An object, in the source's coordinates."""

    id: Id
    label: str
    center: _Vector
    size: _Vector
    rotation: tuple[_Vector, _Vector, _Vector]
    color: tuple[int, int, int] | None = None
    front: _Vector | None = None
    room: Id | None = None
    shape: str | None = None
    mask: bytes | None = None
    """Positions from the centre, as little-endian float32."""

    @classmethod
    def of(cls, box: Box) -> Self:
        center, size, rotation, front = (
            a if a is None else a.tolist() for a in (box.center, box.size, box.rotation, box.front)
        )
        mask = None if box.mask is None else (box.mask - box.center).astype("<f4").tobytes()
        return cls(box.id, box.label, center, size, rotation, box.color, front, box.room, box.shape, mask)  # type: ignore[arg-type]

    def box(self) -> Box:
        center, size, rotation = map(np.array, (self.center, self.size, self.rotation))
        box = Box(center, size, rotation, self.id, self.label, color=self.color, room=self.room, shape=self.shape)
        mask = None if self.mask is None else np.frombuffer(self.mask, "<f4").reshape(-1, 3) + center
        return replace(box, mask=mask, front=None if self.front is None else np.array(self.front))


class Stated(Struct, frozen=True):
    """What an annotator says of an object and an anchor, whatever their boxes say."""

    relation: str
    anchor: Id
    holds: bool


class Option(Struct, frozen=True):
    """One side of a conflict."""

    who: str
    value: bytes | None
    """None for the source's own."""


def object_key(scene: str, name: Id, kind: str = OBJECT) -> Key:
    return kind, f"{scene}\t{name}"


def conflict_key(key: Key) -> Key:
    return CONFLICT, "\t".join(key)


def conflict(known: Mapping[Key, bytes | None], key: Key, sides: Sequence[Option]) -> dict[Key, bytes]:
    """The record of a conflict over `key`, with these sides after any that it has."""
    earlier = options(known.get(conflict_key(key)) or b"[]")
    return {conflict_key(key): encode(list(dict.fromkeys([*earlier, *sides])))}


def contested(key: Key) -> Key:
    """The inverse of `conflict_key`."""
    kind, _, name = key[1].partition("\t")
    return kind, name


encode = msgspec.json.encode
edited = msgspec.json.Decoder(Edited).decode
review = msgspec.json.Decoder(Review).decode
region = msgspec.json.Decoder(Region | None).decode
stated = msgspec.json.Decoder(list[Stated]).decode
options = msgspec.json.Decoder(list[Option]).decode
