"""Clues that place an object by another."""

from typing import NamedTuple

import numpy as np

from deixis.engine.synvl3d.casual import attributes
from deixis.engine.synvl3d.casual.talker import Clue, Talker
from deixis.engine.synvl3d.language.markup import THE, A, Noun, Words, number
from deixis.engine.synvl3d.language.nouns import plural

_USUAL = {"on": 6, "in": 2, "above": 5, "below": 4, "next to": 5, "near": 1.5, "in front of": 2.5, "behind": 1.5}
_USUAL |= {"left of": 3, "right of": 3, "facing": 0.7}
_CONVERSES = {"on": 3, "in": 1, "above": 1.5, "below": 1, "next to": 1, "in front of": 0.6, "behind": 0.3}
_CONVERSES |= {"left of": 0.8, "right of": 0.8}
"""How readily people say each of the object, and of its neighbour."""
_FURTHER = ("another ", "another ", "the other ", "a similar ", "a second ")
_SITTING_AT = ("table", "desk", "island")


class Anchor(NamedTuple):
    words: Words
    fits: np.ndarray


def anchor(talker: Talker, at: int, placing: int, nested: float = 0.25) -> Anchor:
    """Words for the object that another is placed by. They may place it in its turn."""
    noun, fits = talker.noun(at)
    words: Words = [Noun(noun, (at,))]
    if fits[placing]:
        return Anchor([talker.rng.choice((*_FURTHER, A)), *words], fits)
    several, clue = fits.sum() > 1, None
    if several and talker.maybe(nested):
        finder = talker.rng.choice((attributes.extreme, attributes.whereabouts, attributes.colour, _near_or_far, _by))
        clue = finder(talker, at, fits)
    elif talker.maybe(0.2):
        clue = talker.rng.choice((attributes.colour, attributes.colour, attributes.outline))(talker, at, fits)
    elif talker.maybe(0.05):
        words = [*talker.say("idle"), " ", *words]
    elif several and talker.maybe(0.25):
        own = tuple(np.flatnonzero(fits & (talker.distance[at] < 1.5)).tolist())
        count = f"{number(len(own))} " if len(own) > 1 and talker.maybe(0.3) else ""
        return Anchor([THE, count, Noun(plural(noun), own)], fits)
    if clue and not any(isinstance(part, Noun) and placing in part.objects for part in clue.words):
        return Anchor([THE, *qualified(talker, words, [clue])], fits & clue.fits)
    return Anchor([A if talker.maybe(0.4 if several else 0.15) else THE, *words], fits)


def qualified(talker: Talker, noun: Words, clues: list[Clue], many: bool = False) -> Words:
    """A noun with its adjectives before it, and the other clues after."""
    words = [part for clue in clues if clue.form == "adjective" for part in (*clue.words, " ")] + noun
    for count, clue in enumerate(clue for clue in clues if clue.form != "adjective"):
        verb = ("have " if many else "has ") if clue.form == "has" else "are " if many else "is "
        bare = "with " * (clue.form == "has")
        joints = [f", {bare}", f" and {bare}", f" {bare}", f" and {verb}", f" that {verb}"]
        words += [talker.rng.choice(joints if count else [f" {bare}"] * 5 + [f" that {verb}"] * 3 + [f" which {verb}"])]
        words += clue.words
    return words


