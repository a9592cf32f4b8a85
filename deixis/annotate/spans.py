"""Changes to one description. Its phrases follow its text. Offsets are in code points."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from deixis.engine.grounding.normalization import normalize_text
from deixis.engine.grounding.parsing import Mention, parse
from deixis.engine.scene.description import Description, Id, Link


def difference(old: str, new: str, cursor: int | None = None) -> tuple[int, int, int]:
    """The one replacement that leads from `old` to `new`: its start, its old end and its new end.

    Where letters repeat, the `cursor` in `new`, which an editor leaves at the end of a change, says which were meant.
    """
    tail = _shared(old[::-1], new[::-1])
    tail = tail if cursor is None else min(tail, len(new) - cursor)
    return _shared(old[: len(old) - tail], new[: len(new) - tail]), len(old) - tail, len(new) - tail


def rewritten(description: Description, start: int, end: int, words: str) -> Description:
    """With `words` in place of `text[start:end]`. Letters typed against a phrase join it; a deleted phrase is gone."""
    text, shift = description.text[:start] + words + description.text[end:], len(words) - (end - start)
    leading, trailing = _run(words), _run(words[::-1])
    links: list[Link] = []
    for link in description.phrases:
        if link.start <= start and end <= link.end and (start < end or link.start < start < link.end):
            span = link.start, link.end + shift
        elif link.end <= start:
            span = link.start, link.end + leading * (link.end == start)
        elif link.start >= end:
            span = link.start + shift - trailing * (link.start == end), link.end + shift
        else:  # What is left of it on either side.
            span = (link.start, start) if link.start < start else (end + shift, link.end + shift)
        first = max(span[0], links[-1].end) if links else span[0]
        if first < span[1] and text[first : span[1]].strip():
            links.append(Link(first, span[1], link.objects))
    return _changed(description, text=text, phrases=tuple(links))


def replaced(description: Description, old: str, new: str) -> Description:
    """Every whole-word `old`, in any case. A capital at its start is kept."""
    pattern = re.compile(rf"(?<!\w){re.escape(old)}(?!\w)", re.IGNORECASE)
    for found in reversed(list(pattern.finditer(description.text))):
        words = new[:1].upper() + new[1:] if found[0][:1].isupper() and not old[:1].isupper() else new
        description = rewritten(description, *found.span(), words) if words != found[0] else description
    return description


def linked(description: Description, start: int, end: int, objects: Sequence[Id]) -> Description:
    """Link `text[start:end]` to `objects`, which is empty for what is not there.

    The targets follow their phrase. A description without targets gets them only from a link of its subject.
    """
    words = description.text[start:end]
    start, end = start + len(words) - len(words.lstrip()), start + len(words.rstrip())
    if start >= end:
        return description
    old = [link for link in description.phrases if link.start < end and start < link.end]
    links = sorted(
        [*(link for link in description.phrases if link not in old), Link(start, end, tuple(objects))],
        key=lambda link: link.start,
    )
    aimed = any(is_target(description, link) for link in old)
    if not (aimed or description.targets or any(not link.objects for link in description.phrases)):
        aimed = is_subject(description, start, end)
    return _changed(description, phrases=tuple(links), targets=tuple(objects) if aimed else description.targets)


def unlinked(description: Description, start: int, end: int) -> Description:
    return _changed(
        description, phrases=tuple(one for one in description.phrases if one.end <= start or end <= one.start)
    )


def parse_noun_phrases(text: str) -> list[Mention]:
    """The subject of `text` and then its anchors, with offsets into `text`."""
    normalized = normalize_text(text)
    expression = parse(normalized.text)
    phrases = []
    for phrase in (expression.subject, *(anchor for _, anchors in expression.relations for anchor in anchors)):
        start, end = normalized.get_source_span(phrase.start, phrase.end)
        phrases.append(dataclasses.replace(phrase, start=start, end=end))
    return phrases


def is_subject(description: Description, start: int, end: int) -> bool:
    """Whether `text[start:end]` is in the noun phrase that the text is about, as opposed to an anchor's."""
    subject = parse_noun_phrases(description.text)[0]
    return subject.start < end and start < subject.end


def is_target(description: Description, link: Link) -> bool:
    return names(link.objects) == names(description.targets)


def aimed_at(description: Description, objects: Sequence[Id]) -> Description:
    return _changed(description, targets=tuple(objects))


def redirected(description: Description, old: Id, new: Id) -> Description:
    """With one object in place of another, wherever it is named."""

    def swapped(objects: Sequence[Id]) -> tuple[Id, ...]:
        return tuple({str(one): one for one in (new if str(one) == str(old) else one for one in objects)}.values())

    links = tuple(Link(link.start, link.end, swapped(link.objects)) for link in description.phrases)
    return _changed(description, phrases=links, targets=swapped(description.targets))


def halves(description: Description, at: int) -> tuple[Description, Description]:
    """What comes before and after. A half that links objects but not the target is about its first phrase."""
    text = description.text
    parts = (
        rewritten(description, len(text[:at].rstrip()), len(text), ""),
        rewritten(description, 0, len(text) - len(text[at:].lstrip()), ""),
    )
    first, second = (
        aimed_at(part, part.phrases[0].objects)
        if part.phrases and not any(is_target(part, one) for one in part.phrases)
        else part
        for part in parts
    )
    return first, second


def mentioned(description: Description) -> set[str]:
    return names(description.targets).union(*(names(link.objects) for link in description.phrases))


def names(objects: Iterable[Id]) -> set[str]:
    """Files give the same id as a number and as a string."""
    return set(map(str, objects))


def _changed(description: Description, **fields: object) -> Description:
    """The generator's claims are of the text and links as it made them."""
    new = replace(description, **fields)
    return description if new == description else replace(new, claims=())


def _shared(first: str, second: str) -> int:
    """How many characters they start with in common."""
    return next(
        (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )


def _run(words: str) -> int:
    """How many characters at the start are part of a word."""
    return next((at for at, one in enumerate(words) if unicodedata.category(one)[0] not in "LNM"), len(words))
