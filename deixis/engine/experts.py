"""Which trained model answers what, and keeping each ready for a scene. No torch until one is needed."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from deixis.engine import hub
from deixis.engine.answer import RULES, Answer, Form, Task
from deixis.engine.checkpoints import Checkpoint, checkpoint
from deixis.engine.errors import ModelError
from deixis.engine.grounding.matching import Matcher, names_anything
from deixis.engine.grounding.parsing import begins_relation, is_simple, parse
from deixis.engine.models import Models
from deixis.engine.notes import emit_note
from deixis.engine.progress import Report
from deixis.engine.scene import Box, Scene
from deixis.engine.synformer3d.config import Card
from deixis.engine.synformer3d.view import MAX_OBJECTS, View

if TYPE_CHECKING:
    from deixis.engine.synformer3d.listener import Listener
    from deixis.engine.synformer3d.model import SynFormer3D
    from deixis.engine.video3d.model import Video3D

Words = Callable[[str], None]


class Expert(Protocol):
    """A trained model with one scene before it. Boxes and poses are in the scene's coordinates."""

    def hear(
        self, task: Task, texts: Sequence[str], poses: Sequence[np.ndarray | None], form: Form | None, on_words: Words
    ) -> list[Answer]:
        """Ground the texts, or answer them. Each may have a camera that it is said from."""

    def captions(self, boxes: Sequence[Box], on_words: Words) -> list[str]: ...

    def declines(self, text: str) -> bool:
        """Whether the objects' looks alone would ground it better."""


class Surroundings(NamedTuple):
    """What an expert may need of a session. Each is worked out only when it is called."""

    viewed: Callable[[], Scene]
    matching: Callable[[], Matcher]
    frames: Callable[[], tuple[int, ...]]


def trained_for(model: str | None, task: Task) -> str | None:
    """The trained model that does that task, or None if the rules and the untrained language model do."""
    if model in (None, "auto"):
        return "synformer3d" if task == "ground" else None
    return None if model in ("spatial", "appearance") else model


def able(found: Checkpoint, model: str, task: Task) -> Checkpoint:
    if task not in found.card.tasks:
        raise ModelError(f"{model} was not trained for the task '{task}', only for: {', '.join(found.card.tasks)}.")
    return found


def takes(expert: Expert, model: str | None, task: Task, text: str, *, viewed: bool) -> bool:
    """Whether the text goes to that expert, and not to the rules.

    By default, two sorts of simple text do not. SynFormer3D has met none that leaves open what kind of thing it means,
    and it cannot be relied on to take left and right from the camera.
    """
    if task != "ground":
        return True
    subject = parse(text).subject
    kindless = names_anything(subject.noun) and not subject.noun.endswith("one") and begins_relation(text, subject.end)
    sided = viewed and re.search(r"\b(?:left|right)(?:most)?\b", text, re.IGNORECASE)
    return not (expert.declines(text) or (model in (None, "auto") and is_simple(text) and (kindless or sided)))


class _Dormant:
    """A SynFormer3D that is loaded for the first text that it does not decline."""

    def __init__(self, view: View, found: Checkpoint, models: Models, report: Report) -> None:
        self._view, self._found, self._models, self._report = view, found, models, report

    def listener(self) -> Listener:
        def load() -> SynFormer3D:
            from deixis.engine.synformer3d.model import SynFormer3D

            return SynFormer3D.load(self._found, self._report)

        network = self._models.trained(self._found, load, self._report)
        from deixis.engine.synformer3d.listener import Listener

        return Listener(network, self._view)

    def hear(self, task: Task, texts: Sequence[str], poses: Sequence[np.ndarray | None], *_: object) -> list[Answer]:
        return self.listener().hear(task, texts, poses)

    def captions(self, boxes: Sequence[Box], *_: object) -> list[str]:
        return self.listener().captions(boxes)

    def declines(self, text: str) -> bool:
        return self._view.goes_by_looks(text)


def get_expert_name(expert: Expert | None) -> str:
    """Return the value of `Answer.model` for the answers of `expert`."""
    if expert is None:
        return RULES
    return "synformer3d" if isinstance(expert, _Dormant) else "video3d"


class Experts:
    def __init__(self, scene: Scene, around: Surroundings, models: Models, report: Report) -> None:
        self._scene, self._around, self._models, self._report = scene, around, models, report
        self._offline = False
        self._made: dict[Path, tuple[object, Expert]] = {}

    def get(self, model: str | None, task: Task) -> Expert | None:
        """None leaves the task to the rules and the language model."""
        if not (name := trained_for(model, task)):
            return None
        found = able(checkpoint(name, self._report), name, task)
        return (
            self._listener(found, found.card, name != model) if isinstance(found.card, Card) else self._watcher(found)
        )

    def wake(self) -> None:
        """Load the model that grounds by default, so that no query waits for that."""
        if isinstance(expert := self.get(None, "ground"), _Dormant):
            expert.listener()

    def _listener(self, found: Checkpoint, card: Card, by_default: bool) -> Expert | None:
        given = self._scene.objects
        matcher = None if given and any(box.label != "object" for box in given) else self._around.matching()
        boxes = matcher.catalogue.boxes if matcher else given
        if not boxes or (by_default and not self._can_use_default(len(boxes))):
            return None

        def make() -> Expert:
            guessed = matcher if matcher and matcher.catalogue.labels is None else None
            return _Dormant(View(card, self._scene, boxes, guessed), found, self._models, self._report)

        return self._kept(found, matcher, make)

    def _watcher(self, found: Checkpoint) -> Expert:
        def load() -> Video3D:
            from deixis.engine.video3d.model import Video3D

            return Video3D.load(found, self._report)

        if not len(self._scene.points):
            raise ModelError(f"Video-3D LLM needs something to look at, and {self._scene.name} is only boxes.")
        network, given = self._models.trained(found, load, self._report), self._scene.objects
        from deixis.engine.video3d.watcher import Watcher

        boxes, frames = self._around.matching().catalogue.boxes if given is None else given, self._around.frames()
        scene = self._around.viewed()
        return self._kept(found, (boxes, frames), lambda: Watcher(network, scene, frames, boxes, self._report))

    def _kept(self, found: Checkpoint, depends_on: object, make: Callable[[], Expert]) -> Expert:
        key = found.stamp(), depends_on
        if found.folder not in self._made or self._made[found.folder][0] != key:
            self._made[found.folder] = key, make()
        return self._made[found.folder][1]

    def _can_use_default(self, object_count: int) -> bool:
        """Return whether the shipped SynFormer3D can ground here, and emit a note if the rules must instead."""
        if object_count > MAX_OBJECTS:
            reason = f"{self._scene.name}: {object_count:,} objects exceed SynFormer3D's limit of {MAX_OBJECTS:,}"
            emit_note(f"{reason}, so the model 'spatial' answers instead.")
            return False
        try:  # The network is tried only once.
            return bool(hub.MINILM.local() if self._offline else hub.MINILM.fetch(self._report))
        except ModelError as error:
            self._offline = True
            emit_note(f"The model 'spatial' answers instead of SynFormer3D. {error}")
            return False
