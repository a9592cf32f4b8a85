"""The texts and scenes of one of a recipe's data sets, with an annotator's corrections."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple

import msgspec
import numpy as np

from deixis.annotate.collection import Collection, Filter
from deixis.annotate.importing import family
from deixis.engine import cache
from deixis.engine.errors import ScanError
from deixis.engine.evaluation.splits import TRAIN, VALIDATION
from deixis.engine.scene import Box, Room, Scene
from deixis.engine.scene.description import Description
from deixis.engine.scene.graph import Viewpoint
from deixis.engine.scene.readers import HOUSE_SUFFIX, boxes_beside
from deixis.engine.scene.readers.boxes import BOXES_SUFFIX
from deixis.engine.synformer3d.things import points_of
from deixis.engine.synvl3d import manifest
from deixis.engine.synvl3d.houses.house import read_house
from deixis.engine.training.recipe import Data, Recipe
from deixis.engine.training.splitting import Source, assign_legacy_splits, assign_splits

Texts = dict[str, list[Description]]
"""By scene."""


class Site(NamedTuple):
    """A scene's true objects, with Z up."""

    boxes: tuple[Box, ...]
    rooms: tuple[Room, ...] = ()
    furniture: dict[int | str, str] | None = None
    """In a synthetic house, the model that each object is, by id."""
    points: dict[int | str, np.ndarray | None] | None = None


class BaseCorpus(ABC):
    """Texts grouped for sampling, and the objects of their scenes."""

    def __init__(self, data: Data, file: Path) -> None:
        self.data = data
        self.file = file
        self.texts: dict[tuple[str, str], Texts] = defaultdict(lambda: defaultdict(list))
        """By split and task."""

    @abstractmethod
    def site(self, scene: str, points: int) -> Site: ...

    def count(self, split: str, task: str) -> int:
        return sum(map(len, self.texts.get((split, task), {}).values()))

    def positions(self, boxes: Sequence[Box], texts: Iterable[Description]) -> dict[str, int]:
        """Of the boxes, by id. They must hold every object that the texts name."""
        position = {str(box.id): at for at, box in enumerate(boxes)}
        for text in texts:
            named = (*text.targets, *(one for link in text.phrases for one in link.objects))
            if lacking := [one for one in named if str(one) not in position]:
                raise ScanError(f"{self.file}: {text.id} names object {lacking[0]}, which {text.scene} lacks.")
        return position

    def _add_text(self, text: Description, split: str) -> None:
        task = text.purpose
        if task != "caption" or (text.targets and not text.only_for_pretraining):
            self.texts[split, task][text.scene].append(text)
        if task != "question" and (text.targets or task == "caption"):
            self.texts[split, "pretrain"][text.scene].append(text)


class Corpus(BaseCorpus):
    """`load_corpora` makes these, as a text's split depends on all of a recipe's data sets."""

    def __init__(self, data: Data, legacy_splits: bool) -> None:
        annotations_path = Path(data.annotations) if data.annotations else None
        self._collection = Collection(Path(data.dataset), annotations_path, Path(data.store) if data.store else None)
        self.folder = self._collection.sites.folder
        self._paths = self._collection.sites.paths
        super().__init__(data, self._collection.source or self.folder)
        self.is_generated = (self.folder / manifest.NAME).exists()
        rows = self._collection.select(Filter("kept"))
        descriptions = {int(row): list(self._read_row(int(row), legacy_splits)) for row in rows}
        self.digest = cache.digest(
            msgspec.json.encode(list(chain.from_iterable(descriptions.values()))),
            *map(self._collection.scene_records, sorted(self._collection.reshaped)),
        )
        usable_rows = self._collection.select_usable(rows).rows
        self.descriptions = [description for row in usable_rows for description in descriptions[int(row)]]

    def add_texts(self, splits: Iterable[str]) -> None:
        """Group the descriptions by `splits`, one for each. Those outside training and validation need no scene."""
        descriptions_by_scene = defaultdict(list)
        for description, split in zip(self.descriptions, splits, strict=True):
            if split in (TRAIN, VALIDATION):
                self._add_text(description, split)
                descriptions_by_scene[description.scene].append(description)
        for scene, descriptions in descriptions_by_scene.items():
            if scene not in self._paths:
                raise ScanError(f"{self.file} is about {scene or 'no scene'}, which {self.folder} lacks.")
            if not self.is_generated and self._collection.sites.at_hand(scene):  # Opening every scan would be slow.
                self.positions(self._collection.site(scene).boxes, descriptions)

    def scene(self, name: str) -> Scene:
        """Opened, with its true objects as corrected."""
        return self._collection.open_scene(name)

    def site(self, scene: str, points: int) -> Site:
        """With that many points of each object, if it has a scan."""
        path, site = self._paths[scene], self._collection.site(scene)
        if path.name.lower().endswith(BOXES_SUFFIX):
            return Site(site.boxes, site.rooms)
        if path.suffix.lower() == HOUSE_SUFFIX and boxes_beside(path):
            return Site(site.boxes, site.rooms, {at: piece.model for at, piece in enumerate(read_house(path).pieces)})
        opened = self.scene(scene)
        clouds = points_of(opened, boxes := opened.objects or (), points)
        return Site(boxes, opened.rooms, points={box.id: cloud for box, cloud in zip(boxes, clouds, strict=True)})

    def _read_row(self, row: int, legacy_splits: bool) -> Iterator[Description]:
        """Yield the edited description, unless it is deleted, and its caption if it is ScanRefer's."""
        if (description := self._collection[row]) is None:
            return
        if legacy_splits and self.file.suffix.lower() != ".jsonl":  # Version 1 read no split from other formats.
            description = msgspec.structs.replace(description, split=None)
        claims = tuple(claim for claim in description.claims if claim.relation == "here")
        yield msgspec.structs.replace(description, claims=claims)
        if family(description.id) == "scanrefer":  # Scan2Cap is these same sentences.
            yield msgspec.structs.replace(description, task="caption")


def load_corpora(recipe: Recipe) -> list[Corpus]:
    """Return a corpus for each of the recipe's data sets, with its texts grouped by split."""
    corpora = [Corpus(data, recipe.legacy_splits) for data in recipe.data]
    sources = [Source(corpus.file, corpus.folder, corpus.descriptions) for corpus in corpora]
    splits = map(assign_legacy_splits, sources) if recipe.legacy_splits else assign_splits(sources)
    for corpus, corpus_splits in zip(corpora, splits, strict=True):
        corpus.add_texts(corpus_splits)
    return corpora


def varied_viewpoint(text: Description, rng: Random) -> Viewpoint | None:
    """The window always has one, which a text that says where to stand must overrule."""
    way, yaw = rng.random(), rng.uniform(0, 2 * np.pi)
    if text.viewpoint and (text.claims or way < 0.6):
        return text.viewpoint
    return (
        Viewpoint((rng.uniform(-5, 12), rng.uniform(-5, 12), 1.6), (np.cos(yaw), np.sin(yaw), 0)) if way > 0.8 else None
    )
