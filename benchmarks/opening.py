"""How the time and memory of first opening a scan grow with its size, and how soon a long .sens shows.

xvfb-run python benchmarks/opening.py
"""

import json
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
from common import Driver, room_cloud, row, scratch, write_ply

sys.path.append(str(Path(__file__).parents[1]))
from tests import layouts, rooms

LENS = rooms.LENS.resized(640, 480)
_MEASURE = """
import json, resource, sys, time
from deixis.engine.scene.opening import open_scene
started = time.perf_counter()
open_scene(sys.argv[1])
print(json.dumps([time.perf_counter() - started, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])]))
"""


def opened(path: Path) -> str:
    seconds, kilobytes = json.loads(subprocess.check_output([sys.executable, "-c", _MEASURE, path]))
    return f"{seconds:.1f} s, {kilobytes / 1e6:.2f} GB"


def write_las(path: Path, points: np.ndarray, colors: np.ndarray) -> None:
    data = laspy.create(point_format=2)
    data.header.scales = [1e-4] * 3
    (data.x, data.y, data.z), (data.red, data.green, data.blue) = points.T, colors.T.astype(np.uint16) * 257
    data.write(path)


def write_text(path: Path, points: np.ndarray, colors: np.ndarray) -> None:
    with path.open("w") as file:
        for part in np.array_split(np.hstack([points, colors]), 50):
            file.write("%.4f %.4f %.4f %d %d %d\n" * len(part) % tuple(part.ravel().tolist()))


def sens(folder: Path, count: int) -> Path:
    """At ScanNet's sizes, round and round the room, with noise that makes the images as large as real ones."""
    rng = np.random.default_rng(0)
    shots = [
        shot._replace(
            depth=shot.depth + rng.normal(0, 0.001, shot.depth.shape),
            color=(shot.color + rng.normal(0, 2, shot.color.shape)).clip(0, 255).astype(np.uint8),
        )
        for shot in rooms.walk(25, LENS)
    ]
    path = layouts.write_facts(folder / f"scan{count}") / f"scan{count}.sens"
    return layouts.write_sens(path, shots * (count // len(shots)), (1296, 968), LENS)


if __name__ == "__main__":
    with scratch() as folder:
        for suffix, write in ((".ply", write_ply), (".laz", write_las), (".xyz", write_text)):
            results = []
            for count in (1_000_000, 10_000_000):
                write(path := folder / f"{count}{suffix}", *room_cloud(count))
                results.append(opened(path))
            row(f"{suffix} of 1M points; of 10M", "; ".join(results))
        row(".sens of 300 frames; of 3,000", "; ".join(opened(sens(folder, count)) for count in (300, 3000)))
        path, driver = sens(folder, 5000), Driver()
        driver.window.open(path)
        seconds = driver.wait(lambda: driver.painted[1] and driver.painted[1].points)
        row(f".sens of 5,000 frames ({path.stat().st_size / 1e9:.1f} GB): first picture", f"{seconds:.1f} s")
        driver.window.close()
