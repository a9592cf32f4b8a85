"""A store's edits of a scene's objects, laid over the published ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from deixis.annotate import records
from deixis.annotate.records import OBJECT, RELATIONS, Key, Stated
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.graph import Relation

_DUPLICATE_IOU = 0.6


def decode_object_edits(scene_records: Mapping[Key, bytes]) -> dict[str, Box | None]:
    """Return the edited boxes by id, in the source's coordinates. None is a deleted object."""
    regions = {name: records.region(value) for (kind, name), value in scene_records.items() if kind == OBJECT}
    return {name.partition("\t")[2]: region.box() if region else None for name, region in regions.items()}


def decode_relations(scene_records: Mapping[Key, bytes]) -> dict[str, list[Stated]]:
    """Return the relations that annotators have stated or denied, by their subjects' ids."""
    items = scene_records.items()
    return {name.partition("\t")[2]: records.stated(value) for (kind, name), value in items if kind == RELATIONS}


def list_relation_overrides(scene_records: Mapping[Key, bytes]) -> list[tuple[Relation, bool]]:
    """Return each stated relation, and whether it holds."""
    return [
        (Relation(subject_id, stated.relation, (stated.anchor,)), stated.holds)
        for subject_id, relations in decode_relations(scene_records).items()
        for stated in relations
    ]


def edit_boxes(boxes: Sequence[Box], edits: Mapping[str, Box | None]) -> tuple[Box, ...]:
    """Return `boxes` with `edits` applied. New objects come last."""
    return tuple(filter(None, ({str(box.id): box for box in boxes} | dict(edits)).values()))


def edit_scene(scene: Scene, scene_records: Mapping[Key, bytes]) -> Scene:
    """Return `scene` with its objects edited, or `scene` itself if none is."""
    edits = decode_object_edits(scene_records)
    edits = {name: box and box.transformed(scene.scene_from_source) for name, box in edits.items()}
    boxes = edit_boxes(scene.objects or (), edits)
    if not edits or not (boxes or scene.objects):
        return scene
    if scene.instances is None or not scene.objects:
        return replace(scene, objects=boxes)
    indices = {str(box.id): index for index, box in enumerate(boxes)}
    new_indices = [indices[str(box.id)] if str(box.id) not in edits else -1 for box in scene.objects]
    return replace(scene, objects=boxes, instances=np.array([*new_indices, -1], np.int16)[scene.instances])


def add_proposals(boxes: Sequence[Box], proposals: Sequence[Box]) -> tuple[Box, ...]:
    """Return `boxes`, then the `proposals` that none of them duplicates."""
    is_duplicate = iou(aligned(proposals)[:, None], aligned(boxes)).max(axis=1, initial=0) > _DUPLICATE_IOU
    return (*boxes, *(box for box, duplicate in zip(proposals, is_duplicate, strict=True) if not duplicate))
