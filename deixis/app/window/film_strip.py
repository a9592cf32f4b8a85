"""The chosen frames, with the lit boxes drawn into each that sees them."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from deixis.app.window.pictures import Pictures
from deixis.app.window.state import State
from deixis.engine.palette import CHOSEN_FRAME
from deixis.viewer.overlay import Mark, Overlay

_GAP = 4


class FilmStrip(QListWidget):
    """Frames are in the order picked, and numbered as their frustums are."""

    frame_chosen = Signal(int)
    """A position among the scene's frames."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.pictures = Pictures(side=480, most=200)
        self.setFlow(QListWidget.Flow.LeftToRight)
        self.setHorizontalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setUniformItemSizes(True)
        self.setAccessibleName("Chosen frames")
        self.setItemDelegate(_Cell(self, state))
        self.lit_frames: list[int] = []
        state.scene_changed.connect(self.pictures.forget)
        state.frames_changed.connect(self._on_frames_change)
        state.highlights_changed.connect(self._on_highlights_change)
        self.pictures.loaded.connect(lambda _: self.viewport().update())
        self.itemSelectionChanged.connect(self._on_selection_change)

    def step(self, by: int) -> None:
        """Look through the next or the previous frame."""
        if self.count():
            self.setCurrentRow((self.currentRow() + by) % self.count() if self.selectedItems() else 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.scheduleDelayedItemsLayout()

    def wheelEvent(self, event: QWheelEvent) -> None:
        bar = self.horizontalScrollBar()
        bar.setValue(bar.value() - event.angleDelta().y() - event.angleDelta().x())

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.count():
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                text = "This scene has no frames." if self._state.covered else "Choosing frames…"
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, text)

    def _on_frames_change(self) -> None:
        with QSignalBlocker(self):  # The frame that was selected may be no more.
            self.clear()
        for number, position in enumerate(self._state.chosen.order, 1):
            item = QListWidgetItem(str(number), self)
            item.setToolTip(f"Frame {position} of the scan. Click to look through its camera.")

    def _on_highlights_change(self) -> None:
        previous_frames = self.lit_frames
        self.lit_frames = self._state.lit_frames
        if self.lit_frames and previous_frames != self.lit_frames and not self.selectedItems():
            first = self.item(self._state.chosen.order.index(self.lit_frames[0]))
            if first and not self.viewport().rect().contains(self.visualItemRect(first)):
                self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() + self.visualItemRect(first).x())
        self.viewport().update()

    def _on_selection_change(self) -> None:
        for item in self.selectedItems():
            self.frame_chosen.emit(self._state.chosen.order[self.row(item)])


class _Cell(QStyledItemDelegate):
    def __init__(self, strip: FilmStrip, state: State) -> None:
        super().__init__(strip)
        self._strip, self._state = strip, state

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        height, lens = self._strip.viewport().height(), self._state.frames[0].color_camera
        return QSize(round((height - 2 * _GAP) * lens.width / lens.height) + 2 * _GAP, height)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        state, position = self._state, self._state.chosen.order[index.row()]
        frame, area = state.frames[position], option.rect.adjusted(_GAP, _GAP, -_GAP, -_GAP)
        seen = [one for one in state.highlights if state.is_visible(one.box, position)]
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.fillRect(area, option.palette.mid())
        if image := self._strip.pictures.get(frame):
            painter.setOpacity(0.45 if self._strip.lit_frames and not seen else 1)
            painter.drawImage(area, image)
            painter.setOpacity(1)
        selected = option.state & QStyle.StateFlag.State_Selected
        if selected or seen:
            painter.setPen(QPen(option.palette.text().color() if selected else QColor(*seen[0].color), 3))
            painter.drawRect(area)
        painter.setClipRect(area)
        painter.translate(area.topLeft())
        overlay = Overlay(painter, frame.scene_from_camera, frame.color_camera.resized(area.width(), area.height()))
        overlay.boxes([Mark(one.box, one.color) for one in seen], width=1.6)
        badge = QRect(0, 0, option.fontMetrics.horizontalAdvance(index.data()) + 8, option.fontMetrics.height())
        painter.fillRect(badge, QColor(*CHOSEN_FRAME))
        painter.setPen(QColor(15, 15, 15))
        painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, index.data())
        painter.restore()
