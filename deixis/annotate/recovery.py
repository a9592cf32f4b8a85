"""A three-way merge of an open store with the file that has replaced it, as a sync tool does."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from deixis.annotate import records
from deixis.annotate.records import CONFLICT, OBJECT, RELATIONS, REVIEW, TEXT, Key, Option


class Change(NamedTuple):
    """One step's change of one record."""

    who: str
    time: str
    undone: bool
    before: bytes | None
    after: bytes | None


def read_records(connection: sqlite3.Connection) -> dict[Key, bytes]:
    return {(kind, name): value for kind, name, value in connection.execute("SELECT * FROM records")}


def read_changes(connection: sqlite3.Connection, key: Key) -> list[Change]:
    """Return every change of `key`, undone or not, oldest first."""
    query = """SELECT who, time, undone, before, after FROM changes JOIN steps USING (step)
        WHERE kind = ? AND key = ? ORDER BY step"""
    return [Change(*row) for row in connection.execute(query, key)]


def find_lost_edits(
    local_records: Mapping[Key, bytes],
    get_local_changes: Callable[[Key], Sequence[Change]],
    replacement: sqlite3.Connection,
) -> dict[Key, tuple[bytes | None, bytes | None]]:
    """Return the (old, new) values that give `replacement` the local edits. A record changed in both is a conflict."""
    remote_records = read_records(replacement)
    merged: dict[Key, bytes | None] = dict(remote_records)
    conflicts: list[tuple[Key, list[Option]]] = []
    for key in sorted(local_records.keys() | remote_records.keys()):
        local_value = local_records.get(key)
        remote_value = remote_records.get(key)
        if local_value == remote_value:
            continue
        local_changes = get_local_changes(key)
        remote_changes = read_changes(replacement, key)
        is_remote_known = _contains_value(local_changes, remote_value)
        is_local_known = _contains_value(remote_changes, local_value)
        if is_remote_known and (not is_local_known or _has_new_change(local_changes, remote_changes)):
            merged[key] = local_value
        elif not is_local_known and key[0] in (TEXT, REVIEW, OBJECT, RELATIONS):
            local_option = Option(local_changes[-1].who if local_changes else "the replaced file", local_value)
            remote_option = Option(remote_changes[-1].who if remote_changes else "the new file", remote_value)
            conflicts.append((key, [local_option, remote_option]))
        elif not is_local_known and key[0] == CONFLICT:
            conflicts.append((records.contested(key), records.options(local_records[key])))
    for key, options in conflicts:
        merged |= records.conflict(merged, key, options)
    return {key: (remote_records.get(key), value) for key, value in merged.items() if value != remote_records.get(key)}


def _contains_value(changes: Sequence[Change], value: bytes | None) -> bool:
    """Return whether the record has had `value`. Every record was once absent."""
    return value is None or any(value in (change.before, change.after) for change in changes)


def _has_new_change(changes: Sequence[Change], other_changes: Sequence[Change]) -> bool:
    """Return whether `changes` has a step, or an undo of one, that `other_changes` lacks."""
    other_undone = {(change.time, change.after): change.undone for change in other_changes}
    return any(change.undone > other_undone.get((change.time, change.after), -1) for change in changes)
