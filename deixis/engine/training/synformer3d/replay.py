"""Replay data: a sample of the shipped weights' training houses, mixed into fine-tuning to prevent forgetting.

It has labelled boxes and no meshes, so it needs no furniture library.
`python -m deixis.engine.training.synformer3d.replay` rewrites the resource, and does need one.
"""

import lzma
import math
import tempfile
from pathlib import Path

import msgspec

from deixis.engine.files import write_file
from deixis.engine.places import RESOURCES
from deixis.engine.scene.description import Description
from deixis.engine.scene.readers.boxes import BoxFile, decode_boxes, encode_boxes
from deixis.engine.synformer3d.model import SynFormer3D
from deixis.engine.synformer3d.objectives import Kind, Lesson
from deixis.engine.training.corpus import BaseCorpus, Site, load_corpora
from deixis.engine.training.recipe import Data, SynFormerRecipe
from deixis.engine.training.synformer3d.dealing import Dealer
from deixis.engine.training.synformer3d.specimens import Specimens
from deixis.engine.training.timetable import Timetable

REPLAY_PATH = RESOURCES / "replay.json.xz"

_TASK_SHARES: dict[Kind, float] = {"ground": 0.84, "question": 0.08, "caption": 0.08}
_CASUAL = 0.25
_MAX_OBJECTS = 32
_HOUSE_COUNT = 160
_TEXT_COUNTS = {"one": 22, "several": 11, "none": 10, "caption": 8, "plain": 8, "situated": 4}
"""The maximum per house, by style. Benchmarks have only single targets, so the other two cases are oversampled."""


class _House(msgspec.Struct):
    boxes: msgspec.Raw
    descriptions: list[Description]


class ReplayCorpus(BaseCorpus):
    def __init__(self) -> None:
        super().__init__(Data(), REPLAY_PATH)
        self._houses = msgspec.json.decode(lzma.decompress(REPLAY_PATH.read_bytes()), type=dict[str, _House])
        for house in self._houses.values():
            for description in house.descriptions:
                self._add_text(description, "train")

    def site(self, scene: str, points: int) -> Site:
        return Site(*decode_boxes(bytes(self._houses[scene].boxes)))


class ReplaySampler:
    """Batches of `recipe.replay` times `recipe.batch` texts, for those of its tasks that the model has."""

    def __init__(self, recipe: SynFormerRecipe, model: SynFormer3D, specimens: Specimens) -> None:
        corpora = [ReplayCorpus()]
        task_shares = {task: share for task, share in _TASK_SHARES.items() if task in model.card.tasks}
        self._schedule: Timetable[Kind] = Timetable(task_shares or {"pretrain": 1}, recipe.steps, corpora)
        batch_size = math.ceil(recipe.batch * (recipe.replay or 0))
        replay_recipe = msgspec.structs.replace(recipe, batch=batch_size, casual=_CASUAL, objects=(_MAX_OBJECTS,))
        self._dealer = Dealer(replay_recipe, corpora, model, specimens)

    def sample_batch(self, step: int, lane: int) -> Lesson:
        return self._dealer.lesson("train", *self._schedule[step], lane)


def _write_replay_data() -> None:
    from deixis.engine.synvl3d.synthesis import synth

    houses = {}
    with tempfile.TemporaryDirectory() as directory:
        synth(Path(directory), _HOUSE_COUNT, seed=5, rooms=(1, 3), descriptions=160)  # The `small` recipe's houses.
        (corpus,) = load_corpora(SynFormerRecipe(steps=1, data=(Data(directory),)))
        for scene in corpus.texts["train", "ground"]:
            descriptions = [
                description
                for task in ("ground", "question", "caption")
                for description in corpus.texts["train", task][scene]
            ]
            selected = [
                msgspec.structs.replace(description, id="", split=None, style=None)
                for style, max_count in _TEXT_COUNTS.items()
                for description in [text for text in descriptions if text.style == style][:max_count]
            ]
            site = corpus.site(scene, 0)
            houses[scene] = _House(msgspec.Raw(encode_boxes(BoxFile(site.boxes, site.rooms), scene, 4)), selected)
    write_file(REPLAY_PATH, lzma.compress(msgspec.json.encode(houses)), overwrite=True)


if __name__ == "__main__":
    _write_replay_data()
