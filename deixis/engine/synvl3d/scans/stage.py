"""A house under its lights: pictures of it from any pose."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops
from scipy import ndimage

from deixis.engine.scene import Intrinsics
from deixis.engine.scene.geometry import unit
from deixis.engine.scene.parallel import each
from deixis.engine.synvl3d.furniture.mesh import Mesh
from deixis.engine.synvl3d.furniture.tracer import Tracer
from deixis.engine.synvl3d.houses.house import House

_TILE = 3
"""Each pixel of a square this wide tries another of the fixed directions, so a blur of that width leaves no noise."""
_COARSE = 4
"""Light varies slowly, and is worked out for one pixel in this many, each way."""
_BANDS = 4
_NOOK = 0.7
_FACINGS = np.array([0.82, 0.92, 1], np.float32)
_LIFT = 0.004
_TURNS = np.arange(_TILE**2) * 2.39996
_HEIGHTS = np.linspace(-0.85, 0.85, _TILE**2)
SCATTER = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), _HEIGHTS / np.sqrt(1 - _HEIGHTS**2)])
SCATTER = unit(SCATTER).astype(np.float32)


class View(NamedTuple):
    picture: Image.Image
    depth: np.ndarray
    """(height, width) metres; zero where a ray left the house."""
    face: np.ndarray


class Stage:
    def __init__(self, house: House, meshes: Sequence[Mesh]) -> None:
        self.tracer = Tracer(Mesh.joined(meshes))
        sizes = [len(mesh.uvs) for mesh in meshes]
        self.owner = np.repeat([*range(len(meshes) - 1), -1], sizes).astype(np.int16)
        """Each face's object; -1 for a ceiling."""
        self.one_sided = self.owner >= len(house.pieces)
        """Walls and floors, whose normals point into their rooms."""
        self.glass = np.array([one.glass for one in self.tracer.mesh.materials])[self.tracer.mesh.material]
        slant = np.abs(self.tracer.normals)
        turned = slant @ _FACINGS / slant.sum(axis=1).clip(0.1)
        self.facing = np.where(self.glass, 255, 255 * turned.clip(0.8, 1)).astype(np.uint8)
        """How bright each face is for the way that it is turned, out of 255. This is what shows small shapes."""
        self._bounds = np.array(
            [[room.outline.min(axis=0), room.outline.max(axis=0)] for room in house.contents().rooms], np.float32
        )
        self._lamps = self._bounds.mean(axis=1) + np.array([0, 0, min(house.height - 0.25, 2.6)], np.float32)

    def view(self, pose: np.ndarray, camera: Intrinsics) -> View:
        pose = pose.astype(np.float32)

        def band(rays: np.ndarray) -> tuple[np.ndarray, ...]:
            hits = self.tracer.cast(pose[:3, 3], rays @ pose[:3, :3].T)
            return self.tracer.colors(hits), hits.distance * (hits.face >= 0), hits.face

        shape = camera.height, camera.width
        colors, depth, face = map(np.concatenate, zip(*each(band, np.array_split(_rays(camera), _BANDS)), strict=True))
        depth, face = depth.reshape(shape), face.reshape(shape)
        few = (slice(_COARSE // 2, None, _COARSE),) * 2
        rays = _rays(camera).reshape(*shape, 3)[few] @ pose[:3, :3].T
        normals = self.tracer.normals[face[few]]
        normals *= -np.sign((normals * rays).sum(axis=-1, keepdims=True))
        rows, columns = np.indices(rays.shape[:2]) % _TILE
        points = (pose[:3, 3] + rays * depth[few][..., None]).reshape(-1, 3)
        shade = self.shade(points, normals.reshape(-1, 3), SCATTER[(rows * _TILE + columns).ravel()])
        shade = ndimage.gaussian_filter(ndimage.uniform_filter(shade.reshape(rays.shape[:2]), _TILE), 0.8)
        soft = Image.fromarray((255 * shade).astype(np.uint8)).resize(shape[::-1], Image.Resampling.BILINEAR)
        light = ImageChops.multiply(soft, Image.fromarray(self.facing.take(face)))
        return View(ImageChops.multiply(Image.fromarray(colors.reshape(*shape, 3)), light.convert("RGB")), depth, face)

    def shade(self, points: np.ndarray, normals: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        """From 0 to 1: light from all round, less in nooks, and from the room's lamp, which casts soft shadows."""
        points = points + _LIFT * normals
        to_lamp = (
            self._lamps[self.depth_in_rooms(points).argmax(axis=1)]
            + scatter * np.array([0.7, 0.7, 0.1], np.float32)
            - points
        )
        slant = np.maximum((unit(to_lamp) * normals).sum(axis=1), 0) ** 0.5
        nearest = self.tracer.cast(points, unit(normals + 0.95 * scatter))
        around = np.where(nearest.face < 0, 1, np.minimum(nearest.distance / _NOOK, 1))
        return 0.52 + 0.32 * around + 0.16 * slant * self.tracer.clear(points, to_lamp, 0.75)

    def depth_in_rooms(self, points: np.ndarray) -> np.ndarray:
        """(points, rooms): how far within each room's bounds."""
        (x, y), (low, high) = points.T[:2, :, None], self._bounds.transpose(1, 2, 0)
        return np.minimum(np.minimum(x - low[0], high[0] - x), np.minimum(y - low[1], high[1] - y))


@functools.cache
def _rays(camera: Intrinsics) -> np.ndarray:
    return camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None]).reshape(-1, 3).astype(np.float32)
