"""How well objects' places fit spatial words: the scene graph's misfits, taken as costs."""

from collections.abc import Sequence

import numpy as np

from deixis.engine.scene import Box, Scene
from deixis.engine.scene.geometry import unit
from deixis.engine.scene.graph import SceneGraph, Viewpoint

_WORST = -8.0
_COSTS = {"on": 1.6, "in": 1.5, "above": 2.5, "below": 2.5, "next to": 1.2, "supporting": 1.0}
"""What a misfit of one costs, for the relations that rough boxes blur. Any other is all but ruled out by it."""
_RULED_OUT = 3.5
_UPRIGHT = ("on", "in", "above", "below")


class Layout:
    """`viewpoint` is the camera pose that left and right are judged from."""

    def __init__(self, boxes: Sequence[Box], scene: Scene, viewpoint: np.ndarray | None) -> None:
        self.graph, middle = SceneGraph(boxes, scene.rooms), scene.extent.mean(axis=0)
        self._centers, self._middle = np.array([box.center for box in boxes]), middle
        self.elsewhere = np.zeros(len(boxes))
        self._eye = middle if viewpoint is None else viewpoint[:3, 3]
        self._heading = None if viewpoint is None else np.cross([0, 0, 1], viewpoint[:3, 0])[:2]

    def confine(self, room: str) -> None:
        """Rule out whatever is not in a room of that name."""
        named = [one.label == room for one in self.graph.rooms]
        self.elsewhere = np.where(self.graph.within[named].any(axis=0), 0, 3 * _WORST)

    def face(self, anchor: int) -> None:
        """Judge left and right as someone who looks at this object's front, or at it from the middle of the room."""
        front = self.graph.bodies.front[anchor]
        self._heading = -front if front.any() else unit((self._centers[anchor] - self._middle)[:2])

    def gap(self, anchor: int) -> np.ndarray:
        """From each object to the anchor: mostly the space between them, partly the distance between their centres."""
        return 0.8 * self.graph.gaps(anchor) + 0.2 * np.linalg.norm(self._centers - self._centers[anchor], axis=1)

    def fit(self, relation: str, anchor: int) -> np.ndarray:
        """The log-probability that each object stands in that relation to the anchor."""
        misfit = self.graph.misfit(relation, [anchor], self._ahead(self._centers[anchor]))[:, 0]
        cost = _COSTS.get(relation, _RULED_OUT) * np.maximum(misfit, 0)
        return np.maximum(-cost - (0.3 if relation in _UPRIGHT else 1) * self.gap(anchor), _WORST)

    def between(self, first: int, second: int) -> np.ndarray:
        """The log-probability that each object is between two others."""
        cost = _RULED_OUT * np.maximum(self.graph.between(first, second), 0)
        return np.maximum(-cost - 0.3 * (self.gap(first) + self.gap(second)), _WORST)

    def extremity(self, rank: str, among: np.ndarray) -> np.ndarray:
        """A measure that is greatest for the largest, the leftmost and so on."""
        x, y = self._ahead(self._centers[among].mean(axis=0))
        return self.graph.extremity(rank, viewpoint=Viewpoint(tuple(self._eye), (x, y, 0)))[0] / 4

    def _ahead(self, towards: np.ndarray) -> np.ndarray:
        return unit((towards - self._middle)[:2] + np.array([0, 1e-6]) if self._heading is None else self._heading)