def related(talker: Talker, at: int, rivals: np.ndarray, nested: float = 0.25) -> Clue | None:
    """On the desk; or with a lamp on it."""
    options = [(name, False, talker.holds(name)[at], weight) for name, weight in _USUAL.items()]
    options += [(name, True, talker.holds(name)[:, at], weight) for name, weight in _CONVERSES.items()]
    if talker.viewpoint:  # Left and right are then the listener's.
        options = [option for option in options if option[0] not in ("left of", "right of")]
    weights = np.array([row * weight for _, _, row, weight in options]) * (talker.salience + 0.15 * talker.things)
    if (chosen := talker.pick((weights / (0.3 + talker.distance[at])).ravel())) is None:
        return None
    (name, converse, *_), other = options[chosen // len(rivals)], chosen % len(rivals)
    words, fits = anchor(talker, other, at, nested)
    table = talker.holds(name).T if converse else talker.holds(name)
    fits, side = table[:, fits].sum(axis=1) > 0, name.partition(" ")[0]
    if side in ("left", "right"):
        name = "side"
    if not converse:
        label = talker.labels[other]
        if name in ("next to", "in front of", "facing") and label.endswith(_SITTING_AT) and talker.maybe(0.5):
            name = "at" if talker.labels[at].endswith(("chair", "stool")) else name
        name = "foot" if name == "in front of" and label.endswith("bed") else name
        return Clue(talker.say(name, a=words, side=side), fits)
    if name == "on" and talker.maybe(0.25):
        return Clue(talker.say("supporting", a=words), fits)
    return Clue(talker.say(f"has {name}", a=words, side=side), fits, "has")


def denied(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """What is true of a rival and not of this."""
    other = talker.pick(rivals & ~talker.flags([at]))
    clue = None if other is None else related(talker, other, rivals, nested=0)
    if not clue or clue.fits[at]:
        return None
    if clue.form == "has":
        article, *rest = filter(None, clue.words)
        return Clue(["no other " if article in _FURTHER else "no ", *rest], ~clue.fits, "has")
    return Clue(["not ", *clue.words], ~clue.fits)


def near_or_far(talker: Talker, at: int, rivals: np.ndarray, nested: float = 0.5) -> Clue | None:
    """The closest to something, the farthest, or the second closest."""
    others = rivals & ~talker.flags([at])
    if not others.any():
        return None
    way = talker.rng.random()
    rank, sign, place = "closest" if way < 0.56 else "farthest", 1 if way < 0.56 else -1, 1 + (0.51 < way < 0.57)
    leads = sign * (talker.distance[others] - talker.distance[at])
    plain = ((leads < 0).sum(axis=0) == place - 1) & (np.abs(leads).min(axis=0) > 0.08) & (place <= others.sum())
    if (other := talker.pick(plain * ~rivals * talker.salience / talker.alike.sum(axis=1))) is None:
        return None
    words, fits = anchor(talker, other, at, nested)
    nearest = sign * talker.distance[:, fits].min(axis=1)
    if (nearest[others] < nearest[at]).sum() != place - 1:
        return None
    return Clue(talker.say(rank + " nth" * (place > 1), a=words, nth="second"), ~others, decisive=True)


def between(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    apart, level = talker.apart, np.abs(talker.bodies.bottom - talker.bodies.bottom[at]) < 1.2
    usable = talker.salience * level * (apart[at] > 0.2) / (0.5 + talker.distance[at]) ** talker.rng.choice((0.3, 2))
    inside = apart[at][:, None] + apart[at] < 1.1 * apart
    if (chosen := talker.pick((inside * np.outer(usable, usable)).ravel())) is None:
        return None
    ends = divmod(chosen, len(rivals))
    first, second = (anchor(talker, end, at, nested=0) for end in ends)
    detours = apart[:, first.fits, None] + apart[:, None, second.fits] - 1.12 * apart[first.fits][:, second.fits]
    fits = ((detours < 0) & (apart[:, first.fits, None] * apart[:, None, second.fits] > 0)).any(axis=(1, 2))
    if talker.alike[ends]:
        return Clue(talker.say("between two", a=[Noun(plural(talker.noun(ends[0])[0]), ends)]), fits)
    return Clue(talker.say("between", a=first.words, b=second.words), fits)


def arranged(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """Across from something, at its end, on its wall, in its corner, or with its back to it."""
    bodies, offsets, headings = talker.bodies, talker.graph.pairs.offset, talker.headings
    name = talker.rng.choice(("opposite", "opposite", "end", "same wall", "corner by", "facing away"))
    ahead, turned = -(offsets * headings).sum(axis=-1), headings @ headings.T
    if name == "opposite":
        table = (ahead > 0.88 * talker.apart) & (talker.distance > 0.7) & (turned < 0.3)
    elif name == "end":
        along = np.abs((offsets * bodies.axis).sum(axis=-1))
        long = (bodies.half[:, 0] > 1.3 * bodies.half[:, 1]) & (bodies.span > 1)
        table = talker.holds("next to") & long & (along > bodies.half[:, 0])
    elif name == "same wall":
        walled = talker.margins.min(axis=1) < 0.3
        table = (turned > 0.95) & (np.abs(ahead) < 0.5) & np.outer(walled, walled)
    elif name == "corner by":
        table = (talker.margins.clip(0).sum(axis=1) < 1)[:, None] & (talker.distance < 1.2)
    else:
        table = ((offsets * bodies.front[:, None]).sum(axis=-1) > 0.8 * talker.apart) & (talker.distance < 2)
    if (other := talker.pick(table[at] * ~rivals * talker.salience)) is None:
        return None
    words, fits = anchor(talker, other, at)
    return Clue(talker.say(name, a=words), table[:, fits].any(axis=1))


def attended(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """With four chairs round it, or with the most."""
    close = talker.holds("next to") | talker.holds("on").T
    if (other := talker.pick(close[at] * ~rivals * (talker.alike.sum(axis=1) > 1))) is None:
        return None
    noun, fits = talker.noun(other)
    counts, own = close[:, fits].sum(axis=1), tuple(np.flatnonzero(close[at] & fits).tolist())
    others = counts[rivals & ~talker.flags([at])]
    things: Words = [Noun(plural(noun), own)]
    if len(others) and talker.maybe(0.3) and not others.min() <= counts[at] <= others.max():
        name = "has most" if counts[at] > others[0] else "has fewest"
        return Clue(talker.say(name, a=things), counts == counts[at], "has", decisive=True)
    count = str(len(own)) if talker.maybe(0.3) else number(len(own))
    words = [f"{count} ", *(things if len(own) > 1 else [Noun(noun, own)])]
    return Clue(
        talker.say("has on" if talker.holds("on")[other, at] else "has next to", a=words), counts == len(own), "has"
    )


def _by(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    return related(talker, at, rivals, nested=0)


def _near_or_far(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    return near_or_far(talker, at, rivals, nested=0)
