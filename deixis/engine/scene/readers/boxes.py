"""`*.boxes.json`: objects as boxes."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from deixis.engine.errors import ScanError, reading
from deixis.engine.hints import METRES, NO_HINTS, Hints
from deixis.engine.notes import emit_note
from deixis.engine.scene.box import Box, aligned
from deixis.engine.scene.geometry import affine, parse_axis, rotate_to_z, unit
from deixis.engine.scene.readers.tables import read_text
from deixis.engine.scene.room import Room
from deixis.engine.scene.scene import Scene

BOXES_SUFFIX = ".boxes.json"
VERSION = 1
MAX_OBJECTS = 20_000
MAX_ROOMS = 1000
_FAR = 1000.0
_MIN_MEDIAN_SIDES = {"mm": (60, 300), "cm": (6, 30)}
"""A file is in the first unit for which its objects' median shortest and longest sides exceed these.
A large building's walls, floors and rooms in metres are as long as furniture in centimetres, but thinner."""
_UNTURNED = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)

_Vector = tuple[float, float, float]
_Length = Annotated[float, msgspec.Meta(ge=0)]
_Channel = Annotated[float, msgspec.Meta(ge=0, le=255)]


class _Object(msgspec.Struct, omit_defaults=True):
    id: int | str
    label: str
    center: _Vector
    size: tuple[_Length, _Length, _Length]
    color: tuple[_Channel, _Channel, _Channel] | None = None
    score: float | None = None
    rotation: tuple[_Vector, _Vector, _Vector] | None = None
    front: _Vector | None = None
    room: int | str | None = None
    shape: str | None = None


class _Room(msgspec.Struct):
    id: int | str
    label: str
    outline: Annotated[list[_Vector], msgspec.Meta(min_length=3, max_length=1000)]


class _File(msgspec.Struct, kw_only=True):
    scene: Any = None
    objects: Annotated[list[_Object], msgspec.Meta(max_length=MAX_OBJECTS)]
    version: int = VERSION
    rooms: list[_Room] = []


class _Outline(msgspec.Struct):
    """A file's objects and rooms, not yet parsed."""

    objects: list[msgspec.Raw] = []
    rooms: list[msgspec.Raw] = []
    version: int = VERSION


class BoxFile(NamedTuple):
    boxes: tuple[Box, ...]
    rooms: tuple[Room, ...] = ()


def decode_boxes(text: str | bytes) -> BoxFile:
    """What a box file's text holds. Raises `ValueError` if there is anything wrong with it."""
    file = msgspec.json.decode(text, type=_File, strict=False)
    objects, rooms = file.objects, tuple(Room(room.id, room.label, np.array(room.outline)) for room in file.rooms)
    if flat := [room.id for room in rooms if not abs(room.signed_area) > 0]:
        raise ValueError(f"the outline of room {flat[0]} encloses no floor")
    for category, items in (("object", objects), ("room", rooms)):
        # Runs and benchmarks compare ids as text, so 1 and "1" are the same.
        if repeated := [name for name, count in Counter(str(item.id) for item in items).items() if count > 1]:
            raise ValueError(f"more than one {category} has the id {repeated[0]}")
    fractions = all(max(item.color) <= 1 for item in objects if item.color)
    rotations = np.reshape([item.rotation or _UNTURNED for item in objects], (-1, 3, 3))
    numbers = np.reshape(
        [(*item.center, *item.size, *(item.front or (0, 0, 0)), item.score or 0) for item in objects], (-1, 10)
    )
    if len(bad := np.flatnonzero(~np.isfinite(numbers).all(axis=1))):
        raise ValueError(f"object {objects[bad[0]].id} has a value that is not a number")
    if len(bad := np.flatnonzero(~np.isclose(rotations.mT @ rotations, np.eye(3), atol=0.02).all(axis=(1, 2)))):
        raise ValueError(f"the rotation of object {objects[bad[0]].id} is not a rotation matrix")
    boxes = []
    for item, center, size, front, rotation in zip(
        objects, numbers[:, :3], numbers[:, 3:6], unit(numbers[:, 6:9]), rotations, strict=True
    ):
        color: Any = item.color and tuple(round(channel * (255 if fractions else 1)) for channel in item.color)
        score, facing = 1.0 if item.score is None else item.score, front if item.front else None
        boxes.append(
            Box(center, size, rotation, item.id, item.label, score, color, None, facing, item.room, item.shape)
        )
    return BoxFile(tuple(boxes), rooms)


def encode_boxes(contents: BoxFile, scene: str | None = None, digits: int = 9) -> bytes:
    """The inverse of `decode_boxes`, to so many decimal places."""

    def listed(array: np.ndarray | None) -> Any:
        return None if array is None else (np.round(array, digits) + 0.0).tolist()

    # Bytes that are all 0 or 1 would be read back as fractions.
    is_near_black = all(max(box.color) <= 1 for box in contents.boxes if box.color)
    objects = [
        _Object(
            b.id,
            b.label,
            listed(b.center),
            listed(b.size),
            listed(np.divide(b.color, 255)) if b.color and is_near_black else b.color,
            b.score,
            listed(b.rotation),
            listed(b.front),
            b.room,
            b.shape,
        )
        for b in contents.boxes
    ]
    rooms = [_Room(room.id, room.label, listed(room.outline)) for room in contents.rooms]
    return msgspec.json.encode(_File(scene=scene, objects=objects, rooms=rooms))


