"""Running the window, for a person or for one screenshot."""

import signal
from pathlib import Path

from PySide6.QtCore import QSettings, Qt, QTimer
from PySide6.QtWidgets import QApplication

from deixis.app.window.backend import Backend
from deixis.app.window.files import save_image
from deixis.app.window.main_window import MainWindow
from deixis.app.window.startup import create_application
from deixis.app.window.state import State
from deixis.app.window.workspaces import ANNOTATE
from deixis.app.workers.process import Worker
from deixis.engine.errors import DeixisError


def run(
    reader: Worker,
    ask: str | None,
    screenshot: Path | None,
    runs: tuple[list[Path], Path | None, Path | None] | None,
    collection: tuple[Path, Path | None, Path | None] | None,
) -> None:
    """`runs` and `collection` are what Failures or Annotate loads. Without either, the reader is opening a scan."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Qt's event loop would swallow Ctrl+C.
    application = create_application()
    state = State()
    window = MainWindow(state, Backend(state, reader, reading=not (runs or collection)), QSettings("deixis", "deixis"))
    if runs:
        window.failures.load(*runs)
    if collection:
        window.annotate.load(*collection, then=lambda: window.workspaces.setCurrentIndex(ANNOTATE))
    window.show()
    if screenshot:
        _save_screenshot(application, window, ask, screenshot)
        return
    if ask:
        window.backend.opened.connect(lambda _: window.ask(ask), Qt.ConnectionType.SingleShotConnection)
    application.exec()


def _save_screenshot(application: QApplication, window: MainWindow, ask: str | None, path: Path) -> None:
    """Save the window once it is idle, or raise without writing `path`. Only a question waits for the engine."""
    backend = window.backend
    state = window.state
    idle_count = 0

    def poll_window() -> None:
        nonlocal idle_count
        if ask and state.scene and not (backend.reading or backend.preparing or state.turns):
            window.ask(ask)
        asking = ask and state.scene and (not state.turns or state.turns[0].pending)
        surveying = backend.is_open and state.objects and state.survey is None and not window.notice.text()
        drawing = state.scene and (not window.view.canvas.settled or window.strip.pictures.busy)
        loading = window.failures.busy or window.annotate.loading or window.annotate.checking
        idle_count = 0 if backend.reading or loading or asking or surveying or drawing else idle_count + 1
        # Layouts and repaints take an iteration of the event loop each.
        if idle_count == 3 or window.view.canvas.failure:
            application.exit()

    timer = QTimer(interval=15)
    timer.timeout.connect(poll_window)
    timer.start()
    application.exec()
    image = window.grab()
    window.saves_layout = False  # The virtual screen of a script must not shrink the user's layout.
    window.close()
    problems = [
        window.view.canvas.failure,
        "" if window.failures.review else window.notice.text(),
        *(turn.status for turn in state.turns if turn.failed),
    ]
    if problem := next(filter(None, problems), ""):
        raise DeixisError(problem)
    save_image(image, path, overwrite=False)
