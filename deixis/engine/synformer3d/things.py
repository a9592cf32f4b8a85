"""A scene's objects as the model is given them: whatever is known of each. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from deixis.engine.objects.vocabulary import NAMES, plain
from deixis.engine.scene import Box, Room, Scene
from deixis.engine.scene.box import iou, owners
from deixis.engine.scene.color_names import color_name
from deixis.engine.scene.geometry import about_z, unit
from deixis.engine.scene.graph import Viewpoint

GUESSES = 4
"""How many names an object may have."""
TRAITS = 27
_SAME = 0.9
_FEWEST_POINTS = 8
_LEAST_BELIEF = 0.02

Guesses = Sequence[tuple[str, float]]
"""Names for an object, each with its probability."""


@dataclass(frozen=True)
class Things:
    """Arrays have a row for each. Positions are from the middle of the object's room, along its walls."""

    bounds: np.ndarray
    """(n, 6): centre and size."""
    ways: np.ndarray
    """(n, 3, 2): which way one looks at it, going by the nearest walls; from the room's middle; and by its front."""
    traits: np.ndarray
    """(n, TRAITS): what is true of it however the scene is turned."""
    room: np.ndarray
    words: np.ndarray
    """(n, GUESSES + 3) strings: its names, then its room's, its shape's and its colour's. Empty where unknown."""
    belief: np.ndarray
    """(n, GUESSES): in each name."""
    points: np.ndarray
    """(n,) objects: (points, 6) positions in the unit ball and colours from -1 to 1, or None."""

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, one.name)[rows] for one in fields(self)))


class Setting(NamedTuple):
    things: Things
    members: list[list[int]]
    """For each thing, the boxes that it stands for, surest first. A detector may give one box several labels."""
    rotation: np.ndarray
    origin: np.ndarray

    def viewer(self, viewpoint: Viewpoint | None) -> np.ndarray:
        """(4,): a viewpoint's position and heading among the things; zeros for none."""
        if viewpoint is None:
            return np.zeros(4, np.float32)
        turned = np.array([viewpoint.position, viewpoint.direction]) @ self.rotation
        return np.append((turned[0] - self.origin)[:2], unit(turned[1, :2])).astype(np.float32)


def setting_of(
    boxes: Sequence[Box],
    rooms: Sequence[Room] = (),
    looks: Sequence[Guesses] | None = None,
    points: Sequence[np.ndarray | None] | None = None,
    *,
    trusted: bool = False,
) -> Setting:
    """`looks` stands in for the labels, and may be `trusted` as a detector's are. `object` is no label."""
    sizes, axes = np.array([box.size for box in boxes]), np.array([box.rotation for box in boxes])
    rotation = _along_walls(sizes, axes)
    centers = np.array([box.center for box in boxes]) @ rotation
    sizes = np.maximum((np.abs(rotation.T @ axes) @ sizes[..., None])[..., 0], 0.01)
    scores = np.clip([box.score for box in boxes], 1e-3, 1)
    members = _twins(np.hstack([centers, sizes]), scores)
    own = np.array([group[0] for group in members])
    chosen, centers, sizes, sureness = (
        [boxes[index] for index in own.tolist()],
        centers[own],
        sizes[own],
        scores[own] / scores.max(),
    )
    low, high, sure = centers - sizes / 2, centers + sizes / 2, sureness >= min(0.3, np.median(sureness))
    limits = np.array([low[sure].min(axis=0), high[sure].max(axis=0)])
    origin = np.append(limits.mean(axis=0)[:2], np.quantile(low[sure, 2], 0.08))
    depths = np.array([np.zeros(len(own)), *(room.depth(centers @ rotation.T) + 0.05 for room in rooms)])
    room = depths.argmax(axis=0)
    outlines = [limits[:, :2], *((one.outline @ rotation)[:, :2] for one in rooms)]
    walls = np.array([[outline.min(axis=0), outline.max(axis=0)] for outline in outlines])[room] - origin[:2]
    bounds = np.hstack([centers - origin, sizes])

    words, belief = np.full((len(own), GUESSES + 3), "", object), np.zeros((len(own), GUESSES), np.float32)
    for row, (group, box) in enumerate(zip(members, chosen, strict=True)):
        labels = [(plain(boxes[at].label), scores[at] / scores[group].sum()) for at in group]
        guesses = [one for one in (looks[group[0]] if looks else labels) if one[0] not in ("", "object")][:GUESSES]
        for column, (name, share) in enumerate(guesses):
            words[row, column], belief[row, column] = name, share
        named = plain(rooms[room[row] - 1].label) if room[row] else ""
        words[row, GUESSES:] = named, plain(box.shape or ""), color_name(box.color) if box.color else ""
    clouds = np.full(len(own), None, object)
    for row, at in enumerate(own.tolist() if points else ()):
        assert points
        clouds[row] = None if (cloud := points[at]) is None else _normalised(cloud, rotation)
    fronts = unit(np.array([np.zeros(3) if box.front is None else box.front for box in chosen]) @ rotation[:, :2])
    ways, place = _placed(bounds, walls)
    known = [
        sureness,
        np.log(sureness) / 3,
        belief[:, 0],
        np.full(len(own), bool(looks) and not trusted),
        fronts.any(axis=1),
    ]
    traits = np.column_stack([_measured(bounds), place, _coloured(chosen), *known])
    ways = np.concatenate([ways, -fronts[:, None]], axis=1)
    numbers = (array.astype(np.float32) for array in (bounds, ways, traits))
    return Setting(
        Things(next(numbers), next(numbers), next(numbers), room, words, belief, clouds), members, rotation, origin
    )


