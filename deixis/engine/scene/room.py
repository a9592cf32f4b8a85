"""A named part of a scene's floor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deixis.engine.scene.geometry import transform


@dataclass(frozen=True, eq=False)
class Room:
    id: int | str
    label: str
    outline: np.ndarray
    """(n, 3) corners of its floor, in order round it."""

    @property
    def signed_area(self) -> float:
        """Positive if the outline runs anticlockwise from above."""
        x, y = self.outline[:, :2].T
        return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2

    @property
    def corners(self) -> np.ndarray:
        """(k, 2): the corners that something can stand in, as opposed to those that jut into the room."""
        flat = self.outline[:, :2]
        (ax, ay), (bx, by) = (flat - np.roll(flat, 1, axis=0)).T, (np.roll(flat, -1, axis=0) - flat).T
        return flat[(ax * by - ay * bx) * np.sign(self.signed_area) > 1e-6]

    def depth(self, points: np.ndarray) -> np.ndarray:
        """How far inside the room each point is, seen from above; negative outside."""
        starts = self.outline[:, :2]
        sides, offsets = np.roll(starts, -1, axis=0) - starts, points[..., None, :2] - starts
        along = np.clip((offsets * sides).sum(axis=-1) / np.maximum((sides**2).sum(axis=-1), 1e-12), 0, 1)
        distance = np.linalg.norm(offsets - along[..., None] * sides, axis=-1).min(axis=-1)
        spans = (offsets[..., 1] >= 0) != (offsets[..., 1] >= sides[:, 1])
        leftward = (sides[:, 0] * offsets[..., 1] - sides[:, 1] * offsets[..., 0]) * sides[:, 1] > 0
        return np.where((spans & leftward).sum(axis=-1) % 2, distance, -distance)

    def transformed(self, target_from_source: np.ndarray) -> Self:
        return replace(self, outline=transform(target_from_source, self.outline))
