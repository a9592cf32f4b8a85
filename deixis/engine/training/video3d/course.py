"""Video-3D LLM's course: its model, its lessons and its validation, for the trainer to run."""

from pathlib import Path
from random import Random

import msgspec
import torch
from torch import Tensor, nn

from deixis.engine import cache, runtime, sharing
from deixis.engine.answer import Task
from deixis.engine.checkpoints import checkpoint, lasting_name
from deixis.engine.errors import ModelError
from deixis.engine.progress import Report, track
from deixis.engine.synformer3d.layers import Layer
from deixis.engine.training.corpus import Corpus, load_corpora
from deixis.engine.training.recipe import VideoRecipe
from deixis.engine.training.timetable import Timetable
from deixis.engine.training.video3d.lessons import Lessons, words_for
from deixis.engine.training.video3d.objective import Lesson, Objective
from deixis.engine.training.video3d.reels import Reels
from deixis.engine.video3d.config import Card
from deixis.engine.video3d.loading import load_backbone
from deixis.engine.video3d.model import Video3D

_EXAMINED = {"ground": 8, "question": 4, "caption": 4}
"""Scenes."""


class VideoCourse:
    def __init__(self, recipe: VideoRecipe, halved: bool, report: Report) -> None:
        """With `halved`, what does not learn is held in bf16."""
        self._recipe = recipe
        self.corpora = load_corpora(recipe)
        self.digest = cache.digest([corpus.digest for corpus in self.corpora])
        sizes = {task: sum(c.count("train", task) for c in self.corpora) for task in _EXAMINED}
        self._timetable: Timetable[Task] = Timetable(recipe.tasks or sizes, recipe.steps, self.corpora)  # type: ignore[arg-type]
        start = checkpoint(recipe.start_from, report) if recipe.start_from else None
        card = start.card if start else Card("video3d", recipe.network)  # type: ignore[arg-type]
        if not isinstance(card, Card):
            raise ModelError(f"{recipe.start_from} is not a Video-3D LLM.")
        config = msgspec.structs.replace(card.config, backbone=lasting_name(card.config.backbone))
        card = Card("video3d", config, tuple(dict.fromkeys([*card.tasks, *self._timetable.tasks])))
        backbone = load_backbone(
            config.backbone, report, torch.bfloat16 if halved and config.lora_rank else torch.float32
        )
        reels = Reels(recipe, config, backbone)
        taught = list(dict.fromkeys(one for task in self._timetable.tasks for one in self._scenes("train", task)))
        examined = [
            one for task in self._timetable.tasks for one in self._scenes("validation", task)[: _EXAMINED[task]]
        ]
        # This comes before the adapters, as rehearsal needs the backbone as it was.
        own = [] if config.tune_vision else [*taught, *dict.fromkeys(examined)][sharing.rank() :: sharing.processes()]
        for corpus, scene in track(own, "Encoding scenes", report):
            reels.get(corpus, scene)
        sharing.everyones(None)

        torch.manual_seed(recipe.seed)
        self._model = model = Video3D(card, backbone)
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            weight.data = weight.data.float()
        named = [reels.get(*one) for one in taught] if model.relations else []
        if start:
            model.restore(start)
        elif model.relations:
            looks = torch.cat([torch.from_numpy(reel.glimpses.looks()) for reel in named])
            model.relations.calibrate(looks[looks.any(dim=1)].to(runtime.device()))
        if recipe.recompute:
            for part in (backbone.language, backbone.vision):
                part.activation_checkpointing_enable()  # type: ignore[operator]
        words = sorted({word for reel in named for box in reel.scene.objects or () for word in words_for(box)} - {""})
        self.module: nn.Module = Objective(model, words or ["object"] * bool(named))
        self._lessons = Lessons(recipe, model, reels, words)

    def lesson(self, step: int, lane: int) -> Lesson:
        """The lanes of a step have the same task and as many frames, so that no process waits long for another."""
        recipe, (task, _) = self._recipe, self._timetable[step]
        rng = Random(f"{recipe.seed} {step} {lane}")
        shown = Random(f"{recipe.seed} {step}").choice(recipe.shown or [recipe.frames])
        sources = [corpus for corpus in self.corpora if corpus.count("train", task)]
        (corpus,) = rng.choices(sources, [one.data.share for one in sources])
        scenes = corpus.texts["train", task]
        (scene,) = rng.choices(list(scenes), [len(texts) for texts in scenes.values()])
        return self._lessons.lesson(corpus, scene, "train", task, rng, shown)

    def examination(self) -> dict[str, list[Lesson]]:
        return {
            task: [
                self._lessons.lesson(corpus, scene, "validation", task, Random(scene), self._recipe.frames)
                for corpus, scene in self._scenes("validation", task)[: _EXAMINED[task]]
            ]
            for task in self._timetable.tasks
        }

    def rates(self) -> dict[nn.Parameter, float]:
        """The vision tower learns at a fifth of the backbone's rate, as in the paper."""
        model, rate = self._model, self._recipe.backbone_rate
        wide = (model.backbone, model.grounding, model.from_patches)
        rates = {weight: rate for part in wide for weight in part.parameters()}
        return rates | dict.fromkeys(model.backbone.vision.parameters(), rate / 5)

    def matrices(self) -> set[nn.Parameter]:
        layers = (one for one in self._model.modules() if isinstance(one, Layer))
        return {weight for layer in layers for weight in layer.parameters() if weight.ndim == 2}

    def save(self, folder: Path, state: dict[str, Tensor]) -> None:
        self._model.save(folder, {name.removeprefix("model."): value for name, value in state.items()})

    def _scenes(self, split: str, task: str) -> list[tuple[Corpus, str]]:
        return [(corpus, scene) for corpus in self.corpora for scene in corpus.texts.get((split, task), ())]
