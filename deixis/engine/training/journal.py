"""A training run's folder, as far as it can be read without torch: its recipe, its log and whether it is running."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from deixis.engine.checkpoints import WEIGHTS
from deixis.engine.errors import DeixisError, reading, writing
from deixis.engine.files import append_to_file, write_file
from deixis.engine.locking import is_output_locked, lock_output
from deixis.engine.provenance import RUN_FILE
from deixis.engine.scene.readers.folders import listing
from deixis.engine.scene.readers.tables import read_text
from deixis.engine.training.recipe import Recipe, SynFormerRecipe, resolve_paths

VERSION = 2
PARTIAL_CHECKPOINT = "checkpoint.partial"
_LOG = "log.jsonl"
_STOP = "stop"
_USE_NEW = "Choose a new directory."
_LOCK_TIMEOUT_SECONDS = 1
"""The window's probe holds the lock for an instant."""
_FREE = ("validate_every", "checkpoint_every", "precision")
"""What may change when a run is resumed."""


class Entry(msgspec.Struct, omit_defaults=True):
    """What one step measured."""

    step: int
    losses: dict[str, float | None] = {}
    validation: dict[str, float | None] = {}


class Run(msgspec.Struct):
    recipe: Recipe
    data: str = ""
    """A digest of the texts."""
    version: int = VERSION


class Mark(NamedTuple):
    """How far a log has been read."""

    entries: int = 0
    offset: int = 0
    last: bytes = b""
    """The line that ends there. If another does, the log has been cut since."""


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read_run(self) -> Run | None:
        """Return the run's record, or None if there is none. A version 1 recipe keeps its splits and has no replay."""
        path = self.folder / RUN_FILE
        if not path.exists():
            return None
        with reading(path, "a training run's record"):
            fields = msgspec.json.decode(read_text(path), type=dict)
            if fields.setdefault("version", 1) > VERSION:
                raise DeixisError(f"{path} has version {fields['version']}. Update Deixis to resume it.")
            run = msgspec.convert(fields, Run)
        if run.version == 1:
            changes = {"replay": 0.0} if isinstance(run.recipe, SynFormerRecipe) else {}
            run.recipe = msgspec.structs.replace(resolve_paths(run.recipe, Path()), legacy_splits=True, **changes)
        return run

    def run(self) -> Run | None:
        """As `read_run`, but None for a record that cannot be read."""
        with suppress(DeixisError):
            return self.read_run()
        return None

    @contextmanager
    def claim(self, recipe: Recipe, *, is_built_in: bool = False) -> Iterator[Recipe]:
        """Lock the directory, which must be new or of this same run, and yield the recipe to train with."""
        with writing(self.folder):
            if listing(self.folder) and not (self.folder / RUN_FILE).exists():
                raise DeixisError(f"{self.folder} is not empty, and is not a run that train began. {_USE_NEW}")
            self.folder.mkdir(parents=True, exist_ok=True)
        with lock_output(self.folder, "train", _LOCK_TIMEOUT_SECONDS):
            stored_run = self.read_run()
            if stored_run and self.checkpoint():
                recipe = self._check_recipe(recipe, stored_run.recipe, is_built_in)
            elif (self.folder / WEIGHTS).exists() and not (self.folder / PARTIAL_CHECKPOINT).exists():
                raise DeixisError(
                    f"{self.folder} has a trained model and no checkpoint to resume from. "
                    f"To train it further, use --start-from {self.folder} with a new --out."
                )
            else:
                with writing(self.folder):  # Version 1 exported the weights before it renamed the checkpoint.
                    (self.folder / WEIGHTS).unlink(missing_ok=True)
                recipe = msgspec.structs.replace(recipe, legacy_splits=False)
                self._write(Run(recipe))
            shutil.rmtree(self.folder / PARTIAL_CHECKPOINT, ignore_errors=True)
            self.stopping = False
            yield recipe

    def _check_recipe(self, recipe: Recipe, stored_recipe: Recipe, is_built_in: bool) -> Recipe:
        """Return `recipe` if it is the stored one. A version 1 run keeps the values of defaults that have changed."""
        if stored_recipe.legacy_splits and type(recipe) is type(stored_recipe):
            kept_fields = {"legacy_splits", "replay", *["learning_rate"] * is_built_in} & {*recipe.__struct_fields__}
            recipe = msgspec.structs.replace(recipe, **{name: getattr(stored_recipe, name) for name in kept_fields})
        names = (name for name in recipe.__struct_fields__ if name not in _FREE)
        if differing := [name for name in names if getattr(stored_recipe, name, None) != getattr(recipe, name)]:
            raise DeixisError(f"{self.folder} was begun with another recipe ({', '.join(differing)}). {_USE_NEW}")
        return recipe

    def check_data(self, data_digest: str) -> None:
        """Raise if there is a checkpoint that was trained on other data. Version 1 could lose the stored digest."""
        if self.checkpoint() and (run := self.read_run()) and run.data not in ("", data_digest):
            raise DeixisError(f"The texts have changed since {self.folder} was begun. {_USE_NEW}")

    def begin(self, recipe: Recipe, data_digest: str, step: int) -> None:
        """Record the run, and drop the log's entries after `step`, which will be repeated."""
        self._write(Run(recipe, data_digest))
        entries = [entry for entry in self.since(Mark())[0] if entry.step <= step]
        write_file(self.folder / _LOG, msgspec.json.Encoder().encode_lines(entries), overwrite=True)

    def add(self, entry: Entry) -> None:
        append_to_file(self.folder / _LOG, msgspec.json.encode(entry) + b"\n")

    def since(self, mark: Mark) -> tuple[list[Entry], Mark]:
        """The entries that were written whole after a mark, and the new mark. A log that was begun anew is all read."""
        with suppress(OSError), (self.folder / _LOG).open("rb") as file:
            file.seek(mark.offset - len(mark.last))
            mark = mark if file.read(len(mark.last)) == mark.last else Mark()
            file.seek(mark.offset)
            lines = [line for line in file if line.endswith(b"\n")]
            entries = list(_decode_entries(lines))
            offset = mark.offset + sum(map(len, lines))
            return entries, Mark(mark.entries + len(entries), offset, lines[-1]) if lines else mark
        return [], Mark()

    def checkpoints(self) -> dict[int, Path]:
        found = (path for path in self.folder.glob("checkpoint-*") if path.name[11:].isdigit())
        return {int(path.name[11:]): path for path in found}

    def checkpoint(self) -> int:
        """The last step that was saved."""
        return max(self.checkpoints(), default=0)

    @property
    def running(self) -> bool:
        return is_output_locked(self.folder)

    @property
    def stopping(self) -> bool:
        """Set it, from any process, to have the run save and end."""
        return (self.folder / _STOP).exists()

    @stopping.setter
    def stopping(self, wanted: bool) -> None:
        with writing(path := self.folder / _STOP):
            path.touch() if wanted else path.unlink(missing_ok=True)

    def _write(self, run: Run) -> None:
        write_file(self.folder / RUN_FILE, msgspec.json.format(msgspec.json.encode(run)), overwrite=True)


def _decode_entries(lines: list[bytes]) -> Iterator[Entry]:
    """Skip a corrupted line, as a power failure can leave, and keep the others."""
    decoder = msgspec.json.Decoder(Entry)
    for line in lines:
        with suppress(ValueError):
            yield decoder.decode(line)
