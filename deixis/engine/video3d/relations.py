"""Our addition for a small backbone, which cannot learn geometry from the 3D encoding on the data that we can afford.

Between two of the language model's layers, a few narrow ones read the request together with the objects and the
geometry of their pairs. They choose objects, and tell the layers above what those seem to be.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.engine.synformer3d import geometry
from deixis.engine.synformer3d.layers import HIDDEN, Layer, mlp
from deixis.engine.synformer3d.things import TRAITS
from deixis.engine.video3d.objects import Objects

_WIDTH, _HEADS, _EDGES, _MATCHES, _COUNTS = 128, 4, 24, 4, 8
_SHAPE, _COLOUR = slice(0, 10), slice(15, 22)
"""Columns of `Objects.traits`."""


class Request(NamedTuple):
    """With a row for each turn. Its first word is the query token."""

    states: Tensor
    vectors: Tensor
    """The words' own embeddings, of unit length."""
    present: Tensor
    pointed: Tensor
    """(turns, objects): ones for what is to be described."""
    viewer: Tensor


class Found(NamedTuple):
    """Logits, with a row for each turn."""

    best: Tensor
    """(turns, objects + 1). The last is for there being none."""
    among: Tensor
    several: Tensor
    anchor: Tensor
    """Which other object a reply would mention."""
    links: Tensor
    """(turns, words, objects)."""
    meanings: Tensor
    """(turns, words, width): unit vectors, like the objects' names."""
    said: Tensor
    """(turns, 3, width): the chosen object's name and colour, and the anchor's name."""
    hint: Tensor
    """(turns, width), for the next layer."""


