"""XYZ, PTS and CSV: a point a line, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.readers.clouds.points import (
    by_name,
    check_count,
    check_size,
    cloud_scene,
    parse_unnamed_columns,
)
from deixis.engine.scene.readers.clouds.units import Units, parse_unit, parse_unit_comment
from deixis.engine.scene.readers.tables import is_number
from deixis.engine.scene.scene import Scene

_TITLES, _SAMPLED, _LINE, _BLOCK = 200, 20, 2**16, 2**22
"""The most lines above the numbers, those that show the columns, the longest line, and the characters read at once."""
_ALIASES = {
    **dict.fromkeys(("easting", "longitude", "long", "lon", "lng"), "x"),
    **dict.fromkeys(("northing", "latitude", "lat"), "y"),
    **dict.fromkeys(("elevation", "altitude", "alt"), "z"),
}
_COLOR_SAMPLE_SIZE = 2000
_LAST_COLUMN_NAMES = {"z", "b", "blue"}
"""A header that has one of these past the last column has names of several words, and does not match the columns."""
_PTS_COLUMN_COUNTS = (7, 10)
_PTS_COLOR_COLUMN = 4
"""PTS is x, y, z, intensity, red, green, blue, and perhaps a normal."""
_BRACKETED_UNIT = re.compile(r" *[(\[]([\w °-]*)[)\]]")
_COUNT = re.compile(r"(?m)^[ \t]*(\d+)[ \t,;]*$")
_BLANK = re.compile(r"(?m)^[ \t,;]*\n")
_DIGITS = re.compile(r"\s*[-+]?\d[\d\s.,'\u2019\uff0e]*")
_QUOTED_COMMA = re.compile(r'"([-+]?\d*),(\d[\deE+-]*)"')


class _Dialect(NamedTuple):
    delimiter: str | None
    columns: list[int]
    """Those that hold numbers."""

    def plain(self, text: str) -> str:
        """With decimal points, and with `nan` in empty cells."""
        text = _QUOTED_COMMA.sub(r"\1.\2", text) if '"' in text else text
        text = text if self.delimiter == "," else text.replace(",", ".")
        if (mark := self.delimiter) and any(pair in f"\n{text}\n" for pair in (2 * mark, f"\n{mark}", f"{mark}\n")):
            text = re.sub(rf"(?m)(?<![^{mark}\n])(?={mark})|(?<={mark})$", "nan", text)
        return text

    def cells(self, line: str) -> list[str]:
        return self.fields(self.plain(line.partition("#")[0].rstrip("\n")))

    def fields(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self.delimiter), []) if self.delimiter else line.split()


def read_text_cloud(path: Path) -> Scene:
    with reading(path, "a table of points in UTF-8"), path.open(encoding="utf-8-sig") as file:
        check_size(path, "a table of points")
        titles, first, dialect = _start(path, file)
        claims = [int(count) for count in _COUNT.findall("".join(titles))][-1:] if path.suffix.lower() == ".pts" else []
        for count in claims:
            check_count(path, count, 5 * count)
        parts, line = [], len(titles) + 1
        for block in _blocks(first, file):
            if claims:  # Scans may follow one another, each with its count.
                claims += map(int, _COUNT.findall(block))
            parts.append(_table(path, _COUNT.sub("", block) if claims else block, line, dialect))
            check_count(path, sum(map(len, parts)), 0)
            line += block.count("\n")
        table = np.concatenate(parts)
        del parts
        if claims and sum(claims) != len(table):
            raise ValueError(f"its header claims {sum(claims):,} points, but it holds {len(table):,}")
        headings = _parse_headings(titles, dialect)
        columns = {name: table[:, index] for index, (name, _) in enumerate(headings)}
        units = parse_unit_comment("".join(titles))
        if {"x", "y", "z"} <= columns.keys():
            column_units = dict(headings)
            units = Units(column_units["x"] or units.horizontal, column_units["z"])
            points, colors = by_name(columns)
            notes: list[str] = []
            if colors is None:
                colors, notes = _find_unlabelled_colors(table, [name for name, _ in headings])
            return cloud_scene(path, points, colors, units=units, notes=notes)
        is_pts = path.suffix.lower() == ".pts" and table.shape[1] in _PTS_COLUMN_COUNTS
        cloud, notes = parse_unnamed_columns(table, _PTS_COLOR_COLUMN if is_pts else None)
        return cloud_scene(path, *cloud, units=units, notes=notes)


def _find_unlabelled_colors(table: np.ndarray, names: list[str]) -> tuple[np.ndarray | None, list[str]]:
    """Return the colours in the columns after `names`, or else a note if columns with other names could be colours."""
    if len(names) < table.shape[1]:
        (_, colors), notes = parse_unnamed_columns(table, first_unnamed_column=len(names))
        return colors, notes
    sample = table[:: len(table) // _COLOR_SAMPLE_SIZE + 1]
    if parse_unnamed_columns(sample)[0][1] is None:
        return None, []
    other_names = ", ".join(name[:40] for name in names[:12] if name not in ("x", "y", "z"))
    return None, [f"No colour was read, as these columns are not named red, green and blue: {other_names}."]


def _start(path: Path, file: TextIO) -> tuple[list[str], str, _Dialect]:
    """The lines above the first point, the next few, and how they are written."""
    titles: list[str] = []
    while len(titles) < _TITLES and (line := file.readline(_LINE)):
        if dialect := _dialect(path, line, len(titles) + 1):
            lines = [line, *(file.readline(_LINE) for _ in range(_SAMPLED))]
            rows = [dialect.cells(one) for one in lines if re.search(r"\d", one.partition("#")[0])]
            # A column of labels is passed over, but not a column of numbers that begins with a bad cell.
            columns = [
                at
                for at in range(len(rows[0]))
                if any(is_number(row[at]) and (row[at] != "nan" or at < 3) for row in rows if at < len(row))
            ]
            return titles, "".join(lines), dialect._replace(columns=columns)
        titles.append(line)
    raise ScanError(f"{path} has no line with the three numbers of a point.")


def _dialect(path: Path, line: str, number: int) -> _Dialect | None:
    """None for a line that is not a point."""
    grouped = None
    for delimiter in (";", "\t", ",", None):
        cells = (dialect := _Dialect(delimiter, [])).cells(line)
        numbers, odd = (
            [*filter(is_number, cells)],
            [one for one in cells if _DIGITS.fullmatch(one) and not is_number(one)],
        )
        if odd and len(numbers) + len(odd) >= 3:
            grouped = odd[0]
            if delimiter != ",":  # Those commas may yet be decimal ones.
                break
        elif sum(one != "nan" for one in numbers) >= 3 and (delimiter or is_number(cells[0])):
            return dialect
    if grouped:
        raise ScanError(
            f"{path}, line {number}: '{grouped[:40]}' is not a plain number. Save it with no thousands separators."
        )
    return None


def _blocks(first: str, file: TextIO) -> Iterator[str]:
    while block := first + file.read(_BLOCK) + file.readline(_LINE):
        yield block if block.endswith("\n") else f"{block}\n"
        first = ""


def _table(path: Path, block: str, first_line: int, dialect: _Dialect) -> np.ndarray:
    def parsed(text: str) -> np.ndarray:
        if not re.search(r"(?m)^[^#\n]", text := _BLANK.sub("", text)):
            return np.zeros((0, len(dialect.columns)))
        lines = io.StringIO(dialect.plain(text))
        return np.loadtxt(lines, delimiter=dialect.delimiter, usecols=dialect.columns, quotechar='"', ndmin=2)

    try:
        return parsed(block)
    except ValueError:
        lines = block.splitlines(keepends=True)
    while len(lines) > 1:  # Halving finds the first bad line.
        try:
            parsed("".join(half := lines[: len(lines) // 2]))
            lines, first_line = lines[len(half) :], first_line + len(half)
        except ValueError:
            lines = half
    raise ScanError(
        f"{path}, line {first_line}: '{lines[0].strip()[:60]}' is not {len(dialect.columns)} numbers, "
        "as the first point is. Is the file truncated?"
    )


def _parse_headings(titles: list[str], dialect: _Dialect) -> list[tuple[str, float | None]]:
    """Return each column's name and unit, as in `X (mm)` or `x_mm`, if the last title gives them."""
    header = next((title for title in titles[::-1] if re.search(r"[^\W\d]", title)), "")
    header = _BRACKETED_UNIT.sub(lambda match: f"\0{match[1].replace(' ', '_')}", header.rstrip("\n").lstrip("/# "))
    names = []
    units = []
    headings = dialect.fields(header.lower())
    if len(headings) < 3 or not dialect.delimiter:  # The header may have other separators than the rows.
        headings = re.findall(r"[^\s,;]+", header.lower())
    for heading in headings:
        name, _, unit_name = re.split(r"[,;\t]", heading.strip())[0].strip('"').partition("\0")
        name = name.replace(" ", "_")
        stem, _, suffix = name.rpartition("_")
        if stem and parse_unit(suffix):
            name = stem
            unit_name = suffix
        names.append(name)
        units.append(parse_unit(unit_name))
    # Beside an elevation, a height is that above the ground. Beside an easting, a longitude is not x.
    for alias, axis in (*_ALIASES.items(), ("height", "z")):
        names = names if axis in names else [axis if name == alias else name for name in names]
    if not dialect.delimiter and _LAST_COLUMN_NAMES & {*names[dialect.columns[-1] + 1 :]}:
        return []
    return [(names[index], units[index]) for index in dialect.columns if index < len(names)]
