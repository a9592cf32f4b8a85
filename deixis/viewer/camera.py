"""Where the scene is seen from. Immutable, so the drawing thread can share it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deixis.engine.scene import Frame, Intrinsics
from deixis.engine.scene.geometry import looking

FIELD_OF_VIEW = np.radians(45)
_MAX_PITCH = np.radians(89.9)


@dataclass(frozen=True, eq=False)
class Camera:
    """A turntable camera that looks at `target` from `distance` away, or one held at a frame's pose."""

    target: np.ndarray
    distance: float
    yaw: float = np.radians(60)
    pitch: float = np.radians(-50)
    through: Frame | None = None

    @property
    def pose(self) -> np.ndarray:
        """`scene_from_camera`."""
        if self.through:
            return self.through.scene_from_camera
        pose = looking(self.target, self.yaw, self.pitch)
        pose[:3, 3] -= self.distance * pose[:3, 2]
        return pose

    def intrinsics(self, width: int, height: int) -> Intrinsics:
        """The lens for a view of that size. A frame's picture is fitted whole and centred."""
        if self.through:
            lens = self.through.color_camera
            zoom = min(width / lens.width, height / lens.height)
            cx = (lens.cx + 0.5 - lens.width / 2) * zoom + width / 2
            cy = (lens.cy + 0.5 - lens.height / 2) * zoom + height / 2
            return Intrinsics(lens.fx * zoom, lens.fy * zoom, cx, cy, width, height)
        focal = min(width, height) / 2 / np.tan(FIELD_OF_VIEW / 2)
        return Intrinsics(focal, focal, width / 2, height / 2, width, height)

    def looking_through(self, frame: Frame) -> Self:
        """Held at the frame's pose; moving it lets go from there."""
        eye, forward = frame.scene_from_camera[:3, 3], frame.scene_from_camera[:3, 2]
        yaw, pitch = np.arctan2(forward[1], forward[0]), np.arcsin(np.clip(forward[2], -1, 1))
        return type(self)(eye + 2 * forward, 2.0, float(yaw), float(pitch), frame)

    def turned_to(self, yaw: float, pitch: float) -> Self:
        return replace(self, yaw=yaw, pitch=float(np.clip(pitch, -_MAX_PITCH, _MAX_PITCH)), through=None)

    def panned(self, right: float, down: float) -> Self:
        """The scene dragged by fractions of the view's shorter side."""
        shift = self.pose[:3, :2] @ (right, down) * 2 * self.distance * np.tan(FIELD_OF_VIEW / 2)
        return replace(self, target=self.target - shift, through=None)

    def zoomed(self, factor: float) -> Self:
        return replace(self, distance=float(np.clip(self.distance * factor, 0.02, 1e5)), through=None)

    def framing(self, corners: np.ndarray, width: int, height: int, fill: float = 0.95) -> Self:
        """Moved, without turning, until the (n, 3) points take up `fill` of a view of that size."""
        free = replace(self, through=None)
        axes, lens = free.pose[:3, :3], free.intrinsics(width, height)
        local, slope = corners @ axes, fill * np.array([width, height]) / 2 / lens.fx
        # The four planes of the view's pyramid, each pushed in until it touches a point.
        low, high = (local[:, :2] + slope * local[:, 2:]).min(axis=0), (local[:, :2] - slope * local[:, 2:]).max(axis=0)
        eye_depth, depth = ((low - high) / (2 * slope)).min(), (local[:, 2].min() + local[:, 2].max()) / 2
        return replace(free, target=axes @ [*(low + high) / 2, depth], distance=max(float(depth - eye_depth), 0.05))
