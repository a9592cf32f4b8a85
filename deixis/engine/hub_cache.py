"""Finding and verifying models in the Hugging Face cache, which other programs share. No network and no torch."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from deixis.engine import cache
from deixis.engine.errors import DeixisError
from deixis.engine.files import write_file
from deixis.engine.progress import Progress, Report

_VERIFIED_DIRECTORY = ".deixis-verified"
_LARGE_FILE_BYTES = 10**7


def list_snapshots(name: str) -> list[Path]:
    """Return the directories of the cached revisions of the model `name`: its main branch first, then the newest."""
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    main_revision = ""
    with suppress(OSError, ValueError):
        main_revision = (repository / "refs" / "main").read_text()
    snapshots = repository.glob("snapshots/*/")
    return sorted(snapshots, key=lambda path: (path.name != main_revision, -path.stat().st_mtime_ns))


def compute_fingerprint(snapshot: Path, file_names: Iterable[str]) -> str:
    """Return a digest of the files' blob ids, which is the same in every revision that has the same content."""
    return cache.digest([_get_blob_id(snapshot / file_name) for file_name in file_names])[:16]


def is_intact(path: Path, progress: Report) -> bool:
    """Return whether a snapshot's file exists and is undamaged. It is read only if it changed since the last check."""
    try:
        status = path.stat()
    except OSError:
        return False
    marker_name = cache.digest(path.parent.name, path.name, status.st_size, status.st_mtime_ns)
    marker_path = path.parents[2] / _VERIFIED_DIRECTORY / marker_name
    # In a read-only cache the result could not be recorded, and every command would read all the weights.
    if marker_path.exists() or not os.access(path.parents[2], os.W_OK):
        return True
    if status.st_size > _LARGE_FILE_BYTES:
        progress(Progress(f"Verifying {path.parents[2].name.rpartition('--')[2]}"))
    if not _has_valid_content(path):
        return False
    with suppress(OSError, DeixisError):
        marker_path.parent.mkdir(exist_ok=True)
        write_file(marker_path, b"", overwrite=True)
    return True


def _get_blob_id(path: Path) -> str:
    """Return the hub's checksum of a file, which names its blob. Without symbolic links it is unknown, and empty."""
    return path.readlink().name if path.is_symlink() else ""


def _has_valid_content(path: Path) -> bool:
    if path.suffix == ".json":  # Users edit a cached config.json, and that must not be undone.
        try:
            msgspec.json.decode(path.read_bytes(), type=msgspec.Raw)
        except ValueError, RecursionError:
            return path.stat().st_size > 0 and _matches_blob_id(path)
        return True
    return _matches_blob_id(path)


def _matches_blob_id(path: Path) -> bool:
    blob_id = _get_blob_id(path)
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", blob_id):
        return True
    # Git hashes a header with the content; Git LFS hashes the content alone.
    hasher = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if len(blob_id) == 40 else hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest() == blob_id
