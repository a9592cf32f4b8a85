"""Each prediction against its case: its scores and, if it failed, its cause."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deixis.engine.evaluation import causes
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.causes import LOOSE_IOU, STRICT_IOU, SceneContext
from deixis.engine.evaluation.run import Prediction
from deixis.engine.evaluation.text_metrics import cleaned
from deixis.engine.scene.box import iou

THRESHOLDS = LOOSE_IOU, STRICT_IOU
_BATCH_SIZE = 1024


class RunTraits(NamedTuple):
    """The properties of a whole run that decide how each of its predictions is scored."""

    has_true_ids: bool
    """It selects among the true objects, and gives their ids."""
    has_ranked_answers: bool
    locates_captions: bool
    """It gives boxes for its captions. Otherwise the model was given each target."""


class Verdict(NamedTuple):
    scores: dict[str, float]
    """From 0 to 1."""
    value: float
    """The score that decides whether the case failed. NaN for a caption."""
    cause: str = ""


def judge_predictions(
    cases: Sequence[Case],
    predictions: Sequence[Prediction | None],
    contexts: Mapping[str, SceneContext],
    traits: RunTraits,
) -> Iterator[Verdict]:
    """Yield the verdict of each case. `contexts` is keyed by scene."""
    for batch in itertools.batched(zip(cases, predictions, strict=True), _BATCH_SIZE, strict=False):
        for (case, prediction), overlaps in zip(batch, _compute_overlaps(batch), strict=True):
            yield _judge_prediction(case, prediction, overlaps, contexts[case.scene], traits)


def _judge_prediction(
    case: Case, prediction: Prediction | None, overlaps: np.ndarray, context: SceneContext, traits: RunTraits
) -> Verdict:
    """Score `prediction`. None scores 0, even for a case with no target, where an empty prediction is correct."""
    if prediction is None:
        verdict = _judge_prediction(case, Prediction(), overlaps, context, traits)
        cause = causes.NO_PREDICTION if case.boxes is not None or case.answers else causes.NO_TRUTH
        return Verdict(dict.fromkeys(verdict.scores, 0.0), verdict.value * 0, cause)
    if case.protocol in ("scanqa", "sqa3d"):
        return _judge_answer(case, prediction, context, traits)
    if case.protocol == "caption":
        return _judge_caption(case, prediction, overlaps, context, traits)
    return _judge_grounding(case, prediction, overlaps, context, traits)


def _judge_answer(case: Case, prediction: Prediction, context: SceneContext, traits: RunTraits) -> Verdict:
    normalize = cleaned if case.protocol == "sqa3d" else str
    accepted_answers = set(map(normalize, case.answers))
    hits = [normalize(answer) in accepted_answers for answer in prediction.answers[:10]]
    scores = {"em": float(any(hits[:1]))}
    if traits.has_ranked_answers:
        scores["em@10"] = float(any(hits))
    return Verdict(scores, scores["em"], "" if scores["em"] else causes.find_question_cause(case, context))


def _judge_caption(
    case: Case, prediction: Prediction, overlaps: np.ndarray, context: SceneContext, traits: RunTraits
) -> Verdict:
    """Score the caption's box. Its text is scored with the whole corpus, in `Scored.words`."""
    has_text = any(prediction.answers)
    if not traits.locates_captions:  # Video-3D LLM writes an empty caption for a target without a proposal.
        return Verdict({"iou": 1.0}, np.nan, "" if has_text else causes.UNPROPOSED)
    if not case.boxes:
        return Verdict({"iou": 0.0}, np.nan, causes.NO_TRUTH)
    overlap = float(overlaps[:, 0].max(initial=0))
    if overlap < STRICT_IOU:
        return Verdict({"iou": overlap}, np.nan, causes.find_caption_cause(case, prediction, context))
    return Verdict({"iou": overlap}, np.nan, "" if has_text else causes.NO_PREDICTION)


def _judge_grounding(
    case: Case, prediction: Prediction, overlaps: np.ndarray, context: SceneContext, traits: RunTraits
) -> Verdict:
    is_single = case.protocol == "single"
    is_by_id = is_single and traits.has_true_ids
    pairs = _match_boxes(overlaps)
    if is_single:
        overlap = overlaps.item(pairs[0]) if pairs else 0
        scores = {f"acc@{threshold}": float(overlap >= threshold) for threshold in THRESHOLDS}
        if is_by_id:
            scores["acc"] = float(tuple((prediction.objects or ())[:1]) == case.targets != ())
        value = scores["acc" if is_by_id else f"acc@{STRICT_IOU}"]
    else:
        total_count = sum(overlaps.shape) + len(prediction.boxless_ids)
        scores = {
            f"f1@{threshold}": 2 * sum(overlaps[pair] >= threshold for pair in pairs) / total_count
            if total_count
            else 1.0
            for threshold in THRESHOLDS
        }
        value = scores[f"f1@{STRICT_IOU}"]
    if case.boxes is None:
        return Verdict(dict.fromkeys(scores, 0.0), 0.0, causes.NO_TRUTH)
    if value == 1:
        return Verdict(scores, value)

    hits = {} if is_by_id else dict(pair for pair in pairs if overlaps[pair] >= STRICT_IOU)
    box_index = next((index for index in range(overlaps.shape[0]) if index not in hits), None)
    target_index = next((index for index in range(overlaps.shape[1]) if index not in hits.values()), None)
    cause = causes.find_grounding_cause(case, prediction, context, overlaps, box_index, target_index)
    return Verdict(scores, value, cause)


def _compute_overlaps(batch: Sequence[tuple[Case, Prediction | None]]) -> Iterator[np.ndarray]:
    """Yield for each case the IoU of its scored boxes (rows) with its targets (columns), from one call of `iou`."""
    box_pairs: list[tuple[Sequence[float], Sequence[float]]] = []
    shapes = []
    for case, prediction in batch:
        regions = prediction.boxes[: None if case.protocol == "multi" else 1] if prediction else []
        box_pairs += itertools.product([region.bounds for region in regions], case.boxes or ())
        shapes.append((len(regions), len(case.boxes or ())))
    batch_overlaps = iou(*np.reshape(box_pairs, (-1, 2, 6)).swapaxes(0, 1))

    start = 0
    for (case, prediction), (box_count, target_count) in zip(batch, shapes, strict=True):
        overlaps = batch_overlaps[start : start + box_count * target_count].reshape(box_count, target_count)
        start += overlaps.size
        if prediction and prediction.has_true_boxes and prediction.objects and len(case.targets) == target_count:
            for row, object_id in enumerate(prediction.objects[:box_count]):
                if object_id in case.targets:  # The IoU of a box of zero volume with itself is 0.
                    overlaps[row, case.targets.index(object_id)] = 1
        yield overlaps


def _match_boxes(overlaps: np.ndarray) -> list[tuple[int, int]]:
    """Return the (row, column) assignment with the highest total IoU."""
    if min(overlaps.shape) <= 1:
        return [divmod(int(overlaps.argmax()), overlaps.shape[1])] if overlaps.size else []
    from scipy.optimize import linear_sum_assignment

    return list(zip(*linear_sum_assignment(overlaps, maximize=True), strict=True))
