"""Grounding by an object's name, its looks and its place among the others."""

from dataclasses import replace

import numpy as np

from deixis.engine.answer import Answer
from deixis.engine.grounding import intent
from deixis.engine.grounding.choice import answer_with
from deixis.engine.grounding.layout import Layout
from deixis.engine.grounding.matching import PLAUSIBLE, Matcher
from deixis.engine.grounding.parsing import Mention, parse, without_room
from deixis.engine.scene import Box, Scene

_ANCHORS_TRIED = 6
_ORDER = {"facing": 0, "closest": 2, "farthest": 2}
"""A viewpoint comes before the relations that depend on it, and extremes are among what the others leave."""
_STRICT = {"on", "in", "above", "below", "next to"}
_ELSEWHERE = -7.0
_CONTRADICTED = -3.0
_LEEWAY = 1.3
_RIVALS = 1.3
"""Objects within this much of the best score are rivals: all are meant by a plural, and one is "the largest"."""


def ground_spatially(text: str, matcher: Matcher, scene: Scene, viewpoint: np.ndarray | None) -> Answer:
    """An anchor that the scene lacks is passed over: it may be there without having been found."""
    rest, room = without_room(text, (room.label for room in scene.rooms))
    boxes, expression = matcher.catalogue.boxes, parse(rest)
    layout, subject = Layout(boxes, scene, viewpoint), expression.subject
    if room:
        layout.confine(room)
    named = [mention.words for _, mentions in expression.relations for mention in mentions]
    described = [
        f"{subject.words} with {one[0].words}" for relation, one in expression.relations if relation == "supporting"
    ]
    matcher.learn([subject.words, *named, *described])
    scores, plausible = _fit(subject, matcher, layout, ranked=False)
    if not plausible.any():
        return answer_with(text, boxes, np.exp(scores), [(subject, [])])

    for phrase in described:
        scores += _relative(matcher.logits(phrase) - matcher.logits(subject.words), plausible) / 2

    partners: list[tuple[Mention, np.ndarray]] = []  # For each anchor, the object that it is for each candidate.
    unfound: list[Mention] = []
    for relation, mentions in sorted(expression.relations, key=lambda pair: _ORDER.get(pair[0], 1)):
        options = [_likeliest(mention, matcher, layout) for mention in mentions]
        if not all(options):
            unfound += [mention for mention, found in zip(mentions, options, strict=True) if not found]
            continue
        best = options[0][0][0]
        choices: list[tuple[int, ...]]
        if relation == "facing":
            layout.face(best)
            choices, fits = [(best,)], np.zeros((1, len(boxes)))
        elif relation in ("closest", "farthest"):
            gap = layout.gap(best) * (-1 if relation == "closest" else 1)
            gap[best] = -1e3
            choices, fits = [(best,)], _favouring(gap, scores, plausible)[None]
        elif relation == "between":
            pairs = [(a, b) for a in options[0] for b in options[-1] if a[0] != b[0]] or [(options[0][0],) * 2]
            choices = [(a[0], b[0]) for a, b in pairs]
            fits = np.array([layout.between(a[0], b[0]) + a[1] + b[1] for a, b in pairs])
        else:
            choices = [(at,) for at, _ in options[0]]
            fits = np.array([layout.fit(relation, at) + score for at, score in options[0]])
        fit = fits.max(axis=0)
        # Boxes are rough, so the best placed candidate is forgiven a good deal; but not being somewhere else.
        plausible &= fit > _ELSEWHERE if relation in _STRICT else True
        if not plausible.any():
            return answer_with(text, boxes, np.exp(scores + fit), [(subject, [])])
        scores += (fit - fit[plausible].max()) / (2 if relation == "supporting" else 1)
        partners += [(mention, np.array(choices)[fits.argmax(axis=0), k]) for k, mention in enumerate(mentions)]
    if subject.rank:
        scores += _favouring(layout.extremity(subject.rank, _rivals(scores, plausible)), scores, plausible)

    order = [int(at) for at in np.argsort(-scores) if plausible[at]]
    rivals = _rivals(scores, plausible)
    chosen = _apart(boxes, [at for at in order if rivals[at]]) if subject.plural else order[:1]
    anchors = [(mention, sorted({int(at) for at in partner[chosen]} - set(chosen))) for mention, partner in partners]
    return answer_with(text, boxes, np.exp(scores), [(subject, chosen), *anchors, *((one, []) for one in unfound)])


