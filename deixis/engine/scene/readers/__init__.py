"""One small reader for each layout, and the table that recognises layouts by their files."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.readers import boxes
from deixis.engine.scene.readers.boxes import BOXES_SUFFIX
from deixis.engine.scene.readers.clouds import arrays, las, meshes, off, pcd, ply, text
from deixis.engine.scene.readers.clouds.surfaces import beside
from deixis.engine.scene.readers.folders import listing
from deixis.engine.scene.readers.hdf5 import read_hdf5
from deixis.engine.scene.readers.layouts import (
    arkitscenes,
    frame_files,
    nerfstudio,
    pose_list,
    redwood,
    replica,
    scanner_app,
    scannet,
    tum,
)
from deixis.engine.scene.readers.layouts.shots import Reading
from deixis.engine.scene.readers.tables import read_lines
from deixis.engine.scene.scene import Scene

HDF5_SUFFIXES = (".h5", ".hdf5")
MAX_SUGGESTIONS = 30
HOUSE_SUFFIX = ".house"
_CLOUDS: dict[str, Callable[[Path], Scene]] = {
    ".ply": ply.read_ply,
    ".pcd": pcd.read_pcd,
    ".off": off.read_off,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    **dict.fromkeys((".obj", ".glb", ".gltf", ".stl"), meshes.read_mesh),
    **dict.fromkeys((".las", ".laz"), las.read_las),
    **dict.fromkeys((".xyz", ".xyzrgb", ".xyzn", ".pts", ".csv", ".tsv", ".asc", ".txt"), text.read_text_cloud),
}
SUFFIXES = (HOUSE_SUFFIX, BOXES_SUFFIX, *HDF5_SUFFIXES, scannet.SENS, *_CLOUDS)
_LISTED = tuple(suffix for suffix in SUFFIXES if suffix != ".txt")
"""Among other files, one that ends in .txt is seldom a scan."""
_SURELY_SCANS = (".ply", ".pcd", ".obj", ".glb", ".gltf", ".stl", ".off", ".las", ".laz", ".xyz", ".pts")
"""Unlike a table or an array, which may be a folder's poses."""
_LAYOUTS = (nerfstudio, arkitscenes, scannet, scanner_app, replica, frame_files, tum, redwood, pose_list)


class Source(NamedTuple):
    """A recognised scan: how to read it, and the files whose change makes an earlier reading stale."""

    read: Callable[[Reading], Scene]
    files: list[Path]
    ours: bool = False
    """Whether it is in one of our own formats, which are level as they are read."""
    takes_hints: bool = True
    textures: frozenset[Path] = frozenset()
    """The files that a mesh refers to."""


def recognise(path: Path) -> Source:
    """Tell what kind of scan is at `path`, without reading it."""
    with reading(path, "a scan"):
        if not path.is_dir():
            return _file(path)
        names = listing(path)
        if not names:
            raise ScanError(f"{path} is an empty folder.")
        for layout in _LAYOUTS:
            if layout.matches(names):
                return Source(partial(layout.read, path), layout.files(path))
        clouds = [file for name, file in names.items() if name.endswith(_SURELY_SCANS)]
        if len(clouds) == 1:
            return _file(clouds[0])
    if clouds:
        raise ScanError(f"{path} holds several scans, such as {clouds[0].name} and {clouds[1].name}. Open one of them.")
    layouts = ", ".join(layout.NAME for layout in _LAYOUTS)
    raise ScanError(f"{path} is not a scan that Deixis knows. It reads folders laid out as in: {layouts}.")


def _file(path: Path) -> Source:
    name, suffix = path.name.lower(), path.suffix.lower()
    if suffix == HOUSE_SUFFIX:
        return Source(partial(_scan_house, path), [path], ours=True, takes_hints=False)
    if suffix in HDF5_SUFFIXES:
        return Source(lambda _: read_hdf5(path), [path], ours=True, takes_hints=False)
    if name.endswith(BOXES_SUFFIX):
        return Source(lambda options: boxes.read_box_scene(path, options.hints), [path], ours=True)
    if name.endswith((scannet.SENS, scannet.MESH)):
        return Source(partial(scannet.read, path), scannet.files(path))
    if name == nerfstudio.FILE:
        return recognise(path.parent)
    if suffix not in _CLOUDS:
        kinds = f"{', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
        raise ScanError(f"{path} is not a kind of file that Deixis reads. Open a scan's folder, or a {kinds} file.")
    named = meshes.named_by(path) if suffix in (".obj", ".gltf") else []
    textures = [beside(path, one) for one in ply.texture_names(path)] if suffix == ".ply" else []
    referenced_paths = [*named, *filter(None, textures)]
    return Source(lambda _: _CLOUDS[suffix](path), [path, *referenced_paths], textures=frozenset(referenced_paths))


def boxes_beside(path: Path) -> Path | None:
    """The box file that gives a scan's objects: `room.boxes.json` next to `room` or `room.ply`, or one in `room`."""
    if path.name.lower().endswith(BOXES_SUFFIX):
        return None
    sibling = _sibling(path, BOXES_SUFFIX)
    if sibling.is_file():
        return sibling
    inside = [file for name, file in listing(path).items() if name.endswith(BOXES_SUFFIX)] if path.is_dir() else []
    if len(inside) > 1:
        raise ScanError(f"{path} holds several box files ({inside[0].name}, {inside[1].name}). Keep one there.")
    return inside[0] if inside else None


def questions_beside(path: Path) -> tuple[str, ...]:
    """What to suggest asking about a scan: the lines of `room.questions.txt`, next to `room` or `room.ply`."""
    file = _sibling(path, ".questions.txt")
    return tuple(read_lines(file)[:MAX_SUGGESTIONS]) if file.is_file() and file.stat().st_size else ()


def scan_name(path: Path) -> str:
    """What a data set's annotations call a scan."""
    return path.name if path.is_dir() else re.sub(r"(\.boxes)?\.[^.]*$", "", path.name, flags=re.IGNORECASE)


def scenes_of(dataset: Path) -> tuple[Path, ...]:
    """The scans in a data set's `scenes` folder; none if the path is not a data set."""
    with reading(dataset, "a scan"):
        entries = listing(listing(dataset).get("scenes"))
    scans = [path for name, path in entries.items() if path.is_dir() or name.endswith(_LISTED)]
    companions = {_sibling(path, BOXES_SUFFIX) for path in scans if not path.name.lower().endswith(BOXES_SUFFIX)}
    return tuple(path for path in scans if path not in companions)


def _scan_house(path: Path, how: Reading) -> Scene:
    from deixis.engine.synvl3d.scans.scanner import scan_file

    return scan_file(path, how.report, how.preview)


def _sibling(path: Path, suffix: str) -> Path:
    return path.parent / f"{scan_name(path)}{suffix}"
