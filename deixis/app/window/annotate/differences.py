"""Rich text that shows how a description differs from its original."""

import re
from difflib import SequenceMatcher
from html import escape

from deixis.engine.scene.description import Description, inline

_TOKEN = re.compile(r"\w+|\s+|.")
_MAX_TOKEN_COUNT = 2000
"""The comparison is quadratic, and runs on every keystroke."""


def format_description(description: Description) -> str:
    """One line with all that an annotator can change: the text, its links, its targets and its answers."""
    parts = [
        inline(description.text, description.phrases),
        f"Target: {', '.join(map(str, description.targets)) or 'none'}",
    ]
    if description.answers:
        parts.append(f"Answers: {' | '.join(description.answers)}")
    return "  ·  ".join(parts)


def format_difference(original: Description, edited: Description) -> tuple[str, str]:
    """Both as HTML, with removed words struck out in the first and inserted words in bold in the second."""
    original_tokens = _TOKEN.findall(format_description(original))
    edited_tokens = _TOKEN.findall(format_description(edited))
    opcodes = [("equal", 0, len(original_tokens), 0, len(edited_tokens))]
    if len(original_tokens) + len(edited_tokens) <= _MAX_TOKEN_COUNT:
        opcodes = list(SequenceMatcher(None, original_tokens, edited_tokens).get_opcodes())
    original_html = edited_html = ""
    for operation, original_start, original_end, edited_start, edited_end in opcodes:
        removed = escape("".join(original_tokens[original_start:original_end]))
        inserted = escape("".join(edited_tokens[edited_start:edited_end]))
        original_html += removed if operation == "equal" else f"<s>{removed}</s>"
        edited_html += inserted if operation == "equal" else f"<b><u>{inserted}</u></b>"
    return original_html, edited_html
