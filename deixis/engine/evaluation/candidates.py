"""What a run selected among: true objects, whose ids must agree with its boxes, or a data set's proposals."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from deixis.engine.answer import TASKS
from deixis.engine.errors import ScanError
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.dataset import MIN_OBJECT_IOU, Dataset, Truth
from deixis.engine.evaluation.run import Prediction, Region
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned, iou

_TOLERANCE = 0.011
"""In metres: boxes that were rounded to two decimals are still equal."""
_MIN_PROPOSAL_FRACTION = 0.9

CasePrediction = tuple[Case, Prediction]


def pair_box_predictions(cases: Sequence[Case], predictions: Sequence[Prediction | None]) -> list[CasePrediction]:
    """Return the predicted cases whose boxes are scored, which is all but questions."""
    return [
        (case, prediction)
        for case, prediction in zip(cases, predictions, strict=True)
        if prediction and TASKS[case.protocol] != "question"
    ]


def resolve_object_ids(pairs: Sequence[CasePrediction], dataset: Dataset | None) -> list[str]:
    """Give boxes to the predictions that have only `objects`, and delete `objects` that contradict `boxes`.

    Afterwards a prediction's `objects`, if it has any, are parallel to its `boxes`. Returns notes for the user.
    """
    contradicted_ids = []
    absent_objects = []
    for case, prediction in pairs:
        if not prediction.objects:
            continue
        truth = dataset.known_truth(case.scene) if dataset else None
        max_count = None if case.protocol == "multi" else 1
        object_ids = prediction.objects[:max_count]
        true_regions = [_find_true_region(object_id, case, truth) for object_id in object_ids]
        if prediction.boxes:
            regions = prediction.boxes[:max_count]
            prediction.has_true_boxes = all(map(_is_same_box, regions, true_regions, strict=False))
            is_consistent = len(regions) == len(object_ids) and all(
                _is_on_object(region, true_region) if true_region else not truth
                for region, true_region in zip(regions, true_regions, strict=True)
            )
            if not is_consistent:
                contradicted_ids.append(case.id)
                prediction.objects = None
            continue
        prediction.boxes = [region for region in true_regions if region]
        prediction.objects = [object_id for object_id, region in zip(object_ids, true_regions, strict=True) if region]
        prediction.boxless_ids = [object_id for object_id in object_ids if object_id not in prediction.objects]
        prediction.has_true_boxes = True
        if truth and prediction.boxless_ids:
            absent_objects.append(f"{case.scene} has no object {prediction.boxless_ids[0]}")

    notes = []
    if contradicted_ids:
        notes.append(
            f"Predictions whose `objects` and `boxes` disagree: {len(contradicted_ids):,}, such as "
            f"{contradicted_ids[0]}. `objects` must be the ids of true objects, so these are scored by their boxes."
        )
    if absent_objects:
        notes.append(
            f"Predictions that name an object that is not in the scene, which counts as wrong: {len(absent_objects):,} "
            f"({absent_objects[0]}). `objects` must be the ids of true objects; for proposals, give `boxes`."
        )
    return notes


def match_proposals(pairs: Sequence[CasePrediction], dataset: Dataset) -> dict[str, Sequence[Box]] | None:
    """Return each scene's proposals if the predicted boxes are among them, and else None.

    An unlabelled box then takes the label and the id of its proposal.
    """
    regions_by_scene = _group_regions(pairs)
    allowed_misses = (1 - _MIN_PROPOSAL_FRACTION) * sum(map(len, regions_by_scene.values()))
    proposals_by_scene = {}
    matches: list[tuple[Region, Box]] = []
    for scene, regions in regions_by_scene.items():
        with suppress(ScanError):
            proposals = proposals_by_scene[scene] = dataset.proposals(scene) or ()
            indices = _find_equal_bounds(regions, aligned(proposals))
            matches += [(region, proposals[i]) for region, i in zip(regions, indices, strict=True) if i is not None]
            allowed_misses -= indices.count(None)
        if allowed_misses < 0:  # Reading the remaining scenes' proposals can be slow.
            return None
    for region, proposal in matches:
        if not region.label:
            region.label = proposal.label
            region.id = proposal.id
    return proposals_by_scene if matches else None


def has_mostly_true_boxes(pairs: Sequence[CasePrediction], dataset: Dataset) -> bool | None:
    """Return whether most predicted boxes equal a true object's, or None if none can be compared."""
    indices = [
        index
        for scene, regions in _group_regions(pairs).items()
        if (truth := dataset.known_truth(scene))
        for index in _find_equal_bounds(regions, truth.bounds)
    ]
    return 2 * indices.count(None) < len(indices) if indices else None


def _group_regions(pairs: Iterable[CasePrediction]) -> dict[str, list[Region]]:
    regions_by_scene = defaultdict(list)
    for case, prediction in pairs:
        regions_by_scene[case.scene].extend(prediction.boxes)
    return regions_by_scene


def _find_equal_bounds(regions: Sequence[Region], bounds: np.ndarray) -> list[int | None]:
    """Return for each of `regions` the index of the row of `bounds` that equals it, if one does."""
    if not (regions and len(bounds)):
        return [None] * len(regions)
    from scipy.spatial import KDTree

    distances, indices = KDTree(bounds).query([region.bounds for region in regions], p=np.inf)
    return [int(index) if distance <= _TOLERANCE else None for distance, index in zip(distances, indices, strict=True)]


def _find_true_region(object_id: str, case: Case, truth: Truth | None) -> Region | None:
    if truth:
        return truth.get_region(object_id)
    if case.boxes and len(case.boxes) == len(case.targets) and object_id in case.targets:
        return Region.around(case.boxes[case.targets.index(object_id)])
    return None


def _is_same_box(region: Region, true_region: Region | None) -> bool:
    if true_region is None or math.dist(region.center, true_region.center) > _TOLERANCE:
        return False
    return region.size == true_region.size or math.dist(region.bounds, true_region.bounds) <= 2 * _TOLERANCE


def _is_on_object(region: Region, true_region: Region) -> bool:
    return _is_same_box(region, true_region) or bool(iou(region.bounds, true_region.bounds) >= MIN_OBJECT_IOU)
