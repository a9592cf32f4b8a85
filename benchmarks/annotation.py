"""The annotation editor: a box from one click, and a million descriptions. The second needs a display.

python benchmarks/annotation.py FOLDER [fitting] [scale]

FOLDER keeps the houses between runs.
"""

import random
import shutil
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import psutil
from common import Driver, median_seconds, row
from synformer import held_out

import deixis
from deixis.annotate import fitting, spans
from deixis.annotate.collection import Collection
from deixis.app.window.workspaces import ANNOTATE
from deixis.engine.evaluation.benchmarks import read_descriptions
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.opening import open_scene

MILLION = 1_000_000


def one_click(houses: list[Path]) -> None:
    """Furniture is whatever stands on the floor and is half a metre long. The masks only choose where to click."""
    rng, found = np.random.default_rng(0), {"alone": [], "among the other boxes": [], "seconds": []}
    for scene in map(open_scene, houses):
        for at, box in enumerate(scene.objects):
            own = np.flatnonzero((scene.instances == at) & (scene.points[:, 2] > 0.1))
            if (
                box.label in ("wall", "door", "doorway")
                or box.corners[:, 2].min() > 0.05
                or box.size.max() < 0.5
                or not len(own)
            ):
                continue
            seed, started = scene.points[rng.choice(own)].astype(float), time.perf_counter()
            found["alone"].append(iou(*aligned([fitting.fitted(scene.points, seed), box])))
            found["seconds"].append(time.perf_counter() - started)
            others = [other for other in scene.objects if other is not box]
            found["among the other boxes"].append(iou(*aligned([fitting.fitted(scene.points, seed, others), box])))
    for name, values in found.items():
        row(
            f"One click on each of {len(values)} pieces, {name}: quartiles",
            ", ".join(f"{one:.2f}" for one in np.quantile(values, [0.25, 0.5, 0.75])),
        )


def at_scale(houses: Path, folder: Path) -> None:
    """The houses' texts are repeated under new ids, and their scenes are box files."""
    shutil.copytree(houses / "scenes", folder / "scenes", ignore=shutil.ignore_patterns("*.house"), dirs_exist_ok=True)
    (folder / "annotations.sqlite").unlink(missing_ok=True)
    texts = list(read_descriptions(houses / "descriptions.jsonl"))
    with (folder / "descriptions.jsonl").open("wb") as file:
        for at in range(MILLION):
            file.write(msgspec.json.encode(msgspec.structs.replace(texts[at % len(texts)], id=str(at))) + b"\n")
    row("First opening, which indexes them", f"{median_seconds(lambda: Collection(folder), 1):.0f} s")
    driver = Driver()
    window, started = driver.window, time.perf_counter()
    window.annotate.load(folder, then=lambda: window.workspaces.setCurrentIndex(ANNOTATE))
    driver.wait(lambda: window.annotate.active and window.annotate.stage.name and driver.canvas.settled)
    row("Reopening, to the first description in its scene", f"{time.perf_counter() - started:.2f} s")
    window.annotate.stop()
    desk, rng = window.annotate.desk, random.Random(0)
    for words in ("the", "chair", "red sofa", "w"):
        seconds = median_seconds(lambda: desk.refilter(search=words))  # noqa: B023
        row(f"Searching for '{words}': {len(desk.rows):,} found", f"{seconds:.3f} s")
    desk.refilter(search="")
    driver.wait(lambda: window.annotate.stage.name and driver.canvas.settled)

    def step() -> None:
        window.annotate.commands.judge("accepted")
        driver.wait(lambda: window.annotate.stage.name and driver.canvas.settled)

    def edit() -> None:
        desk.write("Type", spans.rewritten(desk.description, 0, 0, rng.choice("abc")))

    row("An edit saved and checked", f"{median_seconds(edit, 41) * 1000:.0f} ms")
    row("Accepting, to the next description drawn", f"{median_seconds(step, 41):.3f} s")
    row("The window's resident memory", f"{psutil.Process().memory_info().rss / 1e9:.2f} GB")
    window.close()


if __name__ == "__main__":
    root, parts = Path(sys.argv[1]), sys.argv[2:] or ["fitting", "scale"]
    deixis.synth(root, 300, seed=11, rooms=(1, 4))
    if "fitting" in parts:
        one_click(
            sorted(held_out(root, root.with_name(f"{root.name}-scanned"), 6, scans=True)[0].glob("scenes/*.house"))[3:]
        )
    if "scale" in parts:
        at_scale(root, root.with_name(f"{root.name}-million"))
