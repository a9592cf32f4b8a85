"""From grounding scores to any number of objects. No torch."""

import math
from collections.abc import Sequence

from deixis.engine.video3d.config import TEMPERATURE

_ENOUGH = 0.4
"""The probability at which the authors' code stops taking boxes. Their paper says 0.25."""


def selected(scores: Sequence[float], temperature: float = TEMPERATURE) -> list[int]:
    """The objects that the scores choose, best first. The last score is that of there being none."""
    if scores[-1] > max(scores[:-1], default=-math.inf):
        return []
    highest = max(scores)
    weights = [math.exp((score - highest) / temperature) for score in scores]
    chosen, wanted = [], _ENOUGH * sum(weights)
    for at in sorted(range(len(scores) - 1), key=lambda at: -scores[at]):
        chosen.append(at)
        if (wanted := wanted - weights[at]) <= 0:
            break
    return chosen
