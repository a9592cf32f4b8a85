"""SmolVLM2: 32×32 patches and 8×8 tokens a frame."""

import math
from functools import cached_property, partial
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from deixis.engine import runtime
from deixis.engine.towers import Vision
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.config import settings_in
from deixis.engine.video3d.coordinates import Grid
from deixis.engine.video3d.language import Language

_EDGE = "<fake_token_around_image>"
_HEADS = 16
"""Of a vision tower whose settings do not say."""


class _Connector(nn.Module):
    """Each token is made from a square of patches."""

    def __init__(self, inputs: int, outputs: int, merged: int) -> None:
        super().__init__()
        self.modality_projection, self._merged = nn.ModuleDict({"proj": nn.Linear(inputs, outputs, False)}), merged

    def forward(self, patches: Tensor) -> Tensor:
        side = math.isqrt(patches.shape[1]) // self._merged
        squares = patches.unflatten(1, (side, self._merged, side, self._merged)).transpose(2, 3)
        return self.modality_projection["proj"](squares.reshape(len(patches), side * side, -1))


def _head(language: Language, weights: dict[str, Tensor]) -> nn.Linear:
    """A model that shares its word vectors with its head stores them once."""
    return nn.Linear(language.width, len(weights.setdefault("weight", language.embed_tokens.weight)), bias=False)


class SmolVlm(Backbone):
    OPENING, CLOSING, STOP, SPACE = "<|im_start|>User:", "<end_of_utterance>\nAssistant:", "<end_of_utterance>", " "

    def __init__(self, folder: Path, key: str, dtype: torch.dtype) -> None:
        self._folder, settings = folder, settings_in(folder)
        with runtime.loading(folder):
            sizes, merged = settings["vision_config"], settings["scale_factor"]
            language = runtime.part(
                folder, "model.text_model.", dtype, lambda own: Language(own, settings["text_config"])
            )
            super().__init__(key, language, runtime.part(folder, "lm_head.", dtype, partial(_head, language)))
            heads, narrow = sizes.get("num_attention_heads", _HEADS), runtime.steady_dtype()
            self.vision = vision = runtime.part(folder, "model.vision_model.", narrow, lambda own: Vision(own, heads))
            self.patch_width, patches = vision.encoder.width, sizes["image_size"] // vision.patch
            self.projector = runtime.part(
                folder,
                "model.connector.",
                dtype,
                lambda _: _Connector(self.patch_width * merged**2, self.width, merged),
            )
        self.grid = Grid(sizes["image_size"], patches, patches // merged, step=4)
        self.eval()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self._folder / "tokenizer.json"))

    def patches(self, pixels: Tensor) -> Tensor:
        return self.vision(pixels).to(self.dtype)

    def tokens(self, patches: Tensor) -> Tensor:
        return self.projector(patches.to(self.dtype))

    def framed(self, tokens: Tensor) -> Tensor:
        before, after = (
            self.embed(self.markup(text)).expand(len(tokens), -1, -1) for text in (f"{_EDGE}<global-img>", _EDGE)
        )
        return torch.cat([before, tokens.to(self.device, self.dtype), after], dim=1).flatten(0, 1)
