"""Texts and their objects, as padded tensors."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import torch
from tokenizers import Encoding
from torch import Tensor

from deixis.engine.scene.geometry import unit
from deixis.engine.synformer3d.text import Lexicon
from deixis.engine.synformer3d.things import GUESSES, Things

MATCH_FEATURES = 11
_LONGEST_NAME = 5


class Query(NamedTuple):
    text: str
    encoding: Encoding
    things: Things
    viewer: np.ndarray


class Tensors:
    """For a dataclass of them."""

    def to(self, device: torch.device) -> Self:
        return type(self)(*(getattr(self, one.name).to(device) for one in fields(self)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Batch(Tensors):
    """`Things` explains the fields that have an object for their second axis."""

    pieces: Tensor
    """(batch, pieces); zero is padding."""
    words: Tensor
    """(batch, pieces, lexicon): the vector of the word that each piece is part of."""
    match: Tensor
    """(batch, pieces, objects, MATCH_FEATURES): how like that word is to the object's names."""
    present: Tensor
    bounds: Tensor
    ways: Tensor
    traits: Tensor
    room: Tensor
    kinds: Tensor
    """(batch, objects, lexicon): the mean of its names' vectors."""
    clouds: Tensor
    """(clouds, points, 6), each once, however many texts are about it."""
    cloud: Tensor
    """(batch, objects): the position among them, or -1."""
    viewer: Tensor


def collate(queries: Sequence[Query], lexicon: Lexicon) -> Batch:
    things = [query.things for query in queries]
    names, name_of = _numbered([one.words for one in things])
    words, word_of = _numbered([_words_round_pieces(query) for query in queries])
    parts = [[_singular(word) for word in name.split()] or [""] for name in names]
    whole, heads = lexicon([" ".join(part) for part in parts]), lexicon([part[-1] for part in parts])
    bags = unit(heads + lexicon([part[0] for part in parts]))
    vectors, belief = lexicon(words), padded([one.belief for one in things])

    # Each word is compared with a name, with its last word, and together with either neighbour with its two ends.
    triples, triple_of = np.unique(word_of @ [len(words) ** 2, len(words), 1], return_inverse=True)
    before, own, after = (vectors[part] for part in np.unravel_index(triples, (len(words),) * 3))
    pairs = np.maximum(unit(before + own) @ bags.T, unit(own + after) @ bags.T) * own.any(axis=1, keepdims=True)
    likeness = torch.from_numpy(np.stack([own @ whole.T, own @ heads.T, pairs], axis=-1).astype(np.float32))
    likeness = ((likeness - 0.3) / 0.7).clamp(0, 1)
    table = torch.cat([likeness, likeness.square().square()], dim=-1).flatten(0, 1)
    rows = torch.from_numpy(triple_of.reshape(*word_of.shape[:2], 1) * len(names))

    def met(column: int) -> Tensor:
        return torch.nn.functional.embedding(rows + torch.from_numpy(name_of[:, None, :, column]), table)

    trust = torch.from_numpy(np.sqrt(belief))[:, None, ..., None]
    guessed = (
        met(column) * trust[..., column, :] for column in range(GUESSES) if not column or belief[..., column].any()
    )
    others = [met(GUESSES)[..., 4:], met(GUESSES + 1)[..., :1], met(GUESSES + 2)[..., :1]]
    number = {name: at for at, name in enumerate(names)}
    said = padded([np.array([number.get(name, -1) for name in _names_said(query)]) for query in queries], -1)
    verbatim = torch.from_numpy(said[..., None, None] == name_of[:, None, :, :GUESSES])
    others.append((verbatim * trust[..., 0]).amax(dim=-1, keepdim=True))
    kinds = torch.nn.functional.embedding_bag(
        torch.from_numpy(name_of[..., :GUESSES]).flatten(0, 1),
        torch.from_numpy(whole),
        mode="sum",
        per_sample_weights=torch.from_numpy(belief).flatten(0, 1),
    )
    clouds = {id(cloud): cloud for one in things for cloud in one.points if cloud is not None}
    numbers = {key: at for at, key in enumerate(clouds)}
    arrays = {
        "pieces": padded([np.array(query.encoding.ids) for query in queries]),
        "words": vectors[word_of[..., 1]],
        "present": padded([np.ones(len(one), bool) for one in things]),
        "bounds": padded([one.bounds for one in things], 1),
        **{name: padded([getattr(one, name) for one in things]) for name in ("ways", "traits", "room")},
        "clouds": np.array(list(clouds.values()), np.float32) if clouds else np.zeros((0, 1, 6), np.float32),
        "cloud": padded([np.array([numbers.get(id(cloud), -1) for cloud in one.points]) for one in things], -1),
        "viewer": np.array([query.viewer for query in queries]),
    }
    return Batch(
        match=torch.cat([functools.reduce(torch.maximum, guessed), *others], dim=-1),
        kinds=kinds.unflatten(0, belief.shape[:2]),
        **{name: torch.from_numpy(array) for name, array in arrays.items()},
    )


