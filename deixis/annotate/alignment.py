"""Matching the records of annotators' stores to the descriptions of the data set that they are merged into."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from deixis.annotate import records
from deixis.annotate.collection import Collection
from deixis.annotate.importing import family, format_id
from deixis.annotate.records import CONFLICT, REVIEW, SCENE, TEXT, Edited, Key, Option
from deixis.annotate.store import History, Store
from deixis.annotate.subjects import Subject, find_subject, is_positional, make_subject, rebase_edit
from deixis.engine.errors import DeixisError, ScanError


class Version(NamedTuple):
    """One state that a description has had in the target."""

    name: str
    """Of its records in the target."""
    subject: Subject | None
    """None for a version 1 verdict whose source is not open."""
    edit: Edited | None
    """None for the source's own text, if that is not known."""

    @property
    def value(self) -> bytes | None:
        """Its `text` record."""
        return records.encode(self.edit) if self.edit and self.edit.now != self.edit.original else None


class AlignedStore:
    """A store's records and history under the target's keys, with its edits rebased on the target's versions."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.bases: dict[str, Version] = {}
        """By record name in `store`, the version that the annotator started from."""
        self._histories = store.read_histories()
        self._own_keys: dict[Key, Key] = {}
        self._edits: dict[bytes, Edited] = {}
        """By encoded value, each of which a merge reads several times."""
        keys = [records.contested(key) if key[0] == CONFLICT else key for key in (*store.records, *self._histories)]
        self.names = sorted({name for kind, name in keys if kind in (TEXT, REVIEW)})

    def list_edits(self, name: str) -> list[Edited]:
        """Return every value of the `text` record `name`, oldest first."""
        values = [value for _, value in self._histories.get((TEXT, name), ())]
        return [self._decode_edit(value) for value in (*values, self.store.records.get((TEXT, name))) if value]

    def find_subject(self, name: str) -> Subject | None:
        if subject := find_subject(self.store.records, name):
            return subject
        original = next((edit.original for edit in self.list_edits(name)), None)
        return make_subject(original) if original else None

    def list_keys(self) -> list[Key]:
        """Return the target's keys for this store's records. Call it once `bases` is complete."""
        own_keys = [*self.store.records, *self._histories, *((TEXT, name) for name in self.names)]
        self._own_keys = {self._translate_key(key): key for key in own_keys}
        return list(self._own_keys)

    def get_own_key(self, key: Key) -> Key | None:
        return self._own_keys.get(key)

    def get_value(self, key: Key) -> bytes | None:
        """For a text without an edit, return the version that the annotator saw."""
        own_key = self._own_keys.get(key)
        return self._translate_value(own_key, self.store.records.get(own_key)) if own_key else None

    def get_base_value(self, key: Key) -> bytes | None:
        own_key = self._own_keys.get(key)
        return self._translate_value(own_key, None) if own_key else None

    def get_history(self, key: Key) -> History:
        if (own_key := self._own_keys.get(key)) is None:
            return []
        return [(step, self._translate_value(own_key, value)) for step, value in self._histories.get(own_key, ())]

    def get_author(self, key: Key) -> str | None:
        """Return who last changed the record, if the history says."""
        own_key = self._own_keys.get(key)
        return self._histories[own_key][-1][0].who if own_key in self._histories else None

    def _decode_edit(self, value: bytes) -> Edited:
        if value not in self._edits:
            self._edits[value] = records.edited(value)
        return self._edits[value]

    def _translate_key(self, key: Key) -> Key:
        kind, name = key
        if kind == CONFLICT:
            return records.conflict_key(self._translate_key(records.contested(key)))
        return (kind, self.bases[name].name) if kind in (TEXT, REVIEW) and name in self.bases else key

    def _translate_value(self, key: Key, value: bytes | None) -> bytes | None:
        kind, name = key
        if kind == CONFLICT and value:
            contested_key = records.contested(key)
            options = records.options(value)
            return records.encode(
                [Option(option.who, self._translate_value(contested_key, option.value)) for option in options]
            )
        base = self.bases.get(name) if kind == TEXT else None
        if base is None or base.edit is None:
            return value
        if value is None:
            return base.value
        edit = self._decode_edit(value)
        if edit.original is None and edit.now and base.name != name:
            return records.encode(replace(edit, now=replace(edit.now, id=base.name)))
        if edit.original is None or base.edit.now is None:
            return value
        description = edit.now and rebase_edit(edit.now, edit.original, base.edit.now)
        return None if description == base.edit.original else records.encode(replace(base.edit, now=description))


def align_stores(collection: Collection, stores: Sequence[Store]) -> list[AlignedStore]:
    """Return the collection's own store and then `stores`, aligned. Raise if one is of another data set."""
    target = AlignedStore(collection.store)
    others = [AlignedStore(store) for store in stores]
    subjects = [{name: other.find_subject(name) for name in other.names} for other in others]
    all_subjects = [subject for store_subjects in subjects for subject in store_subjects.values() if subject]
    catalog = _VersionCatalog(collection, target, all_subjects)
    for other, store_subjects in zip(others, subjects, strict=True):
        other.bases = catalog.match_subjects(store_subjects)
        _check_same_dataset(collection, other, store_subjects)
    for other, store_subjects in zip(others, subjects, strict=True):
        if any(subject and name not in other.bases for name, subject in store_subjects.items()):
            other.bases = catalog.match_subjects(store_subjects)  # An earlier store may have added its subjects.
        for name, subject in store_subjects.items():
            if subject and name not in other.bases:
                other.bases[name] = catalog.add_subject(subject, other.list_edits(name))
    for other, store_subjects in zip(others, subjects, strict=True):
        _rename_additions(other, store_subjects)
        for name in other.names:
            if name not in other.bases and not other.list_edits(name) and (base := catalog.find_by_id(name)):
                other.bases[name] = base
    return [target, *others]


