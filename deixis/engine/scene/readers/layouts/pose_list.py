"""Folders of images with one pose a line, as DeepVideoMVS lays out its HoloLens recordings."""

from pathlib import Path

from deixis.engine.errors import ScanError
from deixis.engine.scene.readers import folders
from deixis.engine.scene.readers.layouts.shots import Reading, Shot, assemble, read_pinhole
from deixis.engine.scene.readers.tables import read_numbers
from deixis.engine.scene.scene import Scene

NAME = "images with poses.txt"


def matches(names: dict[str, Path]) -> bool:
    return "poses.txt" in names or {"images", "depth"} <= names.keys()


def files(folder: Path) -> list[Path]:
    return folders.files_in(folder, "images", "depth")


def read(folder: Path, reading: Reading) -> Scene:
    pinhole = read_pinhole(folders.listing(folder).get("k.txt"))
    pose_file = folders.needed(folder, "poses.txt")
    poses = read_numbers(pose_file, width=16).reshape(-1, 4, 4)
    colors, depths = (_images(folders.needed(folder, name)) for name in ("images", "depth"))
    names = folders.in_counting_order(colors.keys() | depths.keys())
    if len(poses) != len(names):
        # Poses pair with frames only by position, so one lost line would shift every later frame.
        raise ScanError(f"{pose_file} has {len(poses)} poses for {len(names)} frames. It needs one line for each.")
    shots = [Shot(n, pose, colors.get(n), depths.get(n)) for n, pose in zip(names, poses, strict=True)]
    return assemble(folder, shots, reading.hints, pinhole, expected="K.txt")


def _images(folder: Path) -> dict[str, Path]:
    return {path.stem: path for name, path in folders.listing(folder).items() if name.endswith(folders.IMAGE_SUFFIXES)}
