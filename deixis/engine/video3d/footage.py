"""Some of a scene's frames, as a backbone sees them. Each frame is encoded once, whichever model asks."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from deixis.engine import cache, runtime
from deixis.engine.progress import Progress, Report, track
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.parallel import each
from deixis.engine.video3d import coordinates
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.config import Config
from deixis.engine.video3d.objects import Glimpses

_REVISION = 1
_FRAMES_A_STEP = 4
"""A prefix is built in steps, so that it can report progress and be cancelled. A GPU takes all frames in one."""
_ENCODER_BATCH_SIZE = 8
_GEOMETRY_CHUNK_SIZE = 4


@torch.inference_mode()
def patches_of(picture: Image.Image, backbone: Backbone) -> np.ndarray:
    """(patches, features), in half precision."""
    return backbone.patches(runtime.pixels([picture], (backbone.grid.side,) * 2))[0].half().cpu().numpy()


def frame_patches(scene: Scene, frame: int, backbone: Backbone, crop: bool = False) -> np.ndarray:
    def compute() -> cache.Arrays:
        return {"patches": patches_of(coordinates.picture_of(scene.frames[frame], backbone.grid.side, crop), backbone)}

    entry = cache.entry("patches", _REVISION, scene.key, backbone.key, frame, *["cropped"] * crop)
    return cache.arrays(entry, compute)["patches"]


@torch.inference_mode()
def tokens_of(patches: np.ndarray | Tensor, backbone: Backbone) -> Tensor:
    """(frames, tokens, width)."""
    return backbone.tokens(torch.as_tensor(patches, device=backbone.device))


@torch.inference_mode()
def prefix_of(tokens: Tensor, backbone: Backbone, report: Report) -> Tensor:
    """Keys and values for the opening and those frames' tokens."""
    opening = backbone.embed(backbone.markup(backbone.OPENING))
    if backbone.device.type == "cuda" and len(tokens):
        return backbone.prefill(torch.cat([opening, backbone.framed(tokens)]))
    prefix = backbone.prefill(opening)
    for start in range(0, len(tokens), _FRAMES_A_STEP):
        report(Progress("Reading the scene", start, len(tokens)))
        prefix = backbone.prefill(backbone.framed(tokens[start : start + _FRAMES_A_STEP]), prefix)
    return prefix


def kept_prefix(entry: Path, tokens: Callable[[], Tensor], backbone: Backbone, report: Report) -> Tensor:
    """From the cache if it is there. A GPU computes one faster than a disk gives it back."""
    if backbone.device.type == "cuda":
        return prefix_of(tokens(), backbone, report)
    stored = cache.arrays(entry, lambda: {"prefix": runtime.to_numpy(prefix_of(tokens(), backbone, report))})
    return torch.from_numpy(stored["prefix"]).to(backbone.device, backbone.dtype)


class Footage:
    """Positions are in the scene's coordinates."""

    def __init__(self, scene: Scene, frames: Sequence[int], backbone: Backbone, config: Config, report: Report) -> None:
        self.frames = sorted(frames)
        self._scene, self._backbone, self._config, self._report = scene, backbone, config, report

    @cached_property
    @torch.inference_mode()
    def patches(self) -> Tensor:
        """(frames, patches, features), on the device. A GPU encodes frames faster than the cache reads them."""
        backbone = self._backbone
        if backbone.device.type == "cuda":
            batches = list(itertools.batched(self.pictures, _ENCODER_BATCH_SIZE, strict=False))
            size = (backbone.grid.side,) * 2
            batches_in_progress = track(batches, "Encoding frames", self._report)
            return torch.cat([backbone.patches(runtime.pixels(images, size)) for images in batches_in_progress])
        encode = partial(frame_patches, self._scene, backbone=backbone, crop=self._config.crop)
        patches = np.stack(runtime.in_lanes(encode, self.frames, "Encoding frames", self._report))
        return torch.from_numpy(patches).to(backbone.device)

    @cached_property
    def tokens(self) -> Tensor:
        return tokens_of(self.patches, self._backbone)

    @cached_property
    def pooled(self) -> Tensor:
        """(frames, squares, features): what objects' features are the means of."""
        return self.tokens if self._config.pooling == "tokens" else self.patches

    @cached_property
    def pictures(self) -> list[Image.Image]:
        side, crop = self._backbone.grid.side, self._config.crop
        return list(each(lambda at: coordinates.picture_of(self._scene.frames[at], side, crop), self.frames))

    @cached_property
    def maps(self) -> np.ndarray:
        frames, grid = [self._scene.frames[at] for at in self.frames], self._backbone.grid
        return np.stack(list(each(lambda frame: coordinates.coordinate_map(frame, grid, self._config), frames)))

    @cached_property
    def places(self) -> np.ndarray:
        """(frames, tokens, points, 3)."""
        token_count = self._backbone.grid.tokens
        chunks = self._map_chunks(
            lambda rows: coordinates.places(self.maps[rows], token_count, self._config.coordinates)
        )
        return np.concatenate(list(chunks))

    def inside(self, boxes: Sequence[Box]) -> tuple[np.ndarray, np.ndarray]:
        """As `coordinates.inside`."""
        grid = self._backbone.grid
        images = self.pictures

        def measure_chunk(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            reduced_images = np.stack([np.asarray(image.reduce(grid.step)) for image in images[rows]])
            return coordinates.inside(self.maps[rows], reduced_images, boxes, grid, self._config.pooling)

        weights, colors = zip(*self._map_chunks(measure_chunk), strict=True)
        return np.concatenate(weights), np.concatenate(colors)

    def glimpses(self, boxes: Sequence[Box]) -> Glimpses:
        weights, colors = self.inside(boxes)
        pairs = zip(torch.from_numpy(weights).to(self.pooled.device), self.pooled, strict=True)
        sums = torch.stack([frame_weights @ features.float() for frame_weights, features in pairs])
        return Glimpses(runtime.to_numpy(sums), weights.sum(axis=2), colors)

    def _map_chunks[R](self, function: Callable[[slice], R]) -> Iterator[R]:
        """`function` of each chunk of rows of `maps`, in parallel."""
        starts = range(0, len(self.maps), _GEOMETRY_CHUNK_SIZE)
        return each(function, [slice(start, start + _GEOMETRY_CHUNK_SIZE) for start in starts])
