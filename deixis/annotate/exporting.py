"""Export of a collection. Each file is read back and compared with its source before it is published."""

import dataclasses
import filecmp
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from deixis.annotate import encoders
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.export_records import ExportItem, ExportItems
from deixis.annotate.importing import Record, read_records
from deixis.annotate.index import COLUMNS
from deixis.annotate.readback import has_same_meaning, list_dropped_fields
from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.files import check_absent, publish_directory, write_atomically
from deixis.engine.locking import lock_output
from deixis.engine.notes import emit_note
from deixis.engine.palette import distinct_color
from deixis.engine.scene.readers.boxes import BOXES_SUFFIX, BoxFile, decode_boxes, encode_boxes
from deixis.engine.scene.saving import Outline, save_scene

FORMATS = {name: file_format.suffix for name, file_format in encoders.FORMATS.items()}
"""File suffixes by format name."""

_REASON_PHRASES = {
    "draft": "as drafts",
    "deleted_object": "with links to deleted objects",
    "conflict": "in conflict",
    "unscored": "that do not mention their target's class",
    "unsupported": "that the format cannot hold",
}
_TOLERANCE = 1e-6
_MAX_LISTED_VALUES = 5


def export(
    collection: Collection,
    row_filter: Filter,
    output_path: Path,
    format_name: str | None,
    ids: Iterable[str] | None = None,
) -> dict[str, Any]:
    """Write the descriptions that pass `row_filter`, or those with `ids`, and return the counts in `docs/exporting.md`.

    Those of their scenes whose objects were edited are written to a directory beside `output_path`.
    """
    file_format = _select_format(output_path, format_name)
    check_absent(output_path)
    with lock_output(output_path, "export"):
        selection = row_filter if ids is None else np.array(sorted(collection.numbers(ids).values()), int)
        rows, excluded = collection.select_usable(selection)
        items = ExportItems(collection, rows.tolist(), row_filter if ids is None else None)
        if ids is None and not (excluded or items.excluded or any(items)):
            raise _make_empty_selection_error(collection, row_filter, output_path)
        writer = _VerifyingWriter(items, file_format, Counter(excluded) + items.excluded)
        objects_directory = output_path.with_name(f"{output_path.stem}-objects")
        with ExitStack() as rollback:
            with write_atomically(output_path, overwrite=False, named=True) as temporary_path:
                writer.write(temporary_path)
                scenes = sorted(writer.scenes & collection.reshaped & collection.sites.paths.keys())
                if scenes:  # The descriptions are published last, so they never exist without their objects.
                    temporary_directory = temporary_path.with_name(objects_directory.name)
                    writer.dropped += _write_objects(collection, scenes, temporary_directory)
                    # A killed export can leave the same directory.
                    if not _has_same_files(objects_directory, temporary_directory):
                        check_absent(objects_directory)
                        publish_directory(temporary_directory, objects_directory)
                        rollback.callback(shutil.rmtree, objects_directory, ignore_errors=True)
            rollback.pop_all()
    if np.isin(collection.select(Filter("rejected")), rows).any():
        emit_note(f"{output_path.name}: it has rejected descriptions, which `train` and `eval` would use like others.")
    return {
        "written": writer.written_count,
        "left_out": writer.left_out.total(),
        "left_out_reasons": dict(writer.left_out),
        "dropped": dict(sorted(writer.dropped.items())),
        "scenes": len(scenes),
    }


def format_export_summary(outcome: dict[str, Any], output_path: Path) -> str:
    """Return the counts in `outcome`, the result of `export`, as sentences."""
    summary = f"Wrote {outcome['written']:,} to {output_path}."
    if outcome["left_out"]:
        summary += f" Left out: {_format_reasons(outcome['left_out_reasons'])}."
    if outcome["dropped"]:
        summary += f" Not kept: {', '.join(f'{name} ({count:,})' for name, count in outcome['dropped'].items())}."
    return summary


