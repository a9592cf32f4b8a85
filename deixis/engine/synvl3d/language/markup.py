"""A text in the making: plain words, nouns that name objects, and words that claim something of them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from deixis.engine.scene.description import Claim, Id, Link

NUMBERS = "no one two three four five six seven eight nine ten eleven twelve".split()
THE, A = "the ", "a "
"""Articles are parts of their own, so that a hurried speaker can drop them."""

_SLOT = re.compile(r"\{(\w+)\}|\[(.*?)\]")
_CAPITALS = re.compile(r"\b(?:tv|pc)(?=s?\b)|\bi\b|(?:^|(?<=[.?!] ))[a-z]")


class Noun(NamedTuple):
    words: str
    objects: tuple[int, ...]


class Said(NamedTuple):
    words: str
    relation: str
    subjects: tuple[int, ...]
    anchors: tuple[int, ...] = ()
    negated: bool = False


Words = list[str | Noun | Said]


def fill(template: str, said: Said | None = None, /, **slots: Words | str) -> Words:
    """`{name}` is replaced by that slot, and the words in square brackets make the claim `said`."""
    parts: Words = []
    done = 0
    for match in _SLOT.finditer(template):
        value = slots[match[1]] if match[1] else [said._replace(words=match[2]) if said else match[2]]
        parts += [template[done : match.start()], *([value] if isinstance(value, str) else value)]
        done = match.end()
    return [*parts, template[done:]]


def listed(items: Sequence[Words]) -> Words:
    """`a, b and c`."""
    joints = ["", *[", "] * (len(items) - 2), " and "]
    return [part for joint, item in zip(joints, items, strict=False) for part in (joint, *item)]


def number(count: int) -> str:
    return NUMBERS[count] if count < len(NUMBERS) else str(count)


def written(parts: Words, ids: Sequence[Id], tidy: bool = True) -> tuple[str, tuple[Link, ...], tuple[Claim, ...]]:
    """The text, with its links and claims. Unless `tidy`, it is typed without capitals."""
    text, links, claims = "", [], []
    for part in parts:
        words = part if isinstance(part, str) else part.words
        if words[:1] in tuple("aeiou") and not words.startswith("uri") and f" {text[-3:]}".endswith(" a "):
            text = f"{text[:-1]}n "
        span, text = (len(text), len(text) + len(words)), text + words
        if isinstance(part, Noun):
            links.append(Link(*span, tuple(ids[at] for at in part.objects)))
        elif isinstance(part, Said):
            subjects, anchors = (tuple(ids[at] for at in group) for group in (part.subjects, part.anchors))
            claims.append(Claim(*span, part.relation, subjects, anchors, part.negated))
    return _CAPITALS.sub(lambda match: match[0].upper(), text) if tidy else text, tuple(links), tuple(claims)
