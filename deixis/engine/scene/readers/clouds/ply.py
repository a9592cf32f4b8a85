"""PLY clouds and meshes."""

import io
import re
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.readers.clouds.ply_binary import Columns, parse_elements
from deixis.engine.scene.readers.clouds.points import by_name, check_count, cloud_scene, colors_in
from deixis.engine.scene.readers.clouds.splats import decode_splats, is_splat
from deixis.engine.scene.readers.clouds.surfaces import Surface, beside, fans, sampled, texels
from deixis.engine.scene.readers.clouds.units import parse_unit_comment
from deixis.engine.scene.scene import Scene

_HEADER_BYTES = 2**26
"""Our own exports have a comment for each box."""
_HEADER = re.compile(rb"(?is)(\xef\xbb\xbf)?ply.*?\nend_header[ \t]*\r?\n")
_ELEMENTS = ("vertex", "face")
_UV_NAMES = (("texture_u", "texture_v"), ("s", "t"), ("u", "v"))


def read_ply(path: Path) -> Scene:
    """A PLY file's vertices, and for a coarse or textured mesh points on its faces too."""
    vertex, face = elements_of(path)
    if "packed_position" in vertex:
        raise ScanError(f"{path} holds compressed Gaussian splats, which Deixis cannot unpack. Export a plain PLY.")
    with reading(path, "a valid PLY file"):
        units = parse_unit_comment(read_header(path).decode(errors="replace"))
        if is_splat(vertex):
            cloud, note = decode_splats(vertex)
            return cloud_scene(path, *cloud, units=units, notes=[note])
        points, colors = by_name(vertex)
        textures = {name: beside(path, name) for name in texture_names(path)}
        if (polygons := face.get("vertex_indices", face.get("vertex_index"))) is not None:
            points, colors = sampled(
                _surfaces(Surface(points, colors=colors), polygons, vertex, face, [*textures.values()])
            )
    notes = [f"The texture {PureWindowsPath(name).name} is missing." for name, file in textures.items() if not file]
    return cloud_scene(path, points, colors, units=units, notes=notes[:1])


def texture_names(path: Path) -> list[str]:
    with reading(path, "a valid PLY file"):
        found = re.findall(rb"(?im)^comment\s+TextureFile\s+(.*?)\s*$", read_header(path))
    return [name.decode(errors="replace") for name in found]


def elements_of(path: Path) -> tuple[Columns, Columns]:
    """The vertices' columns and the faces', in the file's order."""
    from trimesh.exchange import ply  # Slow to import, and the window never needs it.

    with reading(path, "a valid PLY file"), path.open("rb") as file:
        header = read_header(path)
        counts = {name: int(count) for name, count in re.findall(rb"[\r\n]element\s+(\S+)\s+(\d+)", header)}
        check_count(path, counts.get(b"vertex", 0), sum(counts.values()))
        # trimesh knows no `bool`, and its public loader makes meshes that we have no use for.
        plain = re.sub(
            rb"(?m)^(comment|obj_info).*\n|^\s*\n", b"", re.sub(rb"property\s+bool\b", b"property uchar", header)
        )
        elements, is_text, _ = ply._parse_header(io.BytesIO(plain))
        file.seek(len(header))
        if is_text:
            ply._ply_ascii(elements, file)
            tables = {name: _extract_text_columns(elements[name]) for name in _ELEMENTS if counts.get(name.encode())}
        else:
            tables = parse_elements(elements, file.read())
        vertex, face = (_normalize_columns(tables.get(name, {})) for name in _ELEMENTS)
        return vertex, face


def read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        found = _HEADER.match(start := file.read(2**16)) or _HEADER.match(start + file.read(_HEADER_BYTES))
    if not found:
        raise ValueError("it has no PLY header")
    return found[0]


def _extract_text_columns(element: dict[str, Any]) -> Columns:
    columns = {name: element["data"][name] for name in element["properties"]}
    if element["length"] == 1:  # trimesh drops the axis of a single row.
        columns = {name: column.reshape(1, -1) for name, column in columns.items()}
    for column in columns.values():
        if len(column) != element["length"]:
            raise ValueError(f"its header claims {element['length']:,} rows, but it holds {len(column):,}")
    return columns


def _normalize_columns(columns: Columns) -> Columns:
    return {name.lower(): column[:, 0] if column.shape[1:] == (1,) else column for name, column in columns.items()}


def _surfaces(
    bare: Surface, polygons: np.ndarray, vertex: Columns, face: Columns, textures: list[Path | None]
) -> list[Surface]:
    def flat(lists: np.ndarray) -> np.ndarray:
        return np.fromiter(chain.from_iterable(lists), float) if lists.dtype == object else lists.ravel()

    corners, owner = fans(polygons)
    faces, face_colors = flat(polygons)[corners].astype(np.intp), colors_in(face)
    whole = bare._replace(faces=faces, face_colors=None if face_colors is None else face_colors[owner])
    names = next((names for names in _UV_NAMES if set(names) <= vertex.keys()), None)
    if not any(textures) or not (names or "texcoord" in face):
        return [whole]
    if "texcoord" in face or not names:
        uvs = flat(face["texcoord"]).reshape(-1, 2)[corners]
    else:
        uvs = np.column_stack([vertex[name] for name in names])[faces]
    numbers, parts = face["texnumber"][owner] if "texnumber" in face else np.zeros(len(owner), int), []
    for number in np.unique(numbers).tolist():
        used, own = np.unique(faces[mine := numbers == number], return_inverse=True)
        file = textures[number] if 0 <= number < len(textures) else None
        texture = texels(Image.open(file)) if file else None
        parts.append(Surface(bare.points[used], own.reshape(-1, 3), uvs=uvs[mine], texture=texture))
    return parts
