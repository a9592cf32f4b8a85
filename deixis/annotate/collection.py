"""A data set's descriptions and objects as they now stand: the sources, with the store's edits laid over them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from deixis.annotate import objects, records, spans
from deixis.annotate.bindings import Bindings
from deixis.annotate.database import StoreError, StoreLockedError
from deixis.annotate.index import COLUMNS, Index, column_of, words_of
from deixis.annotate.location import set_store_location
from deixis.annotate.records import (
    CONFLICT,
    OBJECT,
    RELATIONS,
    REVIEW,
    SCENE,
    SUBJECT,
    TEXT,
    Edited,
    Key,
    Option,
    Review,
    Stated,
)
from deixis.annotate.sites import Site, Sites
from deixis.annotate.store import History, Store, user
from deixis.annotate.subjects import compute_fingerprint, rebase_edit
from deixis.annotate.validity import EXCLUSION_REASONS, is_draft
from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.evaluation.splits import normalize_split
from deixis.engine.notes import emit_note
from deixis.engine.progress import Report, silent
from deixis.engine.scene import Scene
from deixis.engine.scene.description import Description
from deixis.engine.scene.opening import open_scene

State = Literal[
    "all", "kept", "to do", "done", "accepted", "rejected", "flagged", "to review", "reviewed", "edited", "conflicts"
]
_UNSEEN = Review()


class Filter(NamedTuple):
    state: State = "all"
    search: str = ""
    scene: str = ""
    task: str = ""
    split: str = ""


class UsableRows(NamedTuple):
    rows: np.ndarray
    excluded: dict[str, int]
    """The number of descriptions left out for each of `EXCLUSION_REASONS` that occurs."""


class Collection:
    """Descriptions are numbered: the source's in its order, and then those that were added."""

    def __init__(
        self, path: Path, annotations: Path | None = None, store: Path | None = None, report: Report = silent
    ) -> None:
        self.sites = Sites(path)
        self.source = annotations.expanduser().absolute() if annotations else self.sites.texts
        self.store = Store(store.expanduser().absolute() if store else self.sites.store, user())
        self.index = Index(self.source, self.sites.folder, report)
        self.bindings = Bindings(self.index, self.store, self.sites)
        self.edited: dict[int, Edited] = {}
        self.reviews: dict[int, Review] = {}
        self._of_scene: dict[str, set[Key]] = defaultdict(set)
        self._contested_keys: set[Key] = set()
        self._conflicted_rows: set[int] = set()
        self.absorb(self.store.records)

    def __len__(self) -> int:
        return len(self.index) + len(self.bindings.added_rows)

    def __getitem__(self, number: int) -> Description | None:
        """None if it has been deleted."""
        return self.edited[number].now if number in self.edited else self.original(number)

    def original(self, number: int) -> Description | None:
        return self.index[number] if number < len(self.index) else None

    def review(self, number: int) -> Review:
        """A description in conflict has no verdict until the conflict is resolved."""
        review = self.get_stored_review(number)
        return replace(review, verdict="", done=None, reviewed=None) if number in self._conflicted_rows else review

    def get_stored_review(self, row: int) -> Review:
        return self.reviews.get(row, _UNSEEN)

    def get_text_history(self, row: int) -> History:
        """Return no steps while the store is locked, as the window must not wait for them."""
        with suppress(StoreLockedError):
            return self.store.history((TEXT, self.bindings.get_name(row)), timeout=0)
        return []

    def numbers(self, names: Iterable[str]) -> dict[str, int]:
        """Return the rows of the descriptions that have these ids."""
        names = list(names)
        added_rows = self.bindings.added_rows
        return self.index.numbers(names) | {name: added_rows[name] for name in names if name in added_rows}

    @property
    def stale_rows(self) -> set[int]:
        """The unannotated rows whose id was annotated when it had other content. That annotation is not applied."""
        rows = {row for name, row in self.bindings.displaced.items() if self.store.has_annotation(name)}
        return rows - self.bindings.names.keys()

    def descriptions(self, numbers: Iterable[int]) -> Iterator[Description]:
        return (description for _, description in self.iterate_rows(map(int, numbers)))

    def iterate_rows(self, rows: Iterable[int]) -> Iterator[tuple[int, Description]]:
        """Yield those of `rows` that are not deleted, with their descriptions. The index is read in batches."""
        edits = [(row, self.edited.get(row)) for row in rows]
        sources = self.index.get_descriptions(row for row, edit in edits if edit is None)
        for row, edit in edits:
            if description := edit.now if edit else next(sources):
                yield row, description

    @property
    def scenes(self) -> list[str]:
        """Those that have descriptions."""
        return list(
            dict.fromkeys([*self.index.values["scene"], *(one.now.scene for one in self.edited.values() if one.now)])
        )

    @property
    def reshaped(self) -> set[str]:
        """The scenes whose objects or relations have been edited."""
        return {scene for scene, keys in self._of_scene.items() if keys}

    def select(self, wanted: Filter) -> np.ndarray:
        """The numbers of those that pass, in order."""
        if wanted.state not in get_args(State):
            raise DeixisError(f"There is no state '{wanted.state}'. The states are: {', '.join(get_args(State))}.")
        wanted = wanted._replace(split=normalize_split(wanted.split) or "")
        words, asked = words_of(wanted.search), {name: value for name in COLUMNS if (value := getattr(wanted, name))}
        passing = np.zeros(len(self), bool)
        passing[self.index.search(words) if words else slice(len(self.index))] = True
        for name, value in asked.items():
            passing[: len(self.index)] &= self.index.where(name, value)
        for number, one in self.edited.items():
            now = one.now
            passing[number] = now is not None and all(column_of(now, name) == value for name, value in asked.items())
            if now and words and passing[number]:
                own = words_of(now.text)
                passing[number] = all(any(other.startswith(word) for other in own) for word in words)
        return np.flatnonzero(passing & self._in_state(wanted.state))

    def select_usable(self, selection: Filter | np.ndarray | None = None) -> UsableRows:
        """Return the selected rows that are fit to export or train on, and emit notes on the others.

        `selection` is a filter or an array of rows, by default those that are not rejected. Conflicts are kept only
        by a filter whose state is `conflicts` or `all`.
        """
        selection = Filter("kept") if selection is None else selection
        rows = self.select(selection) if isinstance(selection, Filter) else np.asarray(selection, int)
        keeps_conflicts = isinstance(selection, Filter) and selection.state in ("conflicts", "all")
        reasons = {} if keeps_conflicts else dict.fromkeys(self._conflicted_rows, "conflict")
        reasons |= dict.fromkeys(self._find_rows_with_deleted_objects(), "deleted_object")
        reasons |= {row: "draft" for row, edit in self.edited.items() if edit.now and is_draft(edit.now, edit.original)}
        rows = rows[~np.isin(rows, [row for row, edit in self.edited.items() if edit.now is None])]
        is_excluded = np.isin(rows, list(reasons))
        excluded = dict(Counter(reasons[row] for row in rows[is_excluded].tolist()))
        for reason, count in excluded.items():
            emit_note(f"Descriptions left out because they {EXCLUSION_REASONS[reason]}: {count:,}.")
        self._emit_mismatch_notes()
        return UsableRows(rows[~is_excluded], excluded)

    def site(self, scene: str) -> Site:
        """With its edits. New objects come last."""
        site = self.sites[scene]
        edits = objects.decode_object_edits(self.scene_records(scene))
        return site._replace(boxes=objects.edit_boxes(site.boxes, edits)) if edits else site

    def open_scene(self, name: str, progress: Report = silent) -> Scene:
        """Return the scan with its objects edited."""
        if name not in self.sites.paths:
            raise ScanError(f"{self.sites.folder} has no scene {name}.")
        return objects.edit_scene(open_scene(self.sites.paths[name], progress), self.scene_records(name))

    def scene_records(self, scene: str) -> dict[Key, bytes]:
        """All that has been done to its objects."""
        return {key: self.store.records[key] for key in sorted(self._of_scene[scene])}

    def stated(self, scene: str) -> dict[str, list[Stated]]:
        """The relations that annotators have given, by their subjects' ids."""
        return objects.decode_relations(self.scene_records(scene))

    def scene_has_changed(self, scene: str) -> bool:
        """Whether its published objects are no longer those that the edits were made on."""
        known = self.store.records.get((SCENE, scene))
        return known is not None and known.decode() != self.sites[scene].fingerprint

    def conflicts(self, description: Description) -> dict[Key, list[Option]]:
        """Its own, and those of its scene's objects, by the record that is contested."""
        if not self._contested_keys:
            return {}
        names = [self.bindings.names.get(row) for row in self.numbers([str(description.id)]).values()]
        return {
            (kind, name): records.options(self.store.records[records.conflict_key((kind, name))])
            for kind, name in sorted(self._contested_keys)
            if (name in names if kind in (TEXT, REVIEW) else name.partition("\t")[0] == description.scene)
        }

    def save_elsewhere(self, path: Path) -> None:
        """Continue in the new file `path`. It takes the place of the data set's own store for every command."""
        is_own_store = False
        with suppress(StoreError):
            is_own_store = self.store.path == self.sites.store
        self.store.move(path.expanduser().absolute())
        self.refresh()
        if is_own_store:
            set_store_location(self.sites.default_store, self.store.path)

    def refresh(self) -> bool:
        """Take in what other windows have saved. Returns whether there was anything."""
        self.absorb(changed := self.store.refresh())
        return bool(changed)

    def absorb(self, keys: Iterable[Key]) -> None:
        """Bring the view up to date with these records of the store."""
        keys = list(keys)
        for key in keys:
            kind, name = key
            is_present = key in self.store.records
            if kind == CONFLICT:
                (self._contested_keys.add if is_present else self._contested_keys.discard)(records.contested(key))
            elif kind in (OBJECT, RELATIONS):
                scene_keys = self._of_scene[name.partition("\t")[0]]
                (scene_keys.add if is_present else scene_keys.discard)(key)
        contested_names = {name for kind, name in self._contested_keys if kind in (TEXT, REVIEW)}
        names = {name for kind, name in keys if kind in (TEXT, REVIEW, SUBJECT)}
        rows = self.bindings.rows
        try:
            self.bindings.bind(names | contested_names)
            self._load_annotations({rows[name]: name for name in names if name in rows})
        except msgspec.DecodeError as error:
            raise StoreError(f"{self.store.path} has a corrupted record: {error}.") from error
        self._conflicted_rows = {rows[name] for name in contested_names if name in rows}

    def _load_annotations(self, names_by_row: dict[int, str]) -> None:
        edits = {}
        for row, name in names_by_row.items():
            self.reviews.pop(row, None)
            self.edited.pop(row, None)
            if value := self.store.records.get((REVIEW, name)):
                self.reviews[row] = records.review(value)
            if value := self.store.records.get((TEXT, name)):
                edits[row] = records.edited(value)
        source_rows = [row for row in edits if row < len(self.index)]
        for row, encoded_source in zip(source_rows, self.index.get_encoded_descriptions(source_rows), strict=True):
            edit = edits[row]
            if edit.original and records.encode(edit.original) != encoded_source:
                source = self.index[row]
                is_same_version = compute_fingerprint(edit.original) == self.index.fingerprints[row]
                description = edit.now and rebase_edit(edit.now, edit.original, source)
                edits[row] = Edited(description, source if is_same_version else edit.original)
        self.edited |= edits

    def _find_rows_with_deleted_objects(self) -> Iterator[int]:
        for scene in self.reshaped:
            edits = objects.decode_object_edits(self.scene_records(scene))
            if deleted_ids := {object_id for object_id, box in edits.items() if box is None}:
                edited_rows = [row for row, edit in self.edited.items() if edit.now and edit.now.scene == scene]
                rows = {*np.flatnonzero(self.index.where("scene", scene)).tolist(), *edited_rows}
                for row, description in self.iterate_rows(rows):
                    if deleted_ids & spans.mentioned(description):
                        yield row

    def _emit_mismatch_notes(self) -> None:
        """Note the annotations that do not fit the sources, and so may be of another version or data set."""
        if count := len(self.stale_rows):
            emit_note(
                f"Annotations in {self.store.path} that are not applied, because {self.source} has another text under"
                f" their id: {count:,}."
            )
        if count := self.bindings.count_orphans():
            emit_note(
                f"Annotations in {self.store.path} that are not applied, because {self.source} does not have their"
                f" text: {count:,}."
            )
        if count := sum(kind not in (TEXT, REVIEW) for kind, _ in self._contested_keys):
            emit_note(f"{self.store.path} has {count:,} unresolved conflicts over objects. Neither side is chosen.")
        for scene in (name for kind, name in self.store.records if kind == SCENE and name in self.sites.paths):
            with suppress(ScanError):
                if self.sites.at_hand(scene) and self.scene_has_changed(scene):
                    emit_note(f"{scene}: its objects have changed since it was annotated. Nothing was relinked.")

    def _in_state(self, state: State) -> np.ndarray:
        marked = np.zeros(len(self), bool)
        if state == "edited":
            marked[list(self.edited)] = True
        elif state == "conflicts":
            marked[list(self._conflicted_rows)] = True
            for scene in {name.partition("\t")[0] for kind, name in self._contested_keys if kind not in (TEXT, REVIEW)}:
                marked[self.select(Filter(scene=scene))[:1]] = True
        elif state != "all":
            test = _STATES[state]
            marked[[row for row in self.reviews if test(self.review(row)) != test(_UNSEEN)]] = True
            return marked ^ test(_UNSEEN)
        return marked | (state == "all")


_STATES = {
    "kept": lambda one: one.verdict != "rejected",
    "to do": lambda one: one.done is None or one.flagged,
    "done": lambda one: one.done is not None,
    "accepted": lambda one: one.verdict == "accepted",
    "rejected": lambda one: one.verdict == "rejected",
    "flagged": lambda one: one.flagged,
    "to review": lambda one: one.done is not None and one.reviewed is None,
    "reviewed": lambda one: one.reviewed is not None,
}
