"""Things that can be said of an object, each with all the objects that it would also be true of."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deixis.engine.scene.graph import PLACES
from deixis.engine.scene.relations import COMPARATIVE
from deixis.engine.synvl3d.language.markup import THE, A, Noun, Said, Words, fill
from deixis.engine.synvl3d.language.nouns import plural
from deixis.engine.synvl3d.language.speaker import WORDING, Fit, Speaker

PLACING = ("on", "in", "above", "below", "next to", "in front of", "behind", "between", *PLACES)
"""The relations that say just where something is."""


class Adjective(NamedTuple):
    word: str
    relation: str


@dataclass(frozen=True)
class Anchor:
    """A noun phrase for the object that another is placed by."""

    noun: str
    fit: Fit
    adjective: Adjective | None = None
    fact: Fact | None = None

    def words(self, speaker: Speaker, objects: tuple[int, ...], article: bool = True) -> Words:
        """`objects` are those of its objects that it turns out to be about."""
        definite = self.fit.count == 1 or self.noun in ("wall", "floor")
        noun = described(self.noun, objects, [self.adjective] if self.adjective else [])
        tail = [" ", *self.fact.modifier(speaker, objects)] if self.fact else []
        return [*([THE if definite else A] if article else []), *noun, *tail]


@dataclass(frozen=True)
class Fact:
    relation: str
    fit: Fit
    anchors: tuple[Anchor, ...] = ()
    table: np.ndarray | None = None
    """(objects, objects): which plainly stand in the relation to which, for finding whom an anchor is about."""
    negated: bool = False
    wording: str = ""
    """The name of its wordings, if that is not the relation's."""
    nth: str = ""

    def words(
        self,
        speaker: Speaker,
        subjects: tuple[int, ...],
        *,
        many: bool = False,
        pronoun: bool = False,
        first: bool = False,
        n: Words | str = "",
    ) -> Words:
        """As it would follow a noun. A `pronoun` stands for the anchor; `first` takes the stock wording."""
        name = self.wording or self.relation
        if not self.negated or f"not {name}" in WORDING:
            name = f"not {name}" if self.negated else name
            template = WORDING[name][0] if first else speaker.wording(name)
        else:
            template = f"not {WORDING[self.relation][0]}"
        objects = [self.about(anchor, subjects) for anchor in self.anchors]
        slots = {key: anchor.words(speaker, own) for key, anchor, own in zip("ab", self.anchors, objects, strict=False)}
        if self.anchors:
            slots["bare"] = self.anchors[0].words(speaker, objects[0], article=False) if "{bare}" in template else []
            slots["a"] = ["it"] if pronoun else slots["a"]
        relation = f"{self.nth} {self.relation}".strip()
        said = Said("", relation, subjects, tuple(at for own in objects for at in own), self.negated)
        return fill(template.replace("{nth}", self.nth), said, it="them" if many else "it", n=n, **slots)

    def modifier(self, speaker: Speaker, subjects: tuple[int, ...], many: bool = False, pronoun: bool = False) -> Words:
        """`next to the door`, or `that is next to the door`."""
        words = self.words(speaker, subjects, many=many, pronoun=pronoun)
        needs_verb = self.relation in COMPARATIVE or str(words[0]).startswith("not ") or self.nth
        return (
            [speaker.rng.choice(("that ", "that ", "which ")), *with_verb(words, many)]
            if needs_verb or speaker.maybe(0.2)
            else words
        )

    def about(self, anchor: Anchor, subjects: tuple[int, ...]) -> tuple[int, ...]:
        if self.table is None or self.negated or not subjects:
            return anchor.fit.objects
        return tuple((anchor.fit.sure & self.table[list(subjects)].any(axis=0)).nonzero()[0].tolist())

    @property
    def definite(self) -> bool:
        return all(anchor.fit.count == 1 for anchor in self.anchors)


def with_verb(words: Words, many: bool = False) -> Words:
    """`is next to the door`, or `has a lamp on it`."""
    opening = str(words[0])
    for start, verb in (
        ("without ", "do not have " if many else "does not have "),
        ("with ", "have " if many else "has "),
    ):
        if opening.startswith(start):
            return [verb + opening.removeprefix(start), *words[1:]]
    return ["are " if many else "is ", *words]


def described(noun: str, objects: tuple[int, ...], adjectives: list[Adjective], many: bool = False) -> Words:
    """`round red tables`."""
    said = [part for word, relation in adjectives for part in (Said(word, relation, objects), " ")]
    return [*said, Noun(plural(noun) if many else noun, objects)]
