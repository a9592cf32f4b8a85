"""Three files a frame, as 7-Scenes and 3DMatch have them: in one folder, or in one for each sequence."""

import re
from collections import defaultdict
from pathlib import Path

from deixis.engine.scene.frame import Intrinsics
from deixis.engine.scene.readers.folders import files_in, listing
from deixis.engine.scene.readers.layouts.shots import Published, Reading, Shot, assemble, read_pinhole, read_pose
from deixis.engine.scene.scene import Scene

NAME = "7-Scenes or 3DMatch"
_FILE = re.compile(r"(frame-\d+)\.(color|depth|pose)\.(?:png|jpe?g|txt)")
_MATRIX = "camera-intrinsics.txt"
_KINECT = Published("7-Scenes", Intrinsics(585, 585, 320, 240, 640, 480))


def matches(names: dict[str, Path]) -> bool:
    return any(map(_FILE.fullmatch, names)) or bool(_sequences(names))


def files(folder: Path) -> list[Path]:
    return [*files_in(folder, *_sequences(listing(folder))), *filter(None, [_matrix(folder)])]


def read(folder: Path, reading: Reading) -> Scene:
    names = listing(folder)
    parts: dict[str, dict[str, Path]] = defaultdict(dict)
    for prefix, own in {"": names, **{f"{name}/": listing(names[name]) for name in _sequences(names)}}.items():
        for name, path in own.items():
            if match := _FILE.fullmatch(name):
                parts[prefix + match[1]][match[2]] = path
    shots = [Shot(name, read_pose(own.get("pose")), own.get("color"), own.get("depth")) for name, own in parts.items()]
    return assemble(folder, shots, reading.hints, read_pinhole(_matrix(folder)), published=_KINECT, expected=_MATRIX)


def _sequences(names: dict[str, Path]) -> list[str]:
    return [name for name, path in names.items() if re.fullmatch(r"seq-\d+", name) and path.is_dir()]


def _matrix(folder: Path) -> Path | None:
    """3DMatch keeps it above a sequence's folder."""
    above = folder.parent if folder.name.lower().startswith("seq-") else None
    return listing(folder).get(_MATRIX) or listing(above).get(_MATRIX)
