"""ARKitScenes: a video's folder, from the 3dod or the raw subset, with its boxes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import Struct

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.box import Box
from deixis.engine.scene.frame import Intrinsics
from deixis.engine.scene.geometry import affine
from deixis.engine.scene.readers.folders import files_in, listing, needed
from deixis.engine.scene.readers.layouts.shots import Reading, Shot, assemble
from deixis.engine.scene.readers.tables import nearest, read_json, read_numbers
from deixis.engine.scene.scene import Scene

NAME = "ARKitScenes"
_TRACK = "lowres_wide.traj"
_STREAMS = ("lowres_wide", "lowres_depth", "lowres_wide_intrinsics")
_POSE_GAP, _FILE_GAP = 0.0051, 0.0021
"""Seconds."""


class _Oriented(Struct, rename="camel"):
    centroid: tuple[float, float, float]
    axes_lengths: tuple[float, float, float]
    normalized_axes: list[float]


class _Segments(Struct, rename="camel"):
    obb_aligned: _Oriented


class _Object(Struct):
    label: str
    segments: _Segments


class _Annotation(Struct):
    data: list[_Object] = []


def matches(names: dict[str, Path]) -> bool:
    return _TRACK in names or any(name.endswith("_frames") and _TRACK in listing(path) for name, path in names.items())


def files(folder: Path) -> list[Path]:
    frames = _frames_in(folder)
    return [*files_in(frames, *_STREAMS, also=(".traj", ".pincam")), *filter(None, [_annotation(frames)])]


def read(folder: Path, how: Reading) -> Scene:
    from scipy.spatial.transform import Rotation  # Slow to import, and the window never needs it.

    frames = _frames_in(folder)
    track = read_numbers(needed(frames, _TRACK), width=7)
    track = track[np.isfinite(track).all(axis=1)]
    (color_times, colors), (times, depths), (lens_times, lenses) = (_stream(needed(frames, name)) for name in _STREAMS)
    matched = (
        nearest(track[:, 0], times, _POSE_GAP),
        *(nearest(own, times, _FILE_GAP) for own in (color_times, lens_times)),
    )
    shots = []
    for depth, row, color, lens in zip(depths, *matched, strict=True):
        if row is None:
            shots.append(Shot(depth.stem, None, None, None))
            continue
        pose = np.linalg.inv(affine(Rotation.from_rotvec(track[row, 1:4]).as_matrix(), track[row, 4:]))
        try:
            if lens is None:
                raise ScanError(f"{depth} has no .pincam file of its time.")
            shots.append(Shot(depth.stem, pose, None if color is None else colors[color], depth, _camera(lenses[lens])))
        except ScanError as fault:
            shots.append(Shot(depth.stem, fault, None, None))
    scene, file = assemble(folder, shots, how.hints), _annotation(frames)
    boxes = [box.transformed(scene.scene_from_source) for box in _boxes(file)] if file else []
    return replace(scene, up=np.array([0.0, 0, 1]), objects=tuple(boxes) or None)


def _frames_in(folder: Path) -> Path:
    return next((path for name, path in listing(folder).items() if name.endswith("_frames") and path.is_dir()), folder)


def _annotation(frames: Path) -> Path | None:
    names = listing(frames.parent if frames.name.lower().endswith("_frames") else frames)
    return next((path for name, path in names.items() if name.endswith("_3dod_annotation.json")), None)


def _stream(folder: Path) -> tuple[np.ndarray, list[Path]]:
    """Its files in time's order, which ends their names."""
    stamps = ((path.stem.rpartition("_")[2], path) for path in listing(folder).values())
    timed = sorted((float(stamp), path) for stamp, path in stamps if stamp.replace(".", "", 1).isdecimal())
    return np.array([time for time, _ in timed]), [path for _, path in timed]


def _camera(path: Path) -> Intrinsics:
    (width, height, *pinhole), *_ = numbers = read_numbers(path, width=6)
    if not ((numbers >= 1) & (numbers < 1e5)).all():
        raise ScanError(f"{path} is not a camera: it should give width, height, fx, fy, cx and cy, in pixels.")
    return Intrinsics._make([*map(float, pinhole), int(width), int(height)])


def _boxes(path: Path) -> list[Box]:
    boxes = []
    with reading(path, "ARKitScenes' annotations"):
        for at, one in enumerate(read_json(path, _Annotation).data):
            own = one.segments.obb_aligned
            if not np.isfinite([*own.centroid, *own.axes_lengths, *own.normalized_axes]).all():
                raise ValueError(f"object {at} has a value that is not a number")
            axes = np.reshape(own.normalized_axes, (3, 3)).T
            axes[:, 2] *= np.sign(np.linalg.det(axes))
            boxes.append(Box(np.array(own.centroid), np.array(own.axes_lengths), axes, at, one.label.replace("_", " ")))
    return boxes
