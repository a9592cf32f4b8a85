"""A drop-down of the models that can answer, to which trained ones are added."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox

from deixis.app.window.files import Files
from deixis.engine.answer import MODELS, model_name

_OTHER = "Trained model…"


class ModelPicker(QComboBox):
    chosen = Signal(object)
    """A name from `MODELS`, a folder, or None."""

    def __init__(self, tip: str, nothing: str | None = None) -> None:
        """`nothing` is the text of a first entry that is no model."""
        super().__init__(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setToolTip(tip)
        self.setMinimumContentsLength(7)
        if nothing:
            self.addItem(nothing, None)
        for model in MODELS:
            self.addItem(model_name(model), model)
        self.addItem(_OTHER, _OTHER)
        self._last = 0
        self.currentIndexChanged.connect(self._on_change)

    def choose(self, model: str) -> None:
        if self.findData(model) < 0:
            self.insertItem(self.count() - 1, model_name(model), model)
        self.setCurrentIndex(self.findData(model))

    def _on_change(self, index: int) -> None:
        if self.currentData() != _OTHER:
            self._last = index
            self.chosen.emit(self.currentData())
            return
        self.setCurrentIndex(self._last)
        if folder := Files(self).folder("Choose a trained model's folder"):
            self.choose(str(folder))
