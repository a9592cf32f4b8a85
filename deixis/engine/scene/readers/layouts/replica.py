"""Replica, as NICE-SLAM renders it."""

from pathlib import Path

from deixis.engine.scene.frame import Intrinsics
from deixis.engine.scene.readers.folders import files_in, listing, needed
from deixis.engine.scene.readers.layouts.shots import Published, Reading, assemble, numbered, paired, read_pinhole
from deixis.engine.scene.readers.tables import read_numbers
from deixis.engine.scene.scene import Scene

NAME = "Replica"
_CAMERA = Published("Replica", Intrinsics(600, 600, 599.5, 339.5, 1200, 680))
_DEPTH_SCALE = 6553.5


def matches(names: dict[str, Path]) -> bool:
    return "traj.txt" in names


def files(folder: Path) -> list[Path]:
    return files_in(folder, "results")


def read(folder: Path, reading: Reading) -> Scene:
    track, images = needed(folder, "traj.txt"), needed(folder, "results")
    poses = read_numbers(track, width=16).reshape(-1, 4, 4)
    shots = paired(track, poses, numbered(images, "frame"), numbered(images, "depth"))
    pinhole = read_pinhole(listing(folder).get("k.txt"))
    return assemble(
        folder, shots, reading.hints, pinhole, published=_CAMERA, expected="K.txt", depth_scale=_DEPTH_SCALE
    )
