"""Presentation mode: the whole screen for the view and the conversation, in larger type."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QApplication

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow

_LARGER = 1.45


class Presentation:
    def __init__(self, window: MainWindow) -> None:
        self._window = window
        self._before: tuple[QByteArray, QByteArray, QFont] | None = None

    @property
    def active(self) -> bool:
        return self._before is not None

    def toggle(self) -> None:
        self.leave() if self.active else self._enter()

    def leave(self) -> None:
        """Put everything back as it was."""
        if self._before:
            (geometry, layout, font), self._before = self._before, None
            self._dress(font)
            self._window.status.clearMessage()
            self._window.showNormal()
            self._window.restoreGeometry(geometry)
            self._window.restoreState(layout)

    def _enter(self) -> None:
        window = self._window
        window.workspaces.setCurrentIndex(0)
        self._before = window.saveGeometry(), window.saveState(), QApplication.font()
        font = QApplication.font()
        font.setPointSizeF(font.pointSizeF() * _LARGER)
        self._dress(font)
        for dock in (*window.docks, window.training_dock):
            dock.setVisible(dock is window.docks[1])
        window.showFullScreen()
        window.resizeDocks([window.docks[1]], [window.screen().size().width() * 3 // 10], Qt.Orientation.Horizontal)
        window.status.showMessage("F11 leaves the presentation.", 5000)
        window.focus_question()

    def _dress(self, font: QFont) -> None:
        window = self._window
        QApplication.setFont(font)
        window.set_theme(window.theme)  # Widgets that a style sheet has touched take a new font only with it.
        window.view.bar.setVisible(not self.active)
        window.menuBar().setMaximumHeight(0 if self.active else 1000)  # Hidden, it would lose its shortcuts.
