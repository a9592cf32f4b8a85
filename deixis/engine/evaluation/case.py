"""One thing that a benchmark asks, and what is right."""

from typing import Annotated

import msgspec

from deixis.engine.answer import Form
from deixis.engine.scene.graph import Viewpoint

Coordinate = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
Length = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Bounds = tuple[Coordinate, Coordinate, Coordinate, Length, Length, Length]
"""An axis-aligned box's centre and size, in the source's coordinates."""


class Case(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    protocol: Form
    benchmark: str
    scene: str
    """Empty if it is not known."""
    text: str
    targets: tuple[str, ...] = ()
    """Objects' ids, as text: files give the same id as a number and as a string."""
    boxes: tuple[Bounds, ...] | None = None
    """The targets' boxes, if they are known without the data set."""
    answers: tuple[str, ...] = ()
    subsets: tuple[str, ...] = ()
    anchors: tuple[str, ...] = ()
    viewpoint: Viewpoint | None = None
    split: str | None = None
    """Normalized by `splits.normalize_split`. None if the file does not determine it."""
