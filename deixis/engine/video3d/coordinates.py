"""Where in the scene each pixel, token and patch of a frame is. No torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from deixis.engine.errors import ModelError
from deixis.engine.scene import Box, Frame, Scene
from deixis.engine.scene.box import aligned
from deixis.engine.video3d.config import Config

_NEAR_ORIGIN = 3.0
"""Metres. The middle of an aligned ScanNet room is within this of its origin."""
_MARGIN = 0.012


class Grid(NamedTuple):
    """How a backbone cuts up its square picture."""

    side: int
    """In pixels."""
    patches: int
    tokens: int
    """Like `patches`, along one side."""
    step: int = 1
    """Coordinates are taken at one pixel in so many, each way."""


def picture_of(frame: Frame, side: int, crop: bool) -> Image.Image:
    """Squeezed into a square, or with `crop` cut to one."""
    if not crop:
        return frame.read_color().resize((side, side), Image.Resampling.BICUBIC)
    width, height, left, top = _cropping(frame, side)
    whole = frame.read_color().resize((width, height), Image.Resampling.BICUBIC)
    return whole.crop((left, top, left + side, top + side))


def back_projected(frame: Frame, rows: np.ndarray, columns: np.ndarray, empty_depth: bool) -> np.ndarray:
    """(..., 3): where those pixels of the depth image are. One with no reading is NaN, or else at the camera."""
    depth = frame.read_depth()[rows, columns]
    depth = depth if empty_depth else np.where(depth > 0, depth, np.nan)
    return frame.to_scene(frame.depth_camera.rays(columns, rows) * depth[..., None]).astype(np.float32)


def coordinate_map(frame: Frame, grid: Grid, config: Config) -> np.ndarray:
    """(side / step, side / step, 3), lying over `picture_of`."""
    samples, camera = np.arange(grid.step // 2, grid.side, grid.step), frame.depth_camera
    if config.crop:
        width, height, left, top = _cropping(frame, grid.side)
        rows, columns = (samples + top) * camera.height // height, (samples + left) * camera.width // width
        return back_projected(frame, rows[:, None], columns, config.empty_depth)
    rays = frame.color_camera.resized(grid.side, grid.side).rays(samples, samples[:, None])
    rows, columns, measured = camera.pixel_at(rays)
    return np.where(measured[..., None], back_projected(frame, rows, columns, config.empty_depth), np.nan)


def cells(maps: np.ndarray, count: int) -> np.ndarray:
    """(frames, count², pixels, 3): maps cut into count by count squares, without the edge that is left over."""
    size = maps.shape[1] // count
    squares = maps[:, : size * count, : size * count].reshape(len(maps), count, size, count, size, 3)
    return squares.swapaxes(2, 3).reshape(len(maps), count**2, size**2, 3)


def places(maps: np.ndarray, count: int, coordinates: str) -> np.ndarray:
    """(frames, count², points, 3): one point for each square, or two with min-max. NaN where it has no depth."""
    own = cells(maps, count)
    if coordinates == "min-max":
        return np.stack([np.fmin.reduce(own, axis=2), np.fmax.reduce(own, axis=2)], axis=2)
    if coordinates == "centre":
        size = maps.shape[1] // count
        return own[:, :, None, size // 2 * (size + 1)]
    known = np.isfinite(own).sum(axis=2, keepdims=True)
    return (np.nansum(own, axis=2, keepdims=True, dtype=np.float64) / np.where(known, known, np.nan)).astype(np.float32)


def inside(
    maps: np.ndarray, pictures: np.ndarray, boxes: Sequence[Box], grid: Grid, pooling: str
) -> tuple[np.ndarray, np.ndarray]:
    """(frames, boxes, squares): how much each patch counts for each box, or each token if those are pooled; and
    (frames, boxes, 4): the sum of the colours of its pixels, and their number. `pictures` are the maps' size.
    """
    count, margin = grid.tokens if pooling == "tokens" else grid.patches, _MARGIN * (pooling == "shares")
    points, colours = cells(maps, count), cells(pictures, count)
    low, high = (np.moveaxis(extreme.reduce(points, axis=2), -1, 0).copy() for extreme in (np.fmin, np.fmax))
    shares = np.zeros((len(maps), len(boxes), count**2), np.float32)
    sums = np.zeros((len(maps), len(boxes), 4), np.float32)
    for at, (box, bounds) in enumerate(zip(boxes, aligned(boxes)[..., None, None], strict=True)):
        reach = bounds[3:] / 2 + 2 * margin
        frames, squares = np.nonzero(((high >= bounds[:3] - reach) & (low <= bounds[:3] + reach)).all(axis=0))
        within = box.contains(points[frames, squares], margin)
        shares[frames, at, squares] = within.mean(axis=1)
        own = (within[:, None].astype(np.float32) @ colours[frames, squares])[:, 0]
        np.add.at(sums[:, at], frames, np.column_stack([own, within.sum(axis=1)]))
    least = 0.5 if pooling == "patches" else 182 / 729 - 1e-6
    return shares**2 if pooling == "shares" else (shares >= least).astype(np.float32), sums


def origin_for(scene: Scene, config: Config) -> np.ndarray:
    """The point that positions are encoded from, such that the whole scene is within the encoding's range."""
    (low, high), span = scene.extent, np.subtract(config.high, config.low)
    if config.encoding != "none" and (high - low > span).any():
        size, most = (" × ".join(f"{side:.0f}" for side in sides) for sides in (high - low, span))
        raise ModelError(f"The scene measures {size} m, and this Video-3D LLM can tell places apart within {most} m.")
    usual = np.append((low + high)[:2] / 2, low[2])
    origin = usual if config.centred or np.abs(usual).max() > _NEAR_ORIGIN else np.zeros(3)
    return np.minimum(np.maximum(origin, high - config.high), low - config.low)


def _cropping(frame: Frame, side: int) -> tuple[int, int, int, int]:
    """The size that makes the shorter edge `side` long, and the corner of the square in its middle."""
    camera = frame.depth_camera
    width, height = (edge * side // min(camera.width, camera.height) for edge in (camera.width, camera.height))
    return width, height, (width - side) // 2, (height - side) // 2
