"""Notes on a run whose score is not what it seems: predictions in another form, or from another model."""

from collections.abc import Callable, Sequence

import numpy as np

from deixis.engine.answer import TASKS
from deixis.engine.evaluation.candidates import CasePrediction
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.causes import STRICT_IOU
from deixis.engine.evaluation.run import Prediction, Run
from deixis.engine.hints import METRES
from deixis.engine.scene.box import iou

_MAX_SAMPLE_SIZE = 2000
_MIN_HIT_FRACTION = 0.1


def _convert_corners(minimum: np.ndarray, maximum: np.ndarray) -> np.ndarray:
    return np.hstack([(minimum + maximum) / 2, np.abs(maximum - minimum)])


_BOX_CONVENTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "two corners": lambda boxes: _convert_corners(boxes[:, :3], boxes[:, 3:]),
    "corners in the order x, x, y, y, z, z": lambda boxes: _convert_corners(boxes[:, ::2], boxes[:, 1::2]),
    "minimum corner and size": lambda boxes: _convert_corners(boxes[:, :3], boxes[:, :3] + boxes[:, 3:]),
    "bottom centre and size": lambda boxes: boxes + boxes[:, 5:] * (0, 0, 0.5, 0, 0, 0),
    "centre and half size": lambda boxes: boxes * (1, 1, 1, 2, 2, 2),
    "size and centre": lambda boxes: np.hstack([boxes[:, 3:], np.abs(boxes[:, :3])]),
    "boxes with Y up": lambda boxes: boxes[:, [0, 2, 1, 3, 5, 4]] * (1, -1, 1, 1, 1, 1),
    "boxes with Y and Z exchanged": lambda boxes: boxes[:, [0, 2, 1, 3, 5, 4]],
    "centimetres": lambda boxes: boxes / 100,
    "millimetres": lambda boxes: boxes / 1000,
    "feet": lambda boxes: boxes * METRES["ft"],
    "inches": lambda boxes: boxes * METRES["in"],
}
"""Each converts (n, 6) boxes from that convention to centre and size."""


def check_box_convention(pairs: Sequence[CasePrediction]) -> list[str]:
    """Return a note if the predicted boxes hit far more targets under another convention, or overlap none."""
    pairs = [(case, prediction) for case, prediction in pairs if case.boxes and prediction.boxes]
    sample = pairs[:: len(pairs) // _MAX_SAMPLE_SIZE + 1]
    rows = [(prediction.boxes[0].bounds, target) for case, prediction in sample for target in case.boxes or ()]
    if not rows or all(prediction.has_true_boxes for _, prediction in sample):
        return []
    predicted, targets = np.swapaxes(np.array(rows, float), 0, 1)
    overlaps = iou(predicted, targets)
    hit_fraction = np.sum(overlaps >= STRICT_IOU) / len(sample)
    hit_fractions = {
        name: np.sum(iou(convert(predicted), targets) >= STRICT_IOU) / len(sample)
        for name, convert in _BOX_CONVENTIONS.items()
    }
    name = max(hit_fractions, key=hit_fractions.__getitem__)
    if hit_fractions[name] >= _MIN_HIT_FRACTION and hit_fractions[name] > 2 * hit_fraction:
        return [
            f"The boxes look like {name}, not centre and size in the scene's coordinates: read that way, "
            f"{hit_fractions[name]:.0%} would hit a target, instead of {hit_fraction:.0%}. They are scored as given."
        ]
    if len(sample) >= 20 and not overlaps.any():
        return ["No predicted box overlaps its target. Check that the run and the data set use the same coordinates."]
    return []


def check_box_count(pairs: Sequence[CasePrediction]) -> list[str]:
    """Return a note if predictions for a single target have several boxes or ids."""
    count = sum(
        len(prediction.boxes or prediction.objects or ()) > 1 for case, prediction in pairs if case.protocol != "multi"
    )
    return [f"Predictions with several boxes for one target, of which the first is scored: {count:,}."] if count else []


def check_answer_form(cases: Sequence[Case], predictions: Sequence[Prediction | None]) -> list[str]:
    """Return a note if ScanQA answers fail exact match only by letter case, outer whitespace or a final period."""

    def normalize(answer: str) -> str:
        return answer.strip().rstrip(".").lower()

    near_miss_count = sum(
        prediction.answers[0] not in case.answers and normalize(prediction.answers[0]) in map(normalize, case.answers)
        for case, prediction in zip(cases, predictions, strict=True)
        if case.protocol == "scanqa" and prediction and prediction.answers
    )
    if not near_miss_count:
        return []
    return [
        "Answers that differ from an accepted one only in capitals, spaces or a final period, which ScanQA's exact "
        f"match counts as wrong: {near_miss_count:,}."
    ]


def check_object_limit(run: Run, cases: Sequence[Case]) -> list[str]:
    """Return a note if `auto` grounded texts with the rules because their scenes exceed SynFormer3D's limit."""
    if not run.header or run.header.model != "auto":
        return []
    from deixis.engine.synformer3d.view import MAX_OBJECTS  # It imports scipy, which would slow the window's start.

    counts = {scene: len(entry.candidates) for scene, entry in run.evidence.items()}
    scenes = [
        case.scene for case in cases if TASKS[case.protocol] == "ground" and counts.get(case.scene, 0) > MAX_OBJECTS
    ]
    if not scenes:
        return []
    return [
        f"{scenes[0]} has {counts[scenes[0]]:,} objects, and SynFormer3D's limit is {MAX_OBJECTS:,}. "
        f"Cases in such scenes, which the spatial rules answered instead: {len(scenes):,}."
    ]
