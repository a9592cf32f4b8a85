"""A second opinion on a data set's descriptions, from its files alone.

It shares no code and no thresholds with the scene graph: it has its own brute-force geometry and its own reading of the
words. `python -m tests.synvl3d.audit DATASET [COUNT]` checks a sample and lists what it disputes.
"""

import colorsys
import functools
import itertools
import json
import math
import random
import re
import sys
import tomllib
from pathlib import Path

import numpy as np

KINDS = tomllib.loads((Path(__file__).parents[2] / "deixis/resources/kinds.toml").read_text())["kinds"]
NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
ORDINALS = ["first", "second", "third", "fourth"]
WORDS = {
    "on": r"\bon\b|fixed to",
    "supporting": r"\bon\b|holding",
    "in": r"\bin\b|inside",
    "against": "against|along",
    "above": "above|over",
    "below": "below|under|beneath",
    "next to": "next to|beside|by|adjacent|alongside",
    "near": "near|close|far|away",
    "in front of": "front",
    "behind": "behind|back",
    "left of": "left",
    "right of": "right",
    "facing": "facing|towards|pointing",
    "between": "between",
    "in the corner": "corner",
    "in the middle": "middle|cent|heart",
    "bigger than": "bigger|larger|bulkier",
    "smaller than": "smaller|not as big",
    "taller than": "taller",
    "shorter than": "shorter|not as tall",
    "same shape as": "shape",
    "to the left": "left",
    "to the right": "right",
    "ahead": "front|ahead",
    "to the back": "behind|back",
    "closest": "close|near|least far",
    "farthest": "f[au]rthe|distant",
    "largest": "larg|big|bulk",
    "smallest": "small|littl",
    "tallest": "tall",
    "shortest": "short",
    "highest": "high|top|upper",
    "lowest": "low|bottom",
    "leftmost": "left",
    "rightmost": "right",
    "looking at": "fac|look",
    "back to": "back|away",
    "entering": "in through|in from|entering",
    "sitting on": "sit|sat|seated",
}
HUES = {
    "red": (340, 20),
    "orange": (15, 48),
    "brown": (0, 50),
    "beige": (15, 70),
    "yellow": (42, 72),
    "green": (65, 175),
}
HUES |= {"blue": (168, 260), "purple": (250, 310), "pink": (300, 15)}


class Thing:
    def __init__(self, record):
        self.id, self.label, self.room = record["id"], record["label"], record["room"]
        self.color, self.shape = record.get("color"), record.get("shape")
        self.center, self.size, self.axes = (np.array(record[key]) for key in ("center", "size", "rotation"))
        self.front = np.array(record["front"])[:2] if "front" in record else None
        self.xy, self.volume = self.center[:2], self.size.prod()
        self.bottom, self.top = self.center[2] - self.size[2] / 2, self.center[2] + self.size[2] / 2
        square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * self.size[:2] / 2
        rim = [np.linspace(a, b, 2 + int(math.dist(a, b) / 0.03)) for a, b in itertools.pairwise(square)]
        self.rim = np.concatenate(rim) @ self.axes[:2, :2].T + self.xy
        self.names = [self.label, *KINDS[self.label].get("words", ())]

    def outside(self, points):
        local = np.abs((np.atleast_2d(points) - self.xy) @ self.axes[:2, :2])
        return np.linalg.norm(np.maximum(local - self.size[:2] / 2, 0), axis=1).min()

    def apart(self, other):
        return min(self.outside(other.rim), other.outside(self.rim))

    def gap(self, other):
        return math.hypot(self.apart(other), max(self.bottom - other.top, other.bottom - self.top, 0))

    def is_called(self, words):
        head, of, rest = words.lower().partition(" of ")
        endings = [("$", ""), ("s$", ""), ("es$", ""), ("ies$", "y"), ("ves$", "f"), ("ves$", "fe"), ("mice$", "mouse")]
        forms = {re.sub(ending, singular, head) for ending, singular in endings}
        return any(form + of + rest in self.names for form in forms)


