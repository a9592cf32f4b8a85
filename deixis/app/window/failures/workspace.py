"""Loading runs, and keeping the 3D view on the chosen case."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, Signal

from deixis.annotate.scoring import score_with_edit_note
from deixis.annotate.tags import Tags
from deixis.app.window.background import Background
from deixis.app.window.failures.case_card import CaseCard
from deixis.app.window.failures.case_list import CaseList
from deixis.app.window.failures.exports import ReportMaker, figure
from deixis.app.window.failures.replay import check_weights, describe_replay, find_run_candidates
from deixis.app.window.failures.review import Review
from deixis.app.window.files import save_image
from deixis.app.window.state import Pinned
from deixis.engine.answer import TASKS, Task
from deixis.engine.errors import DeixisError
from deixis.engine.evaluation.comparison import Comparison, compare_runs
from deixis.engine.evaluation.run import Prediction, Region
from deixis.engine.evaluation.scoring import Scored
from deixis.engine.evaluation.tables import write_csv
from deixis.engine.evaluation.text_metrics import Scores
from deixis.engine.palette import EARLIER, PREDICTED, TRUE
from deixis.engine.progress import Progress
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.selection import Sampling

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow


class _ScoringResult(NamedTuple):
    scored: Scored
    comparison: Comparison | None
    tags: Tags
    weights_note: str


class Failures(QObject):
    loaded = Signal()

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.review: Review | None = None
        self.cases: CaseList | None = None
        self.card: CaseCard | None = None
        self.active = self.loading = False
        self._sources: tuple[Path | None, Path | None] = None, None
        self._scene: str | None = None
        """The scene that is shown or being opened, if it was opened for a case."""
        self._waiting = False
        self._pending_text_metrics = 0
        self._weights_note = ""
        self._in_background = Background(self, self._on_error).run
        window.backend.opened.connect(self._on_opened)
        window.backend.failed.connect(self._on_failed)

    @property
    def busy(self) -> bool:
        """Whether a run is being scored, or its text metrics are."""
        return self.loading or self._pending_text_metrics > 0

    @property
    def drawn(self) -> bool:
        return not (self.busy or self._waiting) and self._window.view.canvas.settled

    def load(self, runs: Sequence[Path], dataset: Path | None = None, annotations: Path | None = None) -> None:
        """Score a run, or two of which the first is the earlier. What is shown stays until that has worked."""

        def score_runs() -> _ScoringResult:
            *older, new = (score_with_edit_note(run, dataset, annotations) for run in runs)
            comparison = compare_runs(new, older[0]) if older else None
            new.notes += comparison.notes if comparison else []
            tags = Tags(new.dataset.folder if new.dataset else new.run.path.parent)
            return _ScoringResult(new, comparison, tags, check_weights(new.run.header))

        self.loading = True
        self._window.status.show_progress(Progress(f"Scoring {runs[-1].name}"), cancellable=False)
        self._in_background(score_runs, partial(self._on_scored, (dataset, annotations)))

    def compare_with(self, earlier: Path) -> None:
        assert self.review
        self.load([earlier, self.review.scored.run.path], *self._sources)

    def set_active(self, active: bool) -> None:
        was, self.active, self._scene, self._waiting = self.active, active, None, False
        if active:
            self._show()
        elif was:
            self._window.state.pin(Pinned())

    def ask(self, text: str, task: Task | None, model: str | None) -> None:
        """Ask from the case's viewpoint and among the run's candidates, and report what differs from the run."""
        assert self.review and self.review.current is not None and self._window.state.scene
        scored = self.review.scored
        case = scored.cases[self.review.current]
        pose = self._window.state.scene.scene_from_source @ case.viewpoint.pose if case.viewpoint else None
        candidates = find_run_candidates(scored, self.review.current)
        self._window.backend.ask(text, task or TASKS[case.protocol], model, pose, candidates)
        if note := describe_replay(scored, model, candidates, self._weights_note):
            self._window.notice.say(note)

    def export_table(self, path: Path) -> None:
        assert self.review
        rows = map(self.review.row, self.review.rows.tolist())
        self._in_background(
            partial(write_csv, rows, path), lambda _: self._say(f"Saved {path}", False), writes_file=True
        )

    def export_figure(self, path: Path) -> None:
        if not self.review or self.review.current is None:
            return
        try:
            save_image(figure(self._window.view.canvas, self.review.row(self.review.current)), path, overwrite=True)
        except DeixisError as error:
            self._say(str(error), True)
        else:
            self._say(f"Saved {path}", False)

    def export_report(self, path: Path) -> None:
        assert self.review
        ReportMaker(self.review, self._window.view.canvas, lambda: self.drawn, path).finished.connect(self._say)

    def _on_error(self, message: str) -> None:
        self.loading = False
        self._window.backend.progressed.emit(None)
        self._say(message, True)

    def _say(self, message: str, failed: bool) -> None:
        (self._window.notice.say if failed else self._window.backend.noticed.emit)(message)

    def _on_scored(self, sources: tuple[Path | None, Path | None], result: _ScoringResult) -> None:
        self.review = review = Review(result.scored, result.comparison, result.tags)
        self._sources = sources
        self._weights_note = result.weights_note
        self.loading = False
        self.cases, self.card = CaseList(review), CaseCard(review)
        self.card.failed.connect(self._window.notice.say)
        review.current_changed.connect(self._show)
        self._window.status.show_progress(None)
        self.loaded.emit()
        if header := review.scored.run.header:
            self._window.coverage.show_sampling(Sampling(*header.sampling))
            self._window.conversation.model.choose(header.model)
        self._window.notice.say(" ".join(review.scored.notes))

        def show_text_metrics(words: Scores) -> None:
            self._pending_text_metrics -= 1
            review.words = words
            review.words_scored.emit()

        def show_error(message: str) -> None:
            self._pending_text_metrics -= 1
            self._say(message, True)

        self._pending_text_metrics += 1
        Background(self, show_error).run(lambda: review.scored.words, show_text_metrics)

    def _show(self) -> None:
        window, review = self._window, self.review
        if not (self.active and review and review.case):
            window.state.pin(Pinned())
            return
        window.conversation.field.setText(review.case.text)
        window.conversation.field.setCursorPosition(0)
        if review.case.scene == self._scene and window.backend.is_open:
            self._pin()
        elif review.case.scene != self._scene or not self._waiting:
            self._scene, self._waiting = review.case.scene, True
            window.state.pin(Pinned())
            if path := review.scored.dataset and review.scored.dataset.scenes.get(review.case.scene):
                window.backend.open(path)
            else:
                self._on_failed()

    def _on_opened(self) -> None:
        if self._waiting and self._window.backend.is_open:
            self._pin()

    def _on_failed(self) -> None:
        """Without its scene, a case is still its boxes."""
        if self._waiting and self.review and self.review.current is not None:
            boxes = (
                *self.review.scored.true_boxes(self.review.current),
                *_boxes(self.review.scored.predictions[self.review.current]),
            )
            self._window.backend.show_only(
                Scene(self._scene or "Unknown scene", objects=boxes).noting("The scene itself is missing.")
            )
            self._pin()

    def _pin(self) -> None:
        review, scene, self._waiting = self.review, self._window.state.scene, False
        if not (review and scene and (at := review.current) is not None):
            return
        prediction, change = review.scored.predictions[at], review.comparison
        earlier = (
            change.old.predictions[change.positions[at]]
            if change and change.positions[at] >= 0 and change.change[at]
            else None
        )

        def placed(boxes: Sequence[Box]) -> list[Box]:
            return [box.transformed(scene.scene_from_source) for box in boxes]

        truth = [(box, TRUE, _caption("right", box)) for box in placed(review.scored.true_boxes(at))]
        guesses = [(box, PREDICTED, _caption("predicted", box)) for box in placed(_boxes(prediction))]
        guesses += [(box, EARLIER, _caption("before", box)) for box in placed(_boxes(earlier))]
        others = placed([*map(Region.box, prediction.runners_up)] if prediction else [])
        self._window.state.pin(Pinned(truth, guesses, others))
        if boxes := [*(one[0] for one in (*truth, *guesses)), *others]:
            viewpoint = review.scored.cases[at].viewpoint
            heading = scene.scene_from_source[:3, :3] @ viewpoint.direction if viewpoint else None
            self._window.view.frame_from_within(boxes, heading)


def _boxes(prediction: Prediction | None) -> list[Box]:
    return [one.box() for one in prediction.boxes] if prediction else []


def _caption(role: str, box: Box) -> str:
    return role if box.label == "object" else f"{role}: {box.label}"
