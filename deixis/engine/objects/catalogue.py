"""A scene's objects, with what is known of their looks."""

from dataclasses import dataclass

import numpy as np

from deixis.engine.scene import Box


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Arrays have a row for each box. Boxes are in the scene's coordinates."""

    boxes: tuple[Box, ...]
    vectors: np.ndarray
    """SigLIP's unit vector for the object's best views, or for its label if no frame shows it."""
    kinds: np.ndarray
    """The probability of each name in the vocabulary."""
    labels: np.ndarray | None = None
    """SigLIP's vector for each label, if the labels came with the scan and so are to be believed over the looks."""
    blurred: bool = False
    """Whether the objects were named from drawings of a cloud, in which a thing may well be there unrecognised."""
