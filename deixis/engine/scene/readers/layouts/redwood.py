"""Redwood's and Open3D's layout: numbered images, and a `.log` with five lines for each pose."""

from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from deixis.engine.errors import ScanError
from deixis.engine.scene.frame import Intrinsics
from deixis.engine.scene.readers.folders import files_in, listing
from deixis.engine.scene.readers.layouts import shots
from deixis.engine.scene.readers.tables import read_json, read_rows, to_numbers
from deixis.engine.scene.scene import Scene

NAME = "Redwood"
_COLOR = ("color", "image", "rgb", "images")
_PRIMESENSE = shots.Published("a PrimeSense camera", Intrinsics(525, 525, 319.5, 239.5, 640, 480))


class _Camera(Struct):
    width: shots.Pixels
    height: shots.Pixels
    intrinsic_matrix: Annotated[list[float], Meta(min_length=9, max_length=9)]


def matches(names: dict[str, Path]) -> bool:
    return "depth" in names and "poses.txt" not in names and bool(_logs(names))


def files(folder: Path) -> list[Path]:
    return [*files_in(folder, "depth", *_COLOR), *_logs(listing(folder)), *_cameras(listing(folder))]


def read(folder: Path, reading: shots.Reading) -> Scene:
    names = listing(folder)
    logs = [log for log in _logs(names) if log.name.lower() == "trajectory.log"] or _logs(names)
    if len(logs) > 1:
        raise ScanError(f"{folder} holds both {logs[0].name} and {logs[1].name}. Call the right one trajectory.log.")
    rows = read_rows(log := logs[0])
    numbers = [to_numbers(log, row, 4 if at % 5 else 3) for at, row in enumerate(rows)]
    if len(rows) % 5:
        raise ScanError(f"{log} ends in the middle of a pose. Is the file truncated?")
    poses = np.array([row for row in numbers if len(row) == 4]).reshape(-1, 4, 4)
    colors = shots.numbered(next((names[name] for name in _COLOR if name in names), None), r"\D*")
    frames = shots.paired(log, poses, colors, shots.numbered(names["depth"], r"\D*"))
    pinhole = next(map(_camera, _cameras(names)), None) or shots.read_pinhole(names.get("k.txt"))
    return shots.assemble(folder, frames, reading.hints, pinhole, published=_PRIMESENSE, expected="intrinsic.json")


def _logs(names: dict[str, Path]) -> list[Path]:
    below = (listing(path) for name, path in names.items() if name not in ("depth", *_COLOR))
    return [path for own in (names, *below) for name, path in own.items() if name.endswith(".log")]


def _cameras(names: dict[str, Path]) -> list[Path]:
    wanted = ("intrinsic", "camera_primesense")
    return [path for name, path in names.items() if name.endswith(".json") and any(word in name for word in wanted)]


def _camera(path: Path) -> Intrinsics:
    """Open3D writes the matrix a column at a time."""
    given = read_json(path, _Camera)
    return Intrinsics(
        *shots.pinhole_of(np.reshape(given.intrinsic_matrix, (3, 3)).T, path)[:4], given.width, given.height
    )
