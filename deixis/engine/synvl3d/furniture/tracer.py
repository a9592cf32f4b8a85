"""Rays against a mesh, through Embree. Threads may share a tracer."""

from typing import NamedTuple

import numpy as np

from deixis.engine.errors import DeixisError
from deixis.engine.synvl3d.furniture.mesh import Mesh


class Hits(NamedTuple):
    """Arrays with a row for each ray."""

    face: np.ndarray
    """-1 for a ray that met nothing. The other fields then mean nothing."""
    distance: np.ndarray
    """In lengths of the ray's direction."""
    u: np.ndarray
    v: np.ndarray
    """The weights of the triangle's second and third corners."""


class Tracer:
    def __init__(self, mesh: Mesh) -> None:
        try:
            from embreex.mesh_construction import TriangleMesh
            from embreex.rtcore_scene import EmbreeScene
        except ImportError as error:
            raise DeixisError(f"Houses are drawn with the embreex package, which cannot be loaded: {error}.") from error
        self.mesh = mesh
        self._scene = EmbreeScene()
        TriangleMesh(
            self._scene, mesh.triangles.reshape(-1, 3), np.arange(3 * len(mesh.uvs), dtype=np.int32).reshape(-1, 3)
        )
        self.cast(np.zeros(3), np.ones((1, 3)))  # The first ray builds the tree, which two threads must not do at once.

        crossed = np.cross(*(mesh.triangles[:, corner] - mesh.triangles[:, 0] for corner in (1, 2)))
        self.areas = np.linalg.norm(crossed, axis=1) / 2
        self.normals = crossed / np.maximum(2 * self.areas[:, None], 1e-20)
        """Each face's, to one side or the other: libraries' models are wound either way."""
        self._texels = np.concatenate([material.texels.reshape(-1, 3) for material in mesh.materials])
        self._heights, self._widths = np.array([material.texels.shape[:2] for material in mesh.materials], np.int32).T
        self._firsts = (np.cumsum(self._heights * self._widths) - self._heights * self._widths).astype(np.int32)
        self._uvs = np.ascontiguousarray(mesh.uvs.reshape(-1, 6).T)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """The first thing that each ray meets. One origin or one direction may serve for all."""
        found = self._scene.run(*_rays(origins, directions), output=1)
        return Hits(found["primID"], found["tfar"], found["u"], found["v"])

    def clear(self, origins: np.ndarray, directions: np.ndarray, reach: float = 1.0) -> np.ndarray:
        """Whether each ray goes `reach` lengths of its direction without meeting anything."""
        rays = _rays(origins, directions)
        return self._scene.run(*rays, dists=np.full(len(rays[0]), reach, np.float32), query="OCCLUDED") < 0

    def colors(self, hits: Hits) -> np.ndarray:
        """(n, 3) uint8: the surface's own colour at each hit."""
        material = self.mesh.material.take(hits.face)
        texel = self._firsts.take(material)
        textured = np.flatnonzero(self._widths.take(material) > 1)
        u, v, material = hits.u[textured], hits.v[textured], material[textured]
        x0, y0, x1, y1, x2, y2 = self._uvs.take(hits.face[textured], axis=1)
        across, down = x0 + u * (x1 - x0) + v * (x2 - x0), -(y0 + u * (y1 - y0) + v * (y2 - y0))
        width, height = self._widths.take(material), self._heights.take(material)
        column = np.minimum(((across - np.floor(across)) * width).astype(np.int32), width - 1)
        row = np.minimum(((down - np.floor(down)) * height).astype(np.int32), height - 1)
        texel[textured] += row * width + column
        return self._texels.take(texel, axis=0, mode="clip")


def _rays(origins: np.ndarray, directions: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(part, np.float32) for part in np.broadcast_arrays(origins, directions)]
