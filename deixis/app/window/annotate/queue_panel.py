"""The left panel: filters, progress, and the list of descriptions."""

from typing import get_args

from PySide6.QtCore import QModelIndex, QSignalBlocker
from PySide6.QtWidgets import QLineEdit, QProgressBar, QPushButton, QWidget

from deixis.annotate.collection import State
from deixis.app.window.annotate.desk import Desk
from deixis.app.window.widgets import Rows, choice, column, label, row, table_of

_COLUMNS = ("Description", "State")


class _Rows(Rows):
    def __init__(self, desk: Desk) -> None:
        super().__init__(_COLUMNS, lambda: len(desk.rows), self._text)
        self._desk = desk

    def _text(self, at: int, part: int) -> str:
        desk, number = self._desk, int(self._desk.rows[at])
        description, review = desk.collection[number], desk.collection.review(number)
        if part == 0:
            return " ".join(description.text[:200].split()) if description else ""
        doubtful = number < len(desk.risks) and desk.risks[number] > 0
        states = {
            "deleted": not description,
            "flagged": review.flagged,
            "reviewed": review.reviewed,
            review.verdict: review.verdict,
            "doubtful": doubtful,
            "edited": number in desk.collection.edited,
        }
        return next((name for name, holds in states.items() if holds), "")


class QueuePanel(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._model, values = desk, _Rows(desk), desk.collection.index.values
        self.state = choice({name.capitalize(): name for name in get_args(State)}, "Which descriptions to list")
        self.state.setCurrentIndex(self.state.findData(desk.filter.state))
        self.search = QLineEdit(placeholderText="Search the texts", clearButtonEnabled=True)
        self.filters = {"state": self.state}
        for name in ("scene", "task", "split"):
            self.filters[name] = choice(
                {f"Any {name}": ""} | {one: one for one in values[name] if one}, f"Only one {name}"
            )
            self.filters[name].setMinimumWidth(1)
        self.table, self.bar, self.count = (
            table_of(self._model, "Descriptions", {1: "accepted"}),
            QProgressBar(),
            label(role="muted"),
        )
        self.bar.setFormat("%v of %m done")
        self.add = QPushButton("Add")
        self.add.setToolTip("Add a description of this scene (Ctrl+N)")
        foot = row(self.count, self.add)
        foot.setStretch(0, 1)
        layout = column(row(self.state, self.search), row(*list(self.filters.values())[1:]), self.table, self.bar, foot)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        for name, widget in self.filters.items():
            widget.currentIndexChanged.connect(
                lambda _, name=name: desk.refilter(**{name: self.filters[name].currentData()})
            )
        self.search.textChanged.connect(lambda text: desk.refilter(search=text))
        self.search.returnPressed.connect(self.table.setFocus)
        self.table.selectionModel().currentRowChanged.connect(self._on_row_change)
        desk.queue_changed.connect(self._on_queue_change)
        desk.moved.connect(self._show_current)
        desk.changed.connect(self._count)

    def _on_queue_change(self) -> None:
        self._model.beginResetModel()
        self._model.endResetModel()
        self._show_current()
        self._count()

    def _count(self) -> None:
        desk, collection = self._desk, self._desk.collection
        self.bar.setVisible(bool(len(collection)))
        self.bar.setMaximum(len(collection))
        self.bar.setValue(sum(collection.review(row).done is not None for row in collection.reviews))
        doubtful = int((desk.risks > 0).sum())
        self.count.setText(
            f"{len(desk.rows):,} listed." + f" Doubtful ones come first: {doubtful:,} in all." * bool(doubtful)
        )
        self.table.viewport().update()

    def _on_row_change(self, index: QModelIndex) -> None:
        if index.isValid() and self._desk.rows[index.row()] != self._desk.current:
            self._desk.choose(int(self._desk.rows[index.row()]))

    def _show_current(self) -> None:
        with QSignalBlocker(self):
            self.table.setCurrentIndex(self._model.index(self._desk.position, 0))