class House:
    def __init__(self, path):
        record = json.loads(path.read_text())
        self.things = {one["id"]: Thing(one) for one in record["objects"]}
        self.rooms = {one["id"]: (one["label"], np.array(one["outline"])[:, :2]) for one in record["rooms"]}

    @functools.cache  # noqa: B019
    def rooms_of(self, thing):
        """A door is in the rooms on both its sides."""
        if thing.label not in ("door", "doorway", "window"):
            return {thing.room}
        sides = [thing.xy + step * thing.axes[:2, 1] for step in (-0.1, 0.1)]
        return {room for room, (_, outline) in self.rooms.items() if any(encloses(outline, side) for side in sides)}


def encloses(outline, point):
    offsets = (outline - point) @ (1, 1j)
    return abs(np.angle(np.roll(offsets, -1) / offsets).sum()) > 3


def looks(color, word):
    hue, saturation, value = colorsys.rgb_to_hsv(*(channel / 255 for channel in color))
    if word in HUES:
        low, high = HUES[word]
        tone = {
            "brown": value < 0.9,
            "beige": saturation < 0.42 and value > 0.55,
            "orange": saturation > 0.55 and value > 0.7,
        }
        tone |= {"yellow": saturation > 0.33, "red": saturation > 0.42, "pink": True}
        return (
            (hue * 360 - low) % 360 <= (high - low) % 360 and saturation > 0.14 and value > 0.2 and tone.get(word, True)
        )
    return {
        "black": value < 0.26,
        "grey": saturation < 0.17 and 0.24 < value < 0.81,
        "white": saturation < 0.17 and value > 0.79,
    }[word]


def toward(thing, anchor, direction):
    along, across = (thing.xy - anchor.xy) @ direction, (thing.xy - anchor.xy) @ (direction[1], -direction[0])
    broadest = max(np.ptp(one.rim @ (direction[1], -direction[0])) for one in (thing, anchor))
    return along > 0.25 * np.ptp(anchor.rim @ direction) and abs(across) < broadest / 2 + 0.4 and thing.gap(anchor) < 2


def holds(house, relation, thing, anchor, heading):
    """A relation to one anchor."""
    sizes = {"bigger than": thing.volume > 1.1 * anchor.volume, "smaller than": 1.1 * thing.volume < anchor.volume}
    sizes |= {
        "taller than": thing.size[2] > anchor.size[2] + 0.02,
        "shorter than": thing.size[2] + 0.02 < anchor.size[2],
    }
    if relation in sizes:
        return sizes[relation]
    if relation == "same shape as":
        ratios = [*np.sort(thing.size[:2]) / np.sort(anchor.size[:2]), thing.size[2] / anchor.size[2]]
        return thing is not anchor and max(ratios) < 1.25 * min(ratios) and thing.shape == anchor.shape
    if thing is anchor or not house.rooms_of(thing) & house.rooms_of(anchor):
        return False
    over = anchor.outside(thing.xy) < 0.03
    match relation:
        case "on" if anchor.label == "wall":
            return thing.apart(anchor) < 0.04 and thing.bottom > 0.1
        case "on":
            raised = thing.bottom > anchor.bottom + min(0.025, anchor.size[2] - 0.005)
            return (
                over
                and raised
                and thing.bottom < anchor.top + 0.05
                and thing.size[:2].prod() < 1.5 * anchor.size[:2].prod()
            )
        case "supporting":
            return holds(house, "on", anchor, thing, heading)
        case "in":
            return over and anchor.bottom < thing.bottom and thing.top < anchor.top + 0.03
        case "against":
            return thing.apart(anchor) < 0.2 and thing.bottom < 0.5
        case "above":
            return min(anchor.outside(thing.xy), thing.outside(anchor.xy)) < 0.3 and thing.bottom > anchor.top + 0.02
        case "below":
            within = over and thing.top < anchor.top and thing.bottom < anchor.bottom + 0.05
            return within or holds(house, "above", anchor, thing, heading)
        case "next to":
            return thing.gap(anchor) < min(0.5, 0.05 + 1.2 * max(*thing.size, *anchor.size, 0.1))
        case "near":
            return thing.gap(anchor) < 1.1
        case "in front of" | "behind":
            return anchor.front is not None and toward(
                thing, anchor, anchor.front * (-1 if relation == "behind" else 1)
            )
        case "left of" | "right of":
            return toward(thing, anchor, np.array([heading[1], -heading[0]]) * (-1 if relation == "left of" else 1))
        case "facing":
            return (
                thing.front is not None
                and anchor.outside(thing.xy + np.arange(0.3, 6, 0.03)[:, None] * thing.front) < 0.15
            )
    raise ValueError(relation)


