"""Every screen at 1280x720, light and dark. With DEIXIS_PICTURES set to a folder, each is also saved there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtWidgets import QAbstractButton, QApplication, QComboBox, QDialog, QLabel, QScrollArea, QWidget

import deixis
from deixis.app.window.shortcuts import Shortcuts
from deixis.engine.places import DEMO
from tests.app.test_annotate import CTRL, Annotator
from tests.app.test_conversation import TIMEOUT_MS, _downloaded, ask  # noqa: F401

pytestmark = pytest.mark.models
SCREEN = QRect(0, 0, 1280, 720)


def clipped(top):
    """The texts that have less room than they need, or that lie outside a window with no way to scroll to them."""
    for widget in top.findChildren(QWidget):
        if (
            not (widget.isVisible() and widget.window() is top) or widget.mapTo(top, QPoint()).x() < -100
        ):  # Or a tab behind.
            continue
        if isinstance(widget, QLabel) and widget.wordWrap():
            text, short = widget.text(), widget.heightForWidth(widget.width()) > widget.height()
        elif isinstance(widget, QComboBox):
            text = widget.currentText()
            short = widget.fontMetrics().horizontalAdvance(text) + 26 > widget.width()
        elif isinstance(widget, QLabel | QAbstractButton):
            text = widget.text()
            short = widget.fontMetrics().horizontalAdvance(text.replace("&", "")) > widget.width()
        else:
            continue
        scrolled = any(area.isAncestorOf(widget) for area in top.findChildren(QScrollArea))
        outside = not top.rect().contains(QRect(widget.mapTo(top, QPoint()), widget.size()))
        if text and (short or (outside and not scrolled)):
            yield text


@pytest.fixture
def inspect(qtbot):
    faults = []

    def look(window, name, dialog=False):
        for theme in ("light", "dark"):
            window.set_theme(theme)
            if not window.presentation.active:
                window.resize(SCREEN.size())
            qtbot.wait(150)
            if window.state.scene:
                qtbot.waitUntil(
                    lambda: window.view.canvas.settled and not window.strip.pictures.busy, timeout=TIMEOUT_MS
                )
            top = next(one for one in window.findChildren(QDialog) if one.isVisible()) if dialog else window
            if folder := os.environ.get("DEIXIS_PICTURES"):
                top.grab().save(str(Path(folder, f"{name}-{theme}-{top.devicePixelRatio():.0%}.png")))
            faults.extend((name, theme, text) for text in clipped(top))
            if not (window.presentation.active or SCREEN.contains(top.rect())):
                faults.append((name, theme, top.size()))
        if dialog:
            top.reject()
            window.activateWindow()
            qtbot.waitUntil(lambda: QApplication.activeWindow() is window)

    yield look
    assert not faults, "\n".join(map(str, faults))


def test_empty_states_and_dialogs(qtbot, new_window, inspect, scan, no_models):
    window = new_window()
    inspect(window, "welcome")
    window.open(scan / "missing")
    qtbot.waitUntil(lambda: bool(window.notice.text()), timeout=TIMEOUT_MS)
    inspect(window, "refused")
    window.open(scan)
    qtbot.waitUntil(lambda: bool(window.backend.obstacle), timeout=TIMEOUT_MS)
    inspect(window, "offline")
    window.ask_for_hints()
    inspect(window, "hints", dialog=True)
    qtbot.keyClick(window, "t", CTRL)
    inspect(window, "training")
    me = Annotator(qtbot, window)
    inspect(window, "annotate-nothing")
    qtbot.mouseClick(me.workspace.queue.add, Qt.MouseButton.LeftButton)
    me.press("the desk")
    assert me.desk.description.text == "the desk"


def test_the_three_workspaces(qtbot, new_window, inspect, tmp_path):
    window = new_window(DEMO)
    inspect(window, "demo")
    ask(qtbot, window, "the picture above the bed")
    qtbot.keyClicks(window.conversation.rival, "Spa")
    ask(qtbot, window, "the plant next to the sofa")
    qtbot.waitUntil(lambda: not window.state.turns[-2].pending, timeout=TIMEOUT_MS)
    inspect(window, "explore")
    qtbot.keyClick(window, Qt.Key.Key_F1)
    assert "F11" in window.findChild(Shortcuts).page.toPlainText()
    inspect(window, "keys", dialog=True)
    qtbot.keyClick(window, Qt.Key.Key_F11)
    inspect(window, "presenting")
    qtbot.keyClick(window, Qt.Key.Key_F11)
    assert "F11" not in window.status.currentMessage()

    me = Annotator(qtbot, window)
    inspect(window, "annotate")
    me.regions.select(me.desk.description.targets[0])
    inspect(window, "annotate-object")
    qtbot.keyClick(window, Qt.Key.Key_F1)
    inspect(window, "annotate-keys", dialog=True)
    qtbot.keyClick(window, "h", CTRL)
    inspect(window, "replace", dialog=True)

    runs = [tmp_path / f"{name}.jsonl" for name in ("synformer3d", "spatial")]
    for run in runs:
        deixis.evaluate("demo", None, run, model=run.stem, task="ground")
    window.failures.load(runs)
    qtbot.waitUntil(lambda: window.failures.active and window.failures.drawn, timeout=TIMEOUT_MS)
    qtbot.waitUntil(lambda: window.state.survey is not None, timeout=TIMEOUT_MS)
    inspect(window, "failures")
    qtbot.keyClicks(window.failures.cases.search, "no such words")
    inspect(window, "failures-nothing")


def test_the_same_at_150_percent():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not 150"]
    result = subprocess.run(command, env=os.environ | {"QT_SCALE_FACTOR": "1.5"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
