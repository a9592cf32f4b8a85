"""What the model is trained to do: the six pre-training tasks, the three downstream ones, and adaptation."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine.synformer3d.batch import Batch, Tensors
from deixis.engine.synformer3d.config import Weights
from deixis.engine.synformer3d.encoder import Fused
from deixis.engine.synformer3d.geometry import turned
from deixis.engine.synformer3d.layers import any_shape
from deixis.engine.synformer3d.model import SynFormer3D

Kind = Literal["pretrain", "ground", "question", "caption"]
Losses = dict[str, Tensor]

_MASKED_WORDS, _MASKED_OBJECTS = 0.15, 0.1
_BASIC = ("mlm", "mom", "ssm")


@dataclass(frozen=True)
class Labels(Tensors):
    """What is right for a batch. A -1 is not known, and is left out of its loss."""

    targets: Tensor
    """(batch, objects): 1 for those meant."""
    fitting: Tensor
    """(batch, objects): how good an answer each would be."""
    count: Tensor
    """(batch,): 0, 1, or 2 for many."""
    links: Tensor
    """(batch, pieces, objects)."""
    roles: Tensor
    """(batch, pieces, 2): whether a piece is in a noun phrase, and in the one for what is meant."""
    names: Tensor
    """(names, lexicon): vectors of the true labels."""
    name: Tensor
    """(batch, objects): positions among them."""
    relations: Tensor
    """(batch, objects, objects, relations)."""
    answers: Tensor
    """(batch, answers)."""
    level: Tensor
    """(batch,): 0 for an object's text, 1 for a room's, 2 for a house's."""
    matched: Tensor
    """(batch,): whether the text is about this scene at all."""


class Lesson(NamedTuple):
    kind: Kind
    batch: Batch
    labels: Labels
    synthetic: Lesson | None = None
    """If this lesson is of real data, one for the discriminators to tell it from."""
    replay: Lesson | None = None
    """Synthetic texts that are trained on in the same step, to prevent forgetting."""
    existence_only: bool = False
    """Whether the count head learns only that a target exists, and not whether there are one or several."""

    def to(self, device: torch.device) -> Lesson:
        synthetic, replay = (lesson and lesson.to(device) for lesson in (self.synthetic, self.replay))
        return Lesson(self.kind, self.batch.to(device), self.labels.to(device), synthetic, replay, self.existence_only)


