"""`deixis train` as a process of its own, which goes on when the window closes, and what its folder says of it."""

import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from deixis.engine.checkpoints import WEIGHTS
from deixis.engine.notes import emit_note
from deixis.engine.training.journal import Entry, Journal, Mark

_NOTE_PREFIX = "note: "


class Job:
    def __init__(self, folder: Path) -> None:
        self.journal = Journal(folder)
        self.entries: list[Entry] = []
        self._read = Mark()
        self._process: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes] | None = None
        self._note_count = 0

    @property
    def running(self) -> bool:
        """Whoever started it."""
        return (self._process is not None and self._process.poll() is None) or self.journal.running

    @property
    def usable(self) -> bool:
        return (self.journal.folder / WEIGHTS).exists()

    @property
    def last_words(self) -> str:
        """The last line that it wrote: what it is doing, or why it failed."""
        return next((line for line in reversed(self._lines()) if not line.startswith(_NOTE_PREFIX)), "").removeprefix(
            "deixis: "
        )

    @property
    def problem(self) -> str:
        code = self._process.poll() if self._process else None
        return "" if not code else self.last_words if code > 0 else "It was killed, perhaps for lack of memory."

    def start(self, arguments: Sequence[str]) -> None:
        command = [sys.executable, "-P", "-m", "deixis", "train", f"--out={self.journal.folder}", *arguments]
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._note_count = 0
        weakref.finalize(self, self._output.close)
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=self._output, start_new_session=True
        )

    def stop(self) -> None:
        """At the end of its step, with a checkpoint. One that has not got to training has nothing to save."""
        if self._process and self._process.poll() is None and "Training..." not in self._lines():
            self._process.kill()
            self._process.wait()
            self._process = None
        elif self.running:
            self.journal.stopping = True

    def forward_notes(self) -> None:
        """Emit in this process the notes that the command has printed since the last call."""
        notes = [line.removeprefix(_NOTE_PREFIX) for line in self._lines() if line.startswith(_NOTE_PREFIX)]
        for note in notes[self._note_count :]:
            emit_note(note)
        self._note_count = len(notes)

    def _lines(self) -> list[str]:
        if self._output is None:
            return []
        self._output.seek(0)
        return self._output.read().decode(errors="replace").strip().splitlines()

    def refresh(self) -> bool:
        """Read what has been added to the log. Returns whether there was anything."""
        before, (new, self._read) = self._read, self.journal.since(self._read)
        self.entries = self.entries[: self._read.entries - len(new)] + new
        return self._read != before
