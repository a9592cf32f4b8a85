"""One box among its points, seen straight along one of its own axes."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from deixis.engine.palette import SELECTION
from deixis.engine.scene import Box
from deixis.viewer.tools import pushed

_GRAB = 7


class Elevation(QWidget):
    """Drag an edge to resize the box, or its inside to move it."""

    changing = Signal(object)
    changed = Signal(object)

    def __init__(self, title: str, axes: tuple[int, int]) -> None:
        """`axes` are the box's own that run to the right and upwards."""
        super().__init__()
        self._title, self._axes = title, list(axes)
        self.box = self._framed = Box(np.zeros(3), np.ones(3))
        self._points, self._colors = np.zeros((0, 3)), np.zeros((0, 3), np.uint8)
        self._held: tuple[np.ndarray, np.ndarray] | None = None
        self.setMinimumSize(80, 96)
        self.setAccessibleName(f"{title} view of the box")

    def show_box(self, box: Box, points: np.ndarray, colors: np.ndarray) -> None:
        depth = (points - box.center) @ box.rotation[:, 3 - sum(self._axes)]
        order = np.argsort(-depth if self._axes == [0, 2] else depth)  # The nearest are drawn last.
        order = order[np.abs(depth[order]) < box.size[3 - sum(self._axes)] / 2 + 0.02]
        self.box, self._framed, self._points, self._colors = box, box, points[order], colors[order]
        self.update()

    def outline(self) -> QRectF:
        corners = self._pixels(self.box.corners)
        return QRectF(QPointF(*corners.min(axis=0)), QPointF(*corners.max(axis=0)))

    def paintEvent(self, event: QPaintEvent) -> None:
        picture = np.empty((self.height(), self.width(), 3), np.uint8)
        picture[:] = self.palette().alternateBase().color().getRgb()[:3]  # type: ignore[index]
        x, y = self._pixels(self._points).astype(int).T
        seen = (x >= 0) & (x < self.width() - 1) & (y >= 0) & (y < self.height() - 1)
        for right, down in ((0, 0), (1, 0), (0, 1), (1, 1)):
            picture[y[seen] + down, x[seen] + right] = self._colors[seen]
        with QPainter(self) as painter:
            painter.drawImage(
                0, 0, QImage(picture.data, self.width(), self.height(), 3 * self.width(), QImage.Format.Format_RGB888)
            )
            painter.setPen(QPen(QColor(*SELECTION), 1.5))
            painter.drawRect(self.outline())
            title = painter.boundingRect(self.rect(), 0, f" {self._title} ")
            painter.fillRect(title, self.palette().alternateBase())
            painter.setPen(self.palette().text().color())
            painter.drawText(title, Qt.AlignmentFlag.AlignCenter, self._title)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at, outline = np.array(event.position().toTuple()), self.outline()
        offset = (at - outline.center().toTuple()) * (1, -1)
        beyond = np.abs(offset) - np.array(outline.size().toTuple()) / 2
        self._held = (at, np.sign(offset) * (beyond > -_GRAB / 2)) if beyond.max() < _GRAB else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held:
            start, edges = self._held
            box, step = self._framed, (event.position().toTuple() - start) * (1, -1) / self._scale
            for axis, sign, distance in zip(self._axes, edges, step, strict=True):
                box = pushed(box, axis, int(sign), sign * distance) if sign else box
            self.box = box if edges.any() else replace(box, center=box.center + box.rotation[:, self._axes] @ step)
            self.update()
            self.changing.emit(self.box)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._held and self.box is not self._framed:
            self.changed.emit(self.box)

    @property
    def _scale(self) -> float:
        return float((np.array([self.width(), self.height()]) / (1.4 * self._framed.size[self._axes] + 0.1)).min())

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        flat = (points - self._framed.center) @ self._framed.rotation[:, self._axes]
        return flat * (self._scale, -self._scale) + (self.width() / 2, self.height() / 2)