class Objective(nn.Module):
    def __init__(self, model: SynFormer3D, weights: Weights) -> None:
        super().__init__()
        self.model, self.weights = model, weights
        self._word_of = torch.full((model.tokenizer.get_vocab_size(),), -1)
        self._word_of[model.word_list] = torch.arange(len(model.word_list))

    def forward(self, lesson: Lesson) -> Losses:
        """Each term, their weighted sum as `loss`, and for two of the tasks the `accuracy`."""
        losses = self._compute_losses(lesson)
        if lesson.replay:
            losses["replay"] = self._compute_losses(lesson.replay)["loss"]
            size_ratio = len(lesson.replay.batch.pieces) / len(lesson.batch.pieces)
            losses["loss"] = losses["loss"] + size_ratio * losses["replay"]
        return losses

    def _compute_losses(self, lesson: Lesson) -> Losses:
        kind, batch, labels, synthetic, *_ = lesson
        if kind == "pretrain":
            losses, alpha = self._pretrain(batch, labels), self.weights.alpha
            shares = {name: alpha if name in _BASIC else 1 if name == "shape" else 1 - alpha for name in losses}
            return losses | {"loss": torch.stack([shares[name] * losses[name] for name in losses]).sum()}
        fused = self._fused(lesson)
        losses = self._caption(fused, batch) if kind == "caption" else self._find(fused, lesson)
        losses |= _shape(fused, batch, labels)
        total = torch.stack([value for name, value in losses.items() if name != "accuracy"]).sum()
        if synthetic:
            losses["adaptation"] = self._adapt(fused, lesson, 1) + self._adapt(self._fused(synthetic), synthetic, 0)
            total = self.weights.beta * total + (1 - self.weights.beta) * losses["adaptation"]
        return losses | {"loss": total}

    def _fused(self, lesson: Lesson) -> Fused:
        pointed = lesson.labels.targets.clamp(min=0) if lesson.kind == "caption" else None
        return self.model.encoder(lesson.batch, pointed=pointed)

    def _find(self, fused: Fused, lesson: Lesson) -> Losses:
        kind, batch, labels, *_ = lesson
        best, among, count = self.model.targets(fused, batch)
        wanted = labels.fitting / labels.fitting.sum(dim=1, keepdim=True).clamp(min=1e-6)
        many = (labels.count != 1) | (kind == "question")
        losses = {
            "which": -(wanted * best.log_softmax(dim=1)).sum(dim=1).mean(),
            "among": (_bce(among, labels.targets).sum(dim=1) * torch.where(many, 0.4, 0.1)).mean(),
            "phrases": self._aligned(self.model.align(fused), labels.links) / 2,
            "roles": _bce(self.model.role(fused.words), labels.roles).sum() / len(best) / 4,
        }
        if kind == "ground":
            hits = labels.fitting.gather(1, best.argmax(dim=1, keepdim=True))[:, 0] > 0
            accuracy = torch.where(labels.count == 1, hits, count.argmax(dim=1) == labels.count).float().mean()
            if lesson.existence_only:
                count_loss = _bce(count[:, 1:].logsumexp(dim=1) - count[:, 0], (labels.count > 0).float()).mean()
            else:
                count_loss = _cross_entropy(count, labels.count)
            return losses | {"count": count_loss, "accuracy": accuracy}
        chances = self.model.answer_logits(fused, batch, among).log_softmax(dim=1)
        right = chances.masked_fill(labels.answers < 1, -1e4).logsumexp(dim=1)
        accuracy = labels.answers.gather(1, chances.argmax(dim=1, keepdim=True)).float().mean()
        return losses | {"answer": -(right * (labels.answers > 0).any(dim=1)).mean(), "accuracy": accuracy}

    def _caption(self, fused: Fused, batch: Batch) -> Losses:
        following = self._word_of.to(batch.pieces.device)[batch.pieces[:, 1:]]
        written = following >= 0
        return {"caption": 2 * _cross_entropy(self.model.word_logits(fused.words[:, :-1][written]), following[written])}

    def _pretrain(self, batch: Batch, labels: Labels) -> Losses:
        model, device = self.model, batch.pieces.device
        hidden = (torch.rand(batch.pieces.shape, device=device) < _MASKED_WORDS) & batch.words.any(dim=-1)
        masked = (torch.rand(batch.present.shape, device=device) < _MASKED_OBJECTS) & batch.present
        way = torch.rand(batch.pieces.shape, device=device)
        random = model.word_list[torch.randint_like(batch.pieces, len(model.word_list))]
        pieces = torch.where(
            way < 0.8, model.tokenizer.token_to_id("[MASK]") or 0, torch.where(way < 0.9, random, batch.pieces)
        )
        shown = replace(
            batch,
            pieces=torch.where(hidden, pieces, batch.pieces),
            words=batch.words * ~hidden[..., None],
            match=batch.match * ~hidden[..., None, None],
            kinds=batch.kinds * ~masked[..., None],
        )
        fused, asked = model.encoder(shown, masked), hidden & labels.matched[:, None]
        losses = _shape(fused, batch, labels) | {
            "mlm": _cross_entropy(model.word_logits(fused.words[asked]), self._word_of.to(device)[batch.pieces[asked]]),
            "mom": _cross_entropy(model.name(fused.objects[masked]) @ labels.names.T, labels.name[masked]),
            "ssm": _bce(model.agree(fused.words[:, 0])[:, 0], labels.matched.float()).mean(),
        }
        if self.weights.alpha == 1:
            return losses
        count = self.weights.views
        views = [fused, *(model.encoder(turned(shown, view / count), masked) for view in range(1, count))]
        averaged = Fused(*(torch.stack(parts).mean(dim=0) for parts in zip(*views, strict=True)))
        logits, levels = model.align(fused), labels.level.unique()
        relations = _bce(model.relation_logits(fused.objects), labels.relations)
        return losses | {
            "orp": relations.sum() / (labels.relations > 0).sum().clamp(min=1) / 4,
            "mrwa": torch.stack(
                [self._aligned(logits[own], labels.links[own]) for own in labels.level == levels[:, None]]
            ).sum(),
            "vrwa": self._aligned(model.align_views(averaged), labels.links),
        }

    def _adapt(self, fused: Fused, lesson: Lesson, real: int) -> Tensor:
        """The discriminators learn to tell the domain; through the reversal, the encoder learns to hide it."""
        words, objects = _Reversal.apply(fused.words), _Reversal.apply(fused.objects)
        present, meant = lesson.batch.present, lesson.labels.targets > 0
        sentence = _mean(words[:, 1:], lesson.batch.pieces[:, 1:] > 0)
        target = _mean(objects, torch.where(meant.any(dim=1, keepdim=True), meant, present))
        inputs = objects[present], sentence, torch.cat([sentence, target], dim=-1)
        logits = [judge(one) for judge, one in zip(self.model.discriminators, inputs, strict=True)]
        return torch.stack([_bce(one, torch.full_like(one, real)).mean() for one in logits]).sum() / 2

    @staticmethod
    def _aligned(logits: Tensor, links: Tensor) -> Tensor:
        """For each word that names something. As a mean over all pairs, the rare true ones would count for nothing."""
        return _bce(logits, links).sum() / (links > 0).any(dim=-1).sum().clamp(min=8)


class _Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: Tensor) -> Tensor:
        return x.view_as(x)

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return -gradients[0]


def _shape(fused: Fused, batch: Batch, labels: Labels) -> Losses:
    """The object encoder learns to name what it has the points of."""
    if not len(fused.shapes):
        return {}
    with any_shape():
        likeness, name = fused.shapes @ labels.names.T, labels.name[batch.cloud >= 0]
    unlike = (1 - likeness.gather(1, name.clamp(min=0)[:, None])[:, 0].float()) * (name >= 0)
    return {"shape": _cross_entropy(16 * likeness, name) / 2 + unlike.mean()}


def _bce(logits: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits.float(), truth.clamp(min=0).float(), reduction="none") * (
        truth >= 0
    )


def _cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), truth, ignore_index=-1, reduction="sum") / (truth >= 0).sum().clamp(min=1)


def _mean(tokens: Tensor, among: Tensor) -> Tensor:
    return (tokens * among[..., None]).sum(dim=1) / among.sum(dim=1, keepdim=True)
