"""The window: its panels, and the wires between them."""

import sys
from functools import partial
from pathlib import Path
from typing import cast, get_args

from PySide6.QtCore import QByteArray, QSettings, QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QDockWidget, QLayout, QMainWindow, QMenu, QMessageBox, QStackedWidget

from deixis.app.window.backend import Backend
from deixis.app.window.conversation import Conversation
from deixis.app.window.coverage_panel import CoveragePanel
from deixis.app.window.files import Files, save_image
from deixis.app.window.film_strip import FilmStrip
from deixis.app.window.hints_dialog import HintsDialog
from deixis.app.window.menus import build_menus
from deixis.app.window.note_bar import NoteBar
from deixis.app.window.object_list import ObjectList, SceneList
from deixis.app.window.presenting import Presentation
from deixis.app.window.scene_view import SceneView
from deixis.app.window.state import State
from deixis.app.window.status_bar import StatusBar
from deixis.app.window.theme import Theme, apply_theme
from deixis.app.window.training.panel import TrainingPanel
from deixis.app.window.welcome import Welcome
from deixis.app.window.widgets import Notice, column, holding, row
from deixis.app.window.workspaces import Workspaces
from deixis.app.workers.messages import Opened
from deixis.engine.answer import Task
from deixis.engine.errors import DeixisError
from deixis.engine.hints import Hints
from deixis.engine.places import DEMO
from deixis.engine.progress import Progress
from deixis.engine.scene import Box
from deixis.engine.scene.readers import SUFFIXES
from deixis.engine.scene.saving import Outline

_RECENT = 8
_Area = Qt.DockWidgetArea


