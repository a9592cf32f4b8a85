"""A whole run, scored: every case's verdict, and the totals."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from deixis.engine.answer import TASKS, Task
from deixis.engine.errors import DeixisError
from deixis.engine.evaluation import candidates, run_checks
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.case_selection import (
    check_unmatched_predictions,
    locate_targets,
    match_prediction_ids,
    select_cases,
)
from deixis.engine.evaluation.causes import STRICT_IOU, SceneContext
from deixis.engine.evaluation.dataset import BoxIndex, Dataset, Truth
from deixis.engine.evaluation.judging import RunTraits, judge_predictions
from deixis.engine.evaluation.run import Prediction, Region, Run, read_run
from deixis.engine.evaluation.text_metrics import Scores, has_meteor, text_scores, wrapped
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned

CAPTION_METRIC = f"cider@{STRICT_IOU}"
"""The metric of a caption's gain, and of a comparison of captions."""
_ORDER = ("acc", "acc@0.25", "acc@0.5", "f1@0.25", "f1@0.5", "em", "em@10")
_MAX_SCENE_NOTES = 5


@dataclass(eq=False)
class Scored:
    """Lists and arrays have an entry for each case."""

    run: Run
    dataset: Dataset | None
    cases: list[Case]
    predictions: list[Prediction | None]
    scores: dict[str, np.ndarray]
    """From 0 to 1, or NaN for a case that the metric is not for."""
    values: np.ndarray
    causes: np.ndarray
    """Empty for a case that did not fail."""
    notes: list[str] = field(default_factory=list)
    annotations: Path | None = None
    proposals: Mapping[str, Sequence[Box]] | None = None
    """The data set's proposals by scene, if the run does not record its candidates and its boxes are among these."""
    has_true_ids: bool = False

    @cached_property
    def candidate_kind(self) -> Literal["true", "proposed"] | None:
        """What the model selected among, as recorded or as inferred from its boxes. None if that is unknown."""
        if self.run.header:
            return "true" if self.run.header.objects == "true" else "proposed"
        if self.has_true_ids or self.proposals:
            return "true" if self.has_true_ids else "proposed"
        pairs = candidates.pair_box_predictions(self.cases, self.predictions)
        is_true = candidates.has_mostly_true_boxes(pairs, self.dataset) if self.dataset else None
        return None if is_true is None else "true" if is_true else "proposed"

    @cached_property
    def subsets(self) -> dict[str, np.ndarray]:
        masks: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(self.cases), bool))
        for at, case in enumerate(self.cases):
            for name in case.subsets:
                masks[name][at] = True
        return dict(sorted(masks.items()))

    @cached_property
    def words(self) -> Scores:
        """The text metrics: in all, and for each case. They are slow."""
        found = {}
        for protocol, suffixes in (("scanqa", [""]), ("caption", ["", "@0.25", "@0.5"])):
            own = [at for at, case in enumerate(self.cases) if case.protocol == protocol]
            said = [next(iter(one.answers), "") if (one := self.predictions[at]) else "" for at in own]
            form = wrapped if protocol == "caption" else str
            references = [[form(answer) for answer in self.cases[at].answers] for at in own]
            for suffix in suffixes if own else ():
                kept = self.scores["iou"][own] >= float(suffix[1:]) if suffix else np.ones(len(own), bool)
                texts = [
                    form(text * bool(ok)) if protocol == "caption" else text.rstrip(".")
                    for text, ok in zip(said, kept, strict=True)
                ]
                for name, (whole, each) in text_scores(texts, references).items():
                    spread = np.full(len(self.cases), np.nan)
                    spread[own] = each
                    found[name + suffix] = whole, spread
        return found

    def truth(self, at: int) -> Truth | None:
        return self.dataset.known_truth(self.cases[at].scene) if self.dataset else None

    def true_boxes(self, at: int) -> list[Box]:
        """A case's targets, with their labels and rotations if the data set has them."""
        case, truth = self.cases[at], self.truth(at)
        if truth and case.targets and set(case.targets) <= set(truth.position):
            return [truth.boxes[truth.position[one]] for one in case.targets]
        return [Region.around(bounds).box() for bounds in case.boxes or ()]

    def metrics(self, among: np.ndarray | slice = slice(None)) -> dict[str, float]:
        """Percentages, but for the text metrics."""
        percentages = {name: _compute_percentage(self.scores[name][among]) for name in _ORDER if name in self.scores}
        return {name: value for name, value in percentages.items() if not np.isnan(value)}

    def headline(self, among: np.ndarray) -> str:
        """The score that decides what has failed, as a percentage."""
        percentage = _compute_percentage(self.values[among])
        return "-" if np.isnan(percentage) else f"{percentage:.1f}"

    def compute_gains(self, words: Scores, among: np.ndarray | slice = slice(None)) -> dict[str, tuple[int, float]]:
        """Return each cause's case count and the points that fixing those cases would add, highest gain first.

        A caption's gain is in `CAPTION_METRIC`, from `words`. It is NaN if `words` has not been computed yet.
        """
        is_caption = np.isnan(self.values)
        losses = np.where(is_caption, self._estimate_caption_losses(words), 1 - self.values)[among]
        causes = self.causes[among]
        is_caption = is_caption[among]
        gains = {}
        for cause, count in Counter(filter(None, causes.tolist())).items():
            has_cause = causes == cause
            case_count = int(np.sum(is_caption == is_caption[has_cause][0]))
            gains[cause] = count, 100 * float(losses[has_cause].sum()) / case_count
        return dict(sorted(gains.items(), key=lambda item: (-np.nan_to_num(item[1][1]), -item[1][0])))

    def _estimate_caption_losses(self, words: Scores) -> np.ndarray | float:
        """Return the CIDEr that each caption loses by its box. A missing one loses the mean of the others."""
        if CAPTION_METRIC not in words:
            return np.nan
        ciders = words["cider"][1]
        has_caption = np.isnan(self.values) & [bool(entry and any(entry.answers)) for entry in self.predictions]
        mean_cider = ciders[has_caption].mean() if has_caption.any() else 0.0
        return np.where(has_caption, ciders - words[CAPTION_METRIC][1], mean_cider)

    def summary(self) -> dict[str, Any]:
        """What `deixis score` prints. No value is rounded, so that whatever shows one rounds it only once."""
        notes = list(self.notes)
        if self.words and "meteor" not in self.words:
            notes.append("METEOR is left out, as " + ("Java failed." if has_meteor() else "it needs Java."))
        gains = self.compute_gains(self.words)
        model_counts = Counter(prediction.model for prediction in self.predictions if prediction and prediction.model)
        return {
            "count": len(self.cases),
            "missing": self.predictions.count(None),
            "metrics": self.metrics() | {name: 100 * total for name, (total, _) in self.words.items()},
            "subsets": {
                name: {"count": int(mask.sum()), "metrics": self.metrics(mask)} for name, mask in self.subsets.items()
            },
            "causes": {name: {"count": count, "gain": gain} for name, (count, gain) in gains.items()},
            **({"models": dict(model_counts.most_common())} if model_counts else {}),
            "notes": notes,
        }


