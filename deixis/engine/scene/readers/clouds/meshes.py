"""OBJ, GLB, glTF and STL, through trimesh."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import IO, Any

import numpy as np

from deixis.engine.errors import reading
from deixis.engine.scene.geometry import transform
from deixis.engine.scene.readers.clouds import gltf
from deixis.engine.scene.readers.clouds.points import check_size, cloud_scene
from deixis.engine.scene.readers.clouds.surfaces import Surface, resolve_uri, sampled, texels
from deixis.engine.scene.readers.clouds.units import Units, parse_unit_comment
from deixis.engine.scene.scene import Scene

_START = 2**20
_HEADER_LENGTH = 4096


def read_mesh(path: Path) -> Scene:
    import trimesh  # Slow to import, and the window never needs it.

    kind, lacking = path.suffix[1:].lower(), []

    class Beside(trimesh.resolvers.FilePathResolver):
        def get(self, name: str) -> bytes:
            if not (file := resolve_uri(path, name)):
                lacking.append(name.strip())
                raise FileNotFoundError(f"{name} is missing")
            return file.read_bytes()

    with reading(path, f"a valid {kind.upper()} file"):
        check_size(path, "a mesh")
        units = Units()
        uv_transforms = {}
        source: IO[Any]
        if kind in ("glb", "gltf"):
            document = gltf.read_document(path)
            uv_transforms = gltf.extract_uv_transforms(document)
            source = gltf.encode_document(document, path)
        elif kind == "obj":
            source = io.StringIO(path.read_text("utf-8-sig", "replace"))
            units = parse_unit_comment(source.read(_HEADER_LENGTH))
            source.seek(0)
        else:
            source = path.open("rb")
        with source:
            loaded = trimesh.load_scene(source, kind, Beside(str(path)), process=kind == "stl")
        placed = [(loaded.geometry[name], pose) for pose, name in map(loaded.graph.get, loaded.graph.nodes_geometry)]
        textures: dict[int, np.ndarray] = {}
        kinds = trimesh.Trimesh | trimesh.PointCloud
        surfaces = [
            _surface(one, pose, textures, uv_transforms)
            for one, pose in placed
            if isinstance(one, kinds) and len(one.vertices)
        ]
        if not surfaces:
            raise ValueError("it holds no points")
        scene = cloud_scene(path, *sampled(surfaces), units=units)
    scene = replace(scene, up=np.array([0.0, 1, 0])) if kind in ("glb", "gltf") else scene
    if lacking:
        return scene.noting(f"{PureWindowsPath(lacking[0]).name} is missing, and with it some colours.")
    materials = (getattr(getattr(geometry, "visual", None), "material", None) for geometry, _ in placed)
    if any(material and material.name in uv_transforms and not material.baseColorTexture for material in materials):
        return scene.noting("A texture cannot be decoded, so some colours are missing. Export it as PNG or JPEG.")
    return scene


def named_by(path: Path) -> list[Path]:
    """The files of materials and textures that an OBJ or a glTF refers to."""

    def named(file: Path, pattern: bytes) -> list[Path]:
        with file.open("rb") as opened:
            names = [name.decode(errors="replace") for name in re.findall(pattern, opened.read(_START))]
        if not is_obj:
            names = [_unescaped(name) for name in names]
        return [found for name in names if (found := resolve_uri(path, name))]

    is_obj = path.suffix.lower() == ".obj"
    first = named(path, rb"mtllib\s+(.+)" if is_obj else rb'"uri"\s*:\s*"([^":]{1,200})"')
    return first + [one for file in first for one in named(file, rb"map_Kd\s+(.+)")]


def _unescaped(text: str) -> str:
    """What was between a JSON string's quotes. A file that is not JSON is refused when it is read."""
    try:
        return json.loads(f'"{text}"')
    except ValueError:
        return text


def _surface(
    geometry: Any, pose: np.ndarray, textures: dict[int, np.ndarray], uv_transforms: dict[str, np.ndarray]
) -> Surface:
    points, visual = transform(pose, np.asarray(geometry.vertices)), geometry.visual
    if not hasattr(geometry, "faces"):
        return Surface(points, colors=geometry.colors[:, :3] if len(geometry.colors) == len(points) else None)
    bare = Surface(points, np.asarray(geometry.faces))
    if visual.kind in ("vertex", "face", None):
        colors = visual.vertex_colors[:, :3] if visual.kind == "vertex" else None
        return bare._replace(colors=colors, face_colors=visual.face_colors[:, :3] if visual.kind == "face" else None)
    material, own = visual.material, visual.vertex_attributes.get("color")
    image, tint = getattr(material, "baseColorTexture", None), getattr(material, "baseColorFactor", None)
    if hasattr(material, "diffuse"):
        # Where an OBJ names no material or no texture, trimesh puts in a grey one of its own.
        image = material.image if material.image and material.image.format else None
        tint = material.diffuse if "kd" in material.kwargs and not image else None
    factor = 1 if tint is None else tint[:3] / 255
    if image and visual.uv is not None:
        if id(material) not in textures:
            textures[id(material)] = (
                texels(image) if tint is None else (texels(image) * np.float32(factor)).astype(np.uint8)
            )
        uv_transform = uv_transforms.get(material.name, np.eye(3))
        uvs = visual.uv[:, :2] @ uv_transform[:2, :2].T + uv_transform[:2, 2]
        return bare._replace(uvs=uvs[bare.faces], texture=textures[id(material)])
    if own is not None:
        white = 1 if own.dtype.kind == "f" else np.iinfo(own.dtype).max
        return bare._replace(colors=np.rint(own[:, :3] * (255 / white) * factor).clip(0, 255).astype(np.uint8))
    return bare if tint is None else bare._replace(colors=np.tile(tint[:3], (len(points), 1)))
