"""Someone who looks at a scene and chooses words. Objects are positions among the graph's boxes."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Self

import msgspec
import numpy as np

from deixis.engine.places import RESOURCES
from deixis.engine.scene.color_names import color_name, color_names
from deixis.engine.scene.description import Level
from deixis.engine.scene.graph import SceneGraph, Viewpoint
from deixis.engine.synvl3d.language.markup import Said, Words, fill
from deixis.engine.synvl3d.language.nouns import could_be, nouns_for

WORDING = msgspec.toml.decode((RESOURCES / "wording.toml").read_bytes(), type=dict[str, tuple[str, ...]])
_FOR_TRAINING = {name: tuple(one for one in options if not one.endswith("*")) for name, options in WORDING.items()}
_PERSONS = {"i": "you", "am": "are", "you": "you", "your": "your"}, {"i": "I", "am": "am", "you": "me", "your": "my"}
_SHAPES_ALIKE = ("round", "oval"), ("square", "rectangular")
_COLOURS_ALIKE = {"brown": {"beige", "orange"}, "white": {"beige"}, "yellow": {"beige"}, "pink": {"red"}}
_NOT_BY_COLOUR = (
    "plant",
    "floor plant",
    "vase of flowers",
    "fruit bowl",
    "picture",
    "photo",
    "loaf",
    "newspaper",
    "whiteboard",
)


@dataclass(frozen=True, slots=True)
class Fit:
    """The objects that some words plainly fit, and those that they might."""

    sure: np.ndarray
    possible: np.ndarray

    @classmethod
    def of(cls, misfit: np.ndarray) -> Self:
        return cls(misfit <= 0, misfit < 1)

    def __and__(self, other: Fit) -> Fit:
        return Fit(self.sure & other.sure, self.possible & other.possible)

    def __invert__(self) -> Fit:
        return Fit(~self.possible, ~self.sure)

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.possible))

    @property
    def exact(self) -> bool:
        """Whether nobody could disagree about which objects they are."""
        return self.count == np.count_nonzero(self.sure)

    @property
    def objects(self) -> tuple[int, ...]:
        return tuple(self.sure.nonzero()[0].tolist())


class Scope(NamedTuple):
    """The part of a scene that a sentence is about: one room, or all of it."""

    fit: Fit
    room: int | None
    name: str = ""
    """What the room has to be called. Empty if the scene has no other."""


class Draft(NamedTuple):
    """A description before it is written out."""

    words: Words
    level: Level
    scope: Scope
    targets: tuple[int, ...] = ()
    answers: tuple[str, ...] = ()
    viewpoint: Viewpoint | None = None
    tidy: bool = True


class Speaker:
    """`captions` has the captioner's words for the objects that it has seen."""

    def __init__(self, graph: SceneGraph, rng: Random, captions: Mapping[int, str], training: bool) -> None:
        self.graph, self.rng, self.captions = graph, rng, captions
        self.labels = [box.label for box in graph.boxes]
        self.things: list[int] = np.flatnonzero(~graph.bodies.structure).tolist()
        self.used_held_out = False
        self._wording, self._person = _FOR_TRAINING if training else WORDING, _PERSONS[0]
        self._kinds, self._kind = np.unique(self.labels, return_inverse=True)
        everything = np.ones(len(self.labels), bool)
        self.rooms = [
            Scope(Fit(inside, inside), at, name)
            for at, (inside, name) in enumerate(zip(graph.within, _room_names(graph), strict=True))
        ]
        self.whole = self.rooms[0] if len(self.rooms) == 1 else Scope(Fit(everything, everything), None)
        supports = graph.matrix("on") <= 0
        self.hung = supports @ graph.bodies.wall
        self.carried = supports @ (~graph.bodies.structure & (graph.bodies.height > 0.02))
        """Which objects are on a wall, and which on other furniture."""
        self.noun, self.color, self.shape = map(functools.cache, (self._noun, self._color, self._shape))

    def begin(self) -> None:
        """Start on a new description."""
        self.used_held_out, self._person = False, self.rng.choice(_PERSONS)

    def maybe(self, chance: float) -> bool:
        return self.rng.random() < chance

    def wording(self, name: str) -> str:
        chosen = self.rng.choice(self._wording[name])
        self.used_held_out |= chosen.endswith("*")
        return self.personal(chosen.rstrip("*"))

    def personal(self, template: str) -> str:
        """As "I" or as "you", whichever this description is in."""
        for slot, word in self._person.items():
            template = template.replace(f"{{{slot}}}", word)
        return template

    def say(self, name: str, said: Said | None = None, /, **slots: Words | str) -> Words:
        return fill(self.wording(name), said, **slots)

    def any_noun(self, at: int) -> str:
        nouns = nouns_for(self.labels[at])
        return nouns[0] if self.maybe(0.35) else self.rng.choice(nouns)

    def color_of(self, at: int) -> str | None:
        """None if people might differ, or would not think of saying."""
        color = self.graph.boxes[at].color
        plain = color and len(color_names(color, 0.5)) == 1 and self.labels[at] not in _NOT_BY_COLOUR
        return color_name(color) if color and plain else None

    def room_of(self, at: int) -> Scope:
        rooms = [room for room in self.rooms if room.fit.sure[at]]
        return self.rng.choice(rooms) if rooms else self.whole

    def can_name(self, scope: Scope) -> bool:
        return bool(scope.name) or scope is self.whole

    def scope_for(self, at: int) -> Scope:
        """Usually the object's room, if that can be named."""
        room = self.room_of(at)
        return room if room.name and self.maybe(0.8) else self.whole

    def where(self, scope: Scope, subjects: tuple[int, ...] = ()) -> Words:
        """`in the kitchen`, or nothing."""
        return [Said(f"in the {scope.name}", "in room", subjects)] if scope.name else []

    def weighted(self, options: Sequence[int]) -> int:
        """One of some objects, the larger the likelier."""
        return self.rng.choices(options, np.minimum(self.graph.bodies.span[list(options)], 1.2).tolist())[0]

    def _noun(self, noun: str) -> Fit:
        sure = np.array([noun in nouns_for(label) for label in self._kinds.tolist()])
        possible = np.array([could_be(label, noun) for label in self._kinds.tolist()])
        return Fit(sure[self._kind], possible[self._kind])

    def _color(self, name: str) -> Fit:
        names = {name, *_COLOURS_ALIKE.get(name, ())}
        sure = [self.color_of(at) == name for at in range(len(self.labels))]
        return Fit(
            np.array(sure),
            np.array([not box.color or bool(names & color_names(box.color, 1.3)) for box in self.graph.boxes]),
        )

    def _shape(self, name: str) -> Fit:
        shapes, alike = (
            [box.shape for box in self.graph.boxes],
            next((two for two in _SHAPES_ALIKE if name in two), (name,)),
        )
        return Fit(
            np.array([shape == name for shape in shapes]), np.array([shape in (None, *alike) for shape in shapes])
        )


def _room_names(graph: SceneGraph) -> list[str]:
    """A room has none if it is the only one, or cannot be told from another of its kind."""
    names = []
    for room in graph.rooms:
        ratios = [
            abs(room.signed_area / other.signed_area)
            for other in graph.rooms
            if other is not room and other.label == room.label
        ]
        largest, smallest = ("larger", "smaller") if len(ratios) == 1 else ("largest", "smallest")
        size = (
            ""
            if not ratios
            else f"{largest} "
            if min(ratios) > 1.2
            else f"{smallest} "
            if max(ratios) < 1 / 1.2
            else None
        )
        names.append("" if size is None or len(graph.rooms) == 1 else size + room.label)
    return names
