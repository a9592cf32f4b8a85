"""One scene, open for questions. The window, the command line and the Python API all go through here."""

import re
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np

from deixis.engine import hub
from deixis.engine.answer import MAX_TEXT, MODELS, RULES, Answer, Form, Phrase, Task
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import DeixisError, ModelError
from deixis.engine.experts import Experts, Surroundings, able, get_expert_name, takes, trained_for
from deixis.engine.grounding.intent import infer_task
from deixis.engine.grounding.matching import Matcher
from deixis.engine.grounding.normalization import NormalizedText, normalize_text
from deixis.engine.grounding.parsing import names_a_place
from deixis.engine.models import Models
from deixis.engine.notes import emit_note
from deixis.engine.objects.catalogue import Catalogue
from deixis.engine.objects.crops import Crop
from deixis.engine.objects.finder import QUICK, THOROUGH, find_objects, stored_catalogue
from deixis.engine.objects.given import catalogue_of
from deixis.engine.progress import Report, silent
from deixis.engine.replies import Replies, Speak, captioned
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.graph import Relation, SceneGraph, apply_overrides
from deixis.engine.scene.rendering import with_views
from deixis.engine.scene.saving import outlines_of, save_scene
from deixis.engine.scene.selection import Coverage, Sampling, Selection
from deixis.engine.video3d.prompts import Prompt

if TYPE_CHECKING:
    from deixis.engine.video3d.assistant import Assistant

_CAPTIONS = 16
_FALLBACK_NOTES = {
    "ground": "Among proposed objects, a text that only names a category is grounded by 'spatial', not by '{model}'.",
    "caption": "'{model}' captions only objects, so SmolVLM2 describes the whole scene.",
}


