"""What the benchmarks share: test clouds, a window driven as a user would, and the table of results."""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

DEIXIS = (sys.executable, "-m", "deixis")


def row(what: str, value: str) -> None:
    print(f"| {what} | {value} |", flush=True)


def median_seconds(work: Callable[[], object], runs: int = 5) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def apart(work: Callable[..., Any], *arguments: object, **options: object) -> Any:
    """In a new process, which has imported and loaded nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(work, *arguments, **options).result()


@contextmanager
def scratch(cache: Path | None = None) -> Iterator[Path]:
    """A temporary folder that also holds empty settings and, unless another is given, an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        places = {"DEIXIS_CACHE": str(cache or f"{folder}/cache"), "XDG_CONFIG_HOME": f"{folder}/config"}
        with patch.dict(os.environ, places):
            yield Path(folder)


def scans_named(paths: list[str]) -> Iterator[Path]:
    """Those or, if there are none, a generated flat with a scanner's faults and no labels."""
    yield from map(Path, paths)
    if not paths:
        import deixis

        with scratch() as folder:
            deixis.synth(folder / "set", 1, seed=79, rooms=(2, 2), descriptions=0, scanner_faults=True)
            scene = deixis.open(next(folder.glob("set/scenes/*.house"))).scene
            deixis.Session(replace(scene, objects=None, instances=None, rooms=())).save(folder / "flat.h5")
            yield folder / "flat.h5"


def room_cloud(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and colours on the floor, walls and forty boxes of a 10 x 8 m room, one surface after another."""
    rng = np.random.default_rng(0)
    sizes = np.vstack([[10, 8, 0], [10, 0, 2], [10, 0, 2], [0, 8, 2], [0, 8, 2], rng.uniform(0.3, 1.2, (40, 3))])
    spots = np.column_stack([rng.uniform(0, 8.8, 40), rng.uniform(0, 6.8, 40), np.zeros(40)])
    corners = np.vstack([[0, 0, 0], [0, 0, 0], [0, 8, 0], [0, 0, 0], [10, 0, 0], spots])
    areas = (sizes * np.roll(sizes, 1, axis=1)).sum(axis=1)
    owner = np.sort(rng.choice(len(sizes), count, p=areas / areas.sum()))
    local = rng.random((count, 3), np.float32)
    on_box = np.flatnonzero(owner >= 5)
    local[on_box, rng.integers(3, size=len(on_box))] = rng.integers(2, size=len(on_box))
    colors = rng.integers(60, 256, (len(sizes), 3), np.uint8)[owner]
    return (corners[owner] + local * sizes[owner]).astype(np.float32), colors


def write_ply(path: Path, points: np.ndarray, colors: np.ndarray) -> None:
    import trimesh

    trimesh.PointCloud(points, colors).export(path)


class Driver:
    """A real window, and a clock that notes the longest that its thread was ever busy."""

    def __init__(self) -> None:
        from PySide6.QtCore import QSettings, Qt, QTimer
        from PySide6.QtWidgets import QApplication

        from deixis.app.window.backend import Backend
        from deixis.app.window.main_window import MainWindow
        from deixis.app.window.state import State

        self.application = QApplication.instance() or QApplication([])
        self.state = State()
        self.backend = Backend(self.state)
        self.window = MainWindow(self.state, self.backend, QSettings("deixis", "benchmark"))
        self.canvas = self.window.view.canvas
        self.window.show()
        self.application.processEvents()
        self.longest_stall, self._beat = 0.0, time.perf_counter()
        self.painted: tuple[float, Any] = 0.0, None
        """When the view was last painted, and with which picture."""
        self.canvas.painted.connect(lambda picture: setattr(self, "painted", (time.perf_counter(), picture)))
        self._heart = QTimer(interval=4, timerType=Qt.TimerType.PreciseTimer)
        self._heart.timeout.connect(self._on_beat)
        self._heart.start()

    def wait(self, done: Callable[[], object], limit: float = 900) -> float:
        """Run the window until `done`, and return how long that took."""
        from PySide6.QtCore import QEvent, QEventLoop

        self._beat = started = time.perf_counter()
        while not done():
            if time.perf_counter() - started > limit:
                raise TimeoutError
            self.application.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            self.application.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # As the real event loop does.
        return time.perf_counter() - started

    def _on_beat(self) -> None:
        now = time.perf_counter()
        self.longest_stall, self._beat = max(self.longest_stall, now - self._beat), now
