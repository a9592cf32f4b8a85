"""What an imperfect detector would report of a house: loose, split, doubled, missed and mislabelled boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from deixis.engine.scene import Box
from deixis.engine.scene.geometry import about_z
from deixis.engine.synvl3d.furniture.kinds import KINDS, Kind

_SPLIT, _DOUBLED, _MISLABELLED, _INVENTED = 0.07, 0.12, 0.12, 0.05


def detections(objects: Sequence[Box], rng: np.random.Generator) -> tuple[Box, ...]:
    """Scored boxes, surest first. Worse ones tend to score lower. Their ids say nothing of the truth."""
    things = [box for box in objects if box.label not in ("wall", "floor")]
    found = sorted((box for thing in things for box in _detected(thing, things, rng)), key=lambda box: -box.score)
    return tuple(
        Box(b.center, b.size, b.rotation, number, b.label, round(b.score, 3), b.color) for number, b in enumerate(found)
    )


def _detected(thing: Box, others: Sequence[Box], rng: np.random.Generator) -> Iterator[Box]:
    if rng.random() < 0.03 + 0.5 * np.exp(-thing.size.max() / 0.15):  # Small things are the ones that get missed.
        return
    for part in _halves(thing, rng) if thing.size[:2].max() > 0.7 and rng.random() < 2 * _SPLIT else [thing]:
        yield _loosened(part, others, rng, _MISLABELLED)
    if rng.random() < _DOUBLED:
        yield _loosened(replace(thing, score=0.5), others, rng, 0.5)
    if rng.random() < _INVENTED:
        stray = thing.center + thing.size.max() * np.append(rng.normal(0, 0.5, 2), 0)
        yield _loosened(replace(thing, center=stray, size=thing.size * 0.7, score=0.25), others, rng, 0.8)


def _halves(box: Box, rng: np.random.Generator) -> list[Box]:
    along, cut = np.eye(3)[box.size[:2].argmax()], rng.uniform(0.3, 0.7)
    spans = ((cut / 2 - 0.5, cut), (cut / 2, 1 - cut))
    return [
        replace(
            box,
            center=box.center + box.rotation @ (along * box.size * middle),
            size=box.size * (1 + along * (share - 1)),
            score=0.7,
        )
        for middle, share in spans
    ]


def _loosened(box: Box, others: Sequence[Box], rng: np.random.Generator, mislabelled: float) -> Box:
    looseness = rng.lognormal(-3.1, 0.8)
    low, high = rng.normal(0.2, 1, (2, 3)) * (looseness * box.size + 0.006)
    label, score = box.label, box.score * rng.beta(7, 1.3) * np.exp(-2 * looseness)
    if rng.random() < mislabelled:
        alike = [noun for noun in KINDS.get(label, Kind()).like if noun in KINDS]
        alike += sorted({one.label for one in others if np.abs(np.log(one.size / box.size)).sum() < 1.5} - {label})
        label, score = (str(rng.choice(alike)), 0.75 * score) if alike else (label, score)
    center, size = (
        box.center + box.rotation @ (high - low) / 2,
        np.maximum(box.size + high + low, 0.3 * box.size + 0.005),
    )
    return replace(
        box,
        center=center,
        size=size,
        rotation=about_z(rng.normal(0, looseness)) @ box.rotation,
        label=label,
        score=float(score),
    )
