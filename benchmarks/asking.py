"""One scan from an empty cache, through the window, the command line and the API. Needs a display and the models.

python benchmarks/asking.py [SCAN ...]
"""

import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
from common import DEIXIS, Driver, apart, median_seconds, row, scans_named, scratch

QUERIES = ("the {} chair", "the {} lamp next to the window", "a small {} thing", "all the {} cups on the big table")
"""Each is asked with an adjective that the engine has not met, as it remembers phrases."""
QUESTIONS = ("What kind of room is this?", "Is this room tidy?", "Is it daytime?")
FIRST_PICTURE = """
from deixis.app import cli, launch

class Reader(launch.Worker):
    def send(self, *message):  # The window's modules are imported after this, as they are without us.
        super().send(*message)
        from deixis.viewer.canvas import Canvas

        def report(canvas, event, paint=Canvas.paintEvent):
            paint(canvas, event)
            print(canvas.picture.points if canvas.picture else 0, flush=True)

        Canvas.paintEvent = report

launch.Worker = Reader
cli.main()
"""


def in_window(path: Path) -> None:
    driver, peak = Driver(), [0]
    state, backend, me = driver.state, driver.backend, psutil.Process()

    def watch_memory() -> None:
        while True:
            peak[0] = max(peak[0], sum(process.memory_info().rss for process in (me, *me.children())))
            time.sleep(0.25)

    def ask(text: str) -> float:
        started = time.perf_counter()
        driver.window.ask(text)
        driver.wait(lambda: not state.turns[-1].pending)
        driver.wait(lambda: driver.painted[0] > changed_at[-1])
        return time.perf_counter() - started

    changed_at = []
    state.turn_changed.connect(lambda _: changed_at.append(time.perf_counter()))
    threading.Thread(target=watch_memory, daemon=True).start()
    started = time.perf_counter()
    driver.window.open(path)
    driver.wait(lambda: state.covered)
    ask(QUERIES[0].format("wooden"))
    row("Window, new scan: first query grounded", f"{time.perf_counter() - started:.0f} s")
    row(
        "Window: a further query, while preparing",
        f"{statistics.median(ask(query.format('new')) for query in QUERIES):.2f} s",
    )
    ask(QUESTIONS[0])
    row("Window, new scan: first whole-room question answered", f"{time.perf_counter() - started:.0f} s")
    driver.wait(lambda: not backend.preparing)
    row("Window, new scan: objects refined", f"{time.perf_counter() - started:.0f} s")
    driver.wait(lambda: state.survey)
    times = [ask(query.format("old")) for query in QUERIES]
    row(
        "Window: a further query, from Enter to box (median, worst)",
        f"{statistics.median(times):.2f} s, {max(times):.2f} s",
    )
    backend.describe(state.objects[0])
    row("Window: an object's caption, first word", f"{driver.wait(lambda: state.turns[-1].words):.1f} s")
    driver.wait(lambda: not state.turns[-1].pending)
    row("Window: longest stall of its thread", f"{driver.longest_stall * 1000:.0f} ms")
    row("Window and both children: peak resident memory", f"{peak[0] / 1e9:.1f} GB")
    driver.window.close()


def start_up(path: Path) -> tuple[float, float]:
    """Seconds from starting the command to the window's first paint, and to its first points."""
    started, first_paint = time.perf_counter(), 0.0
    with subprocess.Popen([sys.executable, "-c", FIRST_PICTURE, "view", path], stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            first_paint = first_paint or time.perf_counter() - started
            if int(line):
                break
        process.kill()
        return first_paint, time.perf_counter() - started


def on_command_line(path: Path) -> None:
    for command in (
        ["--help"],
        ["info", path],
        ["frames", path],
        ["objects", path],
        *(["ask", path, text] for text in ("the chair", "the wooden chair next to the table", QUESTIONS[0])),
    ):
        seconds = median_seconds(
            lambda c=command: subprocess.run([*DEIXIS, *c], capture_output=True, check=True), runs=3
        )
        row(f"Command line, prepared scan: `{command[0]}` {command[2:]}", f"{seconds:.2f} s")


def through_api(path: Path) -> None:
    """The alternative is the same model run in the usual way: every frame encoded and read for every question."""
    import numpy as np

    import deixis
    from deixis.engine.models import Models
    from deixis.engine.video3d import assistant, prompts
    from deixis.engine.video3d.footage import patches_of, tokens_of

    room = deixis.open(path)
    room.prepare()
    row(
        "API: a further query",
        f"{statistics.median(room.ask(query.format('old')).seconds for query in QUERIES):.2f} s",
    )
    row("API: a whole-room question", f"{statistics.median(room.ask(text).seconds for text in QUESTIONS):.2f} s")
    model, prompt = Models().smolvlm(lambda _: None), prompts.question(QUESTIONS[0])

    def afresh() -> None:
        pictures = (room.scene.frames[at].read_color() for at in sorted(room.frames().order))
        tokens = tokens_of(np.stack([patches_of(picture, model) for picture in pictures]), model)
        assistant.reply(model, prompt, list(tokens), None, lambda _: None)

    row("The same question with nothing kept", f"{median_seconds(afresh, runs=1):.0f} s")


if __name__ == "__main__":
    for scan in scans_named(sys.argv[1:]):
        row(f"**{scan.name}**", "")
        with scratch():
            row("Window, new scan: first paint, first points", "{:.2f} s, {:.2f} s".format(*start_up(scan)))
        with scratch():
            apart(in_window, scan)
            row(
                "Window, prepared scan: first points", f"{statistics.median(start_up(scan)[1] for _ in range(5)):.2f} s"
            )
            on_command_line(scan)
            apart(through_api, scan)
