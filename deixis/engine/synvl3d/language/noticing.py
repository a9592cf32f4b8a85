"""Finding what is true of an object that someone would think of saying."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from deixis.engine.scene.graph import PLACES, SIDES, Viewpoint, ranked
from deixis.engine.scene.relations import COMPARATIVE
from deixis.engine.synvl3d.language.facts import Adjective, Anchor, Fact
from deixis.engine.synvl3d.language.nouns import confusable
from deixis.engine.synvl3d.language.ranks import BY_BODY, BY_DISTANCE, BY_SIDE
from deixis.engine.synvl3d.language.speaker import WORDING, Fit, Scope, Speaker

_USUAL: dict[str, float] = {
    "on": 8,
    "supporting": 5,
    "in": 5,
    "next to": 6,
    "above": 5,
    "below": 4,
    "in front of": 3,
    "between": 9,
    "near": 2,
}
_USUAL |= {"behind": 1.5, "facing": 1.5, "against": 1, "in the corner": 4, "in the middle": 3}
"""How readily people say each."""
FIXED = ("door", "doorway", "window", "rug", "curtain", "radiator")
_SEATS = ("chair", "sofa", "armchair")
_ORDINALS = {2: "second", 3: "third", 4: "fourth"}


def adjectives_of(speaker: Speaker, at: int) -> list[tuple[Adjective, Fit]]:
    """Its shape and its colour, in the order that they are said."""
    shape, color = speaker.graph.boxes[at].shape, speaker.color_of(at)
    found = [(Adjective(shape, "shape"), speaker.shape(shape))] if shape else []
    return [*found, (Adjective(color, "colour"), speaker.color(color))] if color else found


def anchor_for(speaker: Speaker, at: int, scope: Scope, placing: int | None = None, noun: str = "") -> Anchor:
    """Words that single the object out if a few will, and otherwise words for any of its kind.

    Given the object that it is `placing`, it may be placed in its turn, by anything but that.
    """
    noun = noun or speaker.any_noun(at)
    if (speaker.noun(noun) & scope.fit).count > 1 and speaker.maybe(0.7):
        noun = speaker.labels[at]
    anchor = Anchor(noun, speaker.noun(noun) & scope.fit)
    if speaker.graph.bodies.structure[at]:
        return anchor
    for adjective, fit in adjectives_of(speaker, at):
        if (anchor.fit & fit).count == 1 and speaker.maybe(0.2 if anchor.fit.count == 1 else 0.8):
            return replace(anchor, fit=anchor.fit & fit, adjective=adjective)
    if placing is not None and anchor.fit.count > 1:
        for fact in facts_about(speaker, at, scope, most=3):
            circular = any(other.fit.possible[placing] for other in fact.anchors)
            if (anchor.fit & fact.fit).count == 1 and fact.relation != "supporting" and not circular:
                return replace(anchor, fit=anchor.fit & fact.fit, fact=fact)
    return anchor


def relating(speaker: Speaker, relation: str, anchor: Anchor) -> Fact:
    """The fact of standing in a relation to any of an anchor's objects."""
    misfits = speaker.graph.matrix(relation)
    sure, possible = misfits[:, anchor.fit.sure] <= 0, misfits[:, anchor.fit.possible] < 1
    return Fact(relation, Fit(sure.sum(axis=1) > 0, possible.sum(axis=1) > 0), (anchor,), misfits <= 0)


def facts_about(
    speaker: Speaker, at: int, scope: Scope, most: int = 8, nested: bool = False, plain: bool = False
) -> Iterator[Fact]:
    """True facts of different relations, the likeliest first. `plain` ones call their anchors by their labels."""
    graph, used = speaker.graph, set()
    for relation in sorted(_USUAL, key=lambda relation: speaker.rng.expovariate(_USUAL[relation])):
        fact = None
        if relation in PLACES:
            fit = Fit.of(graph.place(relation))
            on_floor = graph.bodies.bottom[at] < 0.05 and graph.bodies.span[at] < 2.1
            fact = Fact(relation, fit) if fit.sure[at] and on_floor and "door" not in speaker.labels[at] else None
        elif relation == "between":
            fact = _between(speaker, at, scope)
        elif options := [
            one for one in neighbours(speaker, relation, at) if speaker.labels[one] not in used and scope.fit.sure[one]
        ]:
            used.add(speaker.labels[other := speaker.weighted(options)])
            anchor = anchor_for(
                speaker,
                other,
                scope,
                at if nested and relation != "supporting" else None,
                speaker.labels[other] * plain,
            )
            fact = replace(relating(speaker, relation, anchor), wording=_wording(speaker, relation, at, other))
        if fact:
            yield fact
            if not (most := most - 1):
                return


