"""A run: a model's predictions, one a line. `docs/evaluation.md` has our form and the minimal one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec import Struct

from deixis.engine.answer import Task
from deixis.engine.errors import ScanError, reading
from deixis.engine.evaluation import video3d_files
from deixis.engine.evaluation.case import Bounds, Case, Coordinate, Length
from deixis.engine.evaluation.records import at_line, json_lines
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned
from deixis.engine.video3d.decoding import selected

VERSION = 1

_Vector = tuple[Coordinate, Coordinate, Coordinate]
_ObjectIds = list[int | str]
_References = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
_HINTS_BY_ERROR_PATTERN = {
    r">= 0\.0 - at `\$\.(?:boxes|runners_up)": "A box is its centre and its size, not two corners.",
    r"invalid character|got `array`\.$": "Each line must be one JSON object, without NaN, Infinity or comments.",
}


class Region(Struct, omit_defaults=True, gc=False):
    """A box as the command line prints one."""

    center: _Vector
    size: tuple[Length, Length, Length]
    rotation: tuple[_Vector, _Vector, _Vector] | None = None
    label: str = ""
    score: float | None = None
    id: int | str = 0

    @classmethod
    def of(cls, box: Box) -> Self:
        shape = box.to_json()
        rotation = None if np.array_equal(box.rotation, np.eye(3)) else shape["rotation"]
        return cls(shape["center"], shape["size"], rotation, box.label, shape["score"], box.id)

    @classmethod
    def around(cls, bounds: Sequence[float], score: float | None = None) -> Self:
        return cls(tuple(bounds[:3]), tuple(bounds[3:]), score=score)  # type: ignore[arg-type]

    @property
    def bounds(self) -> Sequence[float]:
        return aligned([self.box()])[0].tolist() if self.rotation else (*self.center, *self.size)

    def box(self) -> Box:
        rotation, score = np.array(self.rotation or np.eye(3), float), 1.0 if self.score is None else self.score
        return Box(np.array(self.center), np.array(self.size), rotation, self.id, self.label or "object", score)


class Header(Struct):
    """What made one of our runs. Paths are from the run's own folder."""

    dataset: str
    annotations: str
    task: Task | None
    split: str | None
    cases: str
    """A digest of them."""
    count: int
    model: str
    objects: str
    sampling: tuple[int, float | None, bool]
    weights: list[str]
    deixis: str
    version: Annotated[int, msgspec.Meta(le=VERSION)] = VERSION
    notes: list[str] = []
    """What `eval` knew that qualifies the score. Scoring repeats them."""

    def lists_weights(self, name: str) -> bool:
        """Return whether `weights` has `name`. Older runs lack the suffix of a sharded checkpoint's digest."""
        return name in self.weights or name.rpartition("-")[0] in self.weights

    def has_weights_of(self, architecture: str) -> bool:
        """Return whether `weights` has a checkpoint of `architecture`, which is synformer3d or video3d."""
        return any(name.startswith(f"{architecture} ") for name in self.weights)


class Evidence(Struct):
    """What a model had to go on in one scene."""

    scene: str
    candidates: list[Region]
    frames: list[int] | None = None
    unseen: list[str] = []
    """The true objects that none of those frames shows."""
    inputs: str | None = None
    """A digest of how the scan was read, and of the boxes that the data set gave."""


class Prediction(Struct, omit_defaults=True, gc=False):
    boxes: list[Region] = []
    objects: list[str] | None = None
    """Given only when they are the ids of true objects."""
    answers: list[str] = []
    """Best first."""
    runners_up: list[Region] = []
    candidates: list[Region] | None = None
    """If they are its own, and not its scene's."""
    is_located: bool = False
    """Whether its line has a field for boxes or objects, even an empty one."""
    model: str = ""
    """The model that answered, if the run records it."""
    error: str = ""
    """Why the case could not be asked. It then counts as not predicted."""
    has_true_boxes: bool = False
    """Whether `boxes` are the true boxes of `objects`. Set by `resolve_object_ids`."""
    boxless_ids: list[str] = []
    """The ids that it gave for which no true object is known. Set by `resolve_object_ids`."""


class Line(Struct, omit_defaults=True, gc=False):
    """Any line of any run."""

    run: Header | None = None
    evidence: Evidence | None = None
    id: int | str | None = None
    boxes: list[Region | Bounds] | None = None
    objects: list[int | str | Bounds] | None = None
    answer: str | int | None = None
    answers: list[str | int] | None = None
    runners_up: list[Region | Bounds] = []
    case: Case | None = None
    seconds: float | None = None
    # Strings in our runs. Other programs may use these keys for anything.
    model: Any = None
    error: Any = None
    # Video-3D LLM's.
    sample_id: int | str | None = None
    dataset: str = ""
    prompt: str = ""
    pred_response: Any = None
    gt_response: Any = None
    question_type: str | None = None
    scene: str = ""
    scores: list[float] | None = None


