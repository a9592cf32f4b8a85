"""Where a data set's store is: in its directory, unless it is the demo or was saved elsewhere."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from deixis.annotate.database import FILE, StoreError
from deixis.engine import cache
from deixis.engine.errors import writing
from deixis.engine.files import write_file
from deixis.engine.places import DEMO


def get_default_store_path(dataset_directory: Path) -> Path:
    """The demo's store is with the user's data, since the demo is part of the installed package."""
    if dataset_directory.resolve() != DEMO.parents[1]:
        return dataset_directory / FILE
    data_directory = platformdirs.user_data_path("deixis")
    with suppress(OSError):  # Reading needs no directory, and a write reports the error.
        data_directory.mkdir(parents=True, exist_ok=True)
    return data_directory / f"demo.{FILE}"


def resolve_store_path(default_path: Path) -> Path:
    """Return the location set for `default_path`, or `default_path` if there is none."""
    pointer_path = _get_pointer_path(default_path)
    if not pointer_path.is_file():
        return default_path
    store_path = Path(os.fsdecode(pointer_path.read_bytes()))
    if not store_path.is_file():
        raise StoreError(
            f"The edits of {default_path.parent} were saved elsewhere, in {store_path}, which does not exist."
            f" Restore that file, or delete {pointer_path} to use {default_path} again."
        )
    return store_path


def set_store_location(default_path: Path, store_path: Path) -> None:
    """Make every command and window of this user open `store_path` in place of `default_path`."""
    pointer_path = _get_pointer_path(default_path)
    with writing(pointer_path):
        pointer_path.parent.mkdir(parents=True, exist_ok=True)
    write_file(pointer_path, os.fsencode(store_path.absolute()), overwrite=True)


def _get_pointer_path(default_path: Path) -> Path:
    return platformdirs.user_config_path("deixis") / "stores" / cache.digest(str(default_path.resolve()))
