"""What "on", "next to" and the rest mean for two boxes.

Each relation is a *misfit*: zero or less where anyone would say that it holds, one or more where nobody would, and in
between where people differ. A generator states only the first kind and denies only the second; a check objects only to
the second; a model that has rough boxes can take the number as a cost.
"""

import re
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from typing import Self

import numpy as np

from deixis.engine.scene.box import Box
from deixis.engine.scene.geometry import unit

NEVER = 9.0
_HOLLOW = re.compile(
    r"shel[fv]|case|cabinet|cupboard|wardrobe|closet|dresser|stand|sink|bath|box|basket|bin|bowl|can\b"
)


@dataclass(frozen=True)
class Bodies:
    """Boxes as upright prisms. Arrays have a row for each."""

    center: np.ndarray
    """(..., 2), from above."""
    axis: np.ndarray
    """(..., 2): the direction of the footprint's first side."""
    half: np.ndarray
    """(..., 2): half the lengths of its sides."""
    bottom: np.ndarray
    top: np.ndarray
    front: np.ndarray
    """(..., 2); zero for something that has none."""
    shape: np.ndarray
    """A number for each `Box.shape`."""
    wall: np.ndarray
    structure: np.ndarray
    """A wall, floor or ceiling."""
    hollow: np.ndarray
    """By its label, whether things go in it. A box alone does not tell a bookcase from a sofa."""

    @classmethod
    def of(cls, boxes: Sequence[Box]) -> Self:
        corners = np.array([box.corners for box in boxes]).reshape(-1, 8, 3)
        rotations = np.array([box.rotation for box in boxes]).reshape(-1, 3, 3)
        axis = unit(rotations[np.arange(len(boxes)), :2, np.abs(rotations[:, 2]).argmin(axis=1)])
        half = np.ptp(_in_frame(corners[..., :2], axis[:, None]), axis=1) / 2
        fronts = np.array([(0, 0) if box.front is None else box.front[:2] for box in boxes], float).reshape(-1, 2)
        labels = np.array([box.label.lower() for box in boxes], str)
        return cls(
            corners[..., :2].mean(axis=1),
            axis,
            np.maximum(half, 1e-3),
            corners[..., 2].min(axis=1),
            corners[..., 2].max(axis=1),
            unit(fronts),
            np.unique([box.shape or "" for box in boxes], return_inverse=True)[1],
            labels == "wall",
            np.isin(labels, ["wall", "floor", "ceiling"]),
            np.array([bool(_HOLLOW.search(label)) for label in labels], bool),
        )

    def __getitem__(self, index: np.ndarray | tuple[slice | None, ...]) -> Self:
        return type(self)(*(getattr(self, one.name)[index] for one in fields(self)))

    @cached_property
    def height(self) -> np.ndarray:
        return np.maximum(self.top - self.bottom, 1e-3)

    @cached_property
    def sides(self) -> np.ndarray:
        """(..., 3): the footprint's longer side, its shorter one, and the height."""
        return np.stack([2 * self.half.max(axis=-1), 2 * self.half.min(axis=-1), self.height], axis=-1)

    @cached_property
    def span(self) -> np.ndarray:
        """The longest side."""
        return self.sides.max(axis=-1)

    def reach(self, direction: np.ndarray) -> np.ndarray:
        """How far the footprint extends from its centre along a unit direction."""
        return _dot(np.abs(_in_frame(direction, self.axis)), self.half)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """From the footprint to (..., 2) points; zero within it."""
        return _length(np.maximum(np.abs(_in_frame(points - self.center, self.axis)) - self.half, 0))


