"""From scores to an answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deixis.engine.answer import Answer, Phrase
from deixis.engine.grounding.parsing import Mention
from deixis.engine.scene import Box

_RUNNERS_UP = 3
_WORTH_SHOWING = 0.005


def runners_up(order: Sequence[int], meant: Sequence[int], scores: np.ndarray) -> list[int]:
    """The next best of a model's `order`. If it means nothing, its nearest is shown however unlikely."""
    others = [at for at in order if at not in meant][:_RUNNERS_UP]
    return [at for at in others if scores[at] > _WORTH_SHOWING or (not meant and at == order[0])]


def answer_with(
    text: str, boxes: Sequence[Box], scores: np.ndarray, links: Sequence[tuple[Mention, Sequence[int]]]
) -> Answer:
    """`links` gives each phrase its objects, as positions among `boxes`. The first is the thing asked for."""

    def scored(positions: Sequence[int]) -> tuple[Box, ...]:
        return tuple(replace(boxes[at], score=float(scores[at])) for at in positions)

    (subject, chosen), *anchors = links
    others = [at for at in np.argsort(-scores) if at not in chosen and scores[at] > _WORTH_SHOWING]
    phrases = [Phrase(subject.start, subject.end, scored(chosen))]
    phrases += [Phrase(anchor.start, anchor.end, tuple(boxes[at] for at in found)) for anchor, found in anchors]
    return Answer(text, "ground", None, scored(chosen), scored(others[:_RUNNERS_UP]), tuple(phrases))
