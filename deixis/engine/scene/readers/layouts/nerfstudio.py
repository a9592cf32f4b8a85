"""nerfstudio's `transforms.json`, if its frames have depth."""

import math
from pathlib import Path

import numpy as np
from msgspec import Struct

from deixis.engine.errors import ScanError
from deixis.engine.scene.frame import Intrinsics
from deixis.engine.scene.geometry import OPENCV_FROM_OPENGL
from deixis.engine.scene.readers.folders import in_counting_order, needed, within
from deixis.engine.scene.readers.layouts.shots import Reading, Shot, assemble
from deixis.engine.scene.readers.tables import read_json
from deixis.engine.scene.scene import Scene

NAME = "nerfstudio"
FILE = "transforms.json"
_LAST_ROW: list[float | None] = [0, 0, 0, 1]


class _Camera(Struct, kw_only=True):
    """It is given once for all, or with each frame."""

    fl_x: float | None = None
    fl_y: float | None = None
    cx: float | None = None
    cy: float | None = None
    w: float | None = None
    h: float | None = None
    camera_angle_x: float | None = None
    camera_model: str = "OPENCV"
    k1: float = 0.0


class _Frame(_Camera):
    file_path: str
    transform_matrix: list[list[float | None]]
    depth_file_path: str = ""
    depth_path: str = ""


class _Transforms(_Camera):
    frames: list[_Frame]
    integer_depth_scale: float = 0.001
    depth_unit_scale_factor: float | None = None


def matches(names: dict[str, Path]) -> bool:
    return FILE in names


def files(folder: Path) -> list[Path]:
    path = needed(folder, FILE)
    names = (name for one in read_json(path, _Transforms).frames for name in (one.file_path, _depth(one)) if name)
    return [path, *(within(path, name) for name in names)]


def read(folder: Path, reading: Reading) -> Scene:
    given = read_json(path := needed(folder, FILE), _Transforms)
    if not any(map(_depth, given.frames)):
        raise ScanError(f"The frames of {path} have no depth_file_path, and Deixis needs depth. Open a cloud instead.")
    if other := {one.camera_model for one in (given, *given.frames)} - {"OPENCV", "PINHOLE", "SIMPLE_PINHOLE"}:
        raise ScanError(f"{path} has a camera of the kind {min(other)}. Undistort its images first.")
    if not 0 < (metres := given.depth_unit_scale_factor or given.integer_depth_scale) < math.inf:
        raise ScanError(f"{path} gives a depth scale that is not a positive number.")
    shots = {}
    for one in given.frames:
        rows = [*one.transform_matrix, _LAST_ROW][:4]
        pose = np.array(rows, float) * OPENCV_FROM_OPENGL if [len(row) for row in rows] == [4] * 4 else None
        images = within(path, one.file_path), within(path, _depth(one)) if _depth(one) else None
        shots[one.file_path] = Shot(images[0].stem, pose, *images, _camera(one, given))
    scene = assemble(folder, [shots[name] for name in in_counting_order(shots)], reading.hints, depth_scale=1 / metres)
    distorted = any(abs(one.k1) > 0.05 for one in (given, *given.frames))
    return scene.noting("The lens's distortion was not corrected.") if distorted else scene


def _depth(frame: _Frame) -> str:
    return frame.depth_file_path or frame.depth_path


def _camera(own: _Camera, common: _Camera) -> Intrinsics | None:
    fx, fy, cx, cy, width, height, angle = (
        getattr(own, name) or getattr(common, name) for name in ("fl_x", "fl_y", "cx", "cy", "w", "h", "camera_angle_x")
    )
    if not (width and height and (fx or 0 < (angle or 0) < math.pi)):
        return None
    fx = fx or width / 2 / math.tan(angle / 2)
    # Its pixels have their corners at whole numbers, and ours their centres.
    numbers = fx, fy or fx, (cx or width / 2) - 0.5, (cy or height / 2) - 0.5
    return (
        Intrinsics(*numbers, int(width), int(height)) if all(1 <= n < 1e6 for n in (*numbers, width, height)) else None
    )
