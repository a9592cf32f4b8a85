"""Readers of JSON, JSON Lines and CSV records, whose errors name the file and the line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.readers.tables import read_text, stream_lines

_MAX_TITLE_LINES = 20
_FORMULA = re.compile(r"'*\s*[=+@-](?![0-9.]+\Z)")
"""Leading apostrophes are part of the match, so that `unescape_formula` inverts `escape_formula` for any text."""


def json_lines[T](path: Path, kind: type[T]) -> Iterator[tuple[int, str, T]]:
    """Yield the number, the text and the record of each line that is not blank."""
    decode = msgspec.json.Decoder(kind, strict=False).decode
    for line_number, line in stream_lines(path):
        try:
            yield line_number, line, decode(line)
        except RecursionError as error:
            raise at_line(path, line_number, "the JSON is nested too deeply") from error
        except ValueError as error:
            raise at_line(path, line_number, error) from error


def read_csv_rows[T](path: Path, row_type: type[T], key_column: str) -> Iterator[tuple[T, dict[str, str]]]:
    """Yield each row under the header that has `key_column`, as a `row_type` and as cells by column name.

    Title lines above the header and blank rows are skipped.
    """
    lines = read_text(path).split("\n")
    header_index, delimiter = _find_header(path, lines, key_column)
    reader = csv.reader(io.StringIO("\n".join(lines[header_index:])), delimiter=delimiter)
    try:
        columns = list(map(_normalize_column, next(reader)))
        if duplicates := [column for column, count in Counter(columns).items() if column and count > 1]:
            raise ValueError(f"the header has more than one column '{duplicates[0]}'")
        for cells in reader:
            if not any(map(str.strip, cells)):
                continue
            if len(cells) != len(columns):
                raise ValueError(f"{len(cells)} fields where the header has {len(columns)}")
            fields = {column: unescape_formula(cell.strip()) for column, cell in zip(columns, cells, strict=True)}
            fields.pop("", None)  # A data frame's index, or a spreadsheet's padding.
            yield msgspec.convert(fields, row_type, strict=False), fields
    except (ValueError, csv.Error) as error:
        raise at_line(path, header_index + reader.line_num, error) from error


def _find_header(path: Path, lines: list[str], key_column: str) -> tuple[int, str]:
    """Return the index of the header line and its delimiter."""
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        delimiter = max(",;\t|", key=line.count)
        if key_column in (_normalize_column(cell.replace('"', "")) for cell in line.split(delimiter)):
            return index, delimiter
    raise ScanError(f"{path} has no column '{key_column}'.")


def _normalize_column(name: str) -> str:
    return "_".join(unescape_formula(name).lower().split())


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def json_value(path: Path) -> Any:
    with reading(path, "JSON"):
        return msgspec.json.decode(read_text(path))


def typed[T](path: Path, value: Any, kind: type[T]) -> T:
    """Convert `value`, a part of the JSON file at `path`, to the type `kind`."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ScanError(f"{path}: {error}.") from error


def at_line(path: Path, number: int, reason: object) -> ScanError:
    return ScanError(f"{path}, line {number}: {reason}.")
