"""Cases for people to read: as rows, as CSV, and as a report."""

import base64
import csv
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deixis.engine.answer import TASKS
from deixis.engine.evaluation.dataset import Truth
from deixis.engine.evaluation.records import escape_formula
from deixis.engine.evaluation.run import Prediction
from deixis.engine.evaluation.scoring import Scored
from deixis.engine.files import write_atomically

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #1b1e23 }
table { border-collapse: collapse; margin: 1em 0 }
td, th { padding: .25em 1.2em .25em 0; text-align: left; vertical-align: top }
th { color: #606873; font-weight: 500 } tr { border-bottom: 1px solid #e4e7eb }
section { display: flex; gap: 1.5em; align-items: start; margin: 2em 0 } section img { width: 50%; border-radius: 6px }
section table { margin: 0; overflow-wrap: anywhere } section th { white-space: nowrap }
"""


class Row(NamedTuple):
    id: str
    scene: str
    text: str
    score: float | None
    cause: str
    predicted: str
    expected: str
    subsets: str
    tag: str = ""
    note: str = ""


def row_of(scored: Scored, at: int, tag: str = "", note: str = "") -> Row:
    case, value = scored.cases[at], float(scored.values[at])
    if TASKS[case.protocol] == "ground":
        labels = {str(box.id): box.label for box in scored.true_boxes(at)}
        expected = ", ".join(f"{labels.get(one, 'object')} #{one}" for one in case.targets) or _count(
            len(case.boxes or ())
        )
    else:
        expected = " | ".join(case.answers)
    score = None if np.isnan(value) else round(value, 3)
    return Row(
        case.id,
        case.scene,
        case.text,
        score,
        scored.causes[at],
        predicted(scored, at),
        expected,
        ", ".join(case.subsets),
        tag,
        note,
    )


def predicted(scored: Scored, at: int) -> str:
    """Return a prediction as text. `#13` is always the id of a true object, and `proposal 13` that of a proposal."""
    if (prediction := scored.predictions[at]) is None:
        return "(missing)"
    truth = scored.truth(at)
    names = [_describe_box(scored, prediction, index, truth) for index in range(len(prediction.boxes))]
    names += [f"#{object_id}" + (" (not in the scene)" if truth else "") for object_id in prediction.boxless_ids]
    return " | ".join(prediction.answers[:3]) or ", ".join(names) or "nothing"


def _describe_box(scored: Scored, prediction: Prediction, box_index: int, truth: Truth | None) -> str:
    region = prediction.boxes[box_index]
    if prediction.objects and box_index < len(prediction.objects):
        object_id = prediction.objects[box_index]
        return f"{((truth and truth.get_region(object_id)) or region).label or 'object'} #{object_id}"
    name = region.label or "a box"
    if region.label and (scored.run.header or scored.proposals or region.id):
        if scored.run.header and scored.candidate_kind == "true":
            return f"{region.label} #{region.id}"
        name = f"proposal {region.id}" + ("" if region.label == "object" else f" ({region.label})")
    if truth and (index := truth.object_at(region.bounds)) is not None:
        return f"{name} on {truth.boxes[index].label} #{truth.boxes[index].id}"
    return name


def write_csv(rows: Iterable[Row], path: Path) -> None:
    """For a spreadsheet: with a byte-order mark, and a quote before any text that it would take for a formula."""
    with (
        write_atomically(path, overwrite=True) as temporary,
        temporary.open("w", newline="", encoding="utf-8-sig") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(Row._fields)
        for row in rows:
            writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row)


def write_report(
    title: str,
    facts: Mapping[str, str],
    causes: Mapping[str, tuple[int, float]],
    cases: Iterable[tuple[Row, bytes]],
    path: Path,
) -> None:
    """One HTML file, with its JPEG pictures inside it."""
    parts = [f"<h1>{escape(title)}</h1>", _table(facts.items())]
    parts += [
        "<h2>Causes</h2>",
        _table((name, f"{count:,} cases, {gain:+.1f} points if fixed") for name, (count, gain) in causes.items()),
        "<h2>Cases</h2>",
    ]
    for row, picture in cases:
        fields = ((name.capitalize(), str(value)) for name, value in row._asdict().items() if value not in (None, ""))
        source = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
        parts.append(f'<section><img alt="{escape(row.text)}" src="{source}">{_table(fields)}</section>')
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    with write_atomically(path, overwrite=True) as temporary:
        temporary.write_text("\n".join([head, *parts, "</html>"]), "utf-8", "replace")


def _table(rows: Iterable[tuple[str, str]]) -> str:
    return "".join(
        ["<table>", *(f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in rows), "</table>"]
    )


def _count(boxes: int) -> str:
    return f"{boxes} box{'es' * (boxes != 1)}" if boxes else "nothing"