def _compute_percentage(values: np.ndarray) -> float:
    """Return 100 times the mean of the `values` that are not NaN, or NaN if there are none."""
    count = int(np.sum(~np.isnan(values)))
    return 100 * float(np.nansum(values)) / count if count else np.nan


def score_run(
    run_path: str | Path,
    dataset: str | Path | None = None,
    annotations: str | Path | None = None,
    *,
    task: Task | None = None,
    split: str | None = None,
) -> Scored:
    """The annotations give the cases to expect and their subsets, and the data set their true boxes.

    One of our own runs knows where both were.
    """
    run = read_run(Path(run_path).expanduser())
    annotations = annotations_path = Path(annotations).expanduser() if annotations else None
    if header := run.header:
        recorded_paths = (run.path.resolve().parent / path for path in (header.dataset, header.annotations))
        recorded_dataset, recorded_annotations = (path if path.exists() else None for path in recorded_paths)
        dataset = dataset or recorded_dataset
        annotations_path = annotations or recorded_annotations
        if len(run.cases) != header.count or split not in (None, header.split):
            annotations = annotations_path
    opened_dataset = Dataset(dataset) if dataset else None
    cases, notes = select_cases(run, opened_dataset, annotations, task, split)
    prediction_ids, match_notes = match_prediction_ids(run, cases, opened_dataset)
    notes += match_notes + check_unmatched_predictions(run, cases, prediction_ids, opened_dataset, annotations)
    notes += _locate_all_targets(run, opened_dataset, cases, prediction_ids)
    predictions = [run.predictions[prediction_id] if prediction_id else None for prediction_id in prediction_ids]
    notes += _discard_unusable_predictions(cases, predictions)
    scored = _judge_cases(run, opened_dataset, cases, predictions)
    scored.notes = list(dict.fromkeys([*(header.notes if header else ()), *notes, *scored.notes]))
    scored.annotations = annotations_path
    return scored


def _discard_unusable_predictions(cases: Sequence[Case], predictions: list[Prediction | None]) -> list[str]:
    """Set to None the `predictions` that hold an error or only another task's fields, and return notes on them."""
    errors = []
    mismatched_ids = []
    for index, (case, prediction) in enumerate(zip(cases, predictions, strict=True)):
        if prediction is None:
            continue
        if prediction.error:
            errors.append(prediction.error)
            predictions[index] = None
        elif _lacks_task_field(case, prediction):
            mismatched_ids.append(case.id)
            predictions[index] = None
    notes = []
    if errors:
        notes.append(f"Cases that could not be asked, which count as wrong: {len(errors):,}. The first: {errors[0]}")
    if mismatched_ids:
        notes.append(
            f"Predictions that lack their task's field, and count as missing: {len(mismatched_ids):,}, such as "
            f"{mismatched_ids[0]}. Grounding needs `boxes` or `objects`, and a question `answer` or `answers`."
        )
    return notes


