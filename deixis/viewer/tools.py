"""What the mouse does in place of moving the camera: its handles, the lasso and a stance."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QPolygonF

from deixis.engine.palette import SELECTION
from deixis.engine.scene import Box, Intrinsics
from deixis.engine.scene.geometry import about_z, unit
from deixis.engine.scene.graph import Viewpoint
from deixis.viewer.view import View

SMALLEST = 0.01
_GRAB = 9
"""Pixels."""
_FACES = [(axis, sign) for axis in range(3) for sign in (-1, 1)]
_MOVE, _TURN = len(_FACES), len(_FACES) + 1
_AXIS_COLORS = ((230, 110, 60), (0, 190, 140), (86, 180, 233))
_MOST_DOTS = 3000
_EYES = 1.6
_BEHIND = -1e6


class Tool(Protocol):
    def press(self, event: QMouseEvent, view: View, lens: Intrinsics) -> bool:
        """Whether it takes this press, and so the moves and the release that follow."""

    def drag(self, at: QPointF, view: View, lens: Intrinsics) -> None: ...

    def release(self, view: View, lens: Intrinsics) -> None: ...

    def paint(self, painter: QPainter, view: View, lens: Intrinsics) -> None: ...


def pushed(box: Box, axis: int, sign: int, distance: float) -> Box:
    """With one face moved outwards, and the opposite one where it was."""
    size = box.size.copy()
    size[axis] = max(size[axis] + distance, SMALLEST)
    return replace(box, center=box.center + box.rotation[:, axis] * sign * (size[axis] - box.size[axis]) / 2, size=size)


def turned(box: Box, angle: float) -> Box:
    turn = about_z(angle)
    return replace(box, rotation=turn @ box.rotation, front=None if box.front is None else turn @ box.front)


def pixels(points: np.ndarray, view: View, lens: Intrinsics) -> np.ndarray:
    """(n, 2). What is behind the camera is put far off the screen."""
    pose = view.camera.pose
    local = (points - pose[:3, 3]) @ pose[:3, :3]
    return np.where(local[:, 2:] > 0.03, lens.project(np.where(local[:, 2:] > 0.03, local, 1)), _BEHIND)


class Handles:
    """A dot on each face resizes, the square at the foot moves along the floor, and the ring turns."""

    def __init__(self, box: Box, changing: Callable[[Box], None], changed: Callable[[Box], None]) -> None:
        self.box, self._changing, self._changed = box, changing, changed
        self._held: tuple[int, Box, np.ndarray] | None = None

    def positions(self) -> np.ndarray:
        box = self.box
        faces = [box.center + box.rotation[:, axis] * sign * box.size[axis] / 2 for axis, sign in _FACES]
        across = int(np.abs(box.rotation[2]).argmin())
        beyond = box.center + box.rotation[:, across] * (box.size[across] * 0.65 + 0.12)
        return np.array([*faces, box.corners[box.corners[:, 2].argmin()], beyond])

    def press(self, event: QMouseEvent, view: View, lens: Intrinsics) -> bool:
        at = np.array(event.position().toTuple())
        apart = np.linalg.norm(pixels(self.positions(), view, lens) - at, axis=1)
        self._held = (int(apart.argmin()), self.box, at) if apart.min() < _GRAB else None
        return self._held is not None

    def drag(self, at: QPointF, view: View, lens: Intrinsics) -> None:
        assert self._held
        handle, box, start = self._held
        self.box = box
        origin, end = self.positions()[handle], np.array(at.toTuple())
        if handle < _MOVE:
            axis, sign = _FACES[handle]
            along = np.diff(
                pixels(np.array([origin, origin + 0.1 * sign * box.rotation[:, axis]]), view, lens), axis=0
            )[0]
            self.box = pushed(box, axis, sign, 0.1 * (end - start) @ along / max(along @ along, 4))
        else:
            first, last = (_at_height(pixel, origin[2], view, lens) for pixel in (start, end))
            angles = [np.arctan2(*(point - box.center)[1::-1]) for point in (first, last)]
            self.box = (
                turned(box, angles[1] - angles[0])
                if handle == _TURN
                else replace(box, center=box.center + last - first)
            )
        self._changing(self.box)

    def release(self, view: View, lens: Intrinsics) -> None:
        assert self._held
        if self.box is not self._held[1]:
            self._changed(self.box)

    def paint(self, painter: QPainter, view: View, lens: Intrinsics) -> None:
        _paint_mask(self.box, painter, view, lens)
        for handle, (x, y) in enumerate(pixels(self.positions(), view, lens).tolist()):
            painter.setPen(QPen(QColor(*SELECTION), 2.5) if handle == _TURN else QPen(QColor(15, 15, 15), 1))
            painter.setBrush(
                QColor(*_AXIS_COLORS[handle // 2]) if handle < _MOVE else QColor(*SELECTION, 255 * (handle == _MOVE))
            )
            if handle == _MOVE:
                painter.drawRect(round(x) - 5, round(y) - 5, 10, 10)
            else:
                painter.drawEllipse(QPointF(x, y), *[6 if handle == _TURN else 4.5] * 2)


class Lasso:
    """It catches the points that are drawn within it, to any depth, and says whether Alt or Ctrl was held."""

    def __init__(self, box: Box, closed: Callable[[np.ndarray, bool], None]) -> None:
        self._box, self._closed, self._outline, self._removing = box, closed, QPolygonF(), False

    def press(self, event: QMouseEvent, view: View, lens: Intrinsics) -> bool:
        self._removing = bool(
            event.modifiers() & (Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.ControlModifier)
        )
        self._outline = QPolygonF([event.position()])
        return True

    def drag(self, at: QPointF, view: View, lens: Intrinsics) -> None:
        self._outline.append(at)

    def release(self, view: View, lens: Intrinsics) -> None:
        stencil = QImage(lens.width, lens.height, QImage.Format.Format_Grayscale8)
        stencil.fill(0)
        with QPainter(stencil) as painter:
            painter.setBrush(Qt.GlobalColor.white)
            painter.drawPolygon(self._outline)
        inside = np.frombuffer(stencil.constBits(), np.uint8).reshape(lens.height, -1)[:, : lens.width] > 0
        x, y = (pixels(view.cloud.points, view, lens) + 1).clip(0, (lens.width + 1, lens.height + 1)).astype(int).T
        self._outline = QPolygonF()
        self._closed(np.pad(inside, 1)[y, x] & (view.cloud.points[:, 2] <= view.ceiling), self._removing)

    def paint(self, painter: QPainter, view: View, lens: Intrinsics) -> None:
        _paint_mask(self._box, painter, view, lens)
        painter.setPen(QPen(QColor(*SELECTION), 1.5, Qt.PenStyle.DashLine))
        painter.setBrush(QColor(*SELECTION, 40))
        painter.drawPolygon(self._outline)


class Stance:
    """Press on the floor where someone stands, and drag the way that they face. After that it only shows them."""

    def __init__(self, taken: Callable[[Viewpoint], None]) -> None:
        self._taken, self._ends, self._done = taken, np.empty((0, 3)), False

    def press(self, event: QMouseEvent, view: View, lens: Intrinsics) -> bool:
        if not self._done:
            self._ends = np.array([self._on_floor(event.position(), view, lens)] * 2)
        return not self._done

    def drag(self, at: QPointF, view: View, lens: Intrinsics) -> None:
        self._ends[1] = self._on_floor(at, view, lens)

    def release(self, view: View, lens: Intrinsics) -> None:
        """A click without a drag faces the way that the camera does."""
        feet, dragged = self._ends[0], np.linalg.norm(np.diff(pixels(self._ends, view, lens), axis=0)) > _GRAB
        x, y, _ = unit(self._ends[1] - feet if dragged else np.array(Viewpoint.of(view.camera.pose).direction))
        self._ends[1], self._done = feet + 0.8 * np.array([x, y, 0]), True
        self._taken(Viewpoint((feet[0], feet[1], feet[2] + _EYES), (x, y, 0.0)))

    def paint(self, painter: QPainter, view: View, lens: Intrinsics) -> None:
        if not len(self._ends):
            return
        (feet, tip), turns = self._ends, np.linspace(0, 2 * np.pi, 25)
        ring = feet + 0.18 * np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
        barbs = [tip - 0.22 * about_z(side) @ unit(tip - feet) for side in (-0.5, 0.5)]
        for pen in (QPen(QColor(0, 0, 0, 150), 5), QPen(QColor(*SELECTION), 3)):
            painter.setPen(pen)
            for line in (ring, self._ends, np.array([barbs[0], tip, barbs[1]])):
                if (dots := pixels(line, view, lens)).min() > _BEHIND:
                    painter.drawPolyline([QPointF(*dot) for dot in dots.tolist()])

    @staticmethod
    def _on_floor(at: QPointF, view: View, lens: Intrinsics) -> np.ndarray:
        return _at_height(np.array(at.toTuple()), view.cloud.extent[0, 2], view, lens)


def _paint_mask(box: Box, painter: QPainter, view: View, lens: Intrinsics) -> None:
    if box.mask is not None:
        painter.setPen(QPen(QColor(*SELECTION, 170), 2))
        dots = pixels(box.mask[:: len(box.mask) // _MOST_DOTS + 1], view, lens)
        painter.drawPoints([QPointF(*dot) for dot in dots.tolist()])


def _at_height(pixel: np.ndarray, height: float, view: View, lens: Intrinsics) -> np.ndarray:
    """Where the ray through a pixel meets a level plane, or would if it were not so nearly level itself."""
    pose = view.camera.pose
    ray = unit(pose[:3, :3] @ lens.rays(np.array(pixel[0]), np.array(pixel[1])))
    point = pose[:3, 3] + ray * abs(height - pose[2, 3]) / max(abs(ray[2]), 0.1)
    return np.append(point[:2], height)
