"""Saying how to read a scan, and exporting it, in the window."""

import threading

import numpy as np
import trimesh
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QLineEdit

from deixis.annotate.sites import Sites
from deixis.app.window.hints_dialog import HintsDialog
from deixis.app.workers.messages import Covered
from deixis.engine.hints import Hints
from tests import rooms
from tests.app.test_cli import records


def test_missing_intrinsics_are_asked_for_and_remembered(qtbot, new_window, scan, no_models):
    (scan / "K.txt").unlink()
    window = new_window(scan)
    qtbot.waitUntil(lambda: window.findChild(HintsDialog) is not None)
    dialog = window.findChild(HintsDialog)
    qtbot.keyClicks(dialog.pinhole[0], "130\r")
    assert "all four" in dialog.problem.text()
    for field, text in zip(dialog.pinhole[1:], ("130", "79,5", "59.5\r"), strict=True):
        qtbot.keyClicks(field, text)
    qtbot.waitUntil(lambda: window.backend.is_open, timeout=60_000)
    assert window.state.frames[0].depth_camera == rooms.LENS
    assert new_window(scan).state.frames[0].depth_camera == rooms.LENS
    (facts,) = records("info", scan)
    assert facts["notes"][-1] == "Read as the window was told: intrinsics (130.0, 130.0, 79.5, 59.5)."


def test_what_the_window_was_told_holds_for_annotations_until_it_is_taken_back(
    qtbot, new_window, labelled_scan, no_models
):
    window = new_window(labelled_scan)
    for hints, scale in ((Hints(units="ft"), 0.3048), (Hints(), 1)):
        window.open(labelled_scan, hints)
        qtbot.waitUntil(lambda: not window.backend.reading, timeout=60_000)
        level = Sites(labelled_scan)[labelled_scan.name].level
        assert np.allclose(level, window.state.scene.scene_from_source)
        assert np.isclose(np.linalg.norm(level[:3, 0]), scale)


def test_what_is_lit_is_exported_in_the_scans_own_coordinates(qtbot, new_window, labelled_scan, no_models, tmp_path):
    window = new_window(labelled_scan)
    window.state.select(window.state.objects[3])

    def name_the_file():
        qtbot.keyClicks(QApplication.activeModalWidget().findChild(QLineEdit), f"{tmp_path}/sofa\r")

    QTimer.singleShot(300, name_the_file)
    qtbot.keyClick(
        window.view.canvas, Qt.Key.Key_E, Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
    )
    qtbot.waitUntil((tmp_path / "sofa.glb").exists, timeout=30_000)
    exported = trimesh.load(tmp_path / "sofa.glb").geometry
    assert len(exported["points"].vertices) == len(window.state.scene.points)
    assert np.allclose(
        exported["0 sofa"].metadata["center"], rooms.FURNITURE[3].transformed(rooms.TILTED).center, atol=1e-4
    )


def test_what_was_on_its_way_to_a_closed_window_is_dropped(qtbot, new_window, scan):
    window, sent = new_window(), threading.Event()
    backend, state = window.backend, window.state
    backend._from_reader.connect(
        lambda _, message: isinstance(message, Covered) and sent.set(), Qt.ConnectionType.DirectConnection
    )
    window.open(scan)
    assert sent.wait(60)
    window.close()
    qtbot.wait(50)
    assert (state.scene, backend.engine) == (None, None)
