"""Video-3D LLM over either backbone."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine import cache
from deixis.engine.checkpoints import CARD, WEIGHTS, Checkpoint
from deixis.engine.errors import ModelError, is_out_of_memory
from deixis.engine.files import write_atomically, write_file
from deixis.engine.progress import Report
from deixis.engine.synformer3d.layers import any_shape
from deixis.engine.video3d.attention import AttentionContext, Plan, Prefix, get_prefix_length
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.config import Card
from deixis.engine.video3d.generation import generate_tokens
from deixis.engine.video3d.grounding import Grounding
from deixis.engine.video3d.loading import load_backbone
from deixis.engine.video3d.objects import Objects
from deixis.engine.video3d.position import Position
from deixis.engine.video3d.relations import Found, Relations, Request
from deixis.engine.video3d.turns import COORD, Pack, Turn, opening_of, packed

_VIDEO, _COORD, _OBJECT = range(3)
_GAINS = (1.0, 0.2, 0.2)
"""SmolVLM2's visual tokens deviate by about 5 and its words by 0.13, and the 3D encoding by 0.7."""


class Read(NamedTuple):
    """A pass over some turns, as far as the layer that grounding reads."""

    plan: Plan
    states: Tensor
    rows: list[np.ndarray]
    """For each turn, where its tokens are among the states. Those in a kept prefix are negative."""
    queries: np.ndarray
    """The same for each turn's query."""
    request: Request | None
    asked: Tensor
    """(turns, width): the query head's input."""
    keys: Tensor
    scores: Tensor
    """(turns, objects + 1): the paper's cosines."""
    found: Found | None


