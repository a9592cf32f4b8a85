"""Mistakes put into good descriptions, to measure the checks. It finds its words by the generator's claims, which the
checks never read.

python -m tests.annotate.spoiling DATASET [ANNOTATIONS] [--model]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

import msgspec
from msgspec.structs import replace

import deixis
from deixis.annotate import spans
from deixis.annotate.collection import Collection
from deixis.engine.scene.color_names import COLOR_NAMES
from deixis.engine.scene.description import Link

PAIRS = [
    *(("above", "below"), ("left of", "right of"), ("in front of", "behind"), ("closest", "farthest")),
    *(("largest", "smallest"), ("tallest", "shortest"), ("highest", "lowest"), ("leftmost", "rightmost")),
    *(("bigger than", "smaller than"), ("taller than", "shorter than"), ("to the left", "to the right")),
]
REVERSED = {one: other for pair in PAIRS for one, other in (pair, pair[::-1])} | {"on": "under"}
WORDS = {"closest": "closest to", "farthest": "farthest from"}


def swapped_link(one, boxes, rng):
    if links := [link for link in one.phrases if len(link.objects) == 1]:
        link = rng.choice(links)
        other = rng.choice([box.id for box in boxes if box.id not in link.objects])
        return replace(one, phrases=tuple(Link(p.start, p.end, (other,)) if p is link else p for p in one.phrases))
    return None


def wrong_noun(one, boxes, rng):
    if links := [link for link in one.phrases if link.objects]:
        link = rng.choice(links)
        own = {box.label for box in boxes if box.id in link.objects}
        return spans.rewritten(one, link.start, link.end, rng.choice([b.label for b in boxes if b.label not in own]))
    return None


def reversed_relation(one, _, rng):
    if claims := [claim for claim in one.claims if claim.relation in REVERSED and claim.subjects and not claim.negated]:
        claim = rng.choice(claims)
        words, opposite = one.text[claim.start : claim.end], REVERSED[claim.relation]
        sides = words.replace("left", "\0").replace("right", "left").replace("\0", "right")
        return spans.rewritten(one, claim.start, claim.end, sides if sides != words else WORDS.get(opposite, opposite))
    return None


def wrong_colour(one, _, rng):
    if claims := [claim for claim in one.claims if claim.relation == "colour" and claim.subjects and not claim.negated]:
        claim = rng.choice(claims)
        words = one.text[claim.start : claim.end].lower().replace("gray", "grey")
        return spans.rewritten(one, claim.start, claim.end, rng.choice([name for name in COLOR_NAMES if name != words]))
    return None


def other_target(one, boxes, rng):
    return replace(one, targets=(rng.choice([box.id for box in boxes if str(box.id) != str(one.targets[0])]),))


def namesake_target(one, boxes, rng):
    label = next(box.label for box in boxes if str(box.id) == str(one.targets[0]))
    alike = [box for box in boxes if box.label == label]
    return other_target(one, alike, rng) if len(alike) > 1 else None


def measured(dataset, annotations, folder, kinds, keep=lambda one: True, model=None):
    """Spoils one in twenty, with each kind alike, and returns percentages."""
    collection, rng, spoilt = Collection(dataset, annotations), Random(0), {}
    texts = [one for one in collection.descriptions(range(len(collection))) if keep(one)]
    for at in rng.sample(range(len(texts)), len(texts)):
        kind = kinds[len(spoilt) % len(kinds)]
        if len(spoilt) < len(texts) // 20 and (bad := kind(texts[at], collection.site(texts[at].scene).boxes, rng)):
            texts[at], spoilt[bad.id] = bad, kind.__name__
    (file := folder / "spoilt.jsonl").write_bytes(
        msgspec.json.Encoder().encode_lines(replace(t, claims=()) for t in texts)
    )
    queue = list(dict.fromkeys(found["description"] for found in deixis.check(dataset, file, model=model)))
    caught, every = (
        Counter(spoilt[name] for name in queue[: len(texts) // 10] if name in spoilt),
        Counter(spoilt.values()),
    )
    return {
        "descriptions": len(texts),
        "in the first tenth": round(100 * caught.total() / len(spoilt), 1),
        "clean flagged": round(100 * sum(name not in spoilt for name in queue) / (len(texts) - len(spoilt)), 2),
    } | {name: round(100 * caught[name] / count, 1) for name, count in every.items()}


OF_OURS = [swapped_link, wrong_noun, reversed_relation, wrong_colour]

if __name__ == "__main__":
    dataset, *rest = (Path(one) for one in sys.argv[1:] if one != "--model")
    model = "synformer3d" if "--model" in sys.argv else None
    trials = {"all": (OF_OURS,), "held-out wording": (OF_OURS, lambda one: one.held_out)}
    trials = {"any object": ([other_target],), "a namesake": ([namesake_target],)} if rest else trials
    for name, trial in trials.items():
        with tempfile.TemporaryDirectory() as temporary:
            print(name, measured(dataset, rest[0] if rest else None, Path(temporary), *trial, model=model), flush=True)
