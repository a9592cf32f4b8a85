"""Tiles of metrics and of subsets, and a chart of causes. Clicking any of them filters the cases."""

import math
from collections.abc import Sequence
from functools import partial
from html import escape

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QGridLayout, QSizePolicy, QWidget

from deixis.app.window.failures.review import Review
from deixis.app.window.widgets import column, label
from deixis.engine.evaluation.comparison import format_difference
from deixis.engine.palette import PREDICTED

_MOST_SUBSETS = 12
_Align = Qt.AlignmentFlag


class Gauge(QAbstractButton):
    """A name and a figure. As a tile they are one above the other; as a bar, side by side over its length."""

    def __init__(self, name: str, bar: bool = False) -> None:
        super().__init__(checkable=True)
        self.name, self.figure, self.detail, self.length, self._bar = name, "", "", 0.0, bar
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # After a click, the arrow keys still step through the cases.
        self.setAccessibleName(name)

    def show_figure(self, figure: str, detail: str, checked: bool, length: float = 0) -> None:
        self.figure, self.detail, self.length = figure, detail, length
        self.setChecked(checked)
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(60, round(self.fontMetrics().height() * (1.35 if self._bar else 2.7)))

    def paintEvent(self, event: QPaintEvent) -> None:
        palette, area = self.palette(), QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        inside, lit = area.adjusted(6, 2, -6, -2), self.isChecked() or self.hasFocus()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(palette.highlight().color() if lit else Qt.GlobalColor.transparent)
            painter.setBrush(palette.alternateBase() if self.isChecked() else palette.base())
            painter.drawRoundedRect(area, 4, 4)
            painter.fillRect(
                area.adjusted(1, 1, -1 - (area.width() - 2) * (1 - self.length), -1), QColor(*PREDICTED, 90)
            )
            name = self.fontMetrics().elidedText(self.name, Qt.TextElideMode.ElideRight, int(inside.width()))
            painter.setPen(palette.text().color() if self._bar else palette.placeholderText().color())
            painter.drawText(inside, _Align.AlignVCenter if self._bar else _Align.AlignTop, name)
            low = _Align.AlignVCenter if self._bar else _Align.AlignBottom
            painter.setPen(palette.placeholderText().color())
            painter.drawText(
                inside.adjusted(0, 0, -4 * self._bar * self.fontMetrics().height(), 0),
                low | _Align.AlignRight,
                self.detail,
            )
            font = painter.font()
            font.setBold(True)
            painter.setFont(font)
            painter.setPen(palette.text().color())
            painter.drawText(inside, low | (_Align.AlignRight if self._bar else _Align.AlignLeft), self.figure)


class Overview(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review, scored = review, review.scored
        self.metrics = self._gauges("metric", list(scored.metrics()), "Show the cases that fall short on this")
        self.subsets = self._gauges("subset", list(scored.subsets)[:_MOST_SUBSETS], "Show only this subset")
        self.causes = self._gauges("cause", list(scored.compute_gains(review.words)), "Show the cases with this cause")
        self.words, self.change = label(), label()
        chart = column(*self.causes.values())
        chart.setSpacing(2)
        subsets = label("Subsets: their scores and cases", "muted")
        causes = label("Causes: cases, and points to gain by fixing them", "muted")
        for heading, gauges in ((subsets, self.subsets), (causes, self.causes)):
            heading.setVisible(bool(gauges))
        tiles = _grid([*self.metrics.values()], 5), _grid([*self.subsets.values()], 3 if len(self.subsets) < 10 else 4)
        self.setLayout(column(tiles[0], self.words, self.change, subsets, tiles[1], causes, chart))
        self._subset: str | None = None
        review.rows_changed.connect(self._refresh)
        review.words_scored.connect(self._refresh)
        self._refresh()

    def _gauges(self, field: str, names: Sequence[str], tip: str) -> dict[str, Gauge]:
        gauges = {name: Gauge(name, bar=field == "cause") for name in names}
        for gauge in gauges.values():
            gauge.setToolTip(f"<b>{escape(gauge.name)}</b><br>{tip}")
            gauge.clicked.connect(partial(self._on_click, field, gauge))
        return gauges

    def _on_click(self, field: str, gauge: Gauge, _: bool = False) -> None:
        self._review.refilter(**{field: gauge.name * gauge.isChecked()})

    def _refresh(self) -> None:
        review, wanted = self._review, self._review.filter
        metrics = review.scored.metrics(review.subset)
        gains = review.scored.compute_gains(review.words, review.subset)
        for name, gauge in self.metrics.items():
            gauge.show_figure(f"{metrics[name]:.2f}" if name in metrics else "-", "", name == wanted.metric)
        for name, gauge in self.subsets.items():
            mask = review.scored.subsets[name]
            gauge.show_figure(review.scored.headline(mask), f"{mask.sum():,}", name == wanted.subset)
        most = max((count for count, _ in gains.values()), default=1)
        for name, gauge in self.causes.items():
            count, gain = gains.get(name, (0, 0))
            gauge.show_figure(
                "…" if math.isnan(gain) else f"{gain:+.1f}", f"{count:,}", name == wanted.cause, count / most
            )
        self.words.setText(
            "   ".join(f"{name}\N{NO-BREAK SPACE}{100 * whole:.1f}" for name, (whole, _) in review.words.items())
        )
        if review.comparison and wanted.subset != self._subset:
            change, self._subset = review.comparison.summary(review.subset), wanted.subset
            self.change.setText(f"Against {review.comparison.old.run.path.name}: {format_difference(change)}")
        for part in (self.words, self.change):
            part.setVisible(bool(part.text()))


def _grid(tiles: Sequence[Gauge], across: int) -> QGridLayout:
    grid = QGridLayout()
    grid.setSpacing(4)
    for at, tile in enumerate(tiles):
        grid.addWidget(tile, *divmod(at, across))
    return grid
