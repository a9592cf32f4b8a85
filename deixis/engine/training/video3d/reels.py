"""A scene as training needs it. With a frozen vision tower, its frames are encoded once for every run."""

from dataclasses import replace
from random import Random
from typing import NamedTuple

import msgspec
import numpy as np

from deixis.engine import cache, runtime
from deixis.engine.errors import ScanError
from deixis.engine.progress import silent
from deixis.engine.scene import Scene
from deixis.engine.scene.rendering import with_views
from deixis.engine.scene.selection import Coverage, Sampling
from deixis.engine.training.corpus import Corpus
from deixis.engine.training.recipe import VideoRecipe
from deixis.engine.training.video3d.rehearsal import rehearsed
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.config import Config
from deixis.engine.video3d.coordinates import origin_for
from deixis.engine.video3d.footage import Footage
from deixis.engine.video3d.objects import Glimpses

_REVISION = 1
_KEPT_BYTES = 3 * 2**30


class Reel(NamedTuple):
    """Arrays have a row for each frame."""

    scene: Scene
    """Only its objects and rooms."""
    origin: np.ndarray
    places: np.ndarray
    video: np.ndarray
    """Tokens, or pictures if the vision tower learns."""
    glimpses: Glimpses
    """Without features, in that case."""
    weights: np.ndarray
    """Each patch's for each object, in that case alone."""
    rehearsal: list[tuple[str, str]]


class Reels:
    def __init__(self, recipe: VideoRecipe, config: Config, backbone: Backbone) -> None:
        self._recipe, self._config, self._backbone = recipe, config, backbone
        self._kept: dict[tuple[Corpus, str], Reel] = {}
        self._bytes = 0

    def get(self, corpus: Corpus, name: str) -> Reel:
        if not (reel := self._kept.get((corpus, name))):
            reel = self._made(corpus.scene(name))
            if self._bytes < _KEPT_BYTES:
                self._kept[corpus, name] = reel
                self._bytes += reel.video.nbytes + reel.glimpses.features.nbytes + reel.weights.nbytes
        return reel

    def _made(self, scene: Scene) -> Reel:
        recipe, config, backbone, boxes = self._recipe, self._config, self._backbone, scene.objects or ()
        if not (boxes and len(scene.points)):
            raise ScanError(f"Video-3D LLM trains on scans with true objects, and {scene.name} is not one.")
        scene = with_views(scene, silent)
        frames = Coverage.of(scene).select(Sampling(recipe.frames, uniform=recipe.uniform)).order
        footage, nothing = Footage(scene, frames, backbone, config, silent), np.zeros((len(frames), 0), np.float32)
        bare = Scene(scene.name, objects=tuple(replace(box, mask=None) for box in boxes), rooms=scene.rooms)
        origin = origin_for(scene, config)
        if config.tune_vision:
            weights, colours = footage.inside(boxes)
            seen = Glimpses(np.zeros((*weights.shape[:2], 0)), weights.sum(axis=2), colours)
            return Reel(bare, origin, footage.places, np.array(footage.pictures), seen, weights, [])

        def encoded() -> cache.Arrays:
            seen = footage.glimpses(boxes)
            means = (seen.features / np.maximum(seen.weights, 1e-6)[..., None]).astype(np.float16)
            tokens = runtime.to_numpy(footage.tokens).astype(np.float16)
            return {"places": footage.places, "tokens": tokens, **seen._asdict(), "features": means}

        def answered() -> cache.Arrays:
            pairs = rehearsed(backbone, own["tokens"], boxes, recipe.rehearsal, Random(scene.name))
            return {"pairs": np.frombuffer(msgspec.json.encode(pairs), np.uint8)}

        key = _REVISION, scene.key, backbone.key, frames, [box.to_json() for box in boxes], config.crop
        own = cache.arrays(cache.entry("reel", *key, config.empty_depth, config.coordinates, config.pooling), encoded)
        said = cache.arrays(cache.entry("rehearsal", *key, recipe.rehearsal), answered)["pairs"].tobytes()
        seen = Glimpses(own["features"] * own["weights"][..., None], own["weights"], own["colours"])
        return Reel(bare, origin, own["places"], own["tokens"], seen, nothing, msgspec.json.decode(said))
