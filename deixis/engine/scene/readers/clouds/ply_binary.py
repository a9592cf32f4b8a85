"""The body of a binary PLY file, whose lists may differ in length from row to row."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

type Columns = dict[str, np.ndarray]

_LIST_SEPARATOR = ", ($LIST,)"
"""trimesh's header parser puts it between a list's length type and its item type."""


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None


def parse_elements(elements: Mapping[str, Any], body: bytes) -> dict[str, Columns]:
    """Return each element's columns. A column of lists is 2D if all have one length, and an object array if not."""
    tables = {}
    offset = 0
    for name, element in elements.items():
        properties = [_parse_property(*item) for item in element["properties"].items()]
        row_count = element["length"]
        if not (row_count and properties):
            continue
        try:
            tables[name], offset = _parse_uniform_rows(properties, row_count, body, offset) or _parse_ragged_rows(
                properties, row_count, body, offset
            )
        except struct.error:
            raise ValueError(f"it ends before the {row_count:,} rows of {name} that its header claims") from None
    if body[offset:].strip(b"\r\n \t\x00\x1a"):
        raise ValueError(f"it holds {len(body) - offset:,} bytes more than its header claims")
    return tables


def _parse_property(name: str, type_code: str) -> _Property:
    length_code, _, item_code = type_code.rpartition(_LIST_SEPARATOR)
    return _Property(name, np.dtype(item_code), np.dtype(length_code) if length_code else None)


def _parse_uniform_rows(
    properties: list[_Property], row_count: int, body: bytes, offset: int
) -> tuple[Columns, int] | None:
    """Return None unless every row's lists are as long as the first row's."""
    first_row, _ = _parse_ragged_rows(properties, 1, body, offset)
    fields: list[tuple[Any, ...]] = []
    list_lengths = {}
    for name, dtype, length_dtype in properties:
        if length_dtype is None:
            fields.append((name, dtype))
        else:
            list_lengths[f"{name} length"] = len(first_row[name][0])
            fields += [(f"{name} length", length_dtype), (name, dtype, (len(first_row[name][0]),))]
    end = offset + row_count * np.dtype(fields).itemsize
    if end > len(body):
        if not list_lengths:
            raise struct.error
        return None
    rows = np.frombuffer(body, np.dtype(fields), row_count, offset)
    if any((rows[field] != length).any() for field, length in list_lengths.items()):
        return None
    return {name: rows[name] for name, _, _ in properties}, end


def _parse_ragged_rows(properties: list[_Property], row_count: int, body: bytes, offset: int) -> tuple[Columns, int]:
    """Raises `struct.error` at the end of `body`."""
    values: list[list[Any]] = [[] for _ in properties]
    layouts = [
        (column, _make_struct(dtype), None if length_dtype is None else _make_struct(length_dtype))
        for column, (_, dtype, length_dtype) in zip(values, properties, strict=True)
    ]
    for _ in range(row_count):
        for column, item, prefix in layouts:
            if prefix is None:
                column.append(item.unpack_from(body, offset)[0])
                offset += item.size
            else:
                (length,) = prefix.unpack_from(body, offset)
                column.append(
                    struct.unpack_from(f"{item.format[0]}{length}{item.format[1]}", body, offset + prefix.size)
                )
                offset += prefix.size + length * item.size
    columns = {
        name: np.fromiter(column, dtype if length_dtype is None else object, row_count)
        for column, (name, dtype, length_dtype) in zip(values, properties, strict=True)
    }
    return columns, offset


def _make_struct(dtype: np.dtype) -> struct.Struct:
    code = {"i8": "q", "u8": "Q"}.get(dtype.str[1:], dtype.char)
    return struct.Struct((">" if dtype.str[0] == ">" else "<") + code)
