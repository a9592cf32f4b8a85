"""The language model of both backbones: Llama, or Qwen2, which only adds biases to its attention.

Like the towers, it keeps its publishers' names for the weights, and their order.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from deixis.engine.towers import table
from deixis.engine.video3d.attention import AttentionContext


class _Layer(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], number: int, epsilon: float) -> None:
        super().__init__()

        def linear(part: str, *names: str) -> nn.ModuleDict:
            stored = {f"{name}_proj": f"layers.{number}.{part}.{name}_proj" for name in names}
            shapes = {
                name: (*weights[f"{at}.weight"].shape[::-1], f"{at}.bias" in weights) for name, at in stored.items()
            }
            return nn.ModuleDict({name: nn.Linear(*shape) for name, shape in shapes.items()})

        self.number, width = number, len(weights["norm.weight"])
        self.self_attn, self.mlp = linear("self_attn", "q", "k", "v", "o"), linear("mlp", "gate", "up", "down")
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(width, epsilon), nn.RMSNorm(width, epsilon)

    def forward(self, x: Tensor, context: AttentionContext, cos: Tensor, sin: Tensor) -> Tensor:
        """x: (1, tokens, width); cos and sin: (tokens, a head's width)."""
        normed, head = self.input_layernorm(x), cos.shape[-1]
        q, k, v = (self.self_attn[f"{one}_proj"](normed).unflatten(2, (-1, head)).transpose(1, 2) for one in "qkv")
        q, k = (torch.addcmul(heads * cos, heads.roll(head // 2, -1), sin) for heads in (q, k))
        x = x + self.self_attn["o_proj"](context.compute_attention(q, k, v, self.number))
        normed = self.post_attention_layernorm(x)
        return x + self.mlp["down_proj"](F.silu(self.mlp["gate_proj"](normed)) * self.mlp["up_proj"](normed))


class Language(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], settings: Mapping[str, Any]) -> None:
        """The tensors give its sizes, and the settings, from a `config.json`, the rest."""
        super().__init__()
        rope = {**settings, **(settings.get("rope_scaling") or settings.get("rope_parameters") or {})}
        if (kind := rope.get("rope_type", rope.get("type", "default"))) != "default":
            raise ValueError(f"its positions are scaled by '{kind}', which Deixis cannot do")
        self._theta, epsilon = rope.get("rope_theta", 10_000), settings.get("rms_norm_eps", 1e-6)
        self.embed_tokens = table(weights["embed_tokens.weight"])
        self.width = self.embed_tokens.embedding_dim
        self._head = settings.get("head_dim") or self.width // settings["num_attention_heads"]
        count = sum(name.endswith(".input_layernorm.weight") for name in weights)
        self.layers = nn.ModuleList(_Layer(weights, at, epsilon) for at in range(count))
        self.norm = nn.RMSNorm(self.width, epsilon)
        self._recompute = False

    def activation_checkpointing_enable(self) -> None:
        self._recompute = True

    def forward(self, states: Tensor, context: AttentionContext, first: int = 0, last: int | None = None) -> Tensor:
        """(tokens, width) through those layers, without the final norm."""
        exponents = torch.arange(0, self._head, 2, dtype=torch.float32, device=states.device) / self._head
        angles = context.positions[:, None] * (1 / self._theta**exponents)
        cos, sin = angles.cos().to(states.dtype), angles.sin().to(states.dtype)
        x, given = states[None], (context, torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1))
        for layer in self.layers[first:last]:
            x = (
                checkpoint(layer, x, *given, use_reentrant=False)
                if self._recompute and self.training
                else layer(x, *given)
            )
        return x[0]
