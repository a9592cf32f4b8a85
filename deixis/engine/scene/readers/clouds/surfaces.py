"""Points on a mesh's faces, in the colours of its vertices, its faces or its texture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
from PIL import Image

from deixis.engine.scene.geometry import robust_bounds
from deixis.engine.scene.readers.clouds.points import Cloud, finite

_SAMPLES_ACROSS = 600
_MAX_SAMPLES = 2_000_000
_TEXTURE_SIDE = 4096
_GREY = 190


class Surface(NamedTuple):
    points: np.ndarray
    faces: np.ndarray = np.zeros((0, 3), int)
    colors: np.ndarray | None = None
    """Of the points."""
    face_colors: np.ndarray | None = None
    uvs: np.ndarray | None = None
    """(faces, 3, 2), with v upwards. They go with a texture."""
    texture: np.ndarray | None = None

    def paint(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        """The colours at so much of each corner of those faces."""
        if self.uvs is not None and self.texture is not None:
            uv = np.nan_to_num(np.einsum("nk,nkd->nd", weights, self.uvs[faces]), posinf=0, neginf=0)
            (u, v), (height, width, _) = np.where((uv < 0) | (uv > 1), uv % 1, uv).T, self.texture.shape
            return self.texture[((1 - v) * (height - 1e-6)).astype(int), (u * (width - 1e-6)).astype(int)]
        if self.colors is not None:
            return np.rint(np.einsum("nk,nkd->nd", weights, self.colors[self.faces[faces]])).astype(np.uint8)
        return None if self.face_colors is None else self.face_colors[faces]


def texels(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("RGB").reduce(max(picture.size) // (_TEXTURE_SIDE + 1) + 1))


def beside(path: Path, name: str) -> Path | None:
    """A file that a mesh names, if it is in the mesh's folder or below. Failing that, one so called next to it."""
    given = Path(name.strip().replace("\\", "/"))
    if not given.is_absolute() and ".." not in given.parts and (path.parent / given).is_file():
        return path.parent / given
    return next(
        (one for one in path.parent.iterdir() if one.name.lower() == given.name.lower() and one.is_file()), None
    )


def resolve_uri(path: Path, uri: str) -> Path | None:
    """glTF names its files by URIs, in which a space is `%20`, though not every program writes them so."""
    return beside(path, uri) or beside(path, unquote(uri))


def fans(polygons: Sequence[Sequence[int]] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(triangles, 3) places in the polygons' concatenated corners, and each triangle's polygon."""
    uniform = isinstance(polygons, np.ndarray) and polygons.ndim == 2
    sizes = np.full(len(polygons), len(polygons[0])) if uniform else np.array([len(one) for one in polygons], int)
    counts = np.maximum(sizes - 2, 0)
    owner = np.repeat(np.arange(len(sizes)), counts)
    first, step = (np.cumsum(sizes) - sizes)[owner], np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    return np.column_stack([first, first + step + 1, first + step + 2]), owner


def sampled(surfaces: Sequence[Surface]) -> Cloud:
    """The vertices, and points on the faces that are large for their mesh. A scanner's dense mesh gets none."""
    vertices = np.concatenate([one.points for one in surfaces])
    if not (kept := finite(vertices)).any():
        return vertices, None
    areas = [_areas(one) for one in surfaces]
    spacing = np.ptp(robust_bounds(vertices[kept]), axis=0).max() / _SAMPLES_ACROSS
    each, rng = max(spacing**2, sum(own.sum() for own in areas) / _MAX_SAMPLES, 1e-30), np.random.default_rng(0)
    points, colors = [], []
    for one, own in zip(surfaces, areas, strict=True):
        textured = one.texture is not None and one.uvs is not None
        counts = own / each + rng.random(len(own)) if textured else np.where(own < 4 * each, 0, own / each)
        faces = np.repeat(np.arange(len(own)), counts.astype(int))
        weights = rng.dirichlet(np.ones(3), len(faces))
        points += [one.points, np.einsum("nk,nkd->nd", weights, one.points[one.faces[faces]].astype(float))]
        colors += [_at_vertices(one, textured), one.paint(faces, weights)]
    if all(own is None for own in colors):
        return np.concatenate(points), None
    filled = (
        np.full((len(at), 3), _GREY, np.uint8) if own is None else own for at, own in zip(points, colors, strict=True)
    )
    return np.concatenate(points), np.concatenate(list(filled))


def _areas(surface: Surface) -> np.ndarray:
    if len(surface.faces) and not 0 <= surface.faces.min() <= surface.faces.max() < len(surface.points):
        raise ValueError("a face has a vertex that is not there")
    a, b, c = np.where(finite(surface.points)[:, None], surface.points, np.nan)[surface.faces.T]
    return np.nan_to_num(np.linalg.norm(np.cross(b - a, c - a), axis=1).astype(float) / 2, posinf=0)


def _at_vertices(surface: Surface, textured: bool) -> np.ndarray | None:
    if not textured and (surface.colors is not None or surface.face_colors is None):
        return surface.colors
    colors, faces = np.full((len(surface.points), 3), _GREY, np.uint8), np.arange(len(surface.faces))
    for corner, weights in enumerate(np.eye(3)):
        colors[surface.faces[:, corner]] = np.asarray(surface.paint(faces, np.tile(weights, (len(faces), 1))))
    return colors
