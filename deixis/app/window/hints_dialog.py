"""Asking for what a scan's files leave open."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from deixis.app.window.widgets import choice, column, label, row
from deixis.engine.errors import DeixisError
from deixis.engine.hints import UPS, Hints

_UNITS = {"Work them out": None, "Metres": "m", "Centimetres": "cm", "Millimetres": "mm", "Feet": "ft", "Inches": "in"}
_PINHOLE = ("fx", "fy", "cx", "cy")


class HintsDialog(QDialog):
    chosen = Signal(object, object)
    """The scan's path, and the `Hints`."""

    def __init__(self, path: Path, hints: Hints, parent: QWidget) -> None:
        super().__init__(parent)
        self._path = path
        self.setWindowTitle("How to read the scan")
        self.pinhole = [QLineEdit(placeholderText=name) for name in _PINHOLE]
        self.depth_scale = QLineEdit(placeholderText="Stored units in a metre: 1000 for millimetres")
        self.units = choice(_UNITS, "Those of the points and of the cameras' positions")
        self.up = choice({"Work it out": None} | {axis.upper(): axis for axis in UPS}, "The axis that points up")
        numbers = *(hints.intrinsics or [None] * 4), hints.depth_scale
        for field, name, value in zip(
            [*self.pinhole, self.depth_scale], [*_PINHOLE, "Depth scale"], numbers, strict=True
        ):
            field.setText("" if value is None else f"{value:.10g}")
            field.setAccessibleName(name)
        self.units.setCurrentIndex(max(self.units.findData(hints.units), 0))
        self.up.setCurrentIndex(max(self.up.findData(hints.up), 0))
        form, self.problem = QFormLayout(), label()
        form.addRow("Intrinsics", row(*self.pinhole))
        for name, widget in (("Depth scale", self.depth_scale), ("Units", self.units), ("Up", self.up)):
            form.addRow(name, widget)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Open | QDialogButtonBox.StandardButton.Cancel)
        about = label(f"What you leave empty is taken from {path.name} itself. Intrinsics are in pixels.", "muted")
        self.setLayout(column(about, form, self.problem, buttons, margin=12))
        self.resize(460, self.sizeHint().height())
        buttons.accepted.connect(self._on_open)
        buttons.rejected.connect(self.reject)

    def _on_open(self) -> None:
        *pinhole, scale = (field.text().strip().replace(",", ".") for field in (*self.pinhole, self.depth_scale))
        try:
            intrinsics = tuple(map(float, pinhole)) if any(pinhole) else None
            hints = Hints(intrinsics, float(scale) if scale else None, self.units.currentData(), self.up.currentData())  # type: ignore[arg-type]
        except ValueError:
            self.problem.setText("Give all four intrinsics or none, and only numbers.")
        except DeixisError as error:
            self.problem.setText(str(error))
        else:
            self.accept()
            self.chosen.emit(self._path, hints)
