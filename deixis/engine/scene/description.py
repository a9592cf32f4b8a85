"""A text about a scene, with its noun phrases linked to objects. `docs/formats.md` has the file's fields."""

import re
from collections.abc import Iterable
from typing import Literal

import msgspec

from deixis.engine.scene.graph import Viewpoint

VERSION = 1
DESCRIPTIONS = "descriptions.jsonl"

Id = int | str
Level = Literal["object", "view", "room", "house"]

_MARK = re.compile(r"([\w\u0300-\u036f'-]+) ?[(\uff08](\d+(?:, ?\d+)*|none)[)\uff09]")


class Link(msgspec.Struct, frozen=True, gc=False):
    """`text[start:end]`, in code points, names these objects. None of them, if it names what is not there."""

    start: int
    end: int
    objects: tuple[Id, ...]


class Claim(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """`text[start:end]` says this of its subjects."""

    start: int
    end: int
    relation: str
    subjects: tuple[Id, ...]
    anchors: tuple[Id, ...] = ()
    negated: bool = False


class Description(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    id: Id
    scene: str
    level: Level
    text: str
    targets: tuple[Id, ...]
    phrases: tuple[Link, ...]
    task: Literal["ground", "question", "caption"] | None = None
    answers: tuple[str, ...] = ()
    viewpoint: Viewpoint | None = None
    split: str | None = None
    room: Id | None = None
    """The room that the text confines itself to."""
    style: str | None = None
    claims: tuple[Claim, ...] = ()
    held_out: bool = False
    """Whether it is worded in a way that no training description is."""
    rephrases: Id | None = None
    version: int = VERSION

    @property
    def purpose(self) -> Literal["ground", "question", "caption"]:
        """Its task or, if it gives none, the one that it is taken for."""
        return self.task or ("question" if self.answers else "ground")

    @property
    def only_for_pretraining(self) -> bool:
        return self.style in ("paragraph", "summary")


def inline(text: str, phrases: Iterable[Link]) -> str:
    """The text in SynVL3D's own form: `the chair(12) by the windows(3,4)`."""
    for phrase in sorted(phrases, key=lambda phrase: -phrase.end):
        text = f"{text[: phrase.end]}({','.join(map(str, phrase.objects)) or 'none'}){text[phrase.end :]}"
    return text


def from_inline(marked: str, nouns: Iterable[str] = ()) -> tuple[str, tuple[Link, ...]]:
    """The inverse of `inline`, for numbered objects. A mark takes the longest of `nouns` before it, or one word."""
    text, phrases, done = "", [], 0
    longest_first = sorted(nouns, key=len, reverse=True)
    for mark in _MARK.finditer(marked):
        floor = len(text)
        text, done = text + marked[done : mark.end(1)], mark.end()
        endings = (
            re.search(rf"\b{re.escape(noun)}\Z", text[floor:], re.IGNORECASE)
            for noun in longest_first
            if noun.lower().endswith(mark[1].lower())
        )
        noun = next((ending[0] for ending in endings if ending), mark[1])
        phrases.append(Link(len(text) - len(noun), len(text), tuple(map(int, re.findall(r"\d+", mark[2])))))
    return text + marked[done:], tuple(phrases)
