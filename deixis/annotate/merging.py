"""Several annotators' files, brought into one. What they differ on becomes a conflict: nothing is chosen for them."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from deixis.annotate import records
from deixis.annotate.alignment import AlignedStore, align_stores
from deixis.annotate.collection import Collection
from deixis.annotate.database import BATCH_TIMEOUT, StoreError
from deixis.annotate.importing import family
from deixis.annotate.records import CONFLICT, MERGED, REVIEW, SCENE, SUBJECT, TEXT, Key, Option
from deixis.annotate.store import Store
from deixis.engine import cache
from deixis.engine.errors import DeixisError, reading
from deixis.engine.notes import emit_note


class _Offer(NamedTuple):
    """One store's value for one record."""

    store: AlignedStore
    value: bytes | None
    is_stored: bool
    """False if the store has no such record: it accepts the text as it stands, or has reverted its edit."""
    acceptance: bytes | None
    """The `review` record that accepts the text as it stands."""


def merge(collection: Collection, files: Sequence[Path]) -> dict[str, Any]:
    """One step of the collection's store. Merging a file a second time brings only what is new in it."""
    stores = []
    for path in dict.fromkeys(file.resolve() for file in files if file.resolve() != collection.store.path.resolve()):
        with reading(path, "a file of annotations"):
            stores.append(Store(path))
    if files and not stores:
        raise DeixisError(f"{files[0]} is the store that is merged into. Name the annotators' files instead.")
    if not stores:
        raise DeixisError("Name the annotators' files, as in: deixis merge DATASET ann.sqlite bob.sqlite")
    names = ", ".join(store.path.name for store in stores)
    try:
        aligned_stores = align_stores(collection, stores)
        changes, counts = _merge_records(aligned_stores)
        agreement = _measure_agreement(aligned_stores)
    except msgspec.DecodeError as error:
        raise StoreError(f"Nothing was merged: {names} has a corrupted record: {error}.") from error
    collection.bindings.save_subjects()
    collection.absorb(collection.store.apply(f"Merge {names}", changes, timeout=BATCH_TIMEOUT))
    for store in aligned_stores[1:]:
        _emit_unapplied_note(collection, store)
    return counts | agreement


def _emit_unapplied_note(collection: Collection, store: AlignedStore) -> None:
    """Note the merged annotations that belong to no row of the collection's source."""
    names = [
        name
        for name in store.names
        if store.store.has_annotation(name)
        and (store.bases[name].name if name in store.bases else name) not in collection.bindings.rows
    ]
    if names and collection.source:
        subject = store.find_subject(names[0])
        emit_note(
            f"Descriptions that {store.store.path} annotates and {collection.source} does not have, such as"
            f" {subject.id if subject else names[0]}: {len(names):,}. Their annotations are stored, and apply only to"
            " the file that has them, given as --annotations."
        )


def _merge_records(stores: Sequence[AlignedStore]) -> tuple[dict[Key, bytes | None], dict[str, int]]:
    """Return the changes to the first of `stores`, and how many records were taken and left in conflict."""
    target, *others = stores
    target.list_keys()
    keys = {key for other in others for key in other.list_keys() if key[0] not in (MERGED, SUBJECT)}
    stored = target.store.records
    merged: dict[Key, bytes | None] = dict(stored)
    counts = {"taken": 0, "conflicts": 0}
    for key in sorted(keys):  # A conflict's record comes before the record that it contests.
        offers = [offer for store in stores if (offer := _make_offer(store, key))]
        marks = {offer.store: _make_mark(offer.store, key) for offer in offers if offer.store is not target}
        offers = [offer for offer in offers if marks.get(offer.store) not in stored]
        if not any(offer.store is not target for offer in offers):
            continue
        merged |= dict.fromkeys(marks.values(), b"1")
        options = _list_options(key, _drop_superseded(key, offers))
        if key[0] == SCENE:
            merged[key] = options[0].value
        elif key[0] == CONFLICT:
            sides = [side for option in options for side in records.options(option.value or b"[]")]
            merged[key] = records.encode(list(dict.fromkeys(sides))) if sides else None
            counts["conflicts"] += bool(sides) and key not in stored
        elif len(options) > 1 or merged.get(records.conflict_key(key)):
            open_sides = records.options(merged.get(records.conflict_key(key)) or b"[]")
            if new_sides := [side for side in options if all(side.value != old.value for old in open_sides)]:
                merged |= records.conflict(merged, key, new_sides)
                counts["conflicts"] += not open_sides or records.conflict_key(key) in stored
        elif options and options[0].value != target.get_value(key):
            merged[key] = options[0].value
            counts["taken"] += 1
    return {key: value for key, value in merged.items() if value != stored.get(key)}, counts


