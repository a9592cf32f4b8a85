"""The left panel: the overview, above a table of the cases that can be searched and sorted."""

import numpy as np
from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtWidgets import QLineEdit, QWidget

from deixis.app.window.failures.overview import Overview
from deixis.app.window.failures.review import COLUMNS, Review
from deixis.app.window.widgets import Rows, choice, column, label, row, table_of

_WIDTHS = {"Cause": "same-class distractor", "Score": "Score", "Scene": "scene0000", "Tag": "wrong"}
"""Text as wide as each column."""


class _Cases(Rows):
    def __init__(self, review: Review) -> None:
        super().__init__(COLUMNS, lambda: len(review.rows), self._text)
        self._review = review

    def _text(self, at: int, part: int) -> str:
        value = self._review.cell(self._review.rows[at], part)
        return value if isinstance(value, str) else f"{value:.2f}" * bool(value >= 0)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._review.sort(column, order == Qt.SortOrder.DescendingOrder)


class CaseList(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review, self._model = review, _Cases(review)
        self.overview, self.count = Overview(review), label(role="muted")
        self.table = table_of(self._model, "Cases", {COLUMNS.index(name): sample for name, sample in _WIDTHS.items()})
        self.table.setColumnHidden(COLUMNS.index("Scene"), len({case.scene for case in review.scored.cases}) < 2)
        self.search = QLineEdit(placeholderText="Search texts, scenes and notes", clearButtonEnabled=True)
        self.outcome = choice({(name or "all").capitalize(): name for name in review.outcomes}, "Which cases to list")
        self.outcome.setCurrentIndex(review.outcomes.index(review.filter.outcome))
        self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.table.setSortingEnabled(True)
        layout = column(self.overview, row(self.outcome, self.search), self.table, self.count)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.search.textChanged.connect(lambda text: review.refilter(search=text))
        self.outcome.currentIndexChanged.connect(lambda: review.refilter(outcome=self.outcome.currentData()))
        self.table.selectionModel().currentRowChanged.connect(self._on_row_change)
        review.rows_changed.connect(self._on_rows_change)
        review.current_changed.connect(self._show_current)
        for signal in (review.tagged, review.words_scored):
            signal.connect(self.table.viewport().update)
        self._on_rows_change()

    def _on_rows_change(self) -> None:
        self._model.beginResetModel()
        self._model.endResetModel()
        self.count.setText(f"{len(self._review.rows):,} of {len(self._review.scored.cases):,} cases")
        self._show_current()

    def _on_row_change(self, index: QModelIndex) -> None:
        if index.isValid() and self._review.current in self._review.rows:
            self._review.choose(int(self._review.rows[index.row()]))

    def _show_current(self) -> None:
        for at in np.flatnonzero(self._review.rows == self._review.current).tolist():
            self.table.setCurrentIndex(self._model.index(at, 0))