class Relations(nn.Module):
    def __init__(self, width: int, patch_width: int, layers: int) -> None:
        super().__init__()
        self.usual, self.spread = nn.Parameter(torch.zeros(patch_width)), nn.Parameter(torch.zeros(patch_width))
        """The mean of objects' features, and the log of their deviation."""
        self.from_looks = nn.Sequential(nn.Dropout(0.4), nn.Linear(patch_width, 512))
        self.from_measures = mlp(17, 128, 512)
        self.to_words = nn.Sequential(nn.GELU(), nn.LayerNorm(512), nn.Dropout(0.15), nn.Linear(512, 2 * width))
        self.meaning = nn.Linear(width, width)
        self.from_word = nn.Sequential(nn.Linear(2 * width, _WIDTH), nn.LayerNorm(_WIDTH))
        self.from_names, self.object_norm = nn.Linear(2 * width, _WIDTH), nn.LayerNorm(_WIDTH)
        self.from_traits = mlp(TRAITS + geometry.VIEWER_FEATURES + 1, _WIDTH, _WIDTH)
        self.from_pairs = nn.Sequential(nn.Linear(geometry.PAIR_FEATURES, _EDGES), nn.SiLU())
        self.from_match = nn.Linear(_MATCHES, 2 * _WIDTH)
        self.liking = nn.Parameter(torch.zeros(2, _HEADS, _MATCHES))
        self.nearness = nn.Parameter(-torch.linspace(0, 0.6, _HEADS)[:, None] * torch.arange(-8, 9).abs())
        self.word_layer = Layer(_WIDTH, _HEADS, 3 * _WIDTH, 0, True)
        self.layers = nn.ModuleList(Layer(_WIDTH, _HEADS, 3 * _WIDTH, 0, True, _EDGES) for _ in range(layers))
        self.norm, self.link = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.place = nn.Linear(_WIDTH, _EDGES + 1)
        self.of_object, self.of_request = mlp(_WIDTH, _WIDTH, 3), mlp(_WIDTH, _WIDTH, 2)
        self.to_hint, self.gates = nn.Linear(2 * _WIDTH + _COUNTS + 1 + width, width), nn.Linear(width, 3)
        nn.init.normal_(self.from_pairs[0].weight, std=0.35)  # type: ignore[arg-type]
        self.liking.data[:, ::2, 2] = 1.2
        self.of_object[-1].bias.data[1] = -3  # type: ignore[operator]
        for silent in (self.meaning, self.place, self.to_hint, self.gates):
            silent.weight.data.zero_()
            silent.bias.data.zero_()

    def calibrate(self, looks: Tensor) -> None:
        """From some objects' features, before training."""
        self.usual.data, self.spread.data = looks.mean(dim=0), (looks.std(dim=0, correction=0) + 1e-3).log()

    def recognise(self, looks: Tensor, traits: Tensor) -> Tensor:
        """(objects, 2, width): each one's name and colour, as unit vectors among the backbone's word embeddings."""
        seen = (looks - self.usual) / self.spread.exp() * looks.any(dim=1, keepdim=True)
        shape = traits[:, _SHAPE] + 0.08 * self.training * torch.randn_like(traits[:, _SHAPE])
        hidden = self.from_looks(seen) + self.from_measures(torch.cat([shape, traits[:, _COLOUR]], dim=1))
        return F.normalize(self.to_words(hidden).unflatten(1, (2, -1)), dim=-1)

    def forward(self, request: Request, objects: Objects) -> Found:
        with torch.no_grad():  # Only naming trains them, or they would learn the training rooms by heart.
            names = self.recognise(objects.looks, objects.traits)
        # A label helps to choose among objects. Given to the layers above, which never met one, it makes them babble.
        called = F.normalize(names[:, 0] + objects.names, dim=-1)
        meanings, count = F.normalize(request.vectors + self.meaning(request.states) / 64, dim=-1), len(names)
        match = torch.stack([meanings.detach() @ called.T, request.vectors @ names[:, 1].T], dim=-1).relu()
        match = match * request.present[..., None, None]
        match = torch.cat([match, match.square() / (match.amax(dim=2, keepdim=True) + 0.1)], dim=-1)

        viewers, viewer_of = request.viewer.unique(dim=0, return_inverse=True)
        parts = objects.bounds, objects.ways, objects.traits, objects.room, called
        placed = geometry.Placed._make([*(part.expand(len(viewers), *part.shape) for part in parts), viewers])
        edges = self.from_pairs(geometry.pair_features(placed))[viewer_of]
        traits = torch.cat([placed.traits, geometry.viewer_features(placed)], dim=-1)[viewer_of]
        things = self.from_traits(torch.cat([traits, 4 * request.pointed[..., None]], dim=-1))
        things = self.object_norm(things + self.from_names(10 * names.flatten(1)))
        things = things + self.from_match(2 * match.amax(dim=1)).chunk(2, dim=-1)[1]

        steps, absent = torch.arange(match.shape[1], device=match.device), HIDDEN * ~request.present[:, None, None]
        between_words = absent + self.nearness[:, (steps - steps[:, None]).clamp(-8, 8) + 8]
        words = self.from_word(torch.cat([request.states, 20 * request.vectors], dim=-1))
        words = self.word_layer(words + self.from_match(2 * match.amax(dim=2)).chunk(2, dim=-1)[0], between_words)
        to_objects, to_words = (4 * match @ self.liking.flatten(0, 1).T).permute(0, 3, 1, 2).chunk(2, dim=1)
        bias = torch.cat([torch.cat([between_words, to_objects], -1), F.pad(to_words.mT + absent, (0, count))], -2)
        x = torch.cat([words, things], dim=1)
        for layer in self.layers:
            x = layer(x, bias, edges)
        words, things = self.norm(x).split([len(steps), count], dim=1)

        (best, among, anchor), (none, several) = self.of_object(things).unbind(-1), self.of_request(words[:, 0]).T
        links = self.link(words[:, 1:]) @ things.mT / _WIDTH**0.5
        fit = self._fit(words[:, 1:], request.present[:, 1:], links, edges)
        best, among = torch.cat([best + fit, none[:, None]], dim=1), among + fit
        describing, chances = request.pointed.any(dim=1, keepdim=True), best.detach().softmax(dim=1)
        chosen = torch.where(describing, request.pointed, chances[:, :-1])
        said = torch.stack([chosen @ names[:, 0], chosen @ names[:, 1], anchor.softmax(dim=1) @ names[:, 0]], dim=1)
        number = among.detach().sigmoid().sum(dim=1, keepdim=True) - torch.arange(_COUNTS, device=x.device)
        counted = 4 * torch.cat([(1 - number.abs()).relu(), chances[:, -1:]], dim=1) * ~describing
        summary = torch.cat([words[:, 0], (chosen[:, None] @ things)[:, 0], counted, 10 * said[:, 0]], dim=1)
        return Found(best, among, several, anchor, links, meanings[:, 1:], said, self.to_hint(summary) / 8)

    def _fit(self, words: Tensor, present: Tensor, links: Tensor, edges: Tensor) -> Tensor:
        """For each object, how well it stands to whatever each word names, in the way that the word asks."""
        wanted, weight = (self.place(words) / 2).split([_EDGES, 1], dim=-1)
        fits = (wanted @ edges.flatten(1, 2).mT).unflatten(-1, edges.shape[1:3])
        each = (fits + links.log_softmax(dim=-1)[:, :, None]).logsumexp(dim=-1)
        return (each * (2 * weight - 1).sigmoid() * present[..., None]).sum(dim=1)

    def prompted(self, states: Tensor, said: Tensor) -> Tensor:
        """The last layer's (tokens, width) states, drawn towards the words for what was chosen where those are due."""
        gates = self.gates(F.rms_norm(states.float(), states.shape[-1:]) / 8).exp().clamp(max=8)
        return states + (gates[..., None] * said).sum(dim=1).to(states.dtype)
