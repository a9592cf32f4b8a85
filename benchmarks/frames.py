"""Choosing 32 frames, beside only decoding the depth images and beside the paper's algorithm written plainly.

python benchmarks/frames.py [SCAN ...]
"""

import sys

import numpy as np
from common import median_seconds, row, scans_named, scratch

from deixis.engine.scene import Scene
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.selection import VOXEL, Coverage, Sampling, frame_voxels


def plainly(scene: Scene) -> list[int]:
    """A set of voxels for each frame, and a full recount at every pick."""
    sets = []
    for frame in scene.frames:
        depth = frame.read_depth()
        rows, columns = np.nonzero(depth)
        points = frame.to_scene(frame.depth_camera.rays(columns, rows) * depth[rows, columns, None])
        sets.append(set(map(tuple, np.unique(np.rint(points / VOXEL).astype(int), axis=0).tolist())))
    order, covered = [], set()
    for _ in range(min(32, len(sets))):
        order.append(max(set(range(len(sets))) - set(order), key=lambda at: len(sets[at] - covered)))
        covered |= sets[order[-1]]
    return order


def measure(scene: Scene) -> None:
    row(f"**{scene.name}, {len(scene.frames)} frames**", "")
    row("Only decoding the depth images", f"{median_seconds(lambda: [f.depth.image() for f in scene.frames]):.2f} s")
    row("Deixis", f"{median_seconds(lambda: Coverage(frame_voxels(scene)).select(Sampling())):.2f} s")
    row("Sets and plain greedy", f"{median_seconds(lambda: plainly(scene), runs=1):.1f} s")
    best, even = (Coverage.of(scene).select(Sampling(uniform=uniform)).coverage[-1] for uniform in (False, True))
    row("Covered by 32 frames: maximum coverage, uniform", f"{best:.1%}, {even:.1%}")


if __name__ == "__main__":
    for path in scans_named(sys.argv[1:]):
        with scratch():
            measure(open_scene(path))
