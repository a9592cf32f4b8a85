"""Choosing a recipe, starting and stopping it, and watching it learn."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QToolButton,
    QWidget,
)

from deixis.app.window.files import ANNOTATIONS, Files
from deixis.app.window.training.job import Job
from deixis.app.window.training.plot import Plot
from deixis.app.window.widgets import column, label, row
from deixis.engine.errors import DeixisError
from deixis.engine.training.recipe import built_in

_POLL_MILLISECONDS = 500
_INVITATION = "To teach the shipped model your own descriptions, choose tune and their data set, and press Start."


class TrainingPanel(QWidget):
    model_chosen = Signal(str)

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self._settings = settings
        self.recipe = QComboBox(editable=True)
        self.recipe.addItems(built_in())
        self.recipe.setCurrentText(str(settings.value("recipe", "tune")))
        self.data, self.annotations = (
            QLineEdit(placeholderText="A folder of scenes and texts"),
            QLineEdit(placeholderText="If not the data set's own"),
        )
        self.out = QLineEdit(str(settings.value("training", Path.home() / "deixis-runs" / "first")))
        self.button, self.use, self.bar = QPushButton("Start"), QPushButton("Use this model"), QProgressBar()
        self.bar.setFormat("step %v of %m")
        self.status, self.loss, self.accuracy = label(role="muted"), Plot("Loss"), Plot("Validation accuracy", top=1)
        self._form = QFormLayout()
        self._field("Recipe", self.recipe, self.recipe.setCurrentText, "Recipes", ".toml")
        self._field("Data set", self.data, self.data.setText)
        self._field("Texts", self.annotations, self.annotations.setText, *ANNOTATIONS)
        self._field("Save in", self.out, self.out.setText)
        layout = column(
            self._form, row(self.button, self.use), self.bar, self.status, self.loss, self.accuracy, margin=6
        )
        for plot in (self.loss, self.accuracy):
            layout.setStretchFactor(plot, 1)
        self.setLayout(layout)
        self.job = Job(self._folder)
        self._plotted: Job | None = None
        self._jobs: dict[Path, Job] = {}
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._refresh)
        self._timer.start()
        self.out.textChanged.connect(self._on_folder_change)
        self.button.clicked.connect(self._on_button)
        self.use.clicked.connect(lambda: self.model_chosen.emit(str(self._folder)))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    @property
    def _folder(self) -> Path:
        return Path(self.out.text().strip()).expanduser().absolute()

    def _field(self, name: str, widget: QWidget, put: Callable[[str], None], *files: str) -> None:
        def browse() -> None:
            if found := Files(self).existing(name, *files) if files else Files(self).folder(name):
                put(str(found))

        button = QToolButton()
        button.setText("…")
        button.setAccessibleName(f"Browse: {name}")
        button.clicked.connect(browse)
        widget.setAccessibleName(name)
        line = row(widget, button)
        line.setStretch(0, 1)
        self._form.addRow(name, line)

    def _on_folder_change(self) -> None:
        self.job = self._jobs.get(self._folder) or Job(self._folder)
        self._refresh()

    def _on_button(self) -> None:
        job = self._jobs[self._folder] = self.job
        if job.running:
            try:
                job.stop()
            except DeixisError as error:
                self.status.setText(str(error))
                return
        elif job.journal.checkpoint():
            job.start([])
        else:
            options = {"data": self.data.text().strip(), "annotations": self.annotations.text().strip()}
            job.start(
                [*(f"--{name}={value}" for name, value in options.items() if value), "--", self.recipe.currentText()]
            )
            self._settings.setValue("recipe", self.recipe.currentText())
            self._settings.setValue("training", self.out.text())
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        job, run = self.job, self.job.journal.run()
        grown = job.refresh()
        job.forward_notes()
        running, saved, steps = job.running, job.journal.checkpoint(), run.recipe.steps if run else 1
        stopping, finished = running and job.journal.stopping, saved == steps and not running
        self.button.setText("Stop" if running else "Resume" if saved and not finished else "Start")
        self.button.setEnabled(not (stopping or finished))
        self.use.setEnabled(job.usable)
        for line in range(self._form.rowCount() - 1):  # A run that has begun keeps its own recipe.
            self._form.setRowVisible(line, not (running or saved))
        self.bar.setVisible(bool(job.entries))
        self.bar.setMaximum(steps)
        self.bar.setValue(job.entries[-1].step if job.entries else 0)
        if running:
            doing = "Stopping…" if stopping else job.last_words or "Running..."
            self.status.setText(f"{doing.replace('...', '…')} It goes on if the window is closed.")
        else:
            state = "Finished. Choose another folder for a new run." if finished else f"Stopped at step {saved:,}."
            self.status.setText(job.problem or (state if saved else _INVITATION))
        if grown or self._plotted is not job:
            self._plotted = job
            self._plot(steps)

    def _plot(self, steps: int) -> None:
        entries = self.job.entries
        checks = [
            (entry.step, name, value)
            for entry in entries
            for name, value in entry.validation.items()
            if value is not None
        ]

        def curves(measure: str) -> dict[str, list[tuple[int, float]]]:
            names = dict.fromkeys(name for _, name, _ in checks if name.endswith(f" {measure}"))
            return {name.split()[0]: [(step, value) for step, one, value in checks if one == name] for name in names}

        training = [(entry.step, entry.losses["loss"] or 0.0) for entry in entries]
        self.loss.show_curves({"training": training} | curves("loss"), steps)
        self.accuracy.show_curves(curves("accuracy"), steps)
