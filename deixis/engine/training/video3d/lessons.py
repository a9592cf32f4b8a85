"""Batches for Video-3D LLM: each is of one scene and one task, and depends only on its random numbers."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch

from deixis.annotate.importing import family
from deixis.engine.answer import Form, Task
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned
from deixis.engine.scene.color_names import color_name
from deixis.engine.scene.description import Description
from deixis.engine.scene.geometry import about_z
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.synformer3d.things import Setting
from deixis.engine.synvl3d.casual.remarks import remarks
from deixis.engine.synvl3d.casual.talker import Talker
from deixis.engine.training.corpus import Corpus, varied_viewpoint
from deixis.engine.training.recipe import VideoRecipe
from deixis.engine.training.video3d.objective import Lesson, Specimens, Truth
from deixis.engine.training.video3d.reels import Reel, Reels
from deixis.engine.video3d.model import Video3D
from deixis.engine.video3d.objects import Glimpses, Objects, objects_of
from deixis.engine.video3d.turns import UNSCORED, Turn, turn_of

_SPECIMEN_SCENES = 6


def words_for(box: Box) -> tuple[str, str]:
    """Its name and its colour. Either is empty if it is not known."""
    return box.label * (box.label != "object"), color_name(box.color) if box.color else ""


class Lessons:
    def __init__(self, recipe: VideoRecipe, model: Video3D, reels: Reels, words: Sequence[str]) -> None:
        self._recipe, self._model, self._reels = recipe, model, reels
        self._numbers = {word: at for at, word in enumerate(words)}

    def lesson(self, corpus: Corpus, scene: str, split: str, task: Task, rng: Random, shown: int) -> Lesson:
        """`shown` is how many frames the language model reads."""
        reel, varied = self._reels.get(corpus, scene), self._recipe.augment and split == "train"
        count, boxes = len(reel.places), reel.scene.objects or ()
        frames = sorted(rng.sample(range(count), shown % count) + [*range(count)] * (shown // count))
        turned = about_z(rng.randrange(4) * np.pi / 2 * varied)
        shift = np.array([rng.uniform(-1, 1), rng.uniform(-1, 1), 0]) * varied
        objects, setting = _objects(
            reel, (aligned(boxes)[:, :3] - reel.origin) @ turned + shift, rng if varied else None
        )
        places = np.sort((reel.places[frames] - reel.origin) @ turned + shift, axis=2).astype(np.float32)
        texts = self._texts(reel, corpus.texts[split, task][scene], task, split == "train", rng)
        turns, truth = self._turns(corpus, texts, task, boxes, setting, rng)
        others = list(corpus.texts[split, task]) if split == "train" and self._model.relations else []
        reels = [reel, *(self._reels.get(corpus, rng.choice(others)) for _ in range(_SPECIMEN_SCENES * bool(others)))]
        video, weights, where = map(torch.from_numpy, (reel.video[frames], reel.weights[frames], places))
        specimens = self._specimens(reels, rng if varied else None)
        return Lesson(task, turns, video, weights, where, objects, truth, specimens)

    def _texts(
        self, reel: Reel, texts: list[Description], task: Task, training: bool, rng: Random
    ) -> list[Description]:
        recipe, boxes = self._recipe, reel.scene.objects or ()
        extra = []
        if training and task == "question":
            pairs = rng.sample(reel.rehearsal, min(len(reel.rehearsal), recipe.batch // 5))
            extra = [Description("", "", "room", text, (), (), answers=(answer,)) for text, answer in pairs]
        ours = reel.scene.rooms and [box.id for box in boxes] == [*range(len(boxes))]  # As `remarks` numbers them.
        if training and task == "ground" and ours and (count := round(recipe.batch * recipe.casual)):
            extra = list(remarks(Talker(SceneGraph(boxes), rng), count))
        usable = [one for one in texts if one.answers or task != "question"]
        return rng.sample(usable, min(max(recipe.batch - len(extra), 1), len(usable))) + extra

    def _turns(
        self, corpus: Corpus, texts: list[Description], task: Task, boxes: Sequence[Box], setting: Setting, rng: Random
    ) -> tuple[list[Turn], Truth]:
        model, position = self._model, corpus.positions(boxes, texts)

        def at(ids: Sequence[int | str]) -> list[int]:
            return [position[str(one)] for one in ids]

        def turn(text: Description) -> Turn:
            if task == "caption":
                made = turn_of(model.backbone, model.config, "caption", answer=text.text)
                return made._replace(pointed=at(text.targets)[0])
            answer = None if task == "ground" else text.answers[0] if text.phrases else rng.choice(text.answers)
            viewpoint = varied_viewpoint(text, rng) if text.id and text.phrases else text.viewpoint
            made = turn_of(model.backbone, model.config, _form(text, task, rng), text.text, answer)
            return made._replace(viewer=setting.viewer(viewpoint))

        turns = [turn(text) for text in texts]
        targets, anchors = np.zeros((2, len(turns), len(boxes)), bool)
        links = np.zeros((len(turns), max(len(one.words) for one in turns), len(boxes)), bool)
        nouns = np.full(links.shape[:2], UNSCORED)
        for row, (text, own) in enumerate(zip(texts, turns, strict=True)):
            targets[row, at(text.targets)] = True
            for link in (link for link in text.phrases if link.objects):
                words = own.words_in(link.start, link.end)
                links[row, words[:, None], linked := at(link.objects)] = True
                nouns[row, words[-1:]] = self._numbers.get(boxes[linked[0]].label, UNSCORED)
                if task == "caption" and not (anchors[row].any() or targets[row, linked].any()):
                    anchors[row, linked] = True
        known = np.array([task == "ground" or (task == "question" and bool(one.targets or one.style)) for one in texts])
        return turns, Truth(*map(torch.from_numpy, (targets, known, anchors, links, nouns)))

    def _specimens(self, reels: Sequence[Reel], rng: Random | None) -> Specimens:
        boxes = [reel.scene.objects or () for reel in reels]
        seen = [_objects(reel, np.zeros((len(own), 3)), rng)[0] for reel, own in zip(reels, boxes, strict=True)]
        words = [[self._numbers.get(word, UNSCORED) for word in words_for(box)] for own in boxes for box in own]
        return Specimens(
            torch.cat([one.looks for one in seen]), torch.cat([one.traits for one in seen]), torch.tensor(words)
        )


def _objects(reel: Reel, centres: np.ndarray, rng: Random | None) -> tuple[Objects, Setting]:
    """Given `rng`, each object is seen in only some of the frames that show it."""
    seen = reel.glimpses
    if rng and seen.features.size:
        chances = np.random.default_rng(rng.getrandbits(64)).random(seen.weights.shape) * (seen.weights > 0)
        kept = (chances > 0.5) | (chances == chances.max(axis=0))
        seen = Glimpses(seen.features * kept[..., None], seen.weights * kept, seen.colours * kept[..., None])
    return objects_of(reel.scene.objects or (), reel.scene.rooms, seen, centres)


def _form(text: Description, task: Task, rng: Random) -> Form:
    if task == "question":
        return "sqa3d" if text.viewpoint or family(text.id) == "sqa3d" else "scanqa"
    # Outside the benchmarks, the prompt must not give away how many objects are meant.
    open_ended = (
        len(text.targets) != 1 or family(text.id) == "multi3drefer" or (not family(text.id) and rng.random() < 0.5)
    )
    return "multi" if open_ended else "single"
