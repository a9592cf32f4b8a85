"""The 3D position encoding."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine.video3d.config import Config


def voxels(points: Tensor, config: Config) -> Tensor:
    """Grid indices, as floats. `coordinates.origin_for` sees to it that only stray readings are clamped."""
    low, high = (torch.tensor(corner, device=points.device) for corner in (config.low, config.high))
    return ((points.float().clamp(low, high) - low) / config.voxel).round() if config.voxel else points.float()


def sinusoids(numbers: Tensor, width: int) -> Tensor:
    """(..., width) from (..., n). Each number has an equal share of the channels, and what is left over is zero."""
    channel = torch.arange(share := width // numbers.shape[-1], device=numbers.device)
    angles = numbers[..., None] / 10000 ** (2 * (channel // 2) / share)
    waves = torch.where(channel % 2 == 0, angles.sin(), angles.cos()).flatten(-2)
    return F.pad(waves, (0, width - waves.shape[-1]))


class Position(nn.Module):
    def __init__(self, config: Config, width: int) -> None:
        super().__init__()
        self._config, self._width, self._points = config, width, 1 + (config.coordinates == "min-max")
        if config.encoding == "mlp":
            self.mlp = nn.Sequential(
                nn.Linear(3 * self._points, 512), nn.LayerNorm(512), nn.ReLU(), nn.Linear(512, width)
            )

    def forward(self, points: Tensor) -> Tensor:
        """(..., width) from (..., 1 or 2, 3). It is zero for a point that is not known."""
        if self._config.encoding == "none":
            return points.new_zeros(*points.shape[:-2], self._width)
        points = points.expand(*points.shape[:-2], self._points, 3)
        numbers = voxels(points.nan_to_num(), self._config).flatten(-2)
        encoded = self.mlp(numbers) if self._config.encoding == "mlp" else sinusoids(numbers, self._width)
        return encoded * points.flatten(-2).isfinite().all(dim=-1, keepdim=True)
