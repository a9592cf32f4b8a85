"""Keys and typing in Annotate that must not lose or corrupt data."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PySide6.QtCore import QSettings, Qt

import deixis
from deixis.annotate.collection import Collection
from deixis.annotate.editor import Editor
from tests import rooms
from tests.annotate import conftest
from tests.app.test_annotate import CTRL, Annotator
from tests.evaluation import office

pytestmark = pytest.mark.usefixtures("no_models")
TIMEOUT = 60_000
dataset = conftest.dataset


def select_words(annotator, words):
    start = annotator.desk.description.text.index(words)
    annotator.words.text.setTextCursor(annotator.words.text.cursor_over(start, start + len(words)))


def test_verdict_keys_ignore_a_selected_object_and_judged_rows_are_exported(qtbot, new_window, dataset, tmp_path):
    annotator = Annotator(qtbot, new_window(dataset))
    annotator.press("g")
    for key in "ax":
        annotator.click([0, 0, 0.7])
        assert annotator.regions.box
        annotator.press(key)
    collection = Collection(dataset)
    assert [collection.review(row).verdict for row in range(3)] == ["rejected", "", "accepted"]
    assert not collection.reshaped

    annotator.workspace.check()
    annotator.settle()
    annotator.workspace.export(tmp_path / "listed.jsonl", "jsonl")
    qtbot.waitUntil(annotator.window.notice.isVisible, timeout=TIMEOUT)
    texts = {row["id"]: row["text"] for row in map(json.loads, (tmp_path / "listed.jsonl").read_text().splitlines())}
    assert (sorted(texts), texts["d2"]) == (["d1", "d2", "d3"], "the lamp on the desk")
    assert "1 rejected" in annotator.window.notice.text()


def test_typed_edits_are_checked_and_shown_as_differences(qtbot, new_window, dataset):
    scene = json.loads((dataset / "scenes/a.boxes.json").read_text())
    scene["objects"][1]["color"] = [40, 80, 200]
    office.write_json(dataset / "scenes/a.boxes.json", scene)
    rows = [
        conftest.described(0, "a", "the blue chair(1) next to the desk(0)"),
        conftest.described(1, "a", "Where is the lamp(3)?", answers=["desk"]),
    ]
    office.write_lines(dataset / "descriptions.jsonl", rows)
    annotator = Annotator(qtbot, new_window(dataset))
    panel = annotator.words
    annotator.press("e")
    select_words(annotator, "blue ")
    annotator.press("red ")
    assert annotator.desk.description.phrases[0].start == len("the red ")
    assert "is blue, not red" in panel.findings.text()
    assert "<s>blue</s>" in panel.history.text()

    annotator.desk.step(1)
    panel.answers.setFocus()
    panel.answers.selectAll()
    annotator.press("<floor>")
    assert "answers the same question with" in panel.findings.text()
    assert "<u>&lt;floor&gt;</u>" in panel.history.text()

    annotator.press("n", CTRL)
    annotator.press("the clock above the desk")
    annotator.press(Qt.Key.Key_Escape)
    annotator.press("s")
    assert (annotator.marked, annotator.desk.description.targets) == ("the clock above the desk(0)", ())
    assert "It has no target" in panel.findings.text()
    assert "No object of the scene fits &#x27;clock&#x27;" in panel.findings.text()


def test_typing_continues_while_the_store_is_locked_and_is_saved_afterwards(qtbot, new_window, dataset):
    annotator = Annotator(qtbot, new_window(dataset))
    annotator.press("g")
    annotator.click([0, 0, 0.7])
    selected_id = annotator.regions.box.id
    color_mode = annotator.window.view.mode.currentIndex()
    with closing(sqlite3.connect(dataset / "annotations.sqlite", isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        annotator.press("e")
        annotator.press(Qt.Key.Key_End)
        annotator.press(" cab 1")
        annotator.words.comment.setFocus()
        annotator.press("fix")
        annotator.regions.panel.name.setFocus()
        annotator.regions.panel.name.selectAll()
        annotator.press("bench")
        assert annotator.workspace.trouble.isVisible()
        assert annotator.words.text.toPlainText() == "the lamp on the desk cab 1"
        assert annotator.window.view.mode.currentIndex() == color_mode
    qtbot.waitUntil(lambda: not annotator.workspace.unsaved, timeout=TIMEOUT)
    collection = Collection(dataset)
    assert (collection[2].text, collection.review(2).comment[:3]) == ("the lamp on the desk cab 1", "fix")
    assert {box.id: box.label for box in collection.site("a").boxes}[selected_id] == "bench"
    assert annotator.workspace.trouble.isHidden()


def test_a_store_that_is_replaced_by_a_rename_keeps_both_sides_edits(qtbot, new_window, dataset, tmp_path):
    annotator = Annotator(qtbot, new_window(dataset))
    annotator.press("g")
    remote = Collection(dataset, store=shutil.copyfile(dataset / "annotations.sqlite", tmp_path / "remote.sqlite"))
    Editor(remote).judge(3, "rejected")
    annotator.press("a")
    (tmp_path / "remote.sqlite").replace(dataset / "annotations.sqlite")
    annotator.press("a")
    qtbot.waitUntil(annotator.window.notes.isVisible, timeout=TIMEOUT)
    collection = Collection(dataset)
    assert [collection.review(row).verdict for row in range(4)] == ["accepted", "", "accepted", "rejected"]
    assert not annotator.workspace.unsaved


def test_a_location_from_version_1_settings_is_used_by_every_command(new_window, dataset, tmp_path):
    Editor(Collection(dataset, store=tmp_path / "moved.sqlite")).judge(0, "accepted")
    settings = QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)
    settings.setValue("stores", {str(dataset / "annotations.sqlite"): str(tmp_path / "moved.sqlite")})
    settings.sync()
    new_window()
    assert Collection(dataset).review(0).verdict == "accepted"


def test_edits_are_in_source_coordinates_and_count_in_a_new_window(qtbot, new_window, labelled_scan, tmp_path):
    window = new_window(labelled_scan)
    annotator = Annotator(qtbot, window)
    annotator.regions.select(3)
    fields = annotator.regions.panel.fields
    source_box = rooms.FURNITURE[3].transformed(rooms.TILTED)
    assert np.allclose([field.value() for field in fields[:6]], [*source_box.center, *source_box.size], atol=0.006)
    annotator.workspace.save_elsewhere(tmp_path / "moved.sqlite")
    fields[1].selectAll()
    qtbot.keyClicks(fields[1], "-6.5\r")
    expected_center = [source_box.center[0], -6.5, source_box.center[2]]
    assert np.allclose(deixis.open(labelled_scan).objects()[3].center, expected_center, atol=1e-4)
    window.close()

    window = new_window(labelled_scan)
    shown_box = window.state.objects[3].transformed(window.state.scene.source_from_scene)
    assert np.allclose(shown_box.center, expected_center, atol=1e-4)
    window.backend.save(tmp_path / "copy.h5")
    qtbot.waitUntil(lambda: not window.backend.saving, timeout=TIMEOUT)
    assert np.allclose(deixis.open(tmp_path / "copy.h5").objects()[3].center, expected_center, atol=1e-4)
