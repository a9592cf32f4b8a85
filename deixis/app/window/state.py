"""What the 3D view and its panels show. It has no widgets; panels subscribe to its signals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal

from deixis.app.workers.messages import Ask, Covered, Surveyed, VisibilityFound
from deixis.engine.answer import Answer, model_name
from deixis.engine.palette import SELECTION, Color, distinct_color
from deixis.engine.scene import Box, Frame, Scene
from deixis.engine.scene.selection import Sampling, Selection


@dataclass(eq=False)
class Turn:
    """One request and what has come of it."""

    ask: Ask
    words: str = ""
    """The reply so far."""
    status: str = ""
    """What it is waiting for, or why it failed."""
    answer: Answer | None = None
    failed: bool = False
    rival: Turn | None = field(default=None, repr=False)
    """The same text, put to the other model."""

    @property
    def pending(self) -> bool:
        return self.answer is None and not self.failed


class Highlight(NamedTuple):
    box: Box
    color: Color
    caption: str
    position: int | None
    """Among the scene's objects."""
    primary: bool
    """What was asked for or selected, as opposed to a landmark in the question."""


class Pinned(NamedTuple):
    """A case's boxes, each with its colour and caption. An answer takes the place of all but the truth."""

    truth: Sequence[tuple[Box, Color, str]] = ()
    guesses: Sequence[tuple[Box, Color, str]] = ()
    runners_up: Sequence[Box] = ()


