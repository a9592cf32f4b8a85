"""Whole remarks: a pointer that tells an object from its rivals, a description of it, or a few typed words."""

from collections.abc import Callable, Iterator

import numpy as np

from deixis.engine.scene.description import Description
from deixis.engine.scene.graph import Viewpoint
from deixis.engine.synvl3d.casual import attributes, relations, views
from deixis.engine.synvl3d.casual.relations import qualified
from deixis.engine.synvl3d.casual.talker import Clue, Talker, loose_nouns
from deixis.engine.synvl3d.furniture.kinds import KINDS
from deixis.engine.synvl3d.language.markup import THE, A, Noun, Words, number, written
from deixis.engine.synvl3d.language.nouns import plural

_Finder = Callable[[Talker, int, np.ndarray], Clue | None]
_Said = tuple[Words, tuple[int, ...]] | None

_POINTING: dict[_Finder, float] = {
    relations.near_or_far: 24,
    relations.related: 22,
    views.in_a_row: 22,
    views.to_one_side: 10,
    attributes.extreme: 12,
    attributes.whereabouts: 9,
    attributes.colour: 6,
    relations.between: 8,
    relations.denied: 4,
    relations.arranged: 5,
    relations.attended: 3,
    attributes.outline: 2,
    attributes.load: 1,
}
_DESCRIBING: dict[_Finder, float] = {
    relations.related: 50,
    attributes.whereabouts: 12,
    relations.between: 6,
    relations.arranged: 6,
    views.in_a_row: 7,
    views.to_one_side: 3,
    relations.near_or_far: 6,
    relations.attended: 3,
    attributes.idle: 7,
}
_LOOKS: dict[_Finder, float] = {attributes.colour: 6, attributes.outline: 2, attributes.idle: 3}
_ABSENT = [label for label in KINDS if label not in ("wall", "floor")]
_TRIES = 8


def remarks(talker: Talker, count: int) -> Iterator[Description]:
    """Their objects are positions among the graph's boxes."""
    rivalled = np.minimum(talker.alike.sum(axis=1), 2) ** 2.5 / talker.alike.sum(axis=1) ** 0.6
    weights = talker.things * rivalled * np.minimum(talker.bodies.span + 0.15, 0.8)
    for _ in range(4 * count if talker.things.any() else 0):
        (style,) = talker.rng.choices((_pointer, _description, _typed), (58, 32, 10))
        talker.viewpoint = _somewhere(talker) if talker.maybe(0.7 if style is _typed else 0.2) else None
        at = talker.pick(talker.things if style is _typed else weights)
        if at is not None and (said := style(talker, at)):
            text, phrases, _ = written(_slurred(talker, said[0]), range(len(weights)), tidy=False)
            yield Description("", "", "object", text, said[1], phrases, "ground", viewpoint=talker.viewpoint)
            if not (count := count - 1):
                return


def _pointer(talker: Talker, at: int) -> _Said:
    noun, rivals = talker.noun(at)
    clues: list[Clue] = []
    left = rivals
    for finder in _some(talker, _POINTING, _TRIES):
        clue = finder(talker, at, left)
        if clue and _agrees(clue, clues) and ((left & ~clue.fits).any() or rivals.sum() == 1):
            clues.append(clue)
            left = left & clue.fits
            if left.sum() == 1 or len(clues) == 2:
                break
    if left.sum() > 1 or not clues:
        return None
    for finder in _some(talker, _DESCRIBING if talker.maybe(0.5) else _LOOKS, talker.maybe(0.3)):
        clues += [clue for clue in [finder(talker, at, rivals)] if clue and _agrees(clue, clues)]
    name: Words = [Noun(noun, (at,))]
    way, last = talker.rng.random(), clues[-1]
    if way < 0.1 and rivals.sum() > 1:
        words = _out_of_a_group(talker, noun, at, rivals, clues)
    elif way < 0.25:
        words = _in_sentences(talker, name, clues)
    elif way < 0.3 and last.form == "place" and not last.opening:
        words = _anchor_first(talker, qualified(talker, name, clues[:-1]), last)
    else:
        words = [THE if talker.maybe(0.85) else "", *qualified(talker, name, clues)]
        words = talker.say("request", x=words) if talker.maybe(0.4) else words
    if talker.maybe(0.05) and (other := talker.pick(rivals & ~talker.flags([at]))) is not None:
        wrong = relations.related(talker, other, rivals)
        if wrong and wrong.form == "place" and not wrong.fits[at]:
            words += [talker.rng.choice((", ", ". ")), *talker.say("not the", n=noun, where=wrong.words)]
    return _opened(talker, words, clues), (at,)


