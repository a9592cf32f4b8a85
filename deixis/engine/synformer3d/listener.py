"""A trained model, answering texts about one scene. Boxes here are in the scene's coordinates."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax
from tokenizers import Encoding

from deixis.engine.answer import Answer, Phrase, Task
from deixis.engine.errors import DeixisError
from deixis.engine.grounding.choice import runners_up
from deixis.engine.grounding.spatial import worded
from deixis.engine.objects.vocabulary import exact_name, with_article
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.graph import Viewpoint
from deixis.engine.synformer3d.batch import Query, collate, word_spans
from deixis.engine.synformer3d.config import MAX_TOKENS, TokenLimitError
from deixis.engine.synformer3d.model import SynFormer3D
from deixis.engine.synformer3d.view import View

_PAIRS = 60_000
"""Of objects, in one pass of the model. More would no longer fit a CPU's cache."""
_LONGEST_CAPTION = 60
_SURELY_THERE = -1.0
_NONE, _ONE, _MANY = range(3)


class _Heard(NamedTuple):
    """The heads' logits for one text."""

    best: np.ndarray
    among: np.ndarray
    how_many: np.ndarray
    links: np.ndarray
    roles: np.ndarray


class Listener:
    def __init__(self, model: SynFormer3D, view: View) -> None:
        self._model, self._view = model, view
        self._device = model.answer_vectors.device

    def hear(self, task: Task, texts: Sequence[str], poses: Sequence[np.ndarray | None]) -> list[Answer]:
        size = max(_PAIRS // len(self._view.own) ** 2, 1)
        viewpoints = [None if pose is None else Viewpoint.of(pose) for pose in poses]
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        answers: dict[int, Answer] = {}
        for some in (order[start : start + size] for start in range(0, len(texts), size)):
            answers.update(
                zip(some, self._hear(task, [texts[at] for at in some], [viewpoints[at] for at in some]), strict=True)
            )
        return [answers[at] for at in range(len(texts))]

    def captions(self, boxes: Sequence[Box]) -> list[str]:
        return [self._caption(box) for box in boxes]

    @torch.inference_mode()
    def _caption(self, box: Box) -> str:
        """It opens with the object's name, if that is known, and goes on with the likeliest word each time."""
        model, view = self._model, self._view
        overlaps = iou(aligned([view.boxes[at] for at in view.own]), aligned([box])[0])
        if not overlaps.any():
            raise DeixisError("SynFormer3D describes only the scene's objects, and that box is none of them.")
        query = Query("", model.tokenizer.encode(""), view.setting.things, view.setting.viewer(None))
        batch, (first, last) = collate([query], model.lexicon).to(self._device), query.encoding.ids
        pointed, pieces = torch.zeros_like(batch.present, dtype=torch.float), [first]
        pointed[0, overlaps.argmax()] = 1
        if name := view.name_of(int(overlaps.argmax())):
            colour = view.setting.things.words[overlaps.argmax(), -1]
            pieces = model.tokenizer.encode(f"this is {with_article(f'{colour} {name}'.strip())}").ids[:-1]
        while pieces[-1] != last and len(pieces) < _LONGEST_CAPTION:
            blank = {name: getattr(batch, name)[:, [0] * len(pieces)] for name in ("words", "match")}
            so_far = replace(batch, pieces=torch.tensor([pieces], device=self._device), **blank)
            pieces.append(
                model.card.words[int(model.word_logits(model.encoder(so_far, pointed=pointed).words[0, -1]).argmax())]
            )
        sentences = model.tokenizer.decode(pieces).replace(" - ", "-").replace(" ' ", "'").split(". ")
        return ". ".join(sentence[:1].upper() + sentence[1:] for sentence in sentences)

    @torch.inference_mode()
    def _hear(self, task: Task, texts: Sequence[str], viewpoints: Sequence[Viewpoint | None]) -> list[Answer]:
        model, view = self._model, self._view
        things = map(view.hearing, texts)
        encodings = list(map(model.tokenizer.encode, texts))
        if any(encoding.overflowing for encoding in encodings):
            raise TokenLimitError(f"The text has more than {MAX_TOKENS} tokens, which is SynFormer3D's limit.")
        queries = list(map(Query, texts, encodings, things, map(view.setting.viewer, viewpoints), strict=True))
        batch = collate(queries, model.lexicon).to(self._device)
        fused, count = model.encoder(batch), len(view.own)
        best, among, how_many = model.targets(fused, batch)
        heads = best[:, :count], among[:, :count], how_many, model.align(fused)[..., :count], model.role(fused.words)
        heard = map(_Heard, *(head.cpu().numpy() for head in heads), strict=True)
        answers = list(map(self._found, texts, encodings, heard, strict=True))
        if task != "question":
            return [worded(one, view.boxes, view.scene) for one in answers]
        replies = []
        for one, at, thing in zip(
            answers, model.answer_logits(fused, batch, among).argmax(dim=1), best.argmax(dim=1), strict=True
        ):
            words = model.card.answers[at]
            # It points at the right thing more often than it remembers what that is called.
            words = (view.name_of(int(thing)) or words) if exact_name(words) else words
            replies.append(replace(one, task=task, answer=f"{words.capitalize()}.", runners_up=()))
        return replies

    def _found(self, text: str, encoding: Encoding, heard: _Heard) -> Answer:
        subject, anchors = _nouns(encoding, heard.roles)
        best, among, counts = heard.best, heard.among, softmax(heard.how_many)
        there = self._view.surely_has(text)
        if (looks := self._view.looks(text, *subject)) is not None and looks.max() == -np.inf:
            counts, there = np.eye(3)[_NONE], False
        elif looks is not None:
            best, among = best + looks, among + np.minimum(looks - looks.max() + 1, 0)
            # Among proposals, it doubts a blurred thing too readily.
            there = self._view.found and (looks.max() < _SURELY_THERE or counts[_NONE] < 0.9)
        counts[_NONE] *= not there
        counts = np.eye(3)[_NONE] if self._view.surely_lacks(text) else counts
        how_many, exists = counts.argmax(), 1 - counts[_NONE]
        order = np.argsort(-best, kind="stable").tolist()
        scores = expit(among) if how_many == _MANY else softmax(best) * exists
        meant = [at for at in order if at == order[0] or (how_many == _MANY and among[at] > 0)] * int(how_many != _NONE)
        others = runners_up(order, meant, scores)
        phrases = [Phrase(*subject, self._boxes(meant, scores))]
        for span, pieces in anchors.items():
            links = expit(heard.links[pieces].mean(axis=0))
            links[meant] = 0
            linked = [at for at in np.argsort(-links).tolist() if links[at] >= max(min(links.max(), 0.5), 0.1)]
            phrases.append(Phrase(*span, self._boxes(linked, links)))
        return Answer(text, "ground", None, phrases[0].boxes, self._boxes(others, scores), tuple(phrases))

    def _boxes(self, things: Sequence[int], scores: np.ndarray) -> tuple[Box, ...]:
        return tuple(replace(self._view.boxes[self._view.own[at]], score=float(scores[at])) for at in things)


def _nouns(encoding: Encoding, roles: np.ndarray) -> tuple[tuple[int, int], dict[tuple[int, int], list[int]]]:
    """The span that first names what is meant, which is empty if none does; and the others, with their pieces."""
    spans = word_spans(encoding)
    named = [bool(roles[spans.index(span), 0] > 0) and span[1] > 0 for span in spans]  # A word goes by its first piece.
    runs = [list(run) for inside, run in itertools.groupby(range(len(spans)), named.__getitem__) if inside]
    nouns = {(spans[run[0]][0], spans[run[-1]][1]): run for run in runs}
    subjects = [span for span, run in nouns.items() if roles[run, 1].mean() > 0]
    return next(iter(subjects), (0, 0)), {span: run for span, run in nouns.items() if span not in subjects}
