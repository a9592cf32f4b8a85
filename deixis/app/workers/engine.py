"""The process that runs the models. One thread prepares; another answers, and goes first."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from deixis.app.workers import messages as m
from deixis.app.workers.edits import apply_edits
from deixis.app.workers.process import Parent, explained
from deixis.engine.answer import Answer
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import Cancelled
from deixis.engine.experts import trained_for
from deixis.engine.models import Models
from deixis.engine.progress import Progress
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.selection import Sampling
from deixis.engine.session import Session


class Job:
    """The work on one scan. All fields are guarded by `_changed`."""

    def __init__(self, scan: m.Open, models: Models, send: Callable[[object], None]) -> None:
        self._scan, self._models, self._send = scan, models, send
        self._changed = threading.Condition()
        self._session: Session | None = None
        self._among: tuple[object, Session] | None = None
        self._sampling = Sampling()
        self._questions: dict[int, m.Ask] = {}
        self._ticket = 0
        self._to_prepare = self._preparing = self._interrupted = self._answering = self._closed = False
        self._preparer = threading.Thread(target=self._prepare_forever, daemon=True)
        self._answerer = threading.Thread(target=self._answer_forever, daemon=True)
        self._preparer.start()
        self._answerer.start()

    def handle(self, message: object) -> None:
        with self._changed:
            match message:
                case m.Prepare(sampling):
                    self._sampling, self._to_prepare, self._interrupted = sampling, True, False
                case m.Cancel():
                    self._interrupted = True
                case m.Open():
                    self._closed = True
                    self._questions.clear()
                case m.Withdraw(ticket):
                    self._questions.pop(ticket, None)
                case m.Ask():
                    self._questions[message.ticket] = message
                    # Preparation that was cancelled, or that failed, is taken up again by a question that needs it.
                    if not self._ready() and (not self._preparing or self._interrupted):
                        self._to_prepare, self._interrupted = True, False
            self._changed.notify_all()

    def _ready(self) -> bool:
        return bool(self._session and self._session.ready)

    def _report(self, progress: Progress) -> None:
        if threading.current_thread() is self._answerer:  # A download may report from a thread of its own.
            self._tell(m.Working(self._ticket, progress))
            return
        with self._changed:
            # A download goes on, as the question may be waiting for that very file.
            self._changed.wait_for(lambda: not self._answering or progress.label.startswith("Downloading"))
            if self._interrupted or self._closed or self._to_prepare:
                raise Cancelled
        self._send(progress)

    def _tell(self, message: m.Working | m.Words) -> None:
        if message.ticket not in self._questions:
            raise Cancelled
        self._send(message)

    def _prepare_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._to_prepare or self._closed)
                if self._closed:
                    return
                self._to_prepare, self._preparing = False, True
            outcome = self._prepare()
            with self._changed:
                self._preparing = False
                if not self._to_prepare:
                    for ticket in [] if self._ready() else list(self._questions):
                        del self._questions[ticket]
                        self._send(m.Refused(ticket, outcome.problem or "Preparation was cancelled."))
                    self._send(outcome)
                self._changed.notify_all()

    def _prepare(self) -> m.Idle:
        try:
            self._report(Progress("Starting the engine"))
            if not self._session:
                scene = open_scene(self._scan.path, hints=self._scan.hints)
                self._session = Session(scene, report=self._report, models=self._models)
            self._session.sampling = self._sampling
            self._session.prepare(self._on_objects)
        except Cancelled:
            return m.Idle(cancelled=True)
        except Exception as error:
            return m.Idle(explained(error))
        return m.Idle()

    def _on_objects(self) -> None:
        assert self._session
        self._send(m.Objects(self._session.catalogue.boxes))
        with self._changed:
            self._changed.notify_all()

    def _answer_forever(self) -> None:
        while True:
            with self._changed:
                self._answering = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed or (self._questions and self._ready()))
                if self._closed:
                    break
                ask = next(iter(self._questions.values()))
                self._ticket, self._answering = ask.ticket, True
            try:
                self._send(self._matched(ask) if ask.matching else m.Answered(ask.ticket, self._answer(ask)))
            except Cancelled:
                pass
            except Exception as error:
                self._send(m.Refused(ask.ticket, explained(error)))
            with self._changed:
                self._questions.pop(ask.ticket, None)
        self._preparer.join()
        self._session = self._among = None  # They report to this job, and in a cycle they would linger.

    def _matched(self, ask: m.Ask) -> m.Matched:
        """By the model that was asked, if that has patches."""
        assert self._session
        name = trained_for(ask.model, "ground")
        model = name if name and checkpoint(name).card.model == "video3d" else "video3d"
        shares = np.nan_to_num(self._session.relevance(ask.text, model=model))
        return m.Matched(ask.ticket, (255 * shares).astype(np.uint8))

    def _select_session(self, ask: m.Ask) -> Session:
        """The session whose objects are the request's candidates, or else the scene's with their edits."""
        assert self._session
        scene = self._session.scene
        candidates = ask.among
        if candidates is None and ask.scene_records:
            boxes = apply_edits(scene, ask.scene_records, self._session.catalogue.boxes)
            if boxes is not self._session.catalogue.boxes:
                candidates = tuple(box.transformed(scene.source_from_scene) for box in boxes)
        if candidates is None:
            return self._session
        key = [box.to_json() for box in candidates]
        if not self._among or self._among[0] != key:
            self._among = key, self._session.among(candidates)
        self._among[1].sampling = self._sampling
        return self._among[1]

    def _captions(self, ask: m.Ask) -> Answer:
        assert self._session
        boxes = [box.transformed(self._session.scene.source_from_scene) for box in ask.every]
        lines, seconds = [], 0.0
        self._tell(m.Working(ask.ticket, Progress("Describing", 0, len(boxes))))
        for box, answer in zip(boxes, self._select_session(ask).describe_all(boxes, model=ask.model), strict=True):
            lines.append(f"{box.label} #{box.id}: {answer.answer}")
            seconds += answer.seconds
            self._tell(m.Words(ask.ticket, "\n".join(lines)))
            self._tell(m.Working(ask.ticket, Progress("Describing", len(lines), len(boxes))))
        return Answer(ask.text, "caption", "\n".join(lines), seconds=seconds)

    def _answer(self, ask: m.Ask) -> Answer:
        def on_words(so_far: str) -> None:
            self._tell(m.Words(ask.ticket, so_far))

        assert self._session
        scene = self._session.scene
        if ask.every:
            return self._captions(ask)
        if ask.about:
            answer = self._select_session(ask).describe(
                ask.about.transformed(scene.source_from_scene), model=ask.model, on_words=on_words
            )
        else:
            pose = None if ask.viewpoint is None else scene.source_from_scene @ ask.viewpoint
            session = self._select_session(ask)
            answer = session.ask(ask.text, task=ask.task, model=ask.model, viewpoint=pose, on_words=on_words)
        return answer.transformed(scene.scene_from_source)


def main() -> None:
    """Serve the window until it closes."""
    parent, models = Parent(), Models()
    job: Job | None = None

    def handle(number: int, message: object) -> None:
        nonlocal job
        if job:
            job.handle(message)
        if isinstance(message, m.Open):
            job = Job(message, models, partial(parent.send, number))

    parent.serve(handle)


if __name__ == "__main__":
    main()
