"""The left panel: the data set's scenes, and the scene's objects."""

from pathlib import Path

from PySide6.QtCore import QItemSelectionModel, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import QHeaderView, QLineEdit, QListWidget, QTreeWidget, QTreeWidgetItem, QWidget

from deixis.app.window.state import State
from deixis.app.window.widgets import column, label
from deixis.engine.palette import Color, distinct_color


class SceneList(QListWidget):
    """Hidden unless a data set is open."""

    chosen = Signal(object)
    """A `Path`."""

    def __init__(self) -> None:
        super().__init__()
        self.paths: tuple[Path, ...] = ()
        self.setAccessibleName("Scenes")
        self.setMaximumHeight(170)
        self.setUniformItemSizes(True)
        self.currentRowChanged.connect(lambda at: self.chosen.emit(self.paths[at]))
        self.hide()

    def show_scenes(self, paths: tuple[Path, ...], current: Path) -> None:
        """List these, or with none keep the list for as long as `current` is on it."""
        with QSignalBlocker(self):
            if paths or current not in self.paths:
                self.paths = paths
                self.clear()
                self.addItems([path.name for path in paths])
            if self.paths:
                self.setCurrentRow(self.paths.index(current))
        self.setVisible(bool(self.paths))


class ObjectList(QWidget):
    """The arrow keys select; a click or Enter also captions."""

    activated = Signal(object)
    """A `Box`."""
    double_clicked = Signal()

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self._icons: dict[Color, QIcon] = {}
        self._lit: list[int] = []
        self._items: list[QTreeWidgetItem] = []
        self.filter = QLineEdit(placeholderText="Filter objects", clearButtonEnabled=True)
        self.tree = QTreeWidget()
        self.tree.setRootIsDecorated(False)
        self.tree.setUniformRowHeights(True)
        self.tree.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)  # Rows take the colours of their boxes.
        self.tree.setHeaderLabels(["Object", "Score"])
        self.tree.header().setStretchLastSection(False)
        self.tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.tree.setColumnWidth(1, self.fontMetrics().horizontalAdvance("Score") + 14)
        self.count = label(role="muted")
        self.setLayout(column(self.filter, self.tree, self.count))
        state.objects_changed.connect(self._on_objects_change)
        state.highlights_changed.connect(self._on_highlights_change)
        self.filter.textChanged.connect(self._apply_filter)
        self.tree.currentItemChanged.connect(self._on_current_change)
        for signal in (self.tree.itemClicked, self.tree.itemActivated):
            signal.connect(lambda item: self.activated.emit(state.objects[self.tree.indexOfTopLevelItem(item)]))
        self.tree.itemDoubleClicked.connect(self.double_clicked)

    def _on_objects_change(self) -> None:
        self._lit = []
        with QSignalBlocker(self.tree):
            self.tree.clear()
            self._items = [
                QTreeWidgetItem([f"{box.label}  #{box.id}", f"{box.score:.2f}"]) for box in self._state.objects
            ]
            for at, item in enumerate(self._items):
                item.setIcon(0, self._icon(distinct_color(at)))
            self.tree.addTopLevelItems(self._items)
        self._apply_filter()

    def _apply_filter(self) -> None:
        wanted, shown = self.filter.text().strip().casefold(), 0
        for item in self._items:
            item.setHidden(wanted not in item.text(0).casefold())
            shown += not item.isHidden()
        total = f"{len(self._items)} object{'s' * (len(self._items) != 1)}"
        self.count.setText(f"{shown} of {total}" if wanted else total if self._items else "No objects yet")

    def _on_highlights_change(self) -> None:
        for at in self._lit:
            for part in range(2):
                self._items[at].setData(part, Qt.ItemDataRole.BackgroundRole, None)
        lit = [(one.position, one.color) for one in self._state.highlights if one.position is not None]
        self._lit = [at for at, _ in lit]
        for at, color in reversed(lit):
            for part in range(2):
                self._items[at].setBackground(part, QColor(*color, 110))
        with QSignalBlocker(self.tree):
            if lit:
                self.tree.setCurrentItem(self._items[lit[0][0]], 0, QItemSelectionModel.SelectionFlag.NoUpdate)

    def _on_current_change(self, item: QTreeWidgetItem | None) -> None:
        if item and self.tree.hasFocus():
            self._state.select(self._state.objects[self.tree.indexOfTopLevelItem(item)])

    def _icon(self, color: Color) -> QIcon:
        if color not in self._icons:
            swatch = QPixmap(9, 9)
            swatch.fill(QColor(*color))
            self._icons[color] = QIcon(swatch)
        return self._icons[color]
