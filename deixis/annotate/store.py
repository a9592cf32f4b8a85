"""Records that are saved as they change, with a history that undoes."""

import getpass
import os
import sqlite3
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from deixis.annotate.database import (
    BATCH_TIMEOUT,
    INTERACTIVE_TIMEOUT,
    StoreError,
    StoreLockedError,
    connect,
    explained,
    transaction,
    upgrade_version,
)
from deixis.annotate.records import REVIEW, TEXT, Key
from deixis.annotate.recovery import Change, find_lost_edits, read_changes, read_records
from deixis.engine.files import write_atomically
from deixis.engine.notes import emit_note

Changes = Mapping[Key, bytes | None]
"""None removes a record."""
_Replacements = Mapping[Key, tuple[bytes | None, bytes | None]]
"""The old and the new value of each record."""

_COALESCE_SECONDS = 2.0
"""Typing or nudging with no longer a pause is one step."""


class Step(NamedTuple):
    who: str
    time: str
    what: str
    focus: str
    """The description that was being worked on."""


type History = list[tuple[Step, bytes | None]]
"""Each step that changed a record, with the value that it left, oldest first."""


class Overtaken(StoreError):
    """Another window has changed some of the same records."""


class _FileStatus(NamedTuple):
    inode: int = 0
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0