class Pairs:
    """Subjects and anchors, broadcast against each other. `heading` is the way that a viewer looks."""

    def __init__(self, subject: Bodies, anchor: Bodies, heading: np.ndarray | None = None) -> None:
        self.subject, self.anchor, self.heading = subject, anchor, heading

    @cached_property
    def reversed(self) -> Pairs:
        other = Pairs(self.anchor, self.subject, self.heading)
        other.reversed = weakref.proxy(self)  # A reference cycle would keep large arrays until a collection.
        return other

    @cached_property
    def offset(self) -> np.ndarray:
        return self.subject.center - self.anchor.center

    @cached_property
    def astray(self) -> np.ndarray:
        """How far the subject's centre is outside the anchor's footprint."""
        return self.anchor.distance(self.subject.center)

    @cached_property
    def clearance(self) -> np.ndarray:
        """(..., 2): the space between the footprints along each of the anchor's sides; negative where they overlap."""
        cos, sin = np.moveaxis(np.abs(_in_frame(self.subject.axis, self.anchor.axis)), -1, 0)
        x, y = np.moveaxis(self.subject.half, -1, 0)
        extent = np.stack([cos * x + sin * y, sin * x + cos * y], axis=-1)
        return np.abs(_in_frame(self.offset, self.anchor.axis)) - self.anchor.half - extent

    @cached_property
    def apart(self) -> np.ndarray:
        """The space between the footprints."""
        return np.maximum(_length(np.maximum(self.clearance, 0)), _length(np.maximum(self.reversed.clearance, 0)))

    @cached_property
    def storeys(self) -> np.ndarray:
        """The height between the two; negative where their heights overlap."""
        return np.maximum(self.subject.bottom - self.anchor.top, self.anchor.bottom - self.subject.top)

    @cached_property
    def gap(self) -> np.ndarray:
        """The space between the boxes."""
        return np.hypot(self.apart, np.maximum(self.storeys, 0))

    @cached_property
    def side_by_side(self) -> np.ndarray:
        """A mug on a table is not plainly beside a chair, however close they are."""
        level = np.abs(self.subject.bottom - self.anchor.bottom) < 0.13
        large = np.minimum(self.subject.span, self.anchor.span) > 0.55
        stacked = (self.astray == 0) | (self.reversed.astray == 0)
        return np.where((level | (large & (self.storeys < -0.1))) & ~stacked, -1, 0.3)


def _on(pairs: Pairs) -> np.ndarray:
    thing, base = pairs.subject, pairs.anchor
    # A sofa's seat and a bookcase's shelves are well below the tops of their boxes.
    lowest = np.where(base.hollow, np.minimum(0.04, base.height), 0.25 * base.height)
    sunken = (base.bottom + lowest - 0.012 - thing.bottom) / np.where(base.hollow, 0.025, 0.1)
    bulky = np.log(thing.half.prod(axis=-1) / base.half.prod(axis=-1))
    resting = _all(pairs.astray / 0.15, (thing.bottom - base.top - 0.02) / 0.2, sunken, bulky)
    hanging = _all((pairs.apart - 0.015) / 0.1, (0.15 - thing.bottom) / 0.14, pairs.clearance.min(axis=-1) / 0.1)
    return np.where(thing.structure, NEVER, np.where(base.wall, hanging, resting))


def _in(pairs: Pairs) -> np.ndarray:
    thing, holder = pairs.subject, pairs.anchor
    proud = (thing.top - holder.top) / np.maximum(0.9 * thing.height, 0.1)
    sunken, bulky = (holder.bottom + 0.02 - thing.bottom) / 0.15, 2 * np.log(thing.span / holder.span)
    return _all(pairs.astray / 0.15, proud, sunken, bulky, np.where(holder.hollow, -1, 0.5))


def _above(pairs: Pairs) -> np.ndarray:
    thing, other = pairs.subject, pairs.anchor
    aligned = (np.minimum(pairs.astray, pairs.reversed.astray) - 0.1) / 0.6
    rise = (thing.top + thing.bottom - other.top - other.bottom) / 2
    return _all(aligned, np.minimum((other.top + 0.08 - thing.bottom) / 0.3, 0.5), (0.1 - rise) / 0.1)


def _below(pairs: Pairs) -> np.ndarray:
    thing, cover = pairs.subject, pairs.anchor
    within = _all(pairs.astray / 0.3, (thing.top + 0.05 - cover.top) / 0.15, (thing.bottom - cover.bottom - 0.02) / 0.1)
    return np.minimum(_above(pairs.reversed), _all(within, np.where(cover.hollow, 0.5, -1)))


def _next_to(pairs: Pairs) -> np.ndarray:
    reach = np.clip(0.8 * np.maximum(pairs.subject.span, pairs.anchor.span), 0.12, 0.35)
    return _all((pairs.gap - reach) / (1.8 * reach), pairs.side_by_side)


def _toward(pairs: Pairs, direction: np.ndarray, most: float) -> np.ndarray:
    """That the subject is off the side of the anchor that faces `direction`, and no more than `most` from it."""
    across = np.stack([direction[..., 1], -direction[..., 0]], axis=-1)
    ahead, edge = _dot(pairs.offset, direction), pairs.anchor.reach(direction)
    aside = np.abs(_dot(pairs.offset, across)) - np.maximum(pairs.anchor.reach(across), pairs.subject.reach(across))
    misfit = _all(
        (edge - ahead) / (edge + 0.02), aside / (0.8 + np.abs(ahead)), (pairs.gap - most) / 3, pairs.side_by_side
    )
    return np.where(_length(direction) > 0, misfit, 0.5)


def _forward(pairs: Pairs) -> np.ndarray:
    """The way that the anchor faces or, if it has no front, the way to the viewer."""
    front = pairs.anchor.front
    return front if pairs.heading is None else np.where(_length(front)[..., None] > 0, front, -pairs.heading)


