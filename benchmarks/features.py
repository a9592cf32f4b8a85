"""Every feature through the API, the command line and the window, on small and large inputs. Needs a display.

python benchmarks/features.py FOLDER

FOLDER keeps the generated inputs between runs. The API and the window have their models loaded; a command starts cold.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from common import DEIXIS, Driver, apart, median_seconds, room_cloud, scratch, write_ply

import deixis
from deixis.annotate.collection import Collection
from deixis.annotate.editor import Editor

SIZES = {
    "small": {"points": 1_000_000, "rooms": 1, "houses": 3, "steps": 2},
    "large": {"points": 10_000_000, "rooms": 8, "houses": 30, "steps": 20},
}
ASKED = {
    "Ground a query": ("the {} thing next to the door", "ground", "auto"),
    "Answer a question": ("Does it look {} here?", "question", "auto"),
    "Caption an object": ("the {} door", "caption", "auto"),
    "Ground, by Video-3D LLM": ("the {} thing next to the door", "ground", "video3d"),
    "Answer, by Video-3D LLM": ("What is next to the {} door?", "question", "video3d"),
}
ADJECTIVES = itertools.cycle(("white", "tall", "large", "plain", "narrow"))
Times = dict[str, float]


class Inputs(NamedTuple):
    cloud: Path
    house: Path
    dataset: Path
    run: Path
    edits: Path
    houses: int
    steps: int


def made(folder: Path, points: int, rooms: int, houses: int, steps: int) -> Inputs:
    """A cloud; a prepared house; a data set of box files, with a run and an annotator's verdicts."""
    dataset, house = folder / "set", folder / "house" / "scenes" / "house-00000.house"
    inputs = Inputs(folder / "cloud.ply", house, dataset, folder / "run.jsonl", folder / "ann.sqlite", houses, steps)
    if not inputs.cloud.exists():
        deixis.synth(folder / "house", 1, seed=77, rooms=(rooms, rooms))
        deixis.synth(dataset, houses, seed=78, rooms=(1, 3))
        for path in dataset.glob("scenes/*.house"):
            path.unlink()
        deixis.evaluate(dataset, None, inputs.run, task="ground")
        editor = Editor(collection := Collection(dataset, store=inputs.edits))
        for number in range(len(collection)):
            editor.judge(number, "accepted")
        write_ply(inputs.cloud, *room_cloud(points))
    session = deixis.open(house)
    session.prepare()
    session.ask("the door", model="video3d")
    return inputs


def names(folder: str) -> Iterator[Path]:
    """For outputs, which are never replaced."""
    return (Path(folder, str(number)) for number in itertools.count())


def through_api(given: Inputs) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        new, room, dataset = names(folder), deixis.open(given.house), given.dataset
        times = {"Open a new cloud": median_seconds(uncached(lambda: deixis.open(given.cloud)), 3)}
        work: dict[str, Callable[[], object]] = {
            "Open a known house": lambda: deixis.open(given.house),
            "Choose frames": lambda: deixis.open(given.house).frames(),
            "List relations": room.graph,
            "Save as GLB": lambda: room.save(next(new).with_suffix(".glb")),
            "Score a run": lambda: deixis.score(given.run),
            "Check descriptions": uncached(lambda: deixis.check(dataset)),
            "Export descriptions": lambda: deixis.export(dataset, next(new).with_suffix(".json"), format="scanrefer"),
            "Merge verdicts": lambda: deixis.merge(dataset, [given.edits], store=next(new).with_suffix(".sqlite")),
        }
        for name, (text, task, model) in ASKED.items():
            work[name] = lambda t=text, k=task, m=model: room.ask(t.format(next(ADJECTIVES)), task=k, model=m)
            work[name]()
        times |= {name: median_seconds(one, 3) for name, one in work.items()}
        once = {
            "Make houses": lambda: deixis.synth(next(new), given.houses),
            "Evaluate": lambda: deixis.evaluate(dataset, None, next(new).with_suffix(".jsonl"), task="ground"),
            "Fine-tune": lambda: deixis.train("tune", next(new), data=dataset, steps=given.steps),
        }
        return times | {name: median_seconds(one, 1) for name, one in once.items()}


