"""From a batch to a fused token for each word piece and each object."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine.synformer3d import geometry
from deixis.engine.synformer3d.batch import MATCH_FEATURES, Batch
from deixis.engine.synformer3d.config import Config
from deixis.engine.synformer3d.layers import HIDDEN, Layer, any_shape, mlp
from deixis.engine.synformer3d.pointnet import PointNet
from deixis.engine.synformer3d.text import Bert, padding
from deixis.engine.synformer3d.things import TRAITS

EDGES = 32
_MATCHES = MATCH_FEATURES + 1
"""The last is with the name that the object's points suggest."""


class Fused(NamedTuple):
    words: Tensor
    objects: Tensor
    match: Tensor
    shapes: Tensor
    """(objects with points, lexicon): the name that each seems to have."""
    edges: Tensor
    """(batch, objects, objects, EDGES), if the model has them."""


class Encoder(nn.Module):
    def __init__(self, config: Config, text_folder: Path, lexicon: int) -> None:
        super().__init__()
        self.config, width = config, config.width

        def layers(count: int, edges: int = 0, gated: bool = False) -> nn.ModuleList:
            sizes = width, config.heads, config.hidden, config.dropout, config.norm_first
            return nn.ModuleList(Layer(*sizes, edges, gated) for _ in range(count))

        self.bert = Bert(text_folder, config.text_layers, config.dropout * config.tune_text)
        self.bert.requires_grad_(config.tune_text)
        self.from_text = nn.Sequential(nn.Linear(2 * self.bert.width, width), nn.LayerNorm(width))
        self.text_layers = layers(config.extra_text_layers)
        self.nearness = nn.Parameter(-torch.linspace(0, 0.6, config.heads)[:, None] * torch.arange(-8, 9).abs())
        """How each head likes words so many pieces before and after."""

        self.pointnet, self.shape_name = PointNet(config.stages, width), mlp(2 * width + TRAITS, 2 * width, lexicon)
        self.from_name = nn.Linear(lexicon, width)
        self.from_kind, self.from_traits = (
            nn.Linear(lexicon, width),
            mlp(TRAITS + geometry.VIEWER_FEATURES, width, width),
        )
        self.masked, self.pointed = nn.Parameter(torch.randn(width) / 2), nn.Parameter(torch.randn(width) / 2)
        self.object_norm = nn.LayerNorm(width)
        self.spatial_layers = layers(
            config.spatial_layers, geometry.ABSOLUTE_FEATURES if config.absolute else EDGES, gated=config.absolute
        )
        if config.absolute:
            self.locations = nn.ModuleList(nn.Sequential(nn.Linear(6, width), nn.LayerNorm(width)) for _ in range(2))
        if config.geometry or not config.absolute:
            self.from_pairs = nn.Sequential(nn.Linear(geometry.PAIR_FEATURES, EDGES), nn.SiLU())
            nn.init.normal_(self.from_pairs[0].weight, std=0.35)  # type: ignore[arg-type]
        if config.matching:
            self.from_match = nn.Linear(_MATCHES, 2 * width)
            self.liking = nn.Parameter(torch.zeros(2, config.heads, _MATCHES))
            """How much each head of a word looks to the objects that it names, and of an object to such words."""
            self.liking.data[:, ::2, [1, 4, 5, 10]] = 0.4

        self.types = nn.Parameter(torch.randn(2, width) / 50)
        self.fusion_layers = layers(config.fusion_layers, EDGES * config.geometry)
        self.norm = nn.LayerNorm(width)

    def forward(self, batch: Batch, masked: Tensor | None = None, pointed: Tensor | None = None) -> Fused:
        """`masked` objects keep only their places. Given one `pointed` object for each text, the text is a caption
        being written about it: no word sees a later one, and no object sees any.
        """
        config, count = self.config, batch.pieces.shape[1]
        steps = torch.arange(count, device=batch.pieces.device)
        between_words = padding(batch.pieces > 0) + HIDDEN * ((steps > steps[:, None]) & (pointed is not None))
        words = self.from_text(torch.cat(self.bert(batch.pieces, between_words), dim=-1))
        between_words = between_words + self.nearness[:, (steps - steps[:, None]).clamp(-8, 8) + 8]
        for layer in self.text_layers:
            words = layer(words, between_words)

        edges = self.from_pairs(geometry.pair_features(batch)) if hasattr(self, "from_pairs") else None
        objects, shapes, named = self._objects(batch, masked)
        match = torch.cat([batch.match, (batch.words @ named.mT).relu().pow(3)[..., None].float()], dim=-1)
        match = match * (pointed is None) * (1 if masked is None else ~masked[:, None, :, None])
        between_objects = padding(batch.present)
        places = [place(batch.bounds) for place in self.locations] if config.absolute else []
        pairs = geometry.absolute_features(batch) if config.absolute else edges
        for layer in self.spatial_layers:
            objects = layer(objects + places[0] if places else objects, between_objects, pairs)

        if pointed is not None:
            objects = objects + pointed[..., None] * self.pointed
            words = words + (objects * pointed[..., None]).sum(dim=1, keepdim=True)
        to_objects = between_objects.expand(-1, config.heads, count, -1)
        to_words = (padding(batch.pieces > 0) + HIDDEN * (pointed is not None)).expand_as(to_objects.mT)
        if config.matching:
            liking = (4 * match @ self.liking.flatten(0, 1).T).permute(0, 3, 1, 2).chunk(2, dim=1)
            to_objects, to_words = to_objects + liking[0], to_words + liking[1].mT
            best = (match * batch.present[:, None, :, None]).detach()
            words = words + self.from_match(best.amax(dim=2)).chunk(2, dim=-1)[0]
            objects = objects + self.from_match(best.amax(dim=1)).chunk(2, dim=-1)[1]
        lower = torch.cat([to_words, between_objects.expand(*to_words.shape[:3], -1)], dim=-1)
        bias = torch.cat([torch.cat([between_words, to_objects], dim=-1), lower], dim=-2)

        x = torch.cat([words, objects], dim=1)
        again = torch.cat([self.types[0].expand_as(words), self.types[1] + (places[1] if places else 0 * objects)], 1)
        for layer in self.fusion_layers:
            x = layer(x + again, bias, edges)
        x = self.norm(x)
        return Fused(x[:, :count], x[:, count:], match, shapes, x[:0] if edges is None else edges)

    def _objects(self, batch: Batch, masked: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The objects' tokens; the names that it makes out for those with points; and those names by object."""
        traits = self.from_traits(torch.cat([batch.traits, geometry.viewer_features(batch)], dim=-1))
        what, pointed = self.from_kind(10 * batch.kinds), batch.cloud >= 0
        shapes, named = batch.kinds[0, :0], torch.zeros_like(batch.kinds)
        if len(batch.clouds):
            with any_shape():
                seen = self.pointnet(batch.clouds)[batch.cloud[pointed]]
                shapes = F.normalize(
                    self.shape_name(torch.cat([seen, what[pointed], batch.traits[pointed]], dim=-1)).float()
                )
                added = seen + self.from_name(10 * shapes.detach())
            named[pointed] = shapes.detach()
            what = what.index_put((pointed,), added.to(what.dtype), accumulate=True)
        what = what if masked is None else torch.where(masked[..., None], self.masked, what)
        return self.object_norm((what + traits).float()), shapes, named
