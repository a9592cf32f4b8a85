"""SigLIP's encoders of pictures and of words. SmolVLM2 sees through one of the same shape.

They are written out, under their publishers' names for the weights, so that a question does not wait seconds for
transformers to be imported. Stored training runs depend on those names and on their order.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

EPSILON = 1e-6


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(F.gelu(self.fc1(x), approximate="tanh"))


class _Layer(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.self_attn = nn.ModuleDict({f"{name}_proj": nn.Linear(width, width) for name in ("k", "v", "q", "out")})
        self.layer_norm1 = nn.LayerNorm(width, EPSILON)
        self.mlp = Mlp(width, hidden)
        self.layer_norm2 = nn.LayerNorm(width, EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.layer_norm1(x)
        q, k, v = (
            self.self_attn[f"{one}_proj"](normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for one in "qkv"
        )
        x = x + self.self_attn["out_proj"](F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(self.layer_norm2(x))


class Encoder(nn.Module):
    """It computes in the precision of its own weights, and gives back that of its input."""

    def __init__(self, weights: Mapping[str, Tensor], heads: int) -> None:
        """Its sizes are those of the `encoder` among a tower's weights."""
        super().__init__()
        hidden, self.width = weights["encoder.layers.0.mlp.fc1.weight"].shape
        count = sum(name.startswith("encoder.") and name.endswith(".fc1.bias") for name in weights)
        self.layers = nn.ModuleList(_Layer(self.width, hidden, heads) for _ in range(count))
        self.recompute = False

    def forward(self, given: Tensor) -> Tensor:
        x = given.to(next(self.parameters()).dtype)
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.recompute and self.training else layer(x)
        return x.to(given.dtype)


class Vision(nn.Module):
    """From (pictures, 3, side, side) to (pictures, patches, width)."""

    def __init__(self, weights: Mapping[str, Tensor], heads: int) -> None:
        super().__init__()
        width, _, self.patch, _ = weights["embeddings.patch_embedding.weight"].shape
        self.embeddings = nn.ModuleDict(
            {
                "patch_embedding": nn.Conv2d(3, width, self.patch, self.patch),
                "position_embedding": table(weights["embeddings.position_embedding.weight"]),
            }
        )
        self.encoder, self.post_layernorm = Encoder(weights, heads), nn.LayerNorm(width, EPSILON)

    def activation_checkpointing_enable(self) -> None:
        self.encoder.recompute = True

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.embeddings["patch_embedding"](pixels.to(self.post_layernorm.weight.dtype)).flatten(2).mT
        return self.post_layernorm(self.encoder(patches + self.embeddings["position_embedding"].weight))


class PooledVision(Vision):
    """From pictures to (pictures, width), by one learnt query that attends to the patches."""

    def __init__(self, weights: Mapping[str, Tensor], heads: int) -> None:
        super().__init__(weights, heads)
        hidden, width = weights["head.mlp.fc1.weight"].shape
        self.head = nn.ModuleDict(
            {
                "attention": nn.MultiheadAttention(width, heads, batch_first=True),
                "layernorm": nn.LayerNorm(width, EPSILON),
                "mlp": Mlp(width, hidden),
            }
        )
        self.head.probe = nn.Parameter(torch.empty(1, 1, width))

    def forward(self, pixels: Tensor) -> Tensor:
        patches = super().forward(pixels)
        x = self.head["attention"](self.head.get_parameter("probe").expand(len(pixels), -1, -1), patches, patches)[0]
        return (x + self.head["mlp"](self.head["layernorm"](x)))[:, 0]


class Text(nn.Module):
    """From (texts, length) word pieces, padded to the length of its positions, to (texts, width)."""

    def __init__(self, weights: Mapping[str, Tensor], heads: int) -> None:
        super().__init__()
        names = "token_embedding", "position_embedding"
        self.embeddings = nn.ModuleDict({name: table(weights[f"embeddings.{name}.weight"]) for name in names})
        self.encoder = Encoder(weights, heads)
        self.final_layer_norm = nn.LayerNorm(self.encoder.width, EPSILON)
        self.head = nn.Linear(self.encoder.width, self.encoder.width)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embeddings["token_embedding"](ids) + self.embeddings["position_embedding"].weight
        return self.head(self.final_layer_norm(self.encoder(x)[:, -1]))


def table(rows: Tensor) -> nn.Embedding:
    """Made from its weights, as drawing random ones without memory would make torch import its compiler."""
    return nn.Embedding.from_pretrained(rows)
