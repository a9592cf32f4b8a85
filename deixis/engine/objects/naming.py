"""Names for proposals, and the weeding that names allow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from deixis.engine.objects.merging import Proposal
from deixis.engine.objects.vocabulary import NAMES, STANDING, STRUCTURE, USUAL_SIZES, name_vectors, size_fit
from deixis.engine.scene import Box
from deixis.engine.scene.box import MASK_VOXEL

LOGIT_SCALE = 117.0
"""SigLIP's learned factor from a cosine to a logit."""
_VOTE_WEIGHT = 1.5
_TEMPERATURE = 1.5
_FEW = 8
_FLAT = 0.12
_LEGS = 0.7
_SMALL = 0.35
_FLOORING = ("floor", "rug", "doormat", "cable")
_JUNK = 0.09
_SHOW_PICTURES = {"poster", "picture", "television", "monitor", "magazine", "newspaper"}


def kinds_of(proposal: Proposal, vector: np.ndarray) -> np.ndarray:
    """The probability of each name, from the object's looks, its size and what the detector took it for."""
    logits = LOGIT_SCALE * name_vectors() @ vector + 2 * size_fit(proposal.box.size.max()) + proposal.bias
    if proposal.votes is not None:
        logits += _VOTE_WEIGHT * np.log(proposal.votes + 1e-3)
    if proposal.box.corners[:, 2].max() < _FLAT and proposal.box.size.max() > 1.2:
        logits[~np.isin(NAMES, _FLOORING)] = -np.inf  # From above, a floor looks like a table top.
    return scipy.special.softmax(logits / _TEMPERATURE)


def for_renderings(proposals: Sequence[Proposal], vectors: np.ndarray) -> list[Proposal]:
    """Anything drawn from points looks somewhat like a toy or a plastic bag. So the names that the models lean to
    all over this scene count for less, and sizes for more.
    """
    votes = [np.log(one.votes + 1e-3) for one in proposals if one.votes is not None]
    # Among a few objects, what they share may be what they are.
    looks = 0.55 * LOGIT_SCALE * name_vectors() @ vectors.sum(axis=0) / (len(proposals) + _FEW)
    voted = 0.8 * _VOTE_WEIGHT * np.sum(votes, axis=0) / (len(votes) + _FEW)
    return [
        replace(one, bias=3 * size_fit(one.box.size.max()) - looks - voted * (one.votes is not None))
        for one in proposals
    ]


def named(proposal: Proposal, vector: np.ndarray) -> Proposal:
    """The proposal with its likeliest name, and less sure of itself if it looks like nothing in particular."""
    kinds = kinds_of(proposal, vector)
    best = int(kinds.argmax())
    recognised = 1 / (1 + np.exp(-(LOGIT_SCALE * name_vectors()[best] @ vector - 7) / 2))
    score = proposal.box.score**0.7 * (0.3 + 0.7 * recognised) * kinds[best] ** 0.2
    return replace(proposal, box=replace(proposal.box, label=NAMES[best], score=float(score)))


def most_varied(proposals: Sequence[Proposal], count: int) -> list[Proposal]:
    """The surest proposals, except that the only sink goes before the thirtieth chair."""
    met: Counter[int] = Counter()
    worth = []
    for proposal in proposals:
        kind = -1 if proposal.votes is None else int(proposal.votes.argmax())
        worth.append(proposal.box.score / (1 + 0.2 * met[kind]))
        met[kind] += 1
    return [proposals[at] for at in sorted(np.argsort(worth)[::-1][:count])]


def tidied(proposals: Sequence[Proposal]) -> dict[int, Box]:
    """The named proposals' boxes by position, surest first. Non-objects are dropped, and pieces are put together."""
    kept: dict[int, Box] = {}
    best = max((proposal.box.score for proposal in proposals), default=0)
    for at in sorted(range(len(proposals)), key=lambda at: -proposals[at].box.score):
        box = proposals[at].box
        if box.label in STRUCTURE or box.score < _JUNK * best or any(_pictured(box, other) for other in kept.values()):
            continue
        for other, namesake in kept.items():
            if namesake.label == box.label and (whole := _as_one(namesake, box)):
                kept[other] = whole
                break
        else:
            kept[at] = box
    return kept


def _pictured(box: Box, surface: Box) -> bool:
    """Whether this is only a picture of a thing, such as the person on a poster."""
    if surface.label not in _SHOW_PICTURES or box.label in _SHOW_PICTURES or box.mask is None:
        return False
    return bool(box.size.min() < 0.12 and box.volume < surface.volume and surface.contains(box.mask, 0.02).mean() > 0.9)


def _as_one(surer: Box, piece: Box) -> Box | None:
    """One box for two namesakes, if one is within the other or they are the top and bottom of one thing."""
    assert surer.mask is not None and piece.mask is not None
    if surer.contains(piece.mask, margin=0.02 + 0.06 * min(surer.size.max(), 2)).mean() > 0.65:
        return surer
    shift = np.array([0, 0, surer.center[2] - piece.center[2]])
    if not (surer.contains(piece.center + shift, margin=0.05) or piece.contains(surer.center - shift, margin=0.05)):
        return None
    mask = np.unique(np.concatenate([surer.mask, piece.mask]), axis=0)
    whole = Box.of_mask(mask, surer.score, surer.label)
    if whole.size.max() > max(1.35 * USUAL_SIZES[NAMES.index(surer.label)], 1.1 * surer.size.max()):
        return None
    return whole


def settled(box: Box) -> Box:
    """A named box made whole. Masks miss thin legs and whatever a table hides, and a small thing's rim."""
    bottom, top = box.center[2] - box.size[2] / 2, box.center[2] + box.size[2] / 2
    if bottom < (_LEGS if box.label in STANDING else _FLAT):
        bottom = min(bottom, 0)
    footprint = box.size[:2] + MASK_VOXEL / 2 * (box.size.max() < _SMALL)
    return replace(box, center=np.append(box.center[:2], (top + bottom) / 2), size=np.append(footprint, top - bottom))
