"""The workspace's commands, with their keys. A plain key works in the list and the 3D view, and never while typing."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QMenu

from deixis.annotate import spans
from deixis.annotate.records import Verdict
from deixis.app.window.annotate.desk import BLOCKED_MESSAGE
from deixis.app.window.annotate.replacing import Replacing
from deixis.engine.scene.description import Description

if TYPE_CHECKING:
    from deixis.app.window.annotate.workspace import Annotate


_NUDGE_DIRECTIONS = {
    "Right": (1, 0, 0),
    "Left": (-1, 0, 0),
    "Up": (0, 1, 0),
    "Down": (0, -1, 0),
    "PgUp": (0, 0, 1),
    "PgDown": (0, 0, -1),
}
_KEYS_WHILE_UNSAVED = ("Left", "Right", "Esc")
"""Other plain keys are ignored, as they may be text for a description that could not be added."""


class Command(NamedTuple):
    text: str
    keys: str
    do: Callable[[], object]


class Commands(QObject):
    """Each key has one meaning, whether or not an object is selected."""

    def __init__(self, workspace: Annotate, menu: QMenu) -> None:
        super().__init__(workspace)
        self._workspace = w = workspace
        self._nudges = {
            f"Alt+{'Shift+' * sizing}{key}": partial(self._nudge_object, direction, sizing=sizing)
            for key, direction in _NUDGE_DIRECTIONS.items()
            for sizing in (False, True)
        }
        groups = {
            "": [
                Command("Accept", "A", partial(self.judge, "accepted")),
                Command("Accept, while typing", "Ctrl+Return", partial(self.judge, "accepted")),
                Command("Reject", "X", partial(self.judge, "rejected")),
                Command("Flag", "F", self.flag),
                Command("Skip", "Space", self.skip),
                Command("Mark as reviewed", "V", self.confirm),
                Command("Next", "Right", self.skip),
                Command("Previous", "Left", lambda: w.desk.step(-1)),
                Command("Comment", "M", lambda: w.words.comment.setFocus()),
                Command("Undo", "Ctrl+Z", lambda: w.desk.travel(forward=False)),
                Command("Redo", "Ctrl+Shift+Z", lambda: w.desk.travel(forward=True)),
            ],
            "Text": [
                Command("Edit the text", "E", lambda: w.words.text.setFocus()),
                Command("Take the first fix", "G", lambda: w.words.fix()),
                Command("Take the suggested links", "S", lambda: w.words.take(w.desk.suggestions)),
                Command("Choose the next phrase", "P", self._next_phrase),
                Command("Make the phrase the target", "Ctrl+Shift+T", self._aim),
                Command(
                    "Say that the phrase names nothing",
                    "Ctrl+0",
                    partial(self._on_phrase, "Link to nothing", partial(spans.linked, objects=())),
                ),
                Command("Unlink the phrase", "Ctrl+U", partial(self._on_phrase, "Unlink", spans.unlinked)),
                Command("Add a description", "Ctrl+N", self.add),
                Command("Add a question", "", partial(self.add, "question")),
                Command("Split at the cursor", "Ctrl+K", self._split),
                Command("Delete the description", "Ctrl+D", self._delete),
                Command("Find and replace…", "Ctrl+H", lambda: Replacing(w.desk, w.window).open()),
            ],
            "Object": [
                Command("Turn left", ",", lambda: w.regions.twist(1)),
                Command("Turn right", ".", lambda: w.regions.twist(-1)),
                Command("Relabel", "R", self._relabel),
                Command("Shrink to its points", "K", lambda: w.regions.shrink()),
                Command("Lasso points", "L", lambda: w.regions.lasso()),
                Command("Merge with the next one clicked", "J", lambda: w.regions.merge()),
                Command("Delete the object", "Del", lambda: w.regions.delete()),
            ],
            "Team": [
                Command("Check everything with the model", "", partial(w.check, with_model=True)),
                Command("Export the listed descriptions…", "", w.choose_export),
                Command("Merge annotators' files…", "", w.choose_merge),
                Command("Open other descriptions…", "", w.choose_texts),
                Command("Save the edits elsewhere…", "", w.choose_store),
            ],
        }
        self._plain = {
            name: {one.keys: one.do for one in own if "Ctrl" not in one.keys} for name, own in groups.items()
        }
        self.actions = []
        for name, commands in groups.items():
            parent = menu.addMenu(f"&{name}") if name else menu
            for text, keys, do in commands:
                action = parent.addAction(text if "Ctrl" in keys or not keys else f"{text}\t{keys}")
                action.setShortcut(QKeySequence(keys if "Ctrl" in keys else ""))
                action.triggered.connect(lambda _=False, do=do: do())
                self.actions.append(action)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() != QEvent.Type.KeyRelease and self._workspace.active):
            return False
        keys = QKeySequence(
            event.modifiers().value & ~Qt.KeyboardModifier.KeypadModifier.value | event.key()
        ).toString()
        table = self._plain[""] | self._plain["Text"] | {"Esc": self._escape}
        if self._workspace.regions.box:
            table |= self._plain["Object"]
        if not (keys and (do := (table | self._nudges).get(keys))):
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress:
            if self._workspace.unsaved and keys not in _KEYS_WHILE_UNSAVED:
                self._workspace.desk.remarked.emit(BLOCKED_MESSAGE)
            else:
                do()
        return True

    def _nudge_object(self, direction: tuple[int, int, int], *, sizing: bool) -> None:
        self._workspace.regions.nudge(*direction, sizing=sizing)

    def key_of(self, name: str) -> str:
        return next(action.text() for action in self.actions if action.text().startswith(f"{name}\t")).split("\t")[1]

    def judge(self, verdict: Verdict) -> None:
        self._and_on(lambda number: self._workspace.desk.editor.judge(number, verdict))

    def flag(self) -> None:
        self._and_on(self._workspace.desk.editor.flag)

    def confirm(self) -> None:
        self._and_on(self._workspace.desk.editor.confirm)

    def skip(self) -> None:
        self._workspace.desk.step(1)
        self._workspace.focus_queue()

    def _and_on(self, edit: Callable[[int], object]) -> None:
        desk = self._workspace.desk
        if desk.description and desk.current is not None and desk.do(partial(edit, desk.current)):
            self.skip()

    def _escape(self) -> None:
        self._workspace.words.arm(None)
        self._workspace.regions.select(None)

    def _next_phrase(self) -> None:
        desk, words = self._workspace.desk, self._workspace.words
        if own := sorted(
            (one.start, one.end) for one in (*(desk.description.phrases if desk.description else ()), *desk.suggestions)
        ):
            words.arm(span := next((one for one in own if one > (words.armed or (0, 0))), own[0]))
            words.text.setTextCursor(words.text.cursor_over(*span))

    def _on_phrase(self, what: str, change: Callable[[Description, int, int], Description]) -> None:
        desk, words = self._workspace.desk, self._workspace.words
        if desk.description and words.armed:
            desk.write(what, change(desk.description, *words.armed))
            words.arm(None)

    def _aim(self) -> None:
        """At the chosen phrase's objects or, with none chosen, at the selected object."""
        desk, link, box = self._workspace.desk, self._workspace.words.armed_link, self._workspace.regions.box
        if desk.description and (link or box):
            desk.write(
                "Mark the target", spans.aimed_at(desk.description, link.objects if link else [box.id] if box else [])
            )

    def add(self, task: str = "ground") -> None:
        desk, box, like = self._workspace.desk, self._workspace.regions.box, self._workspace.desk.description
        new = Description(
            "",
            self._workspace.stage.name or next(iter(desk.collection.sites.paths)),
            "object",
            "",
            (box.id,) if box else (),
            (),
        )
        new = replace(new, task=task, split=like.split if like and like.scene == new.scene else None)

        def add_description() -> None:
            desk.show(desk.editor.add(new))
            self._workspace.words.text.setFocus()

        desk.do(add_description)

    def _split(self) -> None:
        desk, at = self._workspace.desk, self._workspace.words.text.span[0]

        def split(number: int) -> None:
            if (second := desk.editor.split(number, at)) is not None:
                desk.show(second)

        if desk.description and desk.current is not None:
            desk.do(partial(split, desk.current))

    def _delete(self) -> None:
        if self._workspace.desk.description and self._workspace.desk.write("Delete a description", None):
            self.skip()

    def _relabel(self) -> None:
        self._workspace.regions.panel.name.setFocus()
        self._workspace.regions.panel.name.selectAll()
