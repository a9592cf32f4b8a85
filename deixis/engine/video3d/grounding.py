"""The paper's grounding heads and their losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _head(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.LayerNorm(width), nn.Linear(width, width))


class Grounding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.objects, self.queries = _head(width), _head(width)
        self.nothing = nn.Parameter(torch.randn(width))
        """The zero target: one more object, which is meant when no other is."""

    def keys(self, objects: Tensor) -> Tensor:
        """(objects + 1, width), of unit length. The zero target is last."""
        return F.normalize(self.objects(torch.cat([objects, self.nothing[None]])).float())

    def forward(self, states: Tensor, keys: Tensor) -> Tensor:
        """(queries, keys): cosines."""
        return F.normalize(self.queries(states).float()) @ keys.T


def with_nothing(targets: Tensor) -> Tensor:
    """(queries, objects) flags, and one more for the zero target."""
    return torch.cat([targets, ~targets.any(dim=1, keepdim=True)], dim=1)


def info_nce(logits: Tensor, targets: Tensor) -> Tensor:
    """For each query, minus the log of its targets' summed probability."""
    return logits.logsumexp(dim=1) - logits.masked_fill(~with_nothing(targets), -torch.inf).logsumexp(dim=1)


def bce(logits: Tensor, targets: Tensor) -> Tensor:
    """For each query. Its targets together weigh as much as the rest."""
    wanted = with_nothing(targets).float()
    count = wanted.sum(dim=1, keepdim=True)
    weight = (wanted.shape[1] - count) / count
    return F.binary_cross_entropy_with_logits(logits, wanted, pos_weight=weight, reduction="none").mean(dim=1)