class Session:
    """Work is done when it is first needed and kept on disk. Boxes go in and come out in the source's coordinates.

    One thread may `prepare` while another asks, once the session is `ready`.
    """

    def __init__(
        self,
        scene: Scene,
        sampling: Sampling | None = None,
        report: Report = silent,
        models: Models | None = None,
        *,
        relation_overrides: Sequence[tuple[Relation, bool]] = (),
    ) -> None:
        """Each of `relation_overrides` is added to `graph` if paired with True, and removed from it otherwise."""
        self._relation_overrides = relation_overrides
        self.scene = scene
        self.sampling = sampling or Sampling()
        """Chooses the frames that questions are answered from. It may be changed at any time."""
        self._report = report
        self._models = models or Models()
        self._matcher: Matcher | None = None
        self._thorough = False
        self._coverage: Coverage | None = None
        self._made_assistant: Assistant | None = None
        me = weakref.proxy(self)  # In a cycle, a closed scene would wait for a collection that seldom comes.
        around = Surroundings(lambda: me._viewed, lambda: me._matching(), lambda: me.frames().order)
        self._experts = Experts(scene, around, self._models, report)

    @property
    def catalogue(self) -> Catalogue:
        """The objects as the models know them, in the scene's coordinates."""
        return self._matching().catalogue

    def frames(self) -> Selection:
        """The chosen frames. A cloud without frames has views rendered from its points instead."""
        if self._coverage is None:  # A cached property's lock would be held by a preparer that is paused for the asker.
            self._coverage = Coverage.of(self._viewed, self._report)
        return self._coverage.select(self.sampling)

    def objects(self) -> tuple[Box, ...]:
        """The candidates for grounding: those that came with the scan, or else those found in it, surest first."""
        return tuple(box.transformed(self.scene.source_from_scene) for box in self._boxes)

    def among(self, boxes: Sequence[Box] | None) -> Session:
        """A session on the same scan with other objects, such as a detector's. With None, they are to be found."""
        objects = None if boxes is None else tuple(box.transformed(self.scene.scene_from_source) for box in boxes)
        if objects and [box.to_json() for box in objects] == [box.to_json() for box in self.scene.objects or ()]:
            return self
        scene = replace(self.scene, objects=objects, instances=None)
        return Session(scene, self.sampling, self._report, self._models, relation_overrides=self._relation_overrides)

    def graph(self) -> list[Relation]:
        """How the objects stand to each other, from their boxes and an annotator's corrections."""
        relations = SceneGraph(self._boxes, self.scene.rooms).relations(self._report)
        return apply_overrides(relations, self._relation_overrides, self._boxes)

    def ask(
        self,
        text: str,
        *,
        task: Task | None = None,
        model: str | None = None,
        viewpoint: np.ndarray | None = None,
        on_words: Callable[[str], None] = silent,
    ) -> Answer:
        """Find what the text refers to, answer it, or describe what it names. `task` overrides the guess at which.

        `viewpoint` is the 4x4 camera pose that left and right are judged from; without one, they are as seen from the
        middle of the room. `on_words` is given the reply so far, each time it grows.
        """
        task = checked_task(text, task, model)
        return self._answer_texts([text], task, model, [viewpoint], on_words)[0]

    def ask_all(
        self,
        texts: Sequence[str],
        task: Task,
        *,
        model: str | None = None,
        viewpoints: Sequence[np.ndarray | None] | None = None,
        form: Form | None = None,
    ) -> list[Answer]:
        """As `ask` would answer each. A trained model takes them in batches, which is several times as fast.

        `form` gives Video-3D LLM the prompt of one of the benchmarks.
        """
        for text in texts:
            checked_task(text, task, None)
        checked_task("any", task, model)
        return self._answer_texts(texts, task, model, viewpoints or [None] * len(texts), silent, form)

    def describe(self, box: Box, *, model: str | None = None, on_words: Callable[[str], None] = silent) -> Answer:
        """Caption a box. By default, it need not be one of `objects`."""
        return next(self.describe_all([box], model=model, on_words=on_words))

    def describe_all(
        self, boxes: Sequence[Box], *, model: str | None = None, on_words: Callable[[str], None] = silent
    ) -> Iterator[Answer]:
        """As `describe` would caption each, given as they are made."""
        checked_task("any", "caption", model)
        expert = self._experts.get(model, "caption")
        teller, size = expert or Replies(self._viewed, self._matching()), _CAPTIONS if expert else 1
        for some in (boxes[at : at + size] for at in range(0, len(boxes), size)):
            placed, elapsed = [box.transformed(self.scene.scene_from_source) for box in some], self._stopwatch()
            if isinstance(teller, Replies):
                captions = [teller.describe(placed[0], self._speaker(on_words))]
            else:
                captions = teller.captions(placed, on_words)
            each = elapsed() / len(some)
            for box, words in zip(some, captions, strict=True):
                yield Answer(
                    f"Describe this {box.label}", "caption", words, (box,), seconds=each, model=get_expert_name(expert)
                )

    def relevance(self, text: str, *, model: str = "video3d") -> np.ndarray:
        """From 0 to 1, how well Video-3D LLM's patches match the text at each point. NaN where no frame shows it."""
        checked_task(text, "ground", model)
        expert = self._experts.get(model, "ground")
        if not expert or not hasattr(expert, "relevance"):
            raise ModelError(f"Only a Video-3D LLM has patches to match, and '{model}' is not one.")
        return expert.relevance(normalize_text(text).text, self.scene.points)

    def prepare(self, on_objects: Callable[[], None] | None = None) -> None:
        """Download the models and do all the slow work now.

        Given `on_objects`, a quick search for objects comes first and the thorough one last, so that asking can begin
        sooner. It is called whenever there are new `objects`.
        """
        if on_objects is None:
            hub.fetch_all(self._report)
        elif not self.ready and self.scene.objects is None and not stored_catalogue(self._viewed, THOROUGH):
            self._match(find_objects(self._viewed, QUICK, self._models, self._report))
        announce = on_objects or (lambda: None)
        first = self.catalogue
        announce()
        self._experts.wake()
        self._models.siglip(self._report).embed_phrases(["room"])  # Reads its weights, so that no query waits for that.
        self._assistant.prefix(self.frames().order)
        self._refine()
        if self.catalogue is not first:
            announce()
            self._experts.wake()
        with suppress(ModelError):  # This scan needs no more of them, but the next may, and be opened offline.
            hub.fetch_all(self._report)

    @property
    def ready(self) -> bool:
        """Whether there are objects to ask about, so that `ask` will not have to look for them."""
        return self._matcher is not None

    def save(self, path: str | Path, answers: Sequence[Answer] | None = None) -> None:
        """Write the scene to a new file: whole as `.h5`, or as `.glb` or `.ply` with the boxes of some answers."""
        save_scene(self.scene, path, None if answers is None else outlines_of(answers, self.scene))

    def _answer_texts(
        self,
        source_texts: Sequence[str],
        task: Task,
        model: str | None,
        viewpoints: Sequence[np.ndarray | None],
        on_words: Callable[[str], None],
        form: Form | None = None,
    ) -> list[Answer]:
        normalized_texts = [normalize_text(text) for text in source_texts]
        texts = [normalized.text for normalized in normalized_texts]
        poses = [None if one is None else self.scene.scene_from_source @ one for one in viewpoints]
        expert = self._experts.get(model, task)
        finder = self._experts.get(model, "ground") if task == "caption" else expert
        if not expert:
            self._matching()
        elapsed, speak = self._stopwatch(), self._speaker(on_words)

        def reply(text: str, pose: np.ndarray | None) -> Answer:
            def rules() -> Replies:
                return Replies(self._viewed, self._matching(), model, pose)

            def find(words: str) -> Answer:
                if finder and takes(finder, model, "ground", words, viewed=pose is not None):
                    return finder.hear("ground", [words], [pose], None, silent)[0]
                return rules().ground(words)

            if task != "caption":
                return (
                    rules().question(text, self.frames().order, speak) if task == "question" else rules().ground(text)
                )
            if expert and not names_a_place(text):
                caption = captioned(text, find, lambda box: expert.captions([box], on_words)[0])
                return replace(caption, model=get_expert_name(expert))
            return rules().caption(text, find, speak)

        batch: dict[int, Answer] = {}
        if expert and task != "caption":
            own = [
                at for at, text in enumerate(texts) if takes(expert, model, task, text, viewed=poses[at] is not None)
            ]
            if own:
                heard = expert.hear(task, [texts[at] for at in own], [poses[at] for at in own], form, on_words)
                for index, answer in zip(own, heard, strict=True):
                    batch[index] = replace(answer, model=get_expert_name(expert))
        answers = [batch.get(at) or reply(text, poses[at]) for at, text in enumerate(texts)]
        if expert and model not in (None, "auto") and not all(answer.model for answer in answers):
            emit_note(_FALLBACK_NOTES[task].format(model=model))
        mean_seconds = elapsed() / max(len(texts), 1)
        return [
            replace(
                _restore_text(answer, source_text, normalized).transformed(self.scene.source_from_scene),
                seconds=mean_seconds,
                model=answer.model or RULES,
            )
            for answer, source_text, normalized in zip(answers, source_texts, normalized_texts, strict=True)
        ]

    @property
    def _boxes(self) -> tuple[Box, ...]:
        return self.catalogue.boxes if self.scene.objects is None else self.scene.objects

    @cached_property
    def _viewed(self) -> Scene:
        return with_views(self.scene, self._report)

    def _matching(self) -> Matcher:
        if self._matcher is None:
            self._refine()
        assert self._matcher
        return self._matcher

    def _refine(self) -> None:
        if self._thorough:
            return
        if self.scene.objects is None:
            self._match(find_objects(self._viewed, THOROUGH, self._models, self._report))
        else:
            self._match(catalogue_of(self._viewed, self._models, self._report))
        self._thorough = True

    def _match(self, catalogue: Catalogue) -> None:
        models, report = self._models, self._report
        self._matcher = Matcher(catalogue, lambda phrases: models.siglip(report).embed_phrases(phrases), models.phrases)

    @property
    def _assistant(self) -> Assistant:
        if self._made_assistant is None:
            backbone = self._models.smolvlm(self._report)
            from deixis.engine.video3d.assistant import Assistant

            self._made_assistant = Assistant(self._viewed, backbone, self._report)
        return self._made_assistant

    def _stopwatch(self) -> Callable[[], float]:
        """Tells the seconds since now, less any spent on loading a model."""
        started = time.perf_counter() - self._models.seconds_loading
        return lambda: time.perf_counter() - self._models.seconds_loading - started

    def _speaker(self, on_words: Callable[[str], None]) -> Speak:
        def speak(prompt: Prompt, views: Sequence[int | Crop]) -> str:
            return self._assistant.reply(prompt, views, self.frames().order, on_words)

        return speak


