"""Work on a thread, whose result comes back on the window's."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from deixis.app.workers.process import explained
from deixis.engine.notes import emit_note


class Background(QObject):
    _done = Signal(object)

    def __init__(self, parent: QObject, on_error: Callable[[str], None]) -> None:
        super().__init__(parent)
        self._on_error = on_error
        self._done.connect(lambda then: then(), Qt.ConnectionType.QueuedConnection)

    def run(self, work: Callable[[], Any], then: Callable[[Any], None], *, writes_file: bool = False) -> None:
        """Call `then` with the result of `work`. With `writes_file`, the process does not exit before `work` ends."""

        def run_work() -> None:
            try:
                callback = partial(then, work())
            except Exception as error:
                message = explained(error)
                callback = partial(self._on_error, message)
                if writes_file and not threading.main_thread().is_alive():  # The window has closed.
                    emit_note(message)
            with suppress(RuntimeError):  # Qt raises this once the window has been deleted.
                self._done.emit(callback)

        threading.Thread(target=run_work, daemon=not writes_file).start()
