"""What a `text` or `review` record annotates. Its key holds the content, since ids and rows can change."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from deixis.annotate import records, spans
from deixis.annotate.importing import family
from deixis.annotate.records import SUBJECT, TEXT, Key
from deixis.engine.scene.description import Description, Id, Link

_NAME = re.compile(r"(.*)\t([0-9a-f]{16})\t([0-9a-f]{16})", re.DOTALL)
_TOKEN = re.compile(r"\w+|\W")
_POSITIONAL_FAMILIES = frozenset({"nr3d", "sr3d", "inline", "grounded", "sr3d+"})
_TEXT_FIELDS = frozenset({"id", "text", "phrases", "claims"})


class Subject(NamedTuple):
    """A description as the annotator's source file had it."""

    id: str
    fingerprint: int
    """Of the scene, text, targets, task and answers: a row that differs in these is another description."""
    links_digest: int
    """Of the phrases. It tells apart the versions of a description that have one fingerprint."""

    @property
    def name(self) -> str:
        """The second half of the records' keys."""
        return f"{self.id}\t{self.fingerprint:016x}\t{self.links_digest:016x}"


def make_subject(description: Description, fingerprint: int | None = None) -> Subject:
    """`fingerprint` is that of `description`, if the caller has it."""
    links = [(link.start, link.end, sorted(map(str, link.objects))) for link in description.phrases]
    return Subject(str(description.id), fingerprint or compute_fingerprint(description), _hash_value(links))


def compute_fingerprint(description: Description) -> int:
    """Return a 64-bit hash that ignores white space and Unicode normal form. Stores hold it: never change it."""
    text = unicodedata.normalize("NFC", " ".join(description.text.split()))
    targets = sorted(map(str, description.targets))
    return _hash_value((description.scene, text, targets, description.purpose, sorted(description.answers)))


def find_subject(store_records: Mapping[Key, bytes], name: str) -> Subject | None:
    """Return None for an added description, and for a version 1 verdict that has not been migrated."""
    if subject := parse_name(name) or parse_name(store_records.get((SUBJECT, name), b"").decode()):
        return subject
    value = store_records.get((TEXT, name))
    original = records.edited(value).original if value else None
    return make_subject(original) if original else None


def parse_name(name: str) -> Subject | None:
    """The inverse of `Subject.name`. Return None for a bare id."""
    match = _NAME.fullmatch(name)
    return Subject(match[1], int(match[2], 16), int(match[3], 16)) if match else None


def is_positional(description_id: Id) -> bool:
    """Return whether the id counts rows of a file that has no ids, so that sorting the file changes it."""
    return family(description_id) in _POSITIONAL_FAMILIES


def rebase_edit(edited: Description, original: Description, base: Description) -> Description:
    """Return `edited` with the id of `base`, and with the fields of `base` that the edit of `original` left alone."""
    if original == base:
        return edited
    if compute_fingerprint(original) != compute_fingerprint(base):
        return replace(edited, id=base.id)
    names = [name for name in Description.__struct_fields__ if name not in _TEXT_FIELDS]
    if base.phrases and not original.phrases:  # The edit was made in a format without phrases.
        unchanged_links = [
            link
            for link in _remap_phrases(base, edited.text)
            if not any(link.start < new_link.end and new_link.start < link.end for new_link in edited.phrases)
        ]
        links = sorted([*edited.phrases, *unchanged_links], key=lambda link: link.start)
        edited = replace(edited, phrases=tuple(links))
    elif edited.text == original.text == base.text:
        names.append("phrases")
    fields = {name: getattr(base, name) for name in names if getattr(edited, name) == getattr(original, name)}
    return replace(edited, id=base.id, **fields)


def _remap_phrases(description: Description, text: str) -> tuple[Link, ...]:
    """Return the phrases of `description` after each word-level change that turns its text into `text`."""
    old_tokens = _TOKEN.findall(description.text)
    new_tokens = _TOKEN.findall(text)
    opcodes = SequenceMatcher(None, old_tokens, new_tokens, autojunk=False).get_opcodes()
    for operation, old_start, old_end, new_start, new_end in reversed(opcodes):
        if operation != "equal":
            start, end = (sum(map(len, old_tokens[:index])) for index in (old_start, old_end))
            description = spans.rewritten(description, start, end, "".join(new_tokens[new_start:new_end]))
    return description.phrases


def _hash_value(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(value), digest_size=8).digest())
