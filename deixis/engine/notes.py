"""Notes: what the user must know about an input that was accepted, such as skipped frames or assumed units."""

import logging

LOGGER = logging.getLogger("deixis")


def emit_note(text: str, *, group: str | None = None) -> None:
    """Log `text` as a warning. The command line prints each distinct note once, on standard error.

    Of one `group` it prints only the first few, and counts the rest. By default, notes are in one group if they differ
    only in numbers and in a leading "name: ".
    """
    LOGGER.warning("%s", text, extra={"group": group})
