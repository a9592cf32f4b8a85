"""What the window says about failures, notes and frames, and how it ends where it cannot start."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from deixis.app import doctor
from deixis.app.launch import launch
from deixis.app.window.state import Pinned
from deixis.engine import cache
from deixis.engine.errors import DeixisError
from deixis.engine.hints import NO_HINTS
from deixis.engine.palette import PREDICTED
from tests import rooms
from tests.app.test_window import LEFT

pytestmark = pytest.mark.usefixtures("no_models")
TIMEOUT = 60_000


def test_a_screenshot_never_replaces_a_file(scan, tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"mine")
    with pytest.raises(DeixisError, match="already exists"):
        launch(scan, None, path, [], None, annotate=False, store=None, hints=NO_HINTS)
    assert path.read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("environment", "expected_message"),
    [
        ({"QT_QPA_PLATFORM": "offscreen", "DISPLAY": ""}, "OpenGL is not available"),
        ({"QT_QPA_PLATFORM": "xcb", "QT_XCB_GL_INTEGRATION": "none"}, "OpenGL is not available"),
        ({"QT_QPA_PLATFORM": "xcb", "DISPLAY": "unix:7391"}, "could not connect to display unix:7391"),
    ],
)
def test_a_screenshot_without_a_display_or_opengl_ends_with_the_cause(environment, expected_message, tmp_path):
    rooms.write_boxes(scene_path := tmp_path / "room.boxes.json")
    command = [sys.executable, "-m", "deixis", "view", scene_path, "--screenshot", tmp_path / "a.png"]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, (tmp_path / "a.png").exists()) == (1, False)
    assert expected_message in result.stderr
    assert "cursor" not in result.stderr
    assert not any("layout" in path.read_text() for path in tmp_path.rglob("deixis.conf"))


def test_doctor_reports_a_damaged_entry_and_a_full_disk(monkeypatch):
    cache.store(entry_path := cache.entry("test", 1), {"values": np.arange(1000.0)})
    assert doctor._check_cache().state == "ok"
    entry_path.write_bytes(entry_path.read_bytes()[:3000])
    finding = doctor._check_cache()
    assert (finding.state, str(entry_path) in finding.detail) == ("note", True)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=300_000))
    assert doctor._check_cache().state == "missing"


def test_a_note_of_the_reader_is_shown_until_it_is_dismissed_or_its_scene_is_replaced(qtbot, new_window, scan):
    (scan / "depth/3.png").write_bytes(b"not an image")
    rooms.write_boxes(other_path := scan.parent / "other.boxes.json")
    window = new_window(scan)
    qtbot.waitUntil(window.notes.isVisible, timeout=TIMEOUT)
    assert window.notes.text() == "\n".join(f"room: {note}" for note in window.state.scene.notes)
    window.backend.open(other_path)
    qtbot.waitUntil(window.notes.isHidden, timeout=TIMEOUT)
    window.backend.open(scan)
    qtbot.waitUntil(window.notes.isVisible, timeout=TIMEOUT)
    qtbot.mouseClick(window.notes.button, LEFT)
    assert window.notes.isHidden()


def test_a_scan_that_cannot_be_reopened_is_reported_and_not_saved_empty(qtbot, new_window, scan, tmp_path):
    window = new_window(scan)
    scan.rename(tmp_path / "moved")
    os.kill(window.backend.reader.pid, signal.SIGKILL)
    qtbot.waitUntil(window.notice.isVisible, timeout=TIMEOUT)
    assert "room could not be reopened" in window.notice.text()
    window.backend.save(tmp_path / "copy.h5")
    assert not window.close()
    qtbot.waitUntil(lambda: not window.backend.saving, timeout=TIMEOUT)
    window.backend.noticed.emit("A later message")
    assert ((tmp_path / "copy.h5").exists(), window.isVisible()) == (False, True)


def test_over_a_frame_only_the_boxes_that_it_sees_are_drawn(qtbot, new_window, labelled_scan):
    window = new_window(labelled_scan)
    state = window.state
    sofa = state.objects[3]
    behind_wall = replace(rooms.FURNITURE[3], center=np.array([-3.2, -0.5, 0.4]), id="outside")
    behind_wall = behind_wall.transformed(state.scene.scene_from_source @ rooms.TILTED)
    loose_sofa = replace(sofa, size=sofa.size * 1.05, id="loose")
    state.pin(Pinned(guesses=[(box, PREDICTED, "") for box in (sofa, loose_sofa, behind_wall)]))
    qtbot.waitUntil(lambda: state.is_surveyed(sofa) and state.is_surveyed(behind_wall), timeout=TIMEOUT)
    pixel_counts = [(shot.owner == 3).sum() for shot in rooms.walk()]
    for frame_index, expected_ids in ((np.argmax(pixel_counts), [3, "loose"]), (np.argmin(pixel_counts), [])):
        window.view.look_through(int(frame_index))
        assert [mark.box.id for mark in window.view.canvas.marks] == expected_ids
    window.view.reset_camera()
    assert len(window.view.canvas.marks) == 3
