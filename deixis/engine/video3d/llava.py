"""LLaVA-Video, from the files that its authors and Video-3D LLM's publish: SigLIP, a projector and Qwen2."""

import math
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Qwen2Tokenizer, SiglipVisionConfig, SiglipVisionModel

from deixis.engine import hub, runtime
from deixis.engine.errors import ModelError, is_out_of_memory
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.config import settings_in
from deixis.engine.video3d.coordinates import Grid
from deixis.engine.video3d.language import Language

_SIDE = 384
_OURS = {
    r"model\.vision_tower\.vision_tower\.vision_model\.(?=embeddings|encoder)": "vision.",
    r"model\.vision_tower\..*": "",  # The tower's last norm is stored but not applied.
    r"model\.mm_projector\.": "projector.",
    r"model\.image_newline": "newline",
    r"model\.": "language.",
    r"ground_head_obj\.": "grounding.objects.",
    r"ground_head_query\.": "grounding.queries.",
    r"ground_head_zero_target": "grounding.nothing",
}


class Llava(Backbone):
    OPENING = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n"
    CLOSING, STOP, SPACE = "<|im_end|>\n<|im_start|>assistant\n", "<|im_end|>", ""

    def __init__(self, folder: Path, key: str, dtype: torch.dtype) -> None:
        self._folder, settings = folder, settings_in(folder)
        try:
            weights = _weights(folder, dtype)
            with init_empty_weights():
                self._build(key, settings, weights)
            self.heads = {name: weights.pop(name) for name in list(weights) if name.startswith("grounding.")}
            self.load_state_dict(weights, assign=True)
            if rows := settings.get("ground_token_ids", []) + settings.get("coord_token_ids", []):
                self.heads["markers"] = weights["language.embed_tokens.weight"][rows]
        except (OSError, KeyError, IndexError, RuntimeError, ValueError, SafetensorError) as error:
            if is_out_of_memory(error):
                raise
            reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            raise ModelError(f"{folder} is not a whole LLaVA-Video checkpoint ({reason}).") from error
        self.to(runtime.device()).eval().requires_grad_(False)

    def _build(self, key: str, settings: dict[str, Any], weights: dict[str, Tensor]) -> None:
        """The tensors are trusted over the settings, which are known to be wrong about the vocabulary."""
        words, width = weights["language.embed_tokens.weight"].shape
        own = {name.removeprefix("language."): one for name, one in weights.items() if name.startswith("language.")}
        super().__init__(key, Language(own, settings), nn.Linear(width, words, bias=False))
        inner, _, patch, _ = weights["vision.embeddings.patch_embedding.weight"].shape
        siglip = SiglipVisionConfig(
            hidden_size=inner,
            intermediate_size=len(weights["vision.encoder.layers.0.mlp.fc1.bias"]),
            num_hidden_layers=sum(name.endswith(".mlp.fc1.bias") for name in weights),
            num_attention_heads=16,
            image_size=_SIDE,
            patch_size=patch,
            vision_use_head=False,
        )
        self.vision = SiglipVisionModel(siglip)
        self.vision.post_layernorm = nn.Identity()
        self.projector = nn.Sequential(nn.Linear(inner, width), nn.GELU(), nn.Linear(width, width))
        self.newline = nn.Parameter(torch.empty(width))
        self.patch_width, self.grid = width, Grid(_SIDE, _SIDE // patch, math.ceil(_SIDE // patch / 2))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if not any((self._folder / name).is_file() for name in ("tokenizer.json", "vocab.json")):
            raise ModelError(f"{self._folder} has no tokenizer. Put Qwen2's tokenizer files there.")
        return Qwen2Tokenizer.from_pretrained(self._folder).backend_tokenizer

    def patches(self, pixels: Tensor) -> Tensor:
        return self.projector(self.vision(pixels.to(self.dtype)).last_hidden_state)

    def tokens(self, patches: Tensor) -> Tensor:
        squares = patches.to(self.dtype).mT.unflatten(2, (self.grid.patches, -1))
        return F.interpolate(squares, self.grid.tokens, mode="bilinear").flatten(2).mT

    def framed(self, tokens: Tensor) -> Tensor:
        rows = tokens.to(self.device, self.dtype).reshape(-1, self.grid.tokens, self.width)
        return torch.cat([rows, self.newline.expand(len(rows), 1, -1)], dim=1).flatten(0, 1)


def _weights(folder: Path, dtype: torch.dtype) -> dict[str, Tensor]:
    """By our names. Each goes to the device as it is read, so that the host never holds them all."""
    weights = {}
    for shard in hub.weight_files(folder):
        with safe_open(shard, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                ours = next(
                    (re.sub(old, new, name, count=1) for old, new in _OURS.items() if re.match(old, name)), name
                )
                if ours:
                    weights[ours] = file.get_tensor(name).to(runtime.device(), dtype)
    return weights
