"""The process that reads and fuses scans, so that viewing never waits for a model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from deixis.annotate.objects import edit_scene
from deixis.annotate.records import Key
from deixis.annotate.view import read_scene_records
from deixis.app.workers import messages as m
from deixis.app.workers.process import Parent, explained
from deixis.engine import remembered
from deixis.engine.errors import Cancelled, DeixisError, NoIntrinsics, ScanError
from deixis.engine.hints import Hints
from deixis.engine.notes import emit_note
from deixis.engine.progress import Progress
from deixis.engine.scene import Scene
from deixis.engine.scene.box import owners
from deixis.engine.scene.opening import located, open_scene, scene_entry
from deixis.engine.scene.readers import questions_beside, scenes_of
from deixis.engine.scene.rendering import with_views
from deixis.engine.scene.saving import Outline, save_scene
from deixis.engine.scene.selection import Coverage
from deixis.engine.scene.visibility import SEEN, visibility


class Reader:
    """Does one thing at a time, in the order asked."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent
        self._work = ThreadPoolExecutor(1)
        self._wanted: int | None = None
        self._scene = self._viewed = Scene("")
        self._scene_job = 0
        """The job that opened `_scene`. A request of an earlier job was queued behind it, and is for another scan."""
        self._problem = "The reader has no scan open. Open the scan again."
        """Why `_scene` is not the scan that the window shows. Empty if it is."""

    def handle(self, job: int, message: object) -> None:
        match message:
            case m.Open():
                self._wanted = job
                self._work.submit(self._open, job, *message)
            case m.Reopen():
                self._work.submit(self._reopen, job, *message)
            case m.Cancel():
                self._wanted = None
            case m.Survey():
                self._work.submit(self._survey, job, message)
            case m.FindVisibility():
                self._work.submit(self._find_visibility, job, message)
            case m.Save():
                self._work.submit(self._save, job, *message)

    def _open(self, job: int, path: Path, hints: Hints, remember: bool) -> None:
        send = partial(self._parent.send, job)

        def report(progress: Progress) -> None:
            if self._wanted != job:
                raise Cancelled
            send(progress)

        try:
            path = located(path)
            scenes = scenes_of(path)
            path = scenes[0] if scenes else path
            suggestions = questions_beside(path)
            if remember and not hints:
                remembered.keep(path, hints)
            scene = open_scene(path, report, lambda rough: send(m.Preview(rough)), hints)
            if remember:
                remembered.keep(path, hints)
            self._scene = self._viewed = scene
            self._scene_job = job
            self._problem = ""
            bare = replace(scene, points=scene.points[:0], colors=None, instances=None)
            hints = hints or remembered.hints_for(path)
            send(m.Opened(bare, scene_entry(scene.key), path, scenes, suggestions, hints, _read_edits(scene, path)))
            self._viewed = with_views(scene, send)
            coverage = Coverage.of(self._viewed, send)
            send(m.Covered(self._viewed.frames, coverage, coverage.voxels_of(scene, scene.points).astype(np.int32)))
            send(m.Idle())
        except Cancelled:
            send(m.Idle(cancelled=True))
        except NoIntrinsics as error:
            send(m.Idle(str(error)))
            send(m.Unreadable(path, hints))
        except Exception as error:
            send(m.Idle(explained(error)))

    def _reopen(self, job: int, path: Path, hints: Hints, scene_key: str) -> None:
        try:
            self._scene = open_scene(path, hints=hints)
            if self._scene.key != scene_key:
                raise ScanError("Its files have changed since it was opened. Open it again.")
            self._viewed = with_views(self._scene)
            self._problem = ""
        except Exception as error:
            self._problem = f"The reader stopped, and {path.name} could not be reopened. {explained(error)}"
            self._parent.send(job, m.Failed(self._problem))

    def _check_scene(self) -> None:
        if self._problem:
            raise ScanError(self._problem)

    def _compute_visibility_mask(self, request: m.Survey | m.FindVisibility) -> np.ndarray:
        self._check_scene()
        return visibility(self._viewed, request.boxes, among=request.frames).share > SEEN

    def _find_visibility(self, job: int, request: m.FindVisibility) -> None:
        if job < self._scene_job:
            return
        try:
            self._parent.send(job, m.VisibilityFound(request, self._compute_visibility_mask(request)))
        except Exception as error:
            self._parent.send(job, m.Failed(explained(error)))

    def _survey(self, job: int, survey: m.Survey) -> None:
        if job < self._scene_job:
            return
        try:
            seen = self._compute_visibility_mask(survey)
            unedited = [box.to_json() for box in survey.boxes] == [box.to_json() for box in self._scene.objects or ()]
            known = self._scene.instances if unedited else None
            owner = owners(self._scene.points, survey.boxes).astype(np.int16) if known is None else known
            self._parent.send(job, m.Surveyed(owner, seen, survey.edition))
        except Exception as error:
            self._parent.send(job, m.Failed(explained(error)))

    def _save(self, job: int, path: Path, outlines: list[Outline] | None, scene_records: dict[Key, bytes]) -> None:
        try:
            self._check_scene()
            if job < self._scene_job:
                raise ScanError(f"{path.name} was not saved: another scan was opened first.")
            save_scene(edit_scene(self._scene, scene_records), path, outlines)
            self._parent.send(job, m.Saved(f"Saved {path}"))
        except Exception as error:
            self._parent.send(job, m.Saved(explained(error), failed=True))


def _read_edits(scene: Scene, path: Path) -> dict[Key, bytes]:
    """An unreadable store does not prevent viewing."""
    try:
        return read_scene_records(scene, path)
    except DeixisError as error:
        emit_note(f"{path.name}: its objects are shown without any edits. {error}")
        return {}


if __name__ == "__main__":
    line = Parent()
    line.serve(Reader(line).handle)
