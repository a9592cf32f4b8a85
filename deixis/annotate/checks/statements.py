"""What a text says of the objects that it mentions: where they are, how they compare, and their colours."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from deixis.annotate.checks.nouns import WHITESPACE, Mention
from deixis.engine.scene.color_names import COLOR_NAMES

_SIDE = r"(?:[- ]hand)?(?: side)?"
_ANCHORED = {
    "far from": r"far (?:away )?from|away from",
    "closest": r"(?:closest|nearest|closer|nearer)(?: to)?",
    "farthest": r"f[au]rthe(?:st|r)(?: away)? from",
    "left of": rf"left{_SIDE} of",
    "right of": rf"right{_SIDE} of",
    "in front of": r"(?:in|at the) front of",
    "behind": r"behind|at the back of",
    "between": r"(?:in )?between",
    "next to": r"next to|beside|adjacent to|alongside",
    "near": r"near|close to|by",
    "against": r"against",
    "above": r"above|over",
    "below": r"below|under(?:neath)?|beneath",
    "on": r"on top of|atop|upon|on",
    "in": r"inside|in",
    "supporting": r"holding|supporting",
    "bigger than": r"(?:bigger|larger) than",
    "smaller than": r"smaller than",
    "taller than": r"taller than",
    "shorter than": r"shorter than",
}
_ALONE = {
    "in the corner": r"in (?:the|a) corner",
    "in the middle": r"in the (?:middle|centre|center) of the room",
    "to the left": rf"(?:on|to) (?:your|my) left{_SIDE}",
    "to the right": rf"(?:on|to) (?:your|my) right{_SIDE}",
    "leftmost": rf"left-?most|(?:f[au]rthest to|on|to|at) the (?:far )?left\b(?!{_SIDE} of)"
    r"|(?<=the )left(?:-hand)?(?= (?!of|side|hand)\w)",
    "rightmost": rf"right-?most|(?:f[au]rthest to|on|to|at) the (?:far )?right\b(?!{_SIDE} of)"
    r"|(?<=the )right(?:-hand)?(?= (?!of|side|hand)\w)",
    "largest": r"(?:largest|biggest|larger|bigger|large|big)(?! than)",
    "smallest": r"(?:smallest|smaller|small)(?! than)",
    "tallest": r"(?:tallest|taller|tall)(?! than| as)",
    "shortest": r"(?:shortest|shorter|short)(?! than)",
    "highest": r"highest|higher|upper|topmost|(?<=the )top(?! of)",
    "lowest": r"lowest|lower|(?<=the )bottom(?! of)",
    "colour": "|".join([*COLOR_NAMES, "gray"]),
}
_NAMES = [*_ALONE, *_ANCHORED]
_WORDS = re.compile("|".join(rf"\b({words})\b" for words in (_ALONE | _ANCHORED).values()), re.IGNORECASE)
_LEADING_COLOR = re.compile(rf"(?:(?:the|an?) )?({_ALONE['colour']}) (?!and |or )[\w-]+(?: [\w-]+)?$", re.IGNORECASE)
"""A colour within a linked phrase, as in "red chair"."""
_NOT_ADJECTIVES = set(
    "through of and or with that which is are from to you me it them room one there has wall side".split()
)
_DENIAL = re.compile(r"(?:\bnot|n't|\bnowhere) (?:\w+ ){0,2}$", re.IGNORECASE)
_DOUBT = re.compile(
    r"\b(?:not|no|without|nowhere|\w+n't|second|third|fourth|fifth|\d\w\w|or|least|less)\b", re.IGNORECASE
)
_VIEWER = re.compile(
    r"\b(?:you|i|you're|i'm|if|when|while|sitting|seated|standing|coming|looking|entering|walking)\b", re.IGNORECASE
)
_PRONOUN = re.compile(r" (?:it|them)\b", re.IGNORECASE)
_STOP = re.compile(r"[.;?!]|$")


_FACING = re.compile(
    r"\b(?:facing|face|look(?:ing)? at|back to|through|sitting on|seated on|sit on) (?:\w+ ){0,3}$", re.IGNORECASE
)
_STAND_IN = re.compile(r"\b(?:it|they|one|ones|this|that's|what|which)\b", re.IGNORECASE)

Sense = Literal["said", "denied", "unclear"]


class Statement(NamedTuple):
    start: int
    end: int
    relation: str
    subjects: tuple[Mention, ...]
    """It is about one of these..."""
    of_target: bool
    """...or, if this is so, perhaps about the target."""
    anchors: tuple[tuple[Mention, ...], ...] = ()
    """For each that it has, the mentions that it may be. Only a pronoun has more than one."""
    sense: Sense = "said"


def statements(text: str, mentions: Sequence[Mention]) -> Iterator[Statement]:
    """What cannot be read with some confidence is passed over."""
    text = WHITESPACE.sub(" ", text)
    for mention in mentions:
        if color := _LEADING_COLOR.match(text, mention.start, mention.end):
            yield Statement(*color.span(1), "colour", (mention,), False)
    for one in mentions:
        text = text[: one.start] + "x" * (one.end - one.start) + text[one.end :]
    found = [(_NAMES[(words.lastindex or 0) - 1], *words.span()) for words in _WORDS.finditer(text)]
    placing = [start for relation, start, _ in found if relation in _ANCHORED]
    for relation, start, end in found:
        context = _Context(text, mentions, start, end, placing)
        if statement := (context.alone if relation in _ALONE else context.anchored)(relation):
            yield statement


class _Context:
    """The sentence round some words."""

    def __init__(self, text: str, mentions: Sequence[Mention], start: int, end: int, placing: list[int]) -> None:
        self._text, self._mentions, self._span = text, mentions, (start, end)
        opening, closing = (
            max(text.rfind(stop, 0, start) for stop in ".;?!") + 1,
            next(_STOP.finditer(text, end)).start(),
        )
        self._lead, self._rest = text[opening:start], text[end:closing]
        # What the viewer faces is not what the sentence is about.
        things = [
            one for one in mentions if one.start < start and not _FACING.search(text, max(one.start - 45, 0), one.start)
        ]
        self._before = [one for one in things if one.start >= opening]
        self._earlier = [one for one in things if one.start < opening]
        self._after = [one for one in mentions if end <= one.start < closing]
        self._gap = text[end : self._after[0].start].lower() if self._after else "."
        words = self._gap.split()
        self._adjoining = not (
            len(words) > 4
            or _NOT_ADJECTIVES.intersection(words)
            or re.search(r"[^\w\s-]", self._gap)
            or any(end <= other < end + len(self._gap) for other in placing)
        )
        clause = text[max([opening, *(one.end for one in mentions if one.start < start)]) : start]
        self._sense: Sense = "denied" if _DENIAL.search(clause) else "unclear" if _DOUBT.search(clause) else "said"

    def alone(self, relation: str) -> Statement | None:
        """An adjective, or a place that needs no anchor."""
        one_word, between = " " not in self._text[slice(*self._span)], self._gap.split()
        if one_word and self._adjoining and len(between) <= 1 and not {"the", "a", "an"}.intersection(between):
            sense: Sense = "unclear" if re.search(r"(?:not|second|third|fourth|\d\w\w) $", self._lead) else "said"
            return Statement(*self._span, relation, (self._after[0],), False, (), sense)
        of_a_part = relation == "colour" and re.match(r" (?!and|one|in)\w", self._rest)
        if (
            of_a_part
            or re.match(" or ", self._rest)
            or (one_word and not re.search(r"\b(?:is|are|it's|and|the)(?: not)? $", self._lead, re.IGNORECASE))
        ):
            return None
        return self._about(relation, (), self._after[:1])

    def anchored(self, relation: str) -> Statement | None:
        if _PRONOUN.match(self._rest):
            own = self._before[-1:] or self._after[:1]
            others = tuple(one for one in self._mentions if one not in own)
            sense = "unclear" if re.search(r"\b(?:no|without|not have)\b", self._lead, re.IGNORECASE) else self._sense
            return Statement(*self._span, relation, tuple(own), False, (others,), sense) if own and others else None
        if not self._adjoining or (_VIEWER.search(self._lead) and not (self._before or _STAND_IN.search(self._lead))):
            return None
        two = (
            relation == "between"
            and len(self._after) > 1
            and " and " in self._text[self._after[0].end : self._after[1].start]
        )
        return self._about(relation, tuple((one,) for one in self._after[: 1 + two]), self._after[1 + two :][:1])

    def _about(self, relation: str, anchors: tuple[tuple[Mention, ...], ...], following: list[Mention]) -> Statement:
        vague = bool(_STAND_IN.search(self._lead))
        subjects = self._before or (self._earlier if vague else following)
        if re.search(r"\bthe (?:\w+ )?ones?\b", self._lead, re.IGNORECASE):  # One out of a group that was named.
            subjects = [one for one in subjects if len(one.objects) == 1]
        return Statement(*self._span, relation, tuple(subjects), vague or not subjects, anchors, self._sense)
