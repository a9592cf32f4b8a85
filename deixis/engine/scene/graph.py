"""The scene graph: how a scene's objects stand to each other, to its rooms and to a viewer, from their boxes alone.

Objects are named by their positions among the boxes. Results are misfits, as `relations` explains.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deixis.engine.errors import DeixisError
from deixis.engine.progress import Report, silent, track
from deixis.engine.scene.box import Box
from deixis.engine.scene.geometry import looking, unit
from deixis.engine.scene.relations import COMPARATIVE, NEVER, RELATIONS, STRUCTURAL, Bodies, Pairs, between
from deixis.engine.scene.room import Room

PLACES = ("in the corner", "in the middle")
SIDES = ("to the left", "to the right", "ahead", "to the back")
MAX_COMPARED_PAIRS = 16_000_000
"""Most such pairs are listed, at about 200 bytes each."""
_NEIGHBOURS = 1.0
_BATCH_SIZE = 2**15
"""Pairs or triples of objects that are evaluated at once. Their arrays fit the processor's cache."""
_RELATION_NAMES = sorted([*RELATIONS, *PLACES, "between", "closest", "farthest"])
_NO_ANCHOR = -1


class Viewpoint(NamedTuple):
    """Where someone's eyes are, and the way that they look."""

    position: tuple[float, float, float]
    direction: tuple[float, float, float]

    @classmethod
    def of(cls, pose: np.ndarray) -> Viewpoint:
        """A camera's, made level. It goes by the camera's right, which one that looks straight down also has."""
        x, y, z = pose[:3, 3].tolist()
        return cls((x, y, z), (-pose[1, 0], pose[0, 0], 0.0))

    @property
    def heading(self) -> np.ndarray:
        return unit(np.array(self.direction[:2], float))

    @property
    def pose(self) -> np.ndarray:
        """That of a level camera there."""
        return looking(np.array(self.position), np.arctan2(self.direction[1], self.direction[0]), 0)


class Relation(NamedTuple):
    """An edge of the graph, between objects' ids."""

    subject: int | str
    relation: str
    anchors: tuple[int | str, ...]