def read_boxes(path: Path) -> BoxFile:
    """Return a file's boxes and rooms, in its own coordinates, and emit its notes."""
    box_file, notes = read_boxes_with_notes(path)
    for note in notes:
        emit_note(f"{path.name}: {note}")
    return box_file


def read_boxes_with_notes(path: Path) -> tuple[BoxFile, list[str]]:
    """Return a file's boxes and rooms, in its own coordinates, and a note on any keys that were not read."""
    with reading(path, "a valid box file"):
        text = read_text(path)
        try:
            _check_limits(path, _parse_outline(text))
            box_file = decode_boxes(text)
        except ValueError as error:
            raise ScanError(f"{path} is not a valid box file: {error}.") from error
        unknown_keys = _find_unknown_keys(msgspec.json.decode(text))
    if not unknown_keys:
        return box_file, []
    listed = ", ".join(f"`{key[:40]}`" for key in unknown_keys[:10])
    return box_file, [f"These keys were not read: {listed}. An object has {', '.join(_Object.__struct_fields__)}."]


def read_box_scene(path: Path, hints: Hints = NO_HINTS) -> Scene:
    """Return a scene of boxes alone, in metres. It is not levelled, and is only moved if it is far from the origin."""
    (boxes, rooms), notes = read_boxes_with_notes(path)
    if not boxes:
        raise ScanError(f"{path} holds no objects.")
    units = _infer_units(boxes, hints)
    if units != "m" and not hints.units:
        notes.append(f"The objects are too large for metres, so the units were taken for {units}. Pass --units if not.")
    elif not hints.units and (length := _measure_median_sides(boxes)[1]) > _MIN_MEDIAN_SIDES["cm"][1]:
        notes.append(f"The median object was read as {length:,.0f} m long. Pass --units if the file is not in metres.")
    if not hints.up and _is_y_up(aligned(boxes) * METRES[units]):
        notes.append("Most boxes start at the same y, and few at the same z. If y points up, pass --up y.")
    scene = Scene(path.name[: -len(BOXES_SUFFIX)], objects=boxes, rooms=rooms, levelled=True, notes=tuple(notes))
    scene = scene.moved(find_box_transform(boxes, hints))
    middle = scene.extent.mean(axis=0)
    return scene.moved(affine(translation=-np.rint(middle) * (np.abs(middle) > _FAR)))


def find_box_transform(boxes: Sequence[Box], hints: Hints = NO_HINTS) -> np.ndarray:
    """Return the 4x4 transform from a lone box file's coordinates to metres with Z up."""
    return affine(rotate_to_z(parse_axis(hints.up or "z")) * METRES[_infer_units(boxes, hints)])


def _infer_units(boxes: Sequence[Box], hints: Hints) -> str:
    sides = _measure_median_sides(boxes)
    return hints.units or next((name for name, minima in _MIN_MEDIAN_SIDES.items() if (sides > minima).all()), "m")


def _measure_median_sides(boxes: Sequence[Box]) -> np.ndarray:
    """Return the medians of the shortest and of the longest sides of `boxes`."""
    return np.median(np.sort([box.size for box in boxes])[:, [0, 2]], axis=0) if boxes else np.zeros(2)


def _parse_outline(text: str) -> _Outline:
    try:
        return msgspec.json.decode(text, type=_Outline, strict=False)
    except msgspec.DecodeError:
        json.loads(text, parse_constant=_reject_constant)  # Its errors give the line, or name NaN.
        raise


def _reject_constant(name: str) -> None:
    raise ValueError(f"it holds {name}, which is not a number")


def _check_limits(path: Path, outline: _Outline) -> None:
    if outline.version > VERSION:
        raise ScanError(f"{path} was written by a newer Deixis (box format {outline.version}).")
    for name, items, limit in (("objects", outline.objects, MAX_OBJECTS), ("rooms", outline.rooms, MAX_ROOMS)):
        if len(items) > limit:
            raise ScanError(f"{path} has {len(items):,} {name}; the limit is {limit:,}.")


def _find_unknown_keys(content: dict[str, Any]) -> list[str]:
    levels = ([content], _File), (content["objects"], _Object), (content.get("rooms", []), _Room)
    return [key for records, schema in levels for key in sorted(set().union(*records) - {*schema.__struct_fields__})]


def _is_y_up(bounds: np.ndarray) -> bool:
    """Return whether most of the (n, 6) `bounds` rest on one plane of constant y, and few on one of constant z."""
    minima = bounds[:, :3] - bounds[:, 3:] / 2
    resting_fractions = (minima < minima.min(axis=0) + 0.03).mean(axis=0)
    return len(bounds) >= 4 and resting_fractions[1] > 0.55 and resting_fractions[2] < 0.3
