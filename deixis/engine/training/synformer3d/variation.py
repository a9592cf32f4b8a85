"""New rooms from old, to talk casually about. Real rooms are less tidy than ours, and hold other things."""

from dataclasses import replace
from random import Random

import numpy as np

from deixis.engine.objects.vocabulary import NAMES
from deixis.engine.scene import Box
from deixis.engine.synvl3d.casual.talker import loose_nouns
from deixis.engine.synvl3d.furniture.kinds import KINDS
from deixis.engine.synvl3d.language.nouns import plural
from deixis.engine.training.corpus import Site

STRUCTURE = ("wall", "floor", "ceiling")
_ANY_NAME = sorted({*NAMES, *KINDS} - set(STRUCTURE))


def varied(site: Site, most: int, rng: Random, rename: bool, subdivide: bool) -> Site:
    """One of a scene's rooms, or now and then all as one, with no more than `most` things. Ids become positions.

    To `subdivide` gives some things labels that are nearly, but not quite, those of their like.
    """
    room = rng.choice(site.rooms) if site.rooms and rng.random() > 0.006 * most - 0.08 else None
    boxes = [box for box in site.boxes if room is None or box.room in (room.id, None)]
    things = [box for box in boxes if box.label not in STRUCTURE]
    things += [_beside(box, rng) for box in things for _ in range(rng.choice((1, 1, 2))) if rng.random() < 0.06]
    kinds = {label: rng.random() for label in sorted({box.label for box in things})}
    things.sort(key=lambda box: -min(box.size.max() + 0.2, 1) * (kinds[box.label] + rng.random()))
    things = [_untidied(box, rng) for box in things[: rng.randint(most * 2 // 3, most)]]
    if rename:
        others = rng.choice((0, 0, 0.15, 0.6))
        names = {
            label: rng.choice(_ANY_NAME) if way < others else rng.choice(list(kinds)) if way > 0.92 else label
            for label, way in ((label, rng.random()) for label in kinds)
        }
        things = [replace(box, label=names[box.label]) for box in things]
    if subdivide:
        things = [replace(b, label=_variant(b.label, rng)) if rng.random() < 0.22 else b for b in things]
    boxes = things + [box for box in boxes if box.label in STRUCTURE][:8]
    furniture = site.furniture and {at: site.furniture[b.id] for at, b in enumerate(boxes) if b.id in site.furniture}
    points = site.points and {at: site.points[box.id] for at, box in enumerate(boxes)}
    rooms = (room,) if room and rng.random() < 0.2 else ()
    return Site(tuple(replace(box, id=at) for at, box in enumerate(boxes)), rooms, furniture, points)


def _variant(label: str, rng: Random) -> str:
    word = rng.choice(rng.choice(_ANY_NAME).split())
    return rng.choice((plural(label), rng.choice(loose_nouns(label)), f"{word} {label}", f"{label} {word}"))


def _beside(box: Box, rng: Random) -> Box:
    """Another of the same, to one side or on top."""
    axis = 2 if box.center[2] > 1 and box.size[2] < 0.6 and rng.random() < 0.4 else 0
    step = rng.choice((-1, 1)) * (box.size[axis] + rng.expovariate(2 if axis == 0 else 10)) * (box.size[axis] < 1.3)
    scale = rng.choice((1, rng.uniform(0.6, 1.4)))
    center = box.center + box.rotation[:, axis] * step + (0, 0, box.size[2] * (scale - 1) / 2)
    color = (rng.randrange(256), rng.randrange(256), rng.randrange(256)) if rng.random() < 0.25 else box.color
    return replace(box, center=center, size=box.size * scale, color=color) if step else replace(box, label="object")


def _untidied(box: Box, rng: Random) -> Box:
    shift = np.array([rng.gauss(0, 0.04), rng.gauss(0, 0.04), 0]) * min(box.size.max(), 1)
    if box.front is not None and box.label.endswith(("chair", "stool")) and rng.random() < 0.6:
        shift += box.front * rng.uniform(0, 0.35)
    return replace(
        box, center=box.center + shift, size=box.size * (rng.uniform(0.88, 1.12), rng.uniform(0.88, 1.15), 1)
    )
