"""Reading an exported scene back. Each function returns the names of the fields that differ from the scene's."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deixis.engine.errors import reading
from deixis.engine.scene.box import Box
from deixis.engine.scene.frame import Frame
from deixis.engine.scene.geometry import transform
from deixis.engine.scene.readers.clouds import ply
from deixis.engine.scene.readers.hdf5 import read_hdf5
from deixis.engine.scene.scene import Scene

_CHUNK_SIZE = 1_000_000
_TOLERANCE = 0.001
"""Metres."""
_FLOAT32_TOLERANCE = 1e-6
"""Relative. It exceeds `_TOLERANCE` only for a point that is more than 1 km from the middle of the scene."""


def compare_hdf5(scene: Scene, path: Path) -> list[str]:
    copy = read_hdf5(path, verify=True)
    expected_fields = _list_fields(scene)
    return [name for name, value in _list_fields(copy).items() if not _is_equal(value, expected_fields[name])]


def compare_ply(scene: Scene, box_records: Sequence[dict[str, Any]], path: Path) -> list[str]:
    columns, _ = ply.elements_of(path)
    with reading(path, "a valid PLY file"):
        stored_records = [json.loads(text) for text in re.findall(rb"\ncomment box \d+ (.*)", ply.read_header(path))]
    points = np.column_stack([columns[axis][: len(scene.points)] for axis in "xyz"])
    channels = [columns[name][: len(scene.points)] for name in ("red", "green", "blue") if name in columns]
    differences = _compare_cloud(scene, points, np.eye(4), np.column_stack(channels) if channels else None)
    return differences + ["boxes"] * (stored_records != list(box_records))


def compare_glb(scene: Scene, box_records: Sequence[dict[str, Any]], path: Path) -> list[str]:
    import trimesh

    with reading(path, "a valid GLB file"), path.open("rb") as file:
        copy = trimesh.load_scene(file, "glb")
    differences = []
    if len(scene.points):
        cloud = copy.geometry["points"]
        differences = _compare_cloud(scene, np.asarray(cloud.vertices), copy.graph["points"][0], cloud.colors)
    stored_records = [geometry.metadata for name, geometry in copy.geometry.items() if name != "points"]
    has_boxes = len(stored_records) == len(box_records) and all(
        record.items() <= stored_record.items()
        for record, stored_record in zip(box_records, stored_records, strict=True)
    )
    return differences + ["boxes"] * (not has_boxes)


def _compare_cloud(
    scene: Scene, points: np.ndarray, source_from_file: np.ndarray, colors: np.ndarray | None
) -> list[str]:
    scene_from_file = scene.scene_from_source @ source_from_file

    def matches_chunk(start: int) -> bool:
        expected_points = scene.points[start : start + _CHUNK_SIZE]
        errors = np.abs(transform(scene_from_file, points[start : start + _CHUNK_SIZE]) - expected_points)
        magnitudes = np.abs(expected_points).max(axis=1, keepdims=True)
        return bool((errors <= np.maximum(_TOLERANCE, _FLOAT32_TOLERANCE * magnitudes)).all())

    has_points = len(points) == len(scene.points) and all(map(matches_chunk, range(0, len(points), _CHUNK_SIZE)))
    has_colors = scene.colors is None or (colors is not None and np.array_equal(colors[:, :3], scene.colors))
    return ["points"] * (not has_points) + ["colours"] * (not has_colors)


def _list_fields(scene: Scene) -> dict[str, Any]:
    return {
        "name": scene.name,
        "points": scene.points.astype(np.float32, copy=False),
        "colours": scene.colors,
        "transform": scene.scene_from_source,
        "notes": [scene.skipped_frames, *scene.notes],
        "frames": [*map(_list_frame_fields, scene.frames)],
        "objects": [*map(_list_box_fields, scene.objects or ())],
        "instances": scene.instances if scene.objects else None,
        "rooms": [(room.id, room.label, room.outline) for room in scene.rooms],
    }


def _list_frame_fields(frame: Frame) -> tuple[Any, ...]:
    return frame.name, frame.scene_from_camera, frame.color_camera, frame.depth_camera, frame.depth_scale


def _list_box_fields(box: Box) -> tuple[Any, ...]:
    return box.id, box.label, box.center, box.size, box.rotation, box.score, box.color, box.front, box.room, box.shape


def _is_equal(actual: Any, expected: Any) -> bool:
    """Compare nested sequences. Arrays of doubles may differ by the rounding of a box file's decimals."""
    if isinstance(actual, np.ndarray):
        if actual.shape != np.shape(expected):
            return False
        return np.allclose(actual, expected, rtol=0, atol=1e-6) if actual.dtype == float else (actual == expected).all()
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        return len(actual) == len(expected) and all(map(_is_equal, actual, expected, strict=True))
    return bool(np.array_equal(actual, expected))
