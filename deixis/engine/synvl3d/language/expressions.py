"""Wording a reference the ways that people do: in a phrase, a request, several sentences or a hurried fragment."""

from dataclasses import replace

from deixis.engine.synvl3d.language import referring
from deixis.engine.synvl3d.language.facts import PLACING, Fact, described, with_verb
from deixis.engine.synvl3d.language.markup import THE, A, Noun, Said, Words, fill, listed, number
from deixis.engine.synvl3d.language.nouns import plural
from deixis.engine.synvl3d.language.referring import Reference
from deixis.engine.synvl3d.language.speaker import Draft, Speaker

_CAN_OPEN = (*PLACING, "near")


def one_object(speaker: Speaker) -> Draft | None:
    at = referring.pick_target(speaker)
    reference = referring.single_out(speaker, at, speaker.scope_for(at))
    return _worded(speaker, reference) if reference else None


def one_object_in_view(speaker: Speaker) -> Draft | None:
    reference = referring.from_a_stance(speaker, referring.pick_target(speaker))
    return _worded(speaker, reference) if reference else None


def one_of_a_row(speaker: Speaker) -> Draft | None:
    """The second chair from the left."""
    at = referring.pick_target(speaker)
    crowded = (speaker.noun(speaker.labels[at]) & speaker.room_of(at).fit).count > 2
    reference = referring.from_a_stance(speaker, at) if crowded else None
    return _worded(speaker, reference) if reference and reference.extreme and reference.extreme.nth else None


def several_objects(speaker: Speaker) -> Draft | None:
    at = referring.pick_target(speaker)
    reference = referring.gather(speaker, at, speaker.scope_for(at))
    return _all_of(speaker, reference) if reference else None


def no_object(speaker: Speaker) -> Draft | None:
    at = referring.pick_target(speaker)
    reference = referring.mislead(speaker, at, speaker.scope_for(at))
    return (_all_of if speaker.maybe(0.25) else _worded)(speaker, reference) if reference else None


def phrase(speaker: Speaker, reference: Reference, many: bool = False) -> Words:
    """A noun phrase, without its article or its room."""
    objects, facts = reference.targets, reference.facts
    words = described(reference.noun, objects, list(reference.adjectives), many)
    if reference.extreme:
        return _extreme(speaker, reference, words)
    if len(facts) == 1:
        named = reference.stance and [anchor.fit.objects for anchor in facts[0].anchors] == [reference.stance.objects]
        return [*words, " ", *facts[0].modifier(speaker, objects, many, pronoun=bool(named))]
    # A verb for each, so that the second is not read as being about the first one's anchor.
    clauses = [with_verb(fact.words(speaker, objects, many=many), many) for fact in _nested_last(reference).facts]
    return [*words, " that ", *listed(clauses)] if facts else words


def _worded(speaker: Speaker, reference: Reference) -> Draft:
    way, facts, tidy = speaker.rng.random(), reference.facts, True
    inline = not (reference.extreme and facts)
    opener = len(facts) == 1 and inline and _can_open(facts[0])
    rivals = referring.kind_of(speaker, reference.noun, reference.scope).fit
    if not inline or (reference.extreme and way < 0.3):
        words = _out_of_a_group(speaker, reference)
    elif way < 0.03 and not reference.stance and reference.targets and (other := _the_other(speaker, reference)):
        words = other
    elif (
        way < 0.12
        and facts
        and not reference.stance
        and not reference.adjectives
        and reference.targets
        and rivals.exact
        and rivals.count > 1
    ):
        words = _out_of_a_group(speaker, reference)
    elif way < 0.28 and opener and not reference.stance:
        words = _anchor_first(speaker, reference)
    elif way < 0.55 and not reference.extreme and not reference.stance and facts:
        words = _in_sentences(speaker, referring.elaborated(speaker, reference) if reference.targets else reference)
    else:
        words = [THE, *phrase(speaker, reference)]
        trailing = not reference.stance and speaker.maybe(0.6)
        words += _then(" ", speaker.where(reference.scope, reference.targets)) if trailing else []
        if way > 0.92 and not reference.stance:
            words, tidy = [part for part in words if part not in (THE, A)], False
        elif way > 0.72:
            words = speaker.say(speaker.rng.choice(("request", "request", "statement")), x=words)
        else:
            words, tidy = [*words, speaker.rng.choice(("", "."))], speaker.maybe(0.5)
        words = words if trailing else _placed(speaker, reference, words)
    viewpoint = reference.stance and reference.stance.viewpoint
    return Draft(
        words,
        "view" if viewpoint else "object",
        reference.scope,
        reference.targets,
        viewpoint=viewpoint,
        tidy=tidy and speaker.maybe(0.85),
    )


def _all_of(speaker: Speaker, reference: Reference) -> Draft:
    targets, way = reference.targets, speaker.rng.random()
    if way < 0.15:
        words = ["every ", *phrase(speaker, reference)]
    elif way < 0.4 and 1 < len(targets) < 9:
        count = fill(
            speaker.rng.choice(("[both] ", "the [two] ")) if len(targets) == 2 else f"the [{number(len(targets))}] ",
            Said("", "count", targets),
        )
        words = [*count, *phrase(speaker, reference, many=True)]
    else:
        words = speaker.say("every", x=phrase(speaker, reference, many=True))
    words += _then(" ", speaker.where(reference.scope, targets))
    return Draft(
        speaker.say("request", x=words) if speaker.maybe(0.5) else words,
        "object",
        reference.scope,
        targets,
        tidy=speaker.maybe(0.7),
    )