def neighbours(speaker: Speaker, relation: str, at: int) -> list[int]:
    """The anchors that someone would think of: a mug is placed by a table, but a table is not placed by a mug."""
    bodies, label = speaker.graph.bodies, speaker.labels[at]
    if relation == "facing" and not label.endswith(_SEATS):
        return []
    options = speaker.graph.matrix(relation)[at] <= 0
    if relation == "supporting":
        return [] if label == "rug" and speaker.maybe(0.5) else options.nonzero()[0].tolist()
    options &= bodies.span > 0.5 * min(bodies.span[at], 1.0)
    if relation == "on" and ("wall" in label or (bodies.bottom[at] < 0.02 and not _portable(speaker, at))):
        options &= ~bodies.structure  # Of course a wardrobe is on the floor.
    if relation in ("on", "against") and label in FIXED:
        return []
    if relation in ("above", "below"):  # A bin is under the desk, not under the lamp on the desk.
        options &= (speaker.graph.pairs.storeys[at] < 1.1) & ~(
            speaker.carried[at] if relation == "above" else speaker.carried
        )
    if relation not in ("on", "above"):
        options &= bodies.height > 0.02
    if relation in ("next to", "near", "behind", "in front of"):
        options &= (np.abs(bodies.bottom - bodies.bottom[at]) < 1.25) & (label != "rug")
    return [one for one in options.nonzero()[0].tolist() if not confusable(speaker.labels[one], label)]


def denials(speaker: Speaker, at: int, rivals: Fit, scope: Scope) -> Iterator[Fact]:
    """What is true of a rival and not of this."""
    others = [one for one in rivals.objects if one != at]
    for fact in facts_about(speaker, speaker.rng.choice(others), scope, most=4) if others else ():
        if not fact.fit.possible[at] and fact.relation not in ("between", "in", "against", "facing"):
            yield replace(fact, fit=~fact.fit, negated=True, wording="")


def comparisons(speaker: Speaker, at: int, scope: Scope) -> Iterator[Fact]:
    """Its size and shape, against a neighbour of about its size."""
    graph, spans = speaker.graph, speaker.graph.bodies.span
    level = np.abs(graph.bodies.bottom - graph.bodies.bottom[at]) < 0.05
    alike = (
        scope.fit.sure
        & level
        & (graph.pairs.apart[at] < 1.5)
        & (np.abs(np.log(spans / spans[at])) < 0.7)
        & (graph.bodies.height > 0.1)
    )
    for relation in speaker.rng.sample(COMPARATIVE, len(COMPARATIVE)) if graph.bodies.height[at] > 0.1 else ():
        options = np.flatnonzero(alike & (graph.matrix(relation)[at] <= 0)).tolist()
        unlike = relation != "same shape as" and speaker.labels[at] not in FIXED
        options = [
            one
            for one in options
            if speaker.labels[one] == speaker.labels[at] or (unlike and speaker.labels[one] not in FIXED)
        ]
        if options:
            anchor = anchor_for(speaker, other := speaker.rng.choice(options), scope, noun=speaker.labels[other])
            if anchor.fit.count == 1:
                yield relating(speaker, relation, anchor)


