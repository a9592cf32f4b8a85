"""Encoders of records in each export format. A record's extra fields are written back to the format they came from."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from deixis.annotate import spans
from deixis.annotate.importing import NESTED_FIELDS, SOURCE_FIELDS_KEY, Overrides, Record, parse_ids
from deixis.engine.evaluation.records import escape_formula
from deixis.engine.evaluation.splits import REFERIT3D_BENCHMARKS
from deixis.engine.scene.description import Description, Id, Link, inline

type LabelLookup = Callable[[str], Mapping[str, str]]
"""Returns a scene's labels by object id, which are empty if the data set lacks the scene."""
type _Row = dict[str, Any]

_TOKEN = re.compile(r"\w+|[^\w\s]")
_FIRST_NEW_ANN_ID = 10**6
_MAX_CSV_TEXT_LENGTH = 10_000
"""Keeps the `tokens` cell under the field size limit of `csv` readers."""


class Format(NamedTuple):
    suffix: str
    can_encode: Callable[[Description], bool]
    encode: Callable[[Iterable[Record], LabelLookup], Iterator[bytes]]


def _encode_jsonl(records: Iterable[Record], get_labels: LabelLookup) -> Iterator[bytes]:
    for description, extra_fields, _ in records:
        row: Description | _Row = description
        if extra_fields:
            row = msgspec.to_builtins(description) | extra_fields.get("jsonl", {})
            source_fields = {key: fields for key, fields in extra_fields.items() if key not in ("jsonl", NESTED_FIELDS)}
            if source_fields:
                row[SOURCE_FIELDS_KEY] = source_fields
        yield msgspec.json.encode(row) + b"\n"


def _encode_inline(records: Iterable[Record], get_labels: LabelLookup) -> Iterator[bytes]:
    for description, _, _ in records:
        links = [link for link in _list_valid_links(description) if _are_numbers(link.objects)]
        cells = [_quote_cell(cell) for cell in (description.scene, inline(description.text, links))]
        overrides = _make_overrides(description, links)
        if overrides or not links:  # A line without marks could be taken for a header or for swapped cells.
            cells.append(msgspec.json.encode(overrides).decode())
        yield "\t".join(cells).encode() + b"\n"


def _quote_cell(text: str) -> str:
    cell = escape_formula(" ".join(text.split()))
    return '"' + cell.replace('"', '""') + '"' if cell.startswith('"') else cell


def _make_overrides(description: Description, links: Sequence[Link]) -> _Row:
    """Return the fields that a reader cannot infer from `links`, whose first it takes for the target."""
    is_target_first = spans.names(links[0].objects if links else ()) == spans.names(description.targets)
    targets = None if is_target_first else description.targets
    task = None if _is_grounding(description) else description.purpose
    return dict(msgspec.to_builtins(Overrides(targets, task, description.answers)))


def _encode_grounded(records: Iterable[Record], get_labels: LabelLookup) -> Iterator[bytes]:
    rows = []
    for description, extra_fields, _ in records:
        links = sorted(_list_valid_links(description), key=lambda link: not spans.is_target(description, link))
        row = {
            "scene_id": description.scene,
            "description": description.text,
            "lang_type": description.purpose,
            "all_phrases_positions": [(link.start, link.end) for link in links],
            "object_ids": [link.objects for link in links],
        }
        rows.append(row | extra_fields.get("grounded", {}) | _make_overrides(description, links))
    yield _encode_json(rows)


def _encode_multi3drefer(records: Iterable[Record], get_labels: LabelLookup) -> Iterator[bytes]:
    records = list(records)
    rows = []
    for record, id_fields in zip(records, _assign_ann_ids(records, "multi3drefer"), strict=True):
        description = record.description
        row = {"scene_id": description.scene, "description": description.text}
        fields = record.extra_fields.get("multi3drefer", {})
        eval_type = fields.get("eval_type") or _classify_multi3drefer(description, get_labels(description.scene))
        rows.append(row | fields | id_fields | {"object_ids": parse_ids(description.targets), "eval_type": eval_type})
    yield _encode_json(rows)


def _classify_multi3drefer(description: Description, labels: Mapping[str, str]) -> str:
    """Return zero, single or multiple targets and, if `labels` are known, with or without distractors."""
    if len(description.targets) > 1:
        return "mt"
    if description.targets:
        prefix = "st"
        has_distractors = bool(_list_distractors(labels, str(description.targets[0])))
    else:
        prefix = "zt"
        has_distractors = any(label.lower() in description.text.lower() for label in labels.values())
    return f"{prefix}_{'w' if has_distractors else 'wo'}_d" if labels else prefix


