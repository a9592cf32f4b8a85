"""Choosing what to say so that it fits exactly the objects meant: one, several or none."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

from deixis.engine.scene.color_names import COLOR_NAMES
from deixis.engine.synvl3d.furniture.kinds import KINDS
from deixis.engine.synvl3d.language.facts import Adjective, Fact
from deixis.engine.synvl3d.language.noticing import adjectives_of, bearings, comparisons, denials, extremes, facts_about
from deixis.engine.synvl3d.language.nouns import nouns_for
from deixis.engine.synvl3d.language.speaker import Fit, Scope, Speaker
from deixis.engine.synvl3d.language.stances import Stance, take_stance

_NEVER_ABSENT = ("wall", "floor", "door", "doorway", "window")
_ABSENT = [label for label in KINDS if label not in _NEVER_ABSENT]


@dataclass(frozen=True)
class Reference:
    """What an expression says, before it is worded."""

    noun: str
    scope: Scope
    fit: Fit
    adjectives: tuple[Adjective, ...] = ()
    facts: tuple[Fact, ...] = ()
    extreme: Fact | None = None
    """Picks one out of those that the rest fits."""
    stance: Stance | None = None

    @property
    def targets(self) -> tuple[int, ...]:
        return (self.extreme or self).fit.objects

    @property
    def settled(self) -> bool:
        return bool(self.extreme) or self.fit.count == 1

    def adding(self, fact: Fact) -> Reference:
        return replace(self, fit=self.fit & fact.fit, facts=(*self.facts, fact))


def kind_of(speaker: Speaker, noun: str, scope: Scope) -> Reference:
    return Reference(noun, scope, speaker.noun(noun) & scope.fit)


def pick_target(speaker: Speaker) -> int:
    """Any object, but more often a large one, or one that has others of its kind about it."""
    few = [speaker.weighted(speaker.things) for _ in range(3)]
    return max(few, key=lambda at: (speaker.noun(speaker.labels[at]) & speaker.room_of(at).fit).count > 1)


def single_out(
    speaker: Speaker, at: int, scope: Scope, *, brief: bool = False, unsaid: tuple[str, ...] = ()
) -> Reference | None:
    """Words for one object alone. A `brief` one says no more than it must; none uses the relations in `unsaid`."""
    reference = _coloured(speaker, kind_of(speaker, speaker.any_noun(at), scope), at, brief, unsaid)
    if reference.settled and (brief or speaker.maybe(0.15)):
        return reference
    if speaker.maybe(0.35) and (extreme := next(extremes(speaker, at, reference.fit, scope), None)):
        return replace(reference, extreme=extreme)
    sources = [facts_about(speaker, at, scope, nested=not brief and speaker.maybe(0.5))]
    if not brief:
        sources.insert(speaker.maybe(0.85), denials(speaker, at, reference.fit, scope))
        sources.insert(2 * speaker.maybe(0.93), comparisons(speaker, at, scope))
    facts = (fact for fact in itertools.chain(*sources) if fact.relation not in unsaid)
    reference = _narrowed(reference, facts, 1 if brief else 2)
    if not reference.settled:
        extreme = next(extremes(speaker, at, reference.fit, scope), None)
        return replace(reference, extreme=extreme) if extreme and not (brief and reference.facts) else None
    return reference


def elaborated(speaker: Speaker, reference: Reference) -> Reference:
    """With a thing or two more than is needed, as a careful describer says."""
    (at,), said = (
        reference.targets,
        {one for fact in reference.facts for anchor in fact.anchors for one in anchor.fit.objects},
    )
    for fact in facts_about(speaker, at, reference.scope, most=speaker.rng.randint(1, 3)):
        new = fact.relation not in (one.relation for one in reference.facts) and not any(
            said & set(a.fit.objects) for a in fact.anchors
        )
        if new and len(reference.facts) < 3:
            reference = reference.adding(fact)
    return reference


def from_a_stance(speaker: Speaker, at: int) -> Reference | None:
    """Words for one object that need a viewpoint."""
    scope = speaker.room_of(at)
    reference = _coloured(speaker, kind_of(speaker, speaker.any_noun(at), scope), at, True, ())
    stance = take_stance(speaker, scope, at)
    if not stance or (reference.settled and speaker.maybe(0.85)) or any(reference.fit.possible[list(stance.objects)]):
        return None
    reference = replace(reference, stance=stance)
    extreme = next(extremes(speaker, at, reference.fit, scope, stance.viewpoint), None)
    if extreme and (extreme.nth or speaker.maybe(0.6)):
        return replace(reference, extreme=extreme)
    faced = stance.objects[0] if stance.kind == "looking at" else None
    options = (
        reference.adding(fact)
        for fact in bearings(speaker, at, scope, stance.viewpoint, faced)
        if fact.anchors or speaker.maybe(0.3)
    )
    return next((option for option in options if option.settled), None)


def gather(speaker: Speaker, at: int, scope: Scope) -> Reference | None:
    """Words for several objects, of which this is one."""
    reference = _coloured(speaker, kind_of(speaker, speaker.any_noun(at), scope), at, False, ())
    options = [reference.adding(fact) for fact in facts_about(speaker, at, scope, most=4)]
    options += [reference.adding(fact) for fact in denials(speaker, at, reference.fit, scope) if speaker.maybe(0.3)]
    options.sort(key=lambda option: option.fit.count == reference.fit.count)
    options.insert(0 if speaker.maybe(0.25) else len(options), reference)
    return next((option for option in options if option.fit.exact and option.fit.count > 1), None)


def mislead(speaker: Speaker, at: int, scope: Scope) -> Reference | None:
    """Words that fit nothing: a kind that is not there, or a kind that is, in a colour or a place that it is not."""
    rng, bodies, way = speaker.rng, speaker.graph.bodies, speaker.rng.random()
    reference = kind_of(
        speaker, rng.choice(nouns_for(rng.choice(_ABSENT))) if way < 0.2 else speaker.any_noun(at), scope
    )
    if 0.2 <= way < 0.45 and speaker.color_of(at):
        color = rng.choice(COLOR_NAMES)
        reference = replace(
            reference, fit=reference.fit & speaker.color(color), adjectives=(Adjective(color, "colour"),)
        )
        reference = _narrowed(reference, facts_about(speaker, at, scope), rng.randint(0, 1))
    elif way >= 0.2:
        level = (speaker.hung == speaker.hung[at]) & (speaker.carried == speaker.carried[at])
        alike = (
            speaker.room_of(at).fit.sure
            & level
            & (abs(bodies.sides / bodies.sides[at] - 1.2) < 0.8).all(axis=1)
            & ~reference.fit.possible
        )
        facts = facts_about(speaker, rng.choice(alike.nonzero()[0].tolist()), scope, most=3) if alike.any() else ()
        options = (reference.adding(fact) for fact in facts if fact.relation not in ("facing", "supporting"))
        reference = next((option for option in options if not option.fit.count), reference)
    return None if reference.fit.count else reference


def _coloured(speaker: Speaker, reference: Reference, at: int, brief: bool, unsaid: tuple[str, ...]) -> Reference:
    for adjective, fit in adjectives_of(speaker, at):
        narrower = reference.fit & fit
        if adjective.relation not in unsaid and speaker.maybe(
            0.55 if narrower.count < reference.fit.count else 0 if brief else 0.3
        ):
            reference = replace(reference, fit=narrower, adjectives=(*reference.adjectives, adjective))
    return reference


def _narrowed(reference: Reference, facts: Iterable[Fact], most: int) -> Reference:
    """One fact that leaves no rival if there is one, or else up to `most` that each rule some out."""
    tried = []
    for fact in facts if most else ():
        if (option := reference.adding(fact)).fit.count <= 1:
            return option
        tried.append(fact)
    for fact in tried:
        if len(reference.facts) < most and (option := reference.adding(fact)).fit.count < reference.fit.count:
            reference = option
    return reference
