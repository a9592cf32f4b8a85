"""`deixis eval`: a model's predictions for a benchmark, a scene at a time, added to the run as they are made."""

import importlib.metadata
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from deixis.engine import cache, hub, remembered, sharing
from deixis.engine.answer import TASKS, Answer, Form, Task
from deixis.engine.checkpoints import Checkpoint, checkpoint, lasting_name
from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.evaluation.benchmarks import get_default_split, read_cases
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.dataset import Dataset, Truth
from deixis.engine.evaluation.run import Evidence, Header, Line, Region, Run
from deixis.engine.evaluation.run_file import append_lines, hash_cases, open_run, read_header
from deixis.engine.experts import trained_for
from deixis.engine.locking import lock_output
from deixis.engine.models import Models
from deixis.engine.progress import Progress, Report
from deixis.engine.provenance import describe_training_overlap
from deixis.engine.scene.box import Box, aligned, iou
from deixis.engine.scene.opening import located, open_scene
from deixis.engine.scene.selection import Sampling
from deixis.engine.scene.visibility import SEEN, visibility
from deixis.engine.session import Session, checked_task
from deixis.engine.synformer3d.config import TokenLimitError
from deixis.engine.synformer3d.view import MAX_OBJECTS

_WITH_PROPOSALS = ("scanrefer", "multi3drefer", "scan2cap", "scanqa", "sqa3d")
"""The benchmarks that the papers run on a detector's boxes."""
_BATCH = 64


def predict_run(
    dataset: Dataset,
    annotations: Path,
    run_path: Path,
    *,
    model: str | None,
    objects: str | None,
    task: Task | None,
    split: str | None,
    sampling: Sampling,
    progress: Report,
) -> dict[str, str]:
    """Predict every case that `run_path` lacks. Returns the error message of each scene that was skipped."""
    if run_path.suffix.lower() == ".gz":
        raise DeixisError(f"A run is written uncompressed, so {run_path} must not end in .gz.")
    cases = read_cases(annotations, dataset.folder, task, split)
    if split is None:
        stored_header = read_header(run_path)
        # A run that was begun on every split resumes on every split.
        split = None if stored_header and stored_header.split is None else get_default_split(cases)
        cases = [case for case in cases if split in (None, case.split)]
    objects = _choose_objects(dataset, cases, objects)
    model = model or "auto"
    checkpoints = _find_checkpoints(dataset, cases, model, objects, progress)
    scene_texts = [(case.scene, case.answers[0] if case.protocol == "caption" else case.text) for case in cases]
    overlap_notes = [describe_training_overlap(entry.folder, scene_texts, annotations) for entry in checkpoints]
    header = Header(
        dataset=os.path.relpath(dataset.folder.resolve(), run_path.resolve().parent),
        annotations=os.path.relpath(annotations.resolve(), run_path.resolve().parent),
        task=task,
        split=split,
        cases=hash_cases(cases),
        count=len(cases),
        model=lasting_name(model),
        objects=objects,
        sampling=(sampling.budget, sampling.ratio, sampling.uniform),
        weights=[pretrained.name for pretrained in hub.ALL if pretrained is not hub.MINILM]
        + [f"{entry.card.model} {entry.digest()}" for entry in checkpoints],
        deixis=importlib.metadata.version("deixis"),
        notes=list(filter(None, overlap_notes)),
    )
    models = Models()
    scene_errors = {}
    with ExitStack() as stack:
        predicted_ids: set[str] = set()
        with sharing.leader_first() as is_leader:
            if is_leader:
                stack.enter_context(lock_output(run_path, "eval"))
                run = open_run(run_path, header)
                _check_inputs(run, dataset, objects)
                predicted_ids = set(run.predictions)
        predicted_ids = sharing.everyones(predicted_ids)[0]
        cases_by_scene = defaultdict(list)
        for case in cases:
            if case.id not in predicted_ids:
                cases_by_scene[case.scene].append(case)
        done_count = len(cases) - sum(map(len, cases_by_scene.values()))

        def report_progress(step: Progress) -> None:
            progress(step if step.label.startswith("Downloading") else Progress("Evaluating", done_count, len(cases)))

        def predict_scenes(names: Iterable[str]) -> Iterator[list[Line] | tuple[str, str]]:
            for name in names:
                try:
                    scene = _Scene(dataset, name, header, sampling, models, report_progress)
                    yield from _predictions(scene, cases_by_scene[name])
                except ScanError as error:
                    yield name, str(error)

        for result in sharing.in_turns(predict_scenes, cases_by_scene):
            if isinstance(result, tuple):
                scene_errors[result[0]] = result[1]
                continue
            if is_leader:
                append_lines(run_path, result)
            done_count += sum(line.id is not None for line in result)
            report_progress(Progress(""))
    return scene_errors


