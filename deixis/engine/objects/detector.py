"""2D boxes round the things in a picture, from OWL-ViT."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import CLIPTokenizer, OwlViTForObjectDetection

from deixis.engine import cache, runtime
from deixis.engine.objects.vocabulary import NAMES, STRUCTURE

_MEAN, _DEVIATION = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_PATCH = 32
_PATCHES = 432
_MIN_SCORE = 0.03
_MAX_BOXES = 24
_SAME_BOX_IOU = 0.55


class Detector:
    """Looks for every name in the vocabulary at once."""

    def __init__(self, folder: Path) -> None:
        self._model = runtime.load(OwlViTForObjectDetection, folder, tower="owlvit.vision_model.encoder")
        stored = cache.arrays(cache.entry("detector-names", folder.name, NAMES), lambda: self._embed_names(folder))
        self._names = torch.from_numpy(stored["names"]).to(runtime.device())
        del self._model.owlvit.text_model
        self._is_object = np.array([name not in STRUCTURE for name in NAMES])

    @torch.inference_mode()
    def detect(self, picture: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """(n, 4) boxes as fractions (left, top, right, bottom), surest first, and (n, names) scores from 0 to 1."""
        aspect = picture.width / picture.height
        size = round((_PATCHES * aspect) ** 0.5) * _PATCH, round((_PATCHES / aspect) ** 0.5) * _PATCH
        pixels = runtime.pixels([picture], size, _MEAN, _DEVIATION)
        grid, _ = self._model.image_embedder(pixels, interpolate_pos_encoding=True)
        features = grid.flatten(1, 2)
        scores = runtime.to_numpy(self._model.class_predictor(features, self._names[None])[0][0].sigmoid())
        found = runtime.to_numpy(self._model.box_predictor(features, grid, interpolate_pos_encoding=True)[0])
        boxes = np.hstack([found[:, :2] - found[:, 2:] / 2, found[:, :2] + found[:, 2:] / 2]).clip(0, 1)
        kept = _strongest(boxes, scores[:, self._is_object].max(axis=1))
        return boxes[kept], scores[kept]

    @torch.inference_mode()
    def _embed_names(self, folder: Path) -> cache.Arrays:
        tokens = CLIPTokenizer.from_pretrained(folder)(
            [f"a {name}" for name in NAMES], padding=True, return_tensors="pt"
        )
        pooled = self._model.owlvit.text_model(**tokens.to(runtime.device())).pooler_output
        return {"names": runtime.to_numpy(self._model.owlvit.text_projection(pooled))}


def _strongest(boxes: np.ndarray, scores: np.ndarray) -> list[int]:
    """Non-maximum suppression."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    kept: list[int] = []
    for index in np.argsort(-scores):
        if scores[index] < _MIN_SCORE or len(kept) == _MAX_BOXES:
            break
        sides = np.minimum(boxes[kept, 2:], boxes[index, 2:]) - np.maximum(boxes[kept, :2], boxes[index, :2])
        shared = sides.clip(0).prod(axis=1)
        if not (shared > _SAME_BOX_IOU * (areas[kept] + areas[index] - shared)).any():
            kept.append(index)
    return kept
