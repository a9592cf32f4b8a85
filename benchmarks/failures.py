"""Scoring a run and stepping through its failures. The run is a detector's boxes, picked at random.

python benchmarks/failures.py
"""

import json
import random
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from common import DEIXIS, Driver, median_seconds, row, scratch

import deixis
from deixis.engine.evaluation.benchmarks import read_cases
from deixis.engine.scene.opening import open_scene


def write_run(folder: Path, count: int) -> list[Path]:
    """That many cases as a ScanRefer file, and predictions for them."""
    cases = [case for case in read_cases(folder / "descriptions.jsonl") if case.protocol == "single"]
    boxes = {
        path.name.partition(".")[0]: json.loads(path.read_text())["objects"]
        for path in (folder / "proposals").iterdir()
    }
    rng, rows, lines = random.Random(0), [], []
    for at in range(count):
        case = cases[at % len(cases)]
        rows.append(
            {
                "scene_id": case.scene,
                "object_id": case.targets[0],
                "object_name": "thing",
                "ann_id": at,
                "description": case.text,
            }
        )
        box = rng.choice(boxes[case.scene])
        lines.append(json.dumps({"id": f"{case.scene}|{case.targets[0]}|{at}", "boxes": [box["center"] + box["size"]]}))
    run, annotations = folder / f"run-{count}.jsonl", folder / f"cases-{count}.json"
    run.write_text("\n".join(lines))
    annotations.write_text(json.dumps(rows))
    return [run, folder, annotations]


def stepping(run: Path, folder: Path, annotations: Path, scenes: list[str]) -> None:
    driver = Driver()
    failures, canvas = driver.window.failures, driver.canvas
    failures.load([run], folder, annotations)
    driver.wait(lambda: failures.drawn)
    review = failures.review
    own = [[at for at in review.rows.tolist() if review.scored.cases[at].scene == scene] for scene in scenes]

    def show(at: int) -> tuple[float, float]:
        driver.wait(lambda: failures.drawn and not driver.backend.reading)
        started = time.perf_counter()
        review.choose(at)
        driver.wait(lambda: driver.state.pinned.truth and driver.painted[1].view.camera is canvas.view.camera)
        first = time.perf_counter() - started
        return first, first + driver.wait(lambda: canvas.settled)

    show(own[0][0])
    for name, order in (
        ("within a scene", own[0][1:21]),
        ("in another scene", [own[at % 2][at] for at in range(1, 21)]),
    ):
        first, whole = map(statistics.median, zip(*map(show, order), strict=True))
        row(
            f"The next case {name}, {len(driver.state.scene.points):,} points: drawn; with every point",
            f"{first:.2f} s; {whole:.2f} s",
        )
    driver.window.close()


def run_command(arguments: list[str | Path], screenshot: Path) -> None:
    screenshot.unlink(missing_ok=True)  # `--screenshot` does not replace a file.
    subprocess.run(arguments, check=True, capture_output=True)


def main() -> None:
    with scratch() as temporary:
        folder = temporary / "set"
        screenshot = temporary / "screenshot.png"
        deixis.synth(folder, 150, rooms=(1, 2), detector_faults=True)
        for path in sorted((folder / "scenes").glob("*.house"))[2:]:
            path.unlink()
        scans = sorted((folder / "scenes").glob("*.house"))
        for path in scans:
            open_scene(path)
        for count in (10_000, 100_000):
            run, _, annotations = files = write_run(folder, count)
            score = [*DEIXIS, "score", run, "--dataset", folder, "--annotations", annotations]
            view = [*DEIXIS, "view", folder, "--run", run, "--annotations", annotations, "--screenshot", screenshot]
            row(f"{count:,} cases: `deixis.score`", f"{median_seconds(partial(deixis.score, *files), 3):.2f} s")
            for name, line in (("score", score), ("view --screenshot", view)):
                seconds = median_seconds(partial(run_command, line, screenshot), 3)
                row(f"{count:,} cases: `deixis {name}`", f"{seconds:.2f} s")
        stepping(*files, [path.stem for path in scans])
        stepping(*files, ["house-00002", "house-00003"])


if __name__ == "__main__":
    main()
