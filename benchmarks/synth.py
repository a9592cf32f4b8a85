"""Making a data set, and drawing its houses.

python benchmarks/synth.py [HOUSES]
"""

import json
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from common import DEIXIS, median_seconds, row, scratch

from deixis.engine.progress import silent
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.scene.opening import open_scene
from deixis.engine.synvl3d.furniture.library import find_libraries, models_in
from deixis.engine.synvl3d.houses.house import read_house
from deixis.engine.synvl3d.scans.scanner import CAMERA
from deixis.engine.synvl3d.scans.shell import meshes_of
from deixis.engine.synvl3d.scans.stage import Stage
from deixis.engine.synvl3d.scans.walk import walk


def making(folder: Path, houses: int) -> None:
    command = [*DEIXIS, "synth", str(folder), "--houses", str(houses), "--detector-faults", "--json"]
    run, memory = psutil.Popen(command, stdout=subprocess.PIPE), []
    while run.poll() is None:
        memory.append(sum(process.memory_info().rss for process in (run, *run.children())) / 1e6)
        time.sleep(1)
    row("Totals", str(json.loads(run.stdout.read())))
    row(
        "Peak memory in each tenth of the run",
        ", ".join(f"{max(part, default=0):.0f}" for part in np.array_split(memory, 10)) + " MB",
    )
    row("On disk", f"{sum(path.stat().st_blocks for path in folder.rglob('*')) * 512 / 1e9:.2f} GB")


def drawing(folder: Path) -> None:
    models, by_rooms = models_in(find_libraries()), {}
    for path in sorted((folder / "scenes").glob("*.house"))[:100]:
        by_rooms.setdefault(len(read_house(path).rooms), path)
    for rooms in (1, 4, 8):
        house = read_house(by_rooms[rooms])
        with scratch():
            started, previews = time.perf_counter(), []
            scene = open_scene(by_rooms[rooms], preview=lambda _: previews.append(time.perf_counter()))  # noqa: B023
            times = f"{previews[0] - started:.1f} s; {time.perf_counter() - started:.1f} s"
            row(f"{rooms} rooms, {len(scene.points):,} points, {len(scene.frames)} frames: points; all", times)
            row("The same from the cache", f"{median_seconds(partial(open_scene, by_rooms[rooms])):.2f} s")
            stage = Stage(house, meshes_of(house, models, silent))
        poses = walk(SceneGraph(*house.contents()), np.random.default_rng(0))
        times = [median_seconds(partial(stage.view, pose, CAMERA), runs=1) for pose in poses]
        row(
            f"A 640x480 frame among {len(stage.owner):,} triangles: median; worst",
            f"{statistics.median(times):.3f} s; {max(times):.3f} s",
        )


if __name__ == "__main__":
    with scratch() as temporary:
        making(temporary / "set", int(sys.argv[1]) if len(sys.argv) > 1 else 300)
        drawing(temporary / "set")
