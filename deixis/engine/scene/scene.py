"""What every reader returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from deixis.engine.scene.box import Box
from deixis.engine.scene.frame import Frame
from deixis.engine.scene.geometry import robust_bounds, transform, unit
from deixis.engine.scene.room import Room

MAX_POINTS = 100_000_000
MAX_FRAMES = 200_000
_CHUNK = 1_000_000


@dataclass(frozen=True, eq=False)
class Scene:
    """A cloud, the frames that saw it and any objects that came with it. Each of the three may be empty."""

    name: str
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    """(n, 3) float32. Once opened they are in random order, so any prefix is an even sample."""
    colors: np.ndarray | None = None
    """(n, 3) uint8."""
    frames: tuple[Frame, ...] = ()
    objects: tuple[Box, ...] | None = None
    """The objects that the source gives, or None if they are for the engine to find."""
    instances: np.ndarray | None = None
    """(n,) int16: each point's position among `objects`, or -1, where the source knows it exactly."""
    rooms: tuple[Room, ...] = ()
    scene_from_source: np.ndarray = field(default_factory=lambda: np.eye(4))
    levelled: bool = False
    up: np.ndarray | None = None
    """Until it is levelled, the way that its format has up. That is sure for frames, and only usual for a cloud."""
    rendered: bool = False
    """Whether the frames were drawn from the points."""
    skipped_frames: int = 0
    notes: tuple[str, ...] = ()
    """What was assumed or left out in reading, as sentences for the user."""
    declared_unit: float | None = None
    """Metres per unit of the source, if the file declares it. It is only set until the scene is scaled to metres."""
    key_assignment: tuple[str, str] | None = field(default=None, repr=False)
    """From `assign_key`: the key, and a digest of a sample of the content that it was assigned to."""

    @cached_property
    def key(self) -> str:
        """Identifies the points and frames in the cache: the assigned key, or else a digest of the content."""
        from deixis.engine.scene.fingerprint import digest_content, digest_sample

        if self.key_assignment is None:
            return digest_content(self)
        key, assigned_digest = self.key_assignment
        current_digest = digest_sample(self)
        return key if current_digest == assigned_digest else f"{key}-{current_digest}"

    def assign_key(self, key: str) -> Self:
        """Return the scene with this `key`. A copy with other points or frames gets a different one."""
        from deixis.engine.scene.fingerprint import digest_sample

        return replace(self, key_assignment=(key, digest_sample(self)))

    @cached_property
    def source_from_scene(self) -> np.ndarray:
        return np.linalg.inv(self.scene_from_source)

    @cached_property
    def extent(self) -> np.ndarray:
        """(2, 3) bounds of the bulk of the scene, for framing it."""
        return robust_bounds(self.points) if len(self.points) else robust_bounds(self._corners(), tail=0)

    def moved(self, new_from_old: np.ndarray) -> Self:
        """The same scene in other coordinates. Its depth images are in metres whatever the scale."""
        scale = np.linalg.norm(new_from_old[:3, 0])
        unscaled = np.array([1 / scale] * 3 + [1]) if abs(scale - 1) > 0.05 else 1
        points = np.empty_like(self.points)
        for start in range(0, len(points), _CHUNK):
            points[start : start + _CHUNK] = transform(new_from_old, self.points[start : start + _CHUNK])
        return replace(
            self,
            points=points,
            frames=tuple(
                replace(f, scene_from_camera=new_from_old @ f.scene_from_camera * unscaled) for f in self.frames
            ),
            objects=self.objects and tuple(box.transformed(new_from_old) for box in self.objects),
            rooms=tuple(room.transformed(new_from_old) for room in self.rooms),
            scene_from_source=new_from_old @ self.scene_from_source,
        )

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def summary(self) -> dict[str, Any]:
        """What was read, in the source's coordinates."""
        points = self.points if len(self.points) else self._corners()
        chunks = (transform(self.source_from_scene, points[at : at + _CHUNK]) for at in range(0, len(points), _CHUNK))
        extremes = np.concatenate([[chunk.min(axis=0), chunk.max(axis=0)] for chunk in chunks])
        return {
            "points": len(self.points),
            "frames": len(self.frames),
            "skipped_frames": self.skipped_frames,
            "bounds": [extremes.min(axis=0).round(6).tolist(), extremes.max(axis=0).round(6).tolist()],
            "up": (unit(self.source_from_scene[:3, 2]).round(6) + 0.0).tolist(),
            "mean_color": None if self.colors is None else self.colors.mean(axis=0).round(2).tolist(),
            "notes": list(self.notes),
        }

    def _corners(self) -> np.ndarray:
        return np.concatenate([box.corners for box in self.objects]) if self.objects else np.zeros((1, 3))