def _description(talker: Talker, at: int) -> _Said:
    """True, but with only half a mind on the rivals."""
    noun, rivals = talker.noun(at)
    clues: list[Clue] = []
    finders = [
        *_some(talker, _LOOKS, talker.rng.choice((0, 1, 1, 2))),
        *_some(talker, _DESCRIBING, talker.rng.randint(2, 3)),
    ]
    for finder in finders:
        options = [clue for clue in (finder(talker, at, rivals) for _ in range(1 + talker.maybe(0.5))) if clue]
        clues += sorted((one for one in options if _agrees(one, clues)), key=lambda one: (one.fits & rivals).sum())[:1]
    if not clues:
        return None
    if talker.maybe(0.08) and clues[-1].form == "place":
        name: Words = [Noun(noun, (at,))]
        words = [*_anchor_first(talker, name, clues[-1]), *_further(talker, name, clues[:-1])]
    else:
        words = _in_sentences(talker, [Noun(noun, (at,))], clues)
    return _opened(talker, words, clues), (at,)


def _typed(talker: Talker, at: int) -> _Said:
    """A few words for one thing, for all of a kind, or for something that is not there."""
    noun, fits = talker.noun(at)
    way = talker.rng.random()
    clue = talker.rng.choice((attributes.colour, relations.related, views.in_a_row, views.to_one_side))(
        talker, at, fits
    )
    clues = [clue] if clue and not clue.opening and talker.maybe(0.5) else []
    many = 0.25 < way < 0.6 or way < 0.06
    if way < 0.25:
        noun, fits = talker.rng.choice(loose_nouns(talker.rng.choice(_ABSENT))), ~talker.everything
        if any(noun.split()[-1] in other for label in set(talker.labels) for other in loose_nouns(label)):
            return None
    elif many and clues and clues[0].decisive:
        return None
    fits = fits & clues[0].fits if clues else fits
    targets = tuple(np.flatnonzero(fits).tolist()) if way < 0.6 else (at,)
    words = qualified(talker, [Noun(plural(noun) if many else noun, targets)], clues, many)
    words = talker.say("every", x=words) if many else [talker.rng.choice((THE, THE, THE, A, "")), *words]
    return talker.say("request all" if many else "request", x=words) if talker.maybe(0.3) else words, targets


def _in_sentences(talker: Talker, noun: Words, clues: list[Clue]) -> Words:
    first = [clue for clue in clues if talker.maybe(0.8 if clue.form == "adjective" else 0.3)]
    rest = [clue for clue in clues if not any(clue is one for one in first)]
    if rest and all(clue.form == "adjective" for clue in first) and talker.maybe(0.5):
        words = [*talker.say("wanted", x=qualified(talker, noun, first)), " ", *_predicate(talker, rest.pop(0))]
    else:
        words = talker.say("introduction", x=qualified(talker, noun, first))
    return [*words, *_further(talker, noun, rest)]


def _further(talker: Talker, noun: Words, clues: list[Clue]) -> Words:
    words: Words = []
    for clue in clues:
        stop = talker.rng.choice((". ", ". ", ". ", ". ", ", ", " "))
        if clue.form == "has" and talker.maybe(0.6):
            words += [stop, *_existing(talker, clue.words)]
        elif clue.decisive and talker.maybe(0.6):
            one: Words = noun if talker.maybe(0.5) else ["one"]
            words += [
                stop,
                talker.rng.choice(("it is the ", "it's the ", "this is the ")),
                *qualified(talker, one, [clue]),
            ]
        elif talker.maybe(0.15):
            words += [" and ", *_predicate(talker, clue)]
        elif clue.form == "place" and talker.maybe(0.1):
            words += [stop, *clue.words]
        else:
            words += [stop, *talker.say("subject", n=noun), " ", *_predicate(talker, clue)]
    return words


