"""Printing the engine's notes on standard error: each once, and a bounded number in all."""

import logging
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from deixis.app.printing import printable
from deixis.engine.notes import LOGGER

MAX_NOTES_PER_GROUP = 3
MAX_GROUPS = 30
_VARIABLE_PARTS = re.compile(r"^.*?: |\d[\d,.]*")


class _NoteHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._seen_texts: set[str] = set()
        self._printed_texts: dict[str, list[str]] = defaultdict(list)
        self._omitted_counts: Counter[str | None] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if text in self._seen_texts:
            return
        self._seen_texts.add(text)
        group = getattr(record, "group", None) or _VARIABLE_PARTS.sub("", text)
        if group not in self._printed_texts and len(self._printed_texts) == MAX_GROUPS:
            self._omitted_counts[None] += 1
        elif len(self._printed_texts[group]) == MAX_NOTES_PER_GROUP:
            self._omitted_counts[group] += 1
        else:
            self._printed_texts[group].append(text)
            _print_note(text)

    def print_omitted_counts(self) -> None:
        for group, count in self._omitted_counts.items():
            _print_note(
                f"{count:,} more, of other kinds."
                if group is None
                else f"{count:,} more like this: {self._printed_texts[group][0]}"
            )


@contextmanager
def print_notes() -> Iterator[None]:
    """Print the notes that are emitted during the block, and at its end the counts of those that were omitted."""
    handler = _NoteHandler()
    LOGGER.addHandler(handler)
    LOGGER.propagate = False  # A library may have given the root logger a handler.
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.propagate = True
        handler.print_omitted_counts()


@contextmanager
def defer_notes() -> Iterator[list[str]]:
    """Hold back the block's notes. Those whose text ends with an entry that it adds to the list are then dropped."""
    records: list[logging.LogRecord] = []
    dropped_texts: list[str] = []

    def defer_record(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    LOGGER.addFilter(defer_record)
    try:
        yield dropped_texts
    finally:
        LOGGER.removeFilter(defer_record)
        for record in records:
            if not record.getMessage().endswith(tuple(dropped_texts)):
                LOGGER.handle(record)


def _print_note(text: str) -> None:
    # `sys.stderr` is looked up each time: a progress bar replaces it in order to print above itself.
    print(f"note: {printable(text)}", file=sys.stderr, flush=True)
