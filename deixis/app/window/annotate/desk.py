"""What the annotator has before them: the queue, one description and its scene. It has no widgets."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from deixis.annotate import spans
from deixis.annotate.checks.checker import Checker
from deixis.annotate.checks.finding import Finding
from deixis.annotate.checks.ledger import Ledger
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.database import StoreError
from deixis.annotate.editor import Editor
from deixis.annotate.store import Overtaken
from deixis.engine.errors import DeixisError
from deixis.engine.scene.description import Description, Link

BLOCKED_MESSAGE = "Only typing is accepted until the last edit has been saved."
_POLL_MILLISECONDS = 1000


class PendingEdit(NamedTuple):
    """An edit that has not been saved yet."""

    save: Callable[[], object]
    key: Hashable = None
    """The field that it sets, if it sets one."""
    value: Any = None


class Desk(QObject):
    queue_changed = Signal()
    moved = Signal()
    """To another description."""
    changed = Signal()
    """Anything about the present one, or its scene's objects."""
    saving_changed = Signal()
    remarked = Signal(str)

    def __init__(self, collection: Collection, ledger: Ledger) -> None:
        super().__init__()
        self.collection, self.editor, self._ledger = collection, Editor(collection), ledger
        self.filter, self.risks = Filter("to do"), ledger.risks()
        self.rows = np.zeros(0, int)
        """The numbers of the listed descriptions. They stay listed when they are dealt with, so that nothing jumps."""
        self.current: int | None = None
        self.findings: list[Finding] = []
        self.suggestions: list[Link] = []
        self.advice: list[Link] = []
        """The model's links, if it has answered."""
        self.checker: Checker | None = None
        self.problem = ""
        """Why the edits in `unsaved` could not be saved."""
        self.unsaved: list[PendingEdit] = []
        self._checked: object = None
        self._begun = False
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()

    @property
    def description(self) -> Description | None:
        """With any unsaved edit of its text."""
        if self.current is None:
            return None
        return self.get_unsaved_value(("text", self.current), self.collection[self.current])

    def get_unsaved_value[T](self, key: Hashable, saved_value: T) -> T:
        """The latest unsaved value of the field `key`, or else `saved_value`."""
        return next((edit.value for edit in reversed(self.unsaved) if edit.key == key), saved_value)

    def refilter(self, **fields: Any) -> None:
        """List anew, the likeliest mistakes first. Like risks stay in order, so that the scene seldom changes."""
        self.filter = self.filter._replace(**fields)
        self._list_rows(self.collection.select(self.filter))
        if fields or self.current is None:
            self.choose(int(self.rows[0]) if len(self.rows) else None)

    def _list_rows(self, rows: np.ndarray) -> None:
        risks = np.pad(self.risks, (0, len(self.collection) - len(self.risks)))
        risky = rows[risks[rows] > 0]
        self.rows = np.concatenate([risky[np.argsort(-risks[risky].round(1), kind="stable")], rows[risks[rows] == 0]])
        self.queue_changed.emit()

    def reload_risks(self) -> None:
        """Someone who has not yet begun is taken to the new top of the list."""
        try:
            self.risks = self._ledger.risks()
        except StoreError as error:
            self.remarked.emit(str(error))
        self._list_rows(np.union1d(self.rows, self.collection.select(self.filter)))
        if (self.current is None or not self._begun) and len(self.rows) and self.rows[0] != self.current:
            self.choose(int(self.rows[0]))
        self.recheck()

    def choose(self, number: int | None) -> None:
        self._begun |= self.current is not None
        self.current, self.advice = number, []
        self.editor.focus = str(self.description.id) if self.description else ""
        self.moved.emit()
        self.recheck()

    def show(self, number: int) -> None:
        """Choose one that may not be listed. It then is, after the present one."""
        if number not in self.rows:
            self.rows = np.insert(self.rows, self.position + 1, number)
            self.queue_changed.emit()
        self.choose(number)

    @property
    def position(self) -> int:
        return next(iter(np.flatnonzero(self.rows == self.current).tolist()), -1)

    def step(self, by: int) -> None:
        at = self.position + by
        while 0 <= at < len(self.rows) and self.collection[int(self.rows[at])] is None:
            at += by
        if 0 <= at < len(self.rows):
            self.choose(int(self.rows[at]))
        elif by > 0:
            self.remarked.emit("That was the last in the list.")

    def do(self, save: Callable[[], object], key: Hashable = None, value: object = None) -> bool:
        """Run `save`, and return whether everything is saved. If it fails, it is queued and retried.

        Behind a queued edit, only one that sets the field `key` to `value` is accepted, so that typing can continue.
        """
        self._begun = True
        edit = PendingEdit(save, key, value)
        if not self.unsaved:
            self.unsaved.append(edit)
            self.retry()
            return not self.unsaved
        if key is None:
            self.remarked.emit(BLOCKED_MESSAGE)
        elif self.unsaved[-1].key == key:
            self.unsaved[-1] = edit
        else:
            self.unsaved.append(edit)
        self.recheck()
        return False

    def retry(self) -> None:
        self.problem = ""
        while self.unsaved and not self.problem:
            edit = self.unsaved.pop(0)
            try:
                edit.save()
            except Overtaken as error:
                self.remarked.emit(f"That cannot be undone or redone: {error}")
            except StoreError as error:
                self.unsaved.insert(0, edit)
                self.problem = str(error)
        self.saving_changed.emit()
        self.recheck()

    def write(self, what: str, description: Description | None, *, continuing: bool = False) -> bool:
        changes = {} if self.current is None else {self.current: description}
        return self.do(
            lambda: self.editor.write(what, changes, continuing=continuing), ("text", self.current), description
        )

    def travel(self, *, forward: bool) -> None:
        """Undo or redo, and go to where that happened."""

        def go() -> None:
            step = self.editor.travel(forward=forward)
            self.remarked.emit(
                f"{'Redone' if forward else 'Undone'}: {step.what}" if step else "There is no such step."
            )
            for number in self.collection.numbers([step.focus] if step else []).values():
                if number != self.current:
                    self.show(number)

        self.do(go)

    def recheck(self) -> None:
        description, self.findings, self.suggestions = self.description, [], []
        if not (description and self.collection.sites.at_hand(description.scene)):
            self.checker = self._checked = None
        elif self.current is not None:
            try:
                scene = description.scene
                if (
                    basis := (scene, id(self.collection.sites[scene]), self.collection.scene_records(scene))
                ) != self._checked:
                    self.checker, self._checked = self._ledger.checker(scene), basis
                assert self.checker
                self.findings = self._ledger.findings(self.checker, self.current, description)
                self.suggestions = self._suggested(self.checker, description)
            except DeixisError as error:
                self.checker, self._checked, self.findings = None, None, [Finding("link", str(error), 1)]
            self.risks = np.pad(self.risks, (0, len(self.collection) - len(self.risks)))
            self.risks[self.current] = max((one.risk for one in self.findings), default=0)
        self.changed.emit()

    def _suggested(self, checker: Checker, description: Description) -> list[Link]:
        """Links for words that have none: the model's, then the rules'. The target is not the model's to say."""
        own, taken = [Link(*one) for one in checker.suggestions(description)], list(description.phrases)
        aimed = [one for one in own if one.objects and set(map(str, one.objects)) == set(map(str, description.targets))]
        original = None if self.current is None else self.collection.original(self.current)
        names_nothing = original is not None and not original.targets and not description.targets
        for one in (*aimed, *self.advice[bool(aimed) :], *own):
            if (
                one.objects
                and not (names_nothing and spans.is_subject(description, one.start, one.end))
                and one.start < one.end
                and not any(one.start < other.end and other.start < one.end for other in taken)
            ):
                taken.append(one)
        return sorted(taken[len(description.phrases) :], key=lambda one: one.start)

    def _poll(self) -> None:
        if self.unsaved:
            self.retry()
            return  # A refresh would hide from the queued edits that another window has changed the same records.
        try:
            if self.collection.refresh():
                self.recheck()
        except StoreError as error:
            self.remarked.emit(str(error))
