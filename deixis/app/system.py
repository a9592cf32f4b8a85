"""What the window needs from a Linux system. Qt aborts when it lacks these, so we look first."""

import ctypes
import os
import shutil
import sys
from typing import NamedTuple

from deixis.engine.errors import DeixisError
from deixis.engine.places import RESOURCES

_LIST = RESOURCES / "system-libraries.txt"


class Requirement(NamedTuple):
    file: str
    package: str
    needed_by: str


def missing(*needed_by: str) -> list[Requirement]:
    """The libraries and programs for those purposes that this system lacks."""
    if sys.platform != "linux":
        return []
    rows = [Requirement(*line.split()) for line in _LIST.read_text().splitlines() if not line.startswith("#")]
    return [row for row in rows if row.needed_by in needed_by and row.file != "-" and not _present(row.file)]


def how_to_install(requirements: list[Requirement]) -> str:
    files, packages = (sorted({row[column] for row in requirements}) for column in (0, 1))
    return f"{', '.join(files)} not found. On Debian or Ubuntu: sudo apt-get install {' '.join(packages)}"


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))


def check_window_can_open() -> None:
    """Raise with the cause if Qt would fail to start."""
    if not has_display():
        raise DeixisError("There is no display for the window. Use 'deixis ask', or run this under xvfb-run.")
    uses_x11 = os.environ.get("QT_QPA_PLATFORM", "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb") == "xcb"
    if lacking := missing("window", "x11" if uses_x11 else "window"):
        raise DeixisError(f"The window cannot open: {how_to_install(lacking)}")


def _present(file: str) -> bool:
    if ".so" not in file:
        return shutil.which(file) is not None
    try:
        ctypes.CDLL(file)
    except OSError:
        return False
    return True
