"""A posed RGB-D frame. Its images stay on disk until they are asked for."""

import io
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.geometry import transform
from deixis.engine.scene.privacy import remove_image_metadata

MAX_PIXELS = 64_000_000
_NO_READING = 65535


class Raw(NamedTuple):
    """How to read an image that is only its pixels."""

    mode: str
    width: int
    height: int
    deflated: bool = False


class Blob(NamedTuple):
    """An encoded image: a whole file, a run of bytes within one, or bytes that are not in a file yet."""

    path: Path
    offset: int = 0
    size: int = -1
    data: bytes | None = None
    raw: Raw | None = None
    turns: int = 0
    """Quarters of a turn, anticlockwise, that it is given on decoding."""

    @classmethod
    def picture(cls, image: Image.Image, quality: int = 92) -> Self:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return cls(Path(), data=file.getvalue())

    @classmethod
    def depth(cls, metres: np.ndarray, effort: int = 1) -> Self:
        """In millimetres. What is too far away for that has no reading."""
        millimetres = np.rint(np.where(metres < 65, metres, 0) * 1000).astype(np.uint16)
        Image.fromarray(millimetres).save(file := io.BytesIO(), "PNG", compress_level=effort)
        return cls(Path(), data=file.getvalue())

    def read(self) -> bytes:
        if self.data is not None:
            return self.data
        with reading(self.path, "an image"), self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)

    def rotate(self, quarter_turns: int) -> Self:
        return self._replace(turns=(self.turns + quarter_turns) % 4)

    def encode_portable(self) -> bytes:
        """Return a PNG or a JPEG that needs no rotation and has no metadata."""
        if self.raw or self.turns:
            image = self.image()
            file = io.BytesIO()
            image.save(file, "JPEG", quality=95) if image.mode == "RGB" else image.save(file, "PNG", compress_level=1)
            return remove_image_metadata(file.getvalue())
        try:
            return remove_image_metadata(self.read())
        except ValueError:
            raise ScanError(f"{self.path} is not a PNG or JPEG image.") from None

    def image(self, at_least: tuple[int, int] | None = None) -> Image.Image:
        """Decode it. Given `at_least`, a JPEG may be decoded at a smaller size, down to that one."""
        data = self.read()
        with reading(self.path, "an image"):
            if self.raw:
                mode, width, height, deflated = self.raw
                data = zlib.decompressobj().decompress(data, 3 * width * height) if deflated else data
                image = Image.frombytes(mode, (width, height), data)
            else:
                image = self._opened(data)
                image.draft(None, at_least)
                image.load()
            return image.rotate(90 * self.turns, expand=True) if self.turns else image

    def _opened(self, data: bytes) -> Image.Image:
        try:
            image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])
        except Image.UnidentifiedImageError:
            raise ScanError(f"{self.path} is not a PNG or JPEG image.") from None
        if image.width * image.height > MAX_PIXELS:
            raise ScanError(f"{self.path} has more than {MAX_PIXELS:,} pixels.")
        return image


class Intrinsics(NamedTuple):
    """A pinhole camera, in pixels. The centre of the top-left pixel is (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    def resized(self, width: int, height: int) -> Self:
        """The same camera with an image of another size."""
        x, y = width / self.width, height / self.height
        return type(self)(self.fx * x, self.fy * y, (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5, width, height)

    def project(self, in_camera: np.ndarray) -> np.ndarray:
        """(..., 2) pixels of (..., 3) points. Those of points behind the camera mean nothing."""
        return in_camera[..., :2] / np.maximum(in_camera[..., 2:], 1e-6) * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """(..., 3) points at depth one behind the pixels."""
        x, y = np.broadcast_arrays((u - self.cx) / self.fx, (v - self.cy) / self.fy)
        return np.stack([x, y, np.ones_like(x)], axis=-1)

    def pixel_at(self, in_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point the nearest pixel's row and column, and whether the point is in view."""
        pixels = np.rint(self.project(in_camera))
        clipped = np.clip(pixels, 0, (self.width - 1, self.height - 1))
        in_view = (pixels == clipped).all(axis=-1) & (in_camera[..., 2] > 0)
        return clipped[..., 1].astype(np.intp), clipped[..., 0].astype(np.intp), in_view


@dataclass(frozen=True, eq=False)
class Frame:
    """Colour and depth taken from one pose. The two may differ in size and in field of view."""

    name: str
    scene_from_camera: np.ndarray
    color: Blob
    depth: Blob
    color_camera: Intrinsics
    depth_camera: Intrinsics
    depth_scale: float = 1000.0
    """Stored depth units in a metre."""

    def read_color(self) -> Image.Image:
        """The RGB picture."""
        return _of_size(self.color, self.color_camera).convert("RGB")

    def read_depth(self) -> np.ndarray:
        """(height, width) float32 metres along the optical axis; zero where there is no reading."""
        image = _of_size(self.depth, self.depth_camera)
        if image.mode != "I;16":
            raise ScanError(f"{self.depth.path} is not a 16-bit depth image.")
        raw = np.asarray(image)
        return (raw * (raw != _NO_READING)).astype(np.float32) / np.float32(self.depth_scale)

    def turned(self, quarters: int) -> Self:
        """The same view from a camera rolled so that its pictures turn anticlockwise."""
        if not quarters:
            return self
        color, depth = (blob.rotate(1) for blob in (self.color, self.depth))
        first, second = (
            Intrinsics(one.fy, one.fx, one.cy, one.width - 1 - one.cx, one.height, one.width)
            for one in (self.color_camera, self.depth_camera)
        )
        pose = self.scene_from_camera[:, [1, 0, 2, 3]] * (1, -1, 1, 1)
        once = replace(self, scene_from_camera=pose, color=color, depth=depth, color_camera=first, depth_camera=second)
        return once.turned(quarters - 1)

    def to_camera(self, points: np.ndarray) -> np.ndarray:
        """Scene points in this camera's coordinates."""
        return (points - self.scene_from_camera[:3, 3]) @ self.scene_from_camera[:3, :3]

    def to_scene(self, in_camera: np.ndarray) -> np.ndarray:
        """The inverse of `to_camera`."""
        return transform(self.scene_from_camera, in_camera)

    def surface(self) -> np.ndarray:
        """(n, 3) points in camera coordinates, about 4 mm apart for each metre of depth.

        Readings that float between a foreground and its background are left out.
        """
        step = max(1, round(self.depth_camera.fx / 260))
        depth = self.read_depth()[::step, ::step]
        padded = np.pad(depth, 1, mode="edge")
        limit = 0.04 * depth
        floating = np.zeros(depth.shape, bool)
        for before, after in ((padded[:-2, 1:-1], padded[2:, 1:-1]), (padded[1:-1, :-2], padded[1:-1, 2:])):
            floating |= (np.abs(before - depth) > limit) & (np.abs(after - depth) > limit)
        rows, columns = np.nonzero((depth > 0) & ~floating)
        rays = self.depth_camera.rays(columns.astype(np.float32) * step, rows.astype(np.float32) * step)
        return rays * depth[rows, columns, None]


def _of_size(blob: Blob, camera: Intrinsics) -> Image.Image:
    image = blob.image()
    if image.size != (camera.width, camera.height):
        raise ScanError(f"{blob.path} is {image.width}x{image.height}, not {camera.width}x{camera.height}.")
    return image
