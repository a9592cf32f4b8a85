"""Every writer, with the disk full and with the process killed, at each of its writes.

Each is interrupted at a seeded sample of its writes, unless `DEIXIS_ALL_FAULTS` is set.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import h5py
import pytest

from deixis.annotate.collection import Collection
from deixis.annotate.editor import Editor
from deixis.engine import hub
from deixis.engine.progress import silent
from deixis.engine.synvl3d.furniture.library import find_libraries
from tests import rooms
from tests.annotate.conftest import write_set
from tests.training.conftest import write_recipe

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it relies on fork and on O_TMPFILE")

IMPORTS = ("deixis.curation", "deixis.engine.evaluation.running", "deixis.engine.synvl3d.synthesis", "trimesh")
TORCH_IMPORTS = ("deixis.engine.objects.siglip",)
TRAINING_IMPORTS = (
    "deixis.engine.training.trainer",
    "deixis.engine.training.synformer3d.course",
    "torch._dynamo",
    "torch.utils.tensorboard",
)
HINTS_SOURCE = """
import deixis, pathlib
from deixis.engine import remembered
remembered.keep(pathlib.Path("room"), deixis.Hints(units="cm"))
"""
TABLES_SOURCE = """
import pathlib
from deixis.engine.evaluation.tables import write_csv
write_csv([], pathlib.Path("out.csv"))
"""


def create_scan(directory):
    rooms.write_pose_list(directory / "room", shots=rooms.walk(3))
    rooms.write_boxes(directory / "room.boxes.json", source_from_room=rooms.TILTED)


def create_dataset(directory):
    write_set(directory / "set")


def create_edited_dataset(directory, store_name="set/annotations.sqlite"):
    collection = Collection(write_set(directory / "set"), None, directory / store_name)
    editor = Editor(collection)
    editor.judge(0, "accepted")
    editor.change_object("a", replace(collection.site("a").boxes[3], label="fan"), "Relabel")


def create_dataset_and_batch(directory):
    create_edited_dataset(directory, "batch.sqlite")


def create_recipe(directory):
    hub.MINILM.fetch(silent)
    write_set(directory / "set")
    data = [{"dataset": "set"}]
    write_recipe(directory / "tiny.toml", data=data, steps=2, checkpoint_every=1)


def require_furniture(_):
    if not find_libraries():
        pytest.skip("there is no furniture library")


class Writer(NamedTuple):
    arguments: list[str]
    create_inputs: Callable[[Path], None]
    is_resumable: bool = False
    """Whether an interrupted run may leave part of its output, for the next run to complete."""
    has_cold_cache: bool = False
    max_fault_count: int = 2
    imports: tuple[str, ...] = ()


WRITERS = {
    "scene cache": Writer(["info", "room"], create_scan, has_cold_cache=True),
    "array cache": Writer(["frames", "room"], create_scan, has_cold_cache=True),
    "index and findings caches": Writer(["check", "set"], create_dataset, has_cold_cache=True),
    "hints": Writer(["python", HINTS_SOURCE], create_dataset),
    "table of cases": Writer(["python", TABLES_SOURCE], create_dataset),
    **{
        f"convert {suffix}": Writer(["convert", "room", f"out.{suffix}"], create_scan)
        for suffix in ("h5", "glb", "ply")
    },
    **{
        f"export {suffix}": Writer(["export", "set", f"out.{suffix}"], create_dataset)
        for suffix in ("jsonl", "txt", "csv")
    },
    "export json": Writer(["export", "set", "out.json", "--format", "scanrefer"], create_dataset),
    "export glb": Writer(["export", "set", "out.glb", "--scene", "a"], create_dataset),
    "export with objects": Writer(["export", "set", "out.jsonl"], create_edited_dataset, is_resumable=True),
    "merge": Writer(["merge", "set", "batch.sqlite"], create_dataset_and_batch, is_resumable=True),
    "synth": Writer(
        ["synth", "out", "--houses", "2", "--rooms", "1", "1", "--descriptions", "3"],
        require_furniture,
        is_resumable=True,
        max_fault_count=1,
    ),
}
MODEL_WRITERS = {
    "ask": Writer(
        ["ask", "set/scenes/a.boxes.json", "the desk", "--model", "spatial", "--save", "out.glb"],
        create_dataset,
        max_fault_count=1,
        imports=TORCH_IMPORTS,
    ),
    "eval": Writer(
        ["eval", "set", "--model", "spatial", "--out", "out.jsonl"],
        create_dataset,
        is_resumable=True,
        max_fault_count=2,
        imports=TORCH_IMPORTS,
    ),
    "train": Writer(
        ["train", "tiny.toml", "--out", "out"],
        create_recipe,
        is_resumable=True,
        max_fault_count=1,
        imports=TRAINING_IMPORTS,
    ),
}


@pytest.fixture(scope="module")
def run_command():
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "tests.fault_injection"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], env=environment, **pipes) as server:

        def run_command(writer, directory, fault=None, fault_index=None):
            request = {"arguments": writer.arguments, "directory": str(directory), "imports": IMPORTS + writer.imports}
            print(json.dumps(request | {"fault": fault, "fault_index": fault_index}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield run_command


def read_content(path):
    """Return what must be equal between two runs: not timestamps, durations or the pickles of a checkpoint."""
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return {name: database.execute(f"SELECT count(*) FROM {name}").fetchone() for (name,) in tables}
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return {name: item[()].tobytes() if hasattr(item, "shape") else len(item) for name, item in file.items()}
    if path.suffix == ".jsonl":
        lines = path.read_bytes().splitlines(keepends=True)
        records = [json.loads(line) | {"seconds": 0} if line.endswith(b"\n") else {"torn": line} for line in lines]
        return [record for record in records if "evidence" not in record]  # A resumed run repeats a scene's.
    return None if path.parent.name.startswith("checkpoint") else path.read_bytes()


def read_outputs(directory):
    """Return the content of each file that is neither hidden nor in the cache."""
    paths = (path for path in directory.rglob("*") if path.is_file() and "tfevents" not in path.name)
    return {
        str(path.relative_to(directory)): read_content(path)
        for path in paths
        if not re.match(r"cache/|(.*/)?\.", str(path.relative_to(directory)))
    }


def list_temporary_files(directory):
    return [path for path in directory.rglob("*") if path.name.startswith(".") or path.suffix == ".partial"]


def restore_directory(directory, backup_directory):
    """Undo all changes. Unchanged files are not touched, as their cache entries depend on their timestamps."""
    for path in sorted(directory.rglob("*"), reverse=True):
        backup_path = backup_directory / path.relative_to(directory)
        if not backup_path.exists():
            path.rmdir() if path.is_dir() else path.unlink()
        elif path.is_file() and path.read_bytes() != backup_path.read_bytes():
            shutil.copyfile(backup_path, path)


@pytest.mark.parametrize(
    "writer",
    [pytest.param(writer, id=name) for name, writer in WRITERS.items()]
    + [pytest.param(writer, id=name, marks=pytest.mark.models) for name, writer in MODEL_WRITERS.items()],
)
def test_an_interrupted_write_is_recoverable(writer, run_command, tmp_path):
    directory = tmp_path.resolve() / "work"
    backup_directory = tmp_path / "backup"
    directory.mkdir()
    writer.create_inputs(directory)
    shutil.copytree(directory, backup_directory)
    inputs = read_outputs(directory)
    reference = run_command(writer, directory)
    assert reference["exit_code"] == 0, reference["stderr"]
    expected = read_outputs(directory)
    if not writer.has_cold_cache and (directory / "cache").exists():
        shutil.copytree(directory / "cache", backup_directory / "cache")
        restore_directory(directory, backup_directory)
        reference = run_command(writer, directory)

    events = list(enumerate(reference["events"]))
    assert events
    for fault in ("full", "kill"):
        fault_points = [point for point in events if fault == "kill" or point[1].startswith("write")]
        fault_points = [point for point in fault_points if not point[1].endswith(".lock")]
        if not os.environ.get("DEIXIS_ALL_FAULTS") and len(fault_points) > writer.max_fault_count:
            fault_points = Random(0).sample(fault_points, writer.max_fault_count)
        exit_codes = []
        for fault_index, event in fault_points:
            restore_directory(directory, backup_directory)
            result = run_command(writer, directory, fault, fault_index)
            context = f"{fault} at write {fault_index} ({event}): {result['stderr']}"
            exit_codes.append(result["exit_code"])
            if fault == "full":
                messages = [line for line in result["stderr"].splitlines() if not line.endswith("...")]
                messages = [line for line in messages if not line.startswith("note: ")]
                assert result["exit_code"] in (0, 1), context
                assert len(messages) == result["exit_code"], context
                assert all(message.startswith("deixis: Cannot ") for message in messages), context
                assert not list_temporary_files(directory), context
            outputs = read_outputs(directory)
            if result["exit_code"] == 0:
                assert outputs == expected, context
            elif not writer.is_resumable:
                assert outputs == inputs, context
            if result["exit_code"] != 0:
                result = run_command(writer, directory)
                assert result["exit_code"] == 0, context + result["stderr"]
                assert read_outputs(directory) == expected, context
            assert not list_temporary_files(directory), context
        assert any(exit_codes), f"no {fault} fault had an effect"
