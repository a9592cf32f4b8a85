"""The parts of glTF that trimesh does not check or apply."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from deixis.engine.errors import ScanError
from deixis.engine.scene.readers.clouds.surfaces import resolve_uri
from deixis.engine.scene.readers.tables import MAX_TEXT_BYTES

type Json = dict[str, Any]

_UNSUPPORTED_COMPRESSION = {
    "KHR_draco_mesh_compression": "Draco",
    "EXT_meshopt_compression": "meshopt",
    "KHR_meshopt_compression": "meshopt",
}
_GLB_HEADER_SIZE = 20
_INTEGER_MAXIMA = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}
"""By `componentType`."""
_FLIP_V = np.array([[1.0, 0, 0], [0, -1, 1], [0, 0, 1]])
"""Between glTF's texture coordinates and trimesh's, which have v upwards."""


def read_document(path: Path) -> Json:
    """Return the JSON of a glTF or GLB file, or refuse one that is compressed or claims more than it holds."""
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_GLB_HEADER_SIZE)
        if path.suffix.lower() == ".gltf":
            text = header + file.read()
        elif header[:4] != b"glTF" or int.from_bytes(header[8:12], "little") > size:
            raise ValueError("its header is not that of a file of this length")
        else:
            text = file.read(min(int.from_bytes(header[12:16], "little"), size, MAX_TEXT_BYTES))
    document = json.loads(text)
    for extension in document.get("extensionsRequired", ()):
        if codec := _UNSUPPORTED_COMPRESSION.get(extension):
            raise ScanError(f"{path} is compressed with {codec}, which Deixis cannot unpack. Export it without that.")
    uris = [buffer["uri"] for buffer in document.get("buffers", ()) if ":" not in buffer.get("uri", ":")]
    byte_count = size + sum(buffer_path.stat().st_size for uri in uris if (buffer_path := resolve_uri(path, uri)))
    if (max_count := max((accessor["count"] for accessor in document.get("accessors", ())), default=0)) > byte_count:
        raise ValueError(f"its header claims {max_count:,} points")
    return document


def extract_uv_transforms(document: Json) -> dict[str, np.ndarray]:
    """Return the 3x3 transform of trimesh's texture coordinates for each material that has a texture, by name.

    `document` is edited: those materials get unique names, and the coordinates that they use become `TEXCOORD_0`.
    """
    transforms = {}
    material_indices: dict[str, int] = {}
    for primitive in (primitive for mesh in document.get("meshes", ()) for primitive in mesh["primitives"]):
        material = document["materials"][primitive["material"]] if "material" in primitive else {}
        if not (texture := _get_color_texture(material)):
            continue
        options = texture.get("extensions", {}).get("KHR_texture_transform", {})
        attributes = primitive["attributes"]
        if (index := attributes.get(f"TEXCOORD_{options.get('texCoord', texture.get('texCoord', 0))}")) is None:
            continue
        # trimesh flips v in the stored type, which is only right once integers are normalised.
        accessor = document["accessors"][index]
        factor = 1 if accessor.get("normalized") else _INTEGER_MAXIMA.get(accessor["componentType"], 1)
        attributes["TEXCOORD_0"] = (
            index if factor == 1 else _append(document["accessors"], accessor | {"normalized": True})
        )
        name = f"deixis {primitive['material']} {factor}"
        if name not in material_indices:
            material_indices[name] = _append(document["materials"], material | {"name": name})
            transforms[name] = _FLIP_V @ _make_uv_matrix(options) @ np.diag([factor, factor, 1]) @ _FLIP_V
        primitive["material"] = material_indices[name]
    return transforms


def encode_document(document: Json, path: Path) -> io.BytesIO:
    """Return the file at `path` with `document` as its JSON."""
    text = json.dumps(document).encode()
    if path.suffix.lower() == ".gltf":
        return io.BytesIO(text)
    text += b" " * (-len(text) % 4)
    with path.open("rb") as file:
        header = file.read(_GLB_HEADER_SIZE)
        file.seek(int.from_bytes(header[12:16], "little"), io.SEEK_CUR)
        binary_chunks = file.read()
    lengths = np.array([_GLB_HEADER_SIZE + len(text) + len(binary_chunks), len(text)], "<u4")
    return io.BytesIO(b"".join([header[:8], lengths.tobytes(), header[16:], text, binary_chunks]))


def _get_color_texture(material: Json) -> Json | None:
    specular = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    return specular.get("diffuseTexture") or material.get("pbrMetallicRoughness", {}).get("baseColorTexture")


def _make_uv_matrix(options: Json) -> np.ndarray:
    """`KHR_texture_transform`: scale, then rotation, then offset."""
    angle = options.get("rotation", 0)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    matrix = np.eye(3)
    matrix[:2, :2] = rotation * options.get("scale", (1, 1))
    matrix[:2, 2] = options.get("offset", (0, 0))
    return matrix


def _append(items: list[Json], item: Json) -> int:
    items.append(item)
    return len(items) - 1
