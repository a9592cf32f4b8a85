"""The window with its real engine."""

import os
import signal

import pytest
from PySide6.QtCore import QPoint, Qt

from deixis.engine import hub
from deixis.engine.palette import distinct_color
from deixis.engine.progress import silent
from tests.app.test_window import LEFT, count_pixels
from tests.test_session import is_sofa
from tests.viewer.test_canvas import top_of

pytestmark = pytest.mark.models
TIMEOUT_MS = 300_000


@pytest.fixture(autouse=True, scope="module")
def _downloaded():
    hub.fetch_all(silent)


def ask(qtbot, window, text):
    qtbot.keyClicks(window.conversation.field, f"{text}\r")
    turn = window.state.turns[-1]
    qtbot.waitUntil(lambda: not turn.pending, timeout=TIMEOUT_MS)
    return turn


def test_typing_finds_the_sofa_a_question_is_answered_and_a_click_captions(qtbot, new_window, lounge):
    window = new_window(lounge)
    state, canvas = window.state, window.view.canvas
    found = ask(qtbot, window, "the sofa")
    (sofa,) = found.answer.boxes
    assert is_sofa(sofa.transformed(state.scene.source_from_scene))
    qtbot.waitUntil(lambda: bool(state.lit_frames), timeout=TIMEOUT_MS)
    assert count_pixels(canvas, distinct_color(0)) > 100
    assert count_pixels(window.strip, distinct_color(0)) > 100

    assert "blue" in ask(qtbot, window, "what colour is the carpet?").words.lower()

    seen = set()
    state.turn_changed.connect(lambda turn: seen.add(turn.words))
    qtbot.keyClick(canvas, "1")
    qtbot.mouseClick(canvas, LEFT, pos=QPoint(*top_of(canvas, sofa)))
    qtbot.waitUntil(lambda: not state.turns[-1].pending, timeout=TIMEOUT_MS)
    assert canvas.marks[0].caption == state.turns[-1].words
    assert canvas.marks[0].caption.startswith(f"The {state.selected.label} is")
    assert len(seen) > 4

    qtbot.mouseClick(window.conversation.cards[found], LEFT, pos=QPoint(3, 3))
    assert state.highlights[0].box.id == sofa.id


def test_the_engine_comes_back_after_a_crash(qtbot, new_window, labelled_scan):
    window = new_window(labelled_scan)
    window.coverage.budget.setValue(1)
    assert ask(qtbot, window, "the sofa").answer.boxes[0].id == 3
    os.kill(window.backend.engine.pid, signal.SIGSTOP)
    window.ask("the table")
    os.kill(window.backend.engine.pid, signal.SIGKILL)
    qtbot.waitUntil(lambda: window.state.turns[1].failed)
    assert "engine stopped" in window.state.turns[1].status
    assert ask(qtbot, window, "the mug").answer.boxes[0].id == 4
    assert window.state.turns[0].answer


def test_preparation_and_answers_can_be_stopped_and_asking_goes_on(qtbot, new_window, labelled_scan):
    window = new_window(labelled_scan)
    qtbot.mouseClick(window.status.cancel, LEFT)
    qtbot.waitUntil(lambda: not window.backend.preparing, timeout=TIMEOUT_MS)
    assert "cancelled" in window.conversation.notice.text()
    assert not window.status.bar.isVisible()

    window.ask("Is this room tidy?")
    qtbot.waitUntil(lambda: "Encoding frames" in window.state.turns[0].status, timeout=TIMEOUT_MS)
    qtbot.keyClick(window.conversation.field, Qt.Key.Key_Escape)
    assert window.state.turns[0].status == "Stopped."
    assert ask(qtbot, window, "the blue chair").answer.boxes[0].id == 2
