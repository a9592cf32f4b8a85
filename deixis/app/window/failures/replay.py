"""Asking a run's case again: the run's candidates, and a note on whatever cannot be as it was in the run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from deixis.engine.answer import model_name
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.evaluation.run import Header
from deixis.engine.evaluation.scoring import Scored
from deixis.engine.hub import is_hub_name
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned


def find_run_candidates(scored: Scored, case_index: int) -> tuple[Box, ...] | None:
    """Return the boxes that the run selected among, or None if they are unknown. A proposal's id starts with `p`."""
    if scored.candidate_kind == "true" and (truth := scored.truth(case_index)):
        return tuple(truth.boxes)
    boxes = _find_recorded_boxes(scored, case_index)
    if boxes is None:
        return None
    return tuple(box if scored.candidate_kind == "true" else replace(box, id=f"p{box.id}") for box in boxes)


def _find_recorded_boxes(scored: Scored, case_index: int) -> Sequence[Box] | None:
    scene = scored.cases[case_index].scene
    prediction = scored.predictions[case_index]
    if prediction and prediction.candidates is not None:
        return [replace(region.box(), id=index, score=1.0) for index, region in enumerate(prediction.candidates)]
    if not (evidence := scored.run.evidence.get(scene)):
        return scored.proposals.get(scene) if scored.proposals else None
    boxes = [region.box() for region in evidence.candidates]
    with suppress(ScanError):  # The data set's file also has the colours and fronts, which a run does not record.
        proposals = scored.dataset.proposals(scene) if scored.dataset else None
        if proposals and len(proposals) == len(boxes) and np.allclose(aligned(proposals), aligned(boxes), atol=1e-4):
            return proposals
    return boxes


def check_weights(header: Header | None) -> str:
    """Return a note if the run's checkpoint on this computer no longer has the run's weights, and else ""."""
    if not header or not any(map(header.has_weights_of, ("synformer3d", "video3d"))):
        return ""
    name = "synformer3d" if header.model == "auto" else header.model
    if is_hub_name(name):
        return ""
    try:
        model = checkpoint(name)
        is_unchanged = header.lists_weights(f"{model.card.model} {model.digest()}")
    except DeixisError:  # Asking reports it.
        return ""
    return "" if is_unchanged else f"The weights of {model_name(name)} have changed since the run."


def describe_replay(scored: Scored, model: str | None, candidates: Sequence[Box] | None, weights_note: str) -> str:
    """Return how asking `model` among `candidates` differs from the run, or "" if it does not."""
    header = scored.run.header
    if not header:
        model_note = f"The run's model is not available here, so Deixis answers, with the model {model_name(model)}."
    elif header.model != (model or "auto"):
        model_note = f"The model is {model_name(model)}, and the run's was {model_name(header.model)}."
    else:
        model_note = weights_note
    if candidates is None:
        candidate_note = "The run's candidates are unknown, so it selects among the scene's own objects."
    elif model_note:
        candidate_note = (
            f"It selects among the run's {'true objects' if scored.candidate_kind == 'true' else 'proposals'}."
        )
    else:
        candidate_note = ""
    return f"{model_note} {candidate_note}".strip()