class State(QObject):
    """Selection is one state: a phrase, its box, its row and its frames all follow `highlights`."""

    scene_changed = Signal()
    frames_changed = Signal()
    objects_changed = Signal()
    highlights_changed = Signal()
    turn_changed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.sampling = Sampling()
        self.model: str | None = None
        self.rival: str | None = None
        """A second model that every text is also put to."""
        self.edition = 0
        """Counts the sets of objects."""
        self._clear(None)

    def _clear(self, scene: Scene | None) -> None:
        self.scene, self.same_scan = scene, False
        self.covered: Covered | None = None
        self.chosen = Selection()
        self.objects: tuple[Box, ...] = ()
        self._object_indices: dict[bytes, int] = {}
        self.survey: Surveyed | None = None
        self._box_visibility: dict[bytes, np.ndarray] = {}
        """For boxes that are not among the objects, by `_make_shape_key`: whether each chosen frame sees it."""
        self.turns: list[Turn] = []
        self.shown: Turn | None = None
        self.selected: Box | None = None
        self.pinned = Pinned()
        self.match: tuple[Turn, np.ndarray] | None = None
        """A turn, and how well each point matches its text."""
        self.highlights: list[Highlight] = []

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.covered.frames if self.covered else self.scene.frames if self.scene else ()

    def set_scene(self, scene: Scene | None, same_scan: bool = False) -> None:
        """`same_scan` says that this is the finished form of the preview being shown."""
        turns = self.turns if same_scan else []
        self._clear(scene)
        self.turns, self.same_scan = turns, same_scan
        self.scene_changed.emit()
        self.frames_changed.emit()
        self.set_objects((scene.objects or ()) if scene else ())

    def set_covered(self, covered: Covered) -> None:
        self.covered = covered
        self.set_sampling(self.sampling)

    def set_sampling(self, sampling: Sampling) -> None:
        self.sampling = sampling
        self.chosen = self.covered.coverage.select(sampling) if self.covered else Selection()
        self._box_visibility = {}
        self.frames_changed.emit()
        self._refresh()

    def set_objects(self, boxes: tuple[Box, ...]) -> None:
        self.objects, self.survey = boxes, None
        self._object_indices = {_make_shape_key(box): index for index, box in enumerate(boxes)}
        self.edition += 1
        self.objects_changed.emit()
        self._refresh()

    def set_survey(self, survey: Surveyed) -> None:
        if survey.edition == self.edition:
            self.survey = survey
            self._refresh()

    def add_visibility(self, result: VisibilityFound) -> None:
        if result.request.frames == self.chosen.order:
            keys = map(_make_shape_key, result.request.boxes)
            self._box_visibility.update(zip(keys, result.visibility_mask, strict=True))
            self._refresh()

    def select(self, box: Box | None) -> None:
        """Select an object, or with None clear everything that is lit."""
        self.selected = box
        if box is None or not (self.shown and self.shown.answer and not self.shown.ask.about):
            self.shown = self.caption_of(box) if box else None
        self._refresh()

    def set_match(self, turn: Turn, levels: np.ndarray) -> None:
        self.match = turn, levels
        self._refresh()

    def pin(self, pinned: Pinned) -> None:
        self.pinned, self.selected, self.shown = pinned, None, None
        self._refresh()

    @property
    def runners_up(self) -> Sequence[Box]:
        if self.selected or self.shown:
            answer = None if self.selected or not self.shown else self.shown.answer
            return [box for box in answer.runners_up if box.score > 0.1] if answer else []
        return self.pinned.runners_up

    def show_turn(self, turn: Turn) -> None:
        """Light up a turn's objects."""
        self.shown, self.selected = turn, turn.ask.about
        self._refresh()

    def add_turn(self, turn: Turn) -> None:
        self.turns.append(turn)
        self.turn_changed.emit(turn)
        self.show_turn(turn)

    def update_turn(self, turn: Turn) -> None:
        self.turn_changed.emit(turn)
        if self.shown and turn in (self.shown, self.shown.rival):
            self._refresh()

    def caption_of(self, box: Box) -> Turn | None:
        """The turn that captions this object, if there is one."""
        captions = (turn for turn in self.turns if turn.ask.about and turn.ask.model == self.model and not turn.failed)
        return next((turn for turn in captions if turn.ask.about and _same(turn.ask.about, box)), None)

    def position_of(self, box: Box) -> int | None:
        """Where a box is among the objects. One from before they were refined is matched to its successor."""
        if not self.objects:
            return None
        shapes = np.array([[*other.center, other.size.max()] for other in self.objects])
        misfit = np.linalg.norm(shapes - [*box.center, box.size.max()], axis=1)
        misfit -= [1e-6 * (other.id == box.id) for other in self.objects]
        return int(misfit.argmin()) if misfit.min() < 0.3 * box.size.max() + 1e-3 else None

    def find_frames_seeing(self, boxes: Iterable[Box]) -> list[int]:
        """The chosen frames that are known to see any of `boxes`, in the order chosen."""
        masks = [mask for box in boxes if (mask := self._get_visibility_mask(box)) is not None]
        return [frame for frame in self.chosen.order if any(mask[frame] for mask in masks)]

    def is_surveyed(self, box: Box) -> bool:
        return self._get_visibility_mask(box) is not None

    def is_visible(self, box: Box, frame_index: int) -> bool:
        mask = self._get_visibility_mask(box)
        return mask is not None and bool(mask[frame_index])

    def find_unsurveyed_boxes(self) -> tuple[Box, ...]:
        """The highlighted boxes and runners-up that are not objects, and whose visibility is not yet known."""
        boxes = *(highlight.box for highlight in self.highlights), *self.runners_up
        known_keys = self._object_indices.keys() | self._box_visibility.keys()
        return tuple(box for box in boxes if _make_shape_key(box) not in known_keys)

    @property
    def lit_frames(self) -> list[int]:
        """The chosen frames that see what was asked for or selected."""
        return self.find_frames_seeing(highlight.box for highlight in self.highlights if highlight.primary)

    def _get_visibility_mask(self, box: Box) -> np.ndarray | None:
        key = _make_shape_key(box)
        if self.survey is not None and key in self._object_indices:
            return self.survey.seen[self._object_indices[key]]
        return self._box_visibility.get(key)

    def _sides(self, box: Box) -> str:
        """Which of the two models that are compared chose it."""
        assert self.shown
        turns = [turn for turn in (self.shown, self.shown.rival) if turn and turn.answer]
        names = [
            model_name(turn.ask.model)
            for turn in turns
            if turn.answer and any(_same(box, one) for one in turn.answer.boxes)
        ]
        return "both" if len(names) > 1 else "".join(names)

    def _refresh(self) -> None:
        lit: list[tuple[Box, Color, str, bool]] = []
        if self.selected:
            caption = self.caption_of(self.selected)
            lit.append((self.selected, SELECTION, (caption and caption.words) or self.selected.label, True))
        if self.shown and (answer := self.shown.answer) and not self.shown.ask.about:
            for number, phrase in enumerate(answer.phrases):
                for at, box in enumerate(phrase.boxes):
                    spoken = answer.task == "caption" and number == at == 0
                    caption_text = (spoken and answer.answer) or box.label
                    if self.shown.rival and number == 0:
                        caption_text = f"{self._sides(box)}: {caption_text}"
                    if not (self.selected and _same(box, self.selected)):
                        lit.append((box, distinct_color(number), caption_text, number == 0 and not self.selected))
            rival = self.shown.rival
            for box in rival.answer.boxes if rival and rival.answer and not self.selected else ():
                if not any(_same(box, one) for one in answer.boxes):
                    lit.append(
                        (box, distinct_color(max(len(answer.phrases), 1)), f"{self._sides(box)}: {box.label}", True)
                    )
        lit += [(*one, True) for one in (*self.pinned.truth, *(() if self.shown else self.pinned.guesses))]
        self.highlights = [Highlight(box, color, text, self.position_of(box), first) for box, color, text, first in lit]
        self.highlights_changed.emit()


def _make_shape_key(box: Box) -> bytes:
    """Equal for a box before and after a round trip through the source's coordinates."""
    return np.rint(1e4 * np.concatenate([box.center, box.size, box.rotation], axis=None)).astype(np.int64).tobytes()


def _same(a: Box, b: Box) -> bool:
    return a.id == b.id and np.allclose(a.center, b.center, atol=1e-4)
