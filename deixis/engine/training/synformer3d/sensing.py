"""What the model is told of a training scene. Each thing is withheld at random, so that it can do without any."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deixis.engine.objects.merging import Proposal
from deixis.engine.objects.naming import kinds_of
from deixis.engine.objects.vocabulary import plain
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.geometry import unit
from deixis.engine.synformer3d.config import Senses
from deixis.engine.synformer3d.things import Guesses, Setting, likeliest, setting_of
from deixis.engine.synvl3d.casual.talker import loose_nouns
from deixis.engine.synvl3d.language.nouns import nouns_for
from deixis.engine.synvl3d.scans.detections import detections
from deixis.engine.training.corpus import Site
from deixis.engine.training.synformer3d.specimens import Specimens
from deixis.engine.training.synformer3d.variation import STRUCTURE

FOUND = 0.25
"""The least overlap at which a detection is of an object."""


class Given(NamedTuple):
    labels: bool
    looks: bool
    points: bool
    colours: bool
    fronts: bool
    walls: bool
    detected: bool
    literal: bool = False
    """Whether the labels are kept just as they are."""

    @classmethod
    def drawn(cls, senses: Senses, site: Site, rng: np.random.Generator) -> Given:
        given = cls(*(bool(rng.random() < getattr(senses, name)) for name in senses.__struct_fields__))
        scanned = bool(site.furniture or site.points)
        labels = given.labels or not scanned
        looks, points = given.looks and not labels and bool(site.furniture), scanned and (given.points or not labels)
        return given._replace(labels=labels, looks=looks, points=points)


class Sensed(NamedTuple):
    setting: Setting
    overlap: np.ndarray
    """(true objects, things)."""
    labels: list[str]
    """Each thing's true one, or nothing."""


def sensed(site: Site, given: Given, specimens: Specimens, points: int, rng: np.random.Generator, real: bool) -> Sensed:
    """A `real` scene has faults enough of its own."""
    kept = [at for at, box in enumerate(site.boxes) if given.walls or box.label not in STRUCTURE] or [0]
    boxes, overlap = [site.boxes[at] for at in kept], np.eye(len(site.boxes))[:, kept]
    if given.detected and (found := list(detections(boxes, rng))):
        boxes = _second_guessed(found, rng) if given.labels else found
        overlap = iou(aligned(site.boxes)[:, None], aligned(boxes))
        overlap[[box.label in STRUCTURE for box in site.boxes]] = 0
    elif not real and rng.random() < 0.7:
        boxes = _roughened(boxes, rng)
    truths = [site.boxes[at] for at in overlap.argmax(axis=0)]
    models = [(site.furniture or {}).get(truth.id) for truth in truths]
    clouds = None
    if given.points:
        clouds = [
            specimens.points(model, truth, points, rng)
            if model
            else site.points.get(truth.id)
            if site.points
            else _plain_points(truth, points, rng)
            for model, truth in zip(models, truths, strict=True)
        ]
    looks = _looks(boxes, models, specimens, rng) if given.looks else None
    names = {
        label: _label(label, real or given.literal, rng) if given.labels else "object"
        for label in sorted({b.label for b in boxes})
    }
    colors = _dimmed(boxes, rng) if not real and rng.random() < 0.6 else [box.color for box in boxes]
    boxes = [
        replace(
            box,
            label=names[box.label],
            color=color if given.colours else None,
            **({} if given.fronts else {"front": None, "shape": None}),  # type: ignore[arg-type]
        )
        for box, color in zip(boxes, colors, strict=True)
    ]
    setting = setting_of(boxes, site.rooms, looks, clouds)
    own = [group[0] for group in setting.members]
    labels = [plain(truths[at].label) if overlap[:, at].max() >= FOUND else "" for at in own]
    return Sensed(setting, overlap[:, own], labels)


def _label(label: str, literal: bool, rng: np.random.Generator) -> str:
    """Other data sets have other words."""
    way = rng.random()
    nouns = [label] if literal or way < 0.55 else nouns_for(label) if way < 0.92 else loose_nouns(label)
    return nouns[rng.integers(len(nouns))]


