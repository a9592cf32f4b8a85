"""From sightings in many frames to objects.

Two sightings are of one object when, over the surface that both their frames see, their masks agree. Comparing
only that shared surface joins partial views, and keeps a chair apart from the table that it touches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deixis.engine.objects.clumps import main_body
from deixis.engine.objects.shapes import FLOOR_MARGIN
from deixis.engine.objects.sightings import Sighting
from deixis.engine.objects.vocabulary import size_fit
from deixis.engine.scene import Box, Frame
from deixis.engine.scene.box import MASK_VOXEL
from deixis.engine.scene.geometry import distinct, lookup, unit, unpack
from deixis.engine.scene.visibility import behind_surface

_AGREEMENT = 0.5
_MIN_EVIDENCE = 0.12
_SAMPLES = 150
_MIN_VOXELS = 12
_PEER = 0.6


@dataclass(frozen=True)
class Proposal:
    """A box, and the detector's score for each name in the vocabulary (None if only its shape gave it away)."""

    box: Box
    votes: np.ndarray | None = None
    bias: np.ndarray | float = 0.0
    """Added to each name's logit."""


class _Witness:
    """A searched frame, which can say whether it sees a point and which of its masks hold it."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._depth = frame, frame.read_depth()

    def look(self, points: np.ndarray, masks: np.ndarray, carving: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """(n,) whether each point is visible, and (masks, n) whether it is visible within each mask.

        When `carving`, so is a point that the frame sees through, or has no depth for.
        """
        gap, where = behind_surface(self._frame, self._depth, points)
        visible = ~(gap >= 1) if carving else np.abs(gap) < 1
        columns, rows = (np.where(visible[:, None], where, 0) * masks.shape[:0:-1]).astype(np.intp).T
        return visible, masks[:, rows, columns] & visible & ~(gap < -2)


def merge(frames: Sequence[Frame], sightings: Sequence[Sighting]) -> list[Proposal]:
    """The objects that the sightings are of, surest first."""
    if not sightings:
        return []
    witnesses = [_Witness(frame) for frame in frames]
    frame_of = np.array([sighting.frame for sighting in sightings])
    samples = np.concatenate(
        [unpack(s.voxels[np.linspace(0, len(s.voxels) - 1, _SAMPLES).astype(int)]) * MASK_VOXEL for s in sightings]
    )
    seen = np.zeros((len(sightings), len(frames)))  # The share of sighting a that frame f sees...
    held = np.zeros((len(sightings), len(sightings)))  # ...and that it sees within the mask of b.
    for frame in set(frame_of.tolist()):
        own = np.flatnonzero(frame_of == frame)
        visible, inside = witnesses[frame].look(samples, np.stack([s.mask for s in sightings if s.frame == frame]))
        seen[:, frame] = visible.reshape(-1, _SAMPLES).mean(axis=1)
        held[:, own] = inside.reshape(len(own), -1, _SAMPLES).mean(axis=2).T
    shared = seen[:, frame_of]
    cover = held / np.maximum(shared, 1e-6)
    groups = _agglomerate(np.minimum(cover, cover.T), np.sqrt(shared * shared.T))
    proposals = [_consensus([sightings[at] for at in group], witnesses, seen[group]) for group in groups]
    return _join_sides(sorted(proposals, key=lambda proposal: -proposal.box.score))


def _agglomerate(agreement: np.ndarray, evidence: np.ndarray) -> list[list[int]]:
    """Average linkage, in which a pair counts for as much surface as its two frames share."""
    groups = [[at] for at in range(len(agreement))]
    support, weight = agreement * evidence, evidence.copy()
    linkage = support / (weight + _MIN_EVIDENCE)
    np.fill_diagonal(linkage, 0)
    while linkage.max() > _AGREEMENT:
        a, b = divmod(int(linkage.argmax()), len(linkage))
        groups[a], groups[b] = groups[a] + groups[b], []
        for matrix in (support, weight):
            matrix[a] = matrix[:, a] = matrix[a] + matrix[b]
            matrix[b] = matrix[:, b] = 0
        linkage[a] = linkage[:, a] = support[a] / (weight[a] + _MIN_EVIDENCE)
        linkage[b] = linkage[:, b] = linkage[a, a] = 0
    return [group for group in groups if group]


def _consensus(group: list[Sighting], witnesses: list[_Witness], seen: np.ndarray) -> Proposal:
    """Keep the voxels that most of the frames which saw them put within the object."""
    keys = distinct(np.concatenate([part for sighting in group for part in (sighting.voxels, sighting.guessed)]))
    points = unpack(keys) * MASK_VOXEL
    looks, votes, best = np.zeros(len(keys)), np.zeros(len(keys)), []
    for frame in {sighting.frame for sighting in group}:
        own = [sighting for sighting in group if sighting.frame == frame]
        visible, inside = witnesses[frame].look(points, np.stack([sighting.mask for sighting in own]), carving=True)
        looks += visible
        votes += inside.any(axis=0)
        best.append(np.max([sighting.scores for sighting in own], axis=0))
    # A guess at depth needs a second frame to bear it out, if the object was seen in more than a couple.
    measured = lookup(distinct(np.concatenate([sighting.voxels for sighting in group])), keys) >= 0
    kept = votes >= np.where(measured, np.maximum(0.5 * looks, 1), np.maximum(0.75 * looks, 1 + (len(best) > 2)))
    on_floor = np.abs(points[:, 2]) < FLOOR_MARGIN
    kept &= on_floor if on_floor[kept].sum() > 0.6 * kept.sum() else points[:, 2] > FLOOR_MARGIN / 2
    kept |= not kept.any()
    mask = points[kept][main_body(keys[kept])]
    # Sure of an object: it was detected strongly, more than once, and in most of the frames that had the chance.
    strengths = np.sort(np.max(best, axis=1))[::-1]
    chances = max(np.sum(seen.mean(axis=0) > 0.5), len(best))
    score = (1 - np.prod(1 - strengths[:4])) * (len(best) / chances) ** 0.5
    box, names = Box.of_mask(mask, 1), np.mean(best, axis=0)
    # And it is of a size with what the detector took it for, which a scrap of a chair is not.
    score *= np.max(names * np.exp(size_fit(box.size.max()))) / names.max() * min(len(mask) / _MIN_VOXELS, 1)
    return Proposal(replace(box, score=float(score)), names)


def _join_sides(proposals: list[Proposal]) -> list[Proposal]:
    """Join proposals that look alike and fill much the same space: one object, from sides that share no surface.

    A weak proposal within a strong one that looks like it is a scrap of that one, and is dropped.
    """
    kept: list[Proposal] = []
    for proposal in proposals:
        box = proposal.box
        for at, other in enumerate(kept):
            assert box.mask is not None and other.box.mask is not None
            assert proposal.votes is not None and other.votes is not None
            if np.linalg.norm(box.center - other.box.center) > max(box.size.max(), other.box.size.max()):
                continue
            margin = min(0.05, 0.15 * box.size.max())
            within = other.box.contains(box.mask, margin).mean(), box.contains(other.box.mask, margin).mean()
            alike = unit(proposal.votes) @ unit(other.votes)
            similar_size = 0.4 < box.size.max() / other.box.size.max() < 2.5
            if min(within) > 0.75 or (alike > 0.8 and similar_size and max(within) > 0.7):
                # A doubtful proposal that takes in a sure one is a sloppy mask of it, and must not swell it.
                sound = alike > 0.8 and (within[0] > within[1] or box.score > _PEER * other.box.score)
                mask = np.unique(np.concatenate([box.mask, other.box.mask]), axis=0) if sound else other.box.mask
                weights = box.score, other.box.score
                votes = np.average([proposal.votes, other.votes], axis=0, weights=weights)
                kept[at] = Proposal(Box.of_mask(mask, 1 - (1 - other.box.score) * (1 - box.score / 2)), votes)
                break
            if alike > 0.85 and within[0] > 0.9 and box.score < other.box.score / 2:
                break
        else:
            kept.append(proposal)
    return sorted(kept, key=lambda proposal: -proposal.box.score)