def is_elsewhere(layout: Layout, relation: str, subjects: np.ndarray, anchors: np.ndarray) -> bool:
    """Whether none of these objects is anywhere near being so placed by any of those."""
    return relation in _STRICT and all((layout.fit(relation, at)[subjects] <= _ELSEWHERE).all() for at in anchors)


def worded(found: Answer, boxes: tuple[Box, ...], scene: Scene) -> Answer:
    """What was found, with a few words if the text asks where or which."""
    if found.boxes and intent.asks_where(found.text):
        return replace(found, answer=whereabouts(found.boxes[0], boxes, scene))
    return replace(found, answer=f"This {found.boxes[0].label}.") if found.boxes and "?" in found.text else found


def whereabouts(box: Box, others: tuple[Box, ...], scene: Scene) -> str:
    """Where an object is, in a few words."""
    landmarks = [
        other
        for other in others
        if other.score > 0.3
        and other.label not in (box.label, "floor", "wall")
        and other.size.max() > 0.7 * box.size.max()
        and not (box.contains(other.center) and other.volume < 1.5 * box.volume)  # One of its own parts.
    ]
    if not landmarks:
        return "Here."
    layout = Layout([box, *landmarks], scene, None)
    options = [
        (layout.fit(relation, at)[0] + bonus + np.log(other.score), f"{words} the {other.label}.")
        for at, other in enumerate(landmarks, 1)
        for relation, words, bonus in (
            ("on", "On", 0),
            ("below", "Under", -1),
            ("above", "Above", -1),
            ("next to", "Near", -0.5),
        )
    ]
    return max(options)[1]


def by_name(mention: Mention, matcher: Matcher, handicap: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each object's score for a phrase, wherever it is, and which objects could be meant at all."""
    kind = matcher.kind(mention) + matcher.sureness + handicap
    if matcher.catalogue.blurred:  # The likeliest is usually right, even when it is not likely.
        kind += np.clip(PLAUSIBLE + 0.2 - kind.max(initial=-np.inf), 0, _LEEWAY)
    if not (kind > PLAUSIBLE).any():
        return kind, kind > PLAUSIBLE
    detail = matcher.detail(mention)
    if matcher.catalogue.labels is None:  # The only sofa is not "the red sofa" if it is plainly beige.
        kind -= 3 * (detail < _CONTRADICTED)
    plausible = kind > PLAUSIBLE
    return kind + (_relative(detail, plausible & (kind > kind.max() - 2)) if plausible.any() else 0), plausible


def _fit(mention: Mention, matcher: Matcher, layout: Layout, ranked: bool) -> tuple[np.ndarray, np.ndarray]:
    scores, plausible = by_name(mention, matcher, layout.elsewhere)
    if ranked and mention.rank and plausible.any():
        scores += _favouring(layout.extremity(mention.rank, _rivals(scores, plausible)), scores, plausible)
    return scores, plausible


def _likeliest(mention: Mention, matcher: Matcher, layout: Layout) -> list[tuple[int, float]]:
    scores, plausible = _fit(mention, matcher, layout, ranked=True)
    order = [at for at in np.argsort(-scores) if plausible[at]][:_ANCHORS_TRIED]
    return [(int(at), float(scores[at] - scores[order[0]])) for at in order]


def _relative(logits: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.minimum(0.6 * (logits - logits[among].max()), 0)


def _rivals(scores: np.ndarray, plausible: np.ndarray) -> np.ndarray:
    return plausible & (scores >= scores[plausible].max() - _RIVALS)


def _favouring(measure: np.ndarray, scores: np.ndarray, plausible: np.ndarray) -> np.ndarray:
    """A penalty for every object but the rival with the greatest measure."""
    winner = np.where(_rivals(scores, plausible), measure, -np.inf).argmax()
    return np.where(
        np.arange(len(scores)) == winner, 0, -_RIVALS - 0.1 - np.minimum(np.abs(measure[winner] - measure), 3)
    )


def _apart(boxes: tuple[Box, ...], order: list[int]) -> list[int]:
    """Leave out the proposals that lie mostly within a better one, so that nothing is counted twice."""
    kept: list[int] = []
    for at in order:
        mask = boxes[at].mask
        if mask is None or all(boxes[other].contains(mask, 0.03).mean() < 0.5 for other in kept):
            kept.append(at)
    return kept
