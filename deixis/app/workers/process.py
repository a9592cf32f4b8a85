"""A child process that takes and gives messages, and the child's end of that."""

import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from deixis.engine import notes
from deixis.engine.errors import describe_error

Listener = Callable[[int, object], None]


class Died(NamedTuple):
    """Given to the listener when the child has ended without being told to."""

    code: int


class Note(NamedTuple):
    """The text of a child's `emit_note`, which the parent emits in its own process."""

    text: str


class NoteHandler(logging.Handler):
    """Calls `callback` with the text of each note, on the thread that emitted it."""

    def __init__(self, callback: Callable[[str], object]) -> None:
        super().__init__(logging.WARNING)
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(record.getMessage())


class Worker:
    """Runs `python -m module`. Sending never blocks; the listener is called on a background thread.

    Messages are pickles, which is safe because the pipes are private to a parent and its own child.
    """

    def __init__(self, module: str) -> None:
        # -P keeps the user's folder, with its own engine.py or numpy.py, off the child's import path.
        command = [sys.executable, "-P", "-m", module]
        # glibc would give each thread a heap of its own, and keep every one at its peak size.
        environment = {"MALLOC_ARENA_MAX": "1", **os.environ}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._outbox: queue.SimpleQueue[tuple[int, object] | None] = queue.SimpleQueue()
        self._stopped = False
        threading.Thread(target=self._write, daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def listen(self, listener: Listener) -> None:
        """Start delivering the child's messages. Until now they wait in the pipe."""
        threading.Thread(target=self._read, args=(listener,), daemon=True).start()

    def send(self, job: int, message: object) -> None:
        self._outbox.put((job, message))

    def stop(self) -> None:
        """End the child at once. It holds nothing that is not safe to lose."""
        self._stopped = True
        self._outbox.put(None)
        self._process.kill()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while (item := self._outbox.get()) is not None:
                pickle.dump(item, pipe, protocol=5)
                pipe.flush()

    def _read(self, listener: Listener) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for job, message in _messages(pipe):
                if self._stopped:
                    continue
                if isinstance(message, Note):
                    notes.emit_note(message.text)
                else:
                    listener(job, message)
        code = self._process.wait()
        self._outbox.put(None)
        if not self._stopped:
            listener(-1, Died(code))


class Parent:
    """The child's line to the window."""

    def __init__(self) -> None:
        # Libraries print; their words must not get into the pipe.
        self._pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._sending = threading.Lock()
        notes.LOGGER.addHandler(NoteHandler(lambda text: self.send(0, Note(text))))
        notes.LOGGER.propagate = False
        if hasattr(os, "nice"):
            os.nice(10)  # The scene can be orbited smoothly while the children have every core busy.

    def send(self, job: int, message: object) -> None:
        with self._sending:
            try:
                pickle.dump((job, message), self._pipe, protocol=5)
                self._pipe.flush()
            except OSError:
                os._exit(0)  # The window has gone.

    def serve(self, handle: Listener) -> None:
        """Pass on the window's messages until it goes away, then exit without waiting for any work."""
        for job, message in _messages(sys.stdin.buffer):
            handle(job, message)
        os._exit(0)


def explained(error: Exception) -> str:
    """What to tell the user. An error that we did not foresee also leaves its traceback on standard error."""
    if message := describe_error(error):
        return message
    traceback.print_exception(error)
    return f"Unexpected error: {error!r}"


def _messages(pipe: IO[bytes]) -> Iterator[tuple[int, object]]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
