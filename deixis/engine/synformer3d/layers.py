"""The one transformer layer that the text encoder, the spatial encoder and fusion are all made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HIDDEN = -1e4
"""Added to the logit of what must not be attended to."""


def any_shape() -> torch.autocast:
    """For tensors whose sizes never repeat. In bf16, a CPU would compile and keep a kernel for each."""
    return torch.autocast("cpu", enabled=False)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.LayerNorm(hidden), nn.Linear(hidden, outputs))


class Layer(nn.Module):
    """Given `edges`, each of the last tokens also weighs features of its pairs with the others among them.

    With `gated`, as in the paper's spatial encoder, that weight passes through a sigmoid. Without, it is added as it
    is, and the features that were attended to join the values.
    """

    def __init__(
        self, width: int, heads: int, hidden: int, dropout: float, norm_first: bool, edges: int = 0, gated: bool = False
    ) -> None:
        super().__init__()
        self.heads, self.norm_first, self.gated = heads, norm_first, gated
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width, 1e-12), nn.LayerNorm(width, 1e-12)
        self.dropout = nn.Dropout(dropout)
        self.weigh = nn.Linear(width, heads * edges) if edges else None
        self.gather = nn.Linear(heads * edges, width, bias=False) if edges and not gated else None

    def forward(self, x: Tensor, bias: Tensor, edges: Tensor | None = None) -> Tensor:
        """x: (batch, n, width); bias: broadcasts to (batch, heads, n, n); edges: (batch, m, m, features)."""
        if self.norm_first:
            x = x + self.dropout(self._attend(self.first_norm(x), bias, edges))
            return x + self.dropout(self.down(F.gelu(self.up(self.second_norm(x)))))
        x = self.first_norm(x + self.dropout(self._attend(x, bias, edges)))
        return self.second_norm(x + self.dropout(self.down(F.gelu(self.up(x)))))

    def _attend(self, x: Tensor, bias: Tensor, edges: Tensor | None) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if self.weigh is None or edges is None:
            return self.out(F.scaled_dot_product_attention(q, k, v, bias.to(q.dtype)).transpose(1, 2).flatten(2))
        words = x.shape[1] - edges.shape[1]
        weights = self.weigh(x[:, words:]).unflatten(-1, (self.heads, -1))
        liking = (edges @ weights.mT).permute(0, 3, 1, 2)
        liking = F.logsigmoid(liking).clamp(min=-13.8) if self.gated else liking
        logits = (q * q.shape[-1] ** -0.5) @ k.mT + bias + F.pad(liking, (words, 0, words, 0))
        attention = torch.softmax(logits, dim=-1).to(v.dtype)
        mixed = self.out((attention @ v).transpose(1, 2).flatten(2))
        if self.gather is None:
            return mixed
        met = attention[:, :, words:, words:].transpose(1, 2) @ edges
        return mixed + F.pad(self.gather(met.flatten(2)), (0, 0, words, 0))
