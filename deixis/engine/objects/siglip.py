"""Pictures and words in one space, from SigLIP.

`python -m deixis.engine.objects.siglip` rewrites the vocabulary's vectors after `names.txt` has changed.
"""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer

from deixis.engine import hub, runtime, towers
from deixis.engine.objects.vocabulary import NAME_VECTORS, NAMES
from deixis.engine.progress import silent
from deixis.engine.scene.geometry import unit

_SIZE = 224
_HEADS = 12
_LENGTH = 64
_END = 1


class Siglip:
    """Every vector that it returns has length one. The half that sees is loaded only if it is given pictures."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._loading = folder, threading.Lock()
        self._vision: towers.Vision | None = None
        with runtime.loading(folder):
            self._text = runtime.part(folder, "text_model.", torch.float32, lambda own: towers.Text(own, _HEADS))
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # The model was trained on texts padded to this length, and attends to the padding.
        self._tokenizer.enable_padding(length=_LENGTH, pad_id=_END)
        self._tokenizer.enable_truncation(_LENGTH)

    def embed_pictures(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        with self._loading:
            vision = self._vision = self._vision or self._load_vision()
        with torch.inference_mode():
            return unit(runtime.to_numpy(vision(runtime.pixels(pictures, (_SIZE, _SIZE)))))

    @torch.inference_mode()
    def embed_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """Vectors for noun phrases without their articles."""
        encodings = self._tokenizer.encode_batch([f"a photo of a {phrase.lower()}" for phrase in phrases])
        ids = torch.tensor([encoding.ids for encoding in encodings], device=runtime.device())
        return unit(runtime.to_numpy(torch.cat([self._text(few) for few in ids.split(32)])))

    def _load_vision(self) -> towers.Vision:
        def read(dtype: torch.dtype) -> towers.Vision:
            return runtime.part(self._folder, "vision_model.", dtype, lambda own: towers.PooledVision(own, _HEADS))

        with runtime.loading(self._folder):
            vision = read(torch.float32)
            vision.encoder = read(runtime.steady_dtype()).encoder
        return vision


if __name__ == "__main__":
    np.save(NAME_VECTORS, Siglip(hub.SIGLIP.fetch(silent)).embed_phrases(NAMES).astype(np.float16))
