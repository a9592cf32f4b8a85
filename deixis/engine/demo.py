"""The demo flat. `python -m deixis.engine.demo` scans, describes and prepares `resources/demo/demo.house` again.

When a change to a cache key leaves the demo unprepared, pass `--prepare-only` to rewrite just `prepared.h5`.
The house came from a seed that no data set can have.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from deixis.engine import cache
from deixis.engine.hdf5_writer import create_hdf5
from deixis.engine.places import DEMO, PREPARED
from deixis.engine.scene import Blob, Frame, Scene
from deixis.engine.scene.geometry import voxel_keys
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.readers.hdf5 import write_hdf5
from deixis.engine.session import Session
from deixis.engine.synvl3d.furniture.library import find_libraries, models_in
from deixis.engine.synvl3d.furniture.stock import take_stock
from deixis.engine.synvl3d.houses.house import read_house
from deixis.engine.synvl3d.making import descriptions_of
from deixis.engine.synvl3d.scans.scanner import scan
from deixis.engine.synvl3d.store import DESCRIPTIONS
from deixis.engine.synvl3d.synthesis import credits

_SHIPPED_KINDS = ("crop", "label", "tokens")
"""The slow steps. The prefix that the frames' tokens make is too large to ship, and takes seconds."""
_GRID = 512
"""Points are rounded to this many steps a metre, which compress well."""


def generate_scene() -> None:
    libraries, folder = find_libraries(), PREPARED.parent
    stock = take_stock(libraries)
    house = read_house(folder / "demo.house")
    DEMO.parent.mkdir(parents=True, exist_ok=True)
    write_hdf5(_packed(scan(house, models_in(libraries))), DEMO, compress=True)
    descriptions = descriptions_of(house, house.contents(), stock, Random(house.seed), 200)
    (folder / DESCRIPTIONS).write_bytes(msgspec.json.Encoder().encode_lines(list(descriptions)))
    (folder / "CREDITS.txt").write_text(credits(stock.assets[piece.model] for piece in house.pieces), "utf-8")


def prepare_scene() -> None:
    PREPARED.unlink(missing_ok=True)
    with TemporaryDirectory() as os.environ["DEIXIS_CACHE"]:
        Session(open_scene(DEMO)).prepare()
        _gather([path for kind in _SHIPPED_KINDS for path in sorted(cache.folder().glob(f"{kind}-*"))])


def _packed(scene: Scene) -> Scene:
    assert scene.colors is not None and scene.instances is not None
    order = np.lexsort((voxel_keys(scene.points, 1 / _GRID), scene.instances))
    cloud = {"points": np.rint(scene.points[order] * _GRID) / _GRID, "colors": scene.colors[order] & 0xFC | 2}
    return replace(scene, instances=scene.instances[order], frames=tuple(map(_smaller, scene.frames)), **cloud)


def _smaller(frame: Frame) -> Frame:
    """With every other pixel of its depth."""
    fx, fy, cx, cy, width, height = frame.depth_camera
    camera = type(frame.depth_camera)(fx / 2, fy / 2, cx / 2, cy / 2, width // 2, height // 2)
    depth = Blob.depth(frame.read_depth()[::2, ::2], effort=9)
    return replace(frame, color=Blob.picture(frame.read_color(), quality=82), depth=depth, depth_camera=camera)


def _gather(entries: list[Path]) -> None:
    found = {entry.name: cache.load(entry) or {} for entry in entries}
    with create_hdf5(PREPARED) as file:
        for entry, arrays in found.items():
            for name, array in arrays.items():
                file[f"{entry}/{name}"] = array.astype(np.float16)


if __name__ == "__main__":
    if "--prepare-only" not in sys.argv:
        generate_scene()
    prepare_scene()
