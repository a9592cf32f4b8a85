"""The one way to write an output file or a cache entry: safe under a full disk, a kill and a second writer."""

import functools
import os
import shutil
import socket
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deixis.engine import errors
from deixis.engine.errors import DeixisError

_TEMPORARY_PREFIX = ".deixis-tmp-"
_ORPHAN_AGE_SECONDS = 7 * 24 * 3600
"""A temporary directory of another host, whose process cannot be looked up, is deleted at this age."""


@contextmanager
def write_atomically(path: Path, *, overwrite: bool, named: bool = False) -> Iterator[Path]:
    """Yield a temporary path whose content is durably published as `path` if the block succeeds.

    Without `overwrite`, an existing `path` is an error, even if it appears during the block. With it, a symbolic link
    is written through, and the old file's permissions are kept.

    On Linux the temporary file has no directory entry, so a killed process leaves nothing: open it, but do not rely
    on its name or its parent. Pass `named` for code that does (SQLite, safetensors, a check of the suffix): the path
    then ends in `path.name`, in a hidden directory that the next process to write there deletes if this one is killed.
    """
    with errors.writing(path), ExitStack() as stack:
        if not overwrite:
            check_absent(path)
        destination_path = Path(os.path.realpath(path))
        if destination_path.exists() and not destination_path.is_file():
            raise DeixisError(f"Cannot write {path}: it is not a regular file.")
        directory = destination_path.parent
        _delete_orphans(directory)
        unnamed_path = None if named else _create_unnamed_file(directory, stack)
        temporary_path = unnamed_path or _create_temporary_directory(directory, stack) / path.name
        yield temporary_path

        _sync_file(temporary_path)
        if overwrite and destination_path.exists():
            if unnamed_path:  # Only a rename replaces a file atomically, and it needs a name.
                temporary_path = _create_temporary_directory(directory, stack) / path.name
                os.link(unnamed_path, temporary_path, follow_symlinks=True)
            with suppress(OSError):  # Some file systems have no permissions.
                temporary_path.chmod(stat.S_IMODE(destination_path.stat().st_mode))
            temporary_path.replace(destination_path)
        else:
            try:
                _publish_exclusively(temporary_path, destination_path)
            except FileExistsError:
                if not overwrite:
                    raise _make_exists_error(path) from None
                # A concurrent writer finished first, which is the same as if it had replaced this content.
        _sync_directory(directory)


def write_file(path: Path, data: bytes, *, overwrite: bool) -> None:
    """Write `data` to `path` with `write_atomically`."""
    with write_atomically(path, overwrite=overwrite) as temporary_path:
        temporary_path.write_bytes(data)


def append_to_file(path: Path, data: bytes) -> None:
    """Durably append all of `data` to `path`, or on an error none of it. The caller holds the output's lock.

    A kill can still leave a prefix of `data`, so a reader must ignore an unterminated last record.
    """
    with errors.writing(path), path.open("ab", buffering=0) as file:
        original_size = file.seek(0, os.SEEK_END)
        try:
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[file.write(remaining) :]
            os.fsync(file.fileno())
        except BaseException:
            with suppress(OSError):
                file.truncate(original_size)
            raise


def publish_directory(temporary_directory: Path, path: Path) -> None:
    """Flush every file under `temporary_directory` to the disk, then durably rename it to `path`."""
    with errors.writing(path):
        for directory, _, file_names in temporary_directory.walk():
            for file_name in file_names:
                _sync_file(directory / file_name)
            _sync_directory(directory)
        temporary_directory.rename(path)
        _sync_directory(path.parent)


def check_absent(path: Path) -> None:
    """Raise if anything, even a dangling link, is at `path`. Call it before slow work whose result goes there."""
    if os.path.lexists(path):
        raise _make_exists_error(path)


def _make_exists_error(path: Path) -> DeixisError:
    return DeixisError(f"{path} already exists. Choose another name.")


def _create_unnamed_file(directory: Path, stack: ExitStack) -> Path | None:
    """Return a path to a new file without a directory entry, or None where `O_TMPFILE` is not supported."""
    try:
        descriptor = os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o666)
    except AttributeError, OSError:
        return None
    stack.callback(os.close, descriptor)
    path = Path(f"/proc/self/fd/{descriptor}")
    return path if path.exists() else None


def _create_temporary_directory(parent: Path, stack: ExitStack) -> Path:
    directory = tempfile.mkdtemp(prefix=f"{_get_host_prefix()}{os.getpid()}-", dir=parent)
    stack.callback(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def _get_host_prefix() -> str:
    return f"{_TEMPORARY_PREFIX}{zlib.crc32(socket.gethostname().encode()):08x}-"


@functools.cache  # Listing a large directory costs more than writing a small file.
def _delete_orphans(directory: Path) -> None:
    """Delete the temporary directories that killed processes left in `directory`."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        import psutil

        with suppress(OSError, ValueError):
            if path.name.startswith(_get_host_prefix()):
                is_orphan = not psutil.pid_exists(int(path.name.removeprefix(_get_host_prefix()).partition("-")[0]))
            else:
                is_orphan = time.time() - path.stat().st_mtime > _ORPHAN_AGE_SECONDS
            if is_orphan:
                shutil.rmtree(path)


def _publish_exclusively(temporary_path: Path, path: Path) -> None:
    """Give the temporary file the name `path`, or raise `FileExistsError`."""
    try:
        os.link(temporary_path, path, follow_symlinks=True)
    except FileExistsError:
        raise
    except OSError:  # No hard links, as on exFAT: reserve the name, then rename over the reservation.
        path.touch(exist_ok=False)
        try:
            temporary_path.replace(path)
        except OSError:
            path.unlink()
            raise


def _sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