def _encode_scanrefer(records: Iterable[Record], get_labels: LabelLookup) -> Iterator[bytes]:
    yield _encode_json(list(_make_scanrefer_rows(list(records), get_labels, with_entities=False)))


def _encode_scanents3d(records: Iterable[Record], get_labels: LabelLookup) -> Iterator[bytes]:
    yield _encode_json(list(_make_scanrefer_rows(list(records), get_labels, with_entities=True)))


def _make_scanrefer_rows(records: list[Record], get_labels: LabelLookup, *, with_entities: bool) -> Iterator[_Row]:
    for record, id_fields in zip(records, _assign_ann_ids(records, "scanrefer"), strict=True):
        description = record.description
        row: _Row = {
            "scene_id": description.scene,
            "object_id": str(description.targets[0]),
            "object_name": _get_target_label(record, get_labels).replace(" ", "_"),
            "ann_id": None,
            "description": description.text,
            "token": _tokenize(description.text),
        }
        row |= record.extra_fields.get("scanrefer", {}) | id_fields
        if not with_entities:
            row.pop("entities", None)
        elif "entities" not in row:
            row |= {"token": _tokenize(description.text), "entities": _make_entities(description, get_labels)}
        yield row


def _assign_ann_ids(records: list[Record], benchmark: str) -> Iterator[_Row]:
    """Yield a unique `ann_id` for each record, and a `case_id` where the row would otherwise lose its id.

    Rows of `benchmark` keep their ids, so that runs made before the corrections still match them.
    """
    case_ids = [_get_case_id(record.description, benchmark) for record in records]
    used_ids = set(case_ids)
    new_ann_ids = itertools.count(_FIRST_NEW_ANN_ID)
    for record, case_id in zip(records, case_ids, strict=True):
        description = record.description
        is_scanrefer = benchmark == "scanrefer"
        prefix = f"{description.scene}|{description.targets[0]}|" if is_scanrefer else f"{description.scene}|"
        is_native = case_id.startswith(prefix) and case_id.removeprefix(prefix).isdecimal()
        ann_id: Id = case_id.removeprefix(prefix)
        if not is_native:
            ann_id = next(number for number in new_ann_ids if f"{prefix}{number}" not in used_ids)
        fields = {"ann_id": str(ann_id) if is_scanrefer else parse_ids([ann_id])[0]}
        yield fields | {"case_id": case_id} if case_id and not is_native else fields


def _encode_nr3d(records: Iterable[Record], get_labels: LabelLookup) -> Iterator[bytes]:
    """A case's id is its position among its target's rows, so a `case_id` column is added if any position changed."""
    records = list(records)
    case_ids = [_get_case_id(record.description, _get_referit3d_benchmark(record)) for record in records]
    used_ids = set(case_ids)
    row_counts: Counter[str] = Counter()
    rows = []
    needs_case_ids = False
    for record, case_id in zip(records, case_ids, strict=True):
        target_key = f"{record.description.scene}|{record.description.targets[0]}"
        candidate_ids = (f"{target_key}|{index}" for index in itertools.count(row_counts[target_key]))
        unique_id = case_id or next(candidate for candidate in candidate_ids if candidate not in used_ids)
        needs_case_ids |= unique_id != f"{target_key}|{row_counts[target_key]}"
        used_ids.add(unique_id)
        row_counts[target_key] += 1
        rows.append(_make_nr3d_row(record, get_labels) | {"case_id": unique_id})
    columns = [column for column in dict.fromkeys(itertools.chain(*rows)) if column != "case_id" or needs_case_ids]
    buffer = io.StringIO()
    table = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
    csv.writer(buffer).writerows(map(escape_formula, cells) for cells in table)
    yield buffer.getvalue().encode()


