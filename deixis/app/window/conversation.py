"""The right panel: what has been asked and answered, above one text field."""

from collections.abc import Sequence
from html import escape

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QLabel, QLineEdit, QPushButton, QScrollArea, QWidget

from deixis.app.window.answer_card import AnswerCard
from deixis.app.window.model_picker import ModelPicker
from deixis.app.window.state import State, Turn
from deixis.app.window.widgets import Notice, choice, column, label, row
from deixis.engine.answer import MAX_TEXT

_HINT = """Name a thing to find it:
    the chair next to the window

Ask a question:
    what colour is the floor?

Or click an object to have it described."""
_SHORT_HINT = "Name a thing to find it, ask a question, or click an object to have it described."
_SUGGESTED = 5
_TASKS = {"Auto": None, "Find": "ground", "Answer": "question", "Describe": "caption"}


class Field(QLineEdit):
    """Up and Down recall earlier texts."""

    def __init__(self) -> None:
        super().__init__(placeholderText="Ask about this scene", maxLength=MAX_TEXT)
        self._history: list[str] = []
        self._recalled = 0

    def take(self) -> str:
        """Empty the field into the history."""
        if text := self.text().strip():
            self._history.append(text)
        self._recalled = len(self._history)
        self.clear()
        return text

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key()))
        if step and 0 <= self._recalled + step <= len(self._history):
            self._recalled += step
            self.setText([*self._history, ""][self._recalled])
        else:
            super().keyPressEvent(event)


class Suggestions(QLabel):
    """A few things to ask, as links. One that has been asked makes way for the next."""

    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__(wordWrap=True, textFormat=Qt.TextFormat.RichText)
        self.setMinimumWidth(1)
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.LinksAccessibleByMouse | Qt.TextInteractionFlag.LinksAccessibleByKeyboard
        )
        self.linkActivated.connect(lambda at: self.chosen.emit(self.texts[int(at)]))
        self.offer(())

    def offer(self, texts: Sequence[str]) -> None:
        self.texts = [text for text in texts if len(text) <= MAX_TEXT]
        links = (
            f'<a href="{at}" style="text-decoration: none">{escape(text)}</a>'
            for at, text in enumerate(self.texts[:_SUGGESTED])
        )
        self.setText("".join(f'<p style="margin: 3px 0">{line}</p>' for line in ("Try:", *links)))
        self.setVisible(bool(self.texts))


class Conversation(QWidget):
    asked = Signal(str, object, str)
    """The text, the task or None, and the model."""
    frame_chosen = Signal(int)
    stop_requested = Signal(object)
    keep_requested = Signal()

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.cards: dict[Turn, AnswerCard] = {}
        self._lit: AnswerCard | None = None
        self._basis: tuple[int, ...] = ()
        self._pair = row()
        """The last two cards that stand side by side."""
        self._hint = label(_HINT, "muted")
        self._list = column(self._hint, None, margin=2)
        content = QWidget()
        content.setLayout(self._list)
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(content)
        self.notice, self.field, self.button = Notice("Retry"), Field(), QPushButton("Ask")
        self.task = choice(_TASKS, "What to do with the text. Auto guesses from its wording.")
        self.model = ModelPicker("The model that answers. The default is the best for each task.")
        self.rival = ModelPicker("A second model, whose answer is shown beside the first's.", "None")
        self.suggestions = Suggestions()
        asking, controls = row(self.field, self.button), QGridLayout()
        controls.setVerticalSpacing(1)
        for at, (name, box) in enumerate((("Task", self.task), ("Model", self.model), ("Compare with", self.rival))):
            box.setAccessibleName(name)
            controls.addWidget(label(name, "muted", wrap=False), 0, at)
            controls.addWidget(box, 1, at)
            controls.setColumnStretch(at, min(at, 1))
        self.setLayout(column(self._scroll, self.notice, self.suggestions, asking, controls, margin=6))

        self.model.chosen.connect(lambda model: setattr(state, "model", None if model == "auto" else model))
        self.rival.chosen.connect(lambda model: setattr(state, "rival", model))
        self.field.returnPressed.connect(self._on_submit)
        self.suggestions.chosen.connect(self._on_suggestion)
        self.button.clicked.connect(self._on_submit)
        self._scroll.verticalScrollBar().rangeChanged.connect(self._on_growth)
        state.scene_changed.connect(self._on_scene_change)
        state.turn_changed.connect(self._on_turn_change)
        state.highlights_changed.connect(self._on_highlights_change)

    def suggest(self, texts: Sequence[str]) -> None:
        self.suggestions.offer(texts)
        self._hint.setText(_SHORT_HINT if texts else _HINT)

    def _on_suggestion(self, text: str) -> None:
        self.suggestions.offer([other for other in self.suggestions.texts if other != text])
        self.asked.emit(text, self.task.currentData(), self.model.currentData())

    def _on_growth(self, _: int, end: int) -> None:
        if (shown := self._state.shown) and self._state.turns[-1] in (shown, shown.rival):
            self._scroll.verticalScrollBar().setValue(end)

    def _on_submit(self) -> None:
        if text := self.field.take():
            self.asked.emit(text, self.task.currentData(), self.model.currentData())

    def _on_scene_change(self) -> None:
        for turn in [turn for turn in self.cards if turn not in self._state.turns]:
            self.cards.pop(turn).deleteLater()
        self._lit = None
        self._hint.setVisible(not self.cards)

    def _on_turn_change(self, turn: Turn) -> None:
        if turn not in self.cards:
            self.cards[turn] = card = AnswerCard(self._state, turn)
            card.frame_chosen.connect(self.frame_chosen)
            card.keep_requested.connect(self.keep_requested)
            card.stop_requested.connect(self.stop_requested)
            if turn.rival in self.cards:
                self._pair.addWidget(card, 1)
            elif turn.rival:
                self._pair = row()
                self._pair.addWidget(card, 1)
                self._list.insertLayout(self._list.count() - 1, self._pair)
            else:
                self._list.insertWidget(self._list.count() - 1, card)
            self._hint.hide()
            # Clicking through objects would leave a trail of captions that were never written.
            for earlier in self._state.turns[-2:-1]:
                self.cards[earlier].setVisible(not (earlier.ask.about and earlier.failed))
        self.cards[turn].refresh()

    def _on_highlights_change(self) -> None:
        basis, self._basis = self._basis, (id(self._state.survey), *self._state.chosen.order)
        was, self._lit = self._lit, self.cards.get(self._state.shown) if self._state.shown else None
        for card in self.cards.values() if basis != self._basis else filter(None, (was, self._lit)):
            card.refresh()
