"""The Annotate workspace, by real keys and clicks."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication

from deixis.annotate.collection import Collection
from deixis.annotate.editor import Editor
from deixis.app.window.annotate.replacing import Replacing
from deixis.app.window.workspaces import ANNOTATE
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.description import inline
from deixis.viewer.tools import pixels
from tests import rooms
from tests.annotate import conftest
from tests.annotate.test_store import retype
from tests.app.test_conversation import ask
from tests.app.test_window import LEFT

CTRL, SHIFT, NONE = (getattr(Qt.KeyboardModifier, f"{name}Modifier") for name in ("Control", "Shift", "No"))
ALT = Qt.KeyboardModifier.AltModifier
TIMEOUT_MS = 60_000
dataset, opened = conftest.dataset, conftest.opened


class Annotator:
    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.canvas, self.workspace = qtbot, window, window.view.canvas, window.annotate
        qtbot.mouseClick(window.workspaces, LEFT, pos=window.workspaces.tabRect(ANNOTATE).center())
        self.settle()
        self.desk, self.words, self.regions = self.workspace.desk, self.workspace.words, self.workspace.regions

    def settle(self):
        w = self.workspace
        self.qtbot.waitUntil(
            lambda: bool(w.active and w.stage.name and not w.checking and self.canvas.settled), timeout=TIMEOUT_MS
        )

    @property
    def marked(self):
        return inline(self.desk.description.text, self.desk.description.phrases)

    def press(self, keys, modifier=NONE):
        for key in keys if isinstance(keys, str) else [keys]:
            self.qtbot.keyClick(self.window.focusWidget(), key, modifier)

    def pixel(self, point):
        self.qtbot.wait(30)
        return QPoint(
            *pixels(np.array([point], float), self.canvas.view, self.canvas.lens)[0].round().astype(int).tolist()
        )

    def click(self, point, modifier=NONE):
        self.window.view.turn_camera(np.pi / 2, -1.5)
        self.qtbot.mouseClick(self.canvas, LEFT, modifier, self.pixel(point))

    def click_word(self, word):
        field, at = self.words.text, self.desk.description.text.index(word) + 1
        self.qtbot.mouseClick(field.viewport(), LEFT, pos=field.cursorRect(field.cursor_over(at, at)).center())

    def drag(self, widget, points, modifier=NONE):
        self.qtbot.mousePress(widget, LEFT, modifier, points[0])
        for point in points[1:]:
            self.qtbot.mouseMove(widget, point)
        self.qtbot.mouseRelease(widget, LEFT, modifier, points[-1])


def test_reviewing_relinking_typing_and_undoing(qtbot, new_window, dataset, no_models):
    me = Annotator(qtbot, new_window(dataset))
    assert me.marked == "the lamp(3) under the desk(0)"
    assert "The boxes say" in me.words.findings.text()
    me.press("ga")
    assert me.marked == "the chair(1) next to the desk(0)"
    assert [one.caption for one in me.window.state.highlights] == ["target: chair", "desk"]

    me.click_word("chair")
    me.click([3, 2, 0.9])
    assert (me.marked, me.desk.description.targets) == ("the chair(2) next to the desk(0)", (2,))
    me.click_word("desk")
    me.click([0.5, 0, 1.2], SHIFT)
    me.press("e")
    me.press(Qt.Key.Key_Home)
    QGuiApplication.clipboard().setText("🪑 e\u0301 ")
    me.press("v", CTRL)
    me.press("fax ")
    assert me.marked == "🪑 e\u0301 fax the chair(2) next to the desk(0,3)"
    me.click_word("chair")
    me.press("u", CTRL)
    assert me.marked == "🪑 e\u0301 fax the chair next to the desk(0,3)"
    me.press(Qt.Key.Key_Escape)
    me.press("s")
    assert "chair(2)" in me.marked
    me.press("xf ")

    saved = Collection(dataset)
    assert (saved[2].text, saved[0].text[:2]) == ("the lamp on the desk", "🪑 ")
    assert [(one.verdict, one.flagged) for one in map(saved.review, range(3))] == [
        ("rejected", False),
        ("", True),
        ("accepted", False),
    ]
    me.settle()
    assert me.window.state.scene.name == "b"
    me.press("z" * 7, CTRL)
    assert me.marked == "the chair(1) next to the desk(0)"

    me.press("h", CTRL)
    dialog = me.window.findChild(Replacing)
    qtbot.keyClicks(dialog.old, "desk")
    qtbot.keyClicks(dialog.new, "<b>table")
    qtbot.mouseClick(dialog.button, LEFT)
    assert (dialog.preview.count(), me.marked) == (4, "the chair(1) next to the desk(0)")
    qtbot.mouseClick(dialog.button, LEFT)
    assert me.marked == "the chair(1) next to the <b>table(0)"


def test_a_box_is_made_with_one_click_and_shaped_by_keys_handles_numbers_and_lasso(qtbot, new_window, scan, no_models):
    me, sofa = Annotator(qtbot, new_window(scan)), rooms.FURNITURE[3]
    scene, panel = me.window.state.scene, me.regions.panel
    true = sofa.transformed(rooms.TILTED).transformed(scene.scene_from_source)
    me.press("n", CTRL)
    me.press("the sofa")
    me.press(Qt.Key.Key_Left, CTRL | SHIFT)
    me.click(true.center + np.array([0, 0, true.size[2] / 2]), CTRL)
    first = me.regions.box
    assert (first.label, me.desk.description.targets) == ("sofa", (first.id,))
    assert iou(*aligned([first, true])) > 0.7

    me.press(Qt.Key.Key_PageUp, ALT)
    me.press(Qt.Key.Key_PageUp, ALT)
    me.press(",")
    me.press(Qt.Key.Key_PageUp, ALT | SHIFT)
    assert np.allclose(
        [me.regions.box.center[2] - first.center[2], me.regions.box.size[2] - first.size[2]], [0.04, 0.02]
    )
    assert not np.allclose(me.regions.box.rotation, first.rotation)
    assert me.desk.collection.review(0).flagged
    me.press("z", CTRL)
    handle = me.canvas.tool.positions()[1]
    me.drag(me.canvas, [me.pixel(handle), me.pixel(handle + 0.3 * first.rotation[:, 0])])
    assert me.regions.box.size[0] - first.size[0] == pytest.approx(0.3, abs=0.04)
    front = panel.views[1]
    top = QPoint(round(front.outline().center().x()), round(front.outline().top()))
    me.drag(front, [top, top - QPoint(0, 6)])
    assert me.regions.box.size[2] > first.size[2] + 0.03
    panel.fields[5].selectAll()
    qtbot.keyClicks(panel.fields[5], "1.5\r")
    assert me.regions.box.size[2] == pytest.approx(1.5)
    me.canvas.setFocus()
    me.press("k")
    assert me.regions.box.size[2] < 1.5

    me.press("l")
    middle, before = me.pixel(first.center), me.regions.box.volume
    me.drag(me.canvas, [middle + QPoint(*corner) for corner in ((0, -200), (200, -200), (200, 200), (0, 200))], CTRL)
    assert me.regions.box.volume < 0.9 * before
    (stored,) = Collection(scan).site(scan.name).boxes
    assert sofa.transformed(rooms.TILTED).distance(stored.mask).mean() < 0.05
    me.press(Qt.Key.Key_Delete)
    assert "which the scene lacks" in me.words.findings.text()


def test_an_edit_that_cannot_be_saved_is_kept_and_conflicts_are_resolved(
    qtbot, new_window, dataset, opened, tmp_path, no_models
):
    for who, word in (("ann", "on"), ("bob", "atop")):
        retype(*opened(who, f"{who}.sqlite"), 2, "under", word)
    me = Annotator(qtbot, new_window(dataset))
    (dataset / "annotations.sqlite").mkdir()
    me.press("e!")
    assert "not saved" in me.workspace.trouble.text()
    assert me.words.text.toPlainText() == "!the lamp under the desk"
    me.workspace.save_elsewhere(tmp_path / "mine.sqlite")
    assert (me.workspace.trouble.isVisible(), me.marked) == (False, "!the lamp(3) under the desk(0)")

    me.workspace.merge([tmp_path / "ann.sqlite", tmp_path / "bob.sqlite"])
    qtbot.waitUntil(lambda: len(me.words.keep_buttons) == 3, timeout=TIMEOUT_MS)
    qtbot.mouseClick(me.words.keep_buttons[2], LEFT)
    assert (me.marked, me.words.keep_buttons) == ("the lamp(3) atop the desk(0)", [])
    other = Collection(dataset, store=tmp_path / "mine.sqlite")
    retype(other, Editor(other), 2, "atop", "upon")
    qtbot.waitUntil(lambda: me.words.text.toPlainText() == "the lamp upon the desk")


@pytest.mark.models
def test_an_answer_and_a_failed_case_each_open_in_one_action_and_the_model_suggests_links(qtbot, new_window, dataset):
    window = new_window(dataset)
    ask(qtbot, window, "the lamp on the desk")
    qtbot.keyClick(window, "e", CTRL)
    qtbot.waitUntil(lambda: window.annotate.active, timeout=TIMEOUT_MS)
    me = Annotator(qtbot, window)
    assert me.marked == "the lamp(3) on the desk(0)"

    window.failures.load([dataset / "run.jsonl"], dataset, dataset / "scanrefer.json")
    qtbot.waitUntil(lambda: window.failures.active and window.failures.drawn, timeout=TIMEOUT_MS)
    qtbot.keyClick(window, "e")
    qtbot.waitUntil(lambda: window.annotate.active, timeout=TIMEOUT_MS)
    me = Annotator(qtbot, window)
    qtbot.waitUntil(lambda: bool(me.desk.advice), timeout=TIMEOUT_MS)
    me.press("s")
    assert me.marked == "the chair(1) closest to the desk(0)"
