"""The coverage curve, and the controls that choose the frames."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QFormLayout, QSpinBox, QWidget

from deixis.app.window.state import State
from deixis.app.window.widgets import choice, column, label, row
from deixis.engine.palette import ORANGE, SKY
from deixis.engine.scene.selection import Sampling
from deixis.engine.video3d.prompts import MAX_FRAMES

_STRATEGIES = (("Max coverage", SKY, Qt.PenStyle.SolidLine), ("Uniform", ORANGE, Qt.PenStyle.DashLine))


class CoveragePanel(QWidget):
    sampling_changed = Signal(object)

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.curve = CoverageCurve(state)
        self.strategy = choice({"Max coverage": False, "Uniform": True}, "How frames are chosen")
        self.budget = QSpinBox(minimum=1, maximum=MAX_FRAMES, value=state.sampling.budget)
        self.ratio = QSpinBox(minimum=1, maximum=100, value=100, suffix="%", singleStep=5)
        self.ratio.setToolTip("Stop choosing frames once this much of the scene is covered")
        for field in (self.budget, self.ratio):
            field.setKeyboardTracking(False)
        self.summary = label(role="muted", wrap=False)
        form = QFormLayout()
        form.addRow(self.strategy)
        form.addRow("Budget", self.budget)
        form.addRow("Stop at", self.ratio)
        self.setLayout(row(self.curve, column(form, self.summary, None)))
        for changed in (self.strategy.currentIndexChanged, self.budget.valueChanged, self.ratio.valueChanged):
            changed.connect(self._on_edit)
        state.frames_changed.connect(self._on_frames_change)

    def show_sampling(self, sampling: Sampling) -> None:
        self.strategy.setCurrentIndex(int(sampling.uniform))
        self.budget.setValue(sampling.budget)
        self.ratio.setValue(round(100 * (sampling.ratio or 1)))

    def _on_edit(self) -> None:
        ratio = self.ratio.value() / 100 if self.ratio.value() < 100 else None
        self.sampling_changed.emit(Sampling(self.budget.value(), ratio, uniform=self.strategy.currentData()))

    def _on_frames_change(self) -> None:
        shares = self._state.chosen.coverage
        self.summary.setText(f"{len(shares)} of {len(self._state.frames)} cover {shares[-1]:.0%}" if shares else "")
        self.setEnabled(bool(shares))


class CoverageCurve(QWidget):
    """The share of the scene that each budget covers, by either strategy. A dot marks the present choice."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.curves: list[list[float]] = []
        """For each strategy, the share covered by budgets from zero up."""
        self.setFixedWidth(190)
        self.setAccessibleName("Coverage against number of frames")
        state.frames_changed.connect(self._on_frames_change)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.curves:
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            font = painter.font()
            font.setPointSizeF(font.pointSizeF() * 0.8)
            painter.setFont(font)
            line, margin = painter.fontMetrics().height(), painter.fontMetrics().horizontalAdvance("100% ")
            plot = QRectF(margin, line / 2, self.width() - margin - 5, self.height() - 1.7 * line)
            most = len(self.curves[0]) - 1

            def at(frames: int, share: float) -> QPointF:
                return QPointF(plot.left() + plot.width() * frames / most, plot.bottom() - plot.height() * share)

            for share in (0, 0.5, 1):
                painter.setPen(self.palette().mid().color())
                painter.drawLine(at(0, share), at(most, share))
                painter.setPen(self.palette().placeholderText().color())
                painter.drawText(
                    QRectF(0, at(0, share).y() - line / 2, margin - 3, line),
                    Qt.AlignmentFlag.AlignRight,
                    f"{share:.0%}",
                )
            below = QRectF(plot.left(), plot.bottom() + 1, plot.width(), line)
            painter.drawText(below, Qt.AlignmentFlag.AlignLeft, "0")
            painter.drawText(below, Qt.AlignmentFlag.AlignRight, f"{most} frames")
            for number, (shares, (name, color, style)) in enumerate(zip(self.curves, _STRATEGIES, strict=True)):
                painter.setPen(QPen(QColor(*color), 1.8, style))
                painter.drawPolyline([at(*point) for point in enumerate(shares)])
                left = plot.right() - painter.fontMetrics().horizontalAdvance(_STRATEGIES[0][0])
                y = plot.bottom() - (1.7 - number) * line
                painter.drawLine(QPointF(left - 18, y), QPointF(left - 4, y))
                painter.setPen(self.palette().text().color())
                painter.drawText(QPointF(left, y + line / 3), name)
            painter.setBrush(self.palette().text())
            painter.drawEllipse(at(len(self._state.chosen.order), self._state.chosen.coverage[-1]), 3, 3)

    def _on_frames_change(self) -> None:
        self.curves = []
        if (covered := self._state.covered) and self._state.chosen.order:
            most = min(max(self._state.sampling.budget, 48), len(covered.coverage))
            # Even spacing for one budget is not a prefix of that for the next, so each is chosen on its own.
            evenly = [covered.coverage.evenly_covered(count) for count in range(1, most + 1)]
            self.curves = [[0, *covered.coverage.select(Sampling(most)).coverage], [0, *evenly]]
        self.update()
