"""A description's statements, held against the scene. It objects only where no likely reading of them is true."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from deixis.annotate import spans
from deixis.annotate.checks.facts import Facts
from deixis.annotate.checks.finding import Finding, Fix
from deixis.annotate.checks.nouns import WORD, Mention
from deixis.annotate.checks.statements import Statement, statements
from deixis.engine.scene.color_names import color_name, color_names
from deixis.engine.scene.description import Description
from deixis.engine.scene.graph import PLACES, SIDES
from deixis.engine.synvl3d.language.ranks import RANKS

_PAIRS = [
    *(("above", "below"), ("left of", "right of"), ("in front of", "behind"), ("to the left", "to the right")),
    *(("bigger than", "smaller than"), ("taller than", "shorter than")),
    *zip(RANKS[::2], RANKS[1::2], strict=True),
]
_OPPOSITES = {one: (other,) for pair in _PAIRS for one, other in (pair, pair[::-1])} | {
    "on": ("below",),
    "below": ("on", "above"),
}
_FAR_FROM_TRUE = 2.5
"""The misfit at which to object to words that are not linked. People are loose, and so are real boxes."""
_MAX_RANK_READINGS = 400
"""With more pairs of subject and anchor than this, the words do not say which objects are being compared."""
_DULL = {"black", "grey", "gray", "white", "beige", "brown", "pink"}
"""What most of a real scan's mean colours are, whatever people call them."""
_WORDS = {"closest": "closest to", "farthest": "farthest from"}
_EMPTY_WORDS = set("the a an this that it is it's there which and one find pick select choose show me i want".split())


