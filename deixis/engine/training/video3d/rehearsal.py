"""Questions unlike SynVL3D's, with the untrained backbone's own answers. Going over them keeps it from forgetting."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch

from deixis.engine.progress import silent
from deixis.engine.scene import Box
from deixis.engine.video3d import prompts
from deixis.engine.video3d.assistant import replies
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.footage import prefix_of

_QUESTIONS = (
    "What is the {} made of?",
    "What material is the {}?",
    "What is the {} used for?",
    "What shape is the {}?",
    "What pattern does the {} have?",
    "Is the {} open or closed?",
    "Is the {} old or new?",
    "Is the {} hard or soft?",
    "Does the {} look clean?",
    "What sort of {} is it?",
    "What room is this?",
    "What sort of place am I in?",
    "What covers the floor?",
    "Is the room tidy?",
    "What could someone do here?",
    "Is it day or night?",
    "Where could I sit?",
    "Where could I put a cup down?",
    "Who might use this place?",
    "Is anybody here?",
)
_MOST_WORDS = 4


def rehearsed(
    backbone: Backbone, tokens: np.ndarray, boxes: Sequence[Box], count: int, rng: Random
) -> list[tuple[str, str]]:
    """At most `count` questions about the frames that have these tokens, each with its answer."""
    if not count:
        return []
    names = rng.choices([box.label for box in boxes], [min(box.size.max(), 1) for box in boxes], k=count)
    questions = list(map(str.format, rng.sample(_QUESTIONS, min(count, len(_QUESTIONS))), names, strict=False))
    asked = [prompts.question(one)._replace(most_tokens=2 * _MOST_WORDS) for one in questions]
    answers = replies(backbone, asked, prefix_of(torch.from_numpy(tokens), backbone, silent))
    finished = [answer.endswith(".") and 0 < len(answer[:-1].split()) <= _MOST_WORDS for answer in answers]
    return [(one, answer[:-1].lower()) for one, answer, kept in zip(questions, answers, finished, strict=True) if kept]