def extremes(
    speaker: Speaker, at: int, rivals: Fit, scope: Scope, viewpoint: Viewpoint | None = None
) -> Iterator[Fact]:
    """Ways in which it comes first among its rivals, or second and so on. They must all be in one room."""
    graph, among = speaker.graph, np.flatnonzero(rivals.sure)
    if not (rivals.exact and len(among) > 1 and graph.within[:, among].all(axis=1).any()):
        return
    ranks: Sequence[str] = [*sorted(2 * BY_DISTANCE), *BY_BODY]
    if viewpoint:
        ahead = (graph.bodies.center[among] - viewpoint.position[:2]) @ viewpoint.heading > 0.3
        ranks = BY_SIDE if ahead.all() else ()
    landmarks = np.flatnonzero(
        speaker.room_of(at).fit.sure
        & scope.fit.sure
        & ~graph.bodies.structure
        & ~rivals.possible
        & (graph.bodies.height > 0.02)
        & (graph.bodies.span > 0.6 * min(graph.bodies.span[at], 0.8))
    )
    for rank in speaker.rng.sample(ranks, len(ranks)):
        anchors: tuple[Anchor, ...] = ()
        if rank in BY_DISTANCE:
            anchors = (anchor_for(speaker, speaker.weighted(landmarks.tolist()), scope),) if len(landmarks) else ()
            if not anchors or anchors[0].fit.count != 1:
                continue
        elif (rank in ("highest", "lowest") and graph.bodies.bottom[among].max() < 0.3) or (
            rank in ("tallest", "shortest") and (speaker.hung[at] or graph.bodies.height[at] < 0.1)
        ):
            continue
        measure = graph.extremity(rank, anchors[0].fit.objects[0] if anchors else None, viewpoint)
        place = 1 + int((measure[0, among] > measure[0, at]).sum())
        wording = f"{rank} nth" if place > 1 else f"{rank} of two" if len(among) == 2 else rank
        countable = place <= min((len(among) + 1) // 2, 4) and (
            viewpoint or place == 1 or (place == 2 and speaker.maybe(0.4))
        )
        if wording in WORDING and countable and ranked(measure, among, place) == at:
            only = np.arange(len(speaker.labels)) == at
            yield Fact(rank, Fit(only, only), anchors, wording=wording, nth=_ORDINALS.get(place, ""))


def bearings(speaker: Speaker, at: int, scope: Scope, viewpoint: Viewpoint, faced: int | None) -> Iterator[Fact]:
    """Where it is for a viewer: to the left or right of something, or to one side of the viewer."""
    graph = speaker.graph
    ahead = (graph.bodies.center - viewpoint.position[:2]) @ viewpoint.heading > 0.5
    close = np.flatnonzero(
        scope.fit.sure
        & ahead
        & ~graph.bodies.structure
        & (graph.pairs.gap[at] <= 1)
        & (graph.bodies.span > 0.5 * graph.bodies.span[at])
        & (graph.bodies.height > 0.02)
    )
    for other in (
        [faced] if faced in close and speaker.maybe(0.6) else speaker.rng.sample(close.tolist(), min(len(close), 3))
    ):
        assert other is not None
        if (anchor := anchor_for(speaker, other, scope)).fit.count == 1:
            for relation in ("left of", "right of"):
                if (fit := Fit.of(graph.misfit(relation, [other], viewpoint.heading)[:, 0])).sure[at]:
                    yield Fact(relation, fit, (anchor,))
    for side in SIDES:
        if (fit := Fit.of(graph.side(side, viewpoint))).sure[at]:
            yield Fact(side, fit)


def _between(speaker: Speaker, at: int, scope: Scope) -> Fact | None:
    close = [one for one in neighbours(speaker, "near", at) if scope.fit.sure[one]]
    offsets = speaker.graph.bodies.center[close] - speaker.graph.bodies.center[at]
    opposed = np.argwhere(offsets @ offsets.T < -0.85 * np.outer(*[np.linalg.norm(offsets, axis=1)] * 2))
    if not len(opposed):
        return None
    first, second = (close[one] for one in opposed[speaker.rng.randrange(len(opposed))])
    fit, anchors = (
        Fit.of(speaker.graph.between(first, second)),
        tuple(anchor_for(speaker, one, scope) for one in (first, second)),
    )
    fact = Fact("between", fit, anchors)
    return fact if fit.sure[at] and fact.definite else None


def _portable(speaker: Speaker, at: int) -> bool:
    """Whether it might as well have been on a table."""
    box = speaker.graph.boxes[at]
    return bool(
        box.size.max() < 0.7
        and box.front is None
        and not box.shape
        and "stool" not in box.label
        and "table" not in box.label
    )


def _wording(speaker: Speaker, relation: str, at: int, other: int) -> str:
    """Whether it hangs, stands or lies."""
    bodies = speaker.graph.bodies
    if relation != "on":
        return ""
    if bodies.structure[other]:
        return "on wall" if bodies.wall[other] else "on floor"
    if bodies.bottom[at] < bodies.top[other] - 0.03 or bodies.height[other] < 0.02:
        return "on within"
    long, short, height = bodies.sides[at]
    return "on upright" if height > 1.1 * long else "on flat" if height < 0.35 * short else ""
