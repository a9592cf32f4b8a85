"""Video-3D LLM's own files: its processed annotations and its predictions."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Struct

from deixis.engine.answer import Form
from deixis.engine.evaluation.case import Bounds, Case

_PROTOCOLS: dict[str, Form] = {
    "scanrefer": "single",
    "multi3drefer": "multi",
    "scan2cap": "caption",
    "scanqa": "scanqa",
    "sqa3d": "sqa3d",
}
_TEMPLATE = re.compile(
    r"<image>|The video captures 3D spatial information.*?following questions\."
    r"|Identify the object according to the following description\."
    r"|There may be no corresponding object, or there may be one or more objects\."
    r"|Answer the question (?:simply|using a single word or phrase)\."
)


class _Turn(Struct):
    value: str


class _Metadata(Struct):
    dataset: Literal["scanrefer", "multi3drefer", "scan2cap", "scanQA", "scanqa", "sqa3d"]
    question_type: str | None = None
    object_id: int | str | list[int] | None = None
    answers: list[str] = []
    annotations: list[str] = []


class Row(Struct):
    id: int | str
    video: str
    conversations: tuple[_Turn, _Turn]
    metadata: _Metadata
    box: list[float | Bounds] | None = None
    gt_box: list[float | Bounds] | None = None
    annotations: list[str] = []


def case_of_row(row: Row) -> Case:
    about, (asked, said) = row.metadata, row.conversations
    ids = about.object_id if isinstance(about.object_id, list) else [about.object_id] * (about.object_id is not None)
    case = case_of(about.dataset, row.id, asked.value, about.question_type, row.video.rpartition("/")[2])
    case.targets, boxes = tuple(map(str, ids)), row.gt_box if row.box is None else row.box
    case.boxes = None if boxes is None else as_boxes(boxes)
    if case.protocol not in ("single", "multi"):
        case.answers = tuple(about.answers or about.annotations or row.annotations or [said.value])
    return case


def case_of(dataset: str, name: int | str, prompt: str, kind: str | None, scene: str = "") -> Case:
    """A case without its truth. Its scene and target may be in its id."""
    if (benchmark := dataset.lower()) not in _PROTOCOLS:
        raise ValueError(f"'{dataset}' is not one of the data sets {', '.join(_PROTOCOLS)}")
    name = re.sub(r"^scanqa_(.*)_0$", r"\1", str(name))
    parts, found = name.split("|"), re.search(r"scene\d{4}_\d\d", name)
    scene = scene or (parts[0] if len(parts) > 1 else found[0] if found else "")
    targets = (parts[1],) if len(parts) == 3 else ()
    subsets = (kind,) if kind and not kind.startswith("unknow") else ()
    return Case(
        name,
        _PROTOCOLS[benchmark],
        benchmark,
        scene.rpartition("/")[2],
        _TEMPLATE.sub("", prompt).strip(),
        targets,
        subsets=subsets,
    )


def as_boxes(value: Any) -> tuple[Bounds, ...]:
    """From one box, or a list of them."""
    return msgspec.convert([value] if value and not isinstance(value[0], list | tuple) else value, tuple[Bounds, ...])
