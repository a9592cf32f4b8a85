"""The command line's output: results on standard output, progress on standard error."""

import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from deixis.engine.progress import Progress
from deixis.engine.sharing import leading

if TYPE_CHECKING:
    import rich.progress

    from deixis.app.doctor import Finding
    from deixis.engine.answer import Answer
    from deixis.engine.scene import Box, Scene
    from deixis.engine.scene.graph import Relation
    from deixis.engine.scene.selection import Selection


class ProgressLine:
    """A bar on a terminal; otherwise one line for each step."""

    def __init__(self) -> None:
        self._label = ""
        self._bar: rich.progress.Progress | None = None

    def __call__(self, progress: Progress) -> None:
        if not leading():
            return
        if not sys.stderr.isatty():
            # Reading is left out, so that a bad file's message stands alone.
            if progress.label != self._label and progress.label not in ("Reading", "Fusing frames"):
                print(f"{progress.label}...", file=sys.stderr)
        elif self._bar and progress.label == self._label:
            self._bar.update(self._bar.task_ids[0], completed=progress.done)
        else:
            from rich import console
            from rich import progress as bars

            self.clear()
            columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()
            self._bar = bars.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(progress.label, total=progress.total or None, completed=progress.done)
            self._bar.start()
        self._label = progress.label

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


@contextmanager
def progress() -> Iterator[ProgressLine]:
    """A progress callback that leaves nothing on the terminal."""
    report = ProgressLine()
    try:
        yield report
    finally:
        report.clear()


def printable(text: str) -> str:
    """Text from a file, with anything that could steer the terminal replaced."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def line(text: str) -> None:
    print(printable(text), flush=True)


def summary(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return _json(facts)
    line(f"points      {facts['points']:,}")
    line(f"frames      {facts['frames']:,} ({facts['skipped_frames']:,} skipped)")
    line(f"bounds      {_vector(facts['bounds'][0])} to {_vector(facts['bounds'][1])}")
    line(f"up          {_vector(facts['up'])}")
    line(f"mean colour {_vector(facts['mean_color'], 0) if facts['mean_color'] else 'none'}")
    for note in facts["notes"]:
        line(note)
    return None


def selection(scene: Scene, chosen: Selection, as_json: bool) -> None:
    if as_json:
        return _json({"order": chosen.order, "coverage": chosen.coverage})
    line("pick  position  coverage  frame")
    for pick, (position, share) in enumerate(zip(chosen.order, chosen.coverage, strict=True), 1):
        line(f"{pick:4}  {position:8}  {share:8.1%}  {scene.frames[position].name}")
    return None


def objects(boxes: Sequence[Box], as_json: bool) -> None:
    if as_json:
        return _json({"objects": [box.to_json() for box in boxes]})
    for text in map(_box, boxes) if boxes else ["No objects were found."]:
        line(text)
    return None


def answer(reply: Answer, as_json: bool) -> None:
    if as_json:
        return _json(reply.to_json())
    line(f"> {reply.text}")
    if reply.answer or not reply.boxes:
        line(f"  {reply.answer or 'No such object.'}")
    for box in reply.boxes:
        line(f"  {_box(box)}")
    return None


def graph(relations: Sequence[Relation], boxes: Sequence[Box], as_json: bool) -> None:
    names = {box.id: f"{box.label} #{box.id}" for box in boxes}

    def format_relation(relation: Relation) -> str:
        if as_json:
            return json.dumps(relation._asdict())
        anchor_names = " and ".join([names[anchor] for anchor in relation.anchors])
        return printable(f"{names[relation.subject]}: {relation.relation} {anchor_names}".strip())

    for batch in itertools.batched(map(format_relation, relations), 4096, strict=False):
        print("\n".join(batch), flush=True)


def totals(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return _json(figures)
    width = max([14, *(len(name) + 2 for name in figures)])
    for name, value in figures.items():
        if isinstance(value, dict):
            shown = ", ".join(f"{count:,} {kind}" for kind, count in value.items()) or "nothing"
        else:
            shown = "-" if value is None else f"{value:,}"
        line(f"{name.replace('_', ' '):{width}}{shown}")
    return None


def mistakes(found: Sequence[dict[str, Any]], as_json: bool) -> None:
    for one in found:
        if as_json:
            _json(one)
        else:
            line(f"{one['description']}: {one['kind']}: {one['message']}")
    if not (found or as_json):
        line("No likely mistake was found.")


def trained(outcome: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return _json(outcome)
    for name, value in outcome["validation"].items():
        if name.endswith((" loss", " accuracy")) and value is not None:
            line(f"{name:20}{value:7.3f}")
    ending = "Trained" if outcome["step"] == outcome["steps"] else "Stopped"
    line(f"{ending} at step {outcome['step']:,} of {outcome['steps']:,}. To use it: --model {outcome['out']}")
    return None


def findings(found: Sequence[Finding], as_json: bool) -> None:
    for finding in found:
        if as_json:
            _json(finding._asdict())
        else:
            line(f"{finding.state:8}{finding.subject}: {finding.detail}")


def _json(value: object) -> None:
    print(json.dumps(value), flush=True)


def _vector(values: Any, digits: int = 2) -> str:
    return f"({', '.join(f'{value:z.{digits}f}' for value in values)})"


def _box(box: Box) -> str:
    return f"#{box.id!s:<4}{box.label:<20} score {box.score:.2f}  at {_vector(box.center)}  size {_vector(box.size)}"
