"""The hints that were given for scans in the window, kept with the user's settings."""

from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs

from deixis.engine import cache
from deixis.engine.errors import DeixisError, writing
from deixis.engine.files import write_file
from deixis.engine.hints import NO_HINTS, Hints


def hints_for(scan: Path) -> Hints:
    with suppress(OSError, ValueError, DeixisError):
        return msgspec.json.decode(_file(scan).read_bytes(), type=Hints)
    return NO_HINTS


def keep(scan: Path, hints: Hints) -> None:
    with writing(file := _file(scan)):
        file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, msgspec.json.encode(hints), overwrite=True)


def _file(scan: Path) -> Path:
    return platformdirs.user_config_path("deixis") / "hints" / f"{cache.digest(str(scan))}.json"