def likeliest(kinds: np.ndarray) -> Guesses:
    """From the probability of each name in the vocabulary."""
    return [(NAMES[at], float(kinds[at])) for at in np.argsort(-kinds)[:GUESSES] if kinds[at] > _LEAST_BELIEF]


def points_of(scene: Scene, boxes: Sequence[Box], count: int) -> list[np.ndarray | None]:
    """`count` of each object's points, with their colours, or None if it has too few."""
    most = slice(400_000)  # The points are in random order.
    exact = scene.instances is not None and scene.objects is not None and len(boxes) == len(scene.objects)
    owner = scene.instances[most] if scene.instances is not None and exact else owners(scene.points[most], boxes)
    if exact and len(empty_indices := np.setdiff1d(np.arange(len(boxes)), owner)):
        # An object that was added or edited has no instance mask: it takes the unassigned points in its box.
        owner = owner.copy()
        is_unassigned = owner < 0
        empty_boxes = [boxes[index] for index in empty_indices.tolist()]
        owner[is_unassigned] = np.append(empty_indices, -1)[owners(scene.points[most][is_unassigned], empty_boxes)]
    colors = np.full((len(owner), 3), 128) if scene.colors is None else scene.colors
    rows = (np.flatnonzero(owner == at) for at in range(len(boxes)))
    picks = (np.resize(own, count) if len(own) >= _FEWEST_POINTS else None for own in rows)
    return [None if own is None else np.hstack([scene.points[own], colors[own]]) for own in picks]


def renamed(things: Things, name: str, belief: np.ndarray) -> Things:
    """With one more guess for those that may be it, in place of the weakest. The other guesses make room."""
    words, beliefs, may = things.words.copy(), things.belief.copy(), belief > _LEAST_BELIEF
    beliefs[may] *= 1 - belief[may, None]
    words[may, GUESSES - 1], beliefs[may, -1] = name, belief[may]
    return replace(things, words=words, belief=beliefs)


def _along_walls(sizes: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The turn about Z that most of the boxes have, to within a right angle."""
    level = axes[np.arange(len(axes)), :2, np.abs(axes[:, 2]).argmin(axis=1)]
    return about_z(float(np.angle(sizes.max(axis=1) ** 2 @ (level @ [1, 1j]) ** 4)) / 4)


def _twins(bounds: np.ndarray, scores: np.ndarray) -> list[list[int]]:
    """True objects, which all score the same, are never taken for one."""
    groups: dict[int, list[int]] = {}
    same = (iou(bounds[:, None], bounds) > _SAME) & (scores[:, None] < scores)
    for at in np.argsort(-scores, kind="stable").tolist():
        first = next((other for other in np.flatnonzero(same[at]).tolist() if other in groups), at)
        groups.setdefault(first, []).append(at)
    return [groups[first] for first in sorted(groups)]


def _measured(bounds: np.ndarray) -> np.ndarray:
    sides, z = np.column_stack([np.sort(bounds[:, 3:5]), bounds[:, 5]]), bounds[:, 2]
    bottom, logs = z - sides[:, 2] / 2, np.log(sides + 0.02)
    heights = np.column_stack([bottom, z + sides[:, 2] / 2]).clip(-1, 4)
    return np.column_stack([logs + 0.5, np.tanh(sides / 2), logs[:, 1] - logs[:, 0], heights, np.tanh(bottom / 0.2)])


def _placed(bounds: np.ndarray, walls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offset, half = bounds[:, :2] - walls.mean(axis=1), np.maximum(np.ptp(walls, axis=1) / 2, 0.1)
    margins = (half - np.abs(offset) - bounds[:, 3:5] / 2).clip(0, 4)
    # A long thing in a corner has its back to the wall that it runs along.
    backed = (
        np.tanh(offset / 0.2) * np.exp(-margins / 0.5) * (bounds[:, [4, 3]] / bounds[:, 3:5].max(axis=1)[:, None]) ** 2
    )
    ways = np.stack([unit(backed + 0.02 * offset), unit(offset)], axis=1)
    near = np.sort(margins)
    return ways, np.column_stack([near / 2, np.exp(-near / 0.3), np.linalg.norm(offset / half, axis=1).clip(0, 2)])


def _coloured(boxes: Sequence[Box]) -> np.ndarray:
    known = np.array([box.color is not None for box in boxes])
    rgb = np.array([box.color or (0, 0, 0) for box in boxes]) / 255
    light = rgb.mean(axis=1)
    usual = np.median(light[known]) if known.any() else 0
    hues = 2 * (rgb - light[:, None]) / (light[:, None] + 0.15)
    return np.column_stack([4 * light - 2, 4 * (light - usual), hues, 4 * np.ptp(rgb, axis=1), known]) * known[:, None]


def _normalised(cloud: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    xyz = (cloud[:, :3] - cloud[:, :3].mean(axis=0)) @ rotation
    return np.hstack([xyz / max(np.linalg.norm(xyz, axis=1).max(), 1e-6), cloud[:, 3:] / 127.5 - 1]).astype(np.float32)