class SceneGraph:
    """Boxes are in metres, with Z up. A scene that has no rooms is one room, as large as its objects."""

    def __init__(self, boxes: Sequence[Box], rooms: Sequence[Room] = ()) -> None:
        self.boxes, self.bodies = tuple(boxes), Bodies.of(boxes)
        self.rooms = tuple(rooms) or (_room_round(boxes),)
        named = np.array([[box.room == room.id for box in boxes] for room in self.rooms], bool)
        inside = np.array([room.depth(self.bodies.center) > -0.012 for room in self.rooms])
        # The middle of an L-shaped room's floor may be in another room.
        self.within = np.where(self.bodies.structure & named.any(axis=0), named, inside)
        """(rooms, objects). A door is in both of its rooms."""
        self._room_membership = (self.within | ~self.within.any(axis=0)).astype(np.float32)
        self._known: dict[str, np.ndarray] = {}

    def misfit(self, relation: str, anchors: Sequence[int], heading: np.ndarray | None = None) -> np.ndarray:
        """(objects, anchors). Left, right, front and back go by `heading` where they do not by the anchor's front."""
        return self._misfit(relation, self._paired(anchors, heading), np.array(anchors, int))

    def matrix(self, relation: str) -> np.ndarray:
        """`misfit` with every object as an anchor. It is kept."""
        if relation not in self._known:
            self._known[relation] = self._misfit(relation, self.pairs, np.arange(len(self.boxes)))
        return self._known[relation]

    @cached_property
    def pairs(self) -> Pairs:
        return self._paired(range(len(self.boxes)))

    def gaps(self, anchor: int) -> np.ndarray:
        """The space between each object and the anchor."""
        return self._paired([anchor]).gap[:, 0]

    def between(self, first: int, second: int) -> np.ndarray:
        misfit = between(self.bodies, self.bodies[np.array([first])], self.bodies[np.array([second])])
        misfit[[first, second]] = NEVER
        return np.where(self._together(np.array([first, second])).all(axis=1) & ~self.bodies.structure, misfit, NEVER)

    def place(self, place: str) -> np.ndarray:
        """The misfit of each object's being at one of `PLACES` in its room."""
        if place not in self._known:
            misfit = np.full(len(self.boxes), NEVER)
            for room, inside in zip(self.rooms, self.within & ~self.bodies.structure, strict=True):
                things, flat = self.bodies[inside], room.outline[:, :2]
                if place == "in the corner":
                    own = (things[:, None].distance(room.corners).min(axis=1, initial=NEVER) - 0.4) / 0.8
                else:
                    away = np.abs(things.center - (flat.min(axis=0) + flat.max(axis=0)) / 2) / np.ptp(flat, axis=0)
                    own = (away.max(axis=1) - 0.13) / 0.2
                misfit[inside] = np.minimum(misfit[inside], own)
            self._known[place] = misfit
        return self._known[place]

    def side(self, side: str, viewpoint: Viewpoint) -> np.ndarray:
        """The misfit of each object's being on one of a viewer's `SIDES`."""
        ahead, right = self._seen_from(viewpoint)
        bearing = np.degrees(np.arctan2(right, ahead)) - (-90, 90, 0, 180)[SIDES.index(side)]
        off = np.abs((bearing + 180) % 360 - 180)
        sure = 20 if side == "ahead" else 35 if side == "to the back" else 50
        return np.where(np.hypot(ahead, right) > 0.3, (off - sure) / (90 - sure), 0.5)

    def extremity(self, rank: str, anchor: int | None = None, viewpoint: Viewpoint | None = None) -> np.ndarray:
        """(readings, objects): measures that are greatest for the largest, the leftmost and so on.

        A difference of one is plain to see. Where a word can be read in two ways, there is a row for each.
        `closest` and `farthest` are from the anchor or, without one, from the viewpoint.
        """
        bodies = self.bodies
        if rank in _OPPOSITES:
            return -self.extremity(_OPPOSITES[rank], anchor, viewpoint)
        if rank == "largest":
            return np.array([np.log(bodies.sides).sum(axis=1) / 0.25, np.log(bodies.span) / 0.06])
        if rank == "tallest":
            return np.log(bodies.height)[None] / 0.1
        if rank == "highest":
            return np.array([bodies.bottom, bodies.top]) / 0.12
        if anchor is not None:
            return _measure_remoteness(self._paired([anchor]))[..., 0]
        assert viewpoint
        ahead, right = self._seen_from(viewpoint)
        if rank == "rightmost":
            return np.array([right / 0.2, np.arctan2(right, ahead) / 0.04])
        return np.array([bodies.distance(np.array(viewpoint.position[:2])), np.hypot(ahead, right)]) / 0.25

    def relations(self, progress: Report = silent) -> list[Relation]:
        """What plainly holds of each object and its neighbours. Sizes are compared between things of one label."""
        object_count = len(self.boxes)
        label_codes = np.unique([box.label for box in self.boxes], return_inverse=True)[1]
        if (pair_count := int((np.bincount(label_codes) ** 2).sum())) > MAX_COMPARED_PAIRS:
            raise DeixisError(
                f"The graph would compare the sizes of {pair_count:,} pairs of objects with the same label; "
                f"the limit is {MAX_COMPARED_PAIRS:,}."
            )
        step = max(_BATCH_SIZE // max(object_count, 1), 1)
        batches = [_make_edges(np.flatnonzero(self.place(place) <= 0), place) for place in PLACES]
        for start in track(range(0, object_count, step), "Finding relations", progress):
            batches += self._find_edges(np.arange(start, min(start + step, object_count)), label_codes)
        edges = np.concatenate(batches)
        ids = [box.id for box in self.boxes]
        single_anchors = [*((object_id,) for object_id in ids), ()]  # `_NO_ANCHOR` indexes the last.
        return [
            Relation(ids[subject], _RELATION_NAMES[code], single_anchors[first] + single_anchors[second])
            for subject, code, first, second in zip(*edges[np.lexsort(edges.T[::-1])].T.tolist(), strict=True)
        ]

    def _find_edges(self, anchors: np.ndarray, label_codes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the edges of some anchors. Each relation is evaluated only on the pairs for which it is listed."""
        all_pairs = self._paired(anchors.tolist())
        is_eligible = ~self.bodies.structure[:, None] & (np.arange(len(self.boxes))[:, None] != anchors)
        is_in_same_room = is_eligible & self._together(anchors)
        is_neighbour = is_in_same_room & (all_pairs.apart <= _NEIGHBOURS)
        has_same_label = is_eligible & (label_codes[:, None] == label_codes[anchors])
        spatial_relations = [relation for relation in RELATIONS if relation not in COMPARATIVE]
        for mask, relations in ((is_neighbour, spatial_relations), (has_same_label, COMPARATIVE)):
            subjects, columns = np.nonzero(mask)
            pair_anchors = anchors[columns]
            pairs = Pairs(self.bodies[subjects], self.bodies[pair_anchors])
            for relation in relations:
                holds = (RELATIONS[relation](pairs) <= 0) & (relation in STRUCTURAL or ~pairs.anchor.structure)
                yield _make_edges(subjects[holds], relation, pair_anchors[holds])
                if relation == "next to":
                    yield from self._find_between_edges(subjects[holds], pair_anchors[holds])
        remoteness = _measure_remoteness(all_pairs)
        for column in np.flatnonzero(~self.bodies.structure[anchors]):
            candidates = np.flatnonzero(is_in_same_room[:, column])
            for rank, sign in (("closest", -1), ("farthest", 1)):
                if (subject := ranked(sign * remoteness[..., column], candidates)) is not None:
                    yield _make_edges(np.array([subject]), rank, anchors[column])

    def _find_between_edges(self, neighbours: np.ndarray, middles: np.ndarray) -> Iterator[np.ndarray]:
        """Given that each of `neighbours` is next to its entry of `middles`, yield who is between two of them."""
        triples = (
            (middle, *ends)
            for middle in np.unique(middles).tolist()
            for ends in itertools.combinations(neighbours[middles == middle].tolist(), 2)
        )
        for batch in itertools.batched(triples, _BATCH_SIZE, strict=False):
            subjects, firsts, seconds = np.array(batch).T
            holds = between(self.bodies[subjects], self.bodies[firsts], self.bodies[seconds]) <= 0
            yield _make_edges(subjects[holds], "between", firsts[holds], seconds[holds])

    def _paired(self, anchors: Sequence[int], heading: np.ndarray | None = None) -> Pairs:
        return Pairs(self.bodies[:, None], self.bodies[np.array(anchors, int)[None]], heading)

    def _together(self, anchors: np.ndarray) -> np.ndarray:
        """Nothing is next to what is on the other side of a wall. What is in no room may be next to anything."""
        return self._room_membership.T @ self._room_membership[:, anchors] > 0

    def _misfit(self, relation: str, pairs: Pairs, anchors: np.ndarray) -> np.ndarray:
        possible = ~pairs.subject.structure & (np.arange(len(self.boxes))[:, None] != anchors)
        if relation not in STRUCTURAL:
            possible &= ~pairs.anchor.structure
        if relation not in COMPARATIVE:
            possible &= self._together(anchors)
        return np.where(possible, RELATIONS[relation](pairs), NEVER)

    def _seen_from(self, viewpoint: Viewpoint) -> tuple[np.ndarray, np.ndarray]:
        offsets, (x, y) = self.bodies.center - viewpoint.position[:2], viewpoint.heading
        return offsets @ (x, y), offsets @ (y, -x)


def apply_overrides(
    relations: list[Relation], overrides: Sequence[tuple[Relation, bool]], boxes: Sequence[Box]
) -> list[Relation]:
    """Return `relations` with the overrides that are paired with True, and without those paired with False.

    Ids are compared as strings. An override that names an object outside `boxes` is ignored.
    """
    if not overrides:
        return relations
    ids = {str(box.id): box.id for box in boxes}

    def make_key(relation: Relation) -> tuple[str, ...]:
        return relation.relation, str(relation.subject), *sorted(map(str, relation.anchors))

    latest = {make_key(relation): (relation, holds) for relation, holds in overrides}
    return [relation for relation in relations if make_key(relation) not in latest] + [
        Relation(ids[str(subject)], name, tuple(ids[str(anchor)] for anchor in anchors))
        for (subject, name, anchors), holds in latest.values()
        if holds and all(str(object_id) in ids for object_id in (subject, *anchors))
    ]


def _make_edges(
    subjects: np.ndarray, relation: str, first: np.ndarray | int = _NO_ANCHOR, second: np.ndarray | int = _NO_ANCHOR
) -> np.ndarray:
    """Return rows of (subject, index in `_RELATION_NAMES`, first anchor, second anchor)."""
    return np.column_stack(np.broadcast_arrays(subjects, _RELATION_NAMES.index(relation), first, second))


def _measure_remoteness(pairs: Pairs) -> np.ndarray:
    """Return the readings of `farthest`, on a new first axis: the gap, and the distance between the centres."""
    subject, anchor = pairs.subject, pairs.anchor
    rise = (subject.top + subject.bottom) / 2 - (anchor.top + anchor.bottom) / 2
    return np.array([pairs.gap, np.sqrt(pairs.offset[..., 0] ** 2 + pairs.offset[..., 1] ** 2 + rise**2)]) / 0.2


_OPPOSITES = {
    "smallest": "largest",
    "shortest": "tallest",
    "lowest": "highest",
    "leftmost": "rightmost",
    "closest": "farthest",
}


def ranked(extremity: np.ndarray, among: np.ndarray, place: int = 1) -> int | None:
    """Which of some objects comes first, or second and so on; None unless that is plain on every reading."""
    if len(among) < max(place, 2):
        return None
    values = extremity[:, among]
    order = np.argsort(-values[0], kind="stable")
    leads = values[:, order] - values[:, order[place - 1], None]
    return (
        int(among[order[place - 1]]) if (leads[:, : place - 1] >= 1).all() and (leads[:, place:] <= -1).all() else None
    )


def _room_round(boxes: Sequence[Box]) -> Room:
    corners = np.concatenate([box.corners for box in boxes]) if boxes else np.zeros((1, 3))
    (west, south, z), (east, north, _) = corners.min(axis=0) - 1e-3, corners.max(axis=0) + 1e-3
    return Room(0, "room", np.array([(west, south, z), (east, south, z), (east, north, z), (west, north, z)]))