def _choose_objects(dataset: Dataset, cases: Sequence[Case], objects: str | None) -> str:
    """Return `objects`, validated, or by default what the papers use for the benchmark."""
    if objects not in (None, "true", "proposed"):
        raise DeixisError(f"The objects must be 'true' or 'proposed', not '{objects}'.")
    if objects:
        return objects
    if dataset.has_proposals and cases[0].benchmark in _WITH_PROPOSALS:
        return "proposed"
    return "true" if any(dataset.known_truth(case.scene) for case in cases) else "proposed"


def _find_checkpoints(
    dataset: Dataset, cases: Sequence[Case], model: str, objects: str, progress: Report
) -> list[Checkpoint]:
    """Return the trained models that answer `cases`. `auto` uses none in a scene of over `MAX_OBJECTS` candidates."""
    tasks = {checked_task("any", task, model) for task in {TASKS[case.protocol] for case in cases}}
    checkpoints = [checkpoint(name, progress) for name in {trained_for(model, task) for task in tasks} if name]
    if not checkpoints or model != "auto":
        return checkpoints
    is_over_limit = False
    for scene in dict.fromkeys(case.scene for case in cases if TASKS[case.protocol] == "ground"):
        with suppress(ScanError):
            is_over_limit = len(_read_candidates(dataset, scene, objects) or ()) > MAX_OBJECTS
            if not is_over_limit:
                break
    if is_over_limit:
        return []
    hub.MINILM.fetch(progress)  # Without it, `auto` would fall back to the rules.
    return checkpoints


def _check_inputs(run: Run, dataset: Dataset, objects: str) -> None:
    """Raise if a scene that `run` has predicted in has changed since."""
    for scene, evidence in run.evidence.items():
        with suppress(ScanError):  # Nothing more will be predicted in it.
            boxes = _read_candidates(dataset, scene, objects)
            if evidence.inputs and evidence.inputs != _hash_inputs(dataset, scene, boxes):
                raise DeixisError(
                    f"Since {run.path} was begun, {scene} has other boxes, or is read in another way. "
                    "Choose another name."
                )


class _Scene:
    """A scene as the model is given it."""

    def __init__(
        self, data: Dataset, name: str, header: Header, sampling: Sampling, models: Models, report: Report
    ) -> None:
        self.name, self.model, self.by_id = name, header.model, header.objects == "true"
        opened = open_scene(data.path(name), report)
        # Among proposals, questions need no true objects, and some files hold their own boxes.
        self.truth = data.truth(name) if self.by_id else data.known_truth(name) or Truth([])
        boxes = _read_candidates(data, name, header.objects)
        self._inputs = _hash_inputs(data, name, boxes)
        if boxes is None and not len(opened.points):
            raise ScanError("it has no proposals, and no points to find any in.")
        self.session = Session(opened, sampling, report, models).among(boxes)

    def evidence(self) -> Evidence:
        scene = self.session.scene
        evidence = Evidence(self.name, list(map(Region.of, self.session.objects())), inputs=self._inputs)
        if scene.frames:
            evidence.frames = list(self.session.frames().order)
            chosen = replace(scene, frames=tuple(scene.frames[at] for at in evidence.frames))
            seen = (
                visibility(chosen, [box.transformed(scene.scene_from_source) for box in self.truth.boxes]).share > SEEN
            )
            evidence.unseen = [str(box.id) for box, row in zip(self.truth.boxes, seen, strict=True) if not row.any()]
        return evidence


