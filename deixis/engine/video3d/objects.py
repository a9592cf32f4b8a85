"""A scene's objects as the model is given them: boxes, and what the frames show inside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deixis.engine.scene import Box, Room
from deixis.engine.synformer3d.batch import Tensors
from deixis.engine.synformer3d.things import Setting, setting_of


class Glimpses(NamedTuple):
    """Sums over what each frame shows of each object, with axes (frames, objects)."""

    features: np.ndarray
    weights: np.ndarray
    colours: np.ndarray
    """Red, green, blue and the number of pixels."""

    def looks(self) -> np.ndarray:
        """(objects, features): the means, which are zero for what is not seen."""
        return self.features.sum(axis=0, dtype=np.float32) / np.maximum(self.weights.sum(axis=0), 1e-6)[:, None]


@dataclass(frozen=True)
class Objects(Tensors):
    """Only the relation layers use more than the first two. The next four are as in SynFormer3D's `Things`."""

    looks: Tensor
    centres: Tensor
    bounds: Tensor
    ways: Tensor
    traits: Tensor
    room: Tensor
    names: Tensor
    """(objects, width or 1): the vectors of their labels, or zeros. Training gives none."""


def objects_of(
    boxes: Sequence[Box], rooms: Sequence[Room], seen: Glimpses, centres: np.ndarray
) -> tuple[Objects, Setting]:
    """`centres` are as the 3D encoding is to have them."""
    sums = seen.colours.sum(axis=0)
    colours = [(red // count, green // count, blue // count) if count else None for red, green, blue, count in sums]
    bare = [Box(box.center, box.size, box.rotation, color=own) for box, own in zip(boxes, colours, strict=True)]
    things = (setting := setting_of(bare, rooms)).things
    arrays = seen.looks(), centres.astype(np.float32), things.bounds, things.ways, things.traits, things.room
    return Objects(*map(torch.from_numpy, (*arrays, np.zeros((len(boxes), 1), np.float32)))), setting
