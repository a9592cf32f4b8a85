"""Finding files as people really keep them."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

from deixis.engine.errors import ScanError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_FRAME_SUFFIXES = (*IMAGE_SUFFIXES, ".exr", ".tif", ".tiff", ".heic", ".webp", ".bmp", ".pgm", ".ppm", ".depth")
_RECORDING_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".bag", ".mcap", ".r3d")
_MIN_UNREAD_FRAMES = 2
"""A single image is a thumbnail."""
_MAX_SEARCHED_DIRECTORIES = 200


def in_counting_order(names: Iterable[str]) -> list[str]:
    """Sorted so that frame 10 follows frame 9."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(24), name))


def listing(folder: Path | None) -> dict[str, Path]:
    """A folder's visible entries by lower-case name, in counting order."""
    paths = {path.name.lower(): path for path in folder.iterdir()} if folder and folder.is_dir() else {}
    return {name: paths[name] for name in in_counting_order(paths) if not name.startswith(".")}


def files_in(folder: Path, *subfolders: str, also: tuple[str, ...] = ()) -> list[Path]:
    """The text files and images of a folder and of some of its subfolders."""
    names = listing(folder)
    groups = [names, *(listing(names.get(subfolder)) for subfolder in subfolders)]
    wanted = (".txt", *IMAGE_SUFFIXES, *also)
    return [path for group in groups for name, path in group.items() if name.endswith(wanted)]


def describe_unread_frames(directory: Path, textures: Collection[Path]) -> list[str]:
    """Return a note if `directory`, from which no frame was read, has videos or images other than `textures`."""
    paths = (
        Path(parent, name)
        for parent, _, names in islice(os.walk(directory), _MAX_SEARCHED_DIRECTORIES)
        for name in names
        if name.lower().endswith((*_FRAME_SUFFIXES, *_RECORDING_SUFFIXES))
    )
    unread_paths = [path.relative_to(directory) for path in paths if path not in textures]
    unread_paths = [path for path in unread_paths if not any(part.startswith(".") for part in path.parts)]
    has_recording = any(path.suffix.lower() in _RECORDING_SUFFIXES for path in unread_paths)
    if len(unread_paths) < _MIN_UNREAD_FRAMES and not has_recording:
        return []
    patterns = Counter(path.with_name(f"*{path.suffix}").as_posix() for path in sorted(unread_paths))
    listed = ", ".join(f"{pattern} ({count:,})" for pattern, count in patterns.most_common(4))
    return [
        f"Only the mesh or cloud was read. These files were passed over, as they are not in a known layout of frames "
        f"with depth and poses: {listed}{', and more' * (len(patterns) > 4)}."
    ]


def needed(folder: Path, name: str) -> Path:
    """The entry of that name, in whichever case it is spelt."""
    found = listing(folder).get(name.lower())
    if found is None:
        raise ScanError(f"{folder / name} is missing.")
    return found


def within(listed_in: Path, name: str) -> Path:
    """A path that a scan's own file gives. It may not lead out of the scan's folder."""
    path = Path(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ScanError(f"{listed_in} names {path}, which is outside the scan's folder.")
    return listed_in.parent / path
