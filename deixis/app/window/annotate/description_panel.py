"""The right panel: one description, what is doubtful about it, and what has been done to it."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from html import escape
from typing import NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QLineEdit, QPushButton, QWidget

from deixis.annotate import records, spans
from deixis.annotate.records import OBJECT, REVIEW, TEXT, Key, Option
from deixis.app.window.annotate.desk import Desk
from deixis.app.window.annotate.differences import format_description, format_difference
from deixis.app.window.annotate.text_field import Span, TextField
from deixis.app.window.widgets import column, holding, label, row
from deixis.engine.palette import Color, distinct_color
from deixis.engine.scene.description import Description, Link

_HISTORY = 4
_NONE_YET = """This scan has no descriptions yet.

Press Add to write one. Or ask something in Explore, and press Annotate under its answer."""


def phrase_colors(description: Description) -> dict[frozenset[str], Color]:
    """By the objects that are named. The target's is always the first."""
    groups = [description.targets, *(link.objects for link in description.phrases)]
    return {
        names: distinct_color(at)
        for at, names in enumerate(dict.fromkeys(frozenset(spans.names(one)) for one in groups))
    }


class _Insertion(NamedTuple):
    """`base.text[start:end]` has been replaced by `result.text[start:cursor]`."""

    base: Description
    start: int
    end: int
    cursor: int
    result: Description


