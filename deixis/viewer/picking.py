"""What is under the cursor."""

from collections.abc import Sequence

import numpy as np

from deixis.engine.scene import Box, Intrinsics
from deixis.viewer.view import View

_REACHES = (3, 6, 12)
"""In pixels. The wider ones let a click in the gap between points still hit."""
_POINTS = 400_000


def pick_point(view: View, lens: Intrinsics, x: float, y: float) -> int | None:
    """The position in the cloud of the frontmost point at a pixel."""
    points, pose = view.cloud.points[:_POINTS], view.camera.pose.astype(np.float32)
    right, down, depth = pose[:3, :3].T @ (points - pose[:3, 3]).T
    visible = np.flatnonzero((depth > 0.05) & (points[:, 2] <= view.ceiling))
    depth = depth[visible]
    off = np.hypot(right[visible] / depth * lens.fx + (lens.cx - x), down[visible] / depth * lens.fy + (lens.cy - y))
    # Up close, a point covers more than a few pixels.
    off -= 0.5 * view.cloud.spacing * np.sqrt(len(view.cloud.points) / max(len(points), 1)) * lens.fx / depth
    for reach in _REACHES:
        near = np.flatnonzero(off < reach)
        if len(near):
            front = near[depth[near] < depth[near].min() * 1.01 + 0.03]
            return int(visible[front[off[front].argmin()]])
    return None


def pick_box(boxes: Sequence[Box], view: View, lens: Intrinsics, x: float, y: float) -> int | None:
    """The position among `boxes` of the object at a pixel."""
    point = pick_point(view, lens, x, y)
    if point is None:
        return None if len(view.cloud.points) else _on_ray(boxes, view.camera.pose, lens.rays(np.array(x), np.array(y)))
    if view.owners is not None and view.owners[point] >= 0:
        return int(view.owners[point])
    # Masks have holes, so take the smallest box round the point; but the floor belongs to no chair standing on it.
    position = view.cloud.points[point]
    around = [at for at, box in enumerate(boxes) if box.contains(position, margin=0.01)]
    return min(around, key=lambda at: boxes[at].volume) if around and abs(position[2]) > 0.06 else None


def _on_ray(boxes: Sequence[Box], pose: np.ndarray, ray: np.ndarray) -> int | None:
    """The smallest box that a ray passes through: in a scene of boxes alone, a large one must not hide the rest."""
    hit = []
    for at, box in enumerate(boxes):
        origin, direction = (pose[:3, 3] - box.center) @ box.rotation, pose[:3, :3] @ ray @ box.rotation
        slabs = (np.array([[-0.5], [0.5]]) * (box.size + 0.02) - origin) / np.where(direction == 0, 1e-12, direction)
        if max(slabs.min(axis=0).max(), 0) <= slabs.max(axis=0).min():
            hit.append(at)
    return min(hit, key=lambda at: boxes[at].volume, default=None)
