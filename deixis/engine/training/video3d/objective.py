"""Video-3D LLM's losses, for many samples of one scene."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine import runtime
from deixis.engine.answer import Task
from deixis.engine.synformer3d.batch import Tensors
from deixis.engine.synformer3d.layers import any_shape
from deixis.engine.video3d.grounding import bce, info_nce, with_nothing
from deixis.engine.video3d.model import Read, Video3D
from deixis.engine.video3d.objects import Objects
from deixis.engine.video3d.relations import Found
from deixis.engine.video3d.turns import UNSCORED, Turn

_SHARPNESS = 16


@dataclass(frozen=True)
class Truth(Tensors):
    """With a row for each turn."""

    targets: Tensor
    """(turns, objects) flags."""
    known: Tensor
    """Whether those mean anything."""
    anchors: Tensor
    links: Tensor
    """(turns, words, objects) flags."""
    nouns: Tensor
    """(turns, words): at a noun's last token, the name of what it stands for; elsewhere UNSCORED."""


@dataclass(frozen=True)
class Specimens(Tensors):
    """Objects of several scenes, for learning names from."""

    looks: Tensor
    traits: Tensor
    words: Tensor
    """(objects, 2): each one's name and colour, or UNSCORED."""


@dataclass(frozen=True)
class Lesson:
    task: Task
    turns: list[Turn]
    video: Tensor
    """(frames, tokens, width), or (frames, side, side, 3) pictures if the vision tower learns."""
    weights: Tensor
    """(frames, objects, patches) in that case, which then give the objects their looks."""
    places: Tensor
    objects: Objects
    truth: Truth
    specimens: Specimens

    def to(self, device: torch.device) -> Self:
        return replace(self, **{one.name: getattr(self, one.name).to(device) for one in fields(self)[2:]})


class Objective(nn.Module):
    def __init__(self, model: Video3D, words: list[str]) -> None:
        """`words` are the names and colours that lessons number."""
        super().__init__()
        self.model = model
        self.words: Tensor
        self.register_buffer(
            "words", torch.stack([*map(model.name_vector, words)]) if words else None, persistent=False
        )

    def forward(self, lesson: Lesson) -> dict[str, Tensor]:
        model, config, truth = self.model, self.model.config, lesson.truth
        tokens, objects = self._seen(lesson)
        read = model.read(lesson.turns, objects, model.backbone.framed(model.placed(tokens, lesson.places)))
        if lesson.task == "ground":
            logits = read.scores / config.temperature
            losses = {"grounding": (bce if config.loss == "bce" else info_nce)(logits, truth.targets).mean()}
            measures = {"accuracy": _hits(read.found.best if read.found else logits, truth.targets)}
            measures |= {"cosine hits": _hits(logits, truth.targets)} if read.found else {}
        else:
            losses, measures = self._language(read, lesson)
        if read.found and model.relations:
            with any_shape():
                own = lesson.specimens
                names = _SHARPNESS * model.relations.recognise(own.looks, own.traits) @ self.words.T
                losses |= self._relations(read.found, truth) | {"naming": _named(names, own.words)}
                losses["grounding nouns"] = self._grounded_nouns(read, truth)
                measures["names right"] = (names[:, 0].argmax(dim=1) == own.words[:, 0]).float().mean()
        return {"loss": torch.stack(list(losses.values())).sum(), **losses, **measures}

    def _seen(self, lesson: Lesson) -> tuple[Tensor, Objects]:
        backbone, config = self.model.backbone, self.model.config
        if not config.tune_vision:
            return lesson.video, lesson.objects
        tokens = backbone.tokens(patches := backbone.patches(runtime.normalised(lesson.video)))
        sums = torch.einsum("fop,fpc->oc", lesson.weights, (tokens if config.pooling == "tokens" else patches).float())
        return tokens, replace(lesson.objects, looks=sums / lesson.weights.sum(dim=(0, 2)).clamp(min=1e-6)[:, None])

    def _language(self, read: Read, lesson: Lesson) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Each sample counts the same, however long its answer."""
        scored = [np.flatnonzero(turn.labels[1:] != UNSCORED) for turn in lesson.turns]
        logits = self.model.logits(read, np.concatenate([rows[at] for rows, at in zip(read.rows, scored, strict=True)]))
        wanted = np.concatenate([turn.labels[at + 1] for turn, at in zip(lesson.turns, scored, strict=True)])
        labels, lengths = torch.from_numpy(wanted).to(logits.device), [len(at) for at in scored]
        each = F.cross_entropy(logits, labels, reduction="none").split(lengths)
        right = (logits.argmax(dim=1) == labels).float().split(lengths)
        accuracy = torch.stack([own.min() if lesson.task == "question" else own.mean() for own in right]).mean()
        return {"language": torch.stack([own.mean() for own in each]).mean()}, {"accuracy": accuracy}

    def _grounded_nouns(self, read: Read, truth: Truth) -> Tensor:
        """Each noun is a query too, which teaches the paper's heads several times as much from a sentence."""
        assert read.request
        nouns = truth.nouns != UNSCORED
        logits = self.model.grounding(read.request.states[:, 1:][nouns], read.keys) / self.model.config.temperature
        return info_nce(logits, truth.links[nouns]).sum() / nouns.sum().clamp(min=1)

    def _relations(self, found: Found, truth: Truth) -> dict[str, Tensor]:
        known, targets = truth.known, truth.targets
        counted = F.binary_cross_entropy_with_logits(found.among, targets.float(), reduction="none").sum(dim=1) / 3
        several = F.binary_cross_entropy_with_logits(found.several, (targets.sum(dim=1) > 1).float(), reduction="none")
        return {
            "choice": _spread(found.best, with_nothing(targets) & known[:, None]),
            "count": ((counted + several) * known).sum() / known.sum().clamp(min=1),
            "links": _spread(found.links, truth.links) + _spread(found.anchor, truth.anchors) / 2,
            "nouns": _named(_SHARPNESS * found.meanings @ self.words.T, truth.nouns) / 2,
        }


def _hits(logits: Tensor, targets: Tensor) -> Tensor:
    return with_nothing(targets).gather(1, logits.argmax(dim=1, keepdim=True)).float().mean()


def _spread(logits: Tensor, flags: Tensor) -> Tensor:
    """Cross-entropy with an equal share for each flag, over the rows that have any."""
    shares = flags / flags.sum(dim=-1, keepdim=True).clamp(min=1)
    return -(shares * logits.log_softmax(dim=-1)).sum() / shares.sum().clamp(min=1)


def _named(logits: Tensor, words: Tensor) -> Tensor:
    total = F.cross_entropy(logits.flatten(0, 1), words.flatten(), reduction="sum")
    return total / (words != UNSCORED).sum().clamp(min=1)
