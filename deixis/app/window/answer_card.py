"""One turn of the conversation."""

from collections.abc import Sequence
from html import escape

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QLabel

from deixis.app.window.state import State, Turn
from deixis.app.window.widgets import column, label
from deixis.engine.answer import model_name
from deixis.engine.palette import SELECTION, Color, distinct_color
from deixis.engine.scene import Box

_MOST_LISTED = 8


class AnswerCard(QFrame):
    """Clicking the card lights up its answer again; its links select an object or look through a frame."""

    frame_chosen = Signal(int)
    """A position among the scene's frames."""
    stop_requested = Signal(object)
    keep_requested = Signal()

    def __init__(self, state: State, turn: Turn) -> None:
        super().__init__()
        self._state, self.turn = state, turn
        self.setProperty("role", "card")
        self.request, self.reply, self.details = label(rich=True), label(), label(role="muted", rich=True)
        self.reply.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = column(self.request, self.reply, self.details, margin=9)
        if turn.rival:
            layout.insertWidget(0, label(model_name(turn.ask.model), "muted"))
            layout.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)
        for part in (self.request, self.details):
            part.linkActivated.connect(self._on_link)
        self.refresh()

    def refresh(self) -> None:
        turn, answer = self.turn, self.turn.answer
        nothing = answer and not answer.boxes and not turn.words
        _set(self.request, f"<b>{self._request()}</b>")
        _set(self.reply, "No such object." if nothing else turn.words)
        _set(self.details, "<br>".join(self._details()))
        if self.property("shown") != (turn is self._state.shown):
            self.setProperty("shown", turn is self._state.shown)
            self.style().polish(self)
            self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._state.show_turn(self.turn)

    def _boxes(self) -> list[Box]:
        answer = self.turn.answer
        return [*answer.boxes, *answer.runners_up, *(b for p in answer.phrases for b in p.boxes)] if answer else []

    def _request(self) -> str:
        text, answer = self.turn.ask.text, self.turn.answer
        parts, done = [], 0
        for number, phrase in sorted(enumerate(answer.phrases if answer else ()), key=lambda pair: pair[1].start):
            if phrase.boxes and done <= phrase.start < phrase.end:
                words = self._chip(phrase.boxes[0], text[phrase.start : phrase.end], distinct_color(number))
                parts += [escape(text[done : phrase.start]), words]
                done = phrase.end
        return "".join([*parts, escape(text[done:])])

    def _details(self) -> list[str]:
        turn, answer = self.turn, self.turn.answer
        if answer is None:
            return [escape(turn.status) + ('&nbsp; <a href="stop:0">Stop</a>' if turn.pending else "")]
        lines = []
        if answer.boxes:
            lines.append(self._listed(answer.boxes, SELECTION if turn.ask.about else distinct_color(0)))
        if answer.runners_up:
            lines.append(f"{'Runners-up' if answer.boxes else 'Nearest'}: {self._listed(answer.runners_up, None)}")
        if answer.boxes and all(map(self._state.is_surveyed, answer.boxes)) and (order := self._state.chosen.order):
            seeing = self._state.find_frames_seeing(answer.boxes)
            links = [f'<a href="frame:{frame}">{at}</a>' for at, frame in enumerate(order, 1) if frame in seeing]
            lines.append(f"Frames: {', '.join(links)}" if links else "In none of the chosen frames")
        model = model_name(answer.model) if answer.model else ""
        keep = "" if turn.ask.every else ' · <a href="keep:0">Annotate</a>'
        return [*lines, " · ".join(filter(None, [answer.task, escape(model), f"{answer.seconds:.2f} s"])) + keep]

    def _listed(self, boxes: Sequence[Box], color: Color | None) -> str:
        entries = [f"{self._chip(box, box.label, color)}&nbsp;{box.score:.2f}" for box in boxes[:_MOST_LISTED]]
        return ", ".join(entries) + (f" and {len(boxes) - _MOST_LISTED} more" if len(boxes) > _MOST_LISTED else "")

    def _chip(self, box: Box, text: str, color: Color | None) -> str:
        style = f' style="background-color: rgb{color}; color: #0f0f0f; text-decoration: none"' if color else ""
        return f'<a href="box:{self._boxes().index(box)}"{style}>{escape(text)}</a>'

    def _on_link(self, link: str) -> None:
        kind, number = link.split(":")
        if kind == "stop":
            self.stop_requested.emit(self.turn)
            return
        self._state.show_turn(self.turn)
        if kind == "box":
            self._state.select(self._boxes()[int(number)])
        elif kind == "keep":
            self.keep_requested.emit()
        else:
            self.frame_chosen.emit(int(number))


def _set(part: QLabel, text: str) -> None:
    part.setText(text)
    part.setVisible(bool(text))
