"""How many true objects are proposed, on synthetic rooms that have a scanner's faults.

python benchmarks/proposals.py FOLDER [--houses 12] [--seed 2]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import deixis
from deixis.engine.models import Models
from deixis.engine.scene import Scene
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.opening import open_scene

SHOWN = 30
"""The points of an object that a scan must have for it to count."""
SIZES = {"all": (0, 99), "under 0.3 m": (0, 0.3), "0.3 to 1 m": (0.3, 1), "over 1 m": (1, 99)}


def truth_of(scene: Scene) -> list[deixis.Box]:
    assert scene.objects and scene.instances is not None
    points = np.bincount(scene.instances + 1, minlength=len(scene.objects) + 1)[1:]
    return [
        box for box, n in zip(scene.objects, points, strict=True) if n >= SHOWN and box.label not in ("wall", "floor")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--houses", type=int, default=12)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    deixis.synth(options.folder, options.houses, seed=options.seed, rooms=(1, 1), descriptions=0, scanner_faults=True)
    models, rows, proposed = Models(), [], []
    for path in sorted((options.folder / "scenes").glob("*.house"))[: options.houses]:
        scene = open_scene(path)
        found = deixis.Session(replace(scene, objects=None, instances=None, rooms=()), models=models).objects()
        truth = truth_of(scene)
        rows += zip(
            [box.size.max() for box in truth],
            iou(aligned(truth)[:, None], aligned(found)).max(axis=1, initial=0),
            strict=True,
        )
        proposed.append(len(found))
    sides, best = np.array(rows).T
    print(f"{len(proposed)} rooms, {np.mean(proposed):.0f} proposals a room")
    for name, (low, high) in SIZES.items():
        own = best[(sides >= low) & (sides < high)]
        print(
            f"{name:12}{len(own):5} objects  recall@0.25 {np.mean(own >= 0.25):6.1%}  @0.5 {np.mean(own >= 0.5):6.1%}"
        )


if __name__ == "__main__":
    main()
