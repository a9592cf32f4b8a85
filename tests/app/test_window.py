"""The viewer, which must work in full on a computer with no network and no models."""

import os
import signal

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent

from deixis.engine.palette import MISSED, SELECTION
from deixis.engine.scene.opening import open_scene
from tests import rooms
from tests.viewer.test_canvas import as_array, top_of

pytestmark = pytest.mark.usefixtures("no_models")
LEFT = Qt.MouseButton.LeftButton


def count_pixels(widget, color):
    return int((np.abs(as_array(widget.grab().toImage()) - color).max(axis=2) < 30).sum())


def test_a_scan_dropped_on_the_welcome_screen_opens_and_is_remembered(qtbot, new_window, scan):
    window = new_window()
    assert window.welcome.isVisible()
    assert not window.conversation.isVisible()
    files = QMimeData()
    files.setUrls([QUrl.fromLocalFile(scan)])
    window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, files, LEFT, Qt.KeyboardModifier.NoModifier))
    qtbot.waitUntil(lambda: window.strip.count() == 12, timeout=30_000)
    assert window.conversation.isVisible()
    window.set_theme("light")
    window.docks[0].close()
    window.close()

    later = new_window()
    assert later.theme == "light"
    qtbot.mouseClick(later.welcome.recent.viewport(), LEFT, pos=QPoint(20, 6))
    qtbot.waitUntil(lambda: later.windowTitle() == "room - Deixis", timeout=30_000)
    assert [dock.isVisible() for dock in later.docks] == [False, True, True]


def test_without_models_the_window_says_why_it_cannot_answer(qtbot, new_window, scan):
    window = new_window(scan)
    qtbot.waitUntil(window.conversation.notice.isVisible, timeout=30_000)
    assert "could not be downloaded" in window.conversation.notice.text()
    qtbot.keyClicks(window.conversation.field, "the <b>sofa</b> 1\r")
    (turn,) = window.state.turns
    qtbot.waitUntil(lambda: turn.failed, timeout=30_000)
    assert "could not be downloaded" in turn.status
    assert "&lt;b&gt;sofa" in window.conversation.cards[turn].request.text()
    assert count_pixels(window.view.canvas, rooms.FURNITURE[3].color) > 500


def test_a_bad_file_gets_a_message_and_the_open_scan_stays(qtbot, new_window, scan, tmp_path):
    window = new_window(scan)
    (tmp_path / "empty.ply").touch()
    window.open(tmp_path / "empty.ply")
    qtbot.waitUntil(window.notice.isVisible, timeout=30_000)
    assert window.notice.text().endswith("empty.ply is empty.")
    assert (window.state.scene.name, window.strip.count()) == ("room", 12)


def test_a_click_lights_up_the_box_its_row_and_the_frames_that_see_it(qtbot, new_window, labelled_scan):
    window = new_window(labelled_scan)
    state, canvas = window.state, window.view.canvas
    qtbot.waitUntil(lambda: state.survey is not None, timeout=30_000)
    qtbot.keyClick(canvas, "1")
    qtbot.mouseClick(canvas, LEFT, pos=QPoint(*top_of(canvas, state.objects[3])))
    assert state.selected.label == "sofa"
    assert window.objects.tree.currentItem().text(0) == "sofa  #3"
    assert 0 < len(state.lit_frames) < 12
    assert all((rooms.walk()[frame].owner == 3).any() for frame in state.lit_frames)
    assert count_pixels(canvas, SELECTION) > 100
    assert count_pixels(window.strip, SELECTION) > 100

    qtbot.mouseClick(canvas, LEFT, pos=QPoint(2, 2))
    assert not state.highlights
    assert count_pixels(window.strip, SELECTION) == 0


def test_the_object_list_filters_and_selects(qtbot, new_window, labelled_scan):
    window = new_window(labelled_scan)
    tree = window.objects.tree
    qtbot.keyClicks(window.objects.filter, "Chair")
    assert window.objects.count.text() == "2 of 5 objects"
    qtbot.mouseClick(tree.viewport(), LEFT, pos=QPoint(40, 5))
    assert window.state.selected.id == 1
    qtbot.keyClick(tree, Qt.Key.Key_Down)
    assert window.state.selected.id == 2


def test_the_frames_can_change_while_one_is_looked_through(qtbot, new_window, labelled_scan):
    window = new_window(labelled_scan)
    window.strip.setCurrentRow(11)
    window.coverage.budget.setValue(3)
    assert window.strip.count() == 3
    window.strip.setCurrentRow(2)
    window.open(labelled_scan)
    qtbot.waitUntil(lambda: not window.backend.reading, timeout=30_000)
    assert window.view.canvas.view.camera.through is None

    window.state.select(window.state.objects[0])
    window.coverage.budget.setValue(12)
    qtbot.waitUntil(lambda: len(window.state.lit_frames) > 3, timeout=30_000)