def padded(arrays: Sequence[np.ndarray], filler: float = 0, ragged: int = 1) -> np.ndarray:
    """Stacked. The first `ragged` axes are rounded up, as each new shape costs a CPU a new kernel."""
    sizes = [*map(max, zip(*(array.shape for array in arrays), strict=True))]
    sizes = [size + -size % (4 if size < 40 else 8) if at < ragged else size for at, size in enumerate(sizes)]
    stack = np.full((len(arrays), *sizes), filler, arrays[0].dtype)
    for at, array in enumerate(arrays):
        stack[at, *map(slice, array.shape)] = array
    return stack


def word_spans(encoding: Encoding) -> list[tuple[int, int]]:
    """For each piece, where its whole word is in the text. The opening and closing marks have empty spans."""
    spans: dict[int | None, tuple[int, int]] = {}
    for word, (start, end) in zip(words := encoding.word_ids, encoding.offsets, strict=True):
        spans[word] = spans.get(word, (start, end))[0], end
    return [spans[word] for word in words]


def _words_round_pieces(query: Query) -> np.ndarray:
    """(pieces, 3): the word before each piece's, its own, and the next."""
    spans = word_spans(query.encoding)
    order = {span: at for at, span in enumerate(dict.fromkeys(spans))}
    words = [_singular(query.text[start:end].lower()) for start, end in order] + [""]
    return np.array([(words[order[span] - 1], words[order[span]], words[order[span] + 1]) for span in spans], object)


def _names_said(query: Query) -> list[str]:
    """For each piece, the longest of the things' names that it is part of, letter for letter; or a space."""
    spans, names = word_spans(query.encoding), set(query.things.words[:, :GUESSES].flat) - {""}
    order, said = list(dict.fromkeys(spans)), {}
    words = [query.text[start:end].lower() for start, end in order]
    for length in range(1, _LONGEST_NAME + 1):
        for at in range(len(words) - length + 1):
            if (name := " ".join(words[at : at + length])) in names:
                said.update(dict.fromkeys(order[at : at + length], name))
    return [said.get(span, " ") for span in spans]


def _numbered(tables: Sequence[np.ndarray]) -> tuple[list[str], np.ndarray]:
    """The distinct strings, of which the first is empty, and the tables as positions among them."""
    numbers = {"": 0}
    rows = [
        np.array([numbers.setdefault(word, len(numbers)) for word in one.flat]).reshape(one.shape) for one in tables
    ]
    return list(numbers), padded(rows)


@functools.lru_cache(50_000)
def _singular(word: str) -> str:
    for ending, stem in (("lves", "lf"), ("ies", "y"), ("ches", "ch"), ("shes", "sh"), ("xes", "x"), ("sses", "ss")):
        if word.endswith(ending):
            return word.removesuffix(ending) + stem
    return word[:-1] if len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "us", "is")) else word
