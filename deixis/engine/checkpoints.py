"""Trained models, by our names for them, their folders or their names on the hub. No torch."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from deixis.engine import cache, hub
from deixis.engine.answer import MODELS
from deixis.engine.errors import ModelError, reading
from deixis.engine.places import RESOURCES
from deixis.engine.progress import Report, silent
from deixis.engine.synformer3d import config as synformer3d
from deixis.engine.video3d import config as video3d

CARD, WEIGHTS = "model.json", "model.safetensors"
SHIPPED = ("synformer3d", "video3d")

_SAMPLE_COUNT = 256
_SAMPLE_BYTES = 4096


class Checkpoint(NamedTuple):
    folder: Path
    card: synformer3d.Card | video3d.Card

    def stamp(self) -> tuple[int, ...]:
        """It changes when training writes new weights there."""
        return tuple(file.stat().st_mtime_ns for file in self._files())

    def digest(self) -> str:
        """Return a hash of the weights. Shards, which would take minutes to read, are sampled.

        Their hash starts with that of their sizes, which is all that version 1 runs recorded.
        """
        first, *others = files = self._files()
        if others:
            size_digest = cache.digest([(file.name, file.stat().st_size) for file in files])
            return f"{size_digest[:16]}-{cache.digest(*map(_hash_sampled_blocks, files))[:16]}"
        with reading(first, "a model's weights"), first.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def _files(self) -> list[Path]:
        if not (files := hub.weight_files(self.folder)):
            raise ModelError(f"{self.folder} has no weights: {WEIGHTS} is missing.")
        return files


def _hash_sampled_blocks(path: Path) -> str:
    """Return a hash of about `_SAMPLE_COUNT` evenly spaced blocks of `path`."""
    hasher = hashlib.sha256()
    with reading(path, "a model's weights"), path.open("rb", buffering=0) as file:
        byte_count = path.stat().st_size
        for offset in range(0, byte_count, max(byte_count // _SAMPLE_COUNT, _SAMPLE_BYTES)):
            file.seek(offset)
            hasher.update(file.read(_SAMPLE_BYTES))
    return hasher.hexdigest()


def checkpoint(model: str, report: Report = silent) -> Checkpoint:
    if hub.is_hub_name(model):
        folder = hub.whole_model(model, "you named", report)
    elif not (folder := RESOURCES / model if model in SHIPPED else Path(model).expanduser()).is_dir():
        raise ModelError(f"There is no model '{model}'. Name a trained model's folder, or one of: {', '.join(MODELS)}.")
    if not (folder / CARD).exists() and (folder / "config.json").exists():
        return Checkpoint(folder, video3d.authors_card(folder))
    try:
        fields = msgspec.json.decode((folder / CARD).read_text("utf-8-sig"), type=dict)
        card = msgspec.convert(fields, video3d.Card if fields.get("model") == "video3d" else synformer3d.Card)
    except (OSError, ValueError) as error:
        raise ModelError(f"{folder} is not a checkpoint that this Deixis can read ({error}).") from error
    return Checkpoint(folder, card)  # type: ignore[arg-type]


def lasting_name(model: str) -> str:
    """One that means the same from any folder."""
    return model if model in ("", *MODELS) or hub.is_hub_name(model) else str(Path(model).expanduser().resolve())
