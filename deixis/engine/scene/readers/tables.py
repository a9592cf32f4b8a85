"""Small text tables: poses, camera matrices and lists of images."""

import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from deixis.engine.errors import ScanError, reading

MAX_TEXT_BYTES = 256 * 2**20
MAX_LINE = 16 * 2**20
COMMA_ADVICE = "Write decimals with a point, and no commas in a number."
_FIELD = re.compile(r"""[^\s,;"'\[\]]+""")
_DECIMAL_COMMA = re.compile(r"""(?<![^\s;"'\[])([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)(?![^\s;"'\]])""")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]
"""A line's number and its fields."""


def read_text(path: Path) -> str:
    """A UTF-8 file's text."""
    with reading(path, "UTF-8 text"):
        if path.is_file() and path.stat().st_size > MAX_TEXT_BYTES:
            raise ScanError(f"{path} is larger than {MAX_TEXT_BYTES // 2**20} MB, the limit for a text file.")
        return path.read_text(encoding="utf-8-sig")


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank."""
    return [line for line in map(str.strip, read_text(path).split("\n")) if line]


def stream_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The same with their numbers, a line at a time, from a file of any length. A `.gz` file is unpacked."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, "UTF-8 text"), opener(path, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise ScanError(f"{path}, line {number}: a line may take {MAX_LINE // 2**20} MB at most.")
            if not line.isspace():
                yield number, line


def read_rows(path: Path) -> list[Row]:
    """The lines from the first that starts with a number. Comments, blank lines and titles are passed over."""
    text = "\n".join(line.partition("#")[0] for line in read_text(path).splitlines())
    lines = replace_decimal_commas(path, text).split("\n")
    rows = [(number, fields) for number, fields in enumerate(map(_FIELD.findall, lines), 1) if fields]
    top = next((at for at, (_, fields) in enumerate(rows) if is_number(fields[0])), None)
    if top is None:
        raise ScanError(f"{path} holds no numbers.")
    above = rows[top - 1][1] if top else []
    # A row like the next but for a bad first cell is no title. To pass over it would lose a pose unnoticed.
    spoilt = len(above) == len(rows[top][1]) > 3 and all(map(is_number, above[1:]))
    return rows[top - spoilt :]


def replace_decimal_commas(path: Path, text: str) -> str:
    """Return `text`, which is from `path`, with decimal points. Refuse it if each comma could separate thousands."""
    if "," not in text or not (matches := list(_DECIMAL_COMMA.finditer(text))):
        return text
    if all(_THOUSANDS.fullmatch(match[0]) for match in matches):
        line_number = text.count("\n", 0, matches[0].start()) + 1
        raise ScanError(f"{path}, line {line_number}: '{matches[0][0]}' is ambiguous. {COMMA_ADVICE}")
    return _DECIMAL_COMMA.sub(r"\1.\2", text)


def explain_count(count: int, expected_count: int) -> str:
    """Return the likely cause of a wrong count of numbers."""
    return "Is the file truncated?" if count < expected_count else COMMA_ADVICE


def to_numbers(path: Path, row: Row, count: int | None = None) -> list[float]:
    """A row's fields as numbers, checked to be `count` of them."""
    line, fields = row
    if bad := next((field for field in fields if not is_number(field)), None):
        raise ScanError(f"{path}, line {line}: '{bad[:40]}' is not a number.")
    if count is not None and len(fields) != count:
        cause = explain_count(len(fields), count)
        raise ScanError(f"{path}, line {line}: {len(fields)} numbers where {count} were expected. {cause}")
    return [float(field) for field in fields]


def read_numbers(path: Path, width: int | None = None) -> np.ndarray:
    """A table of numbers with the given width, or else a matrix on one line or in rows of at most four."""
    rows = read_rows(path)
    width = width or (len(rows[0][1]) if len(rows) == 1 else min(len(rows[0][1]), 4))
    return np.array([to_numbers(path, row, width) for row in rows])


def read_json[T](path: Path, kind: type[T]) -> T:
    """Python's own parser reads it, as Python wrote most such files, with `NaN` and `Infinity`."""
    with reading(path, "JSON of the right form"):
        return msgspec.convert(json.loads(read_text(path)), kind, strict=False)


def nearest(times: np.ndarray, wanted: np.ndarray, gap: float) -> list[int | None]:
    """For each wanted time, the position of the nearest of `times`, if one is within `gap`."""
    if not len(times):
        return [None] * len(wanted)
    order = np.argsort(times, kind="stable")
    around = order[(np.searchsorted(times[order], wanted)[:, None] - [1, 0]).clip(0, len(times) - 1)]
    best = around[np.arange(len(wanted)), np.abs(times[around] - wanted[:, None]).argmin(axis=1)]
    return [int(at) if close else None for at, close in zip(best, np.abs(times[best] - wanted) < gap, strict=True)]


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
