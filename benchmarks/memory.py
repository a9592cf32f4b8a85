"""Whether memory grows while one window goes from scan to scan and is asked about each. Needs a display.

python benchmarks/memory.py MINUTES SCAN ...

The scans are prepared first. A round opens each of them and the demo, and asks things that were never asked before.
"""

import itertools
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from common import DEIXIS, Driver, row

from deixis.engine.places import DEMO

ADJECTIVES = "red blue green white black grey small large tall low round square wooden metal soft old new".split()
TEXTS = ("the {} {}", "the {} {} next to the table", "What is the {} {} made of?", "Is this room {} or like a {}?")
PARTS = 6


def visit(driver: Driver, scan: Path, rng: random.Random) -> None:
    window, state, backend = driver.window, driver.state, driver.backend
    window.open(scan)
    driver.wait(lambda: backend.is_open and backend.can_ask and not backend.preparing)
    for text in TEXTS:
        window.ask(text.format(" ".join(rng.sample(ADJECTIVES, 2)), rng.choice(state.objects).label))
        driver.wait(lambda: not state.turns[-1].pending)
    backend.describe(rng.choice(state.objects))
    window.strip.step(1)
    driver.wait(lambda: not state.turns[-1].pending and driver.canvas.settled)
    if failed := [turn.status for turn in state.turns if turn.failed]:
        raise RuntimeError(failed)


def measure(minutes: float, scans: list[Path]) -> None:
    subprocess.run([*DEIXIS, "prepare", *scans], check=True, capture_output=True)
    driver, rng, rounds = Driver(), random.Random(0), []
    for number in itertools.count():
        for scan in scans:
            visit(driver, scan, rng)
        processes = [psutil.Process(pid) for pid in (None, driver.backend.reader.pid, driver.backend.engine.pid)]
        rounds.append([one.memory_info().rss / 1e6 for one in processes])
        print(number, *map(round, rounds[-1]), file=sys.stderr)
        if not number:
            started = time.monotonic()
        elif time.monotonic() - started > 60 * minutes and len(rounds) >= PARTS:
            break
    visits = len(rounds) * len(scans)
    row(f"**{minutes:g} minutes: {visits} openings, {visits * (len(TEXTS) + 1)} answers**", "")
    cuts = [round(len(rounds) * part / PARTS) for part in range(PARTS + 1)]
    for name, own in zip(("Window", "Reader", "Engine"), zip(*rounds, strict=True), strict=True):
        medians = (statistics.median(own[start:end]) for start, end in itertools.pairwise(cuts))
        row(
            f"{name}: resident after a round, the median of each sixth",
            ", ".join(f"{one:.0f}" for one in medians) + " MB",
        )
    driver.window.close()


if __name__ == "__main__":
    measure(float(sys.argv[1]), [*map(Path, sys.argv[2:]), DEMO])
