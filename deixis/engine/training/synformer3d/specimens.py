"""Points and looks for a synthetic house's objects without scanning the house: each model is studied once, alone."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deixis.engine import cache, hub
from deixis.engine.errors import DeixisError
from deixis.engine.models import Models
from deixis.engine.progress import Report
from deixis.engine.scene import Box
from deixis.engine.synvl3d.furniture.library import HOW_TO_GET, Model, models_in
from deixis.engine.synvl3d.furniture.survey import portrait, visible_points
from deixis.engine.synvl3d.furniture.tracer import Tracer

_REVISION = 1
_POINTS = 2048


class Specimens:
    def __init__(self, libraries: Sequence[Path], report: Report) -> None:
        self._libraries, self._report, self._models = libraries, report, Models()
        self._surface, self.vector = functools.cache(self._read_surface), functools.cache(self._read_vector)

    def points(self, model: str, box: Box, count: int, rng: np.random.Generator) -> np.ndarray:
        """As a scanner might have got them: noisy, and often with a part missing."""
        surface = self._surface(model)
        if rng.random() < 0.5:
            depth = surface[:, :3] @ rng.normal(size=3)
            surface = surface[depth <= np.partition(depth, cut := int(len(depth) * rng.uniform(0.6, 1)))[cut]]
        local, colors = np.hsplit(surface[rng.integers(len(surface), size=count)], 2)
        shifted = colors + (np.subtract(box.color, np.median(colors, axis=0)) if box.color else 0)
        xyz = (local * box.size) @ box.rotation.T + rng.normal(0, rng.uniform(0, 0.008), local.shape)
        return np.hstack([xyz, shifted.clip(0, 255) * rng.uniform(0.6, 1.05)])

    @functools.cached_property
    def _furniture(self) -> dict[str, Model]:
        return models_in(self._libraries)

    def _model(self, name: str) -> Model:
        if name not in self._furniture:
            raise DeixisError(f"The houses need furniture that is not here, such as {name}. {HOW_TO_GET}")
        return self._furniture[name]

    def _read_surface(self, name: str) -> np.ndarray:
        model = self._model(name)
        entry = cache.entry("surface", _REVISION, model.id, model.checksum)
        return cache.arrays(entry, lambda: {"points": visible_points(Tracer(model.mesh()), _POINTS)})["points"]

    def _read_vector(self, name: str) -> np.ndarray:
        """SigLIP's, for the model's portrait."""
        model = self._model(name)

        def look() -> cache.Arrays:
            return {
                "vector": self._models.siglip(self._report).embed_pictures([portrait(Tracer(model.mesh()), 160)])[0]
            }

        return cache.arrays(cache.entry("portrait", _REVISION, model.id, model.checksum, hub.SIGLIP.name), look)[
            "vector"
        ]
