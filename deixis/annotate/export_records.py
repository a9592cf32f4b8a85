"""The records to export: edited descriptions, joined with their reviews and the extra fields of their source rows."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from deixis.annotate import spans
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.importing import Record, read_records
from deixis.annotate.readback import REVIEW_KEY
from deixis.annotate.records import Review
from deixis.engine.evaluation.splits import normalize_split
from deixis.engine.scene.description import Description, Id

_ANCHOR_FIELDS = {"anchor_ids", "anchors_types"}
_CLASS_FIELDS = {"distractor_ids", "eval_type", "instance_type", "object_name", "object_names", "stimulus_id"}
_BOX_FIELDS = {"box", "box_input", "gt_box"}
_JUDGMENT_FIELDS = {"coarse_reference_type", "correct_guess", "metadata", "reference_type", REVIEW_KEY, *_ANCHOR_FIELDS}
_TEXT_FIELDS = {"alternative_situation", "entities", "question", "situation", "token", "tokens"}
_TEXT_FIELDS |= {f"uses_{topic}_lang" for topic in ("color", "object", "shape", "spatial")}
_ABSOLUTE_PATH = re.compile(rb'"(?:~?/[^/"\s]+/|[A-Za-z]:(?:\\\\|/)|\\\\\\\\|file:/)')
"""Matches a string that starts with one, in encoded JSON."""


class ExportItem(NamedTuple):
    source: Record
    """With all its extra fields."""
    withheld_fields: frozenset[tuple[str, str]] = frozenset()
    """The (format, name) of each extra field that an edit has outdated or that holds an absolute path."""

    def to_record(self) -> Record:
        """Return the record to write."""
        if not self.withheld_fields:
            return self.source
        extra_fields = {
            format_name: {name: fields[name] for name in fields if (format_name, name) not in self.withheld_fields}
            for format_name, fields in self.source.extra_fields.items()
        }
        return self.source._replace(extra_fields={key: fields for key, fields in extra_fields.items() if fields})


class ExportItems:
    """A repeatable iterable of `ExportItem`s, which holds in memory only the source rows that have extra fields."""

    def __init__(self, collection: Collection, rows: Sequence[int], unscored_filter: Filter | None) -> None:
        """Also include the source's unscored rows that pass `unscored_filter`, each at its original position."""
        self.excluded: Counter[str] = Counter()
        self._collection = collection
        self._rows = rows
        self._labels: dict[str, dict[str, str]] = {}
        self._published_labels = {
            scene: {str(box.id): box.label for box in collection.sites[scene].boxes}
            for scene in collection.reshaped & collection.sites.paths.keys()
        }
        self._sources: dict[Id, Record] = {}
        self._unscored_items: list[tuple[float, ExportItem]] = []
        row = 0
        for record in read_records(collection.source, collection.sites.folder) if collection.source else ():
            if record.is_scored:
                if record.extra_fields:
                    self._sources[record.description.id] = record
                row += 1
            elif unscored_filter and _passes_filter(record.description, unscored_filter):
                if self._has_deleted_object(record.description):
                    self.excluded["deleted_object"] += 1
                else:
                    self._unscored_items.append((row - 0.5, self._make_item(record, record.description, Review())))

    def __iter__(self) -> Iterator[ExportItem]:
        indexed_items = heapq.merge(self._iterate_rows(), self._unscored_items, key=lambda pair: pair[0])
        return (item for _, item in indexed_items)

    def get_labels(self, scene: str) -> dict[str, str]:
        """Return the edited labels of `scene` by object id, or none if the data set lacks it."""
        if scene not in self._labels:
            boxes = self._collection.site(scene).boxes if scene in self._collection.sites.paths else ()
            self._labels[scene] = {str(box.id): box.label for box in boxes}
        return self._labels[scene]

    def _iterate_rows(self) -> Iterator[tuple[float, ExportItem]]:
        for row, description in self._collection.iterate_rows(self._rows):
            source = self._sources.get(description.id)
            if source or row in self._collection.reviews:
                yield row, self._make_item(source or Record(description, {}), description, self._collection.review(row))
            else:
                yield row, ExportItem(Record(description, {}))

    def _make_item(self, source: Record, description: Description, review: Review) -> ExportItem:
        extra_fields = source.extra_fields
        withheld_fields: set[tuple[str, str]] = set()
        if extra_fields:
            outdated_names = self._list_outdated_fields(source, description)
            has_path = _has_absolute_path(extra_fields)
            withheld_fields = {
                (format_name, name)
                for format_name, fields in extra_fields.items()
                for name, value in fields.items()
                if name in outdated_names or (has_path and _has_absolute_path(value))
            }
        if review_fields := msgspec.to_builtins(review):
            extra_fields = extra_fields | {"jsonl": extra_fields.get("jsonl", {}) | {REVIEW_KEY: review_fields}}
            withheld_fields.discard(("jsonl", REVIEW_KEY))
        return ExportItem(Record(description, extra_fields, source.is_scored), frozenset(withheld_fields))

    def _list_outdated_fields(self, source: Record, description: Description) -> set[str]:
        """Return the names of the extra fields that may be false of `description`, the edited `source`."""
        original = source.description
        names: set[str] = set()
        if original.text != description.text:
            names |= _TEXT_FIELDS | _JUDGMENT_FIELDS
        if spans.names(original.targets) != spans.names(description.targets):
            names |= _CLASS_FIELDS | _BOX_FIELDS | _JUDGMENT_FIELDS
        if original.phrases != description.phrases:
            names |= {"entities", REVIEW_KEY}
        if (original.purpose, original.answers) != (description.purpose, description.answers):
            names |= {"answer_type", "lang_type", "metadata", REVIEW_KEY}
        if description.scene in self._published_labels:
            names |= _BOX_FIELDS
            changed_objects = (
                self._published_labels[description.scene].items() ^ self.get_labels(description.scene).items()
            )
            changed_ids = {object_id for object_id, _ in changed_objects}
            changed_labels = {label for _, label in changed_objects}
            target_labels = {self.get_labels(description.scene).get(str(target)) for target in description.targets}
            if changed_labels & (target_labels or changed_labels):
                names |= _CLASS_FIELDS
            if changed_ids.intersection(re.findall(r"\d+", str(source.extra_fields.get("nr3d", {}).get("anchor_ids")))):
                names |= _ANCHOR_FIELDS
        return names

    def _has_deleted_object(self, description: Description) -> bool:
        published_ids = self._published_labels.get(description.scene, {}).keys()
        return any(
            name not in self.get_labels(description.scene) for name in spans.mentioned(description) & published_ids
        )


def _passes_filter(description: Description, row_filter: Filter) -> bool:
    """An unscored row has no review and is not in the search index, so only a filter without either selects it."""
    return (
        row_filter.state in ("all", "kept")
        and not row_filter.search
        and row_filter.scene in ("", description.scene)
        and row_filter.task in ("", description.purpose)
        and normalize_split(row_filter.split) in (None, description.split)
    )


def _has_absolute_path(value: Any) -> bool:
    return bool(_ABSOLUTE_PATH.search(msgspec.json.encode(value)))
