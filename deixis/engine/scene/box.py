"""An object: an oriented box with a name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from deixis.engine.scene.geometry import about_z, lookup, neighbourhood, transform, voxel_keys

MASK_VOXEL = 0.03
"""The spacing of `Box.mask`, in metres."""

_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])
"""The twelve edges, as pairs of rows of `Box.corners`."""


@dataclass(frozen=True, eq=False)
class Box:
    """An object, or a guess at one."""

    center: np.ndarray
    size: np.ndarray
    """Full lengths along the box's own axes."""
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    """3x3; its columns are the box's axes."""
    id: int | str = 0
    label: str = "object"
    score: float = 1.0
    color: tuple[int, int, int] | None = None
    mask: np.ndarray | None = field(default=None, repr=False)
    """(n, 3) positions on the object's surface, where it is known which of the box's points are the object's."""
    front: np.ndarray | None = None
    """The direction that it faces."""
    room: int | str | None = None
    shape: str | None = None
    """A word for its outline, such as `round`."""

    @classmethod
    def around(cls, points: np.ndarray, tail: float = 0.0) -> Self:
        """The upright box with the smallest footprint, leaving out a fraction `tail` of the points at each face."""
        angles = np.radians(np.arange(-45, 45, 3))
        sample = points[:: max(1, len(points) // 1500), :2]
        directions = np.concatenate([angles, angles + np.pi / 2])
        low, high = np.quantile(sample @ [np.cos(directions), np.sin(directions)], [tail, 1 - tail], axis=0)
        areas = (high - low + 0.02).reshape(2, -1).prod(axis=0)
        # Round things have no best angle: square them with the walls.
        rotation = about_z(angles[np.argmin(areas * (1 + 0.05 * np.abs(np.sin(2 * angles))))])
        low, high = np.quantile(points @ rotation, [tail, 1 - tail], axis=0)
        return cls(rotation @ (low + high) / 2, np.maximum(high - low, 0.02), rotation)

    @classmethod
    def of_mask(cls, mask: np.ndarray, score: float, label: str = "object") -> Self:
        """The object that a mask outlines. Its box leaves out the mask's few outermost points, which are noise."""
        return replace(cls.around(mask, tail=0.01), label=label, score=score, mask=mask)

    @property
    def volume(self) -> float:
        return float(self.size.prod())

    @property
    def corners(self) -> np.ndarray:
        """(8, 3)."""
        return (_CORNERS * self.size) @ self.rotation.T + self.center

    def distance(self, points: np.ndarray) -> np.ndarray:
        """How far each point is from the box; zero inside it."""
        outside = np.abs((points - self.center) @ self.rotation) - self.size / 2
        return np.linalg.norm(np.maximum(outside, 0), axis=-1)

    def contains(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Which points are within the box grown by `margin` on every side."""
        return (np.abs((points - self.center) @ self.rotation) <= self.size / 2 + margin).all(axis=-1)

    def surface(self, spacing: float, most: int = 200) -> np.ndarray:
        """Points on a grid over the six faces, at most `most` along an edge."""
        axes = [np.linspace(-0.5, 0.5, int(np.clip(side / spacing, 1, most - 1)) + 1) for side in self.size]
        faces = [np.meshgrid(*axes[:at], np.array([-0.5, 0.5]), *axes[at + 1 :]) for at in range(3)]
        local = np.concatenate([np.stack(face, axis=-1).reshape(-1, 3) for face in faces])
        return (local * self.size) @ self.rotation.T + self.center

    def refitted(self, points: np.ndarray, least: float = 0.0) -> Self:
        """Turned as it is, but just holding the points, with no side shorter than `least`."""
        local = points @ self.rotation
        center = self.rotation @ (local.min(axis=0) + local.max(axis=0)) / 2
        return replace(self, center=center, size=np.maximum(np.ptp(local, axis=0), least))

    def transformed(self, target_from_source: np.ndarray) -> Self:
        """The same box after a rotation, translation and uniform scale."""
        scale = np.linalg.norm(target_from_source[:3, 0])
        return replace(
            self,
            center=transform(target_from_source, self.center),
            size=self.size * scale,
            rotation=target_from_source[:3, :3] @ self.rotation / scale,
            mask=None if self.mask is None else transform(target_from_source, self.mask),
            front=None if self.front is None else target_from_source[:3, :3] @ self.front / scale,
        )

    def to_json(self) -> dict[str, Any]:
        """The box as the command line prints it."""
        shape = {name: getattr(self, name).round(6).tolist() for name in ("center", "size", "rotation")}
        known = {"room": self.room, "front": None if self.front is None else self.front.round(6).tolist()}
        extras = {name: value for name, value in known.items() if value is not None}
        return {"id": self.id, "label": self.label, "score": round(self.score, 4), **shape, **extras}


def aligned(boxes: Sequence[Box]) -> np.ndarray:
    """(n, 6): the centres and sizes of the boxes' axis-aligned bounds, which are what benchmarks compare."""
    rotations = np.abs(np.reshape([box.rotation for box in boxes], (-1, 3, 3)))
    sizes = rotations @ np.reshape([box.size for box in boxes], (-1, 3, 1))
    return np.hstack([np.reshape([box.center for box in boxes], (-1, 3)), sizes[..., 0]])


def iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The intersection over union of (..., 6) bounds. The benchmarks' 1e-8 makes an overlap of just 0.5 a miss."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    a_size, b_size = a[..., 3:], b[..., 3:]
    sides = np.minimum((a_size + b_size) / 2 - np.abs(a[..., :3] - b[..., :3]), np.minimum(a_size, b_size))
    shared = np.maximum(sides, 0).prod(axis=-1)
    return shared / (a_size.prod(axis=-1) + b_size.prod(axis=-1) - shared + 1e-8)


def owners(points: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """For each point, the position among `boxes` of the smallest object that it belongs to, or -1."""
    owner = np.full(len(points), -1, np.int32)
    keys, cell = np.unique(voxel_keys(points, MASK_VOXEL), return_inverse=True)
    cell_owner = np.full(len(keys) + 1, -1, np.int32)  # The spare last entry takes the voxels that hold no point.
    largest_first = sorted(enumerate(boxes), key=lambda pair: -pair[1].volume)
    masks = [(index, voxel_keys(box.mask, MASK_VOXEL)) for index, box in largest_first if box.mask is not None]
    for index, mask in masks:
        cell_owner[lookup(keys, neighbourhood(mask))] = index
    for index, mask in masks:
        cell_owner[lookup(keys, mask)] = index
    owner[:] = cell_owner[cell]
    for index, box in largest_first:
        if box.mask is None:
            owner[box.contains(points, margin=0.01)] = index
    return owner
