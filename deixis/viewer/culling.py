"""Finding the one point that can show in each pixel.

Software OpenGL takes ten times as long to reject a hidden point as numpy does, and of ten million points nearly all
are hidden. Drawing only the nearest in each pixel gives the same picture, as a farther one is never drawn larger.
"""

import numpy as np

from deixis.viewer.view import View

_CHUNK = 65536
"""Small enough for a chunk's arrays to stay in the processor's cache."""
_EMPTY = np.iinfo(np.int64).max


class Culler:
    """A depth buffer that remembers which point is in each pixel."""

    def __init__(self, view: View) -> None:
        self._view = view
        width, height = view.size
        lens = view.camera.intrinsics(width, height)
        matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
        self._pixel_from_scene = (matrix @ np.linalg.inv(view.camera.pose)[:3]).astype(np.float32)
        self._nearest = np.full(width * height + 1, _EMPTY)  # The last entry takes all that is out of view.

    def add(self, first: int, last: int) -> None:
        """Consider a run of the cloud's points."""
        (width, height), near = self._view.size, np.float32(self._view.depth_range[0])
        for start in range(first, last, _CHUNK):
            points = self._view.cloud.points[start : min(start + _CHUNK, last)]
            x, y, depth = self._pixel_from_scene[:, :3] @ points.T + self._pixel_from_scene[:, 3:]
            shown = (depth > near) & (points[:, 2] <= self._view.ceiling)
            scale = 1 / np.maximum(depth, near)
            x, y = np.clip(x * scale, -1, width), np.clip(y * scale, -1, height)
            shown &= (x >= 0) & (x < width) & (y >= 0) & (y < height)
            pixel = np.where(shown, y.astype(np.int32) * width + x.astype(np.int32), width * height)
            # Positive floats sort as their bits do, so the least key is the nearest point's.
            keys = depth.view(np.int32).astype(np.int64) << 32 | np.arange(start, start + len(points))
            np.minimum.at(self._nearest, pixel, keys)

    def survivors(self) -> np.ndarray:
        """The positions in the cloud of the points that are nearest in their pixel."""
        keys = self._nearest[:-1]
        return keys[keys != _EMPTY].astype(np.uint32)
