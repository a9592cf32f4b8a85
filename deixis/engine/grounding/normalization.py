"""Reducing typed or pasted text to what its reader sees, with a map back to the original offsets."""

import re
import unicodedata
from typing import NamedTuple

_CLEAN_TEXT = re.compile(r"[!-~]+(?: [!-~]+)*")
_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")
_INVISIBLE_MARK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Unicode's default-ignorable code points outside the categories Cf and Cc: variation selectors and fillers."""
_ASCII_EQUIVALENTS = str.maketrans("\u2010\u2018\u2019\u02bc\u2800", "-''' ")
"""The hyphen, typographic apostrophes and the blank Braille pattern, which NFKC leaves alone."""


class NormalizedText(NamedTuple):
    text: str
    source_spans: list[tuple[int, int]]
    """For each character of `text`, the half-open span of the original text that it came from."""

    def get_source_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the span of the original text that corresponds to `text[start:end]`."""
        if start < end:
            return self.source_spans[start][0], self.source_spans[end - 1][1]
        offset = self.source_spans[start - 1][1] if start else 0
        return offset, offset


def normalize_text(text: str) -> NormalizedText:
    """Apply NFKC, drop invisible characters, replace each run of white space by one space, and strip both ends."""
    if _CLEAN_TEXT.fullmatch(text):
        return NormalizedText(text, [(index, index + 1) for index in range(len(text))])
    characters: list[str] = []
    source_spans: list[tuple[int, int]] = []
    for cluster, span in _split_clusters(text):
        for character in unicodedata.normalize("NFKC", cluster).translate(_ASCII_EQUIVALENTS):
            if character.isspace() and characters[-1:] in ([], [" "]):
                continue
            characters.append(" " if character.isspace() else character)
            source_spans.append(span)
    normalized = "".join(characters).rstrip(" ")
    return NormalizedText(normalized, source_spans[: len(normalized)])


def _split_clusters(text: str) -> list[tuple[str, tuple[int, int]]]:
    """Return each visible or white-space character together with its combining marks, and their span."""
    clusters: list[tuple[str, tuple[int, int]]] = []
    # Null characters take the place of colour codes, so that the offsets hold.
    for index, character in enumerate(_COLOR_CODE.sub(lambda match: "\0" * len(match[0]), text)):
        is_control = unicodedata.category(character) in ("Cf", "Cc") and not character.isspace()
        if is_control or _INVISIBLE_MARK.match(character):
            continue
        if clusters and unicodedata.combining(character):
            base, (start, _) = clusters[-1]
            clusters[-1] = base + character, (start, index + 1)
        else:
            clusters.append((character, (index, index + 1)))
    return clusters
