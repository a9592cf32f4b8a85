"""Batches for SynFormer3D. Each depends only on the recipe and its own number, so a run can go on from any step."""

import functools
from collections.abc import Iterator, Sequence
from random import Random

import msgspec
import numpy as np

from deixis.engine.errors import DeixisError
from deixis.engine.scene.description import Description
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.scene.relations import RELATIONS
from deixis.engine.synformer3d.model import SynFormer3D
from deixis.engine.synformer3d.objectives import Kind, Lesson
from deixis.engine.synvl3d.casual.remarks import remarks
from deixis.engine.synvl3d.casual.talker import Talker
from deixis.engine.training.corpus import BaseCorpus, Site, varied_viewpoint
from deixis.engine.training.recipe import SynFormerRecipe
from deixis.engine.training.synformer3d.examples import Example, lesson_of
from deixis.engine.training.synformer3d.sensing import Given, sensed
from deixis.engine.training.synformer3d.specimens import Specimens
from deixis.engine.training.synformer3d.variation import varied

DEAL = 8
"""Batches are made so many at a time. Sensing a scene is then shared by many texts, and like lengths go together."""
_OF_A_SCENE = 32
MAX_TRAINING_TOKENS = 96
_LITERAL = 0.45


class Dealer:
    def __init__(
        self, recipe: SynFormerRecipe, corpora: Sequence[BaseCorpus], model: SynFormer3D, specimens: Specimens
    ) -> None:
        self._recipe, self._corpora, self._model, self._specimens = recipe, corpora, model, specimens
        self._answers = {answer: at for at, answer in enumerate(model.card.answers)}
        self._deal = functools.lru_cache(8 * recipe.accumulation)(self._dealt)

    def sources(self, split: str, kind: Kind, real: bool | None = None) -> list[BaseCorpus]:
        return [one for one in self._corpora if one.texts.get((split, kind)) and real in (None, one.data.real)]

    def lesson(self, split: str, kind: Kind, number: int, lane: int) -> Lesson:
        """The lanes of a step are alike in size, so that no process waits long for another."""
        adapting = kind != "pretrain" and bool(self.sources(split, kind, True))
        lesson = self._lesson(split, kind, number, lane, adapting or None)
        if adapting and self._recipe.weights.beta < 1 and self.sources(split, kind, False):
            return lesson._replace(synthetic=self._lesson(split, kind, number, lane, False))
        return lesson

    def _lesson(self, split: str, kind: Kind, number: int, lane: int, real: bool | None) -> Lesson:
        shared = Random(f"{self._recipe.seed} {split} {kind} {number // DEAL}")
        most, turn = shared.choice(self._recipe.objects), shared.sample(range(DEAL), DEAL)[number % DEAL]
        examples = self._deal(split, kind, number // DEAL, lane, most, real)
        size, rng = self._recipe.batch, Random(f"{self._recipe.seed} {split} {kind} {number} {lane}")
        return lesson_of(kind, examples[turn * size : (turn + 1) * size], most, self._model.lexicon, self._answers, rng)

    def _dealt(self, split: str, kind: Kind, deal: int, lane: int, most: int, real: bool | None) -> list[Example]:
        rng, sources = (
            Random(f"{self._recipe.seed} {split} {kind} {deal} {lane} {real}"),
            self.sources(split, kind, real),
        )
        wanted = DEAL * self._recipe.batch
        examples: list[Example] = []
        for _ in range(20 * wanted):
            (corpus,) = rng.choices(sources, [one.data.share for one in sources])
            examples += self._examples(corpus, rng.choice(list(corpus.texts[split, kind].values())), kind, most, rng)
            if len(examples) >= wanted:
                return sorted(examples[:wanted], key=lambda one: len(one.encoding))
        raise DeixisError(f"Hardly any text of {sources[0].file} is about an object that the model is given.")

    def _examples(
        self, corpus: BaseCorpus, texts: list[Description], kind: Kind, most: int, rng: Random
    ) -> Iterator[Example]:
        recipe, scene, points = self._recipe, texts[0].scene, self._model.card.config.points
        site, numbers = corpus.site(scene, points), np.random.default_rng(rng.getrandbits(64))
        given, count = Given.drawn(self._model.card.senses, site, numbers), min(_OF_A_SCENE, recipe.batch)
        if kind != "ground" or corpus.data.real:
            given = given._replace(detected=False)
        if casual := kind == "ground" and not corpus.data.real and rng.random() < recipe.casual:
            rename, room = given.labels and not given.points, max(most - 5 * (given.walls or given.detected), 2)
            given = given._replace(literal=rename and not given.detected and rng.random() < _LITERAL)
            site = varied(site, room, rng, rename, given.literal)
            texts = list(remarks(Talker(SceneGraph(site.boxes), rng, given.literal), count))
        else:
            # These texts are exact, and may turn on which way a thing faces or on which wall it hangs.
            given = given._replace(fronts=given.fronts or rng.random() < self._model.card.senses.fronts)
            texts = rng.sample(texts, min(count, len(texts)))
        position = corpus.positions(site.boxes, texts)
        seen = sensed(site, given, self._specimens, points, numbers, corpus.data.real)
        relations = _relations(site) if kind == "pretrain" else None
        for text in texts:
            encoding = self._model.tokenizer.encode(text.text)
            encoding.truncate(MAX_TRAINING_TOKENS)
            viewer = seen.setting.viewer(text.viewpoint if casual or corpus.data.real else varied_viewpoint(text, rng))
            example = Example(msgspec.structs.replace(text, scene=scene), encoding, seen, position, viewer, relations)
            if example.answerable:
                yield example


def _relations(site: Site) -> np.ndarray:
    """1 where each plainly holds, 0 where it plainly does not, and -1 where people would differ."""
    graph = SceneGraph(site.boxes, site.rooms)
    misfits = np.stack([graph.matrix(relation) for relation in RELATIONS], axis=-1)
    misfits[np.diag_indices(len(misfits))] = 0.5
    return np.where(misfits <= 0, 1, np.where(misfits >= 1, 0, -1)).astype(np.int8)
