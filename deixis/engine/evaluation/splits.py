"""Split names, and the split of the ScanNet rooms in Nr3D and Sr3D, whose published files have no split column."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from deixis.engine.errors import ScanError
from deixis.engine.notes import emit_note
from deixis.engine.scene.readers.tables import read_text

TRAIN = "train"
VALIDATION = "validation"
TEST = "test"
ALL = "all"
"""The value of `--split` that selects every case."""
REFERIT3D_BENCHMARKS = frozenset({"nr3d", "sr3d", "sr3d+"})
VALIDATION_LIST = "scannetv2_val.txt"

_SPLITS_BY_ALIAS = {
    **dict.fromkeys(("train", "training", "trn"), TRAIN),
    **dict.fromkeys(("validation", "val", "valid", "validate", "dev", "development"), VALIDATION),
    **dict.fromkeys(("test", "testing", "tst"), TEST),
}
_LIST_DIRECTORIES = (".", "Tasks/Benchmark", "metadata", "meta_data", "splits")
_SCANNET_SCENE = re.compile(r"scene(\d{4})_\d\d", re.IGNORECASE)
_VALIDATION_ROOM_NUMBERS = """
    11 15 19 25 30 46 50 63 64 77 81 84 86 88 95 100 131 139 144 146 149 153 164 169 187 193 196 203 207 208 217 221 222
    231 246 249 251 256 257 277 278 300 304 307 314 316 328 329 334 338 342 343 351 353 354 355 356 357 377 378 382 389
    406 412 414 423 426 427 430 432 435 441 458 461 462 474 488 490 494 496 500 518 527 535 549 550 552 553 558 559 565
    568 574 575 578 580 583 591 593 595 598 599 606 607 608 609 616 618 621 629 633 643 644 645 647 648 651 652 653 655
    658 660 663 664 665 670 671 678 684 685 686 689 690 693 695 696 697 699 700 701 702 704
"""
SCANNET_VALIDATION_ROOMS = frozenset(map(int, _VALIDATION_ROOM_NUMBERS.split()))
"""The rooms of the 312 validation scans of ScanNet v2 (Dai et al., 2017), as its benchmark defines them."""


def normalize_split(name: str | None) -> str | None:
    """Return `train`, `validation` or `test` for any alias in any case, and None for a blank `name`.

    An unknown name is returned stripped. `report_unknown_splits` reports those.
    """
    name = (name or "").strip()
    return _SPLITS_BY_ALIAS.get(name.lower(), name or None)


def report_unknown_splits(path: Path, splits: Iterable[str | None]) -> None:
    """Emit one note that lists the normalized `splits` of `path` other than train, validation and test."""
    if unknown_splits := sorted(filter(None, set(splits) - {TRAIN, VALIDATION, TEST})):
        names = ", ".join(map(repr, unknown_splits[:10]))
        emit_note(f"{path.name} has unknown splits: {names}. The known splits are train, validation and test.")


def parse_scannet_room(scene: str) -> int | None:
    """Return the room number that all rescans share, or None if `scene` is not a ScanNet id."""
    match = _SCANNET_SCENE.fullmatch(scene)
    return int(match[1]) if match else None


def find_validation_list(directories: Sequence[Path]) -> Path | None:
    """Return the first of ScanNet's validation lists in `directories` or their conventional subdirectories."""
    paths = (directory / name / VALIDATION_LIST for directory in directories for name in _LIST_DIRECTORIES)
    return next((path for path in paths if path.is_file()), None)


def read_validation_rooms(directories: Sequence[Path]) -> frozenset[int]:
    """Return the room numbers of the user's validation list, or by default those of ScanNet v2."""
    path = find_validation_list(directories)
    if path is None:
        return SCANNET_VALIDATION_ROOMS
    rooms = frozenset(map(int, _SCANNET_SCENE.findall(read_text(path))))
    if not rooms:
        raise ScanError(f"{path} lists no ScanNet scene ids, such as scene0011_00.")
    if rooms != SCANNET_VALIDATION_ROOMS:
        emit_note(f"{path}: its {len(rooms)} rooms are the test split, and differ from ScanNet's validation rooms.")
    return rooms


def infer_referit3d_split(scene: str, validation_rooms: frozenset[int]) -> str | None:
    """Return `test` for a ScanNet validation room, `train` for another ScanNet room, and None for any other scene."""
    room = parse_scannet_room(scene)
    if room is None:
        return None
    return TEST if room in validation_rooms else TRAIN
