"""Saving and loading a run's checkpoints, so that a kill or a full disk at any point leaves one that resumes."""

import errno
import pickle
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from accelerate import Accelerator
from safetensors import SafetensorError
from torch import Tensor, nn

from deixis.engine.checkpoints import WEIGHTS
from deixis.engine.errors import DeixisError, describe_error, writing
from deixis.engine.files import publish_directory
from deixis.engine.training.journal import PARTIAL_CHECKPOINT, Journal

_EXPORT_PENDING = "export-pending"
"""A marker file in a checkpoint whose weights are not yet the run's `model.safetensors`."""
_TORCH_WRITE_FAILURE = re.compile(r"PytorchStreamWriter|unexpected pos|iostream error|open file failed|be opened")
_TORCH_CORRUPT_FILE = re.compile(r"PytorchStreamReader")


class Checkpointer:
    """Every process calls the same methods in the same order."""

    def __init__(
        self,
        journal: Journal,
        accelerator: Accelerator,
        module: nn.Module,
        export_model: Callable[[Path, dict[str, Tensor]], None],
    ) -> None:
        self._journal = journal
        self._accelerator = accelerator
        self._module = module
        self._export_model = export_model

    def load_latest(self) -> int:
        """Load the latest checkpoint and return its step, or 0 if there is none."""
        if not (step := self._journal.checkpoint()):
            return 0
        directory = self._journal.checkpoints()[step]
        try:
            self._accelerator.load_state(str(directory))
        except Exception as error:
            raise DeixisError(_describe_load_error(directory, error)) from error
        if (directory / _EXPORT_PENDING).exists():
            self._export_checkpoint(directory)
        return step

    def save_checkpoint(self, step: int) -> None:
        accelerator = self._accelerator
        partial_directory = self._journal.folder / PARTIAL_CHECKPOINT
        directory = self._journal.folder / f"checkpoint-{step}"
        try:
            self._write_state(partial_directory, directory)
            accelerator.wait_for_everyone()
            if accelerator.is_main_process:
                with writing(directory):
                    (partial_directory / _EXPORT_PENDING).touch()
                publish_directory(partial_directory, directory)
        finally:
            if accelerator.is_main_process:
                shutil.rmtree(partial_directory, ignore_errors=True)
        self._export_checkpoint(directory)

    def _write_state(self, partial_directory: Path, directory: Path) -> None:
        try:
            with writing(directory):
                self._accelerator.save_state(str(partial_directory))
        except RuntimeError as error:
            if not _TORCH_WRITE_FAILURE.search(str(error)):  # torch.save reports no errno.
                raise
            raise DeixisError(f"Cannot write {directory}: the disk is full or refused the write.") from error

    def _export_checkpoint(self, directory: Path) -> None:
        """Delete the checkpoints before `directory`, and write the loaded weights as the run's model."""
        state = self._accelerator.get_state_dict(self._module)
        self._accelerator.wait_for_everyone()
        if self._accelerator.is_main_process:
            with writing(directory):
                for older_directory in set(self._journal.checkpoints().values()) - {directory}:
                    shutil.rmtree(older_directory)
                self._export_model(self._journal.folder, state)
                (directory / _EXPORT_PENDING).unlink()
        self._accelerator.wait_for_everyone()


def _describe_load_error(directory: Path, error: Exception) -> str:
    """Call the checkpoint corrupted only if a file of it is missing or does not parse."""
    is_corrupted = (
        isinstance(error, FileNotFoundError | EOFError | pickle.UnpicklingError)
        or (isinstance(error, OSError) and error.errno == errno.EINVAL)  # A seek beyond a truncated zip file.
        or (isinstance(error, SafetensorError) and "os error" not in str(error))
        or _TORCH_CORRUPT_FILE.search(str(error))
    )
    detail = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    if not is_corrupted:
        return f"Cannot load {directory}, which is left as it is. {describe_error(error) or detail}"
    run_directory = directory.parent
    has_model = (run_directory / WEIGHTS).exists()
    advice = f"train with --start-from {run_directory} and a new --out" if has_model else "train with a new --out"
    return f"{directory} is corrupted ({detail}). Restore it from a backup, or {advice}."
