"""Training and comparing models, through the window."""

import pytest
from PySide6.QtCore import Qt

from tests.app.test_conversation import TIMEOUT_MS, ask
from tests.app.test_window import LEFT
from tests.training.conftest import log_of, offices, write_recipe  # noqa: F401

pytestmark = pytest.mark.models


def fill(qtbot, field, text):
    field.selectAll()
    qtbot.keyClicks(field, str(text))


def test_a_recipe_is_started_stopped_resumed_and_compared_with_the_shipped_model(qtbot, new_window, offices, tmp_path):  # noqa: F811
    window, run = new_window(offices / "scenes" / "a.boxes.json"), tmp_path / "my run"
    panel, conversation = window.training, window.conversation
    recipe = write_recipe(tmp_path / "r.toml", steps=100_000, checkpoint_every=1000, tasks={"ground": 1})
    qtbot.keyClick(window, "t", Qt.KeyboardModifier.ControlModifier)
    assert panel.isVisible()
    fill(qtbot, panel.recipe.lineEdit(), recipe)
    fill(qtbot, panel.out, run)
    qtbot.mouseClick(panel.button, LEFT)
    qtbot.waitUntil(lambda: "needs a data set" in panel.status.text() and not panel.job.running, timeout=TIMEOUT_MS)

    fill(qtbot, panel.data, offices)
    fill(qtbot, panel.annotations, offices / "scanrefer.json")
    try:
        for _ in range(2):
            before = panel.bar.value()
            qtbot.mouseClick(panel.button, LEFT)
            qtbot.waitUntil(lambda: panel.bar.value() > before + 1, timeout=TIMEOUT_MS)  # noqa: B023
            qtbot.mouseClick(panel.button, LEFT)
            qtbot.waitUntil(lambda: panel.button.text() == "Resume", timeout=TIMEOUT_MS)
    finally:
        panel.job.stop()
    assert [entry["step"] for entry in log_of(run)] == list(range(1, panel.bar.value() + 1))
    assert len(panel.loss.curves["training"]) > 2

    qtbot.mouseClick(panel.use, LEFT)
    qtbot.keyClicks(conversation.rival, "Syn")
    theirs = ask(qtbot, window, "the lamp on the desk")
    mine = theirs.rival
    assert (mine.ask.model, mine.failed, [box.id for box in theirs.answer.boxes]) == (str(run), False, [3])
    left, right = conversation.cards[mine], conversation.cards[theirs]
    qtbot.waitUntil(lambda: left.y() == right.y() and left.geometry().right() < right.x())
    assert {one.caption for one in window.state.highlights} & {"SynFormer3D: lamp", "both: lamp"}
