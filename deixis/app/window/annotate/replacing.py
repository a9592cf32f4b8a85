"""Find and replace across the listed descriptions."""

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QListWidget, QWidget

from deixis.app.window.annotate.desk import Desk
from deixis.app.window.widgets import column, label
from deixis.engine.scene.description import Description

_SHOWN = 200
_Button = QDialogButtonBox.StandardButton


class Replacing(QDialog):
    def __init__(self, desk: Desk, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Replace in the listed descriptions")
        self.resize(640, 420)
        self._desk = desk
        self._changes: dict[int, Description] | None = None
        self.old, self.new, self.preview = (
            QLineEdit(placeholderText="Whole words, in any case"),
            QLineEdit(),
            QListWidget(),
        )
        self.count, buttons = label(role="muted"), QDialogButtonBox(_Button.Ok | _Button.Cancel)
        self.button = buttons.button(_Button.Ok)
        form = QFormLayout()
        form.addRow("Find", self.old)
        form.addRow("Replace with", self.new)
        self.setLayout(column(form, self.preview, self.count, buttons, margin=10))
        for field in (self.old, self.new):
            field.textChanged.connect(self._forget)
        buttons.accepted.connect(self._on_button)
        buttons.rejected.connect(self.reject)
        self._forget()

    def _forget(self) -> None:
        self._changes = None
        self.preview.clear()
        self.count.setText("Preview shows what would change, before anything does.")
        self.button.setText("Preview")

    def _on_button(self) -> None:
        desk, old, new = self._desk, self.old.text(), self.new.text()
        if self._changes:  # They are made anew, as another window may have saved meanwhile.
            numbers = list(self._changes)
            desk.do(
                lambda: desk.editor.write(f"Replace '{old}' with '{new}'", desk.editor.replacements(numbers, old, new))
            )
            self.accept()
            return
        self._changes = desk.editor.replacements(desk.rows, old, new)
        shown = list(self._changes)[:_SHOWN]
        pairs = zip(desk.collection.descriptions(shown), map(self._changes.__getitem__, shown), strict=True)
        self.preview.clear()
        self.preview.addItems([f"{before.text}\n→ {after.text}" for before, after in pairs])
        self.count.setText(f"{len(self._changes):,} would change, in one step that can be undone.")
        self.button.setText("Replace" if self._changes else "Preview")
