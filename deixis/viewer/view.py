"""Everything that decides what the points look like, as one value that can be handed to the drawing thread."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from deixis.engine.palette import Color
from deixis.engine.scene.geometry import point_spacing
from deixis.viewer.camera import Camera

ColorMode = Literal["rgb", "height", "instance", "coverage", "match"]

SLOTS = 255
"""Each pixel keeps its object in eight bits, so tinting one never redraws the points. Object n has slot n % 255 + 1."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points in random order, so that any prefix is an even sample."""

    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    colors: np.ndarray | None = None
    extent: np.ndarray = field(default_factory=lambda: np.array([[-1.0, -1, 0], [1, 1, 1]]))

    @cached_property
    def spacing(self) -> float:
        return point_spacing(self.points) if len(self.points) else 0.0


@dataclass(frozen=True, eq=False)
class View:
    cloud: Cloud = field(default_factory=Cloud)
    camera: Camera = field(default_factory=lambda: Camera(np.zeros(3), 5.0))
    size: tuple[int, int] = (1, 1)
    """In device pixels."""
    pixel_ratio: float = 1.0
    mode: ColorMode = "rgb"
    ceiling: float = np.inf
    """Points above this height are hidden."""
    point_scale: float = 1.0
    owners: np.ndarray | None = None
    """Each point's object, or -1."""
    levels: np.ndarray | None = None
    """A byte for each point: above zero if no chosen frame sees it, or else how well it matches a text."""
    tints: np.ndarray = field(default_factory=lambda: np.zeros((SLOTS + 1, 4), np.uint8))
    """A colour and a strength for each slot."""
    background: Color = (0, 0, 0)

    @cached_property
    def depth_range(self) -> tuple[float, float]:
        """The nearest and farthest depths drawn, fitted to the cloud."""
        reach = float(np.linalg.norm(self.cloud.extent[1] - self.cloud.extent[0]))
        distance = float(np.linalg.norm(self.cloud.extent.mean(axis=0) - self.camera.pose[:3, 3]))
        return max(distance - 2 * reach, min(0.05, self.camera.distance / 10)), distance + 2 * reach + 1e-3

    def halved(self) -> Self:
        """The same view with a quarter of the pixels."""
        width, height = self.size
        return replace(self, size=((width + 1) // 2, (height + 1) // 2), pixel_ratio=self.pixel_ratio / 2)

    def same_tags(self, other: Self) -> bool:
        return self.cloud is other.cloud and self.owners is other.owners and self.levels is other.levels

    def same_points(self, other: Self) -> bool:
        """Whether the two differ at most in shading."""
        plain = ("camera", "size", "pixel_ratio", "mode", "ceiling", "point_scale")
        return self.same_tags(other) and all(getattr(self, name) == getattr(other, name) for name in plain)