def on_command_line(given: Inputs) -> Times:
    def command(*words: object) -> Callable[[], object]:
        def run() -> None:
            line = [str(word).replace("NEW", str(next(new))) for word in words]
            subprocess.run([*DEIXIS, *line], check=True, capture_output=True)

        return run

    with tempfile.TemporaryDirectory() as folder:
        new, house, dataset = names(folder), given.house, given.dataset
        work = {
            "Open a new cloud": uncached(command("info", given.cloud)),
            "Open a known house": command("info", house),
            "Choose frames": command("frames", house),
            "List relations": command("graph", house),
            "Save as GLB": command("convert", house, "NEW.glb"),
            "Score a run": command("score", given.run),
            "Check descriptions": uncached(command("check", dataset)),
            "Export descriptions": command("export", dataset, "NEW.json", "--format", "scanrefer"),
            "Merge verdicts": command("merge", dataset, given.edits, "--store", "NEW.sqlite"),
        }
        for name, (text, task, model) in ASKED.items():
            work[name] = command("ask", house, text.format(next(ADJECTIVES)), "--task", task, "--model", model)
        once = {
            "Make houses": command("synth", "NEW", "--houses", given.houses),
            "Evaluate": command("eval", dataset, "--task", "ground", "--out", "NEW.jsonl"),
            "Fine-tune": command("train", "tune", "--data", dataset, "--steps", given.steps, "--out", "NEW"),
        }
        return {name: median_seconds(one, 1 if name in once else 3) for name, one in (work | once).items()}


def in_window(given: Inputs) -> Times:
    """Each is timed until its result has been drawn. The window cannot make houses, evaluate or list relations."""
    with scratch():
        driver = Driver()
        driver.backend.eager = False
        driver.window.open(given.cloud)
        times = {"Open a new cloud": driver.wait(lambda: driver.backend.is_open and driver.canvas.settled)}
        driver.window.close()

    driver = Driver()
    window, state, backend = driver.window, driver.state, driver.backend

    def timed(name: str, start: Callable[[], object], done: Callable[[], object], runs: int = 3) -> None:
        times[name] = median_seconds(lambda: (start(), driver.wait(lambda: done() and driver.canvas.settled)), runs)
        if "Wrote" not in (said := window.notice.text()) and "Took" not in said and said:
            raise RuntimeError(said)

    with tempfile.TemporaryDirectory() as folder:
        new, budgets, backend.eager = names(folder), itertools.cycle((16, 32)), False
        timed("Open a known house", lambda: window.open(given.house), lambda: backend.is_open)
        driver.wait(lambda: state.survey)
        timed("Choose frames", lambda: window.coverage.budget.setValue(next(budgets)), lambda: True, runs=4)
        timed("Save as GLB", lambda: backend.save(next(new).with_suffix(".glb")), lambda: not backend.saving)
        backend.prepare()
        driver.wait(lambda: not backend.preparing)
        for name, (text, task, model) in ASKED.items():
            for runs in (1, 3):
                ask = lambda t=text, k=task, m=model: window.ask(t.format(next(ADJECTIVES)), k, m)  # noqa: E731
                timed(name, ask, lambda: state.turns[-1].answer, runs)
        timed("Score a run", lambda: window.failures.load([given.run]), lambda: window.failures.drawn)

        dataset, annotate = shutil.copytree(given.dataset, next(new)), window.annotate  # A copy has not been checked.
        timed(
            "Check descriptions", lambda: annotate.load(dataset), lambda: not (annotate.loading or annotate.checking), 1
        )
        for name, start, runs in (
            ("Export descriptions", lambda: annotate.export(next(new).with_suffix(".json"), "scanrefer"), 3),
            ("Merge verdicts", lambda: annotate.merge([given.edits]), 1),
        ):
            timed(name, lambda start=start: (window.notice.say(""), start()), window.notice.text, runs)
        driver.wait(lambda: not annotate.checking)

        window.show_training()
        window.training.out.setText(str(next(new)))
        job, started = window.training.job, time.perf_counter()
        job.start([f"--data={given.dataset}", f"--steps={given.steps}", "tune"])
        driver.wait(lambda: "Finished" in window.training.status.text() or job.problem)
        assert not job.problem, job.problem
        times["Fine-tune"] = time.perf_counter() - started
        window.close()
    return times


def uncached(work: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        with scratch():
            work()

    return run


if __name__ == "__main__":
    root = Path(sys.argv[1]).absolute()
    with scratch(cache=root / "cache"):
        inputs = [apart(made, root / name, **size) for name, size in SIZES.items()]
        columns = [[apart(way, one) for one in inputs] for way in (through_api, on_command_line, in_window)]
    print("| Seconds: small; large | API | Command | Window |\n|---|---|---|---|")
    for feature in columns[0][0]:
        cells = ("; ".join(f"{one[feature]:.2f}" for one in sizes if feature in one) for sizes in columns)
        print(f"| {' | '.join([feature, *cells])} |")