def _make_nr3d_row(record: Record, get_labels: LabelLookup) -> _Row:
    description = record.description
    fields = record.extra_fields.get("nr3d", {})
    label = _get_target_label(record, get_labels)
    row: _Row = {
        "stimulus_id": fields.get("stimulus_id") or _make_stimulus_id(description, label, get_labels),
        "scan_id": description.scene,
        "target_id": description.targets[0],
        "instance_type": label,
        "utterance": description.text,
        "tokens": _tokenize(description.text),
        "dataset": _get_referit3d_benchmark(record),
        "mentions_target_class": record.is_scored,
    }
    row |= {name: value for name, value in fields.items() if value != "" or name not in row}
    if description.phrases and not row.get("entities"):
        row |= {"tokens": _tokenize(description.text), "entities": _make_entities(description, get_labels)}
    if description.split:
        row["split"] = description.split
    return row


def _get_referit3d_benchmark(record: Record) -> str:
    prefix = str(record.description.id).partition(":")[0]
    dataset = str(record.extra_fields.get("nr3d", {}).get("dataset", "")).lower()
    return dataset or (prefix if prefix in REFERIT3D_BENCHMARKS else "nr3d")


def _make_stimulus_id(description: Description, label: str, get_labels: LabelLookup) -> str:
    """Return `scene-label-count-target-distractor...`, or `scene-label` if the count is unknown."""
    labels = get_labels(description.scene)
    target = str(description.targets[0])
    parts = [description.scene, re.sub(r"[\s-]", "_", label)]
    if target in labels:
        distractors = _list_distractors(labels, target)
        parts += [str(len(distractors) + 1), target, *filter(str.isdecimal, distractors)]
    return "-".join(parts)


def _get_case_id(description: Description, benchmark: str) -> str:
    """Return the id of `description` without its prefix if that is `benchmark`, or an empty string."""
    prefix, _, case_id = str(description.id).partition(":")
    return case_id if prefix == benchmark else ""


def _get_target_label(record: Record, get_labels: LabelLookup) -> str:
    for format_name, field_name in (("scanrefer", "object_name"), ("nr3d", "instance_type")):
        if label := record.extra_fields.get(format_name, {}).get(field_name):
            return str(label).replace("_", " ")
    return get_labels(record.description.scene).get(str(record.description.targets[0]), "object")


def _list_distractors(labels: Mapping[str, str], target: str) -> list[str]:
    return [object_id for object_id, label in labels.items() if label == labels.get(target) and object_id != target]


def _tokenize(text: str) -> list[str]:
    return [token.lower() for token in _TOKEN.findall(text)]


def _make_entities(description: Description, get_labels: LabelLookup) -> list[list[Any]]:
    """Return ScanEnts3D's [token indices, objects] for each phrase."""
    tokens = list(_TOKEN.finditer(description.text))
    entities = []
    for link in _list_valid_links(description):
        labels = get_labels(description.scene)
        indices = [index for index, token in enumerate(tokens) if token.start() < link.end and link.start < token.end()]
        names = [f"{name}_{labels.get(str(name), 'object').replace(' ', '_')}" for name in link.objects]
        entities.append([indices, names])
    return entities


def _list_valid_links(description: Description) -> list[Link]:
    links = (link for link in description.phrases if 0 <= link.start < link.end <= len(description.text))
    return sorted(links, key=lambda link: link.start)


def _encode_json(rows: list[_Row]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(rows), indent=1)


def _are_numbers(object_ids: Iterable[Id]) -> bool:
    return all(isinstance(object_id, int) and object_id >= 0 for object_id in parse_ids(object_ids))


def _has_scene_and_text(description: Description) -> bool:
    return bool(description.scene.strip() and description.text.strip())


def _is_grounding(description: Description) -> bool:
    return description.purpose == "ground" and not description.answers


def _has_single_target(description: Description) -> bool:
    return _is_grounding(description) and len(description.targets) == 1


def _fits_nr3d(description: Description) -> bool:
    is_short = len(description.text) <= _MAX_CSV_TEXT_LENGTH
    has_numbered_target = _has_single_target(description) and _are_numbers(description.targets)
    return has_numbered_target and is_short and _has_scene_and_text(description)


FORMATS = {
    "jsonl": Format(".jsonl", lambda description: True, _encode_jsonl),
    "inline": Format(".txt", _has_scene_and_text, _encode_inline),
    "scanrefer": Format(".json", _has_single_target, _encode_scanrefer),
    "multi3drefer": Format(".json", _is_grounding, _encode_multi3drefer),
    "nr3d": Format(".csv", _fits_nr3d, _encode_nr3d),
    "scanents3d": Format(".json", _has_single_target, _encode_scanents3d),
    "grounded": Format(".json", _has_scene_and_text, _encode_grounded),
}