@dataclass
class Run:
    path: Path
    header: Header | None = None
    evidence: dict[str, Evidence] = field(default_factory=dict)
    predictions: dict[str, Prediction] = field(default_factory=dict)
    cases: dict[str, Case] = field(default_factory=dict)
    """Those that its lines give the truth of."""
    has_partial_references: bool = False
    """Whether a line has only the first of a case's accepted answers, as in Video-3D LLM's ScanQA results."""


def read_run(path: Path) -> Run:
    run = Run(path)
    try:
        for line_number, _, line in json_lines(path, Line):
            try:
                _add(run, line)
            except (ValueError, TypeError, KeyError) as error:
                raise at_line(path, line_number, error) from error
    except ScanError as error:
        if run.header and find_incomplete_line(path) is not None:
            raise ScanError(f"{path} ends in an incomplete line. Repeat the eval command to resume it.") from error
        for pattern, hint in _HINTS_BY_ERROR_PATTERN.items():
            if re.search(pattern, str(error)):
                raise ScanError(f"{error} {hint}") from error
        raise
    if not (run.predictions or run.header):
        raise ScanError(f"{path} holds no predictions.")
    return run


def find_incomplete_line(path: Path) -> int | None:
    """Return the byte offset of the last line of `path` if it is unterminated and is not JSON, as after a kill."""
    with reading(path, "a run"):
        content = path.read_bytes()
    last_line = content.rpartition(b"\n")[2]
    try:
        msgspec.json.decode(last_line.strip() or b"{}", type=msgspec.Raw)
    except ValueError, RecursionError:
        return len(content) - len(last_line)
    return None


def _add(run: Run, line: Line) -> None:
    if line.run:
        if run.header:
            raise ValueError("a second run begins here")
        run.header = line.run
        return
    if line.evidence:
        run.evidence[line.evidence.scene] = line.evidence
        return
    if line.sample_id is not None:
        case, prediction = _of_video3d(line, line.sample_id)
        name, run.cases[case.id] = case.id, case
        if case.protocol in ("scanqa", "caption") and isinstance(line.gt_response, str):
            run.has_partial_references = True
    elif line.id is None or line.boxes is line.objects is line.answer is line.answers is None:
        raise ValueError("a prediction needs an `id`, and `boxes`, `objects`, `answer` or `answers`")
    else:
        name = str(line.id)
        ids = None if line.objects is None else list(map(str, msgspec.convert(line.objects, _ObjectIds)))
        answers = list(map(str, line.answers or ([] if line.answer is None else [line.answer])))
        prediction = Prediction(_regions(line.boxes or []), ids, answers, _regions(line.runners_up))
        prediction.is_located = line.boxes is not None or line.objects is not None
        if run.header:
            prediction.model = str(line.model or "")
            prediction.error = str(line.error or "")
        if line.case:
            run.cases[name] = line.case
    if name in run.predictions:
        raise ValueError(f"{name} has been predicted already")
    run.predictions[name] = prediction


def _of_video3d(line: Line, name: int | str) -> tuple[Case, Prediction]:
    case, truth = (
        video3d_files.case_of(line.dataset, name, line.prompt, line.question_type, line.scene),
        line.gt_response,
    )
    if case.protocol not in ("single", "multi"):
        case.answers = (truth,) if isinstance(truth, str) else msgspec.convert(truth, _References)
        return case, Prediction(answers=[msgspec.convert(line.pred_response or "", str)])
    case.boxes = video3d_files.as_boxes(truth)
    if line.scores is None:
        return case, Prediction(_regions(video3d_files.as_boxes(line.pred_response or [])), is_located=True)
    boxes = video3d_files.as_boxes(line.objects)
    if len(line.scores) != len(boxes) + 1:
        raise ValueError(f"{len(boxes)} objects need {len(boxes) + 1} scores, not {len(line.scores)}")
    scored, chosen = list(map(Region.around, boxes, line.scores[:-1], strict=True)), selected(line.scores)
    others = sorted((one for at, one in enumerate(scored) if at not in chosen), key=lambda one: -(one.score or 0))
    return case, Prediction([scored[at] for at in chosen], runners_up=others[:3], candidates=scored, is_located=True)


def _regions(boxes: Sequence[Region | Bounds]) -> list[Region]:
    return [box if isinstance(box, Region) else Region.around(box) for box in boxes]
