"""Finding the colour camera of a scan that gives only the depth camera.

Raw Kinect-style recordings have a colour camera with a wider view than the depth camera's, and nothing in their
files says so. Read as if the two were one, a mug near the picture's edge gets the table's depth. Depth edges are
nearly always colour edges, so we look for the zoom and shift that lay the first on the second.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL import ImageFilter

from deixis.engine.errors import ScanError
from deixis.engine.scene.frame import Frame
from deixis.engine.scene.scene import Scene

_FRAMES = 8
_EDGES_A_FRAME = 400
_WIDTH = 320
_MIN_GAIN = 1.35
"""How much better than no correction the fit must be for us to believe it."""
_MIN_INVERSION_GAIN = 1.6
_MIN_INVERSION_EDGES = 200
_ZOOMS = np.linspace((0.86, 0, 0), (1.14, 0, 0), 15)

_Edges = tuple[np.ndarray, np.ndarray]
"""(n, 2) depth edges in pixels from the picture's centre, and the picture's edge strength."""


def register_color(scene: Scene) -> Scene:
    """The scene with its colour cameras corrected, if they clearly need it."""
    samples = _sample_edges(scene.frames)
    edge_count = sum(len(edges) for edges, _ in samples)
    if edge_count < _MIN_INVERSION_EDGES:
        return scene
    inverted_samples = [(edges, strength[::-1, ::-1]) for edges, strength in samples]
    if _measure_alignment(inverted_samples) > _MIN_INVERSION_GAIN * _measure_alignment(samples):
        frames = tuple(replace(frame, color=frame.color.rotate(2)) for frame in scene.frames)
        scene = replace(scene, frames=frames).noting("The colour images were turned by 180° to match the depth.")
        samples = inverted_samples
    if edge_count < 2 * _EDGES_A_FRAME:
        return scene
    best = unchanged = np.array([1.0, 0, 0])
    for step, reach in (((0.02, 2, 2), (7, 4, 4)), ((0.005, 0.5, 0.5), (3, 3, 3))):
        candidates = best + (np.indices([2 * r + 1 for r in reach]).reshape(3, -1).T - reach) * step
        best = candidates[np.argmax(_fit(samples, candidates))]
    before, after = _fit(samples, np.stack([unchanged, best]))
    zoom, shift_x, shift_y = best.tolist()
    if after < _MIN_GAIN * before or abs(zoom - 1) < 0.03:
        return scene

    def corrected(frame: Frame) -> Frame:
        old, scale = frame.color_camera, frame.color_camera.width / _WIDTH
        new = old._replace(fx=old.fx * zoom, fy=old.fy * zoom, cx=old.cx + shift_x * scale, cy=old.cy + shift_y * scale)
        return replace(frame, color_camera=new)

    scene = replace(scene, frames=tuple(map(corrected, scene.frames)))
    focal = scene.frames[0].color_camera.fx
    return scene.noting(f"Colour was not registered to depth; its focal length was estimated at {focal:.0f} pixels.")


def choose_aligned_frames(first: Sequence[Frame], second: Sequence[Frame]) -> Sequence[Frame] | None:
    """Return the frames whose depth edges lie on their colour edges clearly more often, if either do."""
    first_score, second_score = (_measure_alignment(_sample_edges(frames)) for frames in (first, second))
    if first_score > _MIN_GAIN * second_score:
        return first
    return second if second_score > _MIN_GAIN * first_score else None


def _measure_alignment(samples: list[_Edges]) -> float:
    """Return the best fit of `samples` over `_ZOOMS`, as colour may not be registered to depth yet."""
    return float(_fit(samples, _ZOOMS).max())


def _sample_edges(frames: Sequence[Frame]) -> list[_Edges]:
    samples = []
    for frame in frames[:: max(1, len(frames) // _FRAMES)][:_FRAMES]:
        with suppress(ScanError):  # Fusion counts the bad frames.
            samples.append(_edges(frame))
    return samples


def _edges(frame: Frame) -> _Edges:
    camera = frame.color_camera.resized(_WIDTH, round(_WIDTH * frame.color_camera.height / frame.color_camera.width))
    picture = frame.read_color().resize((camera.width, camera.height)).filter(ImageFilter.GaussianBlur(1))
    pixels = np.asarray(picture, np.float32)
    strength = np.sqrt(np.abs(np.gradient(pixels, axis=0)).sum(-1) + np.abs(np.gradient(pixels, axis=1)).sum(-1))

    depth = frame.read_depth()[::2, ::2]
    here, right, below = depth[:-1, :-1], depth[:-1, 1:], depth[1:, :-1]
    nearest = np.minimum(here, np.minimum(right, below))
    rows, columns = np.nonzero((nearest > 0) & (np.maximum(here, np.maximum(right, below)) > 1.05 * nearest))
    chosen = slice(None, None, max(1, len(rows) // _EDGES_A_FRAME))
    edges = camera.project(frame.depth_camera.rays(2 * columns[chosen] + 1, 2 * rows[chosen] + 1))
    return edges - (camera.width / 2, camera.height / 2), np.maximum(strength - strength.mean(), 0)


def _fit(samples: list[_Edges], candidates: np.ndarray) -> np.ndarray:
    """The colour edge strength under the depth edges, for each (zoom, shift x, shift y)."""
    zoom, shift_x, shift_y = candidates.astype(np.float32).T[..., None]
    total = np.zeros(len(candidates))
    for edges, strength in samples:
        (x, y), (height, width) = edges.astype(np.float32).T, strength.shape
        columns = np.clip(x * zoom + (shift_x + width / 2 + 0.5), 0, width - 1).astype(np.int32)
        rows = np.clip(y * zoom + (shift_y + height / 2 + 0.5), 0, height - 1).astype(np.int32)
        total += strength.take(rows * width + columns).sum(axis=1)
    return total
