"""The cases that a run is scored on, and the prediction that belongs to each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from deixis.engine.answer import TASKS, Task
from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.evaluation import splits
from deixis.engine.evaluation.benchmarks import get_default_split, read_cases
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.dataset import Dataset
from deixis.engine.evaluation.run import Run
from deixis.engine.scene.box import iou


def select_cases(
    run: Run, dataset: Dataset | None, annotations: Path | None, task: Task | None, split: str | None
) -> tuple[list[Case], list[str]]:
    """Return the cases of `annotations`, or without it those that `run` holds, and notes on their split.

    Without `split`, one of our runs is scored on its own split, and any other on the benchmark's default.
    """
    header = run.header
    task = task or (header.task if header else None)
    effective_split = split or (header.split if header else None)
    if not annotations:
        cases = _filter_embedded_cases(run, task, split)
        return cases, [] if split else _describe_split(cases, effective_split)

    if task is None and any(case.benchmark == "scan2cap" for case in run.cases.values()):
        task = "caption"
    cases = read_cases(annotations, dataset.folder if dataset else None, task, effective_split)
    if not (split or header) and (default_split := get_default_split(cases)):
        default_cases = [case for case in cases if case.split == default_split]
        if any(case.id in run.predictions for case in default_cases):
            cases = default_cases
            effective_split = default_split
    return cases, [] if split else _describe_split(cases, effective_split)


def _describe_split(cases: Sequence[Case], split: str | None) -> list[str]:
    """Return a note on the split of Nr3D or Sr3D `cases`, whose published file mixes training and test rooms."""
    if not cases or cases[0].benchmark not in splits.REFERIT3D_BENCHMARKS:
        return []
    if splits.normalize_split(split) == splits.TEST:
        return ["Only the test split is scored, as in the papers. `--split all` includes the training rooms."]
    if training_count := sum(case.split == splits.TRAIN for case in cases):
        return [f"Cases in the training split: {training_count:,}. The papers score only `--split test`."]
    return []


def _filter_embedded_cases(run: Run, task: Task | None, split: str | None) -> list[Case]:
    if run.header and (missing_count := run.header.count - len(run.cases)):
        raise DeixisError(f"{run.path} lacks {missing_count:,} of its cases. Give --annotations, to say what they are.")
    if len(run.cases) < len(run.predictions):
        raise DeixisError(f"{run.path} does not say what is right. Give --annotations and, for boxes, --dataset.")
    if run.has_partial_references:
        raise DeixisError(
            f"{run.path} has only the first accepted answer of each case, which would lower its scores. "
            "Give the benchmark's file with --annotations."
        )
    for case in run.cases.values():
        if case.split is None and case.benchmark in splits.REFERIT3D_BENCHMARKS:  # Older runs record no split.
            case.split = splits.infer_referit3d_split(case.scene, splits.SCANNET_VALIDATION_ROOMS)
    split = splits.normalize_split(split)
    cases = [
        case
        for case in run.cases.values()
        if task in (None, TASKS[case.protocol])
        and (split in (None, splits.ALL, case.split) or split in map(splits.normalize_split, case.subsets))
    ]
    if not cases:
        filters = " ".join(f"--{name} {value}" for name, value in (("task", task), ("split", split)) if value)
        raise DeixisError(f"{run.path} records no case that matches `{filters}`.")
    return cases


def check_unmatched_predictions(
    run: Run,
    cases: Sequence[Case],
    prediction_ids: Sequence[str | None],
    dataset: Dataset | None,
    annotations: Path | None,
) -> list[str]:
    """Return a note on the predictions that are for no case of any task or split. Raises if none is for `cases`."""
    matched_ids = set(prediction_ids)
    unmatched_ids = [prediction_id for prediction_id in run.predictions if prediction_id not in matched_ids]
    if not (unmatched_ids and annotations):
        return []
    if len(unmatched_ids) == len(run.predictions):
        first_case = cases[0]
        is_caption_id = first_case.benchmark == "scanrefer" and unmatched_ids[0].count("|") == 1
        has_captions = is_caption_id and run.predictions[unmatched_ids[0]].answers
        raise DeixisError(
            f"No prediction of {run.path} is for one of these cases. Its first is for {unmatched_ids[0]}, "
            f"and the first case is {first_case.id}."
            + (" For Scan2Cap, give `--task caption`." if has_captions else "")
        )
    task: Task | None = "caption" if cases[0].benchmark == "scan2cap" else None
    excluded_ids = set()
    with suppress(ScanError):  # Ids may repeat across splits.
        all_cases = read_cases(annotations, dataset.folder if dataset else None, task)
        excluded_ids = {case.id for case in all_cases} - {case.id for case in cases}
    unknown_ids = [prediction_id for prediction_id in unmatched_ids if prediction_id not in excluded_ids]
    if not unknown_ids:
        return []
    return [
        f"Predictions that are for no case of {annotations.name}, and are not scored: {len(unknown_ids):,}, "
        f"such as {unknown_ids[0]}."
    ]


def match_prediction_ids(
    run: Run, cases: Sequence[Case], dataset: Dataset | None
) -> tuple[list[str | None], list[str]]:
    """Return each case's id in `run`, and a note on those that were predicted for another text.

    Ids change when a file is sorted, and Video-3D LLM renumbers its cases. So where `run` holds a case, equal text and
    truth take precedence over an equal id.
    """
    prediction_ids = [case.id if _is_predicted_as_is(run, case) else None for case in cases]
    unmatched_ids = run.predictions.keys() - set(prediction_ids)
    unmatched_by_key = defaultdict(list)
    for run_case in run.cases.values():
        if run_case.id in unmatched_ids:
            unmatched_by_key[_get_text_key(run_case)].append(run_case)
    for index, case in enumerate(cases if unmatched_by_key else ()):
        if prediction_ids[index] is None and (candidates := unmatched_by_key.get(_get_text_key(case))):
            locate_targets(case, dataset)
            if match := next((run_case for run_case in candidates if _has_same_truth(run_case, case)), None):
                prediction_ids[index] = match.id
                candidates.remove(match)
                unmatched_ids.discard(match.id)

    changed_ids = []
    for index, case in enumerate(cases):
        if prediction_ids[index] is None and case.id in unmatched_ids and run.cases[case.id].scene in ("", case.scene):
            prediction_ids[index] = case.id
            changed_ids.append(case.id)
    if not changed_ids:
        return prediction_ids, []
    return prediction_ids, [
        f"Cases whose text is not the one that the run was asked: {len(changed_ids):,}, such as {changed_ids[0]}. "
        "They are matched by id."
    ]


def _is_predicted_as_is(run: Run, case: Case) -> bool:
    """Return whether `run` has a prediction with the id of `case`, and records no other scene or text for it."""
    run_case = run.cases.get(case.id)
    if run_case is None:
        return case.id in run.predictions
    return run_case.scene in ("", case.scene) and (
        run_case.text in ("", case.text) or case.protocol == "caption" or _get_text_key(run_case) == _get_text_key(case)
    )


def _get_text_key(case: Case) -> str:
    """Return the letters of the case's text. A caption has no text, so one of its references is used."""
    return re.sub(r"\W", "", (min(case.answers, default="") if case.protocol == "caption" else case.text).lower())


def _has_same_truth(run_case: Case, case: Case) -> bool:
    if run_case.scene not in ("", case.scene):
        return False
    if run_case.targets and run_case.targets == case.targets:
        return True
    if run_case.boxes is None or case.boxes is None:
        return set(run_case.answers) <= set(case.answers) or case.protocol == "caption"
    return len(run_case.boxes) == len(case.boxes) and all(iou(case.boxes, box).max() > 0.9 for box in run_case.boxes)


def locate_targets(case: Case, dataset: Dataset | None) -> str:
    """Set `case.boxes` from `dataset`. Returns the error message if that fails, and else ""."""
    if case.boxes is not None or TASKS[case.protocol] == "question":
        return ""
    try:
        if not case.targets:
            case.boxes = None if case.protocol == "caption" else ()
        elif dataset:
            truth = dataset.truth(case.scene)
            case.boxes = tuple(truth.bounds[truth.positions(case.targets, case.scene)].tolist())
    except ScanError as error:
        return str(error)
    return ""
