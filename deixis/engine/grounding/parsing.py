"""A referring expression, split at its spatial words into the thing meant and the things it is placed by."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile

from deixis.engine.grounding.intent import asks_how_many, subject_start
from deixis.engine.objects.vocabulary import CANONICAL, known_name

_RELATIONS = {
    "closest": r"(?:closest|nearest|closer|nearer) to|nearest(?= the)",
    "farthest": r"(?:f[au]rthest|f[au]rther|far) (?:away )?from|away from",
    "left of": r"(?:(?:to|on|at) the )?left(?:[- ]hand)?(?: side)? of",
    "right of": r"(?:(?:to|on|at) the )?right(?:[- ]hand)?(?: side)? of",
    "facing": r"(?:when |while |if )?(?:you are |you're )?(?:facing|looking at)",
    "in front of": r"in front of",
    "behind": r"behind",
    "between": r"(?:in )?between",
    "next to": r"next to|beside|near(?: to)?|close to|by|adjacent to|against|around"
    r"|at(?: the (?:end|side|head|foot) of)?",
    "above": r"above|over",
    "below": r"below|under(?:neath)?|beneath",
    "on": r"on top of|atop|upon|on",
    "in": r"inside(?: of)?|within|in",
    "supporting": r"with|holding|containing",
}
_RELATION = re.compile("|".join(rf"(?<![\w-])({words})(?![\w-])" for words in _RELATIONS.values()), re.I)
_RANKS = {
    "largest": r"largest|biggest|larger|bigger|longest|longer|widest",
    "smallest": r"smallest|smaller|shortest|shorter",
    "tallest": r"tallest|taller",
    "highest": r"highest|upper|topmost",
    "lowest": r"lowest|lower|bottom",
    "leftmost": r"left[- ]?most|left(?:[- ]hand)?",
    "rightmost": r"right[- ]?most|right(?:[- ]hand)?",
    "closest": r"nearest|closest",
    "farthest": r"f[au]rthest",
}
_RANK = re.compile("|".join(rf"\b(?P<{name}>{words})\b" for name, words in _RANKS.items()))
_OPENING = re.compile(
    r"\W*(?:(?:(?:this|that|there|it|these|they)(?: is| are|['\u2019]s)|the|an?|my|our|some|any|this|that|these|those"
    r"|all(?: of)?|every|each|both(?: of)?|two|three|four|five|six)(?![\w-])\s*)*",
    re.I,
)
_ENDING = re.compile(r"[.;!?]|\b(?:that|which|is|are|it|has|have|do|does|can (?:you|i|we)|here|there|please)\b", re.I)
_PARTICIPLE = re.compile(
    r"(?:[\s,]+(?:located|placed|sitting|standing|lying|hanging|resting|mounted|leaning|directly|just|and))*[\s,]*$",
    re.I,
)
_STOPS = re.compile(
    "|".join([*_RELATIONS.values(), "of|to|next|closest|farthest|the|an?|and|or|is|are|made|for"]), re.I
)
_MANY = re.compile(r"\b(?:all|every|each|both|two|three|four|five|six)\b", re.I)
_PLACES = re.compile(r"(?:\w+ )?(?:\w*room|scene|scan|space|kitchen|office|house|total|view|it|them|me|you|one|)")
_FEW_WORDS = 10
_NOT_PLURAL = ("ss", "us", "is")


@dataclass(frozen=True)
class Mention:
    """A noun phrase: `text[start:end]`."""

    start: int
    end: int
    words: str
    """Lower case, without its article and any word of rank."""
    plural: bool = False
    rank: str | None = None
    """Which extreme is meant: `largest`, `leftmost` and so on."""

    @property
    def noun(self) -> str:
        """The words up to the thing itself: `bowl` in `bowl of fruit`."""
        return self.words if known_name(self.words) in _NAMES_WITH_OF else self.words.split(" of ")[0]


@dataclass(frozen=True)
class Expression:
    subject: Mention
    relations: tuple[tuple[str, tuple[Mention, ...]], ...]
    """Each relation, with its one anchor or, for `between`, two."""


_NAMES_WITH_OF = {name for word, name in CANONICAL.items() if " of " in word}


@functools.lru_cache(256)
def parse(text: str) -> Expression:
    """Never fails: text without spatial words is all subject."""
    start = subject_start(text)
    links = list(_RELATION.finditer(text, start))
    edges = [link.start() for link in links] + [len(text)]
    subject = _mention(text, start, edges[0])
    relations = []
    for link, end in zip(links, edges[1:], strict=True):
        name, anchor_end = list(_RELATIONS)[(link.lastindex or 0) - 1], end
        if not subject.words and (comma := re.compile(r",| (?:is|are) ").search(text, link.end(), end)):
            subject, anchor_end = _mention(text, comma.end(), end), comma.start()  # "Next to the door, the lamp".
        anchors = [_mention(text, link.end(), anchor_end)]
        if name == "between" and (joint := re.compile(r" and ").search(text, link.end(), anchor_end)):
            anchors = [_mention(text, link.end(), joint.start()), _mention(text, joint.end(), anchor_end)]
        if anchors[0].rank and anchors[0].words in ("", "side"):  # "The lamp on the left".
            subject = replace(subject, rank=anchors[0].rank)
        elif not _PLACES.fullmatch(anchors[0].words):
            relations.append((name, tuple(anchors)))
    if not subject.words:
        subject = Mention(start, len(text), text[start:].lower().strip() or text.lower())
    return Expression(replace(subject, plural=subject.plural or asks_how_many(text)), tuple(relations))


def is_simple(text: str) -> bool:
    """Whether `parse` can be trusted with it: a few words in one sentence, with no denial and no ordinal."""
    roundabout = re.search(r"\b(?:not|no|without|\w+n't|second|third|fourth|other)\b|[.;!?] +\w", text, re.I)
    return len(text.split()) <= _FEW_WORDS and not roundabout


def without_room(text: str, rooms: Iterable[str]) -> tuple[str, str | None]:
    """The text with spaces for any `in the kitchen`, so that its offsets hold, and the room that it named."""
    for room in sorted(set(rooms), key=len, reverse=True):
        if found := re.search(
            rf"\b(?:in|inside|of) the {re.escape(room)}\b(?= *(?:$|[,.?!]|that|which|with))[ ,]*", text, re.I
        ):
            return text.replace(found[0], " " * len(found[0]), 1), room
    return text, None


def names_a_place(text: str) -> bool:
    """Whether the text is about the scene as a whole, as "describe this room" is."""
    subject = _mention(text, subject_start(text), len(text))
    return not known_name(subject.noun) and bool(_PLACES.fullmatch(subject.words))


def begins_relation(text: str, position: int) -> bool:
    """Whether spatial words come next."""
    return bool(_RELATION.match(text[position:].lstrip()))


def nouns_in(text: str) -> list[tuple[int, int]]:
    """The spans that run from an article to a noun that we know, or else from the last article to the end."""
    spans = []
    for article in re.finditer(r"\b(?:the|this|that|these|those|my|an?) ", text, re.I):
        words = list(re.compile(r"[\w'-]+").finditer(text, article.end()))[:5]
        ends = [word.end() for word in takewhile(lambda word: not _STOPS.fullmatch(word[0]), words)]
        known = [end for end in ends if known_name(text[article.end() : end].lower())]
        if known or (ends and not any(_PLACES.fullmatch(text[article.end() : end].lower()) for end in ends)):
            spans.append((article.end(), (known or ends)[-1], bool(known)))
    return [(start, end) for start, end, known in spans if known or not any(span[2] for span in spans)][-4:]


def _mention(text: str, start: int, end: int) -> Mention:
    opening = _OPENING.match(text, start, end)
    first = opening.end() if opening else start
    ending = _ENDING.search(text, first, end)
    phrase = _PARTICIPLE.sub("", text[first : ending.start() if ending else end], count=1)
    words = " ".join(re.findall(r"[\w'-]+", phrase.lower()))
    rank = _RANK.search(words)
    words = " ".join(_RANK.sub("", words).split())
    noun = words.split(" of ")[0]
    looks_plural = (noun.endswith("s") and not noun.endswith(_NOT_PLURAL)) or noun.endswith("people")
    one_thing = any(noun == word or noun.endswith(f" {word}") for word in CANONICAL)
    plural = bool(_MANY.search(text, start, first)) or (looks_plural and not one_thing)
    return Mention(first, first + len(phrase), words, plural, rank and rank.lastgroup)
