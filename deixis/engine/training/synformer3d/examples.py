"""One text with its scene, and a batch of them with all that is right."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Encoding

from deixis.engine.scene.description import Description
from deixis.engine.scene.relations import RELATIONS
from deixis.engine.synformer3d.batch import Query, collate, padded
from deixis.engine.synformer3d.objectives import Kind, Labels, Lesson
from deixis.engine.synformer3d.text import Lexicon
from deixis.engine.training.synformer3d.sensing import FOUND, Sensed

_LEVELS = {"object": 0, "view": 1, "room": 1, "house": 2}
_MISMATCHED = 0.3
_RAGGED = {"links": 2, "relations": 2, "answers": 0}


class Example(NamedTuple):
    text: Description
    encoding: Encoding
    sensed: Sensed
    position: Mapping[str, int]
    """Of each true object, by its id."""
    viewer: np.ndarray
    relations: np.ndarray | None = None
    """(true objects, true objects, relations)."""

    def overlap(self, ids: Sequence[int | str]) -> np.ndarray:
        """(those objects, things)."""
        return self.sensed.overlap[[self.position[str(one)] for one in ids]]

    @property
    def answerable(self) -> bool:
        """Whether all that is meant is among the things."""
        return bool((self.overlap(self.text.targets).max(axis=1) >= FOUND).all())


def lesson_of(
    kind: Kind, examples: Sequence[Example], most: int, lexicon: Lexicon, answers: Mapping[str, int], rng: Random
) -> Lesson:
    """Each text is given no more than `most` things."""
    queries, rows, names = [], [], {"": -1}
    for example in examples:
        other = rng.choice(examples) if kind == "pretrain" and rng.random() < _MISMATCHED else example
        matched = other.text.scene == example.text.scene
        said, kept = example if matched else other, _kept(example, most, kind == "pretrain", rng)
        queries.append(Query(said.text.text, said.encoding, example.sensed.setting.things[kept], example.viewer))
        right = np.zeros(len(answers) if kind == "question" else 0, np.int8)
        right[[answers[one] for one in example.text.answers if one in answers and len(right)]] = 1
        row = _truth(example, kept) | {"answers": right, "matched": np.array(matched)}
        row["name"] = np.array([names.setdefault(example.sensed.labels[at], len(names) - 1) for at in kept])
        if not matched:
            row["links"] = np.full((len(said.encoding), len(kept)), -1, np.int8)
            row["roles"] = np.full((len(said.encoding), 2), -1, np.int8)
        rows.append(row)
    labels = {name: padded([row[name] for row in rows], -(name != "fitting"), _RAGGED.get(name, 1)) for name in rows[0]}
    labels["names"] = lexicon(list(names)[1:] or [""])
    return Lesson(
        kind, collate(queries, lexicon), Labels(**{name: torch.from_numpy(one) for name, one in labels.items()})
    )


def _kept(example: Example, most: int, by_level: bool, rng: Random) -> np.ndarray:
    """What is meant, what is mentioned, their namesakes, and then any. `by_level` is as MRWA sees a text's region."""
    things, text = example.sensed.setting.things, example.text
    if len(things) <= most and not by_level:
        return np.arange(len(things))
    meant = example.overlap(text.targets).max(axis=0, initial=0)
    named = meant + example.overlap([one for link in text.phrases for one in link.objects]).max(axis=0, initial=0)
    labels, mentioned = example.sensed.labels, np.flatnonzero(named >= FOUND)
    nouns = {labels[at].rpartition(" ")[2] for at in mentioned}
    worth = 40 * meant + 20 * (named >= FOUND) + 4 * np.array([label.rpartition(" ")[2] in nouns for label in labels])
    worth = worth + np.minimum(things.bounds[:, 3:].max(axis=1), 1) + [rng.random() for _ in labels]
    if by_level and len(mentioned) and text.level != "house":
        near = np.linalg.norm(things.bounds[:, None, :3] - things.bounds[mentioned, :3], axis=-1).min(axis=1) < 2
        worth *= near if text.level == "object" else np.isin(things.room, things.room[mentioned])
    order = np.argsort(-worth)[:most]
    return order[worth[order] > 0]


def _truth(example: Example, kept: np.ndarray) -> dict[str, np.ndarray]:
    text, (starts, ends) = example.text, np.array(example.encoding.offsets).T
    overlap = example.overlap(text.targets)[:, kept]
    targets, best = np.zeros(len(kept), np.int8), overlap.max(axis=0, initial=0)
    targets[overlap.argmax(axis=1)[overlap.max(axis=1) >= FOUND]] = 1
    # A benchmark's sentences have no links, which is not to say that their words name nothing.
    links, roles = (np.full((len(starts), width), 0 if text.phrases else -1, np.int8) for width in (len(kept), 2))
    for link in text.phrases:
        pieces = (starts < link.end) & (ends > link.start)
        links[pieces] = example.overlap(link.objects)[:, kept].max(axis=0, initial=0) >= FOUND
        roles[pieces] = 1, set(text.targets) <= set(link.objects) if text.targets else not link.objects
    truths = example.sensed.overlap[:, kept].argmax(axis=0)
    return {
        "targets": targets,
        "fitting": np.where(best >= FOUND, best**2, 0).astype(np.float32),
        "count": np.array(min(len(text.targets), 2)),
        "links": links,
        "roles": roles,
        "relations": np.zeros((0, 0, len(RELATIONS)), np.int8)
        if example.relations is None
        else example.relations[truths][:, truths],
        "level": np.array(_LEVELS[text.level]),
    }
