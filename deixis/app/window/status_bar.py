"""The foot of the window: what is open, and what is being done."""

from html import escape

from PySide6.QtWidgets import QProgressBar, QPushButton, QStatusBar

from deixis.app.window.widgets import label
from deixis.engine.progress import Progress
from deixis.engine.scene import Scene


class StatusBar(QStatusBar):
    def __init__(self) -> None:
        super().__init__(sizeGripEnabled=False)
        self.facts, self.work = label(role="muted", wrap=False), label(wrap=False)
        self.facts.setMinimumWidth(1)
        self.bar, self.cancel = QProgressBar(), QPushButton("Cancel")
        self.bar.setFixedWidth(160)
        self.bar.setFormat("%v of %m")
        self.addWidget(self.facts, 1)
        for widget in (self.work, self.bar, self.cancel):
            self.addPermanentWidget(widget)
        self.setMinimumHeight(self.sizeHint().height())  # The view above must not jump when the work ends.
        self._facts = ""
        self.messageChanged.connect(self._show_facts)
        self.show_progress(None)

    def show_scene(self, scene: Scene | None) -> None:
        counts = [(len(scene.points), "points"), (len(scene.frames), "frames")] if scene else []
        notes = scene.notes if scene else ()
        self._facts = " " + "  ·  ".join([*(f"{count:,} {what}" for count, what in counts if count), *notes])
        self._show_facts()
        self.facts.setToolTip("".join(f"<p>{escape(note)}</p>" for note in notes))

    def show_progress(self, progress: Progress | None, cancellable: bool = True) -> None:
        self.cancel.setEnabled(cancellable)
        if progress:
            self.work.setText(progress.label)
            self.bar.setMaximum(progress.total)
            self.bar.setValue(progress.done)
        for widget in (self.work, self.bar, self.cancel):
            widget.setVisible(progress is not None)

    def _show_facts(self) -> None:
        """Qt hides them under a message, but shows them again whenever it lays the bar out."""
        self.facts.setText("" if self.currentMessage() else self._facts)
