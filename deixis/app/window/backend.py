"""The window's side of its child processes: it sends them requests, and puts what comes back into the state."""

import itertools
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer, Signal

from deixis.annotate.records import Key
from deixis.app.launch import READER
from deixis.app.window.state import State, Turn
from deixis.app.workers import messages as m
from deixis.app.workers.edits import apply_edits
from deixis.app.workers.process import Died, NoteHandler, Worker
from deixis.engine import notes
from deixis.engine.answer import Task
from deixis.engine.errors import ScanError
from deixis.engine.hints import NO_HINTS, Hints
from deixis.engine.progress import Progress
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.readers.hdf5 import read_points
from deixis.engine.scene.saving import Outline
from deixis.engine.scene.selection import Sampling

ENGINE = "deixis.app.workers.engine"
_SETTLE_MILLISECONDS = 700
_VISIBILITY_DELAY_MILLISECONDS = 200
_CRASH_LOOP_SECONDS = 120


class Backend(QObject):
    """Owns the reader and the engine, and starts either again if it dies."""

    progressed = Signal(object)
    """A `Progress`, or None when there is no more work."""
    opened = Signal(object)
    """The `Opened` message."""
    failed = Signal(str)
    """Something could not be done."""
    noticed = Signal(str)
    """A passing remark for the status bar."""
    note_emitted = Signal(str)
    """A note of this process or of a child."""
    _note_logged = Signal(str)
    hints_needed = Signal(object, object)
    """A scan's path, and the hints that were not enough."""
    save_finished = Signal(bool)
    """Whether the scan was saved."""
    asking_changed = Signal()
    _from_reader = Signal(int, object)
    _from_engine = Signal(int, object)

    def __init__(self, state: State, reader: Worker | None = None, reading: bool = False) -> None:
        """`reading` says that `reader` has already been sent job 1."""
        super().__init__()
        self._state = state
        self._from_reader.connect(self._on_reader, Qt.ConnectionType.QueuedConnection)
        self._from_engine.connect(self._on_engine, Qt.ConnectionType.QueuedConnection)
        # Queued, so that a note that arrives before the window is built is delivered after it.
        self._note_logged.connect(self.note_emitted, Qt.ConnectionType.QueuedConnection)
        self._note_handler = NoteHandler(self._note_logged.emit)
        notes.LOGGER.addHandler(self._note_handler)
        self.reader = self._listening(reader or Worker(READER))
        self.engine: Worker | None = None
        self.reading, self.preparing = reading, False
        self.can_ask = self.saving = False
        self.eager = True
        """Whether a scan is prepared as soon as it is open, and not only when it is asked about."""
        self.obstacle = ""
        """Why asking does not work, if it does not."""
        self._latest = int(reading)  # The job that was opened last...
        self._shown = 0  # ...and the one on the screen, which differ while a scan is read or if it was refused.
        self._path: Path | None = None
        self.hints = NO_HINTS
        """Those that it was read with."""
        self._crashed_at = -np.inf
        self._reader_crash_time = -np.inf
        self._stopped = False
        self._engine_boxes: tuple[Box, ...] = ()
        """The scan's own objects, or those that the engine has found."""
        self._scene_records: dict[Key, bytes] = {}
        self._edits_enabled = True
        self._matching: tuple[int, Turn] | None = None
        self._tickets = itertools.count(1)
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._settle.timeout.connect(self.prepare)
        self._resurvey = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._resurvey.timeout.connect(self._survey)
        self._visibility_timer = QTimer(self, singleShot=True, interval=_VISIBILITY_DELAY_MILLISECONDS)
        self._visibility_timer.timeout.connect(self._request_visibility)
        state.highlights_changed.connect(self._visibility_timer.start)

    @property
    def is_open(self) -> bool:
        """Whether the scan that was opened last is the one on the screen, whole."""
        return self._path is not None and self._shown == self._latest

    @property
    def path(self) -> Path | None:
        """That of the scan on the screen."""
        return self._path

    def set_scene_records(self, scene_records: dict[Key, bytes]) -> None:
        """Replace the edits of the shown scene's objects."""
        if scene_records != self._scene_records:
            self._scene_records = scene_records
            self._show_objects()

    def set_edits_enabled(self, enabled: bool) -> None:
        """Without edits, the published objects are shown and asked about."""
        if enabled != self._edits_enabled:
            self._edits_enabled = enabled
            self._show_objects()

    def show_only(self, scene: Scene) -> None:
        """Show a scene that has no file, and so cannot be asked about."""
        self._shown = self._latest = self._latest + 1
        self._path, self.reading, self.preparing = None, False, False
        for worker in filter(None, (self.reader, self.engine)):
            worker.send(self._shown, m.Cancel())
        self._set_scene(scene, {})
        self._set_asking(False, "")
        self.progressed.emit(None)

    def open(self, path: Path, hints: Hints | None = None) -> None:
        """Open a scan or a data set. What is shown stays until there is something to replace it."""
        self._latest += 1
        self.reading = True
        self.reader.send(self._latest, m.Open(path.absolute(), hints or NO_HINTS, remember=hints is not None))
        self.progressed.emit(Progress(f"Opening {path.name}"))

    def save(self, path: Path, outlines: list[Outline] | None = None) -> None:
        self.saving = True
        self.reader.send(self._shown, m.Save(path, outlines, self._get_active_records()))
        self.noticed.emit(f"Saving {path.name}…")

    def prepare(self) -> None:
        """Start or resume preparing the scene."""
        if self._stopped or self._path is None or self._state.covered is None:
            return
        if self.engine is None:
            self.engine = Worker(ENGINE)
            self.engine.listen(self._from_engine.emit)
            self.engine.send(self._shown, m.Open(self._path, self.hints))
        self.preparing = True
        self.engine.send(self._shown, m.Prepare(self._state.sampling))
        self._set_asking(self.can_ask, "")

    def cancel(self) -> None:
        """Stop reading, or else preparing."""
        if self.reading:
            self.reader.send(self._latest, m.Cancel())
        elif self.engine:
            self.engine.send(self._shown, m.Cancel())

    def set_sampling(self, sampling: Sampling) -> None:
        self._state.set_sampling(sampling)
        self._resurvey.start()
        if self.eager or self.can_ask:
            self._settle.start()

    def ask(
        self,
        text: str,
        task: Task | None,
        model: str | None,
        viewpoint: np.ndarray | None,
        among: tuple[Box, ...] | None = None,
    ) -> None:
        """Ask about the scene. `viewpoint` is the camera's pose, which says what is left and what is right."""
        models = [model, *filter(None, [self._state.rival])]
        turns = [Turn(m.Ask(next(self._tickets), text, task, one, viewpoint, among=among)) for one in models]
        if len(turns) == 2:
            turns[0].rival, turns[1].rival = turns[1], turns[0]
        for turn in turns:
            self._submit(turn)
        self._state.show_turn(turns[0])

    def describe(self, box: Box) -> None:
        """Select an object and caption it, in place of any caption that is still being written."""
        if turn := self._state.caption_of(box):
            self._state.show_turn(turn)
            return
        for turn in list(self._state.turns):
            if turn.pending and turn.ask.about:
                self.withdraw(turn)
        self._submit(Turn(m.Ask(next(self._tickets), f"Describe this {box.label}", model=self._state.model, about=box)))

    def describe_all(self) -> None:
        state = self._state
        if not (things := tuple(box for box in state.objects if box.label not in ("wall", "floor", "ceiling"))):
            self.noticed.emit("There are no objects to describe yet.")
            return
        self._submit(Turn(m.Ask(next(self._tickets), "Describe every object", model=state.model, every=things)))

    def match(self, turn: Turn) -> None:
        """Find how well each point matches a turn's text, in place of any other that is being matched."""
        if not self.engine or (self._matching and self._matching[1] is turn):
            return
        if self._matching:
            self.engine.send(self._shown, m.Withdraw(self._matching[0]))
        self._matching = next(self._tickets), turn
        self.engine.send(self._shown, turn.ask._replace(ticket=self._matching[0], matching=True))

    def withdraw(self, turn: Turn) -> None:
        if self.engine:
            self.engine.send(self._shown, m.Withdraw(turn.ask.ticket))
        self._refuse(turn, "Stopped.")

    def stop(self) -> None:
        """For good. Messages that are already queued are dropped too."""
        self._stopped = True
        notes.LOGGER.removeHandler(self._note_handler)
        self._settle.stop()
        self._resurvey.stop()
        for worker in filter(None, (self.reader, self.engine)):
            worker.stop()

    def _submit(self, turn: Turn) -> None:
        turn.status = "Thinking…" if self.can_ask else "Waiting for the objects to be found…"
        self._state.add_turn(turn)
        if self._path is None and not self.reading:
            self._refuse(turn, "There is no scan to ask about.")
            return
        if self._settle.isActive() or not (self.engine and (self.preparing or self.can_ask)):
            self._settle.stop()
            self.prepare()
        if self._state.covered:
            self._send_question(turn)

    def _send_question(self, turn: Turn) -> None:
        if self.engine:
            self.engine.send(self._shown, turn.ask._replace(scene_records=self._get_active_records()))

    def _get_active_records(self) -> dict[Key, bytes]:
        return self._scene_records if self._edits_enabled else {}

    def _set_scene(self, scene: Scene | None, scene_records: dict[Key, bytes], same_scan: bool = False) -> None:
        self._scene_records = scene_records
        self._engine_boxes = (scene.objects or ()) if scene else ()
        self._state.set_scene(scene, same_scan)
        self._show_objects()

    def _show_objects(self) -> None:
        if scene := self._state.scene:
            boxes = apply_edits(scene, self._get_active_records(), self._engine_boxes)
            if boxes is not self._state.objects:
                self._state.set_objects(boxes)
                self._resurvey.start()

    def _listening(self, reader: Worker) -> Worker:
        def relay(job: int, message: object) -> None:
            if isinstance(message, m.Opened):  # Still on the pipe's thread, so the window does not wait for the disk.
                try:
                    points, colors = read_points(message.entry)
                    message = message._replace(scene=replace(message.scene, points=points, colors=colors))
                except ScanError as error:
                    message = m.Idle(str(error))
            self._from_reader.emit(job, message)

        reader.listen(relay)
        return reader

    def _on_reader(self, job: int, message: object) -> None:
        if self._stopped:
            return
        if isinstance(message, Died):
            self._on_reader_death()
        if isinstance(message, m.Saved):
            self.saving = False
            (self.failed if message.failed else self.noticed).emit(message.message)
            self.save_finished.emit(not message.failed)
        if job not in (self._latest, self._shown):
            return
        match message:
            case Progress():
                self.progressed.emit(message)
            case m.Preview(scene) | m.Opened(scene):
                same_scan, self._shown, self._path = job == self._shown, job, None
                self.preparing = False
                self._set_scene(scene, message.scene_records if isinstance(message, m.Opened) else {}, same_scan)
                self._set_asking(False, "")
                if self.engine:
                    self.engine.send(job, m.Cancel())
                if isinstance(message, m.Opened):
                    self._path, self.hints = message.path, message.hints
                    self.opened.emit(message)
            case m.Covered() if job == self._shown and self._path:
                self._state.set_covered(message)
                self._survey()
                if self.engine:
                    self.engine.send(job, m.Open(self._path, self.hints))
                if self.eager or any(turn.pending for turn in self._state.turns):
                    self.prepare()
                for turn in self._state.turns:
                    if turn.pending:
                        self._send_question(turn)
            case m.Unreadable(path, hints):
                self.hints_needed.emit(path, hints)
            case m.VisibilityFound() if job == self._shown:
                self._state.add_visibility(message)
            case m.Failed(problem):
                self.failed.emit(problem)
            case m.Surveyed():
                self._state.set_survey(message)
            case m.Idle(problem):
                self._end_reading(job, problem)

    def _end_reading(self, job: int, problem: str) -> None:
        if job == self._shown and self._path is None:
            self._set_scene(None, {})  # A preview is not the scan.
        if job == self._latest:
            self.reading = False
        if not (self.reading or self.preparing):
            self.progressed.emit(None)
        if problem:
            self.failed.emit(problem)

    def _on_reader_death(self) -> None:
        was_reading, self.reader = self.reading, self._listening(Worker(READER))
        if self.saving:
            self._on_reader(self._shown, m.Saved("The scan was not saved: the reader stopped.", failed=True))
        if was_reading:
            self._end_reading(
                self._latest, "The scan could not be read: the reader stopped, perhaps for lack of memory."
            )
        if self._path is None or self._state.scene is None:
            return
        previous_crash_time = self._reader_crash_time
        self._reader_crash_time = time.monotonic()
        if not was_reading and self._reader_crash_time - previous_crash_time < _CRASH_LOOP_SECONDS:
            self.failed.emit(f"The reader keeps stopping, perhaps for lack of memory. Open {self._path.name} again.")
            return
        self.reader.send(self._shown, m.Reopen(self._path, self.hints, self._state.scene.key))
        self._survey()

    def _on_engine(self, job: int, message: object) -> None:
        if self._stopped:
            return
        if isinstance(message, Died):
            self._on_engine_death(message.code)
        if job != self._shown:
            return
        match message:
            case Progress() if not self.reading:
                self.progressed.emit(message)
            case m.Objects(boxes):
                known = self._engine_boxes
                if len(boxes) != len(known) or any(
                    a.to_json() != b.to_json() for a, b in zip(boxes, known, strict=True)
                ):
                    self._engine_boxes = boxes
                    self._show_objects()
                    self._resurvey.stop()
                    self._survey()
                self._set_asking(True, "")
            case m.Idle(problem, cancelled):
                self.preparing = False
                self._set_asking(self.can_ask, problem or ("Preparation was cancelled." if cancelled else ""))
                if not self.reading:
                    self.progressed.emit(None)
            case m.Working(ticket) | m.Matched(ticket) | m.Refused(ticket) if (
                self._matching and self._matching[0] == ticket
            ):
                self._advance_match(self._matching[1], message)
            case m.Working(ticket) | m.Words(ticket) | m.Answered(ticket) | m.Refused(ticket):
                for turn in self._state.turns:
                    if turn.ask.ticket == ticket and turn.pending:
                        self._advance(turn, message)

    def _advance_match(self, turn: Turn, message: object) -> None:
        self.progressed.emit(message.progress if isinstance(message, m.Working) else None)
        if isinstance(message, m.Matched):
            self._state.set_match(turn, message.levels)
        elif isinstance(message, m.Refused):
            self.failed.emit(message.reason)

    def _advance(self, turn: Turn, message: object) -> None:
        match message:
            case m.Working(_, (label, done, total)):
                turn.status = f"{label}: {done} of {total}" if total else f"{label}…"
            case m.Words(_, so_far):
                turn.words, turn.status = so_far, ""
            case m.Answered(_, answer):
                turn.answer, turn.words, turn.status = answer, answer.answer or "", ""
            case m.Refused(_, reason):
                turn.failed, turn.status = True, reason
        self._state.update_turn(turn)

    def _on_engine_death(self, code: int) -> None:
        self.engine, self.preparing, self._matching = None, False, None
        cause = "it was killed, perhaps for lack of memory" if code == -9 else f"exit status {code}"
        for turn in self._state.turns:
            if turn.pending:
                self._refuse(turn, f"The engine stopped ({cause}). Ask again.")
        again, self._crashed_at = time.monotonic() - self._crashed_at < _CRASH_LOOP_SECONDS, time.monotonic()
        self._set_asking(False, f"The engine keeps stopping ({cause})." if again else "")
        self.progressed.emit(None)
        if not again:
            self.noticed.emit("The engine stopped and was started again.")
            self.prepare()

    def _refuse(self, turn: Turn, reason: str) -> None:
        self._advance(turn, m.Refused(turn.ask.ticket, reason))

    def _survey(self) -> None:
        if self._state.objects and self._path and self._state.covered:
            self.reader.send(self._shown, m.Survey(self._state.edition, self._state.objects, self._state.chosen.order))

    def _request_visibility(self) -> None:
        state = self._state
        if self._path and state.chosen.order and (boxes := state.find_unsurveyed_boxes()):
            self.reader.send(self._shown, m.FindVisibility(boxes, state.chosen.order))

    def _set_asking(self, can_ask: bool, obstacle: str) -> None:
        self.can_ask, self.obstacle = can_ask, obstacle
        self.asking_changed.emit()
