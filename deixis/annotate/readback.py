"""Verification of an export: each record that was read back is compared with its source, field by field."""

from collections.abc import Iterator
from typing import Any

from deixis.annotate import spans
from deixis.annotate.importing import Record
from deixis.engine.evaluation.splits import normalize_split
from deixis.engine.scene.description import Description

REVIEW_KEY = "review"
"""The key under which our JSON Lines holds a description's `Review`."""

_DERIVED_FIELDS = frozenset("ann_id dataset entities instance_type object_name object_names token tokens".split())
"""Extra fields that only repeat a description's id, text or phrases, or a scene's labels."""
_REVIEW_FIELD_NAMES = {"done": "author", "reviewed": "reviewer"}
_SEPARATELY_COMPARED_FIELDS = ("id", "scene", "text", "targets", "phrases", "task", "answers", "split")
_OPTIONAL_FIELDS = [name for name in Description.__struct_fields__ if name not in _SEPARATELY_COMPARED_FIELDS]


def has_same_meaning(source: Record, result: Record) -> bool:
    """Return whether `result` says nothing that `source` does not. It may lack optional fields and phrases."""
    expected = source.description
    actual = result.description
    if source.is_scored != result.is_scored:
        return False
    return expected == actual or (
        (expected.scene, expected.purpose, expected.answers) == (actual.scene, actual.purpose, actual.answers)
        and expected.text.split() == actual.text.split()
        and spans.names(expected.targets) == spans.names(actual.targets)
        and _has_only_source_phrases(expected, actual)
    )


def list_dropped_fields(source: Record, result: Record, regenerated_fields: frozenset[tuple[str, str]]) -> set[str]:
    """Return the names of the fields that have a value in `source` and lack it in `result`.

    The (format, name) pairs of `regenerated_fields` were outdated by an edit, so any value in `result` counts.
    """
    dropped_fields = set(_compare_descriptions(source.description, result.description))
    for format_name, fields in source.extra_fields.items():
        result_fields = result.extra_fields.get(format_name, {})
        for name, value in fields.items():
            if name in _DERIVED_FIELDS or _is_blank(value):
                continue
            result_value = result_fields.get(name)
            if _is_blank(result_value) if (format_name, name) in regenerated_fields else result_value != value:
                is_review = name == REVIEW_KEY and isinstance(value, dict)
                dropped_fields.update((_REVIEW_FIELD_NAMES.get(key, key) for key in value) if is_review else [name])
    return dropped_fields


def _is_blank(value: Any) -> bool:
    return value in (None, "", [], {})


def _compare_descriptions(expected: Description, actual: Description) -> Iterator[str]:
    if expected == actual:
        return
    if str(expected.id) != str(actual.id):
        yield "id"
    if expected.text != actual.text:
        yield "whitespace"
    if not _has_equal_phrases(expected, actual):
        yield "phrases"
    if expected.split and normalize_split(expected.split) != normalize_split(actual.split):
        yield "split"
    yield from (name for name in _OPTIONAL_FIELDS if getattr(expected, name) != getattr(actual, name))


def _has_equal_phrases(expected: Description, actual: Description) -> bool:
    if (expected.text, expected.phrases) == (actual.text, actual.phrases):
        return True
    return len(expected.phrases) == len(actual.phrases) and _list_phrases(expected) == _list_phrases(actual)


def _has_only_source_phrases(expected: Description, actual: Description) -> bool:
    """Return whether each phrase of `actual` overlaps a phrase of `expected` with the same objects."""
    if not actual.phrases or _has_equal_phrases(expected, actual):
        return True
    expected_phrases = _list_phrases(expected)
    return all(
        any(start < end_2 and start_2 < end and objects == objects_2 for start_2, end_2, objects_2 in expected_phrases)
        for start, end, objects in _list_phrases(actual)
    )


def _list_phrases(description: Description) -> list[tuple[int, int, list[str]]]:
    """Return each phrase's span and objects. Offsets skip whitespace, which some formats normalize."""

    def count_visible_characters(offset: int) -> int:
        return sum(map(len, description.text[:offset].split()))

    return sorted(
        (count_visible_characters(link.start), count_visible_characters(link.end), sorted(spans.names(link.objects)))
        for link in description.phrases
    )
