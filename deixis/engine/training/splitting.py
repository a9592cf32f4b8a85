"""Which split each text of a recipe's data sets is in. Texts without one are split by room."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from deixis.annotate.importing import family
from deixis.engine import cache
from deixis.engine.evaluation import splits
from deixis.engine.evaluation.splits import TEST, TRAIN, VALIDATION
from deixis.engine.notes import emit_note
from deixis.engine.scene.description import Description

_SCENES_PER_VALIDATION_SCENE = 10


class Source(NamedTuple):
    path: Path
    dataset_directory: Path
    descriptions: Sequence[Description]


class _Room(NamedTuple):
    name: str
    dataset_directory: Path | None
    """None for a ScanNet room, which is the same room in every data set."""


class _Text(NamedTuple):
    scene: str
    room: _Room
    split: str | None
    """None if the text's room decides."""


def assign_splits(sources: Sequence[Source]) -> list[list[str]]:
    """Return the split of each description of each source.

    A description's own split holds. One without takes that of its room in any source, training last. A source without
    validation texts holds out the rooms of a tenth of its remaining scenes.
    """
    texts_by_source = [_parse_texts(source) for source in sources]
    declared_splits = defaultdict(set)
    for texts in texts_by_source:
        for text in texts:
            if text.split:
                declared_splits[text.room].add(text.split)
    room_splits = {room: min(names, key=_rank_split) for room, names in declared_splits.items()}
    undeclared_texts = [
        [text for text in texts if not text.split and text.room not in room_splits]
        for texts in texts_by_source
        if not any((text.split or room_splits.get(text.room)) == VALIDATION for text in texts)
    ]
    for texts in undeclared_texts:
        room_splits |= dict.fromkeys(_select_validation_rooms(texts), VALIDATION)
    assignments = [[text.split or room_splits.get(text.room, TRAIN) for text in texts] for texts in texts_by_source]
    for source, texts, assigned_splits in zip(sources, texts_by_source, assignments, strict=True):
        _report_splits(source.path, texts, assigned_splits)
    return assignments


def assign_legacy_splits(source: Source) -> list[str]:
    """Return the splits that version 1 gave, so that a run that it began resumes on the same texts."""
    scenes = sorted({description.scene for description in source.descriptions}, key=cache.digest)
    validation_scenes = set(scenes[: len(scenes) // _SCENES_PER_VALIDATION_SCENE])
    if any(family(description.id) in splits.REFERIT3D_BENCHMARKS for description in source.descriptions):
        emit_note(
            f"{source.path}: this run was begun by a version that trained on every room, test rooms included, and it "
            "resumes on the same texts. Begin a new run for a score on the test split."
        )
    return [
        description.split or (VALIDATION if description.scene in validation_scenes else TRAIN)
        for description in source.descriptions
    ]


def _parse_texts(source: Source) -> list[_Text]:
    test_rooms = splits.read_validation_rooms([source.path.parent, source.dataset_directory])
    scenes = {description.scene for description in source.descriptions}
    rooms = {scene: _get_room(scene, source.dataset_directory) for scene in scenes}
    texts = []
    for description in source.descriptions:
        split = splits.normalize_split(description.split)
        if family(description.id) in splits.REFERIT3D_BENCHMARKS:
            split = split or splits.infer_referit3d_split(description.scene, test_rooms)
            split = None if split == TRAIN else split  # These benchmarks' validation rooms come from `train`.
        texts.append(_Text(description.scene, rooms[description.scene], split))
    return texts


def _get_room(scene: str, dataset_directory: Path) -> _Room:
    room_number = splits.parse_scannet_room(scene)
    return _Room(scene, dataset_directory) if room_number is None else _Room(f"scene{room_number:04}", None)


def _rank_split(split: str) -> tuple[bool, bool, str]:
    return split == TRAIN, split == VALIDATION, split


def _select_validation_rooms(texts: Sequence[_Text]) -> list[_Room]:
    """Return whole rooms, in a fixed pseudo-random order, that hold a tenth of the scenes. One room always trains."""
    scenes_by_room = defaultdict(set)
    for text in texts:
        scenes_by_room[text.room].add(text.scene)
    missing_count = sum(map(len, scenes_by_room.values())) // _SCENES_PER_VALIDATION_SCENE
    selected_rooms = []
    for room in sorted(scenes_by_room, key=lambda room: cache.digest(room.name))[:-1]:
        if missing_count <= 0:
            break
        selected_rooms.append(room)
        missing_count -= len(scenes_by_room[room])
    return selected_rooms


def _report_splits(path: Path, texts: Sequence[_Text], assigned_splits: Sequence[str]) -> None:
    splits.report_unknown_splits(path, (text.split for text in texts))
    if unknown_count := sum(split not in (TRAIN, VALIDATION, TEST) for split in assigned_splits):
        emit_note(f"{path.name}: texts in unknown splits, which are not used: {unknown_count:,}.")
