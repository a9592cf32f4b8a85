"""Video-3D LLM with one scene before it. Boxes here are in the scene's coordinates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor
from torch.utils._pytree import tree_map_only

from deixis.engine import cache, runtime
from deixis.engine.answer import Answer, Form, Phrase, Task
from deixis.engine.errors import ModelError
from deixis.engine.grounding.choice import runners_up
from deixis.engine.grounding.parsing import nouns_in, parse
from deixis.engine.grounding.spatial import worded
from deixis.engine.objects.vocabulary import plain
from deixis.engine.progress import Report
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.geometry import lookup, neighbourhood, sum_by_key, voxel_keys
from deixis.engine.scene.graph import Viewpoint
from deixis.engine.synformer3d.things import Setting
from deixis.engine.synformer3d.view import MAX_OBJECTS
from deixis.engine.video3d import coordinates
from deixis.engine.video3d.decoding import selected
from deixis.engine.video3d.footage import Footage, kept_prefix
from deixis.engine.video3d.model import Read, Video3D
from deixis.engine.video3d.objects import Glimpses, Objects, objects_of
from deixis.engine.video3d.prompts import MAX_FRAMES
from deixis.engine.video3d.situation import situated
from deixis.engine.video3d.turns import Turn, turn_of

_REVISION = 1
_BATCH, _PAIRS = 64, 120_000
"""The most texts in one pass, and the most pairs of objects."""
_LONGEST = 128
"""Tokens. The benchmarks' answers and captions are all far shorter."""
_CELL = 0.1
_NO_OBJECT = Box(np.zeros(3), np.full(3, 0.01))


