"""The paper's two ablations, at small size. Each run is kept in FOLDER, and carries on if it was interrupted.

python benchmarks/ablations.py FOLDER TRAIN DEV [tasks] [discriminators]

TRAIN and DEV are data sets of ScanNet's boxes, each with its nr3d.csv and scanrefer.json.
"""

import json
import sys
from pathlib import Path

from common import row

import deixis
from deixis.engine.training.recipe import RECIPES

SYNTH = "synth = { houses = 200, seed = 5, rooms = [1, 3], descriptions = 80 }"
NETWORK = (RECIPES / "small.toml").read_text().partition("[network]")[2].replace("absolute = false", "absolute = true")
"""The shipped one, but placing objects as the paper does, since VRWA is about undoing that."""
PRETRAINING = """
steps = 400
batch = 16
accumulation = 1
optimizer = "muon"
learning_rate = 3e-3
warmup = 20
objects = [24]
tasks = { pretrain = 1 }
senses = { points = 0 }
"""
TUNING = """
steps = 120
batch = 32
accumulation = 1
learning_rate = 3e-4
warmup = 12
objects = [40]
casual = 0.75
replay = 0
tasks = { ground = 1 }
"""


def trained(folder: Path, name: str, recipe: str) -> str:
    (folder / f"{name}.toml").write_text(f'model = "synformer3d"\n{recipe}')
    return deixis.train(folder / f"{name}.toml", folder / name)["out"]


def main(folder: Path, train: Path, dev: Path, parts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    houses = f"[[data]]\ndataset = 'houses'\n{SYNTH}\n"
    real = "".join(
        f"[[data]]\nreal = true\ndataset = {json.dumps(str(train))}\nannotations = {json.dumps(str(train / file))}\n"
        for file in ("nr3d.csv", "scanrefer.json")
    )

    def tuned(name: str, start: str, data: str) -> None:
        model = trained(folder, name, f"start_from = {json.dumps(start)}\n{TUNING}{data}")
        runs = (
            deixis.evaluate(dev, dev / file, folder / f"{name}-{file}l", model=model)
            for file in ("nr3d.csv", "scanrefer.json")
        )
        nr3d, scanrefer = (run["metrics"] for run in runs)
        row(name, f"{nr3d['acc']:.1f} | {scanrefer['acc@0.25']:.1f} / {scanrefer['acc@0.5']:.1f}")

    for name, alpha in (("six-tasks", 0.5), ("three-tasks", 1)) if "tasks" in parts else ():
        recipe = f"{PRETRAINING}weights = {{ alpha = {alpha} }}\n{houses}[network]{NETWORK}"
        tuned(name, trained(folder, f"{name}-pretrained", recipe), real)
    for name, data in (("with-discriminators", real + houses), ("without", real)) if "discriminators" in parts else ():
        tuned(name, "synformer3d", data)


if __name__ == "__main__":
    main(*(Path(one).resolve() for one in sys.argv[1:4]), sys.argv[4:] or ["tasks", "discriminators"])
