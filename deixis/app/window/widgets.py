"""Small pieces that several panels use."""

from collections.abc import Callable, Mapping, Sequence
from html import escape

from PySide6.QtCore import QAbstractItemModel, QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QTableView,
    QVBoxLayout,
    QWidget,
)

_Index = QModelIndex | QPersistentModelIndex
_LONGEST_TIP = 600


def label(text: str = "", role: str = "", *, wrap: bool = True, rich: bool = False) -> QLabel:
    """A label that never guesses that a file's or a user's text is HTML."""
    widget = QLabel(text, wordWrap=wrap, textFormat=Qt.TextFormat.RichText if rich else Qt.TextFormat.PlainText)
    widget.setProperty("role", role)
    if wrap:
        widget.setMinimumWidth(1)  # One long word must not widen its panel.
    return widget


def choice(options: Mapping[str, object], tip: str) -> QComboBox:
    """A drop-down of names, each with its value as data."""
    widget = QComboBox()
    widget.setToolTip(tip)
    for name, value in options.items():
        widget.addItem(name, value)
    return widget


def row(*items: QWidget | QLayout | None, margin: int = 0) -> QBoxLayout:
    """Side by side. None is stretch."""
    return _filled(QHBoxLayout(), items, margin)


def column(*items: QWidget | QLayout | None, margin: int = 0) -> QBoxLayout:
    """One above the other. None is stretch."""
    return _filled(QVBoxLayout(), items, margin)


class Rows(QAbstractTableModel):
    """A table of texts, each made when it is drawn."""

    def __init__(self, columns: Sequence[str], count: Callable[[], int], cell: Callable[[int, int], str]) -> None:
        super().__init__()
        self._columns, self._count, self._cell = columns, count, cell

    def rowCount(self, parent: _Index | None = None) -> int:
        return self._count()

    def columnCount(self, parent: _Index | None = None) -> int:
        return len(self._columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        shown = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._columns[section] if shown else None

    def data(self, index: _Index, role: int = 0) -> str | None:
        if role == Qt.ItemDataRole.ToolTipRole and not index.column():  # The first is the one that is cut short.
            return f"<p>{escape(self._cell(index.row(), 0)[:_LONGEST_TIP])}</p>"
        return self._cell(index.row(), index.column()) if role == Qt.ItemDataRole.DisplayRole else None


def table_of(model: QAbstractItemModel, name: str, widths: Mapping[int, str]) -> QTableView:
    """One row is chosen at a time. The first column stretches, and others are as wide as their sample texts."""
    table = QTableView()
    table.setModel(model)
    table.setAccessibleName(name)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    header, metrics = table.horizontalHeader(), table.fontMetrics()
    for switch in (table.setWordWrap, table.setShowGrid, table.setTabKeyNavigation, header.setHighlightSections):
        switch(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(metrics.height() + 5)
    header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    for at, sample in widths.items():
        table.setColumnWidth(at, metrics.horizontalAdvance(sample) + 12)
    return table


class Notice(QFrame):
    """A message with one button. It is hidden while it has nothing to say."""

    def __init__(self, action: str) -> None:
        super().__init__()
        self.setProperty("role", "notice")
        self._text, self.button = label(), QPushButton(action)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = row(self._text, self.button, margin=8)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()

    def text(self) -> str:
        return self._text.text()

    def say(self, text: str) -> None:
        self._text.setText(text)
        self.setVisible(bool(text))


def _filled(layout: QBoxLayout, items: tuple[QWidget | QLayout | None, ...], margin: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(6)
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget
