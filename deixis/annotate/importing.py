"""Readers of every annotation format, as descriptions. `docs/exporting.md` lists the formats."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deixis.engine import cache
from deixis.engine.answer import TASKS, Task
from deixis.engine.errors import ScanError, reading
from deixis.engine.evaluation import benchmarks
from deixis.engine.evaluation.records import at_line, json_value, typed, unescape_formula
from deixis.engine.scene.description import Claim, Description, Id, Link, from_inline
from deixis.engine.scene.readers.tables import stream_lines
from deixis.engine.synvl3d.language.nouns import every_noun

SOURCE_FIELDS_KEY = "source_fields"
"""The key under which our JSON Lines holds the extra fields of other formats."""
NESTED_FIELDS = "nested"
"""The key of `Record.extra_fields` for unknown keys inside phrases and claims, which no format writes."""

_PARSED_FIELDS = {
    "nr3d": {"scan_id", "target_id", "utterance", "split", "case_id"},
    "scanrefer": {"scene_id", "object_id", "description", "case_id"},
    "multi3drefer": {"scene_id", "object_ids", "description", "case_id"},
    "scanqa": {"scene_id", "question_id", "question", "answers", "object_ids"},
    "sqa3d": {"scene_id", "question_id", "answers"},
    "video3d": {"id", "video", "conversations", "annotations"},
    "grounded": {"scene_id", "description", "all_phrases_positions", "object_ids", "targets", "task", "answers"},
    "jsonl": {*Description.__struct_fields__, SOURCE_FIELDS_KEY},
}
"""By format, the fields whose whole content a `Description` holds."""
_NESTED_TYPES: dict[str, type[Struct]] = {"phrases": Link, "claims": Claim}
_MAX_TOKEN_GAP = 12
_MIN_TOKEN_SIMILARITY = 0.6
_WORD = re.compile(r"[\w\u0300-\u036f]+")
_INLINE_HEADER = re.compile(r"(scene|scan)([ _](id|name))?\t(text|description|utterance)", re.IGNORECASE)
_FAMILY_PREFIX = re.compile(r"([a-z0-9]+):")
_SPACE = re.compile(r"\s")
_Entities = list[tuple[list[int], list[str]]]


class Record(NamedTuple):
    """A description with the rest of its source row."""

    description: Description
    extra_fields: dict[str, dict[str, Any]]
    """By format name, the row's fields that `description` does not hold."""
    is_scored: bool = True
    """As in `BenchmarkRow`. A row that is not scored is not one of a data set's descriptions."""


class Overrides(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What inline text and Grounded 3D-LLM's format have no field for. Our exports add it where it is needed."""

    targets: tuple[Id, ...] | None = None
    """None for the objects of the first phrase."""
    task: Task | None = None
    answers: tuple[str, ...] = ()


class _GroundedRow(Overrides, kw_only=True, forbid_unknown_fields=False):
    scene_id: str
    description: str
    all_phrases_positions: list[tuple[int, int]]
    object_ids: list[list[Id]]
    lang_type: Any = None


def read_texts(path: Path, dataset: Path | None = None) -> Iterator[Description]:
    """Yield the descriptions of `path`. A benchmark's ids are prefixed with its name, as in `nr3d:`."""
    if path.suffix.lower() == ".jsonl":
        return benchmarks.read_descriptions(path)
    return (record.description for record in read_records(path, dataset) if record.is_scored)


def read_records(path: Path, dataset: Path | None = None) -> Iterator[Record]:
    """Yield every row of `path`, with all its fields."""
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        return _read_jsonl(path)
    if suffix == ".txt":
        return _assign_content_ids("inline", _read_inline(path))
    if suffix in benchmarks.CSV_SUFFIXES:
        return _convert_benchmark(path, benchmarks.read_benchmark(path, dataset))
    content = json_value(path)
    if "all_phrases_positions" in benchmarks.get_first_row_keys(content):
        return _assign_content_ids("grounded", _parse_grounded(path, content))
    return _convert_benchmark(path, benchmarks.parse_benchmark_json(path, content, dataset))


def family(name: Id) -> str:
    """Return the benchmark prefix of the description id `name`, or an empty string."""
    match = _FAMILY_PREFIX.match(str(name))
    return match[1] if match else ""


def format_id(family_name: str, local_id: str) -> str:
    """Return `local_id` with the prefix that `family` reads as `family_name`."""
    return f"{family_name}:{local_id}" if family_name else local_id


def parse_ids(object_ids: Iterable[Id]) -> tuple[Id, ...]:
    """Convert the ids that are canonical decimal numbers to integers."""
    return tuple(int(name) if re.fullmatch(r"0|[1-9][0-9]{0,17}", str(name)) else name for name in object_ids)


def _select_extra_fields(format_name: str, fields: dict[str, Any]) -> dict[str, dict[str, Any]]:
    extra_fields = {name: value for name, value in fields.items() if name not in _PARSED_FIELDS[format_name]}
    return {format_name: extra_fields} if extra_fields else {}


def _assign_content_ids(prefix: str, records: Iterable[Record]) -> Iterator[Record]:
    """Derive ids from the scene and the text. Row numbers would apply one file's edits to another file's rows."""
    counts: Counter[str] = Counter()
    for record in records:
        key = f"{prefix}:{record.description.scene}|{cache.digest(record.description.text)[:10]}"
        counts[key] += 1
        yield record._replace(description=replace(record.description, id=f"{key}|{counts[key]}"))


def _read_jsonl(path: Path) -> Iterator[Record]:
    for line, description in benchmarks.read_description_lines(path):
        if msgspec.json.encode(description) == line.rstrip().encode():  # As Deixis writes it, with no other field.
            yield Record(description, {})
            continue
        with reading(path, "JSON Lines"):
            fields = msgspec.json.decode(line)
        extra_fields = _select_extra_fields("jsonl", fields)
        if SOURCE_FIELDS_KEY in fields:
            extra_fields = typed(path, fields[SOURCE_FIELDS_KEY], dict[str, dict[str, Any]]) | extra_fields
        nested_fields = {
            f"{name}.{key}": value
            for name, item_type in _NESTED_TYPES.items()
            for item in fields.get(name, ())
            for key, value in item.items()
            if key not in item_type.__struct_fields__
        }
        yield Record(description, extra_fields | {NESTED_FIELDS: nested_fields} if nested_fields else extra_fields)


def _convert_benchmark(path: Path, file: benchmarks.BenchmarkFile) -> Iterator[Record]:
    for case, fields, is_scored in file.rows:
        task = TASKS[case.protocol]
        description_id = f"{case.benchmark}:{case.id}"
        targets = parse_ids(case.targets)
        description = Description(description_id, case.scene, "object", case.text, targets, (), task, split=case.split)
        extra_fields = _select_extra_fields(file.format_name, fields)
        if task == "caption":
            for index, text in enumerate(case.answers):
                yield Record(replace(description, id=f"{description_id}|{index}", text=text), extra_fields)
            continue
        try:
            phrases = _parse_entities(case.text, fields) if file.format_name in ("nr3d", "scanrefer") else ()
        except IndexError, ValueError, SyntaxError, RecursionError, MemoryError:
            raise ScanError(f"{path}: the entities of {case.id} are not lists that index its tokens.") from None
        yield Record(replace(description, answers=case.answers, phrases=phrases), extra_fields, is_scored)


def _parse_entities(text: str, fields: dict[str, Any]) -> tuple[Link, ...]:
    """Return the phrases of a ScanEnts3D row. A CSV row holds its lists as Python literals."""
    if not fields.get("entities"):
        return ()
    values = fields.get("token", fields.get("tokens", [])), fields["entities"]
    lists = [ast.literal_eval(value) if isinstance(value, str) else value for value in values]
    tokens, entities = msgspec.convert(lists, tuple[list[str], _Entities], strict=False)
    if any(index < 0 for indices, _ in entities for index in indices):
        raise IndexError
    spans = _align_tokens(text, tokens)
    return _resolve_overlaps(
        Link(spans[min(indices)][0], spans[max(indices)][1], parse_ids(name.partition("_")[0] for name in objects))
        for indices, objects in entities
        if indices
    )


def _align_tokens(text: str, tokens: list[str]) -> list[tuple[int, int]]:
    """Return each token's span. Tokens are spell-checked, so one that is not in `text` matches a similar next word."""
    spans = []
    offset = 0
    for token in tokens:
        match = re.compile(re.escape(token), re.IGNORECASE).search(text, offset, offset + len(token) + _MAX_TOKEN_GAP)
        if not match and (word := _WORD.search(text, offset)):
            match = word if SequenceMatcher(None, word[0].lower(), token).ratio() >= _MIN_TOKEN_SIMILARITY else None
        spans.append(match.span() if match else (offset, offset))
        offset = spans[-1][1]
    return spans


def _make_description(scene: str, text: str, links: Sequence[Link], overrides: Overrides) -> Description:
    first_objects = links[0].objects if links else ()
    targets = first_objects if overrides.targets is None else overrides.targets
    return Description("", scene, "object", text, targets, _resolve_overlaps(links), overrides.task, overrides.answers)


def _parse_grounded(path: Path, content: list[dict[str, Any]]) -> Iterator[Record]:
    for index, row in enumerate(typed(path, content, list[_GroundedRow])):
        spans = row.all_phrases_positions
        are_in_text = all(0 <= start <= end <= len(row.description) for start, end in spans)
        if len(spans) != len(row.object_ids) or not are_in_text:
            raise ScanError(f"{path}: the phrases of row {index + 1} do not fit its description and its object_ids.")
        links = [Link(*span, parse_ids(objects)) for span, objects in zip(spans, row.object_ids, strict=True)]
        description = _make_description(row.scene_id, row.description, links, row)
        fields = content[index]
        if row.lang_type in get_args(Task):  # Our own value, which repeats the task.
            fields = {name: value for name, value in fields.items() if name != "lang_type"}
        yield Record(description, _select_extra_fields("grounded", fields))


def _read_inline(path: Path) -> Iterator[Record]:
    """Each line has tab-separated cells: the scene, the text with marks, and optionally `Overrides` as JSON."""
    for line_number, line in stream_lines(path):
        cells = [_unquote_cell(cell.strip()) for cell in line.strip().split("\t")]
        if cells == [""] or _INLINE_HEADER.fullmatch("\t".join(cells)):
            continue
        if len(cells) not in (2, 3):
            raise at_line(path, line_number, "a line must be a scene's name, one tab, and the text")
        try:
            overrides = msgspec.json.decode(cells[2], type=Overrides) if len(cells) == 3 else Overrides()
        except ValueError as error:
            reason = f"the cell after the second tab must be a JSON object of targets, task and answers ({error})"
            raise at_line(path, line_number, reason) from error
        text, links = from_inline(_SPACE.sub(" ", cells[1]), every_noun())
        if not links and len(cells) == 2 and from_inline(cells[0])[1]:
            raise at_line(path, line_number, "the scene's name must come before the text with marks")
        yield Record(_make_description(cells[0], text, links, overrides), {})


def _unquote_cell(cell: str) -> str:
    """Remove a spreadsheet's quoting, in which inner quotes are doubled, and the formula escape."""
    is_quoted = re.fullmatch('"(?:[^"]|"")*"', cell)
    return unescape_formula(cell[1:-1].replace('""', '"') if is_quoted else cell)


def _resolve_overlaps(links: Iterable[Link]) -> tuple[Link, ...]:
    """Sort `links`, merge those with the same span, and truncate each at the start of the next."""
    objects_by_span: dict[tuple[int, int], dict[Id, None]] = {}
    for link in sorted(links, key=lambda link: (link.start, link.end)):
        objects_by_span.setdefault((link.start, link.end), {}).update(dict.fromkeys(link.objects))
    spans = list(objects_by_span)
    resolved_links = []
    for index, (start, end) in enumerate(spans):
        truncated_end = min(end, spans[index + 1][0]) if index + 1 < len(spans) else end
        if start < truncated_end:
            resolved_links.append(Link(start, truncated_end, tuple(objects_by_span[start, end])))
    return tuple(resolved_links)
