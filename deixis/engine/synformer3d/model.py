"""The encoder with its heads, and a checkpoint's folder.

No head has a weight for each word, name or answer. They are compared with fixed vectors, so the lists can grow.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine import hub, runtime
from deixis.engine.checkpoints import CARD, WEIGHTS, Checkpoint
from deixis.engine.errors import ModelError, is_out_of_memory
from deixis.engine.files import write_file
from deixis.engine.progress import Report
from deixis.engine.scene.relations import RELATIONS
from deixis.engine.synformer3d.batch import MATCH_FEATURES, Batch
from deixis.engine.synformer3d.config import Card
from deixis.engine.synformer3d.encoder import EDGES, Encoder, Fused
from deixis.engine.synformer3d.layers import HIDDEN, any_shape, mlp
from deixis.engine.synformer3d.text import Lexicon

_TALLIES = 12
_NOUN_PIECES = 12


class Aligner(nn.Module):
    """Whether each word names each object."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.word, self.object = nn.Linear(width, width), nn.Linear(width, width)
        self.match = nn.Linear(MATCH_FEATURES + 1, 1)
        nn.init.constant_(self.match.bias, -5)
        nn.init.constant_(self.match.weight, 0.25)

    def forward(self, fused: Fused) -> Tensor:
        likeness = self.word(fused.words) @ self.object(fused.objects).mT
        return likeness.float() * fused.words.shape[-1] ** -0.5 + self.match(3 * fused.match)[..., 0]


