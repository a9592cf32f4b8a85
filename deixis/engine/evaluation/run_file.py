"""Creating, resuming and appending to the file of an `eval` run. The caller holds the file's output lock."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from deixis.engine import cache
from deixis.engine.errors import DeixisError, writing
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.run import Header, Line, Run, find_incomplete_line, read_run
from deixis.engine.files import append_to_file, write_file

_SETTINGS = ("cases", "model", "objects", "sampling", "weights")


def hash_cases(cases: Sequence[Case]) -> str:
    """Return `Header.cases`. It omits `Case.split`, which the first released runs did not hash."""
    return cache.digest(msgspec.json.encode([msgspec.structs.replace(case, split=None) for case in cases]))


def read_header(path: Path) -> Header | None:
    """Return the header of `path`, or None if it does not exist or is empty. Raises if it is not an `eval` run."""
    with writing(path):
        if not path.exists() or not path.stat().st_size:
            return None
        with path.open("rb") as file:
            first_line = file.readline(2**20)
    try:
        header = msgspec.json.decode(first_line.decode("utf-8-sig"), type=Line).run
    except ValueError, RecursionError:
        header = None
    if header is None:
        raise DeixisError(f"{path} exists, and is not a run that eval began. Choose another name.")
    return header


def open_run(path: Path, header: Header) -> Run:
    """Create the run, or return what it holds if it has the settings of `header`. Another file is never modified."""
    stored_header = read_header(path)
    if stored_header is None:
        write_file(path, _encode_lines([Line(run=header)]), overwrite=path.exists())
        return Run(path, header)
    differences = [name for name in _SETTINGS if getattr(stored_header, name) != getattr(header, name)]
    # Older runs also list weights that no scene could use.
    if differences and not (differences == ["weights"] and all(map(stored_header.lists_weights, header.weights))):
        raise DeixisError(f"{path} was begun with other settings ({', '.join(differences)}). Choose another name.")
    incomplete_offset = find_incomplete_line(path)
    with writing(path):
        if incomplete_offset is not None:
            os.truncate(path, incomplete_offset)
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            is_terminated = file.read() == b"\n"
    if not is_terminated:
        append_to_file(path, b"\n")
    return read_run(path)


def append_lines(path: Path, lines: Sequence[Line]) -> None:
    append_to_file(path, _encode_lines(lines))


def _encode_lines(lines: Sequence[Line]) -> bytes:
    return msgspec.json.Encoder().encode_lines(lines)
