"""The record, beside a checkpoint's weights, of the texts that it was trained on. No torch."""

import hashlib
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from deixis.engine.errors import reading
from deixis.engine.files import write_file

TEXT_HASHES = "model.texts.npy"
RUN_FILE = "run.json"

SceneText = tuple[str, str]
"""A scene's name and a text about it."""

_GENERATED_SCENE = re.compile(r"house-\d+")


def hash_texts(scene_texts: Iterable[SceneText]) -> np.ndarray:
    """Return a 64-bit hash of each pair, ignoring the text's case, punctuation and whitespace."""
    digests = bytearray()
    for scene, text in scene_texts:
        letters = re.sub(r"\W+", "", unicodedata.normalize("NFKC", text).casefold())
        digests += hashlib.blake2b(f"{scene}\t{letters}".encode(errors="replace"), digest_size=8).digest()
    return np.frombuffer(digests, "<u8")


def read_text_hashes(model_directory: Path) -> np.ndarray:
    """Return the hashes of the model's training texts; none if `model_directory` has no record."""
    path = model_directory / TEXT_HASHES
    if not path.exists():
        return hash_texts(())
    with reading(path, "a record of training texts"):
        return np.load(path).astype("<u8", casting="equiv")


def write_text_hashes(model_directory: Path, hashes: np.ndarray) -> None:
    np.save(buffer := io.BytesIO(), np.unique(hashes))
    write_file(model_directory / TEXT_HASHES, buffer.getvalue(), overwrite=True)


def describe_training_overlap(model_directory: Path, scene_texts: Sequence[SceneText], annotations_path: Path) -> str:
    """Return a note if the model was trained on any of `scene_texts`, which are from `annotations_path`, else ""."""
    if not (model_directory / TEXT_HASHES).exists():
        if annotations_path.resolve() not in _read_training_paths(model_directory):
            return ""
        return (
            f"The model in {model_directory} was trained on {annotations_path} and has no record of which texts, "
            "so this score may include its training texts."
        )
    matches = np.isin(hash_texts(scene_texts), read_text_hashes(model_directory))
    matches_by_scene = defaultdict(list)
    for (scene, _), is_match in zip(scene_texts, matches.tolist(), strict=True):
        matches_by_scene[scene].append(is_match)
    # Every generated data set has the same scene names, so a few generic texts match by chance.
    overlap_count = sum(
        sum(scene_matches)
        for scene, scene_matches in matches_by_scene.items()
        if not _GENERATED_SCENE.fullmatch(scene) or 2 * sum(scene_matches) >= len(scene_matches)
    )
    if not overlap_count:
        return ""
    return (
        f"{overlap_count:,} of the {len(scene_texts):,} scored texts are training texts of the model in "
        f"{model_directory}, so this score overstates its accuracy on new texts."
    )


def _read_training_paths(run_directory: Path) -> set[Path]:
    """Return the annotation files that the run's recipe names, which is all that a version 1 run records."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        sources = msgspec.json.decode((run_directory / RUN_FILE).read_bytes())["recipe"]["data"]
        return {Path(source["annotations"] or Path(source["dataset"], "descriptions.jsonl")) for source in sources}
    return set()
