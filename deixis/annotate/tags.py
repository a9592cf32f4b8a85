"""Tags and notes on a benchmark's cases, in the data set's `annotations.sqlite`. They change no score."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from deixis.annotate.database import INTERACTIVE_TIMEOUT, connect, explained, transaction, upgrade_version
from deixis.annotate.location import get_default_store_path, resolve_store_path
from deixis.annotate.subjects import Subject, make_subject, parse_name
from deixis.engine.evaluation.case import Case
from deixis.engine.scene.description import Description

TAGS = ("ambiguous", "wrong label")


class Tag(NamedTuple):
    tag: str = ""
    note: str = ""


class Tags:
    """The file is made when the first tag is. Each change is committed at once, and touches only what it changes.

    A tag follows its case's content. One of version 1 has only the case's id, until it is next changed.
    """

    def __init__(self, dataset: Path) -> None:
        self._default_path = get_default_store_path(dataset)
        path = resolve_store_path(self._default_path)
        self._tags: dict[tuple[str, str], Tag] = {}
        """By benchmark and name."""
        self._names: dict[tuple[str, int], dict[str, str]] = {}
        """By benchmark and fingerprint, then by case id."""
        with explained("read", path), closing(connect(path, write=False)) as database:
            for benchmark, name, tag, note in database.execute("SELECT benchmark, id, tag, note FROM tags"):
                self._add_tag(benchmark, name, Tag(tag, note))

    def get_tag(self, case: Case) -> Tag:
        return self._tags.get((case.benchmark, self._find_name(case)), Tag()) if self._tags else Tag()

    def set_tag(self, case: Case, *, tag: str | None = None, note: str | None = None) -> None:
        old_name = self._find_name(case)
        name = old_name if parse_name(old_name) else _make_case_subject(case).name
        path = resolve_store_path(self._default_path)
        with (
            explained("write", path),
            closing(connect(path, write=True, timeout=INTERACTIVE_TIMEOUT)) as database,
            transaction(database),
        ):
            # A file that a sync tool has replaced may lack the tags that were seen.
            known_rows = [(*key, *known_tag) for key, known_tag in self._tags.items()]
            database.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?, ?, ?)", known_rows)
            condition = "WHERE benchmark = ? AND id = ?"
            database.execute(f"UPDATE OR IGNORE tags SET id = ? {condition}", (name, case.benchmark, old_name))
            database.execute("INSERT OR IGNORE INTO tags VALUES (?, ?, '', '')", (case.benchmark, name))
            update = f"UPDATE tags SET tag = coalesce(?, tag), note = coalesce(?, note) {condition} RETURNING tag, note"
            (saved,) = database.execute(update, (tag, note, case.benchmark, name)).fetchall()
            upgrade_version(database)
        self._tags.pop((case.benchmark, old_name), None)
        self._add_tag(case.benchmark, name, Tag(*saved))

    def _add_tag(self, benchmark: str, name: str, tag: Tag) -> None:
        self._tags[benchmark, name] = tag
        if subject := parse_name(name):
            self._names.setdefault((benchmark, subject.fingerprint), {})[subject.id] = name

    def _find_name(self, case: Case) -> str:
        """Return the name of the tag on this content, preferring one with this id; else the version 1 name."""
        names = self._names.get((case.benchmark, _make_case_subject(case).fingerprint), {})
        return names.get(case.id) or next(iter(names.values()), case.id)


def _make_case_subject(case: Case) -> Subject:
    return make_subject(Description(case.id, case.scene, "object", case.text, case.targets, ()))
