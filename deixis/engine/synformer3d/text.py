"""The first layers of a pretrained BERT, and vectors for single words and names."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine.errors import ModelError, is_out_of_memory
from deixis.engine.synformer3d.config import MAX_TOKENS
from deixis.engine.synformer3d.layers import HIDDEN, Layer

_REMEMBERED = 50_000
_NAMES = {
    "out": "attention.output.dense",
    "first_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "second_norm": "output.LayerNorm",
}


class Bert(nn.Module):
    """It is made of our own layers so that asking does not wait seconds for transformers to be imported."""

    def __init__(self, folder: Path, layers: int | None = None, dropout: float = 0.0) -> None:
        super().__init__()
        try:
            config = json.loads((folder / "config.json").read_bytes())
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self.width: int = config["hidden_size"]
            sizes = self.width, config["num_attention_heads"], config["intermediate_size"]
            count = config["num_hidden_layers"] if layers is None else layers
            with torch.device("meta"):
                self.norm = nn.LayerNorm(self.width, 1e-12)
                self.layers = nn.ModuleList(Layer(*sizes, dropout, norm_first=False) for _ in range(count))
            stored = {_modern(name): value for name, value in load_file(folder / "model.safetensors").items()}
            self.load_state_dict(_ours(stored, count), assign=True)
            self.words = nn.Parameter(stored["embeddings.word_embeddings.weight"])
            kind = stored["embeddings.token_type_embeddings.weight"][0]
            self.positions = nn.Parameter(stored["embeddings.position_embeddings.weight"] + kind)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise ModelError(f"The model in {folder} is not a BERT with so many layers ({error!r}).") from error
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)

    def forward(self, pieces: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Each word piece by itself, and in its context."""
        x = alone = self.norm(F.embedding(pieces, self.words) + self.positions[: pieces.shape[1]])
        for layer in self.layers:
            x = layer(x, bias)
        return alone, x


class Lexicon:
    """Unit vectors that are close for words of like meaning. This is what lets the model meet names it never saw."""

    def __init__(self, folder: Path) -> None:
        self._bert = Bert(folder).eval()
        self._known = {"": np.zeros(self._bert.width, np.float32)}

    @property
    def width(self) -> int:
        return self._bert.width

    def make_exact(self) -> None:
        """At half the speed. In single precision, a few vectors still round one way or the other by their company."""
        self._bert.double()

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        known = self._known = self._known if len(self._known) < _REMEMBERED else {"": self._known[""]}
        new = sorted({phrase for phrase in phrases if phrase not in known})
        by_length: dict[int, dict[str, list[int]]] = {}
        for phrase in new:
            pieces = self._bert.tokenizer.encode(phrase).ids
            by_length.setdefault(len(pieces), {})[phrase] = pieces
        for alike in by_length.values():
            with torch.no_grad():
                pooled = self._bert(torch.tensor(list(alike.values())), torch.zeros(1, 1))[1].mean(dim=1)
            # Rounded, as the last bits depend on what else was in the batch, and a resumed run must see the same.
            known.update(zip(alike, F.normalize(pooled).mul(512).round().div(512).float().numpy(), strict=True))
        return np.array([known[phrase] for phrase in phrases]).reshape(-1, self.width)


def padding(present: Tensor) -> Tensor:
    """The attention bias that hides what is not `present`: (batch, n) to (batch, 1, 1, n)."""
    return torch.where(present, 0.0, HIDDEN)[:, None, None]


def _modern(name: str) -> str:
    return re.sub(r"^bert\.", "", name).replace(".gamma", ".weight").replace(".beta", ".bias")


def _ours(stored: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    state = {}
    for part in ("weight", "bias"):
        state[f"norm.{part}"] = stored[f"embeddings.LayerNorm.{part}"]
        for at in range(layers):
            theirs = f"encoder.layer.{at}"
            three = [stored[f"{theirs}.attention.self.{one}.{part}"] for one in ("query", "key", "value")]
            state[f"layers.{at}.qkv.{part}"] = torch.cat(three)
            state |= {f"layers.{at}.{ours}.{part}": stored[f"{theirs}.{name}.{part}"] for ours, name in _NAMES.items()}
    return state