def user() -> str:
    return os.environ.get("DEIXIS_USER") or getpass.getuser()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Store:
    """If another program replaces or deletes the file, the next refresh or write restores the edits that it lacks."""

    def __init__(self, path: Path, who: str = "") -> None:
        self.path = path
        self.who = who
        self.records: dict[Key, bytes] = {}
        """As they were last seen. No change is saved over one that has not been seen."""
        self._last_write: tuple[object, int, float] = None, 0, 0.0
        """The (what, focus), step id and monotonic time of the last `apply`."""
        self._session_changes: dict[Key, list[Change]] = defaultdict(list)
        """This object's own writes, which outlive a file that is overwritten in place."""
        self._latest_step: tuple[int, str] | None = None
        """The id and time of the newest step seen. Another step under that id means another file."""
        self._was_locked = False
        self._status = _FileStatus()
        """Of the file, when it was opened or last written."""
        self._data_version: int | None = None
        self._close_connection: Callable[[], object] = lambda: None
        with explained("read", path):
            self._set_connection(self._read_status(), connect(path, write=False))
            self._reload()

    def refresh(self) -> set[Key]:
        """Load what other processes have saved, and return the changed keys. A locked file is skipped at once."""
        with suppress(StoreLockedError), explained("read", self.path):
            self._reconnect(write=False, timeout=0)
            return self._reload()
        return set()

    def apply(
        self,
        what: str,
        changes: Changes,
        focus: str = "",
        *,
        continuing: bool = False,
        timeout: float = INTERACTIVE_TIMEOUT,
    ) -> set[Key]:
        """Save one step. If `continuing`, it joins a recent last step that has the same `what` and `focus`."""
        pairs = {key: (self.records.get(key), value) for key, value in changes.items()}
        pairs = {key: (old, new) for key, (old, new) in pairs.items() if old != new}
        if not pairs:
            return set()
        with self._write(timeout) as connection:
            last_action, step_id, last_time = self._last_write
            if not (
                continuing
                and last_action == (what, focus)
                and time.monotonic() - last_time < _COALESCE_SECONDS
                and self._find_step(undone=False) == step_id
            ):
                step_id = self._insert_step(connection, what, focus)
            self._record_changes(connection, step_id, pairs)
            (step_time,) = connection.execute("SELECT time FROM steps WHERE step = ?", (step_id,)).fetchone()
        self._last_write = (what, focus), step_id, time.monotonic()
        self._latest_step = max(self._latest_step or (0, ""), (step_id, step_time))
        return self._update_records(pairs, step_time, undone=False)

    def has_annotation(self, name: str) -> bool:
        """Return whether there is a `text` or `review` record of this name."""
        return (TEXT, name) in self.records or (REVIEW, name) in self.records

    def insert_untracked(self, values: Mapping[Key, bytes]) -> None:
        """Add the records that the file lacks, all or none, outside the history. The next refresh loads them."""
        with self._write(INTERACTIVE_TIMEOUT) as connection:
            rows = [(*key, value) for key, value in values.items()]
            connection.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", rows)
        self._data_version = None

    def travel(self, *, forward: bool) -> tuple[Step, set[Key]] | None:
        """Undo this person's last step, or redo the last that they undid. None if there is none."""
        if not (self._is_on_disk or self.path.exists()):
            return None
        with self._write(INTERACTIVE_TIMEOUT) as connection:
            if (step_id := self._find_step(undone=forward)) is None:
                return None
            rows = connection.execute("SELECT kind, key, before, after FROM changes WHERE step = ?", (step_id,))
            pairs = {(kind, name): (old, new) if forward else (new, old) for kind, name, old, new in rows}
            _replace_records(connection, pairs)
            update = "UPDATE steps SET undone = ? WHERE step = ? RETURNING who, time, what, focus"
            step = Step(*connection.execute(update, (not forward, step_id)).fetchall()[0])
        self._last_write = None, 0, 0.0
        return step, self._update_records(pairs, step.time, undone=not forward)

    def history(self, key: Key, timeout: float = INTERACTIVE_TIMEOUT) -> History:
        return self._query_histories("kind = ? AND key = ?", key, timeout).get(key, [])

    def read_histories(self) -> dict[Key, History]:
        return self._query_histories("true", (), BATCH_TIMEOUT)

    def move(self, path: Path) -> None:
        """Continue in the new file `path`, which gets every edit of this store and of a file that has replaced it."""
        with write_atomically(path, overwrite=False, named=True) as temporary_path, explained("save to", path):
            temporary_path.write_bytes(self._serialize())
            with closing(connect(temporary_path, write=True)) as connection:
                self._restore_edits(connection, is_old_file_readable=self._read_status().inode != self._status.inode)
        self.path = path
        self._latest_step = None
        self._was_locked = False
        with explained("save to", path):
            self._set_connection(self._read_status(), connect(path, write=True))

    def _serialize(self) -> bytes:
        """Return the newest readable database: the file at `path`, else the open one, else an empty one."""
        with suppress(StoreError, sqlite3.Error, OSError):
            if self._read_status().size:
                with closing(connect(self.path, write=False, timeout=INTERACTIVE_TIMEOUT)) as connection:
                    return connection.serialize()
        with suppress(sqlite3.Error):
            self._set_timeout(0)
            read_records(self._connection)
            return self._connection.serialize()
        return b""

    @contextmanager
    def _write(self, timeout: float) -> Iterator[sqlite3.Connection]:
        """Yield the connection in a transaction. While the file stays locked, retries fail without waiting."""
        try:
            with explained("save to", self.path):
                self._reconnect(write=True, timeout=0 if self._was_locked else timeout)
                with transaction(self._connection):
                    yield self._connection
                if (status := self._read_status()).inode == self._status.inode:
                    self._status = status
        except StoreLockedError:
            self._was_locked = True
            raise
        self._was_locked = False

    def _reconnect(self, *, write: bool, timeout: float) -> None:
        """Reopen a file that another process has touched: SQLite's page cache does not notice every overwrite."""
        status = self._read_status()
        if status == self._status and (self._is_on_disk or not write):
            self._set_timeout(timeout)
            return
        is_renamed = self._is_on_disk and status.inode != self._status.inode
        if self._is_on_disk and not is_renamed and not status.size:
            raise StoreError(f"{self.path} has been emptied. Another program may be overwriting it.")
        connection = connect(self.path, write=write or self._is_on_disk, timeout=timeout)
        try:
            if is_renamed or self._has_diverged(connection):
                count = self._restore_edits(connection, is_old_file_readable=is_renamed)
                self._latest_step = None
                self._last_write = None, 0, 0.0
                if count:
                    emit_note(
                        f"{self.path} was replaced or deleted by another program. {count:,} records that it lacked"
                        " were restored; any that both sides had changed are conflicts."
                    )
            self._set_connection(status if status.inode else self._read_status(), connection)
        except BaseException:
            connection.close()
            raise

    def _has_diverged(self, connection: sqlite3.Connection) -> bool:
        """Return whether the file's history is not a continuation of the one last seen. Step ids are never reused."""
        if self._latest_step is None:
            return False
        query = "SELECT (SELECT seq FROM sqlite_sequence), (SELECT time FROM steps WHERE step = ?)"
        last_id, step_time = connection.execute(query, self._latest_step[:1]).fetchone()
        return (last_id or 0) < self._latest_step[0] or step_time not in (None, self._latest_step[1])

    def _restore_edits(self, connection: sqlite3.Connection, *, is_old_file_readable: bool) -> int:
        """Write the edits that `connection` lacks as one step, and return the number of records changed."""

        def get_local_changes(key: Key) -> list[Change]:
            stored_changes = read_changes(self._connection, key) if is_old_file_readable else []
            return [*stored_changes, *self._session_changes.get(key, ())]

        with transaction(connection):
            pairs = find_lost_edits(self.records, get_local_changes, connection)
            old_tags = self._connection.execute("SELECT * FROM tags").fetchall() if is_old_file_readable else []
            connection.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?, ?, ?)", old_tags)
            if pairs:
                self._record_changes(connection, self._insert_step(connection, "Restore edits", ""), pairs)
        return len(pairs)

    def _set_connection(self, status: _FileStatus, connection: sqlite3.Connection) -> None:
        is_on_disk = bool(connection.execute("PRAGMA database_list").fetchone()[2])
        self._close_connection()
        self._close_connection = weakref.finalize(self, connection.close)
        self._connection = connection
        self._is_on_disk = is_on_disk
        self._status = status
        self._data_version = None

    def _set_timeout(self, timeout: float) -> None:
        self._connection.execute(f"PRAGMA busy_timeout = {round(timeout * 1000)}")

    def _read_status(self) -> _FileStatus:
        try:
            status = self.path.stat()
        except FileNotFoundError, NotADirectoryError:
            return _FileStatus()
        return _FileStatus(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def _reload(self) -> set[Key]:
        (data_version,) = self._connection.execute("PRAGMA data_version").fetchone()
        if data_version == self._data_version:
            return set()
        latest_step = self._connection.execute("SELECT step, time FROM steps ORDER BY step DESC LIMIT 1").fetchone()
        old_records = self.records
        self.records = read_records(self._connection)
        self._latest_step = latest_step
        self._data_version = data_version
        keys = old_records.keys() | self.records.keys()
        return {key for key in keys if old_records.get(key) != self.records.get(key)}

    def _query_histories(self, condition: str, parameters: tuple[str, ...], timeout: float) -> dict[Key, History]:
        query = f"""SELECT kind, key, after, who, time, what, focus FROM changes JOIN steps USING (step)
            WHERE {condition} AND NOT undone ORDER BY step"""
        histories: dict[Key, History] = {}
        with explained("read", self.path):
            self._set_timeout(timeout)
            for kind, name, value, *step in self._connection.execute(query, parameters):
                histories.setdefault((kind, name), []).append((Step(*step), value))
        return histories

    def _find_step(self, *, undone: bool) -> int | None:
        """Return the id of this person's next step to redo if `undone`, and otherwise to undo."""
        query = f"SELECT {'min' if undone else 'max'}(step) FROM steps WHERE who = ? AND undone = ?"
        return self._connection.execute(query, (self.who, undone)).fetchone()[0]

    def _insert_step(self, connection: sqlite3.Connection, what: str, focus: str) -> int:
        """Discard this person's redo stack, and return the id of a new step. Its exact time tells it from another."""
        for table in ("changes", "steps"):
            undone_steps = "SELECT step FROM steps WHERE who = ? AND undone = 1"
            connection.execute(f"DELETE FROM {table} WHERE step IN ({undone_steps})", (self.who,))
        row = self.who, datetime.now(UTC).isoformat(timespec="microseconds"), what, focus
        return connection.execute("INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, 0)", row).lastrowid or 0

    @staticmethod
    def _record_changes(connection: sqlite3.Connection, step_id: int, pairs: _Replacements) -> None:
        _replace_records(connection, pairs)
        connection.executemany(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET after = excluded.after",
            [(step_id, *key, *values) for key, values in pairs.items()],
        )
        upgrade_version(connection)

    def _update_records(self, pairs: _Replacements, step_time: str, *, undone: bool) -> set[Key]:
        for key, (old, new) in pairs.items():
            before, after = (new, old) if undone else (old, new)
            self._session_changes[key].append(Change(self.who, step_time, undone, before, after))
            if new is None:
                self.records.pop(key, None)
            else:
                self.records[key] = new
        return set(pairs)


def _replace_records(connection: sqlite3.Connection, pairs: _Replacements) -> None:
    """Raise `Overtaken` unless every record still has its old value."""
    for key, (old, _) in pairs.items():
        row = connection.execute("SELECT value FROM records WHERE kind = ? AND key = ?", key).fetchone()
        if (row[0] if row else None) != old:
            changes = read_changes(connection, key)
            raise Overtaken(f"{changes[-1].who if changes else 'Someone'} has changed that since.")
    deleted_keys = [key for key, (_, new) in pairs.items() if new is None]
    connection.executemany("DELETE FROM records WHERE kind = ? AND key = ?", deleted_keys)
    rows = [(*key, new) for key, (_, new) in pairs.items() if new is not None]
    connection.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", rows)
