"""Writing a scene: whole, as our own file, or with some boxes for other viewers, in the source's coordinates."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deixis.engine.answer import Answer
from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.files import check_absent, write_atomically
from deixis.engine.hints import METRES
from deixis.engine.palette import Color, distinct_color
from deixis.engine.scene.box import EDGES, Box, owners
from deixis.engine.scene.geometry import affine, transform
from deixis.engine.scene.privacy import remove_directories
from deixis.engine.scene.read_back import compare_glb, compare_hdf5, compare_ply
from deixis.engine.scene.readers import HDF5_SUFFIXES
from deixis.engine.scene.readers.hdf5 import write_hdf5
from deixis.engine.scene.scene import Scene

FOR_VIEWERS = (".glb", ".ply")
_CHUNK = 1_000_000
_DOTS = 60
"""Along each edge of a box, in a PLY file."""


class Outline(NamedTuple):
    """A box to write, in the scene's coordinates."""

    box: Box
    color: Color
    caption: str = ""


def outlines_of(answers: Iterable[Answer], scene: Scene) -> list[Outline]:
    """Each answer's boxes, which are in the source's coordinates, in a colour of its own."""
    return [
        Outline(
            box.transformed(scene.scene_from_source), distinct_color(at), " ".join(filter(None, [one.text, one.answer]))
        )
        for at, one in enumerate(answers)
        for box in one.boxes
    ]


def check_name(path: Path, suffixes: Sequence[str] = (*HDF5_SUFFIXES, *FOR_VIEWERS)) -> None:
    """An existing file is never replaced."""
    if path.suffix.lower() not in suffixes:
        raise DeixisError(f"The file's name must end in {' or '.join(suffixes)}, unlike {path.name}.")
    check_absent(path)


def save_scene(scene: Scene, path: str | Path, outlines: Sequence[Outline] | None = None) -> None:
    """The name's ending says how. Without `outlines`, other viewers get the objects that came with the scene."""
    path = Path(path).expanduser()
    check_name(path) if outlines is None else check_name(path, FOR_VIEWERS)
    if outlines is None:
        outlines = [Outline(box, distinct_color(at)) for at, box in enumerate(scene.objects or ())]
    if not (len(scene.points) or outlines):
        raise DeixisError("There is nothing to write: no points and no boxes.")
    with write_atomically(path, overwrite=False) as temporary_path:
        if path.suffix.lower() in HDF5_SUFFIXES:
            scene = _remove_paths(scene)
            write_hdf5(scene, temporary_path)
            compare = partial(compare_hdf5, scene)
        else:
            write, compare_file = (
                (_write_glb, compare_glb) if path.suffix.lower() == ".glb" else (_write_ply, compare_ply)
            )
            write(scene, outlines, temporary_path)
            compare = partial(compare_file, scene, [_facts(outline, scene) for outline in outlines])
        try:
            differences = compare(temporary_path)
        except ScanError as error:
            raise DeixisError(f"{path} was not written, as it cannot be read back: {error}") from error
        if differences:
            raise DeixisError(f"{path} was not written, as it reads back with other {', '.join(differences)}.")


def _remove_paths(scene: Scene) -> Scene:
    return replace(
        scene,
        name=remove_directories(scene.name),
        notes=tuple(map(remove_directories, scene.notes)),
        frames=tuple(replace(frame, name=remove_directories(frame.name)) for frame in scene.frames),
    )


def _facts(outline: Outline, scene: Scene) -> dict[str, object]:
    box = outline.box.transformed(scene.source_from_scene)
    appearance = {"color": box.color and [*map(int, box.color)], "shape": box.shape}
    return box.to_json() | {key: value for key, value in appearance.items() if value} | {"caption": outline.caption}


def _write_glb(scene: Scene, outlines: Sequence[Outline], path: Path) -> None:
    """Its numbers are single precision, so they stay small and each node's matrix puts them in place."""
    import trimesh
    from trimesh.path.entities import Line

    whole, (turn, origin) = trimesh.Scene(), np.hsplit(scene.source_from_scene[:3], [3])
    placed = affine(translation=origin[:, 0])
    if len(scene.points):
        cloud = trimesh.PointCloud(scene.points @ turn.T, scene.colors)
        whole.add_geometry(cloud, "points", "points", transform=placed)
    for at, one in enumerate(outlines):
        lines, name = [Line(edge) for edge in EDGES], f"{at} {one.box.label}"
        edges = trimesh.path.Path3D(
            lines, one.box.corners @ turn.T, colors=[(*one.color, 255)] * len(lines), process=False
        )
        edges.metadata = _facts(one, scene)
        whole.add_geometry(edges, name, name, transform=placed)
    path.write_bytes(whole.export(file_type="glb"))


def _write_ply(scene: Scene, outlines: Sequence[Outline], path: Path) -> None:
    """Few viewers draw a PLY's edges, so a box is a frame of points, which follow the scene's."""
    along = np.linspace(0, 1, _DOTS)[:, None, None]
    dots = [(a + along * (b - a)).reshape(-1, 3) for a, b in (one.box.corners[EDGES.T] for one in outlines)]
    colors = scene.colors if scene.colors is not None or not outlines else np.full(scene.points.shape, 190, np.uint8)
    owner = owners(scene.points, [one.box for one in outlines]) if outlines else None
    parts = [
        (scene.points[rows], None if colors is None else colors[rows], None if owner is None else owner[rows])
        for rows in (slice(start, start + _CHUNK) for start in range(0, len(scene.points), _CHUNK))
    ]
    parts += [
        (own, np.array(one.color), np.array(at)) for at, (own, one) in enumerate(zip(dots, outlines, strict=True))
    ]
    fields = [("xyz", "<f8", 3), *[("rgb", "u1", 3)] * (colors is not None), *[("box", "<i4")] * bool(outlines)]
    properties = [f"double {axis}" for axis in "xyz"]
    properties += [f"uchar {name}" for name in ("red", "green", "blue")] * (colors is not None) + ["int box"] * bool(
        outlines
    )
    # Readers look for these words anywhere in a line. JSON gives the escaped letter back.
    facts = (
        re.sub(r"(?i)e(?=nd_header|lement|file)", lambda e: f"\\u{ord(e[0]):04x}", json.dumps(_facts(one, scene)))
        for one in outlines
    )
    header = ["ply", "format binary_little_endian 1.0", *(f"comment box {at} {one}" for at, one in enumerate(facts))]
    metres_per_unit = np.linalg.norm(scene.scene_from_source[:3, 0])
    header += [f"comment units {name}" for name, size in METRES.items() if np.isclose(size, metres_per_unit)]
    header += [f"element vertex {sum(len(part[0]) for part in parts)}", *(f"property {one}" for one in properties)]
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        for points, *others in parts:
            rows = np.empty(len(points), fields)
            for (name, *_), values in zip(fields, [transform(scene.source_from_scene, points), *others], strict=False):
                rows[name] = values
            file.write(rows.tobytes())
