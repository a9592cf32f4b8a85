"""`deixis check`, `merge` and `export`: annotations without the window."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deixis.annotate import exporting, merging
from deixis.annotate.checks.ledger import Ledger
from deixis.annotate.collection import Collection, Filter, State
from deixis.engine.errors import ScanError
from deixis.engine.progress import Report, silent
from deixis.engine.scene.saving import FOR_VIEWERS

_Path = str | Path


def check(
    dataset: _Path,
    annotations: _Path | None = None,
    *,
    store: _Path | None = None,
    model: str | None = None,
    progress: Report = silent,
) -> list[dict[str, Any]]:
    """The likely mistakes of the descriptions that are not rejected, the likeliest first."""
    from deixis.advice import judge_for

    judge = judge_for(model, progress) if model else None
    ledger = Ledger(collection := _collection(dataset, annotations, store, progress))
    ledger.update(progress, judge)
    return [
        {"description": one.id, "kind": found.kind, "message": found.message, "risk": found.risk}
        | {"start": found.start, "end": found.end, "fixes": [fix.label for fix in found.fixes]}
        for one, found in ledger.listed(collection.select(Filter("kept")), with_model=bool(judge))
    ]


def merge(
    dataset: _Path, files: Sequence[_Path], *, annotations: _Path | None = None, store: _Path | None = None
) -> dict[str, Any]:
    """Bring annotators' files into the data set's own. They are not changed, and another data set's is refused."""
    collection = Collection(Path(dataset), Path(annotations) if annotations else None, Path(store) if store else None)
    return merging.merge(collection, [Path(file).expanduser() for file in files])


def export(
    dataset: _Path,
    out: _Path,
    annotations: _Path | None = None,
    *,
    store: _Path | None = None,
    format: str | None = None,
    state: State = "kept",
    search: str = "",
    scene: str = "",
    task: str = "",
    split: str = "",
    progress: Report = silent,
) -> dict[str, Any]:
    """Write the descriptions as they now stand and, in a folder beside them, the scenes whose objects were edited.

    A `.glb` or `.ply` file gets one scene instead, with a box round each object that a description is about.
    """
    collection = _collection(dataset, annotations, store, progress)
    wanted, out = Filter(state, search, scene, task, split), Path(out).expanduser()
    if out.suffix.lower() in FOR_VIEWERS and not format:
        return exporting.export_scene(collection, wanted, out)
    return exporting.export(collection, wanted, out, format)


def _collection(dataset: _Path, annotations: _Path | None, store: _Path | None, report: Report) -> Collection:
    if store and not Path(store).expanduser().is_file():
        raise ScanError(f"{store} does not exist.")
    texts, edits = (Path(one) if one else None for one in (annotations, store))
    collection = Collection(Path(dataset), texts, edits, report)
    if not len(collection):
        raise ScanError(f"{dataset} has no descriptions. Name a file of them with --annotations.")
    return collection
