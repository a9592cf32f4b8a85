"""Where someone stands, in words. The paper's model is told a situation only so. No torch."""

import re
from collections.abc import Sequence

import numpy as np

from deixis.engine.scene import Box
from deixis.engine.scene.graph import Viewpoint

_FROM_HERE = re.compile(r"\b(?:left|right|ahead|behind|front|me|my|i|here|nearest|closest)\b", re.IGNORECASE)
_SAYS_WHERE = re.compile(r"\b(?:standing|sitting|facing|looking)\b", re.IGNORECASE)
_NO_LANDMARKS = ("object", "floor", "ceiling", "wall", "rug", "carpet")
_LANDMARK = 0.45
"""Metres: the least length of one."""


def situated(text: str, viewpoint: Viewpoint, boxes: Sequence[Box]) -> str:
    """The question with a situation before it, if it turns on one and gives none."""
    marks = [box for box in boxes if box.label not in _NO_LANDMARKS and box.size.max() > _LANDMARK and box.score > 0.3]
    if not marks or not _FROM_HERE.search(text) or _SAYS_WHERE.search(text):
        return text
    offsets = np.array([box.center for box in marks])[:, :2] - viewpoint.position[:2]
    distances = np.linalg.norm(offsets, axis=1) + 1e-6
    ahead = offsets @ viewpoint.heading / distances
    faced, near = marks[int(np.argmax(ahead - 0.02 * distances))], marks[int(distances.argmin())]
    parts = [f" by the {near.label}"] * (near is not faced or ahead.max() < 0.7)
    return f"I am standing{','.join(parts + [f' facing the {faced.label}'] * int(ahead.max() >= 0.7))}. {text}"
