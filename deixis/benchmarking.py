"""`eval` and `score`. Both use the published annotations, and report the edits that they therefore ignore."""

from pathlib import Path
from typing import Any, Literal

from deixis.annotate.scoring import score_with_edit_note
from deixis.engine import sharing
from deixis.engine.answer import Task
from deixis.engine.evaluation.comparison import compare_runs
from deixis.engine.evaluation.dataset import Dataset
from deixis.engine.evaluation.scoring import score_run
from deixis.engine.progress import Report, silent
from deixis.engine.scene.description import DESCRIPTIONS
from deixis.engine.scene.selection import Sampling

_MAX_SCENE_NOTES = 5


def evaluate(
    dataset: str | Path,
    annotations: str | Path | None,
    out: str | Path,
    *,
    model: str | None = None,
    objects: Literal["true", "proposed"] | None = None,
    task: Task | None = None,
    split: str | None = None,
    sampling: Sampling | None = None,
    progress: Report = silent,
) -> dict[str, Any]:
    """Predict every case that `out` lacks, and score the run. Without `annotations`, the data set's own are used."""
    from deixis.engine.evaluation.running import predict_run

    opened_dataset = Dataset(dataset)
    run_path = Path(out).expanduser()
    annotations = Path(annotations or opened_dataset.folder / DESCRIPTIONS).expanduser()
    scene_errors = predict_run(
        opened_dataset,
        annotations,
        run_path,
        model=model,
        objects=objects,
        task=task,
        split=split,
        sampling=sampling or Sampling(),
        progress=progress,
    )
    summary = {}
    with sharing.leader_first() as is_leader:
        if is_leader:
            scored = score_with_edit_note(run_path, opened_dataset.folder, annotations, split=split)
            reported = " ".join(scored.notes)
            notes = [f"{scene} was skipped: {error}" for scene, error in scene_errors.items() if error not in reported]
            scored.notes += notes[:_MAX_SCENE_NOTES]
            summary = scored.summary() | {"objects": scored.candidate_kind}
    return sharing.everyones(summary)[0]


def score(
    run: str | Path,
    dataset: str | Path | None = None,
    annotations: str | Path | None = None,
    *,
    against: str | Path | None = None,
    task: Task | None = None,
    split: str | None = None,
) -> dict[str, Any]:
    """A run's metrics, subsets and causes of failure and, given an earlier run, the change since that."""
    scored = score_with_edit_note(run, dataset, annotations, task=task, split=split)
    if against is None:
        return scored.summary()
    comparison = compare_runs(scored, score_run(against, dataset, annotations, task=task, split=split))
    scored.notes += comparison.notes
    return scored.summary() | {"against": comparison.summary()}
