"""The commands that work on annotations."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import deixis
from deixis.app import printing
from deixis.app.options import Json, Store

_Dataset = Annotated[Path, Parameter(help="A data set's folder, or one scan.")]
_Texts = Annotated[Path | None, Parameter(help="Its texts, if they are not its descriptions.jsonl.")]


def check(
    dataset: _Dataset,
    annotations: _Texts = None,
    *,
    store: Store = None,
    model: Annotated[
        str | None, Parameter(help="Also list where this model disagrees: synformer3d, or a folder.")
    ] = None,
    json: Json = False,
) -> None:
    """List the likely mistakes in descriptions, the likeliest first.

    Example: `deixis check data/houses --json`
    """
    with printing.progress() as report:
        found = deixis.check(dataset, annotations, store=store, model=model, progress=report)
    printing.mistakes(found, json)


def merge(
    dataset: _Dataset,
    /,
    *files: Annotated[Path, Parameter(help="Annotators' .sqlite files. They are not changed.")],
    annotations: _Texts = None,
    store: Store = None,
    json: Json = False,
) -> None:
    """Bring annotators' work into a data set's annotations, and say how well they agree.

    Example: `deixis merge data/houses ann.sqlite bob.sqlite`
    """
    printing.totals(deixis.merge(dataset, files, annotations=annotations, store=store), json)


def export(
    dataset: _Dataset,
    out: Annotated[Path, Parameter(help="The file to create.")],
    *,
    annotations: _Texts = None,
    store: Store = None,
    format: Annotated[
        str | None,
        Parameter(help="jsonl, inline, nr3d; or for a .json file, scanrefer, multi3drefer, scanents3d or grounded."),
    ] = None,
    state: Annotated[
        str, Parameter(help="As in the window: kept, all, 'to do', accepted, flagged and so on.")
    ] = "kept",
    search: Annotated[str, Parameter(help="Only texts with words that start so.")] = "",
    scene: Annotated[str, Parameter(help="Only this scene's.")] = "",
    task: Annotated[str, Parameter(help="Only ground, question or caption.")] = "",
    split: Annotated[str, Parameter(help="Only this split.")] = "",
    json: Json = False,
) -> None:
    """Write the corrected descriptions, or a batch of them for one annotator.

    Example: `deixis export data/houses corrected.json --format scanrefer`
    """
    with printing.progress() as report:
        outcome = deixis.export(
            dataset, out, annotations, store=store, format=format, state=state,  # type: ignore[arg-type]
            search=search, scene=scene, task=task, split=split, progress=report,
        )  # fmt: skip
    printing.totals(outcome, json)