def _rename_additions(other: AlignedStore, subjects: Mapping[str, Subject | None]) -> None:
    """Give the descriptions that were added to a batch in another format the id prefix of the batch's source."""
    additions = [name for name, subject in subjects.items() if subject is None and other.list_edits(name)]
    if not additions:
        return
    families = {family(name): family(base.name) for name, base in other.bases.items()}
    for name in additions:
        old_family = family(name)
        if (new_family := families.get(old_family, old_family)) != old_family:
            new_name = format_id(new_family, name.removeprefix(format_id(old_family, "")))
            other.bases[name] = Version(new_name, None, Edited(None, None))


class _VersionCatalog:
    """The versions of the descriptions that the target has annotated, and of the rows that `subjects` may mean."""

    def __init__(self, collection: Collection, target: AlignedStore, subjects: Sequence[Subject]) -> None:
        self._by_fingerprint: dict[int, list[Version]] = defaultdict(list)
        self._by_id: dict[str, Version] = {}
        """The first version of each."""
        self._source_family = collection.index.family
        bindings = collection.bindings
        for name in target.names:
            edits = target.list_edits(name)
            subject = bindings.subjects.get(name) or target.find_subject(name)
            row = bindings.rows.get(name)
            original = edits[0].original if edits else None
            if row is not None and (original or not edits):
                source = collection.original(row)
                if source and subject and collection.index.fingerprints[row] == subject.fingerprint:
                    original = source
            if original or not edits:
                target.bases[name] = Version(name, subject, Edited(original, original) if original else None)
                self._add_version(target.bases[name])
            for edit in edits:
                if edit.now:
                    now = rebase_edit(edit.now, edit.original, original) if edit.original and original else edit.now
                    self._add_version(Version(name, make_subject(now), replace(edit, now=now, original=original)))
        matches = collection.index.find_rows(subject.fingerprint for subject in subjects)
        rows = [row for own_rows in matches.values() for row in own_rows if row not in bindings.names]
        for row, source in zip(rows, collection.index.get_descriptions(rows), strict=True):
            subject = make_subject(source, int(collection.index.fingerprints[row]))
            self._add_version(Version(subject.name, subject, Edited(source, source)))

    def match_subjects(self, subjects: Mapping[str, Subject | None]) -> dict[str, Version]:
        """Match one store's names one-to-one by content: first with the same id, then within the same benchmark.

        A batch in another format has other ids. It is told from another benchmark, which may share a few texts with
        the source, by most of its subjects being the source's.
        """
        subjects_by_family: dict[str, dict[str, Subject]] = {self._source_family: {}}
        for name, subject in subjects.items():
            if subject:
                subjects_by_family.setdefault(family(subject.id), {})[name] = subject
        matches: dict[str, Version] = {}
        for family_name, group in subjects_by_family.items():
            if family_name != self._source_family:
                converted = self._match_remaining(group, matches, self._source_family)
                if 2 * len(converted) > len(group):
                    matches |= converted
            matches |= self._match_remaining(group, matches, None)
            matches |= self._match_remaining(group, matches, family_name)
            for name, subject in group.items():
                if name not in matches and (unmigrated := self._by_id.get(subject.id)) and unmigrated.subject is None:
                    matches[name] = unmigrated
        return matches

    def add_subject(self, subject: Subject, edits: Sequence[Edited]) -> Version:
        """Add a description of a file that is not open, so that the next store's records of it get the same name."""
        original = edits[0].original if edits else None
        self._add_version(version := Version(subject.name, subject, Edited(original, original) if original else None))
        return version

    def find_by_id(self, description_id: str) -> Version | None:
        return self._by_id.get(description_id)

    def _match_remaining(
        self, subjects: Mapping[str, Subject], matches: Mapping[str, Version], family_name: str | None
    ) -> dict[str, Version]:
        """Match the names that `matches` lacks to unused descriptions with their content.

        Those have an id of the family `family_name` or, if that is None, the subject's own id.
        """
        used_names = {version.name for version in matches.values()}
        new_matches = {}
        for name, subject in subjects.items():
            if name in matches:
                continue
            versions = [
                version
                for version in self._by_fingerprint.get(subject.fingerprint, ())
                if version.subject
                and version.name not in used_names
                and (version.subject.id == subject.id if family_name is None else family(version.name) == family_name)
            ]
            if versions:
                versions = [version for version in versions if version.name == versions[0].name]
                same_links = [
                    version
                    for version in versions
                    if version.subject and version.subject.links_digest == subject.links_digest
                ]
                new_matches[name] = (same_links or versions)[-1]
                used_names.add(new_matches[name].name)
        return new_matches

    def _add_version(self, version: Version) -> None:
        self._by_id.setdefault(version.subject.id if version.subject else version.name, version)
        if version.subject:
            self._by_fingerprint[version.subject.fingerprint].append(version)