def test_a_frame_is_looked_through_until_the_camera_moves(qtbot, new_window, scan):
    window = new_window(scan)
    strip, canvas = window.strip, window.view.canvas
    qtbot.mouseClick(strip.viewport(), LEFT, pos=strip.visualItemRect(strip.item(1)).center())
    position = window.state.chosen.order[1]
    assert canvas.view.camera.through is window.state.frames[position]
    qtbot.waitUntil(lambda: canvas.settled and not window.view.photos.busy)
    shown = as_array(canvas.grab().toImage())
    assert np.allclose(shown[canvas.height() // 2, canvas.width() // 2], rooms.walk()[position].color[60, 80], atol=2)
    qtbot.keyClick(canvas, "]")
    assert canvas.view.camera.through is window.state.frames[window.state.chosen.order[2]]
    qtbot.keyClick(canvas, Qt.Key.Key_Home)
    assert canvas.view.camera.through is None
    assert not strip.selectedItems()


def test_a_smaller_budget_shows_more_of_the_room_as_missed(qtbot, new_window, scan):
    window = new_window(scan)
    canvas, panel = window.view.canvas, window.coverage

    def missed_with(budget):
        panel.budget.selectAll()
        qtbot.keyClicks(panel.budget, f"{budget}\r")
        qtbot.waitUntil(lambda: canvas.settled)
        assert window.strip.count() == budget
        return count_pixels(canvas, MISSED)

    window.view.mode.setCurrentText("Coverage")
    assert missed_with(1) > missed_with(4) > 20 * missed_with(12)
    best, even = panel.curve.curves
    assert best[1] >= even[1] > 0
    assert best[-1] == even[-1] == 1
    panel.ratio.setValue(60)
    assert window.state.chosen.coverage[-2] < 0.6 <= window.state.chosen.coverage[-1]


def test_a_data_sets_scenes_are_listed(qtbot, new_window, tmp_path):
    rooms.write_boxes(rooms.write_pose_list(tmp_path / "set" / "scenes" / "a").parent / "b.boxes.json")
    window = new_window(tmp_path / "set")
    assert window.state.scene.name == "a"
    qtbot.mouseClick(window.scenes.viewport(), LEFT, pos=window.scenes.visualItemRect(window.scenes.item(1)).center())
    qtbot.waitUntil(lambda: window.state.scene.name == "b", timeout=30_000)
    assert len(window.view.canvas.marks) == 5
    assert window.scenes.count() == 2


def test_a_reader_that_dies_is_replaced_and_closing_waits_for_its_save(qtbot, new_window, scan, tmp_path):
    window = new_window(scan)
    reader = window.backend.reader
    os.kill(reader.pid, signal.SIGKILL)
    qtbot.waitUntil(lambda: window.backend.reader is not reader)
    window.backend.save(tmp_path / "copy.h5")
    assert not window.close()
    qtbot.waitUntil(window.isHidden, timeout=30_000)
    assert open_scene(tmp_path / "copy.h5").summary() == window.state.scene.summary()


def test_the_demo_opens_with_suggestions_that_a_click_answers(qtbot, new_window):
    window = new_window()
    qtbot.mouseClick(window.welcome.demo_button, LEFT)
    suggestions = window.conversation.suggestions
    qtbot.waitUntil(lambda: suggestions.isVisible() and window.backend.can_ask, timeout=60_000)
    qtbot.mouseClick(suggestions, LEFT, pos=QPoint(20, suggestions.height() // 4))
    (turn,) = window.state.turns
    qtbot.waitUntil(lambda: not turn.pending, timeout=30_000)
    assert (turn.ask.text, turn.answer.boxes[0].label) == ("the plant next to the sofa", "floor plant")
    assert turn.ask.text not in suggestions.texts
    assert window.welcome.recent.count() == 0


def test_suggestions_beside_a_scan_stay_text(qtbot, new_window, scan):
    scan.with_suffix(".questions.txt").write_bytes(b"\xef\xbb\xbfthe <b>sofa</b>\r\n\r\nthe lamp")
    suggestions = new_window(scan).conversation.suggestions
    assert suggestions.texts == ["the <b>sofa</b>", "the lamp"]
    assert "&lt;b&gt;" in suggestions.text()