class MainWindow(QMainWindow):
    def __init__(self, state: State, backend: Backend, settings: QSettings) -> None:
        super().__init__()
        sys.setswitchinterval(0.001)  # Each event needs the interpreter's lock back from the drawing thread.
        self.state, self.backend, self.settings = state, backend, settings
        self.saves_layout = True
        stored = settings.value("theme")
        self.theme: Theme = stored if stored in get_args(Theme) else "system"
        apply_theme(self.theme)
        self.view, self.welcome, self.notice = SceneView(state), Welcome(), Notice("Dismiss")
        self.scenes, self.objects, self.conversation = SceneList(), ObjectList(state), Conversation(state)
        self.strip, self.coverage, self.status = FilmStrip(state), CoveragePanel(state), StatusBar()
        self.files = Files(self, lambda: next((str(Path(path).parent) for path in self._recent()), ""))
        self.recent_menu = QMenu("Open &recent", self)
        self.notes = NoteBar(state)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(self.view)
        self.setCentralWidget(holding(column(self.notice, self.notes, self._pages)))
        self.setStatusBar(self.status)
        frames = row(self.strip, self.coverage, margin=4)
        frames.setStretch(0, 1)
        self.docks = (
            self._dock("Objects", column(self.scenes, self.objects, margin=6)),
            self._dock("Conversation", column(self.conversation)),
            self._dock("Frames", frames),
        )
        self.training = TrainingPanel(settings)
        self.training_dock = self._dock("Training", column(self.training))
        self.workspaces = Workspaces(self)
        self.failures, self.annotate = self.workspaces.failures, self.workspaces.annotate
        self.centralWidget().layout().insertWidget(0, self.annotate.trouble)  # type: ignore[union-attr]
        self.menuBar().setCornerWidget(self.workspaces)
        self.presentation = Presentation(self)
        self._need_scene = build_menus(self)
        self._connect()
        self.setAcceptDrops(True)
        self.resize(self.screen().availableSize().boundedTo(QSize(1400, 880)))
        self.restoreGeometry(cast(QByteArray, settings.value("geometry", QByteArray())))
        self.reset_layout()
        self._layout = cast(QByteArray, settings.value("layout", self.saveState()))
        self._pages.setCurrentWidget(self.view)
        self.restoreState(self._layout)
        self._show_recent()
        self._on_scene_change()

    def ask(self, text: str, task: Task | None = None, model: str | None = None) -> None:
        if self.failures.active and self.failures.review and self.failures.review.case:
            self.failures.ask(text, task, model)
        else:
            self.backend.ask(text, task, model, self.view.viewpoint)

    def open(self, path: Path, hints: Hints | None = None) -> None:
        self.notice.say("")
        self.notes.clear_notes()
        if path.suffix.lower() == ".jsonl":
            self.workspaces.open_run(path)
        else:
            self.workspaces.setCurrentIndex(0)
            self.backend.open(path, hints)

    def show_view(self) -> None:
        """In place of the welcome screen."""
        if self._pages.currentWidget() is not self.view:
            self._pages.setCurrentWidget(self.view)
            self.restoreState(self._layout)

    def open_demo(self) -> None:
        self.open(DEMO)

    def choose_folder(self) -> None:
        if path := self.files.folder("Open a scan's folder"):
            self.open(path)

    def choose_file(self) -> None:
        if path := self.files.existing("Open a scan", "Scans", *SUFFIXES):
            self.open(path)

    def save_scene(self) -> None:
        if target := self.files.target("Save as one file", {"Deixis scene": ".h5"}):
            self.backend.save(target.path)

    def export_scene(self) -> None:
        """With the boxes that are drawn."""
        if target := self.files.target("Export for other viewers", {"glTF": ".glb", "PLY": ".ply"}):
            self.backend.save(target.path, [Outline(*mark[:3]) for mark in self.view.canvas.marks])

    def ask_for_hints(self, path: Path | None = None, hints: Hints | None = None) -> None:
        """For the scan that is open, if no other is named."""
        if path := path or self.backend.path:
            dialog = HintsDialog(path, self.backend.hints if hints is None else hints, self)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.chosen.connect(self.open)
            dialog.open()

    def save_picture(self) -> None:
        if target := self.files.target("Save a picture", {"Picture": ".png"}, replacing=True):
            try:
                save_image(self.view.canvas.grab(), target.path, overwrite=True)  # The dialog has asked.
            except DeixisError as error:
                self.notice.say(str(error))

    def focus_question(self) -> None:
        self.docks[1].show()
        self.conversation.field.setFocus()

    def show_training(self) -> None:
        self.training_dock.show()
        self.training_dock.raise_()
        self.resizeDocks([self.training_dock], [330], Qt.Orientation.Horizontal)

    def escape(self) -> None:
        pending = [turn for turn in self.state.turns if turn.pending]
        for turn in pending:
            self.backend.withdraw(turn)
        if not pending:
            self.state.select(None)

    def set_theme(self, theme: Theme) -> None:
        self.theme = theme
        self.settings.setValue("theme", theme)
        apply_theme(theme)

    def reset_layout(self) -> None:
        self.setCorner(Qt.Corner.BottomRightCorner, _Area.RightDockWidgetArea)
        areas = _Area.LeftDockWidgetArea, _Area.RightDockWidgetArea, _Area.BottomDockWidgetArea
        for dock, area in zip(self.docks, areas, strict=True):
            self.addDockWidget(area, dock)
            dock.setFloating(False)
            dock.show()
        self.tabifyDockWidget(self.docks[0], self.training_dock)
        self.training_dock.hide()
        self.resizeDocks(self.docks[:2], [215, 320], Qt.Orientation.Horizontal)
        self.resizeDocks(self.docks[2:], [165], Qt.Orientation.Vertical)
        self.workspaces.arrange()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.open(next(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()))

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.annotate.unsaved:
            self.annotate.desk.retry()
        if self.annotate.unsaved and not self._may_lose_the_edit():
            event.ignore()
            return
        if self.backend.saving:
            event.ignore()
            self.backend.save_finished.connect(self._close_if_saved, Qt.ConnectionType.SingleShotConnection)
            return
        self.presentation.leave()
        self.workspaces.setCurrentIndex(0)  # The layout that is remembered is Explore's.
        if self.saves_layout:
            self.settings.setValue("geometry", self.saveGeometry())
            layout = self.saveState() if self._pages.currentWidget() is self.view else self._layout
            self.settings.setValue("layout", layout)
        self.backend.stop()
        self.annotate.stop()
        self.view.stop()
        self.strip.pictures.stop()

    def _close_if_saved(self, is_saved: bool) -> None:
        if is_saved:
            self.close()

    def _may_lose_the_edit(self) -> bool:
        buttons = QMessageBox.StandardButton
        words = "Your last edits could not be saved. Close all the same?"
        return (
            QMessageBox.warning(self, "Deixis", words, buttons.Discard | buttons.Cancel, buttons.Cancel)
            == buttons.Discard
        )

    def _dock(self, title: str, layout: QLayout) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title)
        dock.setWidget(holding(layout))
        return dock

    def _connect(self) -> None:
        backend, conversation = self.backend, self.conversation
        self.state.scene_changed.connect(self._on_scene_change)
        backend.progressed.connect(self._on_progress)
        backend.opened.connect(self._on_opened)
        backend.hints_needed.connect(self.ask_for_hints)
        backend.failed.connect(self.notice.say)
        backend.note_emitted.connect(self.notes.add_note)
        backend.noticed.connect(lambda text: self.status.showMessage(text, 6000))
        backend.asking_changed.connect(lambda: conversation.notice.say(backend.obstacle))
        self.status.cancel.clicked.connect(backend.cancel)
        self.notice.button.clicked.connect(lambda: self.notice.say(""))
        self.welcome.folder_button.clicked.connect(self.choose_folder)
        self.welcome.file_button.clicked.connect(self.choose_file)
        self.welcome.demo_button.clicked.connect(self.open_demo)
        self.welcome.recent_chosen.connect(self.open)
        self.scenes.chosen.connect(self.open)
        self.objects.activated.connect(backend.describe)
        self.objects.double_clicked.connect(self.view.frame_highlight)
        self.view.picked.connect(self._on_pick)
        self.view.match_wanted.connect(backend.match)
        self.view.left_frame.connect(self.strip.clearSelection)
        self.strip.frame_chosen.connect(self.view.look_through)
        self.coverage.sampling_changed.connect(backend.set_sampling)
        self.training.model_chosen.connect(conversation.model.choose)
        conversation.asked.connect(self.ask)
        conversation.keep_requested.connect(self.workspaces.annotate_answer)
        conversation.stop_requested.connect(backend.withdraw)
        conversation.frame_chosen.connect(lambda at: self.strip.setCurrentRow(self.state.chosen.order.index(at)))
        conversation.notice.button.clicked.connect(backend.prepare)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._on_system_theme_change)

    def _on_system_theme_change(self) -> None:
        apply_theme(self.theme)

    def _on_scene_change(self) -> None:
        scene = self.state.scene
        self.setWindowTitle(f"{scene.name} - Deixis" if scene else "Deixis")
        self.status.show_scene(scene)
        if scene or self.backend.reading or self.workspaces.currentIndex():
            self.show_view()
        elif self._pages.currentWidget() is self.view:
            self._pages.setCurrentWidget(self.welcome)
            self._layout = self.saveState()
            for dock in self.docks:
                dock.hide()
        self.conversation.setEnabled(scene is not None)
        self.workspaces.setVisible(bool(scene or self.workspaces.currentIndex()))
        for action in self._need_scene:
            action.setEnabled(scene is not None)
        if scene and not (self.state.same_scan or self.workspaces.currentIndex()):
            self.conversation.field.setFocus()

    def _on_progress(self, progress: Progress | None) -> None:
        self.status.show_progress(progress)
        if progress is None and self.state.scene is None:
            self._on_scene_change()

    def _on_opened(self, opened: Opened) -> None:
        self.conversation.suggest(() if self.failures.active else opened.suggestions)
        if self.workspaces.currentIndex():
            return
        self.scenes.show_scenes(opened.scenes, opened.path)
        if opened.path == DEMO:
            return
        path = str(opened.path.parents[1] if self.scenes.paths else opened.path)
        self.settings.setValue("recent", [path, *(other for other in self._recent() if other != path)][:_RECENT])
        self._show_recent()

    def _on_pick(self, box: Box | None, modifiers: Qt.KeyboardModifier, pixel: tuple[float, float]) -> None:
        if self.annotate.active:
            self.annotate.regions.pick(box, modifiers, pixel)
        elif box := self.view.spot_at(*pixel) if modifiers & Qt.KeyboardModifier.ControlModifier else box:
            self.backend.describe(box)
        else:
            self.state.select(None)

    def _recent(self) -> list[str]:
        return cast(list[str], self.settings.value("recent", [], list))

    def _show_recent(self) -> None:
        self.welcome.set_recent(self._recent())
        self.recent_menu.clear()
        self.recent_menu.setEnabled(bool(self._recent()))
        for path in self._recent():
            self.recent_menu.addAction(path.replace("&", "&&"), partial(self.open, Path(path)))