def _roughened(boxes: list[Box], rng: np.random.Generator) -> list[Box]:
    """Scans blur edges, and miss what is low down."""
    sizes = np.array([box.size for box in boxes])
    low, high = rng.normal(0.25, 1, (2, len(boxes), 3)) * rng.uniform(0.3, 1) * (0.02 + 0.02 * np.minimum(sizes, 1.5))
    low[:, 2] -= sizes[:, 2] * rng.uniform(0, 0.6, len(boxes)) * (rng.random(len(boxes)) < 0.12)
    grown, shifts = np.maximum(sizes + low + high, sizes / 3), (high - low) / 2
    return [replace(b, center=b.center + b.rotation @ d, size=s) for b, d, s in zip(boxes, shifts, grown, strict=True)]


def _second_guessed(boxes: list[Box], rng: np.random.Generator) -> list[Box]:
    """A trained detector is surer than it should be, and offers a box under several labels."""
    found, boldness = [], rng.uniform(1, 3.5)
    for box in boxes:
        score, nouns = 1 - (1 - box.score) ** boldness, loose_nouns(box.label)
        other = nouns[rng.integers(len(nouns))] if rng.random() < 0.7 else boxes[rng.integers(len(boxes))].label
        labels = (other, box.label) if rng.random() < 0.12 else (box.label, other)
        found.append(replace(box, label=labels[0], score=score))
        if labels[0] != labels[1] and rng.random() < (0.3 if labels[0] == box.label else 0.6):
            found.append(replace(box, label=labels[1], score=score * rng.random() ** 2.5))
    return found


def _looks(boxes: list[Box], models: list[str | None], specimens: Specimens, rng: np.random.Generator) -> list[Guesses]:
    """A portrait is clearer than any crop of a room, so each is mixed with those of the things round it."""
    looks: list[Guesses] = [[(box.label, 0.8)] for box in boxes]
    if own := [at for at, model in enumerate(models) if model]:
        vectors, centers = (
            np.array([specimens.vector(str(models[at])) for at in own]),
            np.array([b.center for b in boxes]),
        )
        itself = np.eye(len(boxes))[:, own]
        near = np.exp(-np.linalg.norm(centers[:, None] - centers[own], axis=-1) / 0.4) * (1 - itself)
        company = unit(near * rng.random(len(own)) ** 2) * rng.uniform(0, 2.5, (len(boxes), 1))
        mixed = unit((itself + company) @ vectors)
        for at, vector in enumerate(mixed + rng.normal(0, 0.012, mixed.shape)):
            if models[at] or rng.random() < 0.7:  # A wall mostly looks like what stands before it.
                looks[at] = likeliest(kinds_of(Proposal(boxes[at]), vector.astype(np.float32)))
    return looks


def _plain_points(box: Box, count: int, rng: np.random.Generator) -> np.ndarray:
    """For a wall or a floor, which has no model."""
    xyz = (rng.uniform(-0.5, 0.5, (count, 3)) * box.size * (box.size > box.size.min())) @ box.rotation.T
    return np.hstack([xyz, np.multiply(box.color or (160, 160, 160), rng.normal(0.9, 0.06, (count, 1))).clip(0, 255)])


def _dimmed(boxes: list[Box], rng: np.random.Generator) -> list[tuple[int, int, int] | None]:
    """A scan's mean colours are duller than the things are, and take on the colour of the light."""
    colors = np.array([box.color or (0, 0, 0) for box in boxes], float)
    colors += (np.array([115, 105, 90]) - colors) * rng.uniform(0, 0.45, (len(boxes), 1))
    colors *= (
        rng.uniform(0.65, 1.05)
        * rng.uniform(0.8, 1.1, (len(boxes), 1))
        * (1 - rng.uniform(0, 0.16) * np.array([0, 0.3, 1]))
    )
    rounded = (colors + rng.normal(0, 3, colors.shape)).clip(0, 255).astype(int).tolist()
    return [tuple(color) if box.color else None for box, color in zip(boxes, rounded, strict=True)]
