"""ScanNet: as downloaded, as its own reader exports it, and as `posed_images`. Its frame is the aligned one."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.box import Box
from deixis.engine.scene.fusion import checked
from deixis.engine.scene.geometry import transform
from deixis.engine.scene.readers.clouds.ply import elements_of
from deixis.engine.scene.readers.clouds.points import Cloud, by_name, cloud_scene, finite
from deixis.engine.scene.readers.folders import files_in, listing
from deixis.engine.scene.readers.layouts.sens import read_sens
from deixis.engine.scene.readers.layouts.shots import (
    Reading,
    Shot,
    assemble,
    is_rigid,
    numbered,
    read_pinhole,
    read_pose,
)
from deixis.engine.scene.readers.tables import read_json, read_text, replace_decimal_commas
from deixis.engine.scene.scene import Scene

NAME = "ScanNet"
SENS, MESH = ".sens", "_vh_clean_2.ply"
_EXPORTED = ("color", "depth", "pose")
_MOST_OBJECTS = 32_000


class _Parts(NamedTuple):
    """A scan's files, of which any may be absent."""

    sens: Path | None
    mesh: Path | None
    facts: Path | None
    segments: Path | None
    groups: Path | None


class _Segments(Struct, rename="camel"):
    seg_indices: list[int]


class _Group(Struct, rename="camel"):
    object_id: int
    segments: list[int]
    label: str


class _Groups(Struct, rename="camel"):
    seg_groups: list[_Group]


def matches(names: dict[str, Path]) -> bool:
    flat = "intrinsic.txt" in names and any(re.fullmatch(r"\d+\.txt", name) for name in names)
    return flat or {*_EXPORTED} <= names.keys() or any(name.endswith((SENS, MESH)) for name in names)


def files(path: Path) -> list[Path]:
    return [*filter(None, _parts(path)), *(files_in(path, *_EXPORTED, "intrinsic") if path.is_dir() else ())]


def read(path: Path, how: Reading) -> Scene:
    """`path` is the scan's folder, or its `.sens` file or its mesh. What lies beside either is read too."""
    parts = _parts(path)
    aligned = _alignment(parts.facts)
    filmed = read_sens(parts.sens, how.hints) if parts.sens else _exported(path, how) if path.is_dir() else None
    if filmed:
        filmed = filmed.moved((np.eye(4) if aligned is None else aligned) @ filmed.source_from_scene)
        filmed = replace(filmed, scene_from_source=np.eye(4))
    scene = _meshed(parts, aligned) if parts.mesh else filmed
    if scene is None:
        raise ScanError(f"No frame of {path} has a colour image, a depth image and a valid pose.")
    name = path.name if path.is_dir() else _stem(path)
    scene = replace(scene, name=name, levelled=aligned is not None)
    # Other data sets use these layouts too, with any way up.
    if aligned is None and re.fullmatch(r"scene\d{4}_\d\d", name):
        scene = replace(scene, up=np.array([0.0, 0, 1]))
        scene = scene.noting(f"No {name}.txt gives an axisAlignment, so a benchmark's boxes may not fit this scan.")
    if not (filmed and parts.mesh):
        return scene
    scene = replace(scene, frames=filmed.frames, skipped_frames=filmed.skipped_frames, notes=filmed.notes + scene.notes)
    if how.preview and scene.levelled:
        how.preview(scene)
    return checked(scene, how.report)


def aligned_mesh(path: Path) -> Cloud:
    """Every vertex, in its file's order, of the mesh of the scan at `path`. Any other PLY's are as they are."""
    parts = _parts(path)
    if not (mesh := parts.mesh or (path if path.is_file() else None)):
        raise ScanError(f"{path / (path.name + MESH)} does not exist.")
    return _vertices(mesh, _alignment(parts.facts))


def _vertices(mesh: Path, aligned: np.ndarray | None) -> Cloud:
    with reading(mesh, "a valid PLY file"):
        points, colors = by_name(elements_of(mesh)[0])
    return points if aligned is None else transform(aligned, points), colors


def _stem(path: Path) -> str:
    return re.sub(rf"({SENS}|{MESH})$", "", path.name, flags=re.IGNORECASE)