def _restore_text(answer: Answer, source_text: str, normalized: NormalizedText) -> Answer:
    """Return `answer`, which is to `normalized.text`, with the text and the phrase offsets of `source_text`."""
    phrases = [Phrase(*normalized.get_source_span(phrase.start, phrase.end), phrase.boxes) for phrase in answer.phrases]
    return replace(answer, text=source_text, phrases=tuple(phrases))


def checked_task(text: str, task: Task | None, model: str | None) -> Task:
    """The task to do for a text. Raises if the request makes no sense, so that this is known before any slow work."""
    if surrogate := re.search("[\ud800-\udfff]", text):
        raise DeixisError(f"The text is not valid UTF-8, at character {surrogate.start() + 1}.")
    if len(text) > MAX_TEXT:
        raise DeixisError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT:,}.")
    text = normalize_text(text).text
    if not any(character.isalnum() for character in text):
        raise DeixisError("There is nothing to ask: the text has no words.")
    if task is not None and task not in get_args(Task):
        raise DeixisError(f"There is no task '{task}'. The tasks are {', '.join(get_args(Task))}.")
    task = task or infer_task(text)
    if model not in (None, *MODELS) and (name := trained_for(model, task)) and not hub.is_hub_name(name):
        able(checkpoint(name), name, task)
    return task
