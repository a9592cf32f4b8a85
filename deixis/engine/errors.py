"""The failures that users see."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ALLOCATION_FAILURE = re.compile(
    r"can't allocate memory|not enough memory|out of memory|bad_alloc|ALLOC_FAILED|Cannot allocate memory",
    re.IGNORECASE,
)
"""How torch's CPU, CUDA and MPS allocators word a `RuntimeError`."""
_LOCK_CONFLICT = re.compile(r"unable to lock file|file is already open|locking flag values|database is locked")
"""How HDF5 and SQLite word it."""
_LIMIT_EXCEEDED = re.compile(r"exceeds (the )?limit|larger than field limit|of length <= \d", re.IGNORECASE)
"""How Pillow, `int`, `csv` and msgspec word it."""


class DeixisError(Exception):
    """Something the user can put right. The message is shown as it is, without a traceback."""


class ScanError(DeixisError):
    """A scan, or one of its files, cannot be read."""


class NoIntrinsics(ScanError):
    """A scan cannot be read until its camera is given."""


class ModelError(DeixisError):
    """A model is unknown, or cannot be downloaded or loaded."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an error that it was raised from, is a failed allocation on any device."""
    if error is None:
        return False
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and type(error).__name__ == "OutOfMemoryError")
        or (isinstance(error, RuntimeError) and _ALLOCATION_FAILURE.search(str(error)) is not None)
        or is_out_of_memory(error.__cause__)
    )


def describe_error(error: BaseException) -> str | None:
    """Return the one-line message for a failure that is not a bug in Deixis, and None for any other."""
    if isinstance(error, DeixisError):
        return str(error)
    if is_out_of_memory(error):
        memory = "GPU memory" if re.search(r"\b(CUDA|CUBLAS|HIP|MPS|XPU)", str(error)) else "memory"
        return f"There is not enough {memory}. Close other programs, or use a smaller input, model or batch size."
    if isinstance(error, RecursionError):
        return "An input is nested too deeply to be read."
    if isinstance(error, OSError) and error.errno:
        reason = os.strerror(error.errno)
        return f"{error.filename}: {reason}." if error.filename else f"{reason}."
    return None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever is raised while `path` is parsed as `kind` into one message that names the file and the cause."""
    try:
        status = path.stat()
        if path.is_file() and status.st_size == 0:
            raise ScanError(f"{path} is empty.")
    except FileNotFoundError, NotADirectoryError:
        raise ScanError(f"{path} does not exist.") from None
    except (OSError, ValueError) as error:
        raise ScanError(_describe_read_error(path, kind, error)) from error
    try:
        yield
    except DeixisError, Cancelled:
        raise
    except Exception as error:
        raise ScanError(_describe_read_error(path, kind, error)) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into one message that names the file."""
    try:
        yield
    except OSError as error:
        raise DeixisError(f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}.") from error
    except DeixisError:
        raise
    except Exception as error:
        if not (match := re.search(r"\(os error (\d+)\)", str(error))):  # Rust libraries, such as safetensors.
            raise
        raise DeixisError(f"Cannot write {path}: {os.strerror(int(match[1]))}.") from error


def _describe_read_error(path: Path, kind: str, error: Exception) -> str:
    if is_out_of_memory(error):
        return f"There is not enough memory to read {path}."
    if isinstance(error, RecursionError):
        return f"{path} is nested too deeply to be {kind}."
    if isinstance(error, BlockingIOError) or _LOCK_CONFLICT.search(str(error)):
        return f"{path} is locked by another program. Close it there, and try again."
    if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:  # EINVAL: a seek to a bad offset.
        reason = os.strerror(error.errno).lower()
        if error.filename and str(error.filename) != str(path):
            return f"{path} cannot be read: {reason} ({error.filename})."
        return f"{path} cannot be read: {reason}."
    if isinstance(error, UnicodeDecodeError):
        return f"{path} is not {kind}: byte 0x{error.object[error.start]:02x} is not valid {error.encoding.upper()}."
    if _LIMIT_EXCEEDED.search(str(error)):
        return f"{path} exceeds a size limit ({error})."
    return f"{path} is truncated or not {kind} ({error})."