class DescriptionPanel(QWidget):
    armed_changed = Signal()
    left = Signal()

    def __init__(self, desk: Desk, actions: dict[str, Callable[[], object]]) -> None:
        super().__init__()
        self._desk = desk
        self.armed: Span | None = None
        """The words that the next object clicked will be linked to."""
        self._insertion: _Insertion | None = None
        self.keep_buttons: list[QPushButton] = []
        self._links: list[Callable[[], object]] = []
        self.text, self.answers = TextField(), QLineEdit(placeholderText="Right answers, with | between them")
        self.text.setFixedHeight(6 * self.text.fontMetrics().height())
        self.comment = QLineEdit(placeholderText="Comment")
        self.heading, self.hint = label(role="muted"), label(role="muted")
        self.findings, self.history = label(rich=True), label(role="muted", rich=True)
        self.buttons = {name: QPushButton(name) for name in actions}
        self._sides = column()
        for name, button in self.buttons.items():
            button.setMinimumWidth(1)
            button.clicked.connect(lambda _=False, name=name: actions[name]())
        self.setLayout(
            column(
                self.heading,
                self.text,
                self.answers,
                self.hint,
                row(*self.buttons.values()),
                self.comment,
                self.findings,
                self._sides,
                self.history,
                None,
            )
        )
        self.text.typed.connect(self._on_typed)
        self.text.pointed.connect(self._on_pointed)
        self.answers.textEdited.connect(self._on_answers)
        self.comment.textEdited.connect(self._on_comment)
        for signal in (self.text.left, self.answers.returnPressed, self.comment.returnPressed):
            signal.connect(self.left)
        self.findings.linkActivated.connect(lambda at: self._links[int(at)]())
        desk.moved.connect(lambda: self.arm(None))
        desk.changed.connect(self._refresh)

    @property
    def armed_link(self) -> Link | None:
        description = self._desk.description
        return next(
            (link for link in (description.phrases if description else ()) if (link.start, link.end) == self.armed),
            None,
        )

    def arm(self, span: Span | None) -> None:
        self.armed, description = span, self._desk.description
        words = f"'{description.text[slice(*span)]}'" if span and description else ""
        how = f"Click the object that {words} names. Shift adds one more, and Ctrl makes a new box."
        self.hint.setText(how if words else "Select words or click a phrase, then click its object.")
        self.armed_changed.emit()

    def fix(self) -> None:
        """Take the first fix that is offered."""
        if fix := next((fix for one in self._desk.findings for fix in one.fixes), None):
            self._desk.write(fix.label, fix.description)

    def take(self, links: list[Link]) -> None:
        """Link words as suggested."""
        if description := self._desk.description:
            for link in links:
                description = spans.linked(description, link.start, link.end, link.objects)
            self._desk.write("Take a suggestion", description)

    def _on_typed(self, start: int, end: int, words: str) -> None:
        self.arm(None)
        if not (description := self._desk.description):
            return
        # Text typed in front of a phrase is applied as one insertion, so that only a word that touches it joins it.
        insertion = self._insertion
        if insertion and insertion.result == description and insertion.start <= start <= end <= insertion.cursor:
            words = description.text[insertion.start : start] + words + description.text[end : insertion.cursor]
            description, start, end = insertion[:3]
        result = spans.rewritten(description, start, end, words)
        precedes_phrase = any(link.start == end for link in description.phrases)
        self._insertion = _Insertion(description, start, end, start + len(words), result) if precedes_phrase else None
        self._desk.advice = []
        self._desk.write("Type", result, continuing=True)

    def _on_pointed(self, start: int, end: int) -> None:
        links = [*self._desk.description.phrases, *self._desk.suggestions] if self._desk.description else []
        within = ((link.start, link.end) for link in links if link.start <= start <= link.end)
        self.arm((start, end) if start < end else next(within, None))

    def _on_answers(self, text: str) -> None:
        if description := self._desk.description:
            self._desk.write("Change the answers", replace(description, answers=_answers(text)), continuing=True)

    def _on_comment(self, words: str) -> None:
        if (number := self._desk.current) is not None:
            self._desk.do(partial(self._desk.editor.comment, number, words), ("comment", number), words)

    def _refresh(self) -> None:
        desk, one = self._desk, self._desk.description
        for part in (self.text, self.answers, self.hint, self.comment, *self.buttons.values()):
            part.setVisible(one is not None)
        self._show_conflicts(desk.collection.conflicts(one) if one else {})
        if one is None or desk.current is None:
            self.heading.setText(
                "Deleted. Ctrl+Z brings it back."
                if desk.current is not None
                else "Nothing is listed. Change the filters, or add a description."
                if len(desk.collection)
                else _NONE_YET
            )
            self.text.show_text("", (), (), ())
            for part in (self.findings, self.history, self.comment):
                part.clear()
            return
        review, colors = desk.collection.review(desk.current), phrase_colors(one)
        self.heading.setText(f"{one.id}  ·  {one.purpose}")
        phrases = [
            ((link.start, link.end), colors[frozenset(spans.names(link.objects))], spans.is_target(one, link))
            for link in one.phrases
        ]
        self.text.show_text(
            one.text,
            phrases,
            [(link.start, link.end) for link in desk.suggestions],
            [(finding.start, finding.end) for finding in desk.findings],
        )
        if _answers(self.answers.text()) != one.answers:
            self.answers.setText(" | ".join(one.answers))
        if self.comment.text() != (comment := desk.get_unsaved_value(("comment", desk.current), review.comment)):
            self.comment.setText(comment)
        self.answers.setVisible(one.purpose == "question")
        self._show_findings(one)
        self._show_history(desk.current, one)

    def _show_findings(self, one: Description) -> None:
        desk, self._links = self._desk, []

        def link(words: str, do: Callable[[], object]) -> str:
            self._links.append(do)
            return f'<a href="{len(self._links) - 1}">{escape(words)}</a>'

        lines = []
        for finding in desk.findings:
            fixes = [link(fix.label, partial(desk.write, fix.label, fix.description)) for fix in finding.fixes]
            if finding.kind == "changed" and desk.collection.scene_has_changed(one.scene):
                fixes.append(
                    link("The edits still hold", partial(desk.do, partial(desk.editor.accept_scene, one.scene)))
                )
            lines.append(f"<b>{finding.kind.capitalize()}.</b> {escape(finding.message)} {' · '.join(fixes)}")
        if desk.checker:
            facts = desk.checker.facts
            offers = []
            for offer in desk.suggestions:
                named = ", ".join(map(facts.name, facts.nouns.positions(offer.objects)[:3]))
                offers.append(link(f"{one.text[offer.start : offer.end]} → {named}", partial(self.take, [offer])))
            lines += [f"Suggested: {' · '.join(offers)}"] * bool(offers)
        self.findings.setText("".join(f'<p style="margin: 4px 0">{line}</p>' for line in lines))

    def _show_history(self, number: int, one: Description) -> None:
        collection, review, lines = self._desk.collection, self._desk.collection.review(number), []
        for name, stamp in ((review.verdict.capitalize(), review.done), ("Reviewed", review.reviewed)):
            lines += [f"{name} by {escape(stamp.who)}, {_when(stamp.time)}"] if stamp else []
        lines += ["Flagged"] * review.flagged
        if number in collection.edited:
            if original := collection.original(number):
                original_html, edited_html = format_difference(original, one)
                lines += [f"Original: {original_html}", f"Now: {edited_html}"]
            else:
                lines += ["Added", f"Now: {escape(format_description(one))}"]
            steps = collection.get_text_history(number)[-_HISTORY:]
            lines += [escape(f"{_when(step.time)}, {step.who}: {step.what}") for step, _ in reversed(steps)]
        self.history.setText("".join(f'<p style="margin: 3px 0">{line}</p>' for line in lines))

    def _show_conflicts(self, conflicts: dict[Key, list[Option]]) -> None:
        while (item := self._sides.takeAt(0)) and (widget := item.widget()):
            widget.deleteLater()
        self.keep_buttons = []
        for key, options in conflicts.items():
            cards = row()
            for option in options:
                card, button = QFrame(), QPushButton("Keep this")
                card.setProperty("role", "card")
                card.setLayout(
                    column(label(option.who, "muted"), label(self._in_words(key, option)), None, button, margin=6)
                )
                button.clicked.connect(
                    lambda _=False, both=(key, option): self._desk.do(partial(self._desk.editor.resolve, *both))
                )
                cards.addWidget(card, 1)
                self.keep_buttons.append(button)
            self._sides.addWidget(holding(column(label(f"They differ on the {key[0]}:"), cards)))

    def _in_words(self, key: Key, option: Option) -> str:
        if key[0] == TEXT:
            one = (
                records.edited(option.value).now
                if option.value
                else self._desk.collection.original(self._desk.current or 0)
            )
            return format_description(one) if one else "Deleted"
        if option.value is None:
            return "As it was"
        if key[0] == REVIEW:
            review = records.review(option.value)
            return ". ".join(filter(None, [review.verdict.capitalize(), "Flagged" * review.flagged, review.comment]))
        if key[0] == OBJECT:
            box = records.region(option.value)
            return (
                f"{box.label} #{box.id}, {_numbers(box.size, ' × ')}, at {_numbers(box.center, ', ')}"
                if box
                else "Deleted"
            )
        return ", ".join(
            f"{'not ' * (not one.holds)}{one.relation} #{one.anchor}" for one in records.stated(option.value)
        )


def _answers(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split("|"))))


def _numbers(values: tuple[float, ...], joint: str) -> str:
    return joint.join(f"{value:.2f}" for value in values)


def _when(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M")
