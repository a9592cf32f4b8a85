"""Features of where objects are: of each, and of each pair. In a pair (i, j), i is the subject and j the anchor."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from deixis.engine.synformer3d.batch import Batch

PAIR_FEATURES = 38
VIEWER_FEATURES = 8
ABSOLUTE_FEATURES = 6
_LIGHT, _SURENESS = 15, 22
"""Columns of `Things.traits`."""


class Placed(NamedTuple):
    """As much of a `Batch` as says where things are."""

    bounds: Tensor
    ways: Tensor
    traits: Tensor
    room: Tensor
    kinds: Tensor
    viewer: Tensor


def pair_features(batch: Batch | Placed) -> Tensor:
    """(batch, objects, objects, PAIR_FEATURES). None changes when the scene is turned by a right angle."""
    center, size = batch.bounds.permute(2, 0, 1).split(3)
    offset, reach = _differences(center), (size[..., None] + size[..., None, :]) / 2
    clear = offset.abs() - reach
    flat, apart = offset[:2].square().sum(0).sqrt(), clear[:2].relu().square().sum(0).sqrt()
    gap, distance = torch.hypot(apart, clear[2].relu()), torch.hypot(flat, offset[2])
    shared = torch.minimum((-clear).relu(), torch.minimum(size[..., None], size[..., None, :]))
    area, volume = size[0] * size[1], size.prod(0)
    footprint, within = shared[0] * shared[1], shared.prod(0)
    features = [
        *(gap / 2, distance / 2, (gap + 0.1).log(), (distance + 0.1).log()),
        *((-gap / 0.12).exp(), (-gap / 0.6).exp(), (-apart / 0.15).exp()),
        *(offset[2].div(0.4).tanh(), (offset[2] - reach[2]).div(0.15).tanh(), (offset[2] + reach[2]).div(0.15).tanh()),
        _differences(center[2] - size[2] / 2).div(0.25).tanh(),
        *(footprint / area[..., None], footprint / area[:, None], within / volume[..., None], within / volume[:, None]),
        *(_differences(volume.log()).tanh(), _differences(size[2].log()).mul(3).tanh()),
        _differences(torch.maximum(size[0], size[1]).log()).mul(3).tanh(),
        *(_differences(batch.traits[..., column]).mul(2).tanh() for column in (_LIGHT, _SURENESS)),
        (batch.room[..., None] == batch.room[:, None]).float(),
        (batch.kinds @ batch.kinds.mT).relu() ** 4,
        torch.eye(offset.shape[-1], device=offset.device).expand_as(gap),
        batch.ways[:, :, 0] @ batch.ways[:, :, 0].mT,
    ]
    walls, middle, front = batch.ways.permute(2, 3, 0, 1)
    known = front.any(dim=0)
    likeliest, heading = torch.where(known, front, walls), batch.viewer[:, 2:].T[..., None, None]
    for x, y in (likeliest[:, :, None], middle[:, :, None], likeliest[..., None], heading):
        right, ahead = offset[0] * y - offset[1] * x, offset[0] * x + offset[1] * y
        features += [right / (flat + 0.1), ahead / (flat + 0.1), right.div(2).tanh() * 2]
    x, y = likeliest[..., None]
    features += [(offset[0] * y - offset[1] * x).div(0.2).tanh(), (offset[0] * x + offset[1] * y).div(2).tanh()]
    return torch.stack(features).permute(1, 2, 3, 0).clamp(-6, 6)


def viewer_features(batch: Batch | Placed) -> Tensor:
    """(batch, objects, VIEWER_FEATURES); zeros where there is no viewpoint."""
    x, y = batch.viewer[:, 2:].T[..., None]
    dx, dy = (batch.bounds[..., :2] - batch.viewer[:, None, :2]).unbind(-1)
    right, ahead, known = dx * y - dy * x, dx * x + dy * y, batch.viewer[:, 2:].any(dim=1)[:, None]
    distance, (cx, cy) = torch.hypot(dx, dy) + 0.1, batch.bounds[..., :2].unbind(-1)
    features = [
        right / distance,
        ahead / distance,
        right / 2,
        ahead / 4,
        distance.log(),
        cx * y - cy * x,
        cx * x + cy * y,
    ]
    return torch.stack([*features, torch.ones_like(dx)], dim=-1).clamp(-6, 6) * known[..., None]


def absolute_features(batch: Batch) -> Tensor:
    """The paper's five for each pair, and a one for their bias."""
    dx, dy, dz = _differences(batch.bounds[..., :3].permute(2, 0, 1))
    flat = (dx**2 + dy**2 + 1e-10).sqrt()
    distance, both = torch.hypot(flat, dz), batch.present[..., None] & batch.present[:, None]
    longest = (distance * both).amax(dim=(1, 2), keepdim=True)
    return torch.stack(
        [torch.ones_like(dx), distance / longest, dz / distance, flat / distance, dy / flat, dx / flat], -1
    )


def turned(batch: Batch, turns: float) -> Batch:
    """The scene from another view: turned clockwise about Z by that fraction of a circle."""
    cos, sin = math.cos(2 * math.pi * turns), math.sin(2 * math.pi * turns)
    flat = torch.tensor([[cos, -sin], [sin, cos]], device=batch.bounds.device)

    def spun(vectors: Tensor, matrix: Tensor = flat) -> Tensor:
        return torch.cat([(vectors[..., :2, None] * matrix).sum(dim=-2), vectors[..., 2:]], dim=-1)

    bounds = torch.cat([spun(batch.bounds[..., :3]), spun(batch.bounds[..., 3:], flat.abs())], dim=-1)
    viewer = spun(batch.viewer.unflatten(-1, (2, 2))).flatten(-2)
    return replace(batch, bounds=bounds, ways=spun(batch.ways), viewer=viewer, clouds=spun(batch.clouds))


def _differences(values: Tensor) -> Tensor:
    return values[..., None] - values[..., None, :]
