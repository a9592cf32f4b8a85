"""The kinds of object, as `resources/kinds.toml` lists them."""

import re

import msgspec

from deixis.engine.places import RESOURCES


class Kind(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The file's opening comment explains the fields."""

    models: str = ""
    height: tuple[float, float] = (0.0, 3.0)
    longest: float = 9.0
    sideways: bool = False
    words: tuple[str, ...] = ()
    like: tuple[str, ...] = ()
    front: bool = False
    dye: str = ""
    shelves: bool = False
    shaped: bool = False


class _Table(msgspec.Struct):
    kinds: dict[str, Kind]
    models: dict[str, str]


_TABLE = msgspec.toml.decode((RESOURCES / "kinds.toml").read_bytes(), type=_Table)
KINDS = _TABLE.kinds
_PATTERNS = {label: re.compile(kind.models, re.IGNORECASE) for label, kind in KINDS.items() if kind.models}


def kind_of(model_id: str, name: str, height: float) -> str:
    """The kind of a catalogue's model, or "" if it is of none that a house has."""
    named = (label for label, pattern in _PATTERNS.items() if pattern.fullmatch(name))
    matches = (label for label in named if KINDS[label].height[0] <= height <= KINDS[label].height[1])
    return _TABLE.models.get(model_id, next(matches, ""))