def _make_offer(store: AlignedStore, key: Key) -> _Offer | None:
    if (own_key := store.get_own_key(key)) is None:
        return None
    if own_key in store.store.records:
        return _Offer(store, store.get_value(key), is_stored=True, acceptance=None)
    if records.conflict_key(own_key) in store.store.records:  # Its verdict is on one of the conflict's sides.
        return None
    review = store.get_value((REVIEW, key[1])) if key[0] == TEXT else None
    acceptance = review if review and records.review(review).verdict == "accepted" else None
    if acceptance or store.get_history(key):
        return _Offer(store, store.get_value(key), is_stored=False, acceptance=acceptance)
    return None


def _make_mark(store: AlignedStore, key: Key) -> Key:
    """Return the key of the record that says that this value of this store's record has been merged."""
    own_key = store.get_own_key(key)
    assert own_key
    parts = own_key, store.store.records.get(own_key)
    if key[0] in (TEXT, REVIEW) and family(key[1]) != family(own_key[1]):  # It may have been merged unconverted.
        return MERGED, cache.digest(*parts, key)
    return MERGED, cache.digest(*parts)


def _drop_superseded(key: Key, offers: list[_Offer]) -> list[_Offer]:
    """Drop each value that somebody else has seen and then changed, and each reversion that supersedes nothing."""

    def supersedes(newer: _Offer, older: _Offer) -> bool:
        if newer.value == older.value:
            return False
        if older.acceptance:
            return any(value == older.acceptance for _, value in newer.store.get_history((REVIEW, key[1])))
        history = newer.store.get_history(key)
        if history and history[-1] in older.store.get_history(key):  # `older` went on, perhaps to an earlier value.
            return False
        seen_values = [value for _, value in history[:-1]]
        base_value = newer.store.get_base_value(key)
        return older.value in seen_values or (base_value is not None and older.value == base_value)

    return [
        offer
        for offer in offers
        if not any(supersedes(other, offer) for other in offers)
        and (offer.is_stored or offer.acceptance or any(supersedes(offer, other) for other in offers))
    ] or [offer for offer in offers if offer.is_stored or offer.acceptance]


def _list_options(key: Key, offers: Sequence[_Offer]) -> list[Option]:
    """Return the distinct values with their authors. Reviews that do not differ in their verdict become one."""
    authors: dict[bytes | None, list[str]] = {}
    for offer in offers:
        author = offer.store.get_author(key) or offer.store.get_author((REVIEW, key[1]))
        authors.setdefault(offer.value, []).append(author or offer.store.store.path.stem)
    options = [Option(" and ".join(dict.fromkeys(names)), value) for value, names in authors.items()]
    reviews = [records.review(option.value or b"{}") for option in options] if key[0] == REVIEW else []
    if len(reviews) < 2 or len({review.verdict for review in reviews} - {""}) > 1:
        return options
    fullest = max(reviews, key=lambda review: (bool(review.reviewed), bool(review.done)))
    comments = " / ".join(dict.fromkeys(review.comment for review in reviews if review.comment))
    is_flagged = any(review.flagged for review in reviews)
    who = " and ".join(option.who for option in options)
    return [Option(who, records.encode(replace(fullest, flagged=is_flagged, comment=comments)))]


def _measure_agreement(stores: Sequence[AlignedStore]) -> dict[str, Any]:
    """Over each pair of verdicts on one description: how often the outcome is the very same, and Fleiss's kappa for
    whether it was accepted as it stood, corrected or rejected.
    """
    outcomes: dict[str, dict[object, tuple[str, bytes | None]]] = {}
    for store in stores:
        for kind, name in store.list_keys():
            if kind == REVIEW and (review := records.review(store.get_value((kind, name)) or b"{}")).verdict:
                text = store.get_value((TEXT, name)) if review.verdict == "accepted" else None
                # A verdict that two files have from a third is one verdict.
                outcomes.setdefault(name, {})[review.done] = "corrected" if text else review.verdict, text
    pairs = [pair for verdicts in outcomes.values() for pair in itertools.combinations(verdicts.values(), 2)]
    if not pairs:
        return {"compared": 0, "agreement": None, "kappa": None}
    outcome_counts = Counter(kind for pair in pairs for kind, _ in pair)
    chance = sum((count / outcome_counts.total()) ** 2 for count in outcome_counts.values())
    observed = sum(first[0] == second[0] for first, second in pairs) / len(pairs)
    return {
        "compared": sum(len(verdicts) > 1 for verdicts in outcomes.values()),
        "agreement": round(100 * sum(first == second for first, second in pairs) / len(pairs), 1),
        "kappa": round((observed - chance) / (1 - chance), 3) if chance < 1 else None,
    }
