"""The list of the mouse's and the keys' uses in the present workspace, read from the menus."""

from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QMenu, QTextBrowser

from deixis.app.window.widgets import column

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow

_Rows = list[tuple[str, str]]

_CAMERA = [("Drag", "Orbit"), ("Right- or Shift-drag", "Pan"), ("Wheel", "Zoom"), ("Double-click", "Centre on a point")]
_EXPLORING = [("Click", "Select and describe an object"), ("Ctrl-click", "Describe what is at a point")]
_ANNOTATING = [("Click", "Link to an object, or select it"), ("Ctrl-click", "Make a box round what is there")]
_NUDGING = [("Alt+Arrows", "Move it; with Shift, resize it"), ("Alt+PgUp, PgDown", "The same, vertically")]
_COLUMNS = 3


class Shortcuts(QDialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self.setWindowTitle("Shortcuts")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        groups = {"Mouse": _CAMERA + (_ANNOTATING if window.annotate.active else _EXPLORING)}
        groups |= {menu.title().replace("&", ""): [*_keys(menu)] for menu in window.findChildren(QMenu)}
        groups["Scene"] += [("Up, Down", "Recall earlier texts, while typing")]
        groups["Object"] += _NUDGING * window.annotate.active
        groups["View"] = [
            one for one in groups["View"] if one[0] not in dict(groups["Annotate"])
        ]  # Its keys come first.
        columns: list[list[str]] = [[] for _ in range(_COLUMNS)]
        for title, rows in sorted(groups.items(), key=lambda pair: -len(pair[1])):
            min(columns, key=len).extend(_lines(title, rows) if rows else ())
        self.page, buttons = QTextBrowser(), QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        cells = "".join(f"<td><table>{''.join(lines)}</table></td>" for lines in columns)
        self.page.setHtml(f'<table cellpadding="6"><tr>{cells}</tr></table>')
        self.setLayout(column(self.page, buttons, margin=10))
        buttons.rejected.connect(self.reject)
        document = self.page.document().clone(self)
        document.setTextWidth(-1)
        self.resize((document.size().toSize() + QSize(50, 80)).boundedTo(window.size() * 0.95))


def _keys(menu: QMenu) -> Iterator[tuple[str, str]]:
    """A plain key that works only in some panels is after a tab in its action's text."""
    for action in menu.actions():
        does, _, plain = action.text().replace("&", "").partition("\t")
        if action.isVisible() and (keys := plain or action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)):
            yield keys, does.rstrip("…")


def _lines(title: str, rows: _Rows) -> list[str]:
    lines = [f"<tr><td><b>{escape(keys)}</b>&nbsp;&nbsp;</td><td>{escape(does)}</td></tr>" for keys, does in rows]
    return [f'<tr><td colspan="2"><big>{escape(title)}</big></td></tr>', *lines, "<tr><td></td></tr>"]