def _read_candidates(dataset: Dataset, scene: str, objects: str) -> Sequence[Box] | None:
    """Return the boxes that the model selects among, or None if they are to be detected."""
    return dataset.truth(scene).boxes if objects == "true" else dataset.proposals(scene)


def _hash_inputs(dataset: Dataset, scene: str, boxes: Sequence[Box] | None) -> str:
    """Return `Evidence.inputs`."""
    hints = remembered.hints_for(located(dataset.path(scene)))
    return cache.digest(hints.in_words(), boxes and msgspec.json.encode([*map(Region.of, boxes)]))


def _predictions(scene: _Scene, cases: list[Case]) -> Iterator[list[Line]]:
    """A few at a time where they are quick, and otherwise one by one, so that an interruption loses little."""
    yield [Line(evidence=scene.evidence())]
    by_form = defaultdict(list)
    for case in cases:
        if case.boxes is None and set(case.targets) <= set(scene.truth.position):
            case.boxes = tuple(scene.truth.bounds[scene.truth.positions(case.targets, scene.name)].round(6).tolist())
        try:
            checked_task("any" if case.protocol == "caption" else case.text, TASKS[case.protocol], None)
            by_form[case.protocol].append(case)
        except DeixisError as error:  # A text with no words, or too many.
            yield [_make_error_line(case, error)]
    for form, own in by_form.items():
        size = _BATCH if trained_for(scene.model, TASKS[form]) else 1
        for some in (own[at : at + size] for at in range(0, len(own), size)):
            yield _captioned(scene, some) if form == "caption" else _ask_batch(scene, some, form)


def _ask_batch(scene: _Scene, cases: list[Case], form: Form) -> list[Line]:
    texts = [case.text for case in cases]
    poses = [case.viewpoint.pose if case.viewpoint else None for case in cases]
    try:
        answers = scene.session.ask_all(texts, TASKS[form], model=scene.model, viewpoints=poses, form=form)
    except TokenLimitError as error:
        if len(cases) == 1:
            return [_make_error_line(cases[0], error)]
        return [line for case in cases for line in _ask_batch(scene, [case], form)]
    return [_line(scene, case, answer) for case, answer in zip(cases, answers, strict=True)]


def _make_error_line(case: Case, error: DeixisError) -> Line:
    return Line(id=case.id, boxes=[], case=case, error=str(error))


def _captioned(scene: _Scene, cases: list[Case]) -> list[Line]:
    """Each is of the candidate that overlaps its object most. With none, it is empty."""
    candidates = scene.session.objects()
    bounds = aligned(candidates)
    overlaps = [iou(bounds, case.boxes[0]) if case.boxes else np.zeros(0) for case in cases]
    answers = scene.session.describe_all([candidates[own.argmax()] for own in overlaps if own.any()], model=scene.model)
    return [
        _line(scene, case, next(answers)) if own.any() else Line(id=case.id, case=case, boxes=[], answer="")
        for case, own in zip(cases, overlaps, strict=True)
    ]


def _line(scene: _Scene, case: Case, answer: Answer) -> Line:
    line = Line(id=case.id, case=case, model=answer.model)
    boxes, others = list(answer.boxes), list(answer.runners_up)
    if case.protocol == "single":  # There is known to be one, so the model must choose.
        boxes, others = (boxes + others)[:1], (boxes + others)[1:4]
    if TASKS[case.protocol] == "ground":
        line.objects = [box.id for box in boxes] if scene.by_id else None
    else:  # The benchmarks' answers are bare lower-case words.
        line.answer = answer.answer if case.protocol == "caption" else (answer.answer or "").lower().rstrip(".")
    line.boxes, line.runners_up = [*map(Region.of, boxes)], [*map(Region.of, others)]
    line.seconds = round(answer.seconds, 4)
    return line
