"""A perfect cloud of a house: a point in each voxel of every surface that a room can see."""

from functools import partial
from typing import NamedTuple

import numpy as np

from deixis.engine.scene.parallel import each
from deixis.engine.synvl3d.scans.stage import SCATTER, Stage

_MOST_POINTS = 3_000_000
_OVERSAMPLING = 4
_CEILINGS = 0.1
"""They are nearly always cut away, so they get few points."""
_HIDDEN = 0.05
"""A surface that has another this close in front of it cannot be seen."""


class Cloud(NamedTuple):
    points: np.ndarray
    colors: np.ndarray
    face: np.ndarray
    """The face that each point is on."""

    @classmethod
    def joined(cls, parts: list[Cloud]) -> Cloud:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def part(self, which: np.ndarray) -> Cloud:
        return Cloud(*(field[which] for field in self))


def sampled(stage: Stage, spacing: float, rng: np.random.Generator) -> Cloud:
    """A very large house gets a wider spacing."""
    tracer = stage.tracer
    spacing = max(spacing, float(np.sqrt(tracer.areas.sum() / _MOST_POINTS)))
    share = np.cumsum(tracer.areas * np.where(stage.owner < 0, _CEILINGS, _OVERSAMPLING) / spacing**2)
    face = np.repeat(np.arange(len(share), dtype=np.int32), np.diff(np.rint(share), prepend=0).astype(int))
    u, v = rng.random((2, len(face)), np.float32)
    u, v = np.where(u + v > 1, (1 - u, 1 - v), (u, v))
    points = np.column_stack([a[face] + u * (b - a)[face] + v * (c - a)[face] for a, b, c in tracer.mesh.triangles.T])
    kept = _most_central(points, spacing, stage.owner[face])
    lots = [(points[lot], face[lot]) for lot in np.array_split(kept, 16)]
    return Cloud.joined(list(each(partial(_lit, stage, spacing), lots)))


def _most_central(points: np.ndarray, spacing: float, owner: np.ndarray) -> np.ndarray:
    """Of each object's points in each voxel, the position of the one nearest its centre."""
    scaled = points / np.float32(spacing)
    cells = np.rint(scaled)
    off = (21 * ((scaled - cells) ** 2).sum(axis=1)).astype(np.int64)  # At most 15.
    x, y, z = (cells - cells.min(axis=0)).astype(np.int64).T
    keys = (((owner + np.int64(1)) << 15 | x) << 15 | y) << 12 | z
    order = np.argsort(keys << 4 | off)
    return order[np.diff(keys[order], prepend=-1) != 0]


def _lit(stage: Stage, spacing: float, lot: tuple[np.ndarray, np.ndarray]) -> Cloud:
    """Each point as seen from its more open side, moved to the outermost layer there: the glass, not its back."""
    points, face = lot
    normals = stage.tracer.normals[face]
    sides = [_openness(stage, points + sign * spacing * normals, sign * normals) for sign in (1, -1)]
    sides[1] *= ~stage.one_sided[face]
    normals = np.where((sides[0] >= sides[1])[:, None], normals, -normals)
    seen = np.maximum(*sides) > _HIDDEN
    outside, normals = (points + spacing * normals)[seen], normals[seen]
    hits = stage.tracer.cast(outside, -normals)
    points = outside - hits.distance[:, None].clip(0, spacing) * normals
    light = np.mean([stage.shade(points, normals, one) for one in SCATTER[::2]], axis=0) * stage.facing[hits.face] / 255
    cloud = Cloud(points, (stage.tracer.colors(hits) * light[:, None]).astype(np.uint8), hits.face)
    return cloud.part((hits.face >= 0) & (hits.distance < 1.1 * spacing))


def _openness(stage: Stage, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """How far one can see from each point, or zero if that is out of the house."""
    hits = stage.tracer.cast(points, directions)
    ahead = points + 2 * _HIDDEN * directions
    indoors = (hits.face >= 0) & (stage.depth_in_rooms(ahead).max(axis=1) > 0) & (ahead[:, 2] > 0)
    return np.where(indoors, hits.distance, 0)
