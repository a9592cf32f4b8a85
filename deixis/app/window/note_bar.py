"""The bar that shows notes: what the user must know about an input that was accepted."""

from html import escape

from deixis.app.window.state import State
from deixis.app.window.widgets import Notice

_MAX_LINE_COUNT = 4
_MAX_TOOLTIP_LINE_COUNT = 40


class NoteBar(Notice):
    """Shows each distinct note once, until it is dismissed or the scene that it is about is replaced."""

    def __init__(self, state: State) -> None:
        super().__init__("Dismiss")
        self._state = state
        self._notes: list[str] = []
        self._dismissed_notes: set[str] = set()
        self._scene_name = ""
        self.button.clicked.connect(self._dismiss_notes)
        state.scene_changed.connect(self._on_scene_change)

    def add_note(self, text: str) -> None:
        if text not in self._notes and text not in self._dismissed_notes:
            self._notes.append(text)
            self._show_notes()

    def clear_notes(self) -> None:
        """Forget every note, dismissed or not."""
        self._notes.clear()
        self._dismissed_notes.clear()
        self._show_notes()

    def _dismiss_notes(self) -> None:
        self._dismissed_notes.update(self._notes)
        self._notes.clear()
        self._show_notes()

    def _on_scene_change(self) -> None:
        """A note about one scan starts with its file name, which is the scene's name and any suffix."""
        previous_name = self._scene_name
        self._scene_name = self._state.scene.name if self._state.scene else ""
        if previous_name and previous_name != self._scene_name:
            prefixes = f"{previous_name}: ", f"{previous_name}."
            self._notes = [note for note in self._notes if not note.startswith(prefixes)]
            self._show_notes()

    def _show_notes(self) -> None:
        lines = self._notes[-_MAX_LINE_COUNT:]
        if hidden_count := len(self._notes) - len(lines):
            lines.append(f"Earlier notes, in the tooltip: {hidden_count:,}")
        self.say("\n".join(lines))
        self.setToolTip("".join(f"<p>{escape(note)}</p>" for note in self._notes[-_MAX_TOOLTIP_LINE_COUNT:]))
