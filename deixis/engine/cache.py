"""Derived data on disk: keyed by all that it came from, written atomically, bounded, and safe to delete."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np
import platformdirs

from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.files import write_atomically
from deixis.engine.hdf5_writer import create_hdf5
from deixis.engine.notes import emit_note
from deixis.engine.places import PREPARED

LIMIT_BYTES = 8 * 2**30
MIN_FREE_BYTES = 256 * 2**20
"""With less free space than this, a scan of ordinary size may not fit."""
_SUFFIX = ".deixis-cache"  # `DEIXIS_CACHE` may name a folder that holds other things; only these files are ours.
_TRIM_AFTER_BYTES = 2**20  # Listing the folder costs more than writing a small entry.

_MAX_INSPECTED_BYTES = 2**29
_MAX_INSPECTED_ENTRIES = 2000
_SQLITE_HEADER = b"SQLite format 3\0"
_UNREADABLE = OSError, KeyError, RuntimeError, ValueError, TypeError

Arrays = dict[str, np.ndarray]


def folder() -> Path:
    """Where the cache is."""
    return Path(os.environ.get("DEIXIS_CACHE") or platformdirs.user_cache_dir("deixis")).expanduser().absolute()


def digest(*parts: object) -> str:
    """A short name for a combination of arrays and plain values."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.hexdigest()[:32]


def entry(kind: str, *key: object) -> Path:
    """The file for one result, whether or not it exists yet."""
    return folder() / f"{kind}-{digest(*key)}{_SUFFIX}"


@contextmanager
def writing(path: Path, *, named: bool = False) -> Iterator[Path]:
    """Write a cache entry with `write_atomically`, then evict the least recently used entries beyond `LIMIT_BYTES`."""
    _make_folder()
    try:
        with write_atomically(path, overwrite=True, named=named) as temporary_path:
            yield temporary_path
            entry_size = temporary_path.stat().st_size
    except DeixisError as error:
        if isinstance(error, ScanError) or not isinstance(cause := error.__cause__, OSError):
            raise
        raise DeixisError(
            f"Cannot write to the cache at {folder()}: {cause.strerror or cause}. "
            "Make room there (the cache is safe to delete), or set DEIXIS_CACHE."
        ) from cause
    if entry_size > _TRIM_AFTER_BYTES:
        _trim(keep=path)


def emit_damage_note() -> None:
    """Tell the user that an entry exists but cannot be read. The text is the same for all, so it is printed once."""
    emit_note(f"The cache at {folder()} has a damaged entry, which is computed again.")


def find_damaged_entries() -> list[Path]:
    """Return the entries that fail to open or fail their checksums, among the most recently used 512 MB."""
    damaged_paths = []
    remaining_bytes = _MAX_INSPECTED_BYTES
    for size, path in _list_entries()[:_MAX_INSPECTED_ENTRIES]:
        if size <= remaining_bytes:
            remaining_bytes -= size
            try:
                _verify_entry(path)
            except FileNotFoundError:  # It has just been evicted.
                continue
            except (*_UNREADABLE, sqlite3.Error):
                damaged_paths.append(path)
    return damaged_paths


def mark_used(path: Path) -> None:
    """Move an entry to the back of the queue for eviction."""
    with suppress(OSError):
        os.utime(path)


def load(path: Path) -> Arrays | None:
    """An entry's arrays, or None if it is absent or damaged. The demo's come with the package, in half precision."""
    try:
        with h5py.File(path, locking=False) as file:
            if "crc32" in file.attrs:  # Without it, an entry may be the zeros of a write to a full disk.
                mark_used(path)
                return _read_arrays(file)
    except FileNotFoundError, NotADirectoryError:
        pass
    except _UNREADABLE:
        emit_damage_note()
    with suppress(*_UNREADABLE), h5py.File(PREPARED, locking=False) as file:
        return {name: array[()].astype(np.float32) for name, array in file[path.name].items()}
    return None


def store(path: Path, values: Arrays) -> None:
    """Write an entry, with a checksum."""
    with writing(path) as temporary_path, create_hdf5(temporary_path) as file:
        file.attrs["crc32"] = _compute_checksum(values)
        for name, value in values.items():
            file.create_dataset(name, data=value)


def arrays(path: Path, compute: Callable[[], Arrays]) -> Arrays:
    """An entry's arrays, computed and stored first if need be."""
    values = load(path)
    if values is None:
        values = compute()
        store(path, values)
    return values


def _make_folder() -> None:
    try:
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise DeixisError(f"Cannot make the cache at {folder()}: {error.strerror}. Set DEIXIS_CACHE.") from error


def _compute_checksum(values: Arrays) -> int:
    """Return the CRC-32 of the names and the data. HDF5's own checksum accepts a chunk that is all zeros."""
    checksum = 0
    for name in sorted(values):
        checksum = zlib.crc32(np.ascontiguousarray(values[name]), zlib.crc32(name.encode(), checksum))
    return checksum


def _read_arrays(file: h5py.File) -> Arrays:
    values = {name: file[name][()] for name in file}
    if _compute_checksum(values) != file.attrs["crc32"]:
        raise ValueError("checksum mismatch")
    return values


def _verify_entry(path: Path) -> None:
    """Read a whole entry of any kind, and raise if it is damaged."""
    with path.open("rb") as stream:
        header = stream.read(len(_SQLITE_HEADER))
    if header in (_SQLITE_HEADER, b""):  # A new database is an empty file.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise ValueError("integrity check failed")
        return
    with h5py.File(path, locking=False) as file:
        if "crc32" in file.attrs:
            _read_arrays(file)
            return
        for item in file.values():
            if isinstance(item, h5py.Dataset):
                item[()]  # Reading verifies its Fletcher-32 checksums.


def _list_entries() -> list[tuple[int, Path]]:
    """Return the size and the path of each entry, the most recently used first."""
    statuses = {}
    for path in folder().glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # Another process is evicting.
            statuses[path] = path.stat()
    return [(statuses[path].st_size, path) for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns)]


def _trim(keep: Path) -> None:
    total_bytes = 0
    for size, path in _list_entries():
        total_bytes += size
        if total_bytes > LIMIT_BYTES and path != keep:
            with suppress(OSError):  # It is gone already or, on Windows, is open.
                path.unlink()
