"""What the window and its child processes say to each other. Boxes are in the scene's coordinates.

Every message travels with the number of the `Open` that it belongs to, so that news of an earlier scan is ignored.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # This module is imported before numpy, to start the reader sooner.
    import numpy as np

    from deixis.annotate.records import Key
    from deixis.annotate.sites import Site
    from deixis.engine.answer import Answer, Task
    from deixis.engine.hints import Hints
    from deixis.engine.progress import Progress
    from deixis.engine.scene import Box, Frame, Scene
    from deixis.engine.scene.description import Description
    from deixis.engine.scene.saving import Outline
    from deixis.engine.scene.selection import Coverage, Sampling

# To either process.


class Open(NamedTuple):
    """Drop all work on the last scan, and start on this one."""

    path: Path
    hints: Hints
    remember: bool = False


class Cancel(NamedTuple):
    """Stop reading or preparing."""


# To the reader.


class Reopen(NamedTuple):
    """To a new reader: the scan that the window already shows."""

    path: Path
    hints: Hints
    scene_key: str


class Survey(NamedTuple):
    """Match points and frames to these boxes. `edition` comes back with the result."""

    edition: int
    boxes: tuple[Box, ...]
    frames: tuple[int, ...]


class FindVisibility(NamedTuple):
    """Find which of `frames` see boxes that are not among the objects, such as a run's predictions."""

    boxes: tuple[Box, ...]
    frames: tuple[int, ...]


class Save(NamedTuple):
    path: Path
    outlines: list[Outline] | None
    scene_records: dict[Key, bytes]


# To the engine.


class Prepare(NamedTuple):
    """Start or resume preparation, with these frames for the language model."""

    sampling: Sampling


class Ask(NamedTuple):
    """A text or, if `about` is given, a request to caption that box."""

    ticket: int
    text: str
    task: Task | None = None
    model: str | None = None
    viewpoint: np.ndarray | None = None
    about: Box | None = None
    among: tuple[Box, ...] | None = None
    """Candidates in place of the scene's objects. Unlike other boxes, they are in the source's coordinates."""
    every: tuple[Box, ...] = ()
    """Boxes to caption, a line for each."""
    matching: bool = False
    """Whether what is wanted is `Matched`, and not an answer."""
    scene_records: dict[Key, bytes] | None = None
    """An annotator's edits of the objects."""


class Withdraw(NamedTuple):
    ticket: int


# To the adviser, which numbers each request as a job of its own.


class Check(NamedTuple):
    path: Path
    annotations: Path | None
    store: Path
    model: str | None


class Advise(NamedTuple):
    """It is answered with a list of links."""

    site: Site
    description: Description


# From any process, as well as `Progress`.


class Idle(NamedTuple):
    """Reading or preparation has ended: finished, or else cancelled or failed for the reason given."""

    problem: str = ""
    cancelled: bool = False


# From the reader.


class Preview(NamedTuple):
    scene: Scene


class Opened(NamedTuple):
    """The scene without its points, which are too many for a pipe: the window reads those from `entry`."""

    scene: Scene
    entry: Path
    path: Path
    scenes: tuple[Path, ...]
    """All the scenes of the data set, if that is what was opened."""
    suggestions: tuple[str, ...]
    hints: Hints
    scene_records: dict[Key, bytes]
    """An annotator's edits of the objects, which `scene` does not have."""


class Unreadable(NamedTuple):
    """It could be read with more hints."""

    path: Path
    hints: Hints


class Covered(NamedTuple):
    frames: tuple[Frame, ...]
    """The scan's own, or those rendered from its points."""
    coverage: Coverage
    voxels: np.ndarray
    """Each point's position in what `coverage.covered` returns."""


class Surveyed(NamedTuple):
    owners: np.ndarray
    """Each point's object, or -1."""
    seen: np.ndarray
    """(objects, frames): whether the frame is one of those asked about, and sees the object."""
    edition: int


class VisibilityFound(NamedTuple):
    request: FindVisibility
    visibility_mask: np.ndarray
    """(boxes, frames), as `Surveyed.seen`."""


class Failed(NamedTuple):
    """`Reopen`, `Survey` or `FindVisibility` failed."""

    problem: str


class Saved(NamedTuple):
    message: str
    failed: bool = False


# From the engine.


class Objects(NamedTuple):
    """Asking can begin. These replace any earlier objects."""

    boxes: tuple[Box, ...]


class Working(NamedTuple):
    """Slow work that a question is waiting for."""

    ticket: int
    progress: Progress


class Words(NamedTuple):
    ticket: int
    so_far: str


class Answered(NamedTuple):
    ticket: int
    answer: Answer


class Matched(NamedTuple):
    ticket: int
    levels: np.ndarray
    """A byte for each point: how well the patches there match the text."""


class Refused(NamedTuple):
    ticket: int
    reason: str
