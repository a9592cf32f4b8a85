"""From a scene to its catalogue: search frames, merge the sightings, look at each object, name it.

Each frame's search and each crop's vector is cached on its own, so a thorough pass builds on a quick one, and work
that was cancelled resumes.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deixis.engine import cache, hub
from deixis.engine.models import Models
from deixis.engine.objects.catalogue import Catalogue
from deixis.engine.objects.crops import Crop, best_crops
from deixis.engine.objects.merging import Proposal, merge
from deixis.engine.objects.naming import for_renderings, kinds_of, most_varied, named, settled, tidied
from deixis.engine.objects.shapes import leftovers
from deixis.engine.objects.sightings import Sighting, lift
from deixis.engine.objects.vocabulary import NAMES, STANDING, USUAL_SIZES
from deixis.engine.objects.walls import Walls
from deixis.engine.progress import Progress, Report
from deixis.engine.scene import Scene
from deixis.engine.scene.geometry import unit
from deixis.engine.scene.parallel import each
from deixis.engine.scene.readers.boxes import BoxFile, decode_boxes, encode_boxes
from deixis.engine.scene.selection import Coverage, Sampling
from deixis.engine.scene.visibility import enough_frames, visibility

_REVISION = 4
"""Raise this when any step gives a different result, so that cached objects are found again."""
_MASKS_REVISION = 1
"""The same for the search of one frame, which is the slowest step."""
MAX_OBJECTS = 150
_MIN_SCORE = 0.04
_SHAPES = 12
_SIGLIP_WIDTH = 768


class Effort(NamedTuple):
    """How hard to look."""

    frames: int
    proposals: int
    second_looks: int
    """How many of the surest objects are looked at from a second side."""


QUICK = Effort(frames=18, proposals=80, second_looks=0)
THOROUGH = Effort(frames=48, proposals=160, second_looks=70)


def stored_catalogue(scene: Scene, effort: Effort) -> Catalogue | None:
    """What `find_objects` found before, if the cache still has it."""
    stored = cache.load(_entry(scene, effort))
    if stored is None:
        return None
    boxes = decode_boxes(stored["boxes"].tobytes()).boxes
    masks = np.split(stored["masks"], stored["mask_ends"])
    with_masks = tuple(replace(box, mask=mask) for box, mask in zip(boxes, masks, strict=False))
    return Catalogue(with_masks, stored["vectors"], stored["kinds"], blurred=scene.rendered)


def find_objects(scene: Scene, effort: Effort, models: Models, report: Report) -> Catalogue:
    """The objects of a scene that has frames, real or rendered."""
    if catalogue := stored_catalogue(scene, effort):
        return catalogue
    order = Coverage.of(scene, report).select(Sampling(effort.frames)).order
    sightings = _search(scene, order, report)
    report(Progress("Merging objects"))
    proposals = merge([scene.frames[at] for at in order], sightings)
    proposals = most_varied([proposal for proposal in proposals if proposal.box.score > _MIN_SCORE], effort.proposals)
    walls = Walls(scene.points)
    proposals = [replace(proposal, box=walls.trimmed(proposal.box)) for proposal in proposals]
    if effort is not QUICK or len(proposals) < _SHAPES:
        proposals += map(Proposal, leftovers(scene, walls, [proposal.box for proposal in proposals])[:_SHAPES])

    seen = visibility(scene, [proposal.box for proposal in proposals], report, enough_frames(scene, order))
    crops = [best_crops(scene, proposal.box, seen.of(at), count=2) for at, proposal in enumerate(proposals)]
    proposals, crops = [p for p, views in zip(proposals, crops, strict=True) if views], [v for v in crops if v]
    vectors = embed_crops(scene, [views[0] for views in crops], models, "Naming objects", report)
    proposals = for_renderings(proposals, vectors) if scene.rendered else proposals
    surest = list(tidied(list(map(named, proposals, vectors, strict=True))))[: effort.second_looks]
    again = embed_crops(scene, [crops[at][-1] for at in surest], models, "Checking names", report)
    vectors[surest] = unit(vectors[surest] + again)

    found = tidied(list(map(named, proposals, vectors, strict=True)))
    kept = list(found)[:MAX_OBJECTS]
    boxes = tuple(replace(settled(found[at]), id=number) for number, at in enumerate(kept))
    kinds = np.array([kinds_of(proposals[at], vectors[at]) for at in kept]).reshape(-1, len(NAMES))
    masks = [box.mask for box in boxes if box.mask is not None]
    stored = {
        "boxes": np.frombuffer(encode_boxes(BoxFile(boxes)), np.uint8),
        "masks": np.concatenate([np.empty((0, 3)), *masks]),
        "mask_ends": np.cumsum([len(mask) for mask in masks], dtype=int),
        "vectors": vectors[kept],
        "kinds": kinds,
    }
    cache.store(_entry(scene, effort), stored)
    return Catalogue(boxes, vectors[kept], kinds, blurred=scene.rendered)


def embed_crops(scene: Scene, crops: Sequence[Crop], models: Models, label: str, report: Report) -> np.ndarray:
    """SigLIP's vector for each crop."""
    entries = [cache.entry("crop", scene.key, crop, hub.SIGLIP.name) for crop in crops]
    vectors = np.zeros((len(crops), _SIGLIP_WIDTH), np.float32)
    missing = []
    for at, entry in enumerate(entries):
        if stored := cache.load(entry):
            vectors[at] = stored["vector"]
        else:
            missing.append(at)
    if missing:
        siglip = models.siglip(report)
        from deixis.engine.runtime import in_lanes

        def embed(at: int) -> None:
            (vectors[at],) = siglip.embed_pictures([crops[at].read(scene)])
            cache.store(entries[at], {"vector": vectors[at]})

        in_lanes(embed, missing, label, report)
    return vectors


def _search(scene: Scene, order: Sequence[int], report: Report) -> list[Sighting]:
    entries = [cache.entry("masks", scene.key, at, _settings()) for at in order]
    found = [cache.load(entry) for entry in entries]
    if missing := [position for position, stored in enumerate(found) if stored is None]:
        folders = hub.DETECTOR.fetch(report), hub.SEGMENTER.fetch(report)
        report(Progress("Loading the detector"))
        from deixis.engine.objects.detector import Detector
        from deixis.engine.objects.segmenter import Segmenter
        from deixis.engine.runtime import in_lanes

        # Not kept between searches: they take 0.8 GB, and load in a second.
        detector, segmenter = Detector(folders[0]), Segmenter(folders[1])

        def search(position: int) -> None:
            picture = scene.frames[order[position]].read_color()
            boxes, scores = detector.detect(picture)
            masks = np.packbits(segmenter.segment(picture, boxes), axis=2)
            found[position] = stored = {"masks": masks, "scores": scores}
            cache.store(entries[position], stored)

        in_lanes(search, missing, "Finding objects", report)

    def lifted(position: int) -> list[Sighting]:
        stored = found[position]
        assert stored
        masks = np.unpackbits(stored["masks"], axis=2).view(bool)
        return lift(position, scene.frames[order[position]], masks, stored["scores"])

    return [sighting for some in each(lifted, range(len(order)), "Placing objects", report) for sighting in some]


def _settings() -> tuple[object, ...]:
    return _MASKS_REVISION, NAMES, hub.DETECTOR.name, hub.SEGMENTER.name


def _entry(scene: Scene, effort: Effort) -> Path:
    return cache.entry(
        "objects", _REVISION, scene.key, effort, _settings(), USUAL_SIZES, sorted(STANDING), hub.SIGLIP.name
    )
