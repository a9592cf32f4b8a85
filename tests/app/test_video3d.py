"""Video-3D LLM in the window, with its real engine."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from deixis.engine.scene.graph import Viewpoint
from deixis.viewer.tools import pixels
from tests.app.test_conversation import TIMEOUT_MS, _downloaded, ask  # noqa: F401
from tests.app.test_window import LEFT

pytestmark = pytest.mark.models
CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def at(canvas, *point):
    return QPoint(*pixels(np.array([point]), canvas.view, canvas.lens)[0].round().astype(int).tolist())


def test_it_answers_from_a_stance_describes_a_point_and_everything_and_colours_the_match(
    qtbot, new_window, labelled_scan
):
    window = new_window(labelled_scan)
    state, view, canvas = window.state, window.view, window.view.canvas
    window.coverage.budget.setValue(2)
    qtbot.keyClicks(window.conversation.model, "Video")
    qtbot.keyClick(canvas, "1")

    qtbot.mouseClick(view.standing, LEFT, pos=QPoint(8, view.standing.height() // 2))
    qtbot.mousePress(canvas, LEFT, pos=at(canvas, 1, 1, 0))
    qtbot.mouseMove(canvas, at(canvas, 1, 0, 0))
    qtbot.mouseRelease(canvas, LEFT, pos=at(canvas, 1, 0, 0))
    turn = ask(qtbot, window, "Is the table to my left or my right?")
    assert (turn.ask.model, bool(turn.words)) == ("video3d", True)
    assert np.allclose(np.ravel(Viewpoint.of(turn.ask.viewpoint)), [1, 1, 1.6, 0, -1, 0], atol=0.05)

    before = canvas.grab().toImage()
    qtbot.keyClicks(view.mode, "M")
    qtbot.waitUntil(lambda: canvas.view.levels is not None and canvas.settled, timeout=TIMEOUT_MS)
    assert canvas.view.levels.max() == 255
    assert canvas.grab().toImage() != before

    qtbot.mouseClick(canvas, LEFT, CONTROL, at(canvas, 1.2, 0.2, 0))
    qtbot.waitUntil(lambda: not state.turns[-1].pending, timeout=TIMEOUT_MS)
    assert np.allclose(state.selected.center, (1.2, 0.2, 0), atol=0.1)
    assert canvas.marks[0].caption == state.turns[-1].words != ""

    statuses = set()
    state.turn_changed.connect(lambda turn: statuses.add(turn.status))
    qtbot.keyClick(canvas, Qt.Key.Key_D, CONTROL | SHIFT)
    qtbot.waitUntil(lambda: not state.turns[-1].pending, timeout=TIMEOUT_MS)
    assert [line.partition(":")[0] for line in state.turns[-1].words.splitlines()] == [
        f"{box.label} #{box.id}" for box in state.objects
    ]
    assert "Describing: 3 of 5" in statuses
