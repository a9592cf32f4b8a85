"""Which descriptions are unfit to export or train on."""

from deixis.engine.scene.description import Description

EXCLUSION_REASONS = {
    "draft": "are drafts, with no text, target or answer",
    "deleted_object": "link to a deleted object",
    "conflict": "have an unresolved conflict",
}


def is_draft(description: Description, original: Description | None) -> bool:
    """Return whether an annotator has left `description` unfinished. `original` is None if it was added.

    A text without targets is deliberate if one of its phrases names nothing, or if its source had no targets either.
    """
    if not description.text.strip():
        return True
    if description.purpose == "question":
        return not description.answers and (original is None or bool(original.answers))
    if description.targets or (description.purpose == "caption" and description.level != "object"):
        return False
    names_nothing = any(not link.objects for link in description.phrases)
    return not names_nothing and (original is None or bool(original.targets))
