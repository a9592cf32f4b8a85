"""The TUM RGB-D layout: three streams with time stamps of their own."""

import re
from pathlib import Path

import numpy as np

from deixis.engine.errors import ScanError
from deixis.engine.scene.frame import Intrinsics
from deixis.engine.scene.geometry import affine
from deixis.engine.scene.readers import folders
from deixis.engine.scene.readers.layouts.shots import Published, Reading, Shot, assemble, read_pinhole
from deixis.engine.scene.readers.tables import nearest, read_numbers, read_rows, to_numbers
from deixis.engine.scene.scene import Scene

NAME = "TUM"
_DEPTH_SCALE = 5000.0
_MAX_GAP_SECONDS = 0.08
_PUBLISHED = {"1": (517.3, 516.5, 318.6, 255.3), "2": (520.9, 521.0, 325.1, 249.7), "3": (535.4, 539.2, 320.1, 247.6)}


def matches(names: dict[str, Path]) -> bool:
    return bool({"rgb.txt", "depth.txt", "groundtruth.txt"} & names.keys())


def files(folder: Path) -> list[Path]:
    return folders.files_in(folder, "rgb", "depth")


def read(folder: Path, reading: Reading) -> Scene:
    from scipy.spatial.transform import Rotation  # Slow to import, and the window never needs it.

    names = folders.listing(folder)
    color_times, colors = _read_stream(folders.needed(folder, "rgb.txt"))
    times, depths = _read_stream(folders.needed(folder, "depth.txt"))
    track = read_numbers(names.get("groundtruth.txt") or names.get("pose.txt") or folder / "groundtruth.txt", width=8)
    lengths = np.linalg.norm(track[:, 4:].clip(-2, 2), axis=1)
    track = track[np.isfinite(track).all(axis=1) & (np.abs(lengths - 1) < 0.05)]
    pictures, rows = (nearest(own, times, _MAX_GAP_SECONDS) for own in (color_times, track[:, 0]))
    shots = []
    for at in np.argsort(times, kind="stable").tolist():
        row, color = rows[at], pictures[at]
        pose = None if row is None else affine(Rotation.from_quat(track[row, 4:]).as_matrix(), track[row, 1:4])
        shots.append(Shot(depths[at].stem, pose, None if color is None else colors[color], depths[at]))
    sensor = named[1] if (named := re.search(r"freiburg([123])", folder.name)) else "3"
    published = Published(f"TUM's freiburg{sensor} sensor", Intrinsics(*_PUBLISHED[sensor], 640, 480))
    pinhole = read_pinhole(names.get("k.txt"))
    return assemble(
        folder, shots, reading.hints, pinhole, published=published, expected="K.txt", depth_scale=_DEPTH_SCALE
    )


def _read_stream(path: Path) -> tuple[np.ndarray, list[Path]]:
    times, images = [], []
    for line, fields in read_rows(path):
        if len(fields) != 2 or not fields[1].lower().endswith(folders.IMAGE_SUFFIXES):
            raise ScanError(f"{path}, line {line}: expected a time and an image's path. Is the file truncated?")
        times += to_numbers(path, (line, fields[:1]))
        images.append(folders.within(path, fields[1]))
    return np.array(times), images