class SynFormer3D(nn.Module):
    def __init__(self, card: Card, report: Report) -> None:
        super().__init__()
        self.card, width = card, card.config.width
        self.lexicon = Lexicon(hub.MINILM.fetch(report))
        self.encoder = Encoder(card.config, hub.text_model(card.config.text_model, report), self.lexicon.width)
        self.tokenizer = self.encoder.bert.tokenizer
        self.choose, self.count = mlp(width, width, 2), mlp(2 * width, width, 3)
        self.align, self.align_views, self.role = Aligner(width), Aligner(width), nn.Linear(width, 2)
        self.write, self.name = mlp(width, 2 * width, self.encoder.bert.width), mlp(width, width, self.lexicon.width)
        self.agree = mlp(width, width, 1)
        self.relate, self.relation = nn.Linear(width, width), nn.Linear(width // 2, len(RELATIONS))
        self.pool, self.answer = nn.Linear(width, 2), mlp(3 * width + _TALLIES, 2 * width, self.lexicon.width)
        self.discriminators = nn.ModuleList(mlp(inputs, width, 1) for inputs in (width, width, 2 * width))
        if card.config.geometry:
            self.place = mlp(width, width, EDGES)
            nn.init.zeros_(self.place[-1].weight)  # type: ignore[arg-type]
        self.word_list: Tensor
        self.answer_vectors: Tensor
        self.register_buffer("word_list", torch.tensor(card.words, dtype=torch.long), persistent=False)
        self.register_buffer("answer_vectors", torch.zeros(len(card.answers), self.lexicon.width))

    def targets(self, fused: Fused, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Logits: that each object is the one meant; that it is among those meant; that none, one or many are."""
        best, among = self.choose(fused.objects).float().masked_fill(~batch.present[..., None], HIDDEN).unbind(-1)
        if self.card.config.geometry:
            placed = self._placed(fused, batch)
            best, among = best + placed, among + placed
        likeliest = (best.softmax(dim=-1).detach()[..., None] * fused.objects).sum(dim=1)
        return best, among, self.count(torch.cat([fused.words[:, 0], likeliest], dim=-1)).float()

    def _placed(self, fused: Fused, batch: Batch) -> Tensor:
        """For each object, how well it stands to whatever each noun names, in the way that the words round it ask."""
        nouns, at = (
            (self.role(fused.words)[..., 0].float().sigmoid() * (batch.pieces > 0))
            .detach()
            .topk(min(_NOUN_PIECES, batch.pieces.shape[1]))
        )
        rows = torch.arange(len(at), device=at.device)[:, None]
        named = fused._replace(words=fused.words[rows, at], match=fused.match[rows, at])
        anchors = self.align(named).masked_fill(~batch.present[:, None], HIDDEN).log_softmax(dim=-1)
        fits = (self.place(named.words) @ fused.edges.flatten(1, 2).mT).unflatten(-1, fused.edges.shape[1:3])
        return (nouns[..., None] * (fits.float() + anchors[:, :, None]).logsumexp(dim=-1)).sum(dim=1)

    def word_logits(self, tokens: Tensor) -> Tensor:
        """Over the card's `words`."""
        vectors = self.encoder.bert.words[self.word_list].detach()
        with any_shape():
            return (self.write(tokens.float()) @ F.normalize(vectors - vectors.mean(dim=0)).T).float()

    def answer_logits(self, fused: Fused, batch: Batch, among: Tensor) -> Tensor:
        """Over the card's `answers`. The objects that the question is about are pooled, and counted."""
        pooled = []
        for at, (tokens, present) in enumerate(((fused.words, batch.pieces > 0), (fused.objects, batch.present))):
            logits = self.pool(tokens)[..., at].masked_fill(~present, HIDDEN)
            pooled.append((logits.softmax(dim=-1)[..., None] * tokens).sum(dim=1))
        pooled.append((among.softmax(dim=-1).detach()[..., None] * fused.objects).sum(dim=1))
        tally = among.detach().sigmoid().sum(dim=-1, keepdim=True) - torch.arange(_TALLIES, device=among.device)
        vector = self.answer(torch.cat([*pooled, 4 * (-2 * tally.square()).exp()], dim=-1))
        return 2 * (vector @ self.answer_vectors.T).float()

    def relation_logits(self, objects: Tensor) -> Tensor:
        """(batch, subjects, anchors, relations)."""
        subject, anchor = self.relate(objects).chunk(2, dim=-1)
        return self.relation(F.gelu(subject[:, :, None] + anchor[:, None])).float()

    def extend(self, words: Iterable[int], answers: Iterable[str], tasks: Iterable[str]) -> None:
        """Add to the card's lists."""
        card = self.card
        self.card = msgspec.structs.replace(
            card,
            words=tuple(sorted({*card.words, *words})),
            answers=tuple(dict.fromkeys([*card.answers, *answers])),
            tasks=tuple(dict.fromkeys([*card.tasks, *tasks])),
        )
        self.word_list = torch.tensor(self.card.words, dtype=torch.long)
        self.answer_vectors = torch.from_numpy(self.lexicon(self.card.answers))

    def save(self, folder: Path, state: dict[str, Tensor]) -> None:
        """In half precision, and without a text encoder that is as it was downloaded."""
        kept = {name: value for name, value in state.items() if self._is_own(name)}
        halved = {name: (value.half() if value.is_floating_point() else value).cpu() for name, value in kept.items()}
        write_file(folder / CARD, msgspec.json.encode(self.card), overwrite=True)
        write_file(folder / WEIGHTS, save(halved), overwrite=True)

    def restore(self, folder: Path) -> None:
        """Take a checkpoint's weights."""
        try:
            missing, unknown = self.load_state_dict(load_file(folder / WEIGHTS), strict=False)
            if odd := [*unknown, *filter(self._is_own, missing)]:
                raise ValueError(f"{odd[0]} is in only one of the weights and the card")
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise ModelError(f"The weights in {folder} cannot be loaded: {str(error)[:200]}") from error

    @classmethod
    def load(cls, checkpoint: Checkpoint, report: Report) -> Self:
        assert isinstance(checkpoint.card, Card)
        model = cls(checkpoint.card, report)
        model.restore(checkpoint.folder)
        return model.eval().requires_grad_(False).to(runtime.device())

    def _is_own(self, name: str) -> bool:
        return self.card.config.tune_text or not name.startswith("encoder.bert.")