def _existing(talker: Talker, had: Words) -> Words:
    """From `a lamp on it`: there is a lamp on it; a lamp is on it; on it is a lamp."""
    end = max((at + 1 for at, part in enumerate(had) if isinstance(part, Noun)), default=len(had))
    thing, place, way = had[:end], had[end:], talker.rng.random()
    if way < 0.5 or not any(place):
        return ["there is ", *had]
    return [*thing, " is", *place] if way < 0.8 else [*place, talker.rng.choice((" is ", " there is ")), *thing]


def _predicate(talker: Talker, clue: Clue) -> Words:
    verb = "has" if clue.form == "has" else "is" if clue.form == "adjective" else talker.wording("verb")
    return [verb, " ", *clue.words]


def _anchor_first(talker: Talker, thing: Words, clue: Clue) -> Words:
    nouns = [at for at, part in enumerate(clue.words) if isinstance(part, Noun)]
    articles = [at for at, part in enumerate(clue.words) if part in (THE, A)]
    if not (len(nouns) == len(articles) == 1 and not any(clue.words[nouns[0] + 1 :]) and talker.maybe(0.5)):
        return talker.say("there", where=clue.words, x=thing)
    where: Words = [*clue.words[: articles[0]], "it"]
    second = (
        talker.say("of group", x=[*thing, " ", *where])
        if talker.maybe(0.6)
        else talker.say("there", where=where, x=thing)
    )
    return [*talker.say("landmark", a=clue.words[articles[0] :]), ". ", *second]


def _out_of_a_group(talker: Talker, noun: str, at: int, rivals: np.ndarray, clues: list[Clue]) -> Words:
    shared = [clues[0]] if len(clues) > 1 and (rivals & clues[0].fits).sum() > 1 else []
    group = tuple(np.flatnonzero(rivals & clues[0].fits if shared else rivals).tolist())
    count = talker.rng.choice((number(len(group)), number(len(group)), str(len(group)), "several", ""))
    several = qualified(talker, [Noun(plural(noun), group)], shared, many=True)
    one = qualified(talker, [Noun(noun, (at,)) if talker.maybe(0.3) else "one"], clues[len(shared) :])
    if talker.maybe(0.15):
        return [THE, *one, " of the ", count, " ", *several]
    opening = talker.say("group" if talker.maybe(0.85) else "one of", count=count, x=several)
    return [*opening, talker.rng.choice((". ", ", ")), *talker.say("of group", x=one)]


def _opened(talker: Talker, words: Words, clues: list[Clue]) -> Words:
    for opening in (clue.opening for clue in clues if clue.opening):
        joint = talker.rng.choice((", ", ", ", " ", ". "))
        words = [*opening, joint, *words] if talker.maybe(0.75) else [*words, joint, *opening]
    aside = [". ", *talker.say("aside")] if talker.maybe(0.03) else []
    return [*words, *aside, talker.rng.choice((".", ".", ""))]


def _slurred(talker: Talker, words: Words) -> Words:
    """Now and then without its articles, or with a letter missed."""
    if talker.maybe(0.06):
        words = [part for part in words if part not in (THE, A)]
    if talker.maybe(0.1) and isinstance(part := words[at := talker.rng.randrange(len(words))], str) and len(part) > 5:
        gap = talker.rng.randrange(1, len(part) - 1)
        words = [*words[:at], part[:gap] + part[gap + 1 :], *words[at + 1 :]]
    return words


def _agrees(clue: Clue, clues: list[Clue]) -> bool:
    return not any(clue.words == other.words or (clue.opening and other.opening) for other in clues)


def _some(talker: Talker, finders: dict[_Finder, float], count: int) -> list[_Finder]:
    return talker.rng.choices(list(finders), list(finders.values()), k=count)


def _somewhere(talker: Talker) -> Viewpoint:
    """In the room or, as the window's camera mostly is, outside it."""
    yaw = talker.rng.uniform(0, 2 * np.pi)
    heading = np.array([np.cos(yaw), np.sin(yaw)])
    x, y = talker.middle - heading * talker.rng.uniform(1, 9)
    return Viewpoint((x, y, 1.6), (heading[0], heading[1], 0.0))
