"""A run's directory under a kill, a full disk, a second writer and load errors, with a one-layer model."""

import json
import resource
import shutil
import sys
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import save

from deixis.engine.errors import DeixisError
from deixis.engine.files import write_file
from deixis.engine.progress import silent
from deixis.engine.training.journal import Journal
from deixis.engine.training.recipe import Data, SynFormerRecipe
from deixis.engine.training.trainer import Trainer, accelerator_for
from tests.training.conftest import log_of

RECIPE = SynFormerRecipe(steps=4, data=(Data("/data"),), checkpoint_every=2, precision="fp32", replay=0.0)
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link"}


class Regression(torch.nn.Linear):
    def forward(self, inputs):
        return {"loss": (super().forward(inputs) - 1).square().mean()}


class RegressionCourse:
    digest = "digest"

    def __init__(self):
        torch.manual_seed(0)
        self.module = Regression(64, 64)

    def lesson(self, step, lane):
        return torch.randn(4, 64, generator=torch.Generator().manual_seed(2 * step + lane))

    def examination(self):
        return {}

    def rates(self):
        return {}

    def matrices(self):
        return set()

    def save(self, folder, state):
        write_file(folder / "model.safetensors", save(state), overwrite=True)


def run_training(directory, progress=silent, recipe=RECIPE, course=None):
    journal = Journal(directory)
    with journal.claim(recipe):
        return Trainer(recipe, course or RegressionCourse(), journal, accelerator_for(recipe, 1)).run(progress)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_resumes(directory, expected_directory):
    assert run_training(directory) == RECIPE.steps
    assert log_of(directory) == log_of(expected_directory)
    assert (directory / "model.safetensors").read_bytes() == (expected_directory / "model.safetensors").read_bytes()
    assert [path.name for path in directory.glob("checkpoint*")] == ["checkpoint-4"]


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    run_training(directory := tmp_path_factory.mktemp("finished"))
    return directory


@pytest.fixture
def stopped_run(tmp_path):
    journal = Journal(tmp_path / "run")
    assert run_training(journal.folder, lambda progress: setattr(journal, "stopping", progress.done == 1)) == 2
    return journal.folder


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_kill_before_any_file_operation_leaves_a_run_that_resumes(finished_run, tmp_path):
    directory = tmp_path / "run"
    directory.mkdir()
    snapshots = {}
    is_recording = True

    def take_snapshot(event, _):
        nonlocal is_recording
        if is_recording and event in FILE_EVENTS:
            is_recording = False
            state = tuple((str(path), path.is_file() and path.stat().st_size) for path in sorted(directory.rglob("*")))
            if state not in snapshots:
                snapshots[state] = shutil.copytree(directory, tmp_path / f"killed-{len(snapshots)}")
            is_recording = True

    sys.addaudithook(take_snapshot)
    try:
        run_training(directory)
    finally:
        is_recording = False
    assert len(snapshots) > 25
    for snapshot in snapshots.values():
        assert_resumes(snapshot, finished_run)


@pytest.mark.parametrize("byte_count", [100, 2_000, 20_000])  # run.json, safetensors and torch.save fail in turn.
def test_a_full_disk_is_one_message_and_keeps_the_last_checkpoint(stopped_run, finished_run, byte_count):
    checkpoint_files = read_files(stopped_run / "checkpoint-2")
    with pytest.raises(DeixisError, match="Cannot write"), limit_file_size(byte_count):
        run_training(stopped_run)
    assert read_files(stopped_run / "checkpoint-2") == checkpoint_files
    assert not (stopped_run / "checkpoint.partial").exists()
    assert_resumes(stopped_run, finished_run)


def test_a_refused_second_train_changes_nothing(finished_run, tmp_path):
    def start_second_run(_):
        files = read_files(tmp_path)
        with pytest.raises(DeixisError, match="Another train"):
            run_training(tmp_path, recipe=SynFormerRecipe(steps=9))
        assert read_files(tmp_path) == files
        raise InterruptedError

    with pytest.raises(InterruptedError):
        run_training(tmp_path, start_second_run)
    assert_resumes(tmp_path, finished_run)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), "not enough GPU memory"),
        (PermissionError(13, "denied", "optimizer.bin"), "Permission denied"),
        (KeyError("exp_avg"), "KeyError: 'exp_avg'"),
    ],
)
def test_a_load_error_is_reported_as_itself(stopped_run, monkeypatch, error, message):
    def fail_to_load(*_, **__):
        raise error

    monkeypatch.setattr(torch, "load", fail_to_load)
    with pytest.raises(DeixisError, match=message) as raised:
        run_training(stopped_run)
    assert "corrupted" not in str(raised.value)


@pytest.mark.parametrize("file_name", ["model.safetensors", "optimizer.bin"])
@pytest.mark.parametrize("byte_count", [0, 1000, 10_000])
def test_a_truncated_checkpoint_is_called_corrupted(stopped_run, file_name, byte_count):
    path = stopped_run / "checkpoint-2" / file_name
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(DeixisError, match=r"checkpoint-2 is corrupted .*--start-from"):
        run_training(stopped_run)


def test_a_trained_model_without_its_checkpoint_is_not_replaced(stopped_run):
    shutil.rmtree(stopped_run / "checkpoint-2")
    files = read_files(stopped_run)
    with pytest.raises(DeixisError, match="has a trained model and no checkpoint"):
        run_training(stopped_run)
    assert read_files(stopped_run) == files


def test_non_finite_weights_do_not_replace_the_last_checkpoint(stopped_run, finished_run):
    course = RegressionCourse()

    def corrupt_gradient(progress):
        if progress.done == 3:
            course.module.weight.register_hook(lambda gradient: gradient * torch.nan)

    with pytest.raises(DeixisError, match="not finite at step 4"):
        run_training(stopped_run, corrupt_gradient, course=course)
    assert_resumes(stopped_run, finished_run)


def test_a_corrupted_log_line_loses_only_itself(stopped_run):
    first_line, second_line = (stopped_run / "log.jsonl").read_bytes().splitlines(keepends=True)
    (stopped_run / "log.jsonl").write_bytes(b"\0" * len(first_line) + b"\n" + second_line)
    run_training(stopped_run)
    assert [entry["step"] for entry in log_of(stopped_run)] == [2, 3, 4]


def test_a_run_whose_digest_version_1_erased_resumes(stopped_run, finished_run):
    record = json.loads((stopped_run / "run.json").read_text())
    (stopped_run / "run.json").write_text(json.dumps(record | {"data": "other"}))
    with pytest.raises(DeixisError, match="texts have changed"):
        run_training(stopped_run)
    (stopped_run / "run.json").write_text(json.dumps(record | {"data": "", "version": 1}))
    assert_resumes(stopped_run, finished_run)
