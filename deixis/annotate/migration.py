"""Finding what the records of a version 1 store annotate.

Their keys are bare ids. An edit holds its original, but a verdict holds nothing of its text, so that has to come from
the source file. The migration only adds one `subject` record for each id: keys, values and history stay as they are.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deixis.annotate import records
from deixis.annotate.importing import family, read_texts
from deixis.annotate.index import Index
from deixis.annotate.records import SCENE, TEXT, Key
from deixis.annotate.sites import Sites
from deixis.annotate.store import Store
from deixis.annotate.subjects import Subject, compute_fingerprint, find_subject, is_positional, make_subject
from deixis.engine.errors import DeixisError
from deixis.engine.notes import emit_note
from deixis.engine.scene.description import Description


class Migration(NamedTuple):
    subjects: dict[str, Subject]
    """By id."""
    is_certain: bool
    """False if another file or data set might be the one that was annotated."""


class _Candidate(NamedTuple):
    path: Path
    descriptions: Mapping[str, Description]
    """Those with the store's ids."""


def infer_subjects(store: Store, ids: Sequence[str], index: Index, sites: Sites) -> Migration:
    """Return the subjects of those `ids` that have an edit or are in the source file of `index`."""
    subjects = {name: subject for name in ids if (subject := find_subject(store.records, name))}
    verdict_ids = [name for name in ids if name not in subjects]
    rows = index.numbers(ids)
    if index.source is None or not any(name in rows for name in verdict_ids):
        return Migration(subjects, is_certain=True)
    opened = _Candidate(index.source, dict(zip(rows, index.get_descriptions(rows.values()), strict=True)))

    def get_verdict_subjects(candidate: _Candidate) -> dict[str, Subject]:
        descriptions = candidate.descriptions
        return {name: make_subject(descriptions[name]) for name in verdict_ids if name in descriptions}

    def rank_candidate(candidate: _Candidate) -> tuple[int, int, bool]:
        is_published = candidate.path.stem.lower() == index.family
        return _score_originals(store.records, candidate), len(candidate.descriptions), is_published

    own_subjects = get_verdict_subjects(opened)
    rivals = [
        candidate
        for candidate in (_read_siblings(index, set(ids)) if any(map(is_positional, own_subjects)) else ())
        if any(
            own_subjects.get(name, subject).fingerprint != subject.fingerprint
            for name, subject in get_verdict_subjects(candidate).items()
        )
    ]
    best = max([opened, *rivals], key=rank_candidate)
    if rank_candidate(best)[0] < 0:
        emit_note(
            f"{store.path} has {len(own_subjects):,} version 1 verdicts that are not applied: its edits show that it"
            f" was made on other texts than those in {opened.path}. Open it once with the file that was annotated."
        )
        return Migration(subjects, is_certain=True)
    is_certain = all(rank_candidate(rival) < rank_candidate(opened) for rival in rivals)
    if not is_certain:
        other = max(rivals, key=rank_candidate) if best is opened else opened
        emit_note(
            f"{store.path} is version 1, which keys verdicts by row, and {best.path.name} and {other.path.name} have"
            f" different rows. The verdicts are taken to be on the rows of {best.path.name}. If they were made on"
            f" {other.path.name}, move {best.path.name} to another directory and open {other.path.name} once."
        )
    scenes = {opened.descriptions[name].scene for name in own_subjects}
    is_certain = is_certain and all(_is_annotated_scene(store.records, sites, scene) for scene in scenes)
    return Migration(subjects | get_verdict_subjects(best), is_certain)


def _is_annotated_scene(store_records: Mapping[Key, bytes], sites: Sites, scene: str) -> bool:
    """Return False if the store's fingerprint of `scene` is absent or differs. No scan is opened to find out."""
    with suppress(DeixisError):
        return not sites.at_hand(scene) or store_records.get((SCENE, scene)) == sites[scene].fingerprint.encode()
    return False


def _score_originals(store_records: Mapping[Key, bytes], candidate: _Candidate) -> int:
    """Return the number of edits whose text `candidate` has under their id, less the number whose text it has not."""
    score = 0
    for name, description in candidate.descriptions.items():
        if value := store_records.get((TEXT, name)):
            edit = records.edited(value)
            fingerprints = {compute_fingerprint(version) for version in (edit.original, edit.now) if version}
            score += 1 if compute_fingerprint(description) in fingerprints else -1
    return score


def _read_siblings(index: Index, ids: set[str]) -> list[_Candidate]:
    """Read the other CSV files beside the source, such as the published one of which it is a sorted copy."""
    assert index.source
    candidates = []
    for path in sorted(index.source.parent.glob("*.csv")):
        if path != index.source:
            with suppress(DeixisError):
                descriptions = {
                    str(description.id): description
                    for description in read_texts(path)
                    if family(description.id) == index.family and description.id in ids
                }
                candidates.append(_Candidate(path, descriptions))
    return candidates