def _lacks_task_field(case: Case, prediction: Prediction) -> bool:
    if TASKS[case.protocol] == "ground":
        return not prediction.is_located
    return TASKS[case.protocol] == "question" and prediction.is_located and not prediction.answers


def _locate_all_targets(
    run: Run, dataset: Dataset | None, cases: Sequence[Case], prediction_ids: Sequence[str | None]
) -> list[str]:
    """Set each case's true boxes, and return notes on the cases for which that failed."""
    error_counts = Counter[str]()
    for case, prediction_id in zip(cases, prediction_ids, strict=True):
        error = locate_targets(case, dataset)
        if case.boxes is None and prediction_id in run.cases:
            case.boxes = run.cases[prediction_id].boxes
        prediction = run.predictions[prediction_id] if prediction_id else None
        is_located_caption = case.protocol == "caption" and prediction and (prediction.boxes or prediction.objects)
        if case.boxes is None and (is_located_caption or TASKS[case.protocol] == "ground"):
            if not dataset:
                raise DeixisError(
                    "These annotations give no boxes. Give the folder that has their scenes with --dataset."
                )
            error_counts[error] += 1
    notes = [
        f"{error} Cases that count as wrong for that: {count:,}."
        for error, count in error_counts.most_common(_MAX_SCENE_NOTES)
        if error
    ]
    if len(error_counts) > _MAX_SCENE_NOTES:
        notes.append(f"The same goes for {len(error_counts) - _MAX_SCENE_NOTES:,} more.")
    return notes


def _judge_cases(run: Run, dataset: Dataset | None, cases: list[Case], predictions: list[Prediction | None]) -> Scored:
    pairs = candidates.pair_box_predictions(cases, predictions)
    notes = run_checks.check_box_count(pairs) + candidates.resolve_object_ids(pairs, dataset)
    grounding_predictions = [prediction for case, prediction in pairs if case.protocol != "caption"]
    has_any_ids = any(prediction.objects is not None for prediction in grounding_predictions)
    unidentified_count = sum(bool(prediction.boxes and not prediction.objects) for prediction in grounding_predictions)
    traits = RunTraits(
        has_true_ids=has_any_ids and not unidentified_count,
        has_ranked_answers=any(len(prediction.answers) > 1 for prediction in run.predictions.values()),
        locates_captions=any(prediction.is_located for case, prediction in pairs if case.protocol == "caption"),
    )
    if unidentified_count and any(prediction.objects for case, prediction in pairs if case.protocol == "single"):
        notes.append(f"`acc` is left out. Predictions that have a box but no true object's id: {unidentified_count:,}.")
    proposals = None
    if dataset and dataset.has_proposals and not (run.header or traits.has_true_ids):
        proposals = candidates.match_proposals(pairs, dataset)

    contexts = {scene: _build_context(run, dataset, proposals, scene) for scene in {case.scene for case in cases}}
    scores: defaultdict[str, np.ndarray] = defaultdict(lambda: np.full(len(cases), np.nan))
    values = np.empty(len(cases))
    causes = np.empty(len(cases), object)
    for index, verdict in enumerate(judge_predictions(cases, predictions, contexts, traits)):
        values[index] = verdict.value
        causes[index] = verdict.cause
        for metric, value in verdict.scores.items():
            scores[metric][index] = value

    is_failed_caption = np.isnan(values) & (causes != "")
    if is_failed_caption.any():
        notes.append(f"The gain from fixing captions is in points of {CAPTION_METRIC}.")
        if not np.isnan(values).all():  # One cause must not add up the points of two metrics.
            causes[is_failed_caption] += " (captions)"
    notes += run_checks.check_box_convention(pairs) + run_checks.check_answer_form(cases, predictions)
    notes += run_checks.check_object_limit(run, cases)
    return Scored(
        run, dataset, cases, predictions, dict(scores), values, causes, notes, None, proposals, traits.has_true_ids
    )


def _build_context(
    run: Run, dataset: Dataset | None, proposals: Mapping[str, Sequence[Box]] | None, scene: str
) -> SceneContext:
    header = run.header
    evidence = run.evidence.get(scene)
    boxes = proposals.get(scene) if proposals else None
    if evidence and not (header and header.objects == "true"):
        boxes = [region.box() for region in evidence.candidates]
    return SceneContext(
        truth=dataset.known_truth(scene) if dataset else None,
        proposals=None if boxes is None else BoxIndex(aligned(boxes)),
        unseen_ids=evidence.unseen if evidence else (),
        grounds_from_frames=bool(header and (header.model == "appearance" or header.has_weights_of("video3d"))),
        answers_from_frames=not (header and header.model != "auto" and header.has_weights_of("synformer3d")),
    )