class Watcher:
    @torch.inference_mode()
    def __init__(
        self, model: Video3D, scene: Scene, frames: Sequence[int], boxes: Sequence[Box], report: Report
    ) -> None:
        if not frames:
            raise ModelError(f"Video-3D LLM has no view of {scene.name} to look at.")
        if model.relations and len(boxes) > MAX_OBJECTS:
            raise ModelError(f"The scene has {len(boxes):,} objects; this model's limit is {MAX_OBJECTS:,}.")
        self._model, self._scene, self._boxes, backbone = model, scene, tuple(boxes), model.backbone
        self._origin = coordinates.origin_for(scene, model.config)
        self._footage = footage = Footage(scene, frames[:MAX_FRAMES], backbone, model.config, report)

        def tokens() -> Tensor:
            return model.placed(footage.tokens, self._from_origin(footage.places))

        entry = cache.entry("prefix", _REVISION, scene.key, model.key, model.config, backbone.dtype, footage.frames)
        self._prefix = kept_prefix(entry, tokens, backbone, report)
        self._glimpses = footage.glimpses(boxes or [_NO_OBJECT])
        self._objects, self._setting = self._objects_of(boxes or [_NO_OBJECT], self._glimpses)

    def declines(self, text: str) -> bool:
        return False

    @torch.inference_mode()
    def hear(
        self,
        task: Task,
        texts: Sequence[str],
        poses: Sequence[np.ndarray | None],
        form: Form | None,
        on_words: Callable[[str], None],
    ) -> list[Answer]:
        turns = [self._turn(task, text, pose, form) for text, pose in zip(texts, poses, strict=True)]
        answers: list[Answer] = []
        for some, read in self._reads(turns, self._objects):
            # One copy to the host for the batch, instead of several for each text.
            outputs = read._replace(scores=read.scores.cpu(), found=tree_map_only(Tensor, Tensor.cpu, read.found))
            found = [self._found(task, texts[at], turns[at], outputs, at - some.start, form == "single") for at in some]
            if task == "ground":
                answers += [worded(one, self._boxes, self._scene) for one in found]
                continue
            # Only the relation layers are taught what a question is about.
            found = found if read.found else [Answer(texts[at], task) for at in some]
            said = self._said(read, on_words)
            answers += [
                replace(one, task=task, answer=own, runners_up=()) for one, own in zip(found, said, strict=True)
            ]
        return answers

    @torch.inference_mode()
    def captions(self, boxes: Sequence[Box], on_words: Callable[[str], None]) -> list[str]:
        """A box need not be one of the scene's objects."""
        known, objects = list(self._boxes or [_NO_OBJECT]), self._objects
        overlaps = iou(aligned(boxes)[:, None], aligned(known))
        pointed, new = overlaps.argmax(axis=1), np.flatnonzero(overlaps.max(axis=1) < 0.95)
        if extra := [boxes[at] for at in new.tolist()]:
            pointed[new] = len(known) + np.arange(len(new))
            seen = zip(self._glimpses, self._footage.glimpses(extra), strict=True)
            objects, _ = self._objects_of(known + extra, Glimpses(*(np.concatenate(pair, axis=1) for pair in seen)))
        turn = turn_of(self._model.backbone, self._model.config, "caption")
        reads = self._reads([turn._replace(pointed=at) for at in pointed.tolist()], objects)
        return [words for _, read in reads for words in self._said(read, on_words)]

    @torch.inference_mode()
    def relevance(self, text: str, points: np.ndarray) -> np.ndarray:
        """For each point, from 0 to 1, how well the patches there match the text. NaN where no chosen frame has one."""
        model, (cells, keys) = self._model, self._cells
        ((_, read),) = self._reads([self._turn("ground", text, None, "single")], self._objects)
        scores = runtime.to_numpy(model.grounding(read.asked, keys)[0])
        low, high = np.quantile(scores, [0.5, 0.998])
        own, around = np.clip((scores - low) / (high - low + 1e-9), 0, 1), neighbourhood(cells)
        # A patch is wider than a cell when it is far away, so a cell without one takes its neighbours' mean.
        near, (counts, sums) = sum_by_key(around.ravel(), np.repeat([np.ones_like(own), own], around.shape[1], axis=1))
        table = np.append(sums / counts, np.nan)
        table[lookup(near, cells)] = own
        return table[lookup(near, voxel_keys(points, _CELL))]

    @cached_property
    def _cells(self) -> tuple[np.ndarray, Tensor]:
        """The cells that hold patches, and what the object head makes of the mean of each one's."""
        footage, model = self._footage, self._model
        places = coordinates.places(footage.maps, round(footage.pooled.shape[1] ** 0.5), "centre")[:, :, 0]
        known = np.isfinite(places).all(axis=-1)
        cells, cell = np.unique(voxel_keys(places[known], _CELL), return_inverse=True)
        features = runtime.to_numpy(footage.pooled[torch.from_numpy(known)])
        rows = torch.from_numpy(np.hstack([features, places[known] - self._origin], dtype=np.float32))
        sums = torch.zeros(len(cells), rows.shape[1]).index_add_(0, torch.from_numpy(cell), rows)
        means = (sums / torch.from_numpy(np.bincount(cell))[:, None]).to(model.backbone.device)
        return cells, model.grounding.keys(model.object_features(means[:, :-3], means[:, -3:]))[:-1]

    def _from_origin(self, points: np.ndarray) -> Tensor:
        return torch.from_numpy((points - self._origin).astype(np.float32)).to(self._model.backbone.device)

    def _objects_of(self, boxes: Sequence[Box], seen: Glimpses) -> tuple[Objects, Setting]:
        objects, setting = objects_of(boxes, self._scene.rooms, seen, aligned(boxes)[:, :3] - self._origin)
        names = [self._model.name_vector(plain(box.label) or "object") * (box.label != "object") for box in boxes]
        return replace(objects, names=torch.stack(names)).to(self._model.backbone.device), setting

    def _turn(self, task: Task, text: str, pose: np.ndarray | None, form: Form | None) -> Turn:
        viewpoint, model = None if pose is None else Viewpoint.of(pose), self._model
        if task == "question" and viewpoint and not (form or model.relations):
            text, form = (told := situated(text, viewpoint, self._boxes)), "scanqa" if told == text else "sqa3d"
        turn = turn_of(model.backbone, model.config, form or ("multi" if task == "ground" else "scanqa"), text)
        return turn._replace(viewer=self._setting.viewer(viewpoint))

    def _reads(self, turns: Sequence[Turn], objects: Objects) -> Iterator[tuple[range, Read]]:
        size = int(np.clip(_PAIRS // len(objects.centres) ** 2, 1, _BATCH)) if self._model.relations else _BATCH
        for start in range(0, len(turns), size):
            some = turns[start : start + size]
            yield range(start, start + len(some)), self._model.read(some, objects, None, self._prefix)

    def _said(self, read: Read, on_words: Callable[[str], None]) -> list[str]:
        said = [""] * len(read.queries)
        for ids in self._model.generate(read, _LONGEST):
            said = [words.strip() for words in self._model.backbone.tokenizer.decode_batch(ids)]
            on_words(said[0][:1].upper() + said[0][1:])
        return [words[:1].upper() + words[1:] + "." * words[-1:].isalnum() for words in said]

    def _found(self, task: Task, text: str, turn: Turn, read: Read, row: int, single: bool) -> Answer:
        if not self._boxes:
            return Answer(text, "ground")
        config, found = self._model.config, read.found
        logits = runtime.to_numpy(found.best[row] if found else read.scores[row] / config.temperature)
        scores, order = softmax(logits), np.argsort(-logits[:-1], kind="stable").tolist()
        if single or (found and found.several[row] <= 0):
            meant = order[: int(single or logits[-1] <= logits[order[0]])]
        elif found or config.loss == "bce":
            scores = expit(runtime.to_numpy(found.among[row]) if found else logits)
            meant = [at for at in order if scores[at] > 0.5]
        else:
            meant = selected(logits.tolist(), 1)
        others = runners_up(order, meant, scores)
        nouns, subject = nouns_in(text), parse(text).subject
        first = (subject.start, subject.end) if task == "ground" else (0, 0)  # A question may not name its answer.
        phrases = [Phrase(*first, boxes := self._scored(meant, scores))]
        for start, end in nouns if found else ():
            words = turn.words_in(start, end)
            if found and len(words) and (start >= first[1] or end <= first[0]):
                links = softmax(runtime.to_numpy(found.links[row, words[-1]]))
                phrases.append(Phrase(start, end, self._scored([int(links.argmax())] * int(links.max() > 0.2), links)))
        return Answer(text, "ground", None, boxes, self._scored(others, scores), tuple(phrases))

    def _scored(self, positions: Sequence[int], scores: np.ndarray) -> tuple[Box, ...]:
        return tuple(replace(self._boxes[at], score=float(scores[at])) for at in positions)
