"""Which of a text's words name objects, and which objects they could name."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deixis.annotate.spans import names
from deixis.engine.objects.vocabulary import CANONICAL, known_name, plain, singulars
from deixis.engine.scene import Box
from deixis.engine.scene.description import Description
from deixis.engine.synvl3d.casual.talker import loose_nouns
from deixis.engine.synvl3d.language.nouns import could_be, every_noun, head, nouns_for

WORD = re.compile(r"[^\W_]+(?:'\w+)?")
WHITESPACE = re.compile(r"[^\S ]")
"""Tabs, line breaks and no-break spaces, each of which is read as one space so that offsets hold."""
_LONGEST = 4
_ALSO_OTHER_THINGS = {
    "can",
    "light",
    "orange",
    "stand",
    "top",
    "back",
    "front",
    "side",
    "row",
    "set",
    "object",
    "glass",
    "pair",
}


class Mention(NamedTuple):
    start: int
    end: int
    objects: tuple[int, ...]
    """Positions among the scene's. If it is not `linked`, all that it could mean."""
    linked: bool


class Nouns:
    def __init__(self, boxes: Sequence[Box]) -> None:
        self.labels = [plain(box.label) for box in boxes]
        self.position = {str(box.id): at for at, box in enumerate(boxes)}
        self._known = {*every_noun(), *CANONICAL, *self.labels} - _ALSO_OTHER_THINGS
        self._known |= {noun.replace(" ", "") for noun in self._known if noun.count(" ") == 1}
        self.fitting, self.called = functools.cache(self._fitting), functools.cache(self._called)

    def is_known(self, words: str) -> bool:
        return any(form in self._known for form in _forms(words))

    def mentions(self, description: Description) -> list[Mention]:
        """Its links, and the nouns that we know among its other words, in order."""
        text, targets = description.text, self.positions(description.targets)
        found = [Mention(link.start, link.end, self.positions(link.objects), True) for link in description.phrases]
        aimed = any(set(targets) <= set(one.objects) for one in found) or bool(found and description.answers)
        for start, end in self._unlinked(description):
            objects = self.fitting(text[start:end])
            if not aimed and targets and set(targets) <= set(objects):
                objects, aimed = targets, True
            found.append(Mention(start, end, objects, False))
        return sorted(found)

    def positions(self, ids: Sequence[int | str]) -> tuple[int, ...]:
        return tuple(sorted(self.position[name] for name in names(ids) if name in self.position))

    def _fitting(self, words: str) -> tuple[int, ...]:
        """All that anyone might call so."""
        return tuple(at for at, label in enumerate(self.labels) if fits(label, words))

    def _called(self, words: str) -> tuple[int, ...]:
        """Those that everyone would."""
        forms = singulars(plain(words))
        return tuple(
            at for at, label in enumerate(self.labels) if any(f" {label}".endswith(f" {form}") for form in forms)
        )

    def _unlinked(self, description: Description) -> Iterator[tuple[int, int]]:
        text = WHITESPACE.sub(" ", description.text)
        words = [
            w
            for w in WORD.finditer(text)
            if not any(p.start < w.end() and w.start() < p.end for p in description.phrases)
        ]
        done = 0
        for at, first in enumerate(words):
            for last in reversed(words[at : at + _LONGEST] if first.start() >= done else []):
                phrase = text[first.start() : last.end()].lower()
                if any(form in self._known for form in singulars(phrase)):
                    yield first.start(), (done := last.end())
                    break


@functools.lru_cache(200_000)
def fits(label: str, words: str) -> bool:
    """Whether some reader might use the words for something with that label."""
    kinds = {*singulars(label), known_name(label) or label}
    own = {noun for kind in kinds for noun in loose_nouns(kind)}
    heads = {head(noun).rpartition(" ")[2] for noun in kinds}
    canonical = {CANONICAL.get(noun) for noun in own} - {None}
    return label == "object" or any(
        form in own
        or form in heads
        or CANONICAL.get(form) in canonical
        or any(form.replace(" ", "") == noun.replace(" ", "") for noun in own)
        or any(could_be(kind, form) or kind in loose_nouns(form) for kind in kinds)
        for form in _forms(words)
    )


def names_exactly(label: str, words: str) -> bool:
    """Whether the words are the label, part of it or a true synonym, and not merely a word for something like it."""
    return (
        f" {words} " in f" {label} " or words in nouns_for(label) or CANONICAL.get(words, words) == CANONICAL.get(label)
    )


@functools.lru_cache(50_000)
def _forms(words: str) -> tuple[str, ...]:
    """The phrase without more and more of its adjectives, in the singular too; and likewise what precedes its `of`."""
    parts = (part.split() for part in dict.fromkeys([plain(words), head(plain(words))]))
    return tuple(form for part in parts for at in range(len(part)) for form in singulars(" ".join(part[at:])))
