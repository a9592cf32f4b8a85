"""The tabs that switch between Explore, Annotate and Failures, and the panels that come with the last two."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QFrame, QScrollArea, QTabBar, QWidget

from deixis.app.window.annotate.workspace import Annotate
from deixis.app.window.failures.menu import failures_menu
from deixis.app.window.failures.workspace import Failures
from deixis.app.window.files import ANNOTATIONS
from deixis.app.window.widgets import column, holding

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow

EXPLORE, ANNOTATE, FAILURES = range(3)
_CASES_WIDTH = 470
_Area = Qt.DockWidgetArea


class Workspaces(QTabBar):
    """Failures is hidden until there is a run to look at."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self.failures, self.annotate = window, Failures(window), Annotate(window)
        self._docks = {
            title: QDockWidget(title, window) for title in ("Cases", "Case", "Descriptions", "Description", "Object")
        }
        self._explore_layout, self._shown = window.saveState(), EXPLORE
        for title, dock in self._docks.items():
            dock.setObjectName(title)
            dock.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
            dock.hide()
        self.setDrawBase(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for name in ("Explore", "Annotate", "Failures"):
            self.addTab(name)
        self.setTabVisible(FAILURES, False)
        self.menu = failures_menu(window, self)
        self.annotate.set_active(False)
        self.failures.loaded.connect(self._on_run)
        self.annotate.loaded.connect(self._on_collection)
        self.currentChanged.connect(self._on_switch)

    def choose_run(self, with_annotations: bool = False) -> None:
        files = self._window.files
        run = files.existing("Open a run", "Runs", ".jsonl")
        annotations = files.existing("Open its annotations", *ANNOTATIONS) if run and with_annotations else None
        if run and (annotations or not with_annotations):
            self.open_run(run, annotations)

    def open_run(self, run: Path, annotations: Path | None = None) -> None:
        """On the data set that is open, if one is."""
        scenes = self._window.scenes.paths
        self.failures.load([run], scenes[0].parents[1] if scenes else None, annotations)

    def annotate_answer(self) -> None:
        """Keep the answer that is lit as a description, and show it."""
        turn, path = self._window.state.shown, self._window.backend.path
        if turn and (answer := turn.answer) and path:

            def keep() -> None:
                self.annotate.keep(answer, turn.ask.viewpoint)
                self.setCurrentIndex(ANNOTATE)

            if self.annotate.has(path):
                keep()
            else:
                self.annotate.load(path, then=keep)

    def annotate_case(self) -> None:
        review = self.failures.review
        if not (review and (case := review.case)):
            return
        if not (review.scored.dataset and review.scored.annotations):
            self._window.notice.say("To edit a case, open the run with its data set and its annotations.")
            return

        def show() -> None:
            self.annotate.show_case([case.id, f"{case.benchmark}:{case.id}"])
            self.setCurrentIndex(ANNOTATE)

        self.annotate.load(review.scored.dataset.folder, review.scored.annotations, then=show)

    def arrange(self) -> None:
        """Lay out the panels of the workspace that is showing, unless that is Explore."""
        if self.currentIndex() == EXPLORE:
            return
        window, failures = self._window, self.currentIndex() == FAILURES
        left, top, below = (
            self._docks[title]
            for title in (("Cases", "Case", "Object") if failures else ("Descriptions", "Description", "Object"))
        )
        below = window.docks[1] if failures else below
        for dock in (*window.docks[:2], window.training_dock, *self._docks.values()):
            dock.hide()
        window.setCorner(Qt.Corner.BottomLeftCorner, _Area.LeftDockWidgetArea)
        for area, dock in (
            (_Area.LeftDockWidgetArea, left),
            (_Area.RightDockWidgetArea, top),
            (_Area.RightDockWidgetArea, below),
        ):
            window.addDockWidget(area, dock)
            dock.setVisible(dock is not self._docks["Object"])
        window.docks[2].setVisible(failures)
        window.resizeDocks([left, top], [_CASES_WIDTH, 300] if failures else [330, 360], Qt.Orientation.Horizontal)
        window.resizeDocks([top, below], [1, 1] if failures else [1, 2], Qt.Orientation.Vertical)

    def _fill(self, title: str, *parts: QWidget | None, scrolling: bool = False) -> None:
        panel = holding(column(*parts, margin=6))
        if scrolling:
            panel, content = QScrollArea(widgetResizable=True), panel
            panel.setFrameShape(QFrame.Shape.NoFrame)
            panel.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            panel.setWidget(content)
        old: QWidget | None = self._docks[title].widget()
        self._docks[title].setWidget(panel)
        if old:
            old.deleteLater()

    def _on_run(self) -> None:
        assert self.failures.cases
        self._fill("Cases", self.failures.cases)
        self._fill("Case", self.failures.card, None, scrolling=True)
        self.setTabVisible(FAILURES, True)
        self._window.menuBar().adjustSize()
        if self.currentIndex() == FAILURES:
            self.failures.set_active(True)
        self.setCurrentIndex(FAILURES)
        self.failures.cases.table.setFocus()

    def _on_collection(self) -> None:
        annotate = self.annotate
        self._fill("Descriptions", annotate.queue)
        self._fill("Description", annotate.words, scrolling=True)
        self._fill("Object", annotate.regions.panel)
        annotate.regions.selection_changed.connect(
            lambda: self._docks["Object"].setVisible(annotate.active and bool(annotate.regions.box))
        )
        annotate.set_active(self.currentIndex() == ANNOTATE)

    def _on_switch(self, index: int) -> None:
        window = self._window
        window.view.standing.setChecked(False)
        window.view.standing.setVisible(index == EXPLORE)
        window.view.standing.setEnabled(index == EXPLORE)
        window.coverage.curve.setVisible(index == EXPLORE)  # The frames need its room.
        for action in (self.menu.menuAction(), *self.menu.actions()):
            action.setVisible(index == FAILURES)
        if index == EXPLORE:
            window.restoreState(self._explore_layout)
            for dock in self._docks.values():
                dock.hide()
        else:
            window.show_view()
            self._explore_layout = window.saveState() if self._shown == EXPLORE else self._explore_layout
            self.arrange()
        self._shown, path = index, window.backend.path
        if index != ANNOTATE:
            self.annotate.set_active(False)
        window.backend.set_edits_enabled(index != FAILURES)
        self.failures.set_active(index == FAILURES)
        window.backend.eager = index == EXPLORE  # Stepping through scenes must not set the models to work on each.
        if index == ANNOTATE and (self.annotate.has(path) or not path):
            self.annotate.set_active(True)
        elif index == ANNOTATE and path and not self.annotate.loading:
            self.annotate.load(path)
