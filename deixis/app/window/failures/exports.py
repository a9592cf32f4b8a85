"""Pictures of cases, for a paper or a report. They are taken from the window's own 3D view."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QBuffer, QObject, QRect, Qt, QTimer, Signal
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QProgressDialog, QWidget

from deixis.app.window.failures.review import Review
from deixis.engine.errors import DeixisError
from deixis.engine.evaluation.comparison import format_difference
from deixis.engine.evaluation.tables import Row, write_report

MOST_IN_A_REPORT = 100
_MARGIN = 10
_PICTURE_WIDTH = 800


def figure(canvas: QWidget, case: Row) -> QImage:
    """The view, above its text and its verdict."""
    view, flags = canvas.grab(), int(Qt.TextFlag.TextWordWrap)
    caption = f'"{case.text}"\nRight: {case.expected}.  Predicted: {case.predicted}.'
    area = canvas.fontMetrics().boundingRect(
        QRect(_MARGIN, canvas.height() + _MARGIN, canvas.width() - 2 * _MARGIN, 0), flags, caption
    )
    ratio = view.devicePixelRatio()
    image = QImage(view.width(), round((area.bottom() + _MARGIN) * ratio), QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(ratio)
    image.fill(Qt.GlobalColor.white)
    with QPainter(image) as painter:
        painter.drawPixmap(0, 0, view)
        painter.setFont(canvas.font())
        painter.drawText(area.adjusted(0, 0, _MARGIN, _MARGIN), flags, caption)
    return image


class ReportMaker(QObject):
    """Steps through the listed cases, waiting for each to be drawn, and then writes the report."""

    finished = Signal(str, bool)
    """A message, and whether it is of a failure."""

    def __init__(self, review: Review, canvas: QWidget, drawn: Callable[[], bool], path: Path) -> None:
        super().__init__(canvas)
        self._review, self._canvas, self._drawn, self._path = review, canvas, drawn, path
        self._was, self._cases = review.current, review.rows[:MOST_IN_A_REPORT].tolist()
        # A scene at a time, as opening one is what takes time.
        self._left, self._pictures = (
            sorted(self._cases, key=lambda at: review.scored.cases[at].scene),
            dict[int, bytes](),
        )
        self._dialog = QProgressDialog("Drawing the report's cases…", "Cancel", 0, len(self._cases), canvas)
        self._dialog.setWindowModality(Qt.WindowModality.WindowModal)
        self._dialog.setAutoClose(False)
        self._dialog.canceled.connect(self._end)
        self._dialog.show()
        self._timer = QTimer(self, interval=10, singleShot=True)
        self._timer.timeout.connect(self._advance)
        self._timer.start()

    def _advance(self) -> None:
        if not self._left:
            self._write()
            return
        if self._review.current != self._left[0]:
            self._review.choose(self._left[0])
        elif self._drawn():
            buffer = QBuffer()
            picture = self._canvas.grab().toImage()
            picture.scaledToWidth(
                min(_PICTURE_WIDTH, picture.width()), Qt.TransformationMode.SmoothTransformation
            ).save(buffer, "JPEG", 85)  # type: ignore[call-overload]
            self._pictures[self._left.pop(0)] = bytes(buffer.data().data())
            self._dialog.setValue(len(self._pictures))
        if not self._dialog.wasCanceled():
            self._timer.start()

    def _write(self) -> None:
        review, scored = self._review, self._review.scored
        facts = {
            "Cases": f"{len(scored.cases):,}",
            "Shown": f"{len(self._cases):,} of the {len(review.rows):,} that are: {review.filter}",
        }
        facts |= {name: f"{value:.2f}" for name, value in scored.metrics().items()}
        facts |= {name: f"{100 * whole:.2f}" for name, (whole, _) in review.words.items()}
        facts |= {name: f"{scored.headline(mask)} on {mask.sum():,} cases" for name, mask in scored.subsets.items()}
        if review.comparison:
            facts[f"Against {review.comparison.old.run.path.name}"] = format_difference(review.comparison.summary())
        if scored.notes:
            facts["Notes"] = " ".join(scored.notes)
        try:
            write_report(
                scored.run.path.name,
                facts,
                scored.compute_gains(review.words),
                ((review.row(at), self._pictures[at]) for at in self._cases),
                self._path,
            )
            self.finished.emit(f"Saved {self._path}", False)
        except DeixisError as error:
            self.finished.emit(str(error), True)
        self._end()

    def _end(self) -> None:
        self._timer.stop()
        self._dialog.hide()
        self._dialog.deleteLater()
        self._review.choose(self._was)
        self.deleteLater()