def export_scene(collection: Collection, row_filter: Filter, output_path: Path) -> dict[str, Any]:
    """Write one scene for other viewers, with a box around each target and its descriptions as the caption."""
    descriptions = list(collection.descriptions(collection.select_usable(row_filter).rows))
    scene_names = {description.scene for description in descriptions}
    if not scene_names:
        raise _make_empty_selection_error(collection, row_filter, output_path)
    if len(scene_names) > 1:
        raise DeixisError(
            f"A {output_path.suffix} file holds one scene, and these texts are about {len(scene_names)}. Give --scene."
        )
    scene_name = scene_names.pop()
    boxes = collection.site(scene_name).boxes
    box_ids = {str(box.id) for box in boxes}
    texts_by_target = defaultdict(list)
    written_count = 0
    for description in descriptions:
        targets = box_ids.intersection(map(str, description.targets))
        written_count += bool(targets)
        for target in targets:
            texts_by_target[target].append(description.text)
    scene = collection.open_scene(scene_name)
    outlines = [
        Outline(box.transformed(scene.scene_from_source), distinct_color(index), "\n".join(texts))
        for index, box in enumerate(boxes)
        if (texts := texts_by_target.get(str(box.id)))
    ]
    save_scene(scene, output_path, outlines)
    if omitted_count := len(descriptions) - written_count:
        emit_note(f"{output_path.name}: descriptions left out, as no object is their target: {omitted_count:,}.")
    return {"descriptions": written_count, "objects": len(outlines)}


def _select_format(output_path: Path, format_name: str | None) -> encoders.Format:
    candidates = [name for name, suffix in FORMATS.items() if suffix == output_path.suffix.lower()]
    if not format_name and len(candidates) == 1:
        format_name = candidates[0]
    if format_name is None or format_name not in candidates:
        choices = ", ".join(f"{name} ({suffix})" for name, suffix in FORMATS.items())
        raise DeixisError(f"Name a --format and a file to match: {choices}.")
    return encoders.FORMATS[format_name]


def _make_empty_selection_error(collection: Collection, row_filter: Filter, output_path: Path) -> DeixisError:
    """Name the first option of `row_filter` whose value no description has, or else the combination of them."""
    message = f"There is no description to write to {output_path.name}"
    for column in COLUMNS:
        value = getattr(row_filter, column)
        if value and not len(collection.select(Filter()._replace(**{column: value}))):
            values = sorted(filter(None, collection.index.values[column]))
            listed = ", ".join(values[:_MAX_LISTED_VALUES]) + (", ..." if len(values) > _MAX_LISTED_VALUES else "")
            return DeixisError(f"{message}: none has --{column} '{value}'. The source's values: {listed or 'none'}.")
    options = " ".join(f"--{name} '{value}'" for name, value in row_filter._asdict().items() if value)
    return DeixisError(f"{message}: no usable one passes {options}.")


