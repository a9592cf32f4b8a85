"""A data set's `annotations.sqlite`: its tables, and opening it.

It has a rollback journal and not a write-ahead log, so that a copy of the one file always has every edit.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deixis.engine.errors import DeixisError

FILE = "annotations.sqlite"
VERSION = 2
"""The tables are those of version 1, whose `text` and `review` keys are bare ids. See `migration`."""
BATCH_TIMEOUT = 10.0
"""Seconds that a command or a background thread waits for another process's lock."""
INTERACTIVE_TIMEOUT = 0.2
"""Seconds that a write from the window's thread waits."""
_TABLES = (
    "tags (benchmark TEXT, id TEXT, tag TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (benchmark, id))",
    "records (kind TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (kind, key))",
    "steps (step INTEGER PRIMARY KEY AUTOINCREMENT, who TEXT, time TEXT, what TEXT, focus TEXT, undone INTEGER)",
    "changes (step INTEGER, kind TEXT, key TEXT, before BLOB, after BLOB, PRIMARY KEY (step, kind, key))",
)
_INDEXES = ("changes_by_key ON changes (kind, key)", "steps_by_who ON steps (who, undone, step)")


class StoreError(DeixisError):
    """The annotations cannot be read or saved."""


class StoreLockedError(StoreError):
    """Another process held the file's lock until the timeout."""


@contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise StoreLockedError(f"Cannot {verb} {path}: it is locked by another program.") from error
        raise StoreError(f"Cannot {verb} {path}: {error}.") from error
    except OSError as error:
        raise StoreError(f"Cannot {verb} {path}: {error.strerror}.") from error


def connect(path: Path, *, write: bool, timeout: float = BATCH_TIMEOUT) -> sqlite3.Connection:
    """With every table. Only to `write` is the file made or added to; otherwise a copy in memory stands in."""
    absent = not (write or (path.is_file() and path.stat().st_size))
    database = sqlite3.connect(
        ":memory:" if absent else path, timeout=timeout, isolation_level=None, check_same_thread=False
    )
    try:
        if database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
            raise StoreError(f"{path} was written by a newer Deixis.")
        names = {name for (name,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")}
        if names and "tags" not in names:
            raise StoreError(f"{path} is not a file of Deixis's annotations.")
        if "changes" not in names:
            if not (write or absent):
                database.backup(copy := sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False))
                database.close()
                database = copy
            with transaction(database):
                for statement in (
                    *(f"TABLE IF NOT EXISTS {t}" for t in _TABLES),
                    *(f"INDEX IF NOT EXISTS {i}" for i in _INDEXES),
                ):
                    database.execute(f"CREATE {statement}")
                upgrade_version(database)
    except BaseException:
        database.close()
        raise
    return database


def upgrade_version(database: sqlite3.Connection) -> None:
    """Mark the file as `VERSION`, so that an older Deixis refuses it instead of ignoring the keys it cannot match."""
    database.execute(f"PRAGMA user_version = {VERSION}")


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """No other process writes meanwhile, and all of it is on the disk or none is."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield
