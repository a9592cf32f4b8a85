"""Clues that need no other object: colour, size, height, and place in the room."""

import numpy as np

from deixis.engine.scene.color_names import color_name, color_names
from deixis.engine.synvl3d.casual.talker import WORDING, Clue, Talker


def colour(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    colors = [box.color for box in talker.graph.boxes]
    if not (own := colors[at]):
        return None
    name = talker.rng.choice(sorted(color_names(own))) if talker.maybe(0.3) else color_name(own)
    fits = talker.flags([one for one in np.flatnonzero(rivals).tolist() if name in color_names(colors[one] or own)])
    return Clue(talker.say("colour", colour=talker.wording(name) if name in WORDING else name), fits, "adjective")


def outline(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """A word for its shape or size that is true whatever else is there."""
    long, short, height = talker.bodies.sides.T
    if (shape := talker.graph.boxes[at].shape) and talker.maybe(0.6):
        return Clue([shape], np.array([box.shape == shape for box in talker.graph.boxes]), "adjective")
    options = {
        "square": long < 1.2 * short,
        "oblong": long > 1.5 * short,
        "big": long > 1.3,
        "small": talker.bodies.span < 0.7,
        "tall": (height > 1.2) & (height > long),
    }
    names = [name for name, fits in options.items() if fits[at]]
    return Clue(talker.say(name := talker.rng.choice(names)), options[name], "adjective") if names else None


def extreme(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """The largest, the highest, the darkest."""
    bodies, others = talker.bodies, rivals & ~talker.flags([at])
    if not others.any():
        return None
    light = np.array([sum(box.color) if box.color else np.nan for box in talker.graph.boxes])
    measures = {
        ("largest", "smallest"): np.log(np.sort(bodies.sides)[:, 1:]).sum(axis=1) / 0.15,
        ("tallest", "shortest"): np.log(bodies.height) / 0.12,
        ("longest", "narrowest"): np.log(bodies.sides[:, 0]) / 0.15,
        ("upper", "lower"): (bodies.top + bodies.bottom) / 0.25 * (np.ptp(bodies.bottom[rivals]) > 0.12),
        ("lightest", "darkest"): light / 90,
    }
    names = [
        name
        for pair, measure in measures.items()
        for name, sign in zip(pair, (1, -1), strict=True)
        if (sign * (measure[at] - measure[others]) > 1).all()
    ]
    if not names:
        return None
    name = talker.rng.choice(names + [name for name in names if name in ("largest", "smallest", "upper", "lower")])
    if name in ("upper", "lower") and talker.maybe(0.5):
        return Clue(talker.say("highest" if name == "upper" else "lowest"), ~others, decisive=True)
    return Clue(talker.say(name), ~others, "adjective", decisive=True)


def whereabouts(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """In a corner, by a wall, on its own."""
    bodies, margins, others = talker.bodies, talker.margins, rivals & ~talker.flags([at])
    cornered, walled = margins.clip(0).sum(axis=1), margins.min(axis=1)
    company = np.where(rivals & ~np.eye(len(rivals), dtype=bool), talker.distance, 9).min(axis=1)
    options = {
        "corner": cornered < min(cornered[at] + 0.3, 1.3),
        "wall": (walled < min(walled[at] + 0.25, 0.6)) & (bodies.bottom < 0.3),
        "centre": walled > max(walled[at] - 0.3, 0.8),
        "hung": (walled < 0.2) & (bodies.bottom > 0.4) & ~talker.holds("on").any(axis=1),
        "floor": (bodies.bottom < 0.1) & (bodies.span < 0.9),
        "alone": (company > max(0.7 * company[at], 0.6)) & (others.sum() > 1),
        "grouped": company < 0.5,
    }
    names = [name for name, fits in options.items() if fits[at]]
    if not names or talker.maybe(0.15):
        name = talker.rng.choice(("corner", "wall", "floor"))
        fits = ~options[name]
        return Clue(["not ", *talker.say(name)], fits) if fits[at] and not fits[rivals].all() else None
    name = talker.rng.choice(names + ["corner"] * 2 * ("corner" in names))
    if name in ("alone", "corner") and talker.maybe(0.2):
        return Clue(talker.say("lone" if name == "alone" else "cornered"), options[name], "adjective")
    return Clue(talker.say(name), options[name])


def load(talker: Talker, at: int, rivals: np.ndarray) -> Clue | None:
    """With things on it, or with nothing."""
    laden = talker.holds("on").sum(axis=0) > 0
    if laden[rivals].all() or not laden[rivals].any():
        return None
    return Clue(talker.say("has things" if laden[at] else "has nothing"), laden == laden[at], "has")


def idle(talker: Talker, at: int, rivals: np.ndarray) -> Clue:
    """What boxes cannot show."""
    way = talker.rng.random()
    if way < 0.6:
        return Clue(talker.say("idle"), talker.everything, "adjective")
    return Clue(
        talker.say("idle has" if way < 0.78 else "idle is"), talker.everything, "has" if way < 0.78 else "place"
    )