def _check_same_dataset(collection: Collection, other: AlignedStore, subjects: Mapping[str, Subject | None]) -> None:
    """Raise unless the store's texts or scenes are the data set's."""
    index = collection.index
    matches = other.bases
    unmatched_ids = [subject.id for name, subject in subjects.items() if subject and name not in matches]
    displaced_ids = [name for name in index.numbers(unmatched_ids) if not is_positional(name)]
    matched_scenes = {version.edit.now.scene for version in matches.values() if version.edit and version.edit.now}
    scenes = {name: value for (kind, name), value in other.store.records.items() if kind == SCENE}
    unconfirmed_scenes = {name: value for name, value in scenes.items() if name not in matched_scenes}
    reason = None
    if len(displaced_ids) > len(matches):
        reason = f"it annotates another text under the id {displaced_ids[0]} than {index.source} has"
    elif scenes and not matches and not scenes.keys() & collection.sites.paths.keys():
        reason = f"it annotates the scene {min(scenes)}, which is not in {collection.sites.folder}"
    elif scene := _find_different_scene(collection, unconfirmed_scenes):
        reason = (
            f"its scene {scene} has other objects. If the scene has only changed since, open it with --store"
            f" {other.store.path} and accept the changed scene"
        )
    if reason:
        raise DeixisError(f"Nothing was merged: {other.store.path} is another data set's store, as {reason}.")


def _find_different_scene(collection: Collection, fingerprints: Mapping[str, bytes]) -> str | None:
    """Return a scene whose fingerprint is not the data set's. At most one scan is opened, as each takes seconds."""
    sites = collection.sites
    is_any_confirmed = False
    for scene, fingerprint in fingerprints.items():
        if fingerprint == collection.store.records.get((SCENE, scene)):
            is_any_confirmed = True
        elif scene in sites.paths and (sites.at_hand(scene) or not is_any_confirmed):
            with suppress(ScanError):
                if fingerprint.decode() not in (sites[scene].fingerprint, collection.site(scene).fingerprint):
                    return scene
                is_any_confirmed = True
    return None
