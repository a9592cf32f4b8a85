"""Which row of a source file each `text` and `review` record belongs to."""

from collections.abc import Iterable
from contextlib import suppress

from deixis.annotate import records
from deixis.annotate.database import BATCH_TIMEOUT, StoreError
from deixis.annotate.importing import family, format_id
from deixis.annotate.index import Index
from deixis.annotate.migration import infer_subjects
from deixis.annotate.records import SUBJECT, TEXT, Key
from deixis.annotate.sites import Sites
from deixis.annotate.store import Store
from deixis.annotate.subjects import (
    Subject,
    compute_fingerprint,
    find_subject,
    is_positional,
    make_subject,
    parse_name,
)
from deixis.engine.scene.description import Description


class Bindings:
    """A one-to-one map between record names and rows. Rows past the source's end are added descriptions.

    A record belongs to a row that has its subject's content; among equal rows, to the one that has its id.
    """

    def __init__(self, index: Index, store: Store, sites: Sites) -> None:
        self._sites = sites
        self._index = index
        self._store = store
        self.rows: dict[str, int] = {}
        """By record name."""
        self.names: dict[int, str] = {}
        """By row."""
        self.added_rows: dict[str, int] = {}
        """By id, which is also the record name."""
        self.subjects: dict[str, Subject] = {}
        """By record name, whether or not it has a row."""
        self.displaced: dict[str, int] = {}
        """For each name without a row, the row that has its id and other content."""
        self._unsaved: dict[Key, bytes] = {}

    def get_name(self, row: int, source: Description | None = None) -> str:
        """Return the name of the row's records, whether or not it has any yet. `source` saves reading the row."""
        return self.names.get(row) or make_subject(source or self._index[row], int(self._index.fingerprints[row])).name

    def count_orphans(self) -> int:
        """Count the annotated texts that a source without ids lacks, in the scenes that it has.

        Such a source cannot tell an edited row from a removed one, so these are not `displaced`.
        """
        prefixes = {format_id(self._index.family, scene) for scene in self._index.values["scene"]}
        return sum(
            is_positional(subject.id) and subject.id.partition("|")[0] in prefixes
            for name, subject in self.subjects.items()
            if name not in self.rows and self._store.has_annotation(name)
        )

    def bind(self, names: Iterable[str]) -> None:
        """Find rows for those of `names` that have none. The order is deterministic."""
        unbound = [name for name in sorted(set(names)) if name not in self.rows]
        if not unbound:
            return
        subjects = {name: subject for name in unbound if (subject := parse_name(name))}
        self.subjects |= subjects
        bare_ids = [name for name in unbound if name not in subjects]
        added = {name: edit for name in bare_ids if (edit := self._get_addition(name))}
        for name, row in self._index.numbers(added).items():  # The source is an export that includes it.
            self._assign(name, row)
        for name, edit in added.items():
            if name not in self.rows and self._is_added_to_source(name, edit):
                self.added_rows[name] = len(self._index) + len(self.added_rows)
                self._assign(name, self.added_rows[name])
        self._load_legacy_subjects([name for name in bare_ids if name not in added])
        self._bind_subjects({name: self.subjects[name] for name in unbound if name in self.subjects})

    def save_subjects(self) -> None:
        """Finish the migration of the version 1 records, in one transaction."""
        if self._unsaved:
            self._store.insert_untracked(self._unsaved)
            self._unsaved = {}

    def _load_legacy_subjects(self, names: list[str]) -> None:
        legacy_ids = []
        for name in names:
            if (SUBJECT, name) not in self._store.records:
                legacy_ids.append(name)
            elif subject := find_subject(self._store.records, name):
                self.subjects[name] = subject
        if not legacy_ids:
            return
        migration = infer_subjects(self._store, legacy_ids, self._index, self._sites)
        self.subjects |= migration.subjects
        self._unsaved |= {(SUBJECT, name): subject.name.encode() for name, subject in migration.subjects.items()}
        if migration.is_certain:
            with suppress(StoreError):  # A store that cannot be written is migrated in memory, each time it is opened.
                self.save_subjects()

    def _bind_subjects(self, subjects: dict[str, Subject]) -> None:
        rows_by_id = self._index.numbers(subject.id for subject in subjects.values())
        moved = {}
        for name, subject in subjects.items():
            row = rows_by_id.get(subject.id)
            if (
                row is not None
                and row not in self.names
                and self._has_version(name, int(self._index.fingerprints[row]))
            ):
                self._assign(name, row)
            elif family(subject.id) == self._index.family:
                moved[name] = subject
        if not moved:
            return
        fingerprints = {name: [subject.fingerprint] for name, subject in moved.items()}
        for name in moved:
            value = self._store.records.get((TEXT, name))
            # An export in a benchmark's format has the edited text, under an id that may differ.
            if value and self._index.family and (description := records.edited(value).now):
                fingerprints[name].append(compute_fingerprint(description))
        matches = self._index.find_rows(value for values in fingerprints.values() for value in values)
        for name, subject in moved.items():
            rows = (row for value in fingerprints[name] for row in matches.get(value, ()) if row not in self.names)
            if (row := next(rows, None)) is not None:
                self._assign(name, row)
            elif subject.id in rows_by_id and not is_positional(subject.id):
                self.displaced[name] = rows_by_id[subject.id]

    def _has_version(self, name: str, fingerprint: int) -> bool:
        """Return whether the description has ever had this content. An exported batch holds edited versions."""
        if self.subjects[name].fingerprint == fingerprint:
            return True
        edits = (records.edited(value) for _, value in self._store.history((TEXT, name), BATCH_TIMEOUT) if value)
        return any(edit.now and compute_fingerprint(edit.now) == fingerprint for edit in edits)

    def _get_addition(self, name: str) -> records.Edited | None:
        value = self._store.records.get((TEXT, name))
        return edit if value and (edit := records.edited(value)).original is None else None

    def _is_added_to_source(self, name: str, edit: records.Edited) -> bool:
        """A benchmark's files share a store, but a text added to its validation file is not for training."""
        if family(name) != self._index.family:
            return False
        if not (edit.now and edit.source and self._index.family and self._index.source):
            return True
        return edit.source == self._index.source.name or edit.now.scene in self._index.values["scene"]

    def _assign(self, name: str, row: int) -> None:
        self.rows[name] = row
        self.names[row] = name
        self.displaced.pop(name, None)