def _rightward(pairs: Pairs) -> np.ndarray:
    """The viewer's right. Unless a heading is given, the viewer faces the anchor's front."""
    heading = -pairs.anchor.front if pairs.heading is None else pairs.heading
    return np.stack([heading[..., 1], -heading[..., 0]], axis=-1)


def _facing(pairs: Pairs) -> np.ndarray:
    front = pairs.subject.front
    ahead, aside = np.moveaxis(_in_frame(-pairs.offset, front), -1, 0)
    missed = np.abs(aside) - 0.8 * pairs.anchor.reach(np.stack([front[..., 1], -front[..., 0]], axis=-1))
    behind = (pairs.subject.reach(front) - ahead) / (pairs.subject.reach(front) + 0.01)
    misfit = _all(
        missed / (0.3 + np.abs(ahead)), behind, np.minimum(pairs.apart / 3.5 - 1, 0.5), np.minimum(pairs.storeys, 0.5)
    )
    return np.where(_length(front) > 0, misfit, 0.5)


def _bigger(pairs: Pairs) -> np.ndarray:
    ratios = np.log(pairs.subject.sides / pairs.anchor.sides)
    volume, span = 1 - ratios.sum(axis=-1) / 0.35, 1 - np.log(pairs.subject.span / pairs.anchor.span) / 0.1
    return np.maximum(np.minimum(volume, span), np.minimum(np.maximum(volume, span), 0.5))


def _taller(pairs: Pairs) -> np.ndarray:
    return 1 - (pairs.subject.height - pairs.anchor.height) / np.maximum(0.12 * pairs.anchor.height, 0.04)


def _same_shape(pairs: Pairs) -> np.ndarray:
    stretch = np.ptp(np.log(pairs.subject.sides / pairs.anchor.sides), axis=-1)
    return _all((stretch - 0.06) / 0.5, np.where(pairs.subject.shape == pairs.anchor.shape, -1, 1))


RELATIONS: dict[str, Callable[[Pairs], np.ndarray]] = {
    "on": _on,
    "supporting": lambda pairs: _on(pairs.reversed),
    "in": _in,
    "against": lambda p: _all((p.apart - 0.1) / 0.4, (p.subject.bottom - 0.03) / 2, np.where(p.anchor.wall, -1, NEVER)),
    "above": _above,
    "below": _below,
    "next to": _next_to,
    "near": lambda pairs: _all((pairs.gap - 0.7) / 1.1, np.where(pairs.apart > 0, -1, 0.3)),
    "in front of": lambda pairs: _toward(pairs, _forward(pairs), 1.2),
    "behind": lambda pairs: _toward(pairs, -_forward(pairs), 1.2),
    "left of": lambda pairs: _toward(pairs, -_rightward(pairs), 1.0),
    "right of": lambda pairs: _toward(pairs, _rightward(pairs), 1.0),
    "facing": _facing,
    "bigger than": _bigger,
    "smaller than": lambda pairs: _bigger(pairs.reversed),
    "taller than": _taller,
    "shorter than": lambda pairs: _taller(pairs.reversed),
    "same shape as": _same_shape,
}
STRUCTURAL = ("on", "against")
"""The only relations whose anchor may be a wall or a floor."""
COMPARATIVE = ("bigger than", "smaller than", "taller than", "shorter than", "same shape as")


def between(things: Bodies, first: Bodies, second: Bodies) -> np.ndarray:
    """The misfit of each thing's being between two anchors."""
    line = second.center - first.center
    length = _length(line) + 1e-6
    along, aside = np.moveaxis(_in_frame(things.center - first.center, unit(line)), -1, 0)
    ends = Pairs(things, first), Pairs(things, second)
    inward = np.minimum(along - first.reach(unit(line)), length - along - second.reach(unit(line)))
    width = np.clip(0.15 * length, 0.08, 0.3)
    loose = np.minimum(np.maximum(ends[0].gap, ends[1].gap) - 1.2, 0.5)
    beyond = (0.1 - np.minimum(along, length - along) / length) / 0.1
    return _all(
        (np.abs(aside) - width) / (0.3 + 0.2 * length),
        np.minimum(-inward / 0.2, 0.5),
        beyond,
        loose,
        *(end.side_by_side for end in ends),
    )


def _all(*misfits: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, misfits)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(vectors, vectors))


def _in_frame(vectors: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Components along a unit axis and to its left."""
    return np.stack([_dot(vectors, axis), axis[..., 0] * vectors[..., 1] - axis[..., 1] * vectors[..., 0]], axis=-1)
