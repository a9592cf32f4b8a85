"""A scene as the checks see it."""

from collections.abc import Mapping, Sequence

import numpy as np

from deixis.annotate.checks.nouns import Nouns
from deixis.annotate.records import Stated
from deixis.annotate.sites import Site
from deixis.engine.scene.description import Description
from deixis.engine.scene.graph import SceneGraph, Viewpoint
from deixis.engine.scene.relations import NEVER

_MAX_MATRIX_OBJECTS = 500
"""In a scene with more objects, a relation is computed only for the anchors that a text names."""
_MAX_CACHED_VALUES = 20_000_000

_SLACK = {
    "on": ("in",),
    "in": ("on",),
    "above": ("on",),
    "below": ("supporting",),
    "near": ("next to",),
    "against": ("next to",),
}
"""People say the one for the other."""


class Facts:
    def __init__(self, site: Site, stated: Mapping[str, Sequence[Stated]]) -> None:
        self.boxes, self.nouns, self._level = site.boxes, Nouns(site.boxes), site.level
        placed = [box.transformed(site.level) for box in site.boxes]
        self.graph = SceneGraph(placed, [room.transformed(site.level) for room in site.rooms]) if placed else None
        self._columns: dict[tuple[str, int], np.ndarray] = {}
        position = self.nouns.position
        self._stated = [
            (one.relation, position[name], position[str(one.anchor)], one.holds)
            for name, own in stated.items()
            for one in own
            if name in position and str(one.anchor) in position
        ]

    def name(self, at: int) -> str:
        return f"{self.boxes[at].label} #{self.boxes[at].id}"

    def compute_misfits(self, relation: str, anchors: Sequence[int]) -> np.ndarray:
        """(objects, anchors), from the boxes alone."""
        assert self.graph
        if len(self.boxes) <= _MAX_MATRIX_OBJECTS:
            return self.graph.matrix(relation)[:, anchors]
        if len(self._columns) * len(self.boxes) > _MAX_CACHED_VALUES:
            self._columns.clear()
        for anchor in anchors:
            if (relation, anchor) not in self._columns:
                self._columns[relation, anchor] = self.graph.misfit(relation, [anchor])[:, 0]
        return np.column_stack([self._columns[relation, anchor] for anchor in anchors])

    def compute_gaps(self, anchors: Sequence[int]) -> np.ndarray:
        """(objects, anchors): the distance between the boxes."""
        assert self.graph
        if len(self.boxes) <= _MAX_MATRIX_OBJECTS:
            return self.graph.pairs.gap[:, anchors]
        return np.column_stack([self.graph.gaps(anchor) for anchor in anchors])

    def misfit(self, relation: str, anchors: Sequence[int], viewpoint: Viewpoint | None) -> np.ndarray:
        """(objects,): with whichever anchor suits each best. What an annotator has stated overrules the boxes."""
        assert self.graph
        misfit = np.minimum.reduce(
            [self.compute_misfits(name, anchors) for name in (relation, *_SLACK.get(relation, ()))]
        )
        if relation in ("left of", "right of", "in front of", "behind") and viewpoint:
            seen = self.graph.misfit(relation, anchors, viewpoint.heading)
            misfit = seen if relation in ("left of", "right of") else np.minimum(misfit, seen)
        if relation not in ("on", "against", "below"):  # A wall's or a floor's box says too little of the rest.
            misfit[:, self.graph.bodies.structure[anchors]] = 0.5
        for name, subject, anchor, holds in self._stated:
            if name == relation and anchor in anchors:
                misfit[subject, list(anchors).index(anchor)] = -1 if holds else NEVER
        return misfit.min(axis=1)

    def viewpoint(self, description: Description) -> Viewpoint | None:
        if not description.viewpoint:
            return None
        position, direction = np.array(description.viewpoint) @ self._level[:3, :3].T
        return Viewpoint(tuple(position + self._level[:3, 3]), tuple(direction))
