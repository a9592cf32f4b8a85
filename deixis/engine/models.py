"""The models that stay in memory. Each is fetched and loaded on first use; until then torch is not imported."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deixis.engine import hub
from deixis.engine.answer import model_name
from deixis.engine.checkpoints import Checkpoint
from deixis.engine.progress import Progress, Report

if TYPE_CHECKING:
    from deixis.engine.objects.siglip import Siglip
    from deixis.engine.video3d.backbone import Backbone


class Models:
    """Safe to share between threads and scenes."""

    def __init__(self) -> None:
        self._loaded: dict[Hashable, Any] = {}
        self.phrases: dict[str, np.ndarray] = {}
        """SigLIP's vectors for the phrases met so far."""
        self._loading = threading.Lock()
        self._waits = threading.local()

    @property
    def seconds_loading(self) -> float:
        """How long the calling thread has spent waiting for models."""
        return getattr(self._waits, "seconds", 0.0)

    def siglip(self, report: Report) -> Siglip:
        def load(folder: Path) -> Siglip:
            from deixis.engine.objects.siglip import Siglip

            return Siglip(folder)

        return self.kept(hub.SIGLIP, load, report)

    def smolvlm(self, report: Report) -> Backbone:
        def load(_: Path) -> Backbone:
            from deixis.engine.video3d.loading import load_backbone

            return load_backbone(hub.SMOLVLM.name, report)

        return self.kept(hub.SMOLVLM, load, report)

    def kept[T](self, model: hub.Pretrained, load: Callable[[Path], T], report: Report) -> T:
        """What `load` made of a pretrained model's folder, the first time that it was asked for."""
        if model not in self._loaded:
            with self._waiting():
                folder = model.fetch(report)
                report(Progress(f"Loading the model that {model.purpose}"))
                with self._loading:
                    if model not in self._loaded:
                        self._loaded[model] = load(folder)
        return self._loaded[model]

    def trained[T](self, found: Checkpoint, load: Callable[[], T], report: Report) -> T:
        """The same for a checkpoint. Newer weights in its folder take the place of the old."""
        stamp = found.stamp()
        if self._loaded.get(found.folder, (None,))[0] != stamp:
            report(Progress(f"Loading {model_name(found.card.model)}"))
            with self._waiting(), self._loading:
                if self._loaded.get(found.folder, (None,))[0] != stamp:
                    self._loaded.pop(found.folder, None)
                    self._loaded[found.folder] = stamp, load()
        return self._loaded[found.folder][1]

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._waits.seconds = self.seconds_loading + time.perf_counter() - started