class Reading:
    def __init__(self, facts: Facts, description: Description, mentions: list[Mention]) -> None:
        assert facts.graph
        self._facts, self._graph, self._description, self._mentions = facts, facts.graph, description, mentions
        self._text, self._viewpoint = description.text, facts.viewpoint(description)
        self._targets = facts.nouns.positions(description.targets)
        self._statements = list(statements(self._text, mentions))
        named = [
            bool(re.search(rf"\b{re.escape(room.label)}\b", self._text, re.IGNORECASE)) for room in self._graph.rooms
        ]
        self._scope = self._graph.within[named].sum(axis=0) > 0 if any(named) else np.ones(len(facts.boxes), bool)

    def findings(self) -> list[Finding]:
        return list(self._objections()) or list(self._rivalry())

    def _objections(self) -> Iterator[Finding]:
        for one in self._statements:
            own = [*(mention.objects for mention in one.subjects), *[self._targets] * one.of_target]
            if one.sense == "unclear" or not (own and all(own)):  # Anything may be said of what is not there.
                continue
            misfit = self._misfit(one, one.relation, subjects := sorted({at for some in own for at in some}))
            known = np.zeros(0) if misfit is None else misfit[~np.isnan(misfit)]
            if len(known) and (known.max() <= 0 if one.sense == "denied" else known.min() >= 1):
                yield self._objection(one, subjects, float(known.min()))

    def _misfit(
        self, one: Statement, relation: str, subjects: list[int], *, any_anchor: bool = False
    ) -> np.ndarray | None:
        """For each subject; None if it cannot be told. `any_anchor` reads the anchor's noun and not its link."""
        facts, graph, viewpoint = self._facts, self._graph, self._viewpoint

        def meant(mention: Mention) -> tuple[int, ...]:
            return mention.objects + facts.nouns.called(self._text[mention.start : mention.end]) * any_anchor

        anchors = [sorted({at for mention in own for at in meant(mention)}) for own in one.anchors]
        if not all(anchors) or (viewpoint is None and relation in (*SIDES, "leftmost", "rightmost")):
            return None
        if relation == "colour":
            word = self._text[one.start : one.end].lower().replace("gray", "grey")
            if any(word in facts.nouns.labels[index].split() for index in subjects):  # As in "red wine".
                return None
            return np.array([_miscoloured(facts.boxes[at].color, word) for at in subjects])
        if relation in RANKS:
            if len(subjects) * len(anchors[0] if anchors else [None]) > _MAX_RANK_READINGS:
                return None
            return np.array([self._outdone(one, relation, at, anchors[0] if anchors else [None]) for at in subjects])
        if relation in PLACES:
            return graph.place(relation)[subjects]
        if relation in SIDES:
            return graph.side(relation, viewpoint)[subjects] if viewpoint else None
        if relation == "between":
            pairs = list(itertools.islice((p for p in itertools.product(anchors[0], anchors[-1]) if p[0] != p[1]), 41))
            return np.min([graph.between(*pair)[subjects] for pair in pairs], axis=0) if 0 < len(pairs) <= 40 else None
        if relation == "far from":
            return np.where(facts.compute_gaps(anchors[0])[subjects].max(axis=1) < 0.3, 1.0, 0.5)
        return facts.misfit(relation, anchors[0], viewpoint)[subjects]

    def _outdone(self, one: Statement, rank: str, at: int, anchors: Sequence[int | None]) -> float:
        """One or more if a namesake of which the rest of the text is as true plainly has the better claim.

        NaN if it has no namesake, as then the words are about something else.
        """
        rivals = [other for other in self._namesakes(at) if other not in anchors]
        if not rivals or at in anchors:
            return np.nan
        for other in (other for other in self._statements if other.relation not in RANKS):
            own = self._misfit(other, other.relation, [at, *rivals])
            if own is not None and (own[0] < 1) == (other.sense == "said"):
                rivals = list(itertools.compress(rivals, own[1:] <= 0 if other.sense == "said" else own[1:] >= 1))
        if not rivals:
            return 0.5
        values = [self._graph.extremity(rank, anchor, self._viewpoint) for anchor in anchors]
        leads = np.array([(value[:, rivals] - value[:, [at]]).min(axis=0) for value in values])
        plain = re.fullmatch(
            r"large|big|small|tall|short|top|bottom|left|right", self._text[one.start : one.end].lower()
        )
        return float((leads.min(axis=1) if plain or not self._description.phrases else leads.max(axis=1)).min())

    def _namesakes(self, at: int) -> list[int]:
        nouns, own = self._facts.nouns, [one for one in self._mentions if at in one.objects and len(one.objects) == 1]
        called = nouns.called(self._text[own[0].start : own[0].end]) if own else ()
        alike = {other for other, label in enumerate(nouns.labels) if label == nouns.labels[at]}
        return [other for other in sorted(alike.union(called)) if other != at and self._scope[other]]

    def _objection(self, one: Statement, subjects: list[int], misfit: float) -> Finding:
        facts, words, said = self._facts, self._text[one.start : one.end], one.sense == "said"
        at = next((at for at in self._targets if at in subjects), subjects[-1])
        guessed = (
            not all(mention.linked for own in (one.subjects, *one.anchors) for mention in own)
            or not self._description.phrases
        )
        if one.relation == "colour":
            actual = color_name(facts.boxes[at].color or (0, 0, 0))
            fix = Fix(f"Call it {actual}", spans.rewritten(self._description, one.start, one.end, actual))
            risk = (
                (0.4 if misfit < 2 else 0.85)
                if not guessed
                else 0.3 * (misfit >= 3 and not _DULL & {actual, words.lower()})
            )
            return Finding(
                "colour",
                f"The {facts.name(at)} is {actual}{f', not {words}' * said}.",
                risk,
                one.start,
                one.end,
                (fix,) * said,
            )

        def name(anchor: Mention) -> str:
            return facts.name(anchor.objects[0]) if anchor.linked else f"any {self._text[anchor.start : anchor.end]}"

        claim = " ".join([f"'{words}'", " and ".join(name(own[0]) if len(own) == 1 else "it" for own in one.anchors)])
        risk = 0.8 if not guessed else 0.5 if one.relation in RANKS else 0.3 * (misfit >= _FAR_FROM_TRUE)
        vague = self._graph.bodies.structure[[*subjects, *(at for own in one.anchors for at in own[0].objects)]].any()
        risk *= not (guessed and (vague or (one.relation in ("in", "largest", "smallest") and misfit < _FAR_FROM_TRUE)))
        message = f"The boxes say that {facts.name(at)} is {'not ' * said}{claim.strip()}."
        return Finding("relation", message, risk, one.start, one.end, tuple(self._fixes(one, at)))

    def _fixes(self, one: Statement, at: int) -> Iterator[Fix]:
        for opposite in _OPPOSITES.get(one.relation, ()) if one.sense == "said" else ():
            if (misfit := self._misfit(one, opposite, [at])) is not None and misfit[0] <= 0:
                old = self._text[one.start : one.end]
                side = "left" if "left" in opposite else "right" if "right" in opposite else ""
                new = re.sub("left|right", side, old, flags=re.IGNORECASE) if side else _WORDS.get(opposite, opposite)
                yield Fix(f"Say '{new}'", spans.rewritten(self._description, one.start, one.end, new))
                break
        if [at] == list(self._targets) and len(better := self._as_true_of(at, strictly=False)) == 1:
            box = self._facts.boxes[better[0]]
            yield Fix(
                f"Make it about {self._facts.name(better[0])}",
                spans.redirected(self._description, self._facts.boxes[at].id, box.id),
            )

    def _as_true_of(self, at: int, *, strictly: bool) -> list[int]:
        """The namesakes of which every statement is true."""
        rivals = self._namesakes(at)
        for one in self._statements:
            if strictly and one.relation in RANKS:
                return []
            its_own = one.of_target or any(at in mention.objects for mention in one.subjects)
            misfit = self._misfit(one, one.relation, rivals, any_anchor=True) if rivals and its_own else None
            if strictly and misfit is None:
                return []
            if misfit is not None:
                rivals = list(
                    itertools.compress(rivals, misfit >= 1 if one.sense != "said" else misfit <= 0.5 * (not strictly))
                )
        return rivals

    def _rivalry(self) -> Iterator[Finding]:
        """Only a text of which every word has been understood is called ambiguous."""
        description, rest = self._description, list(self._text.lower().ljust(len(self._text)))
        if len(self._targets) != 1 or description.task not in (None, "ground") or description.answers:
            return
        for start, end in (*(one[:2] for one in self._mentions), *(one[:2] for one in self._statements)):
            rest[start:end] = " " * (end - start)
        rooms = {word for room in self._graph.rooms for word in ("in", *room.label.split())}
        if set(WORD.findall("".join(rest))) <= _EMPTY_WORDS | rooms and (
            rivals := self._as_true_of(self._targets[0], strictly=True)
        ):
            every = [self._facts.boxes[at].id for at in sorted([*self._targets, *rivals])]
            own = [one for one in self._mentions if one.linked and one.objects == self._targets]
            fixed = (
                spans.linked(description, own[0].start, own[0].end, every)
                if own
                else spans.aimed_at(description, every)
            )
            more = f" and {len(rivals) - 1} more" * (len(rivals) > 1)
            yield Finding(
                "ambiguous",
                f"It is as true of {self._facts.name(rivals[0])}{more}.",
                0.5,
                fixes=(Fix("Make them all its targets", fixed),),
            )


def _miscoloured(color: tuple[int, int, int] | None, word: str) -> float:
    """A misfit: how much the light would have to differ for the word to be right."""
    if color is None:
        return 0.5
    return (
        0
        if word == color_name(color)
        else next((m for m, doubt in ((0.5, 0.5), (1, 1.5), (2, 3)) if word in color_names(color, doubt)), 3)
    )
