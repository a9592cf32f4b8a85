"""The "All Data" export of the iPhone's 3D Scanner App. It keeps a picture for only some of its frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import Struct

from deixis.engine.errors import ScanError
from deixis.engine.scene.geometry import OPENCV_FROM_OPENGL
from deixis.engine.scene.readers.folders import files_in
from deixis.engine.scene.readers.layouts.shots import (
    Reading,
    Shot,
    assemble,
    numbered,
    pinhole_of,
    pose_of,
)
from deixis.engine.scene.readers.tables import read_json
from deixis.engine.scene.scene import Scene

NAME = "3D Scanner App"


class _Frame(Struct, rename={"pose": "cameraPoseARFrame"}):
    pose: list[float]
    intrinsics: list[float]


def matches(names: dict[str, Path]) -> bool:
    return any(name.startswith("frame_") and name.endswith(".json") for name in names)


def files(folder: Path) -> list[Path]:
    return [*files_in(folder), *numbered(folder, "frame_", (".json",)).values()]


def read(folder: Path, reading: Reading) -> Scene:
    colors, depths, facts = (
        numbered(folder, "frame_"),
        numbered(folder, "depth_"),
        numbered(folder, "frame_", (".json",)),
    )
    if not depths:
        raise ScanError(f"{folder} was exported without depth images. Open its mesh or its cloud instead.")

    def shot(at: int) -> Shot:
        if at not in facts:
            return Shot(f"frame_{at}", None, None, None)
        try:
            given = read_json(path := facts[at], _Frame)
            pose, pinhole = pose_of(np.array(given.pose), path), pinhole_of(np.array(given.intrinsics), path)
        except ScanError as fault:
            return Shot(f"frame_{at}", fault, None, None)
        return Shot(f"frame_{at}", pose * OPENCV_FROM_OPENGL, colors.get(at), depths.get(at), pinhole)

    scene = assemble(folder, [shot(at) for at in sorted({*colors, *depths, *facts})], reading.hints)
    return replace(scene, up=np.array([0.0, 1, 0]))
