"""The top of the right panel: one case, with what was predicted beside what was right, and its tag."""

from functools import partial
from html import escape

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QLineEdit, QPushButton

from deixis.annotate.tags import TAGS, Tag
from deixis.app.window.failures.review import Review
from deixis.app.window.widgets import column, label, row
from deixis.engine.errors import DeixisError
from deixis.engine.evaluation.tables import predicted
from deixis.engine.palette import EARLIER, PREDICTED, TRUE, Color

_MOST_CHARACTERS = 600
_NO_CASE = "No case passes the filter. Clear the search, choose All, or click the lit tile again."


class CaseCard(QFrame):
    failed = Signal(str)

    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review, self._shown = review, review.current
        self.setProperty("role", "card")
        self.text, self.verdict, self.about = label(rich=True), label(rich=True), label(role="muted")
        for part in (self.text, self.verdict, self.about):
            part.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons = {tag: QPushButton(tag.capitalize()) for tag in TAGS}
        for tag, button in self.buttons.items():
            button.setCheckable(True)
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setToolTip("Tags are kept with the data set, and change no score")
            button.clicked.connect(partial(self.toggle, tag))
        self.note = QLineEdit(placeholderText="Note")
        self.note.textEdited.connect(lambda text: self._store(note=text))
        self.setLayout(column(self.text, self.verdict, self.about, row(*self.buttons.values()), self.note, margin=9))
        for signal in (review.current_changed, review.words_scored):
            signal.connect(self._refresh)
        self._refresh()

    def toggle(self, tag: str, _: bool = False) -> None:
        if self._review.current is not None:
            self._store(tag=tag * (self._review.tag_of(self._review.current).tag != tag))

    def _store(self, **change: str) -> None:
        assert self._review.case
        try:
            self._review.tags.set_tag(self._review.case, **change)
        except DeixisError as error:
            self.failed.emit(f"That was not saved. {error}")
        self._show_tag()
        self._review.tagged.emit()

    def _refresh(self) -> None:
        review, at = self._review, self._review.current
        for control in (*self.buttons.values(), self.note):
            control.setEnabled(at is not None)
        if at is None:
            for part, text in ((self.text, _NO_CASE), (self.verdict, ""), (self.about, "")):
                part.setText(text)
            self.note.clear()
            return
        case = review.row(at)
        lines = [_line("Right", TRUE, case.expected), _line("Predicted", PREDICTED, case.predicted)]
        if review.comparison and (before := review.comparison.positions[at]) >= 0:
            lines.append(_line("Before", EARLIER, predicted(review.comparison.old, before)))
        figures = {name: values[at] for name, values in review.scored.scores.items()}
        figures |= {
            name: each[at] for name, (_, each) in review.words.items() if name in ("cider", "rouge-l", "meteor")
        }
        self.text.setText(f"<b>{escape(case.text[:_MOST_CHARACTERS])}</b>")
        self.verdict.setText(
            "<br>".join([*lines, f"<b>{escape(case.cause.capitalize())}</b>"] if case.cause else lines)
        )
        scores = ", ".join(f"{name} {value:.2g}" for name, value in figures.items() if value >= 0)
        self.about.setText(" · ".join(filter(None, (case.id, case.subsets, scores))))
        if at != self._shown or not self.note.text():
            self.note.setText(case.note)
        self._shown = at
        self._show_tag()

    def _show_tag(self) -> None:
        tag = Tag() if self._review.current is None else self._review.tag_of(self._review.current)
        for name, button in self.buttons.items():
            button.setChecked(name == tag.tag)


def _line(name: str, color: Color, text: str) -> str:
    chip = f'<span style="background-color: rgb{color}; color: #0f0f0f">&nbsp;{name}&nbsp;</span>'
    return f"{chip} {escape(text[:_MOST_CHARACTERS])}"
