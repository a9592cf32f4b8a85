"""Questions with short answers, about a scene or from a place in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from deixis.engine.scene.graph import SIDES, ranked
from deixis.engine.synvl3d.language import referring
from deixis.engine.synvl3d.language.expressions import phrase
from deixis.engine.synvl3d.language.facts import PLACING, Fact, described
from deixis.engine.synvl3d.language.markup import THE, A, Words, number, written
from deixis.engine.synvl3d.language.noticing import anchor_for, facts_about, neighbours
from deixis.engine.synvl3d.language.nouns import nouns_for
from deixis.engine.synvl3d.language.referring import Reference
from deixis.engine.synvl3d.language.speaker import Draft, Fit, Scope, Speaker
from deixis.engine.synvl3d.language.stances import Stance, take_stance

_Asked = tuple[Words, tuple[int, ...], tuple[str, ...]] | None
"""The question, the objects that answer it, and the answers that are right."""

_DIRECTIONS = dict(
    zip(SIDES, (("left",), ("right",), ("ahead", "in front", "forward"), ("behind", "back")), strict=True)
)


def plain_question(speaker: Speaker) -> Draft | None:
    at = speaker.weighted(speaker.things)
    ask = speaker.rng.choice(
        (_colour, _colour, _shape, _count, _count, _any, _any, _what, _what, _what, _support, _where, _which, _room)
    )
    scope = speaker.whole if ask is _room else speaker.scope_for(at)
    if not (asked := ask(speaker, at, scope)):
        return None
    words, targets, answers = asked
    room = (
        [*speaker.where(scope), ", "]
        if scope.name and not any(getattr(part, "relation", "") == "in room" for part in words)
        else []
    )
    return Draft([*room, *words], "object", scope, targets, answers, tidy=speaker.maybe(0.85))


def situated_question(speaker: Speaker) -> Draft | None:
    at = speaker.weighted(speaker.things)
    room = speaker.room_of(at)
    stance = take_stance(speaker, room)
    ask: Callable[[Speaker, int, Scope, Stance], _Asked] = speaker.rng.choice(
        (_side, _side, _on_a_side, _on_a_side, _nearer)
    )
    if not stance or at in stance.objects or not (asked := ask(speaker, at, room, stance)):
        return None
    words, targets, answers = asked
    situation = [*stance.words(speaker, stated=True), *([" ", *speaker.where(room)] if room.name else [])]
    return Draft([*situation, ". ", *words], "view", room, targets, answers, stance.viewpoint)


def _the(speaker: Speaker, at: int, scope: Scope, *unsaid: str) -> Words | None:
    reference = referring.single_out(speaker, at, scope, brief=True, unsaid=unsaid)
    return [THE, *phrase(speaker, reference)] if reference else None


def _bare(speaker: Speaker, at: int, scope: Scope) -> Words | None:
    """Words for an object that do not say where it is."""
    anchor = anchor_for(speaker, at, scope)
    return anchor.words(speaker, (at,)) if anchor.fit.count == 1 else None


def _colour(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    color = speaker.color_of(at)
    if not (color and (thing := _the(speaker, at, scope, "colour"))):
        return None
    return speaker.say("ask colour", x=thing), (at,), _spellings(color)


def _spellings(color: str) -> tuple[str, ...]:
    return (color, "gray") if color == "grey" else (color,)


def _shape(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    shape = speaker.graph.boxes[at].shape
    thing = _the(speaker, at, scope, "shape") if shape else None
    return (speaker.say("ask shape", x=thing), (at,), (shape,)) if shape and thing else None


def _count(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    at = referring.pick_target(speaker) if scope is speaker.whole else at
    reference = referring.kind_of(speaker, speaker.any_noun(at), scope)
    fact = next(facts_about(speaker, at, scope), None) if speaker.maybe(0.5) else None
    reference = reference.adding(fact) if fact and fact.relation in PLACING else reference
    return _counted(speaker, reference) if reference.fit.count > 1 or speaker.maybe(0.3) else None


def _counted(speaker: Speaker, reference: Reference) -> _Asked:
    if not reference.fit.exact:
        return None
    count, things = reference.fit.count, described(reference.noun, reference.targets, [], many=True)
    words = speaker.say("ask count", x=things, where=_place(speaker, reference))
    return words, reference.targets, tuple(dict.fromkeys((str(count), number(count) if count else "none")))


def _any(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    if speaker.maybe(0.35):
        reference: Reference | None = referring.kind_of(speaker, speaker.any_noun(at), scope)
        for fact in facts_about(speaker, at, scope, most=1) if speaker.maybe(0.7) else ():
            reference = reference and reference.adding(fact)
    else:
        reference = referring.mislead(speaker, at, scope)
    return (
        _whether(speaker, reference)
        if reference and all(fact.relation in PLACING for fact in reference.facts)
        else None
    )


def _whether(speaker: Speaker, reference: Reference) -> _Asked:
    if reference.fit.count and not reference.targets:
        return None
    thing = [A, *described(reference.noun, reference.targets, list(reference.adjectives))]
    return (
        speaker.say("ask any", x=thing, where=_place(speaker, reference)),
        reference.targets,
        ("yes" if reference.targets else "no",),
    )


def _place(speaker: Speaker, reference: Reference) -> Words:
    if reference.facts:
        return reference.facts[0].words(speaker, reference.targets, first=not reference.stance)
    return speaker.where(reference.scope, reference.targets) or [
        "in this room" if len(speaker.rooms) == 1 else "in the whole building"
    ]


def _what(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    for fact in facts_about(speaker, at, scope):
        plainly = fact.fit.sure & scope.fit.sure
        # A loose reading may take in more, but of what is plainly there all must be of one kind.
        rivals = (fact.fit.possible if fact.relation in ("on", "in") else plainly) & scope.fit.sure
        if (
            fact.relation in PLACING
            and fact.anchors
            and fact.definite
            and all(speaker.labels[one] == speaker.labels[at] for one in np.flatnonzero(rivals))
        ):
            targets = tuple(np.flatnonzero(plainly).tolist())
            return speaker.say("ask what", where=fact.words(speaker, targets)), targets, nouns_for(speaker.labels[at])
    return None


def _support(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    bases = [one for one in neighbours(speaker, "on", at) if not speaker.graph.bodies.structure[one]]
    thing = _bare(speaker, at, scope) if len(bases) == 1 else None
    return (speaker.say("ask support", x=thing), (bases[0],), nouns_for(speaker.labels[bases[0]])) if thing else None


def _where(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    facts = [fact for fact in facts_about(speaker, at, speaker.room_of(at), plain=True) if fact.relation in PLACING]
    if not (facts and (thing := _bare(speaker, at, scope))):
        return None
    places = (
        written(replace(fact, wording="").words(speaker, (at,), first=True), range(len(speaker.labels)), tidy=False)[0]
        for fact in facts
    )
    return speaker.say("ask where", x=thing), (at,), tuple(places)


def _room(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    rooms = np.flatnonzero(speaker.graph.within[:, at])
    thing = _bare(speaker, at, scope) if len(speaker.rooms) > 1 and len(rooms) == 1 else None
    return (speaker.say("ask room", x=thing), (at,), (speaker.graph.rooms[rooms[0]].label,)) if thing else None


def _which(speaker: Speaker, at: int, scope: Scope) -> _Asked:
    more, rank = speaker.rng.choice((("taller", "tallest"), ("bigger", "largest"), ("smaller", "smallest")))
    return _of_two(speaker, at, scope, speaker.graph.extremity(rank), "ask which", more=more)


def _nearer(speaker: Speaker, at: int, scope: Scope, stance: Stance) -> _Asked:
    return _of_two(speaker, at, scope, speaker.graph.extremity("closest", viewpoint=stance.viewpoint), "ask nearer")


def _of_two(speaker: Speaker, at: int, scope: Scope, measure: np.ndarray, wording: str, **slots: str) -> _Asked:
    spans = speaker.graph.bodies.span
    other = speaker.rng.choice(
        [one for one in speaker.things if scope.fit.sure[one] and 0.5 < spans[one] / spans[at] < 2]
    )
    winner, anchors = ranked(measure, np.array([at, other])), [anchor_for(speaker, one, scope) for one in (at, other)]
    if (
        winner is None
        or speaker.labels[at] == speaker.labels[other]
        or any(anchor.fit.count != 1 for anchor in anchors)
    ):
        return None
    first, second = (anchor.words(speaker, anchor.fit.objects) for anchor in anchors)
    return speaker.say(wording, x=first, y=second, **slots), (winner,), (anchors[winner == other].noun,)


def _side_of(speaker: Speaker, at: int, stance: Stance) -> str | None:
    return next((side for side in SIDES if speaker.graph.side(side, stance.viewpoint)[at] <= 0), None)


def _side(speaker: Speaker, at: int, scope: Scope, stance: Stance) -> _Asked:
    side, thing = _side_of(speaker, at, stance), _bare(speaker, at, scope)
    if not (side and thing):
        return None
    wording = "ask left or right" if side in SIDES[:2] and speaker.maybe(0.5) else "ask side"
    return speaker.say(wording, x=thing), (at,), _DIRECTIONS[side]


def _on_a_side(speaker: Speaker, at: int, scope: Scope, stance: Stance) -> _Asked:
    """How many there are to one side, whether there is one, or what colour it is."""
    side, way = _side_of(speaker, at, stance), speaker.rng.randrange(3)
    side = speaker.rng.choice(SIDES) if way == 1 and speaker.maybe(0.7) else side
    if not side:
        return None
    fact = Fact(side, Fit.of(speaker.graph.side(side, stance.viewpoint)))
    reference = replace(referring.kind_of(speaker, speaker.any_noun(at), scope).adding(fact), stance=stance)
    if way < 2:
        return (_counted, _whether)[way](speaker, reference)
    color = speaker.color_of(at)
    return (
        (speaker.say("ask colour", x=[THE, *phrase(speaker, reference)]), (at,), _spellings(color))
        if color and reference.settled
        else None
    )
