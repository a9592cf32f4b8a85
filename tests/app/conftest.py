import pytest
from PySide6.QtCore import QSettings

from deixis.app.window.backend import Backend
from deixis.app.window.main_window import MainWindow
from deixis.app.window.state import State


@pytest.fixture
def no_models(tmp_path, monkeypatch):
    """A computer that is offline and has downloaded nothing."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no-models"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def new_window(qtbot, tmp_path):
    """Makes real windows with real child processes, optionally with a scan open and drawn."""

    def make(path=None):
        state = State()
        window = MainWindow(
            state, Backend(state), QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)
        )
        qtbot.addWidget(window)
        with qtbot.waitActive(window):
            window.show()
            window.activateWindow()
        if path:
            window.open(path)
            qtbot.waitUntil(lambda: not window.backend.reading and window.view.canvas.settled, timeout=60_000)
        return window

    return make
