from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QImage, QMouseEvent, QPainter
from PySide6.QtWidgets import QApplication

from deixis.viewer import renderer
from deixis.viewer.camera import Camera
from deixis.viewer.canvas import Canvas
from deixis.viewer.overlay import Mark, Overlay
from deixis.viewer.picking import pick_box
from deixis.viewer.tools import Handles
from deixis.viewer.view import Cloud
from tests import rooms
from tests.viewer.test_camera import pixels

ABOVE = Camera(np.zeros(3), 8.0, np.pi / 2, -1.5)
LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton


def as_array(image):
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), -1, 4)[..., :3].astype(int)


def top_of(canvas, box):
    """The pixel at the middle of a box's top."""
    top = box.center + box.size * (0, 0, 0.5)
    return tuple(pixels(canvas.view.camera, top, (canvas.width(), canvas.height())).astype(int).tolist())


@pytest.fixture
def canvas(qtbot):
    points, colors = rooms.cloud(0.012)
    order = np.random.default_rng(0).permutation(len(points))
    widget = Canvas()
    qtbot.addWidget(widget)
    widget.resize(640, 480)
    widget.show()
    cloud = Cloud(points[order].astype(np.float32), colors[order], rooms.WALLS.corners[[0, 7]])
    widget.change(cloud=cloud, camera=ABOVE)
    yield widget
    widget.stop()


@pytest.fixture
def drawn(qtbot, canvas):
    def draw(**changes):
        canvas.change(**changes)
        qtbot.waitUntil(lambda: canvas.settled, timeout=20_000)
        assert not canvas.failure
        return as_array(canvas.picture.image)

    return draw


def test_each_object_is_drawn_in_its_place_and_colour(canvas, drawn):
    picture = drawn()
    assert canvas.picture.points == len(canvas.view.cloud.points)
    for box in rooms.FURNITURE:
        assert np.allclose(picture[top_of(canvas, box)[::-1]], box.color, rtol=0.12)


def test_culling_does_not_change_the_picture(drawn, monkeypatch):
    low = replace(ABOVE, pitch=-0.6)
    monkeypatch.setattr(renderer, "_CULLED_A_SECOND", 0)
    every_point = drawn(camera=low)
    monkeypatch.setattr(renderer, "_CULLED_A_SECOND", 1e12)
    assert np.mean(np.abs(drawn(camera=replace(low)) - every_point).max(axis=2) > 25) < 0.02


def test_the_ceiling_cut_hides_what_is_above_it(canvas, drawn):
    mug, table = rooms.FURNITURE[4], rooms.FURNITURE[0]
    assert np.allclose(drawn(ceiling=0.73)[top_of(canvas, mug)[::-1]], table.color, rtol=0.45)


def test_a_tint_reaches_only_its_object(canvas, drawn):
    sofa, table = rooms.FURNITURE[3], rooms.FURNITURE[0]
    tints = np.zeros((256, 4), np.uint8)
    tints[4] = 255, 0, 255, 255
    picture = drawn(owners=np.where(sofa.contains(canvas.view.cloud.points, 0.01), 3, -1), tints=tints)
    assert np.allclose(picture[top_of(canvas, sofa)[::-1]], (255, 0, 255), rtol=0.12)
    assert np.allclose(picture[top_of(canvas, table)[::-1]], table.color, rtol=0.12)


def test_a_click_picks_the_object_under_it(canvas):
    def pick(x, y):
        return pick_box(rooms.FURNITURE, canvas.view, canvas.lens, x, y)

    for cloud in (canvas.view.cloud, Cloud()):
        canvas.change(cloud=cloud)
        assert [pick(*top_of(canvas, box)) for box in rooms.FURNITURE] == [0, 1, 2, 3, 4]
        assert pick(0, 0) is None


def test_the_left_button_orbits_and_the_right_pans_and_neither_clicks(qtbot, canvas):
    def drag(button):
        before = canvas.view.camera
        with qtbot.assertNotEmitted(canvas.clicked):
            qtbot.mousePress(canvas, button, pos=QPoint(300, 200))
            qtbot.mouseMove(canvas, QPoint(360, 200))
            qtbot.mouseRelease(canvas, button, pos=QPoint(360, 200))
        return canvas.view.camera.yaw != before.yaw, not np.allclose(canvas.view.camera.target, before.target)

    assert drag(LEFT) == (True, False)
    assert drag(RIGHT) == (False, True)


def test_another_button_does_not_interrupt_a_handle_that_is_dragged(qtbot, canvas):
    table, saved = rooms.FURNITURE[0], []
    canvas.set_tool(handles := Handles(table, lambda _: None, saved.append))
    face = handles.positions()[1]
    start, end = (
        QPoint(*pixels(canvas.view.camera, point, (canvas.width(), canvas.height())).round().astype(int).tolist())
        for point in (face, face + 0.5 * table.rotation[:, 0])
    )
    with qtbot.assertNotEmitted(canvas.clicked), qtbot.assertNotEmitted(canvas.camera_moved):
        qtbot.mousePress(canvas, LEFT, pos=start)
        for kind, held in ((QEvent.Type.MouseButtonPress, LEFT | RIGHT), (QEvent.Type.MouseButtonRelease, LEFT)):
            QApplication.sendEvent(canvas, QMouseEvent(kind, start, start, RIGHT, held, Qt.KeyboardModifier.NoModifier))
        qtbot.mouseMove(canvas, end)
        qtbot.mouseRelease(canvas, LEFT, pos=end)
    assert [box.size[0] for box in saved] == [pytest.approx(table.size[0] + 0.5, abs=0.03)]


def test_captions_do_not_pile_up_or_leave_the_view(qapp):
    image = QImage(640, 480, QImage.Format.Format_RGB32)
    marks = [Mark(box, (255, 0, 0), f"沙发 <b>{box.label}</b> " * 3) for box in rooms.FURNITURE * 6]
    with QPainter(image) as painter:
        placed = Overlay(painter, ABOVE.pose, ABOVE.intrinsics(640, 480)).captions(marks)
    assert len(placed) >= 5
    assert not any(a.intersects(b) for at, a in enumerate(placed) for b in placed[:at])
    assert all(image.rect().toRectF().contains(label) for label in placed)
