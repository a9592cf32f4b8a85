"""A file of descriptions, copied into the cache so that a million can be opened and searched at once."""

import itertools
import re
import sqlite3
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from deixis.annotate.database import explained
from deixis.annotate.importing import family, read_texts
from deixis.annotate.subjects import compute_fingerprint
from deixis.engine import cache
from deixis.engine.errors import ScanError, reading
from deixis.engine.evaluation.benchmarks import list_source_files
from deixis.engine.evaluation.splits import normalize_split
from deixis.engine.progress import Progress, Report
from deixis.engine.scene.description import Description

COLUMNS = ("scene", "task", "split")
_REVISION = 2
_BATCH_SIZE = 1000
_decode = msgspec.json.Decoder(Description).decode


def words_of(text: str) -> list[str]:
    """As the full-text index sees them."""
    return re.findall(r"[^\W_]+", text.lower())


def column_of(description: Description, name: str) -> str:
    if name == "split":
        return normalize_split(description.split) or ""
    return description.purpose if name == "task" else description.scene


class Index:
    """Descriptions are numbered from zero, in the file's order."""

    def __init__(self, source: Path | None, dataset_directory: Path, report: Report) -> None:
        self.source = source
        with reading(source or Path(), "a file of annotations"):
            source_files = list_source_files(source, dataset_directory) if source else []
            self.path = cache.entry("texts", _REVISION, *map(_identify_file, source_files))
        try:
            self._open()
        except sqlite3.Error, ValueError:  # It is not there yet, or is damaged.
            if self.path.exists():
                cache.emit_damage_note()
            with (
                cache.writing(self.path, named=True) as temporary,
                explained("write", self.path),
                closing(sqlite3.connect(temporary)) as new,
            ):
                _fill(new, source, dataset_directory, report)
            self._open()
        self.family = family(self[0].id) if len(self) else ""

    def __len__(self) -> int:
        return len(self.codes["scene"])

    def __getitem__(self, number: int) -> Description:
        return _decode(self._database.execute("SELECT body FROM texts WHERE number = ?", (int(number),)).fetchone()[0])

    def get_descriptions(self, rows: Iterable[int]) -> Iterator[Description]:
        return map(_decode, self.get_encoded_descriptions(rows))

    def get_encoded_descriptions(self, rows: Iterable[int]) -> Iterator[bytes]:
        """Yield the JSON of each of `rows`, in their order, with one query for each batch."""
        query = "SELECT number, body FROM texts WHERE number IN (SELECT value FROM json_each(?))"
        for batch in itertools.batched(rows, _BATCH_SIZE, strict=False):
            bodies = dict(self._database.execute(query, (msgspec.json.encode(batch).decode(),)))
            yield from map(bodies.__getitem__, batch)

    def find_rows(self, fingerprints: Iterable[int]) -> dict[int, list[int]]:
        """Return the rows that have each of `fingerprints`, in order. One without rows is left out."""
        rows_by_fingerprint: dict[int, list[int]] = {}
        for row in np.flatnonzero(np.isin(self.fingerprints, np.fromiter(fingerprints, np.uint64))).tolist():
            rows_by_fingerprint.setdefault(int(self.fingerprints[row]), []).append(row)
        return rows_by_fingerprint

    def numbers(self, names: Iterable[str]) -> dict[str, int]:
        query = "SELECT id, number FROM texts WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self._database.execute(query, (msgspec.json.encode(list(names)).decode(),)))

    def where(self, column: str, value: str) -> np.ndarray:
        return self.codes[column] == (self.values[column].index(value) if value in self.values[column] else -1)

    def search(self, words: list[str]) -> np.ndarray:
        """The numbers of those that have a word starting with each of these."""
        query = " ".join(f'"{word}"*' for word in words)
        (found,) = self._database.execute(
            "SELECT group_concat(rowid) FROM words WHERE words MATCH ?", (query,)
        ).fetchone()
        return np.fromstring(found or "", np.int64, sep=",")

    def _open(self) -> None:
        self._database = sqlite3.connect(f"{self.path.as_uri()}?immutable=1&mode=ro", uri=True, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        rows = self._database.execute("SELECT * FROM columns").fetchall()
        self.values: dict[str, list[str]] = {name: msgspec.json.decode(values) for name, values, _ in rows}
        self.codes = {name: np.frombuffer(codes, np.int32) for name, _, codes in rows}
        (fingerprints,) = self._database.execute("SELECT * FROM fingerprints").fetchone()
        self.fingerprints = np.frombuffer(fingerprints, np.uint64)
        """By row."""
        cache.mark_used(self.path)


def _identify_file(path: Path) -> tuple[object, ...]:
    """The change time tells a file from a sorted copy of it that has the same size and modification time."""
    status = path.stat()
    return path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _fill(database: sqlite3.Connection, source: Path | None, dataset_directory: Path, report: Report) -> None:
    values: dict[str, dict[str, int]] = {name: {} for name in COLUMNS}
    codes, last = defaultdict(list), [""]
    fingerprints = array("Q")

    def rows() -> Iterator[tuple[int, str, bytes, str]]:
        for number, one in enumerate(read_texts(source, dataset_directory) if source else ()):
            if number % 5000 == 0:
                report(Progress("Indexing descriptions", number))
            for name, known in values.items():
                codes[name].append(known.setdefault(column_of(one, name), len(known)))
            fingerprints.append(compute_fingerprint(one))
            last[0] = str(one.id)
            yield number, last[0], msgspec.json.encode(one), one.text

    database.executescript(
        """PRAGMA journal_mode = OFF; PRAGMA cache_size = -60000;
        CREATE TABLE texts (number INTEGER PRIMARY KEY, id TEXT UNIQUE, body BLOB, text TEXT);
        CREATE TABLE columns (name TEXT, known BLOB, codes BLOB);
        CREATE TABLE fingerprints (packed BLOB);
        CREATE VIRTUAL TABLE words USING fts5(
            text, content='', detail=none, tokenize='unicode61 remove_diacritics 0')"""
    )
    try:
        database.executemany("INSERT INTO texts VALUES (?, ?, ?, ?)", rows())
    except sqlite3.IntegrityError:
        raise ScanError(f"{source} has more than one description with the id {last[0]}.") from None
    database.execute("INSERT INTO words (rowid, text) SELECT number, text FROM texts")
    for name, known in values.items():
        row = name, msgspec.json.encode(list(known)), np.array(codes[name], np.int32).tobytes()
        database.execute("INSERT INTO columns VALUES (?, ?, ?)", row)
    database.execute("INSERT INTO fingerprints VALUES (?)", (fingerprints.tobytes(),))
    database.commit()
