"""PointNet++ with no compiled operators."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from deixis.engine.synformer3d.config import Stage


class PointNet(nn.Module):
    def __init__(self, stages: Sequence[Stage], width: int) -> None:
        super().__init__()
        self.stages, inputs = stages, [3, *(stage.channels[-1] for stage in stages)]
        self.mlps = nn.ModuleList(_shared([3 + n, *stage.channels]) for n, stage in zip(inputs, stages, strict=False))
        self.out = nn.Linear(inputs[-1], width)

    def forward(self, points: Tensor) -> Tensor:
        """(objects, points, 6) to (objects, width)."""
        xyz, features = points[..., :3], points[..., 3:]
        rows = torch.arange(len(points), device=points.device)[:, None]
        for stage, shared in zip(self.stages, self.mlps, strict=True):
            if stage.centres:
                centres = xyz[rows, farthest_points(xyz, stage.centres)]
                near = ball_query(xyz, centres, stage.radius, stage.neighbours)
                groups = torch.cat(
                    [xyz[rows[..., None], near] - centres[:, :, None], features[rows[..., None], near]], -1
                )
            else:
                centres, groups = xyz[:, :1] * 0, torch.cat([xyz, features], dim=-1)[:, None]
            xyz, features = centres, shared(groups.flatten(0, 2)).unflatten(0, groups.shape[:3]).max(dim=2).values
        return self.out(features.amax(dim=1))


def farthest_points(xyz: Tensor, count: int) -> Tensor:
    """(objects, count): the first point, and then each time the one farthest from those taken."""
    rows = torch.arange(len(xyz), device=xyz.device)
    taken, nearest = [torch.zeros_like(rows)], torch.full(xyz.shape[:2], torch.inf, device=xyz.device)
    for _ in range(count - 1):
        nearest = torch.minimum(nearest, (xyz - xyz[rows, taken[-1], None]).square().sum(dim=-1))
        taken.append(nearest.argmax(dim=1))
    return torch.stack(taken, dim=1)


def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    """(objects, centres, count): the first points within the radius of each centre, padded with the very first."""
    total = xyz.shape[1]
    inside = (centres[:, :, None] - xyz[:, None]).square().sum(dim=-1) <= radius**2
    first = torch.where(inside, torch.arange(total, device=xyz.device), total).topk(min(count, total), largest=False)[0]
    return torch.where(first == total, first[..., :1], first)


def _shared(channels: list[int]) -> nn.Sequential:
    steps = ((nn.Linear(a, b, bias=False), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(channels))
    return nn.Sequential(*(module for step in steps for module in step))
