"""Curves against the training step."""

from collections.abc import Mapping, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from deixis.engine.palette import distinct_color

_MOST_POINTS = 120


class Plot(QWidget):
    def __init__(self, title: str, top: float | None = None) -> None:
        super().__init__()
        self._title, self._top, self._steps = title, top, 1
        self.curves: dict[str, np.ndarray] = {}
        """(points, 2) each: step and value."""
        self.setMinimumHeight(110)
        self.setAccessibleName(f"{title} against training step")

    def show_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]], steps: int) -> None:
        """A long one is drawn as the means of its stretches."""
        groups = {
            name: np.array_split(np.array(one), min(len(one), _MOST_POINTS)) for name, one in curves.items() if one
        }
        self.curves = {name: np.array([group.mean(axis=0) for group in own]) for name, own in groups.items()}
        self._steps = max(steps, 1)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            font = painter.font()
            font.setPointSizeF(font.pointSizeF() * 0.85)
            painter.setFont(font)
            width, line = painter.fontMetrics().horizontalAdvance, painter.fontMetrics().height()
            area = QRectF(width("0.55 "), 1.6 * line, self.width() - width("0.55 ") - 5, self.height() - 2.8 * line)
            top = self._top or max(1e-6, *(float(curve[:, 1].max()) for curve in self.curves.values()), 0)

            def at(step: float, value: float) -> QPointF:
                return QPointF(
                    area.left() + area.width() * step / self._steps, area.bottom() - area.height() * value / top
                )

            for value in (0, top / 2, top):
                painter.setPen(self.palette().mid().color())
                painter.drawLine(at(0, value), at(self._steps, value))
                painter.setPen(self.palette().placeholderText().color())
                beside = QRectF(0, at(0, value).y() - line / 2, area.left() - 3, line)
                painter.drawText(beside, Qt.AlignmentFlag.AlignRight, f"{value:.2g}" if self.curves else "")
            below = QRectF(area.left(), area.bottom() + 1, area.width(), line)
            painter.drawText(below, Qt.AlignmentFlag.AlignRight, f"{self._steps:,} steps" if self.curves else "")
            painter.setPen(self.palette().text().color())
            painter.drawText(QPointF(0, line), self._title)
            left = width(self._title) + 10
            for number, (name, curve) in enumerate(self.curves.items()):
                painter.setPen(QPen(QColor(*distinct_color(number)), 1.6))
                painter.drawPolyline([at(*point) for point in curve])
                painter.drawEllipse(at(*curve[-1]), 2, 2)
                painter.drawText(QPointF(left, line), name)
                left += width(name) + 10
