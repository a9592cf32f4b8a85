"""The lock that keeps two commands from writing to one output."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from deixis.engine.errors import DeixisError, writing


@contextmanager
def lock_output(output_path: Path, command: str, timeout: float = 0) -> Iterator[None]:
    """Hold the lock on `output_path`, a file or an existing directory, or raise after `timeout` seconds.

    The lock file is beside the file or inside the directory, so it does not depend on the user or on the cache. The
    operating system releases it if the process dies, and the next holder deletes it.
    """
    lock_path = _get_lock_path(output_path)
    with writing(output_path):
        lock_path.parent.stat()  # `FileLock` would create a mistyped directory.
        try:
            lock = FileLock(lock_path).acquire(timeout=timeout)
        except Timeout:
            raise DeixisError(f"Another {command} is writing to {output_path}.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # `FileLock` rejects a lock on a file that has been unlinked meanwhile.
                lock_path.unlink()


def is_output_locked(output_path: Path) -> bool:
    """Return whether a process holds `lock_output(output_path)`. The probe itself holds the lock for an instant."""
    lock_path = _get_lock_path(output_path)
    if not lock_path.exists():
        return False
    try:
        with FileLock(lock_path, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # A read-only directory has no writer.
        return False


def _get_lock_path(output_path: Path) -> Path:
    path = Path(os.path.realpath(output_path))
    if path.is_dir():
        return path / ".lock"
    return path.with_name(f".deixis-{zlib.crc32(os.fsencode(path.name.casefold())):08x}.lock")