def _format_reasons(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {_REASON_PHRASES.get(reason, reason)}" for reason, count in counts.items())


class _VerifyingWriter:
    """Rewrites a file until every record in it reads back with its meaning.

    A record that does not is retried without its phrases, and then left out.
    """

    def __init__(self, items: ExportItems, file_format: encoders.Format, excluded: Counter[str]) -> None:
        self.written_count = 0
        self.left_out: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        self.scenes: set[str] = set()
        self._items = items
        self._format = file_format
        self._excluded = excluded
        self._failure_counts: Counter[int] = Counter()

    def write(self, path: Path) -> None:
        while True:
            self.written_count = 0
            with path.open("wb") as file:
                file.writelines(self._format.encode(self._iterate_records(), self._items.get_labels))
            if not self.written_count:
                reasons = f" Left out: {_format_reasons(self.left_out)}." if self.left_out else ""
                raise DeixisError(f"There is no description to write to {path.name}.{reasons}")
            try:
                failed_indices = self._verify(path)
            except (ScanError, ValueError) as error:
                reason = str(error).replace(str(path), path.name)
                raise DeixisError(f"{path.name} was not written, as it cannot be read back: {reason}") from error
            if not failed_indices:
                return
            self._failure_counts.update(failed_indices)

    def _select_items(self) -> Iterator[tuple[int, ExportItem]]:
        """Yield the items to write with their indices, and count the others."""
        self.left_out = self._excluded.copy()
        for index, item in enumerate(self._items):
            if not item.source.is_scored and self._format is not encoders.FORMATS["nr3d"]:
                self.left_out["unscored"] += 1
            elif self._failure_counts.get(index, 0) > 1 or not self._format.can_encode(item.source.description):
                self.left_out["unsupported"] += 1
            else:
                yield index, item

    def _iterate_records(self) -> Iterator[Record]:
        for index, item in self._select_items():
            self.written_count += 1
            if index in self._failure_counts:
                entities = {(format_name, "entities") for format_name in item.source.extra_fields}
                record = item._replace(withheld_fields=item.withheld_fields | entities).to_record()
                yield record._replace(description=msgspec.structs.replace(record.description, phrases=()))
            else:
                yield item.to_record()

    def _verify(self, path: Path) -> list[int]:
        """Count the dropped fields, and return the indices of the items that read back with another meaning."""
        self.dropped.clear()
        self.scenes.clear()
        failed_indices = []
        for (index, item), result in zip(self._select_items(), read_records(path), strict=True):
            self.scenes.add(result.description.scene)
            if item.source == result:
                continue
            if not has_same_meaning(item.source, result):
                failed_indices.append(index)
            self.dropped.update(list_dropped_fields(item.source, result, item.withheld_fields))
        return failed_indices


def _write_objects(collection: Collection, scenes: list[str], directory: Path) -> Counter[str]:
    """Write a verified box file for each of `scenes`, and return the counts of what does not read back."""
    dropped: Counter[str] = Counter()
    directory.mkdir()
    for scene in scenes:
        site = collection.site(scene)
        content = msgspec.json.decode(encode_boxes(BoxFile(site.boxes, site.rooms), scene))
        relations = collection.stated(scene)
        path = directory / f"{scene}{BOXES_SUFFIX}"
        path.write_bytes(msgspec.json.encode(content | {"relations": relations} if relations else content))
        try:
            result = decode_boxes(path.read_bytes())
            pairs = zip((*site.boxes, *site.rooms), (*result.boxes, *result.rooms), strict=True)
            if differences := sorted({name for pair in pairs for name in _list_differences(*pair)} - {"mask"}):
                raise ValueError(f"it has other values of {', '.join(differences)}")
        except ValueError as error:
            raise DeixisError(f"Nothing was written, as {path.name} cannot be read back: {error}.") from error
        mask_count = sum(box.mask is not None for box in site.boxes)
        dropped += Counter(masks=mask_count, relations=sum(map(len, relations.values())))
    return dropped


def _has_same_files(directory: Path, expected_directory: Path) -> bool:
    names = sorted(path.name for path in expected_directory.iterdir())
    if not directory.is_dir() or sorted(path.name for path in directory.iterdir()) != names:
        return False
    return filecmp.cmpfiles(directory, expected_directory, names, shallow=False)[0] == names


def _list_differences(expected: Any, actual: Any) -> Iterator[str]:
    """Yield the names of the fields that differ between two boxes or two rooms."""
    for field in dataclasses.fields(expected):
        expected_value = getattr(expected, field.name)
        actual_value = getattr(actual, field.name)
        if isinstance(expected_value, np.ndarray):
            is_equal = actual_value is not None and np.allclose(expected_value, actual_value, rtol=0, atol=_TOLERANCE)
        else:
            is_equal = expected_value == actual_value
        if not is_equal:
            yield field.name
