"""Texts that describe, not ask: an object's caption, the paper's paragraph, and summaries of a view, room or house."""

from collections import Counter

from deixis.engine.scene.graph import SIDES
from deixis.engine.synvl3d.language.facts import Adjective, described, with_verb
from deixis.engine.synvl3d.language.markup import THE, A, Noun, Said, Words, fill, listed, number
from deixis.engine.synvl3d.language.noticing import adjectives_of, comparisons, facts_about
from deixis.engine.synvl3d.language.nouns import features
from deixis.engine.synvl3d.language.speaker import Draft, Scope, Speaker
from deixis.engine.synvl3d.language.stances import take_stance

_FIXTURES = ("door", "doorway", "window", "curtain", "radiator", "ceiling light", "light switch", "power outlet")


def caption(speaker: Speaker) -> Draft | None:
    """What an object looks like and where it is, in two or three sentences."""
    at = speaker.weighted(speaker.things)
    room = speaker.room_of(at)
    facts = [
        with_verb(fact.words(speaker, (at,))) for fact in facts_about(speaker, at, room, speaker.rng.randint(1, 3))
    ]
    opening = fill(
        speaker.rng.choice(("this is {x}.", "this is {x}.", "there is {x}.", "{x}.")),
        x=_appearance(speaker, at, speaker.any_noun(at)),
    )
    groups = [facts] if len(facts) == 2 and speaker.maybe(0.5) else [[fact] for fact in facts]
    return (
        Draft([*opening, *(part for group in groups for part in (" it ", *listed(group), "."))], "object", room, (at,))
        if facts
        else None
    )


def paragraph(speaker: Speaker) -> Draft | None:
    """The paper's template: the object's appearance, then a sentence for each of its relations."""
    at = speaker.weighted(speaker.things)
    room, label = speaker.room_of(at), speaker.labels[at]
    words = fill("this is {x}.", x=_appearance(speaker, at, label))
    facts = [*facts_about(speaker, at, room, most=5, plain=True), *list(comparisons(speaker, at, room))[:1]]
    for fact in facts:
        words += [" the ", Noun(label, (at,)), " ", *with_verb(fact.words(speaker, (at,), first=True)), "."]
    return Draft(words, "object", room, (at,)) if facts else None


def view_summary(speaker: Speaker) -> Draft | None:
    room = speaker.rng.choice(speaker.rooms)
    if not (stance := take_stance(speaker, room)):
        return None
    words = [*stance.words(speaker, stated=True), *([" ", *speaker.where(room)] if room.name else []), "."]
    shown = 0
    for side in SIDES:
        there = room.fit.sure & (speaker.graph.side(side, stance.viewpoint) <= 0)
        things = [at for at in _notable(speaker, room) if there[at] and at not in stance.objects]
        things = list({speaker.labels[at]: at for at in things[::-1]}.values())[::-1][: speaker.rng.randint(1, 3)]
        if things:
            nouns = [[A, *described(speaker.any_noun(at), (at,), _some_adjectives(speaker, at))] for at in things]
            words += [" ", *speaker.say(side, Said("", side, tuple(things))), " there is ", *listed(nouns), "."]
            shown += 1
    return Draft(words, "view", room, viewpoint=stance.viewpoint) if shown > 1 else None


def room_summary(speaker: Speaker) -> Draft | None:
    room = speaker.rng.choice(speaker.rooms)
    words, things = _contents(speaker, room, speaker.rng.randint(4, 7)), _notable(speaker, room)
    alone = [at for at in things if (speaker.noun(speaker.labels[at]) & room.fit).count == 1]
    for at in speaker.rng.sample(alone, min(len(alone), speaker.rng.randint(2, 4))):
        for fact in facts_about(speaker, at, room, most=1):
            noun = described(speaker.labels[at], (at,), _some_adjectives(speaker, at))
            words += [" ", THE, *noun, " ", *with_verb(fact.words(speaker, (at,))), "."]
    return Draft(words, "room", room) if words and alone and speaker.can_name(room) else None


def house_summary(speaker: Speaker) -> Draft | None:
    kinds = Counter(room.label for room in speaker.graph.rooms)
    names: list[Words] = [[A, label] if count == 1 else [f"{number(count)} {label}s"] for label, count in kinds.items()]
    count = f"{number(len(speaker.rooms))} room{'s' * (len(speaker.rooms) > 1)}"
    words = speaker.say("rooms", count=count, x=listed(names), be="are" if len(speaker.rooms) > 1 else "is")
    for room in speaker.rooms:
        if speaker.can_name(room) and (contents := _contents(speaker, room, speaker.rng.randint(2, 4))):
            words += [" ", *contents]
    return Draft(words, "house", speaker.whole._replace(room=None))


def _appearance(speaker: Speaker, at: int, noun: str) -> Words:
    parts = (
        features(speaker.captions.get(at, "")) if speaker.labels[at] != "toy" else ()
    )  # "A toy with a car" is a toy car.
    adjectives = [adjective for adjective, _ in adjectives_of(speaker, at)]
    return [A, *described(noun, (at,), adjectives), f" with {' and '.join(parts)}" if parts else ""]


def _some_adjectives(speaker: Speaker, at: int) -> list[Adjective]:
    return [adjective for adjective, _ in adjectives_of(speaker, at) if speaker.maybe(0.5)]


def _notable(speaker: Speaker, room: Scope) -> list[int]:
    """A room's furniture, roughly the largest first."""
    sides = speaker.graph.bodies.sides
    things = [
        at
        for at in speaker.things
        if room.fit.sure[at] and speaker.labels[at] not in _FIXTURES and sides[at].max() > 0.35
    ]
    return sorted(things, key=lambda at: -(sides[at] + 0.05).prod() * speaker.rng.uniform(0.4, 1))


def _contents(speaker: Speaker, room: Scope, most: int) -> Words:
    """The kitchen has a table and four chairs. A kind is left out if its number could be disputed."""
    assert room.room is not None
    items: list[Words] = []
    for label in dict.fromkeys(speaker.labels[at] for at in _notable(speaker, room)):
        fit = speaker.noun(label) & room.fit
        if len(items) < most and fit.exact and all(speaker.labels[at] == label for at in fit.objects):
            count = [A] if fit.count == 1 else [Said(number(fit.count), "count", fit.objects), " "]
            items.append([*count, *described(label, fit.objects, [], fit.count > 1)])
    if not items:
        return []
    name, verb = room.name or speaker.graph.rooms[room.room].label, "is" if items[0][0] == A else "are"
    return speaker.say("contents", room=name, x=listed(items), be=verb)
