"""Open a 3D scan, ask about it in plain words, and see the answer in the scene.

>>> import deixis
>>> room = deixis.open("scans/lounge")
>>> room.ask("the sofa").boxes[0].center
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deixis.engine.errors import Cancelled, DeixisError
from deixis.engine.progress import Progress, Report, silent

if TYPE_CHECKING:
    from deixis.benchmarking import evaluate, score
    from deixis.curation import check, export, merge
    from deixis.engine.answer import Answer
    from deixis.engine.hints import Hints
    from deixis.engine.scene import Box, Scene
    from deixis.engine.scene.selection import Sampling
    from deixis.engine.session import Session
    from deixis.engine.synvl3d.synthesis import synth
    from deixis.engine.training.starting import train

__all__ = [
    "Answer",
    "Box",
    "Cancelled",
    "DeixisError",
    "Hints",
    "Progress",
    "Sampling",
    "Scene",
    "Session",
    "check",
    "evaluate",
    "export",
    "merge",
    "open",
    "score",
    "synth",
    "train",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "Answer": "engine.answer",
    "Box": "engine.scene",
    "Hints": "engine.hints",
    "Scene": "engine.scene",
    "Sampling": "engine.scene.selection",
    "Session": "engine.session",
    "synth": "engine.synvl3d.synthesis",
    "train": "engine.training.starting",
    "evaluate": "benchmarking",
    "score": "benchmarking",
    **dict.fromkeys(("check", "export", "merge"), "curation"),
}


def open(
    path: str | Path,
    *,
    hints: Hints | None = None,
    sampling: Sampling | None = None,
    store: str | Path | None = None,
    progress: Report = silent,
) -> Session:
    """Read a scan, with the edits of its objects in `store` or in its data set's own store, ready to be asked about.

    `progress` is called during all slow work, and may raise `Cancelled`.
    """
    from deixis.annotate.objects import add_proposals, edit_scene, list_relation_overrides
    from deixis.annotate.view import read_scene_records
    from deixis.engine.hints import NO_HINTS
    from deixis.engine.scene.opening import open_scene
    from deixis.engine.session import Session

    scene = open_scene(path, progress, hints=hints or NO_HINTS)
    scene_records = read_scene_records(scene, path, Path(store).expanduser() if store else None)
    edited_scene = edit_scene(scene, scene_records)
    overrides = list_relation_overrides(scene_records)
    if scene.objects is not None or edited_scene is scene:
        return Session(edited_scene, sampling, progress, relation_overrides=overrides)
    session = Session(scene, sampling, progress, relation_overrides=overrides)
    boxes = add_proposals(edited_scene.objects or (), session.catalogue.boxes)
    return session.among([box.transformed(scene.source_from_scene) for box in boxes])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'deixis' has no attribute '{name}'")
    return getattr(import_module(f"deixis.{_HOMES[name]}"), name)
