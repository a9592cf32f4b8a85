"""What both video language models are to us, taken apart so that what does not change is computed once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn

from deixis.engine.video3d.attention import SHARED, AttentionContext, Plan, Prefix
from deixis.engine.video3d.coordinates import Grid
from deixis.engine.video3d.language import Language


class Backbone(nn.Module, ABC):
    OPENING: str
    """The markup that comes before the video."""
    CLOSING: str
    """That between the user's turn and the model's."""
    STOP: str
    SPACE: str
    """What a reply begins with."""

    grid: Grid
    patch_width: int
    vision: nn.Module
    projector: nn.Module

    def __init__(self, key: str, language: Language, lm_head: nn.Module) -> None:
        """`key` names its pretrained weights in the cache."""
        super().__init__()
        self.key, self.language, self.lm_head, self.width = key, language, lm_head, language.width
        self.heads: dict[str, Tensor] = {}
        """Weights of Video-3D LLM's own that came in the same files, by our names for them."""

    @property
    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def patches(self, pixels: Tensor) -> Tensor:
        """(frames, patches, patch_width): what objects' features are pooled from."""

    @abstractmethod
    def tokens(self, patches: Tensor) -> Tensor:
        """(frames, tokens, width)."""

    @abstractmethod
    def framed(self, tokens: Tensor) -> Tensor:
        """(length, width): frames' tokens with their separators, as the language model reads them."""

    @property
    def dtype(self) -> torch.dtype:
        return self.language.norm.weight.dtype

    @property
    def device(self) -> torch.device:
        return self.language.norm.weight.device

    def markup(self, text: str) -> list[int]:
        """The ids of text that we wrote, control tokens and all."""
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def words(self, text: str) -> Encoding:
        """What a user types is never a control token."""
        return self._plain.encode(text, add_special_tokens=False)

    def embed(self, ids: Sequence[int] | np.ndarray | Tensor) -> Tensor:
        return self.language.embed_tokens(torch.as_tensor(ids, dtype=torch.long, device=self.device))

    def run(self, states: Tensor, context: AttentionContext, first: int = 0, last: int | None = None) -> Tensor:
        """(tokens, width) through those layers, without the final norm."""
        return self.language(states, context, first, last)

    def following(self, prefix: Prefix | None, count: int) -> Plan:
        """The plan for so many more tokens of one sequence."""
        return Plan(np.full(count, SHARED), self.device, prefix, keep=True)

    @torch.inference_mode()
    def prefill(self, embeddings: Tensor, prefix: Prefix | None = None) -> Prefix:
        """The prefix that ends with these embeddings."""
        plan = self.following(prefix, len(embeddings))
        self.run(embeddings, plan)
        key_values = torch.stack(plan.key_values)
        return key_values if prefix is None else torch.cat([prefix, key_values], dim=3)

    @property
    def stop_id(self) -> int:
        return self.markup(self.STOP)[0]

    @cached_property
    def _plain(self) -> Tokenizer:
        plain = Tokenizer(self.tokenizer.model)
        for step in ("normalizer", "pre_tokenizer", "post_processor"):
            setattr(plain, step, getattr(self.tokenizer, step))
        return plain
