"""The three pages of docs/walkthroughs, step by step. With DEIXIS_PICTURES set to a folder, it draws their pictures."""

import os
from pathlib import Path

import pytest
from PIL import Image
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QLineEdit

from deixis.annotate.collection import Collection
from deixis.engine.places import DEMO
from tests.app.test_annotate import Annotator
from tests.app.test_cli import records
from tests.app.test_conversation import TIMEOUT_MS, _downloaded, ask  # noqa: F401
from tests.app.test_training import fill
from tests.app.test_window import LEFT
from tests.synvl3d import conftest
from tests.test_session import is_sofa
from tests.training.conftest import write_recipe

libraries = conftest.libraries
pytestmark = pytest.mark.models
CONTROL = Qt.KeyboardModifier.ControlModifier


def picture(qtbot, window, name):
    if folder := os.environ.get("DEIXIS_PICTURES"):
        window.resize(1280, 720)
        qtbot.wait(1500)
        qtbot.waitUntil(lambda: window.view.canvas.settled and not window.strip.pictures.busy, timeout=TIMEOUT_MS)
        window.grab().save(str(Path(folder, f"{name}.jpg")), quality=85)


def test_the_presenter_asks_ten_things_of_the_demo_and_of_a_real_scan(qtbot, new_window, request):
    window = new_window(DEMO)

    def labels(text):
        return [box.label for box in ask(qtbot, window, text).answer.boxes]

    qtbot.keyClick(window.conversation.field, Qt.Key.Key_F11)
    assert (window.isFullScreen(), window.objects.isVisible(), window.conversation.isVisible()) == (True, False, True)
    assert labels("the picture above the bed") == ["picture"]
    assert len(labels("all the chairs")) > 2
    assert ask(qtbot, window, "Is there a piano?").words == "No."
    assert ask(qtbot, window, "What is on the coffee table?").answer.boxes
    assert "plant" in labels("the plant next to the sofa")[0]
    picture(qtbot, window, "presenter")
    qtbot.keyClick(window.conversation.field, Qt.Key.Key_F11)
    assert (window.isFullScreen(), window.objects.isVisible()) == (False, True)

    lounge = request.getfixturevalue("lounge")
    window = new_window(lounge)  # Its processes must start after the fixture has moved the cache.
    (sofa,) = ask(qtbot, window, "the sofa").answer.boxes
    assert is_sofa(sofa.transformed(window.state.scene.source_from_scene))
    assert "blue" in ask(qtbot, window, "what colour is the carpet?").words.lower()
    assert ask(qtbot, window, "how many sofas are there?").words == "1."
    assert not labels("the giraffe")
    assert ask(qtbot, window, "describe the sofa").words.startswith("The sofa is")


def test_the_researcher_compares_two_models_finds_the_largest_cause_and_exports_a_figure(qtbot, new_window, tmp_path):
    runs = [tmp_path / f"{name}.jsonl" for name in ("synformer3d", "spatial")]
    learnt, rules = (records("eval", "demo", "--task", "ground", "--model", run.stem, "--out", run)[0] for run in runs)
    assert learnt["metrics"]["acc"] > rules["metrics"]["acc"]
    window = new_window()
    window.failures.load(runs, None, None)
    qtbot.waitUntil(lambda: window.failures.drawn, timeout=TIMEOUT_MS)
    cases, review = window.failures.cases, window.failures.review
    cause, facts = max(rules["causes"].items(), key=lambda pair: pair[1]["count"])
    qtbot.mouseClick(cases.overview.causes[cause], LEFT)
    qtbot.waitUntil(lambda: window.failures.drawn, timeout=TIMEOUT_MS)
    assert 0 < len(review.rows) <= facts["count"]
    assert {review.scored.causes[at] for at in review.rows} == {cause}
    picture(qtbot, window, "researcher")

    QTimer.singleShot(
        300, lambda: qtbot.keyClicks(QApplication.activeModalWidget().findChild(QLineEdit), f"{tmp_path}/why\r")
    )
    next(action for action in window.workspaces.menu.actions() if "figure" in action.text()).trigger()
    assert Image.open(tmp_path / "why.png").height > window.view.canvas.height()


def test_the_annotator_corrects_twenty_descriptions_and_the_model_learns_from_them(
    qtbot, new_window, libraries, tmp_path
):
    houses, word = tmp_path / "houses", "archive"
    records("synth", houses, "--houses", 1, "--rooms", 1, 1, "--descriptions", 400, "--seed", 4)
    window, label = new_window(houses), "filing cabinet"
    cabinets = {box.id for box in window.state.objects if box.label == label}
    assert not ask(qtbot, window, f"all the {word}s").answer.boxes

    qtbot.mouseClick(window.status.cancel, LEFT)
    me, corrected = Annotator(qtbot, window), 0
    qtbot.keyClicks(me.workspace.queue.search, label)
    qtbot.wait(500)
    me.canvas.setFocus()
    for _ in range(150):
        text = me.desk.description
        link = next((link for link in text.phrases if link.objects and {*link.objects} <= cabinets), None)
        if link and text.task == "ground" and {*text.targets} & cabinets and word not in text.text:
            me.press("e")
            me.words.text.setTextCursor(me.words.text.cursor_over(link.start, link.end))
            me.press(word)
            me.press(Qt.Key.Key_Escape)
            if (corrected := corrected + 1) == 20:
                break
        me.press("a" if link else " ")
    picture(qtbot, window, "annotator")
    assert sum(word in one.text for one in Collection(houses).descriptions(range(400))) == 20

    qtbot.mouseClick(window.workspaces, LEFT, pos=window.workspaces.tabRect(0).center())
    qtbot.keyClick(window, "t", CONTROL)
    short = {"network": None, "start_from": "synformer3d", "steps": 30, "batch": 24, "accumulation": 1, "objects": [32]}
    recipe = write_recipe(
        tmp_path / "short.toml", **short, tasks={"ground": 1}, learning_rate=1e-3, checkpoint_every=30
    )
    panel = window.training
    for field, text in ((panel.recipe.lineEdit(), recipe), (panel.data, houses), (panel.out, tmp_path / "run")):
        fill(qtbot, field, text)
    qtbot.mouseClick(panel.button, LEFT)
    qtbot.waitUntil(lambda: "Finished" in panel.status.text(), timeout=3 * TIMEOUT_MS)
    qtbot.mouseClick(panel.use, LEFT)
    assert {box.id for box in ask(qtbot, window, f"all the {word}s").answer.boxes} == cabinets
    window.training_dock.hide()
    picture(qtbot, window, "tuned")