def is_so(house, description, claim, thing, anchors):
    """Whether a claim would be true of a thing, for any of the anchors."""
    relation, words = claim["relation"], description["text"][claim["start"] : claim["end"]].lower()
    position, heading = (np.array(part[:2]) for part in description.get("viewpoint", [(0, 0)] * 2))
    outlines = [house.rooms[room][1] for room in house.rooms_of(thing)]
    bearing = math.degrees(np.angle(((thing.xy - position) @ (1, 1j)) / (heading @ (1, 1j) or 1)))
    sides = {"ahead": (0, 45), "to the left": (90, 65), "to the right": (-90, 65), "to the back": (180, 55)}
    if relation in sides:
        result = abs((bearing - sides[relation][0] + 180) % 360 - 180) < sides[relation][1]
    elif relation == "colour":
        result = bool(thing.color) and looks(thing.color, words)
    elif relation == "shape":
        result = thing.shape == words
    elif relation == "in room":
        result = description["room"] in house.rooms_of(thing) and words.endswith(house.rooms[description["room"]][0])
    elif relation == "in the corner":
        result = min(thing.outside(corner) for outline in outlines for corner in convex_corners(outline)) < 0.7
    elif relation == "in the middle":
        result = any(
            (abs(thing.xy - (one.min(axis=0) + one.max(axis=0)) / 2) < 0.2 * np.ptp(one, axis=0)).all()
            for one in outlines
        )
    elif relation == "between":
        line = np.linspace(anchors[0].xy, anchors[1].xy, 200)[25:-25]
        inward = (
            0.05 < (thing.xy - anchors[0].xy) @ (line[-1] - line[0]) * 0.75 / math.dist(line[0], line[-1]) ** 2 < 0.95
        )
        result = thing not in anchors and inward and np.linalg.norm(line - thing.xy, axis=1).min() < 0.35
        result = result and all(house.rooms_of(thing) & house.rooms_of(anchor) for anchor in anchors)
    else:
        result = any(holds(house, relation, thing, anchor, heading) for anchor in anchors)
    return result != claim.get("negated", False)


def convex_corners(outline):
    flat = outline @ (1, 1j)
    return outline[np.angle((np.roll(flat, -1) - flat) / (flat - np.roll(flat, 1))) > 0.1]


def measure(description, rank, thing, anchors):
    position, heading = (np.array(part[:2]) for part in description.get("viewpoint", [(0, 0)] * 2))
    sign = -1 if rank in ("closest", "smallest", "shortest", "lowest", "leftmost") else 1
    if anchors:
        return sign * math.dist(thing.center, anchors[0].center)
    rightwards = (thing.xy - position) @ (heading[1], -heading[0])
    values = {"est": thing.volume, "most": rightwards} | dict.fromkeys(("tallest", "shortest"), thing.size[2])
    values |= dict.fromkeys(("highest", "lowest"), thing.center[2])
    return sign * values.get(rank, values["most" if rank.endswith("most") else "est"])


def stance_is_right(description, relation, anchor):
    position, heading = (np.array(part[:2]) for part in description["viewpoint"])
    if relation == "sitting on":
        return anchor.outside(position) == 0 and heading @ anchor.front > 0.99
    towards = (anchor.xy - position) @ heading / math.dist(anchor.xy, position)
    return towards > 0.95 if relation == "looking at" else towards < -0.95


def is_rank(claim):
    return claim["relation"].endswith(("est", "most"))


