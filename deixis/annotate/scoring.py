"""Scoring a run on a data set that has an annotation store. Scores use the published annotations, not the edits."""

from pathlib import Path

from deixis.annotate.view import describe_unused_edits
from deixis.engine.answer import Task
from deixis.engine.errors import DeixisError
from deixis.engine.evaluation.scoring import Scored, score_run


def score_with_edit_note(
    run_path: str | Path,
    dataset: str | Path | None = None,
    annotations: str | Path | None = None,
    *,
    task: Task | None = None,
    split: str | None = None,
) -> Scored:
    """Return `score_run`'s result, with a note on the store's edits if it has any."""
    scored = score_run(run_path, dataset, annotations, task=task, split=split)
    if scored.dataset and scored.annotations:
        try:
            note = describe_unused_edits(scored.dataset.folder, scored.annotations)
        except DeixisError as error:
            note = f"The published texts were scored. Their edits could not be counted: {error}"
        scored.notes += [note] if note else []
    return scored
