"""Light and dark."""

from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication, QLabel

Theme = Literal["system", "light", "dark"]

_Role = QPalette.ColorRole
_COLORS = {  # Light, then dark.
    (_Role.Window, _Role.Button): ("#f1f2f4", "#25282e"),
    (_Role.Base, _Role.ToolTipBase): ("#ffffff", "#1c1e23"),
    (_Role.AlternateBase,): ("#e4e7eb", "#31353d"),
    (_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText): ("#1b1e23", "#e6e8eb"),
    (_Role.PlaceholderText,): ("#606873", "#98a0ab"),
    (_Role.Mid,): ("#c9ced6", "#3d424b"),
    (_Role.Highlight, _Role.Accent): ("#0072b2", "#2f80c2"),
    (_Role.HighlightedText,): ("#ffffff", "#ffffff"),
    (_Role.Link,): ("#00639c", "#7cc2f0"),
}
_STYLE = """
QDockWidget::title { padding: 5px 8px; }
QDialogButtonBox { dialogbuttonbox-buttons-have-icons: 0; }
QCheckBox::indicator:unchecked { width: 12px; height: 12px; border: 1px solid palette(placeholder-text); }
QLabel[role="muted"] { color: palette(placeholder-text); }
QFrame[role="card"] { background: palette(base); border: 1px solid palette(mid); border-radius: 7px; }
QFrame[role="card"][shown="true"] { border-color: palette(highlight); }
QFrame[role="notice"] { background: rgba(230, 159, 0, 45); border: 1px solid rgb(230, 159, 0); border-radius: 5px; }
"""


def apply_theme(theme: Theme) -> None:
    """Recolour the whole application. A system with no preference gets the dark theme."""
    system_is_light = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light
    dark = theme == "dark" or (theme == "system" and not system_is_light)
    palette = QPalette(QColor(_COLORS[_Role.Window, _Role.Button][dark]))
    for roles, colors in _COLORS.items():
        for role in roles:
            palette.setColor(role, QColor(colors[dark]))
    for role in (_Role.WindowText, _Role.Text, _Role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor("#808791"))
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    application.setStyle("Fusion")
    application.setPalette(palette)
    application.setStyleSheet(_STYLE)
    for widget in application.allWidgets():
        if isinstance(widget, QLabel) and "<a " in (text := widget.text()):  # Links are coloured as they are parsed.
            widget.clear()
            widget.setText(text)
