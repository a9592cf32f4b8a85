"""SynFormer3D on houses that it was not trained on, beside baselines that know only the labels; and its speed.

python benchmarks/synformer.py FOLDER [MODEL] [--no-scans] [--speed]

FOLDER keeps the houses between runs. Without --no-scans, six of them are also scanned and shown without labels.
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from common import DEIXIS, Driver, median_seconds, row

import deixis
from deixis.engine.evaluation.benchmarks import read_cases
from deixis.engine.evaluation.case import Case
from deixis.engine.synvl3d.language.nouns import nouns_for, plural


def write_lines(path: Path, lines: list[dict]) -> Path:
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def held_out(houses: Path, folder: Path, count: int, scans: bool) -> tuple[Path, Path]:
    """A data set of the first houses outside the training split. With `scans`, its candidates have no labels."""
    texts = [json.loads(line) for line in (houses / "descriptions.jsonl").read_text("utf-8").splitlines()]
    scenes = sorted({text["scene"] for text in texts if text["split"] != "train"})[:count]
    for part in ("scenes", *["proposals"] * scans):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for scene in scenes:
        boxes = json.loads(Path(shutil.copy(houses / "scenes" / f"{scene}.boxes.json", folder / "scenes")).read_text())
        if scans and not (folder / "scenes" / f"{scene}.house").exists():  # A new copy would be scanned again.
            shutil.copy(houses / "scenes" / f"{scene}.house", folder / "scenes")
            bare = [
                {name: one[name] for name in ("id", "center", "size", "rotation") if name in one}
                for one in boxes["objects"]
            ]
            (folder / "proposals" / f"{scene}.boxes.json").write_text(
                json.dumps({"objects": [one | {"label": "object"} for one in bare]})
            )
    return folder, write_lines(folder / "texts.jsonl", [text for text in texts if text["scene"] in scenes])


def from_labels(houses: Path, texts: Path, task: str) -> list[dict]:
    """Counts labels, and else gives what training texts about the same label most often say."""
    labels = {
        path.name.partition(".")[0]: {str(one["id"]): one["label"] for one in json.loads(path.read_text())["objects"]}
        for path in (houses / "scenes").glob("*.boxes.json")
    }
    every = {label for own in labels.values() for label in own.values()}
    meanings = {form: label for label in sorted(every) for noun in nouns_for(label) for form in (noun, plural(noun))}
    noun = re.compile(rf"\b({'|'.join(sorted(map(re.escape, meanings), key=len, reverse=True))})\b")

    def keys(case: Case) -> list[tuple]:
        if task == "caption":
            return [(labels[case.scene][case.targets[0]],), ()]
        question = case.text.lower().rpartition(". ")[2].rpartition(", ")[2]
        opening, named = " ".join(question.split()[:3]), [meanings[one] for one in noun.findall(question)][:1]
        return [(opening, *named), (opening,), ()]

    usual = defaultdict(Counter)
    for case in read_cases(houses / "descriptions.jsonl", task=task, split="train"):
        for key in keys(case):
            usual[key][case.answers[0]] += 1
    lines = []
    for case in read_cases(texts, task=task):
        answer = next(usual[key] for key in keys(case) if usual[key]).most_common(1)[0][0]
        if task == "question" and len(first := keys(case)[0]) == 2:
            count = sum(label in first[1:] for label in labels[case.scene].values())
            answer = (
                str(count) if answer.isdigit() else ("yes" if count else "no") if answer in ("yes", "no") else answer
            )
        lines.append({"id": case.id, "answer": answer})
    return lines


def grounding(name: str, dataset: Path, texts: Path, model: str) -> None:
    (dataset / f"{Path(model).name}.jsonl").unlink(missing_ok=True)
    started = time.perf_counter()
    scores = deixis.evaluate(
        dataset,
        texts,
        dataset / f"{Path(model).name}.jsonl",
        model=model,
        task="ground",
        objects="proposed" if (dataset / "proposals").exists() else "true",
    )
    rate = scores["count"] / (time.perf_counter() - started)
    subsets = {part: round([*one["metrics"].values()][-1], 1) for part, one in scores["subsets"].items()}
    row(
        f"{name}, {model}",
        f"{scores['count']} texts: {scores['metrics']} {subsets}; {rate:.0f} a second",
    )


def accuracy(houses: Path, model: str = "synformer3d") -> None:
    with tempfile.TemporaryDirectory() as temporary:
        dataset, texts = held_out(houses, Path(temporary, "labelled"), 60, scans=False)
        grounding("With labels", dataset, texts, model)
        few, some = held_out(houses, Path(temporary, "few"), 20, scans=False)
        for task, metric in (("question", "em"), ("caption", "cider")):
            ours = deixis.evaluate(few, some, few / f"{task}.jsonl", model=model, task=task)
            theirs = deixis.score(
                write_lines(few / "labels.jsonl", from_labels(houses, some, task)), few, some, task=task
            )
            row(
                f"{ours['count']} {task}s, {metric}: the head; labels alone",
                f"{ours['metrics'][metric]:.1f}; {theirs['metrics'][metric]:.1f}",
            )
        if "--no-scans" not in sys.argv:
            dataset, texts = held_out(houses, houses.with_name(f"{houses.name}-scanned"), 6, scans=True)
            grounding("Without labels", dataset, texts, model)


def speed(houses: Path) -> None:
    """On the demo flat, with sentences about other houses. It needs a display."""
    demo, sentences = (
        deixis.open("demo"),
        [case.text for case in read_cases(houses / "descriptions.jsonl", task="ground")],
    )
    for model in ("auto", "spatial"):
        times = [demo.ask(text, task="ground", model=model).seconds * 1000 for text in sentences[:101]][1:]
        row(
            f"API, {model}, among {len(demo.objects())} objects: median; 95th percentile",
            f"{statistics.median(times):.0f} ms; {sorted(times)[94]:.0f} ms",
        )
        command = [*DEIXIS, "ask", "demo", sentences[0], "--model", model]
        row(
            f"`deixis ask`, {model}",
            f"{median_seconds(partial(subprocess.run, command, capture_output=True, check=True), 3):.1f} s",
        )
    driver, texts = Driver(), iter(sentences)
    driver.window.open_demo()
    driver.wait(lambda: driver.backend.can_ask and not driver.backend.preparing)

    def ask() -> None:
        driver.window.ask(next(texts), "ground")
        driver.wait(lambda: not driver.state.turns[-1].pending)
        driver.wait(lambda: driver.canvas.settled)

    row("The window, from Enter to the lit points", f"{median_seconds(ask, 21):.2f} s")
    driver.window.close()


if __name__ == "__main__":
    folder, *rest = (argument for argument in sys.argv[1:] if not argument.startswith("--"))
    deixis.synth(folder, 300, seed=11, rooms=(1, 4))
    speed(Path(folder)) if "--speed" in sys.argv else accuracy(Path(folder), *rest)
