"""Sweet Home 3D furniture libraries: `.sh3f` zip files of OBJ models, with a catalogue of their names and sizes."""

import io
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from deixis.engine import cache
from deixis.engine.errors import DeixisError, ScanError, reading
from deixis.engine.scene.geometry import affine
from deixis.engine.scene.readers.folders import listing
from deixis.engine.synvl3d.furniture.built import BuiltModel, built_models
from deixis.engine.synvl3d.furniture.kinds import kind_of
from deixis.engine.synvl3d.furniture.mesh import Material, Mesh

MAX_MODEL_BYTES = 64 * 2**20
HOW_TO_GET = (
    "On Debian or Ubuntu: sudo apt-get install sweethome3d-furniture. Elsewhere, download the free 3D model libraries "
    "from sweethome3d.com and set DEIXIS_FURNITURE to the folder that holds their .sh3f files."
)

_REVISION = 1
_INSTALLED = "/usr/share/sweethome3d/furniture"
_CATALOGUE = "PluginFurnitureCatalog.properties"
_PROPERTY = re.compile(r"^[ \t]*(\w+)(?:#(\d+))?[ \t]*[=:][ \t]*(.*?)\s*$", re.MULTILINE)
_Z_UP_FROM_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_TEXTURE_SIDE = 256
_GLASS = (205, 222, 232)


@dataclass(frozen=True, eq=False)
class LibraryModel:
    """One entry of a library's catalogue."""

    id: str
    kind: str
    credit: str
    checksum: int
    """Tells this model from another of the same id."""
    size: np.ndarray
    library: Path
    member: PurePosixPath
    rotation: np.ndarray

    def mesh(self) -> Mesh:
        entry = cache.entry("mesh", _REVISION, self.id, self.kind, self.checksum, self.rotation, self.size)
        stored = cache.arrays(entry, lambda: _arrays(self._read()))
        materials = tuple(Material(stored[f"texels {at}"], bool(glass)) for at, glass in enumerate(stored["glass"]))
        return Mesh(stored["triangles"], stored["uvs"], stored["material"], materials)

    def _read(self) -> Mesh:
        import trimesh

        with (
            reading(self.library, f"a furniture library with a sound {self.member}"),
            zipfile.ZipFile(self.library) as z,
        ):
            beside = [one for one in z.infolist() if PurePosixPath(one.filename).parent == self.member.parent]
            used = [one for one in beside if one.filename == str(self.member) or not one.filename.endswith(".obj")]
            if sum(one.file_size for one in used) > MAX_MODEL_BYTES:
                raise ScanError(f"{self.member} in {self.library} is larger than {MAX_MODEL_BYTES // 2**20} MB.")
            files = {PurePosixPath(one.filename).name: io.BytesIO(z.read(one)) for one in used}
            resolver = trimesh.resolvers.ZipResolver(files)
            text = io.StringIO(files[self.member.name].getvalue().decode("latin-1"))
            parts = trimesh.load_scene(text, file_type="obj", resolver=resolver, process=False).geometry.values()
            whole = Mesh.joined([_part(part, self.kind) for part in parts if isinstance(part, trimesh.Trimesh)])
        return whole.moved(affine(self.rotation)).fitted(self.size)


Model = LibraryModel | BuiltModel


def find_libraries(places: Sequence[Path] = ()) -> list[Path]:
    """The libraries at these files and folders or, given none, wherever `DEIXIS_FURNITURE` or Debian puts them."""
    folders = places or [Path(one) for one in (os.environ.get("DEIXIS_FURNITURE") or _INSTALLED).split(os.pathsep)]
    found = []
    for place in (one.expanduser().absolute() for one in folders):
        within = [path for name, path in listing(place).items() if name.endswith(".sh3f")]
        if places and not (within or place.is_file()):
            raise DeixisError(f"There is no furniture library (.sh3f) at {place}.")
        found += [place] if place.is_file() else within
    return found


def read_library(path: Path) -> list[LibraryModel]:
    """The OBJ models that are of a kind that houses have."""
    with reading(path, "a Sweet Home 3D furniture library"), zipfile.ZipFile(path) as archive:
        if archive.getinfo(_CATALOGUE).file_size > MAX_MODEL_BYTES:
            raise ScanError(f"The catalogue of {path} is larger than {MAX_MODEL_BYTES // 2**20} MB.")
        entries: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for key, number, value in _PROPERTY.findall(archive.read(_CATALOGUE).decode("unicode_escape")):
            entries[number][key] = value
        about = entries.pop("", {})
        checksums = {one.filename: one.CRC for one in archive.infolist()}
        models = []
        for entry in entries.values():
            member = entry.get("model", "").lstrip("/")
            if not (member.lower().endswith(".obj") and member in checksums):
                continue
            name = entry.get("id") or f"{about.get('name', path.stem)}#{member}"
            size = np.array([float(entry[side]) for side in ("width", "depth", "height")]) / 100
            if not (size > 0).all() or not (kind := kind_of(name, entry["name"], size[2])):
                continue
            rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
            terms = entry.get("license") or about.get("license", "licence not stated")
            credit = f"{entry['name']}, by {entry.get('creator', 'an unnamed author')}: {' '.join(terms.split())}"
            located = path, PurePosixPath(member), _Z_UP_FROM_Y_UP @ rotation
            models.append(LibraryModel(name, kind, credit, checksums[member], size, *located))
    return models


def models_in(libraries: Sequence[Path]) -> dict[str, Model]:
    """The libraries' models and our own, in the order of their ids."""
    models: list[Model] = [*(model for path in libraries for model in read_library(path)), *built_models()]
    return {model.id: model for model in sorted(models, key=lambda model: model.id)}


def _part(part: Any, kind: str) -> Mesh:
    source, uv = getattr(part.visual, "material", None), getattr(part.visual, "uv", None)
    if source is None:
        return Mesh.of(part.triangles, Material.plain((200, 200, 200)))
    if float(np.ravel(source.kwargs.get("d", 1))[0]) < 0.7 and kind != "curtain":
        return Mesh.of(part.triangles, Material.plain(_GLASS, glass=True))
    if source.image is None or uv is None:
        # Modellers leave room for highlights, so their white is 80% grey; and nothing real is wholly black.
        return Mesh.of(part.triangles, Material.plain(np.clip(1.22 * source.diffuse[:3], 20, 244)))
    picture = source.image.convert("RGB")
    picture.thumbnail((_TEXTURE_SIDE, _TEXTURE_SIDE))
    return Mesh.of(part.triangles, Material(np.asarray(picture)), uv[part.faces])


def _arrays(mesh: Mesh) -> cache.Arrays:
    texels = {f"texels {at}": material.texels for at, material in enumerate(mesh.materials)}
    glass = np.array([material.glass for material in mesh.materials])
    return {"triangles": mesh.triangles, "uvs": mesh.uvs, "material": mesh.material, "glass": glass, **texels}
