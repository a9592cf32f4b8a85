"""Someone who takes in a room at a glance. Objects are positions among the graph's boxes."""

import functools
import re
from collections.abc import Sequence
from random import Random
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from deixis.engine.places import RESOURCES
from deixis.engine.scene.geometry import unit
from deixis.engine.scene.graph import SceneGraph, Viewpoint
from deixis.engine.synvl3d.furniture.kinds import KINDS
from deixis.engine.synvl3d.language.markup import Words, fill
from deixis.engine.synvl3d.language.nouns import nouns_for

_TABLES = msgspec.toml.decode((RESOURCES / "casual.toml").read_bytes(), type=dict[str, dict[str, list[str]]])
WORDING = _TABLES["wording"]
_CHOICE = re.compile(r"\(([^()]*)\)")
_LANDMARKS = ("door", "window", "whiteboard", "television", "bed", "sink")


class Clue(NamedTuple):
    """Something said of an object."""

    words: Words
    fits: np.ndarray
    """The objects that it could as well be said of."""
    form: Literal["place", "adjective", "has"] = "place"
    opening: Words | None = None
    """Words that put the listener where it is true."""
    decisive: bool = False
    """Whether it is true only by comparison with the rivals."""


class Talker:
    def __init__(self, graph: SceneGraph, rng: Random, literal: bool = False) -> None:
        """One who is `literal` has read the objects' labels, and uses no other nouns."""
        self.graph, self.bodies, self.rng, self._literal = graph, graph.bodies, rng, literal
        self.labels = [box.label for box in graph.boxes]
        self.everything = np.ones(len(self.labels), bool)
        self.things = ~self.bodies.structure
        self.alike = np.equal.outer(*[np.unique(self.labels, return_inverse=True)[1]] * 2)
        self.apart = np.linalg.norm(self.bodies.center[:, None] - self.bodies.center, axis=-1)
        self.distance = 0.75 * graph.pairs.gap + 0.25 * self.apart
        outlines = np.concatenate([room.outline[:, :2] for room in graph.rooms])
        self.bounds = np.array([outlines.min(axis=0), outlines.max(axis=0)])
        self.middle = self.bounds.mean(axis=0)
        known = np.array([label.endswith(_LANDMARKS) for label in self.labels])
        self.salience = np.minimum(self.bodies.span, 1.3) * (1 + known) * self.things / self.alike.sum(axis=1) ** 0.7
        self.viewpoint: Viewpoint | None = None
        """Where the listener is, if that is known without being said."""
        self.holds, self.called = functools.cache(self._holds), functools.cache(self._called)

    def maybe(self, chance: float) -> bool:
        return self.rng.random() < chance

    def pick(self, weights: np.ndarray) -> int | None:
        total = np.cumsum(weights)
        return int(total.searchsorted(self.rng.random() * total[-1], "right")) if total[-1] > 0 else None

    def wording(self, name: str) -> str:
        return _CHOICE.sub(lambda found: self.rng.choice(found[1].split("|")), self.rng.choice(WORDING[name]))

    def say(self, name: str, **slots: Words | str) -> Words:
        return fill(self.wording(name), it="it", **slots)

    def noun(self, at: int) -> tuple[str, np.ndarray]:
        """A word for an object, and all that it would be taken for."""
        label, way = self.labels[at], self.rng.random()
        if self._literal:
            return label, self.alike[at]
        noun = label if way < 0.5 else self.rng.choice(nouns_for(label) if way < 0.84 else loose_nouns(label))
        return noun, self.called(noun) | self.alike[at]

    def flags(self, objects: Sequence[int]) -> np.ndarray:
        found = ~self.everything
        found[list(objects)] = True
        return found

    @functools.cached_property
    def headings(self) -> np.ndarray:
        """(objects, 2): the way that someone looks who faces each."""
        bodies, outward = self.bodies, unit(self.bodies.center - self.middle + 1e-6)
        across = np.where((bodies.half[:, 0] > bodies.half[:, 1])[:, None], bodies.axis[:, ::-1] * (1, -1), bodies.axis)
        square_on = across * np.sign((across * outward).sum(axis=1, keepdims=True) + 1e-9)
        guessed = np.where((bodies.sides[:, 1] < 0.6 * bodies.sides[:, 0])[:, None], square_on, outward)
        return np.where(bodies.front.any(axis=1, keepdims=True), -bodies.front, guessed)

    @functools.cached_property
    def margins(self) -> np.ndarray:
        """(objects, 2): the space between each and the nearer side of the room, along X and along Y."""
        reach = np.column_stack([self.bodies.reach(axis) for axis in np.eye(2)])
        return np.ptp(self.bounds, axis=0) / 2 - np.abs(self.bodies.center - self.middle) - reach

    def _holds(self, relation: str) -> np.ndarray:
        """(subjects, anchors): whether someone might say so."""
        if relation in ("left of", "right of", "in front of", "behind"):
            misfit = self.graph.misfit(relation, range(len(self.labels)), self.headings[None])
            return misfit <= 0.35
        misfit = self.graph.matrix(relation)
        return (misfit <= (0.5 if relation in ("above", "below") else 0.35)) & self.things

    def _called(self, noun: str) -> np.ndarray:
        return np.array([noun in nouns_for(label) or label.endswith(f" {noun}") for label in self.labels])


@functools.cache
def loose_nouns(label: str) -> tuple[str, ...]:
    """All that a thing might get called, rightly or nearly so."""
    like = KINDS[label].like if label in KINDS else ()
    last = [label.rpartition(" ")[2]] if " of " not in label else []
    return (*nouns_for(label), *like, *_TABLES["nouns"].get(label, ()), *last)
