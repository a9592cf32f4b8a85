"""Clues that depend on where the listener stands: left, right, the middle one, the nearest."""

from typing import NamedTuple

import numpy as np

from deixis.engine.scene.geometry import unit
from deixis.engine.synvl3d.casual.relations import anchor
from deixis.engine.synvl3d.casual.talker import Clue, Talker
from deixis.engine.synvl3d.language.markup import THE, Noun, Words, number
from deixis.engine.synvl3d.language.nouns import plural

_ORDINALS = ("first", "(second|second|2nd)", "(third|3rd)", "fourth")


class _View(NamedTuple):
    heading: np.ndarray
    words: Words | None = None


def in_a_row(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """Its place among its rivals, as seen from somewhere."""
    others = rivals & ~talker.flags([at])
    if not others.any() or not (view := _view_of(talker, at, rivals)):
        return None
    offsets, (x, y) = talker.bodies.center[others] - talker.bodies.center[at], view.heading
    right, ahead = offsets @ (y, -x), offsets @ (x, y)
    margin = 0.3 * min(talker.bodies.span[at], 0.7)
    if (view.words or talker.viewpoint) and talker.maybe(0.15) and abs(np.sign(ahead).sum()) == len(ahead):
        name = "most near" if ahead[0] > 0 else "most far"
        return Clue(talker.say(name), ~others, "place", view.words, True) if np.abs(ahead).min() > margin else None
    if np.abs(right).min() < margin:
        return _in_a_grid(talker, right, ahead, margin, view, others)
    counts = {"left": int((right < 0).sum()), "right": int((right > 0).sum())}
    side = min(counts, key=lambda side: counts[side] + 1.3 * talker.rng.random())
    if counts["left"] == counts["right"] and talker.maybe(0.85):
        adjective = talker.maybe(0.5)
        words = talker.say("central" if adjective else "middle")
        return Clue(words, ~others, "adjective" if adjective else "place", decisive=True)
    if counts[side] >= len(_ORDINALS):
        return None
    if counts[side] or talker.maybe(0.05):
        nth = talker.rng.choice(_ORDINALS[counts[side]].strip("()").split("|"))
        return Clue(talker.say("nth side", nth=nth, side=side), ~others, "place", view.words, True)
    if talker.maybe(0.35):
        return Clue(talker.say("sidemost", side=side), ~others, "adjective", view.words, True)
    return Clue(talker.say("most side", side=side), ~others, "place", view.words, True)


def to_one_side(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """Left or right of something, or on its left or right half, for someone who faces it or has a viewpoint."""
    other = talker.pick(talker.salience * ~rivals / (0.4 + talker.distance[at]) ** talker.rng.choice((0, 2)))
    if other is None:
        return None
    stated = talker.maybe(0.5)
    x, y = talker.viewpoint.heading if talker.viewpoint and not stated else talker.headings[other]
    offsets = talker.bodies.center - talker.bodies.center[other]
    right, ahead = offsets @ (y, -x), offsets @ (x, y)
    if abs(right[at]) < max(0.15, 0.6 * abs(ahead[at])):
        return None if talker.viewpoint and not stated else _before_or_behind(talker, at, other, right, ahead, stated)
    side, words = "right" if right[at] > 0 else "left", anchor(talker, other, at, nested=0.8).words
    fits = (right * np.sign(right[at]) > 0) & (talker.distance[other] < talker.distance[other, at] + 0.6)
    if not stated:
        return Clue(talker.say("side on" if talker.holds("on")[at, other] else "side", side=side, a=words), fits)
    again: Words = [THE, Noun(talker.labels[other], (other,))]
    place = talker.say("side of it", side=side) if talker.maybe(0.7) else talker.say("side", side=side, a=again)
    return Clue(place, fits, opening=talker.say("looking at", a=words))


def _before_or_behind(
    talker: Talker, at: int, other: int, right: np.ndarray, ahead: np.ndarray, stated: bool
) -> Clue | None:
    """However far off, so long as the anchor has a front."""
    fits = ahead * np.sign(ahead[at]) > np.maximum(np.abs(right) - 0.3, 0.2)
    if not (fits[at] and talker.bodies.front[other].any()):
        return None
    name, words = "behind" if ahead[at] > 0 else "in front of", anchor(talker, other, at, nested=0.8).words
    if stated and talker.maybe(0.6):
        return Clue(talker.say(name, a="it"), fits, opening=talker.say("looking at", a=words))
    return Clue(talker.say(name, a=words), fits)


def _in_a_grid(
    talker: Talker, right: np.ndarray, ahead: np.ndarray, margin: float, view: _View, others: np.ndarray
) -> Clue | None:
    """At one side, and the nearest or farthest of those there."""
    level = np.abs(right) < margin
    sides, depths = np.unique(np.sign(right[~level])), np.unique(np.sign(ahead[level]))
    if len(sides) != 1 or len(depths) != 1 or np.abs(ahead[level]).min() < margin:
        return None
    side = talker.say("most side", side="left" if sides[0] > 0 else "right")
    depth = talker.say("most near" if depths[0] > 0 else "most far")
    first, second = talker.rng.sample([side, depth], 2)
    return Clue([*first, talker.rng.choice((" ", ", ", " and ")), *second], ~others, "place", view.words, True)


def _view_of(talker: Talker, at: int, rivals: np.ndarray) -> _View | None:
    way, centers = talker.rng.random(), talker.bodies.center[rivals]
    if way < 0.3 and talker.viewpoint:
        return _View(talker.viewpoint.heading)
    if way < 0.6:
        together = talker.headings[rivals].mean(axis=0)
        towards = centers.mean(axis=0) - talker.middle
        if np.linalg.norm(together) < 0.8 and np.linalg.norm(towards) < 0.6:
            return None
        count = talker.rng.choice(("", "", f"{number(len(centers))} "))
        them: Words = [THE, count, Noun(plural(talker.noun(at)[0]), tuple(np.flatnonzero(rivals).tolist()))]
        words = talker.say("looking at", a=them) if talker.maybe(0.7) else talker.say("looking at them")
        heading = unit(together if np.linalg.norm(together) >= 0.8 else towards)
        return _View(heading, words if way > 0.3 or talker.maybe(0.15) else None)
    doors = np.array([label.startswith("door") for label in talker.labels])
    weights = talker.salience * ~rivals * (talker.bodies.span > 0.6) / talker.alike.sum(axis=1)
    other = talker.pick(weights * doors if way > 0.88 else weights / (0.5 + talker.distance[at]))
    if other is None:
        return None
    label, words, heading = talker.labels[other], anchor(talker, other, at, nested=0.8).words, talker.headings[other]
    if way > 0.88:
        return _View(-heading, talker.say(talker.rng.choice(("entering", "entering", "entering room")), a=words))
    if label.endswith(("bed", "sofa", "chair")) and talker.maybe(0.25):
        return _View(-heading, talker.say("using", a=words))
    if talker.maybe(0.12):
        return _View(-heading, talker.say("back to", a=words))
    at_foot = label.endswith("bed") and talker.maybe(0.5)
    return _View(heading, talker.say("looking at bed" if at_foot else "looking at", a=words))