def disputes(house, description):
    """What is wrong with a description."""
    text, things = description["text"], house.things
    for phrase in description["phrases"]:
        words = text[phrase["start"] : phrase["end"]]
        whole = not re.search(r"\w", text[: phrase["start"]][-1:] + text[phrase["end"] :][:1])
        if not whole or not all(things[one].is_called(words) for one in phrase["objects"]):
            yield f"span '{words}'"
    for claim in description.get("claims", ()):
        relation, words = claim["relation"], text[claim["start"] : claim["end"]].lower()
        subjects, anchors = ([things[one] for one in claim.get(key, ())] for key in ("subjects", "anchors"))
        stem = re.sub("^(second|third|fourth) ", "", relation)
        denied = re.search(r"\b(not|no|without)\b[^.,]*$", text[: claim["start"]]) or re.match(
            "away|far|nowhere", words
        )
        if stem in WORDS and not (re.search(WORDS[stem], words) and relation.removesuffix(stem).strip() in words):
            yield f"'{words}' is not {relation}"
        elif claim.get("negated") and not denied:
            yield f"'{words}' is not denied"
        elif relation == "count":
            if words not in (str(len(subjects)), "both" * (len(subjects) == 2), *NUMBERS[len(subjects) :][:1]):
                yield f"count '{words}'"
        elif relation in ("looking at", "back to", "entering", "sitting on"):
            if not stance_is_right(description, relation, anchors[0]):
                yield f"viewpoint '{words}'"
        elif not is_rank(claim) and not all(is_so(house, description, claim, one, anchors) for one in subjects):
            yield f"{relation} is untrue"
    if description["task"] == "ground" or any(map(is_rank, description.get("claims", ()))):
        meant = resolved(house, description)
        if description["task"] == "ground" and meant != set(description["targets"]):
            yield f"it picks out {sorted(meant)}"
        elif description["task"] != "ground" and not meant <= set(description["targets"]):
            yield f"its extreme is {sorted(meant)}"


def resolved(house, description):
    """The objects that a referring expression fits, worked out afresh from its noun and its claims."""
    text, targets, claims = description["text"], set(description["targets"]), description.get("claims", [])
    in_room = any(claim["relation"] == "in room" for claim in claims)
    scope = [one for one in house.things.values() if not in_room or description["room"] in house.rooms_of(one)]

    def fitting(objects, noun):
        own = [claim for claim in claims if set(claim["subjects"]) >= objects and (objects or not claim["subjects"])]
        own = [
            claim
            for claim in own
            if claim["relation"] not in ("count", "in room", "looking at", "back to", "entering", "sitting on")
        ]
        found = [one for one in scope if one.is_called(noun)]
        for claim in sorted(own, key=is_rank):
            anchors = [house.things[one] for one in claim.get("anchors", ())]
            if is_rank(claim):
                *ordinal, rank = claim["relation"].split()
                order = sorted(found, key=lambda one: -measure(description, rank, one, anchors))
                found = order[ORDINALS.index(ordinal[0]) if ordinal else 0 :][:1]
                continue
            if anchors and claim["relation"] != "between":  # "A window" is any window, not just the one that is linked.
                link = next(one for one in description["phrases"] if tuple(one["objects"]) == tuple(claim["anchors"]))
                anchors = fitting(set(link["objects"]), text[link["start"] : link["end"]])
            found = [one for one in found if is_so(house, description, claim, one, anchors)]
        return found

    links = [
        one for one in description["phrases"] if set(one["objects"]) >= targets and (targets or not one["objects"])
    ]
    if re.search(r"(?i)\bother\b|of the two [\w' ]+, not ", text):
        link = min(
            description["phrases"],
            key=lambda one: (
                not any(house.things[at].is_called(text[one["start"] : one["end"]]) for at in targets)
                or len(one["objects"])
            ),
        )
        noun = text[link["start"] : link["end"]]
        return {one.id for one in scope if one.is_called(noun)} - {
            one.id for one in fitting(set(link["objects"]), noun)
        }
    return {one.id for one in fitting(targets, text[links[0]["start"] : links[0]["end"]])}


def audit(dataset, count, seed=0):
    """How many descriptions, spans and claims were checked, and each dispute."""
    with (dataset / "descriptions.jsonl").open(encoding="utf-8") as file:
        total = sum(1 for _ in file)
        chosen = set(random.Random(seed).sample(range(total), min(count, total)))
        file.seek(0)
        sample = [json.loads(line) for at, line in enumerate(file) if at in chosen]
    house = functools.lru_cache(1)(lambda name: House(dataset / "scenes" / f"{name}.boxes.json"))
    found = [f"{one['id']}: {why}: {one['text']}" for one in sample for why in disputes(house(one["scene"]), one)]
    return (
        len(sample),
        sum(len(one["phrases"]) for one in sample),
        sum(len(one.get("claims", ())) for one in sample),
        found,
    )


if __name__ == "__main__":
    *checked, disputed = audit(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 2000)
    print(*disputed, "{} descriptions, {} spans, {} claims:".format(*checked) + f" {len(disputed)} disputed", sep="\n")
    sys.exit(bool(disputed))