def _parts(path: Path) -> _Parts:
    """Frames that were exported have the rest beside them, or in `scans` next to the folder that they are in."""
    names = listing(path if path.is_dir() else path.parent)
    stems = sorted({_stem(file).lower() for name, file in names.items() if name.endswith((SENS, MESH))})
    if path.is_dir() and len(stems) > 1:
        raise ScanError(f"{path} holds several scans ({stems[0]}, {stems[1]}). Open one's .sens file or mesh.")
    stem = stems[0] if path.is_dir() and stems else _stem(path).lower()
    if path.is_dir() and not stems:
        downloaded = listing(path.parent.parent / "scans" / path.name)
        names = {name: file for name, file in downloaded.items() if not name.endswith(SENS)} | names
    endings = SENS, MESH, ".txt", "_vh_clean_2.0.010000.segs.json", ".aggregation.json"
    return _Parts(*(names.get(stem + ending) for ending in endings))


def _alignment(facts: Path | None) -> np.ndarray | None:
    if not facts or not (found := re.search(r"axisAlignment\s*=(.*)", read_text(facts))):
        return None
    with reading(facts, "a ScanNet scan's facts"):
        matrix = np.array(replace_decimal_commas(facts, found[1]).split(), float).reshape(4, 4)
        if not is_rigid(matrix):
            raise ValueError("its axisAlignment is not a rotation and a translation")
        if np.abs(matrix[:3, 3]).max() > 10_000:
            raise ValueError("its axisAlignment moves the scan by more than 10 km")
    return matrix


def _exported(folder: Path, how: Reading) -> Scene | None:
    names = listing(folder)
    if {*_EXPORTED} <= names.keys():
        colors, depths, poses = (
            numbered(names["color"]),
            numbered(names["depth"]),
            numbered(names["pose"], "", (".txt",)),
        )
        matrices, wanted = listing(names.get("intrinsic")), ("intrinsic_color.txt", "intrinsic_depth.txt")
    else:
        colors, depths, poses = (numbered(folder, "", ends) for ends in ((".jpg", ".jpeg"), (".png",), (".txt",)))
        matrices, wanted = names, ("intrinsic.txt", "depth_intrinsic.txt")
    if not poses:
        return None
    shots = [
        Shot(str(n), read_pose(poses.get(n)), colors.get(n), depths.get(n)) for n in sorted({*colors, *depths, *poses})
    ]
    color, depth = (read_pinhole(matrices.get(name)) for name in wanted)
    return assemble(folder, shots, how.hints, color or depth, depth_pinhole=depth, expected=f"intrinsic/{wanted[0]}")


def _meshed(parts: _Parts, aligned: np.ndarray | None) -> Scene:
    """The mesh's vertices, with the benchmarks' boxes: the bounds of each object's vertices once they are aligned."""
    assert parts.mesh
    (points, colors), owner = _vertices(parts.mesh, aligned), None
    boxes: list[Box] = []
    if parts.segments and parts.groups:
        segments, groups = (
            np.array(read_json(parts.segments, _Segments).seg_indices),
            read_json(parts.groups, _Groups).seg_groups,
        )
        if len(segments) != len(points) or len(groups) > _MOST_OBJECTS:
            raise ScanError(f"{parts.segments} is for {len(segments):,} vertices, but the mesh has {len(points):,}.")
        group_of = {segment: group.object_id for group in groups for segment in group.segments}  # The later one wins.
        found, segment = np.unique(segments, return_inverse=True)
        ids = np.where(finite(points), np.array([group_of.get(one, -1) for one in found.tolist()])[segment], -1)
        owner = np.full(len(points), -1, np.int16)
        for number, label in {group.object_id: group.label for group in groups}.items():
            if number >= 0 and len(own := np.flatnonzero(ids == number)):
                owner[own], low, high = len(boxes), points[own].min(axis=0), points[own].max(axis=0)
                color = None if colors is None else tuple(colors[own].mean(axis=0).round().astype(int).tolist())
                boxes.append(
                    Box((low + high).astype(float) / 2, (high - low).astype(float), id=number, label=label, color=color)
                )
    scene = cloud_scene(parts.mesh, points, colors, owner if boxes else None)
    return replace(scene.moved(scene.source_from_scene), objects=tuple(boxes) or None)
