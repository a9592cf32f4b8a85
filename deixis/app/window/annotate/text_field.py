"""A description's text, with its phrases coloured. Qt counts in UTF-16; all that leaves here is in code points."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QMimeData, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QMouseEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit

from deixis.annotate.spans import difference
from deixis.engine.palette import Color

Span = tuple[int, int]

_SHOWN = str.maketrans({"\n": "\u2029", "\r": "\u240d", "\u2029": "\u00b6", "\ufdd0": "\ufffd", "\ufdd1": "\ufffd"})
"""One character for one, as Qt would drop or change these."""


class TextField(QPlainTextEdit):
    typed = Signal(int, int, str)
    """The start and end of what was replaced, and with what."""
    pointed = Signal(int, int)
    """The words that were selected, or twice the place that was clicked."""
    left = Signal()

    def __init__(self) -> None:
        super().__init__(tabChangesFocus=True, undoRedoEnabled=False)
        self.setAccessibleName("Description")
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 1.15)
        self.setFont(font)
        self._shown = ""
        self.textChanged.connect(self._on_change)

    @property
    def span(self) -> Span:
        cursor = self.textCursor()
        return self._index(cursor.selectionStart()), self._index(cursor.selectionEnd())

    def show_text(
        self, text: str, phrases: Sequence[tuple[Span, Color, bool]], offers: Sequence[Span], doubts: Sequence[Span]
    ) -> None:
        """A phrase is a span, its colour and whether it is the target. Offers are dotted, and doubts are waved."""
        if (shown := text.translate(_SHOWN)) != self._shown:
            with QSignalBlocker(self):
                self.setPlainText(shown)
            self._shown = shown
        marks = []
        for span, color, target in phrases:
            style = QTextCharFormat()
            style.setBackground(QColor(*color))
            style.setForeground(QColor(15, 15, 15))
            style.setFontUnderline(target)
            marks.append((span, style))
        lines = QTextCharFormat.UnderlineStyle
        for spans, line, shade in (
            (offers, lines.DashUnderline, self.palette().link().color()),
            (doubts, lines.WaveUnderline, QColor(240, 80, 60)),
        ):
            style = QTextCharFormat()
            style.setUnderlineStyle(line)
            style.setUnderlineColor(shade)
            marks += [(span, style) for span in spans]
        selections = [QTextEdit.ExtraSelection() for _ in marks]
        for selection, (span, style) in zip(selections, marks, strict=True):
            selection.cursor, selection.format = self.cursor_over(*span), style
        self.setExtraSelections(selections)

    def cursor_over(self, start: int, end: int) -> QTextCursor:
        cursor = QTextCursor(self.document())
        for index, mode in ((start, QTextCursor.MoveMode.MoveAnchor), (end, QTextCursor.MoveMode.KeepAnchor)):
            cursor.setPosition(len(self._shown[: max(index, 0)].encode("utf-16-le")) // 2, mode)
        return cursor

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            if event.matches(QKeySequence.StandardKey.Undo) or event.matches(QKeySequence.StandardKey.Redo):
                return False  # There is one history, the workspace's.
            if event.key() == Qt.Key.Key_Escape:
                event.accept()
                return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        ending = (
            event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
            and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        )
        if ending or event.key() == Qt.Key.Key_Escape:
            self.left.emit()
            return
        super().keyPressEvent(event)
        if self.textCursor().hasSelection():
            self.pointed.emit(*self.span)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        self.pointed.emit(*self.span)

    def insertFromMimeData(self, source: QMimeData) -> None:
        self.textCursor().insertText(source.text().replace("\r\n", "\n"))

    def _index(self, units: int) -> int:
        return len(self.document().toRawText().encode("utf-16-le")[: 2 * units].decode("utf-16-le", "ignore"))

    def _on_change(self) -> None:
        old, self._shown = self._shown, self.document().toRawText()
        start, end, new_end = difference(old, self._shown, self.span[1])
        if old != self._shown:
            self.typed.emit(start, end, self._shown[start:new_end].replace("\u2029", "\n").replace("\u2028", "\n"))