class Video3D(nn.Module):
    def __init__(self, card: Card, backbone: Backbone, *, adapters: bool = True) -> None:
        """As it is before training, or with whatever of Video-3D LLM's weights came with the backbone.

        Without `adapters`, any that are restored are added into the backbone's own weights, and it cannot be trained.
        """
        super().__init__()
        config, width = card.config, backbone.width
        self.card, self.config, self.backbone, self.key = card, config, backbone, backbone.key
        self._depth = config.ground_layers or None
        mean = backbone.language.embed_tokens.weight.mean(dim=0, dtype=torch.float32)
        self.register_buffer("_mean_word", mean, persistent=False)
        self.markers = nn.Parameter(mean.expand(2, -1).clone())
        self.position, self.grounding = Position(config, width), Grounding(width)
        self.gains = nn.Parameter(torch.tensor(_GAINS if config.gains else (1.0,) * 3), requires_grad=config.gains)
        self.from_patches: nn.Module = nn.Identity()
        pooled_width = width if config.pooling == "tokens" else backbone.patch_width
        if pooled_width != width:
            self.from_patches = nn.Sequential(nn.LayerNorm(pooled_width), nn.Linear(pooled_width, width))
        self.relations = Relations(width, pooled_width, config.relation_layers) if config.relation_layers else None
        if self._depth:
            self.gather = nn.Linear(width, 1, bias=False)
        self.load_state_dict(backbone.heads, strict=False)
        backbone.requires_grad_(not config.lora_rank)
        self._merging = bool(config.lora_rank) and not adapters
        if config.lora_rank and adapters:
            self._adapt()
        for part in (backbone.vision, backbone.projector):
            part.requires_grad_(config.tune_vision)
        self.to(backbone.device)

    @classmethod
    def load(cls, checkpoint: Checkpoint, report: Report, dtype: torch.dtype | None = None) -> Self:
        """Ready to answer."""
        assert isinstance(checkpoint.card, Card)
        model = cls(checkpoint.card, load_backbone(checkpoint.card.config.backbone, report, dtype), adapters=False)
        model.restore(checkpoint)
        return model.eval().requires_grad_(False)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Take the weights that training saved there. The authors' have all come with the backbone."""
        if not ((folder := checkpoint.folder) / CARD).exists():
            if lacking := {"markers", *self.grounding.state_dict(prefix="grounding.")} - set(self.backbone.heads):
                raise ModelError(f"{folder} lacks Video-3D LLM's own weights, such as {min(lacking)}.")
            return
        try:
            weights = load_file(folder / WEIGHTS)
            if self._merging:
                self._merge(weights)
            if weights.keys() != self._trained():
                raise RuntimeError("they are not those of the model that the card describes")
            self.load_state_dict(weights, strict=False)
        except (OSError, KeyError, RuntimeError, SafetensorError) as error:
            if is_out_of_memory(error):
                raise
            raise ModelError(f"The weights in {folder} cannot be loaded ({error}).") from error
        self.key = cache.digest(self.key, checkpoint.digest(), self.config)
        if self.config.tune_vision:
            self.backbone.key = self.key

    def save(self, folder: Path, state: dict[str, Tensor]) -> None:
        """Only what training changes. Half precision would round away most of a change to the backbone itself."""
        dtype = torch.float16 if self.config.lora_rank and not self.config.tune_vision else torch.float32
        write_file(folder / CARD, msgspec.json.format(msgspec.json.encode(self.card)), overwrite=True)
        with write_atomically(folder / WEIGHTS, overwrite=True, named=True) as temporary:
            save_file({name: state[name].to("cpu", dtype).contiguous() for name in self._trained()}, temporary)

    def placed(self, tokens: Tensor, places: Tensor) -> Tensor:
        """(frames, tokens, width) with the 3D encoding added."""
        return tokens + self.gains[_VIDEO] * self.position(places)

    def object_features(self, looks: Tensor, centres: Tensor) -> Tensor:
        encoded = self.position(centres[:, None]) * self.gains[_OBJECT] * self.config.object_position
        return self.from_patches(looks.float()) + encoded

    def word_vectors(self, ids: Sequence[int] | np.ndarray) -> Tensor:
        """The backbone's embeddings without what they all share, of unit length."""
        return F.normalize(self.backbone.embed(ids).detach().float() - self._mean_word, dim=-1)  # type: ignore[operator]

    def name_vector(self, name: str) -> Tensor:
        return F.normalize(self.word_vectors(self.backbone.words(f" {name}").ids).mean(dim=0), dim=0)

    def embedded(self, turns: Sequence[Turn], pack: Pack, objects: Objects) -> Tensor:
        """(tokens, width): all that follows the video."""
        ids = torch.from_numpy(pack.ids).to(self.backbone.device)
        x = torch.where(ids[:, None] < 0, self.markers[ids.clamp(max=-1)], self.backbone.embed(pack.ids.clip(0)))
        pointed = [turns[owner].pointed for owner in pack.owners[-len(ids) :][pack.ids == COORD]]
        encoded = self.gains[_COORD] * self.position(objects.centres[pointed, None])
        return x.index_put((ids == COORD,), encoded.to(x.dtype), accumulate=True).to(self.backbone.dtype)

    def read(self, turns: Sequence[Turn], objects: Objects, video: Tensor | None, prefix: Prefix | None = None) -> Read:
        """`video` is framed tokens. Without it, `prefix` holds the opening and the video already."""
        backbone = self.backbone
        start = [] if video is None else [backbone.embed(opening_of(turns[0])), video]
        kept = get_prefix_length(prefix)
        # In bf16 a CPU compiles kernels for each length.
        pack = packed(turns, kept + sum(map(len, start)), multiple=64 if self.training else 1)
        x = torch.cat([*start, self.embedded(turns, pack, objects)])
        plan = Plan(pack.owners[kept:], x.device, prefix, keep=not torch.is_grad_enabled())
        states, rows = backbone.run(x, plan, last=self._depth), [own - kept for own in pack.rows]
        queries = np.array([own[turn.query] for own, turn in zip(rows, turns, strict=True)])
        with any_shape():
            request = self._request(turns, rows, states, objects) if self._depth else None
            asked = self._gathered(request) if request else backbone.language.norm(states[queries]).float()
            keys = self.grounding.keys(self.object_features(objects.looks, objects.centres))
            found = self.relations(request, objects) if self.relations else None
            return Read(plan, states, rows, queries, request, asked, keys, self.grounding(asked, keys), found)

    def logits(self, read: Read, rows: np.ndarray) -> Tensor:
        """Those of the tokens that follow these rows. The relation layers are heard from each query on."""
        owners = read.plan.owners
        replying = np.arange(len(owners)) >= np.append(read.queries, [len(owners)] * 2)[owners]
        turn_indices = torch.from_numpy(np.where(replying, owners, -1)).to(read.states.device)
        return self._finish(read.states, read.plan, read.found, turn_indices, rows)

    def generate(self, read: Read, most: int) -> Iterator[list[list[int]]]:
        """The ids of all the turns' replies, each time that they grow."""

        def compute_logits(token_ids: Tensor, context: AttentionContext, turn_indices: Tensor) -> Tensor:
            states = self.backbone.run(self.backbone.embed(token_ids), context, last=self._depth)
            return self._finish(states, context, read.found, turn_indices, slice(None))

        return generate_tokens(self.logits(read, read.queries), read.plan, most, self.backbone.stop_id, compute_logits)

    def _finish(
        self, states: Tensor, context: AttentionContext, found: Found | None, turns: Tensor, rows: np.ndarray | slice
    ) -> Tensor:
        """`turns` has the turn that each token is part of the reply to, or -1."""
        backbone = self.backbone
        if found:
            states = states + F.pad(found.hint, (0, 0, 0, 1))[turns].to(states.dtype)
        states = backbone.language.norm((backbone.run(states, context, self._depth) if self._depth else states)[rows])
        if found and self.relations:
            with any_shape():
                states = self.relations.prompted(states, F.pad(found.said, (0, 0, 0, 0, 0, 1))[turns[rows]])
        return backbone.lm_head(states).float()

    def _gathered(self, request: Request) -> Tensor:
        """A few layers cannot carry a sentence to `<ground>`, so the query is a learnt mean of it and the words."""
        weights = self.gather(request.states).masked_fill(~request.present[..., None], -torch.inf).softmax(dim=1)
        return (weights * request.states).sum(dim=1)

    def _request(self, turns: Sequence[Turn], rows: list[np.ndarray], states: Tensor, objects: Objects) -> Request:
        where, ids = np.full((2, len(turns), 1 + max(len(turn.words) for turn in turns)), -1)
        for at, turn in enumerate(turns):
            own = [turn.query, *turn.words]
            where[at, : len(own)], ids[at, : len(own)] = rows[at][own], turn.ids[own]
        pointed = np.equal.outer([turn.pointed for turn in turns], np.arange(len(objects.centres)))
        arrays = where >= 0, pointed.astype(np.float32), np.stack([turn.viewer for turn in turns])
        present, flags, viewers = (torch.from_numpy(array).to(states.device) for array in arrays)
        normed = F.rms_norm(states[where].float(), states.shape[-1:])
        return Request(normed, self.word_vectors(ids.clip(0)), present, flags, viewers)

    def _adapt(self) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        config, language = self.config, self.backbone.language
        lora = LoraConfig(
            r=config.lora_rank,
            lora_alpha=config.lora_alpha,
            lora_dropout=config.lora_dropout,
            target_modules=list(config.lora_targets),
        )
        try:
            inject_adapter_in_model(lora, language)
        except ValueError as error:
            raise ModelError(f"The lora_targets are not layers of {config.backbone}.") from error

    @torch.no_grad()
    def _merge(self, weights: dict[str, Tensor]) -> None:
        """Take the adapters out of the weights. peft, which would do the same, takes three seconds to import."""
        endings = tuple(f".{target}" for target in self.config.lora_targets)
        for name, layer in self.backbone.language.named_modules(prefix="backbone.language"):
            if name.endswith(endings) and isinstance(layer, nn.Linear | nn.Embedding):
                stored = "lora_{}.default.weight" if isinstance(layer, nn.Linear) else "lora_embedding_{}.default"
                down, up = (
                    weights.pop(f"{name}.{stored.format(side)}").to(layer.weight.device).float() for side in "AB"
                )
                change = up @ down * (self.config.lora_alpha / self.config.lora_rank)
                layer.weight += change if isinstance(layer, nn.Linear) else change.T

    def _trained(self) -> set[str]:
        return {name for name, weight in self.named_parameters() if weight.requires_grad}
