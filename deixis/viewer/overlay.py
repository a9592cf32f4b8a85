"""Boxes, frustums and captions, painted by Qt over a picture: the 3D view's, or a frame's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from deixis.engine.palette import Color
from deixis.engine.scene import Box, Frame, Intrinsics
from deixis.engine.scene.box import EDGES

_NEAR = 0.03
_FRUSTUM_EDGES = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1)])
_CAPTION_WIDTH = 260
_TEXT_FLAGS = int(Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignLeft)


class Mark(NamedTuple):
    """A box to draw. Captions are placed in the order of their marks, until there is no room."""

    box: Box
    color: Color
    caption: str = ""
    strong: bool = True


def frustum_edges(frames: Sequence[Frame], depth: float) -> np.ndarray:
    """(frames, 8, 2, 3) segments. Each frustum's first point is its camera's centre."""
    edges = np.empty((len(frames), 8, 2, 3))
    for at, frame in enumerate(frames):
        lens = frame.color_camera
        rays = lens.rays(np.array([0, 1, 1, 0]) * lens.width, np.array([0, 0, 1, 1]) * lens.height)
        edges[at] = frame.to_scene(np.vstack([np.zeros(3), rays * depth]))[_FRUSTUM_EDGES]
    return edges


class Overlay:
    """Paints scene geometry as one camera sees it."""

    def __init__(self, painter: QPainter, pose: np.ndarray, lens: Intrinsics) -> None:
        self._painter, self._pose, self._lens = painter, pose, lens
        self._bounds = QRectF(0, 0, lens.width, lens.height)
        self._taken: list[QRectF] = []

    def lines(self, segments: np.ndarray, color: QColor, width: float = 1.0) -> None:
        """Draw (..., 2, 3) segments."""
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._painter.setPen(QPen(color, width, c=Qt.PenCapStyle.RoundCap))
        self._painter.drawLines([QLineF(*row) for row in self._project(segments).reshape(-1, 4).tolist()])

    def boxes(self, marks: Sequence[Mark], width: float = 2.0) -> None:
        """Draw the marks' boxes, the first on top."""
        for mark in reversed(marks):
            edges = mark.box.corners[EDGES]
            if mark.strong:
                self.lines(edges, QColor(0, 0, 0, 130), width + 1.5)
            self.lines(edges, QColor(*mark.color, 255 if mark.strong else 170), width if mark.strong else 1.0)

    def captions(self, marks: Sequence[Mark]) -> list[QRectF]:
        """Put each caption by its box, where it covers no earlier one. Returns where they went."""
        for mark in marks:
            ends = self._project(mark.box.corners[EDGES]).reshape(-1, 2) if mark.caption else np.empty((0, 2))
            if not len(ends):
                continue
            outline = QRectF(QPointF(*ends.min(axis=0)), QPointF(*ends.max(axis=0))).intersected(self._bounds)
            if outline.isEmpty():
                continue
            size = self._painter.boundingRect(QRectF(0, 0, _CAPTION_WIDTH, 1e4), _TEXT_FLAGS, mark.caption).size()
            label = QRectF(0, 0, size.width() + 12, size.height() + 4)
            above, below, step = outline.top() - label.height() - 3, outline.bottom() + 3, label.height() + 2
            for top in (above, below, above - step, below + step, above - 2 * step)[: 5 if mark.strong else 1]:
                left = min(max(outline.center().x() - label.width() / 2, 0), self._lens.width - label.width())
                label.moveTo(left, min(max(top, 0), self._lens.height - label.height()))
                if self._claim(label):
                    if not label.adjusted(-6, -6, 6, 6).intersects(outline):
                        self._painter.setPen(QColor(*mark.color))
                        self._painter.drawLine(label.center(), outline.center())
                    self._label(label, mark.caption, QColor(*mark.color, 240 if mark.strong else 200), margin=6)
                    break
        return list(self._taken)

    def numbers(self, points: np.ndarray, colors: Sequence[Color]) -> None:
        """Number the (n, 3) points from one, where there is room."""
        local = self._to_camera(points)
        metrics = self._painter.fontMetrics()
        for number, ((x, y), depth) in enumerate(zip(self._lens.project(local), local[:, 2], strict=True), 1):
            label = QRectF(x + 3, y - metrics.height(), metrics.horizontalAdvance(str(number)) + 4, metrics.height())
            if depth > 5 * _NEAR and self._bounds.contains(label) and self._claim(label):
                self._label(label, str(number), QColor(*colors[number - 1], 220), margin=2)

    def _claim(self, label: QRectF) -> bool:
        free = not any(label.intersects(other) for other in self._taken)
        if free:
            self._taken.append(QRectF(label))
        return free

    def _label(self, rectangle: QRectF, text: str, fill: QColor, margin: float) -> None:
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(fill)
        self._painter.drawRoundedRect(rectangle, 4, 4)
        self._painter.setPen(QColor(15, 15, 15))
        flags = _TEXT_FLAGS | int(Qt.AlignmentFlag.AlignVCenter)
        self._painter.drawText(rectangle.adjusted(margin, 0, 1 - margin, 0), flags, text)

    def _to_camera(self, points: np.ndarray) -> np.ndarray:
        return (points - self._pose[:3, 3]) @ self._pose[:3, :3]

    def _project(self, segments: np.ndarray) -> np.ndarray:
        """(n, 2, 2) pixels of the parts of the segments that are in front of the camera."""
        ends = self._to_camera(segments.reshape(-1, 2, 3))
        ends = ends[(ends[..., 2] > _NEAR).any(axis=1)]
        others = ends[:, ::-1]
        shortfall = np.maximum(_NEAR - ends[..., 2:], 0)
        return self._lens.project(ends + (others - ends) * shortfall / np.maximum(others - ends, 1e-9)[..., 2:])