def _placed(speaker: Speaker, reference: Reference, words: Words) -> Words:
    """After the room and the viewpoint, if there are any."""
    room = speaker.where(reference.scope, reference.targets)
    if reference.stance and words[0] != THE and speaker.maybe(0.6):
        return [*reference.stance.words(speaker, stated=True), *_then(" ", room), ". ", *words]
    openings = [room, reference.stance.words(speaker) if reference.stance else []]
    return [*(part for opening in openings if opening for part in (*opening, ", ")), *words]


def _extreme(speaker: Speaker, reference: Reference, noun: Words) -> Words:
    assert reference.extreme
    words = reference.extreme.words(speaker, reference.targets, n=noun)
    if noun[-1] in words:
        return words
    return [*noun, " that is " if reference.extreme.nth or speaker.maybe(0.25) else " ", *words]


def _out_of_a_group(speaker: Speaker, reference: Reference) -> Words:
    """There are three chairs. Pick the one closest to the door."""
    group = (
        replace(reference, extreme=None)
        if reference.extreme
        else referring.kind_of(speaker, reference.noun, reference.scope)
    )
    if reference.extreme:
        one = [THE, *_extreme(speaker, reference, ["one"])]
    else:
        clauses = [with_verb(fact.words(speaker, reference.targets)) for fact in _nested_last(reference).facts]
        one = [THE, "one that ", *listed(clauses)]
    several = [Said(number(group.fit.count), "count", group.targets), " ", *phrase(speaker, group, many=True)]
    if speaker.maybe(0.35):
        return _placed(speaker, reference, fill("of the {x}, {y}.", x=several, y=one))
    return _placed(
        speaker,
        reference,
        [*speaker.say("group", x=several), " ", *speaker.say(speaker.rng.choice(("request", "statement")), x=one)],
    )


def _the_other(speaker: Speaker, reference: Reference) -> Words | None:
    """Not the red chair, but the other one."""
    pair = referring.kind_of(speaker, reference.noun, reference.scope)
    others = [at for at in pair.targets if at not in reference.targets]
    if not (pair.fit.exact and pair.fit.count == 2 and others):
        return None
    rival = referring.single_out(speaker, others[0], reference.scope, brief=True)
    if not rival or rival.noun != reference.noun:
        return None
    words = speaker.say("other", x=[THE, *phrase(speaker, rival)], pair=[Noun(plural(pair.noun), pair.targets)])
    return _placed(speaker, reference, words)


def _anchor_first(speaker: Speaker, reference: Reference) -> Words:
    """Next to the sofa there is a lamp. Or: find the sofa; the lamp is next to it."""
    (fact,), targets = reference.facts, reference.targets
    noun = described(reference.noun, targets, list(reference.adjectives))
    if len(fact.anchors) == 1 and fact.definite and speaker.maybe(0.5):
        opening = speaker.wording("landmark")
        landmark = fact.anchors[0].words(speaker, fact.anchors[0].fit.objects)
        frame = speaker.rng.choice(
            ("the {x} you want is {where}.", "pick the {x} {where}.", "{where} is a {x}; that is the one.")
        )
        second = fill(frame, x=noun, where=fact.words(speaker, targets, pronoun=True))
        first = fill(opening, x=[A, *landmark[1:]] if opening.startswith("there") else landmark)
        return _placed(speaker, reference, [*first, " ", *second])
    frame = speaker.rng.choice(
        ("{where} there is a {x}.", "{where} is a {x}.", "{where}, the {x}.", "{where} you will find a {x}.")
    )
    return _placed(
        speaker, reference, fill(frame, x=noun, where=fact.words(speaker, targets, first=speaker.maybe(0.5)))
    )


def _in_sentences(speaker: Speaker, reference: Reference) -> Words:
    """This is a red chair. It is next to the table. It has a bag on it."""
    targets, adjectives = reference.targets, list(reference.adjectives)
    later = [adjectives.pop()] if adjectives and speaker.maybe(0.3) else []
    room = _then(" ", speaker.where(reference.scope, targets))
    words = [*speaker.say("introduction", x=[A, *described(reference.noun, targets, adjectives)]), *room]
    clauses: list[Words] = [["is ", Said(*adjective, targets)] for adjective in later]
    clauses += [with_verb(fact.words(speaker, targets)) for fact in _nested_last(reference).facts]
    for at, clause in enumerate(clauses):
        subject: Words = [". it "] if speaker.maybe(0.7) else [". the ", Noun(reference.noun, targets), " "]
        words += [*([" and "] if at == 1 and speaker.maybe(0.4) else subject), *clause]
    return [*words, "."]


def _can_open(fact: Fact) -> bool:
    return fact.relation in _CAN_OPEN and not fact.negated and fact.wording not in ("on wall", "on floor")


def _nested_last(reference: Reference) -> Reference:
    return replace(reference, facts=tuple(sorted(reference.facts, key=lambda fact: any(a.fact for a in fact.anchors))))


def _then(joint: str, words: Words) -> Words:
    return [joint, *words] if words else []
