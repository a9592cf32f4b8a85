"""The primitives that all writers share, and the messages for failures of the system."""

import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import h5py
import msgspec
import numpy as np
import pytest

from deixis.engine.errors import DeixisError, ScanError, describe_error, is_out_of_memory, reading
from deixis.engine.files import append_to_file, write_atomically, write_file
from deixis.engine.hdf5_writer import create_hdf5
from deixis.engine.locking import is_output_locked, lock_output

resource = pytest.importorskip("resource")
NAMED_OR_NOT = pytest.mark.parametrize("named", [False, True])


def list_names(directory):
    return [path.name for path in directory.iterdir()]


@contextmanager
def limit_file_size(byte_count):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@NAMED_OR_NOT
def test_exactly_one_of_several_concurrent_writers_succeeds(tmp_path, named):
    barrier = Barrier(4)

    def write_index(index):
        try:
            with write_atomically(tmp_path / "out", overwrite=False, named=named) as temporary_path:
                temporary_path.write_text(str(index))
                barrier.wait()
        except DeixisError as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:
        errors = list(pool.map(write_index, range(4)))
    assert sum("already exists" in (error or "") for error in errors) == 3
    assert (tmp_path / "out").read_text() == str(errors.index(None))
    assert list_names(tmp_path) == ["out"]


def test_a_file_system_without_hard_links_still_refuses_to_overwrite(tmp_path, monkeypatch):
    def refuse_link(*_, **__):
        raise OSError(errno.EPERM, "no links")

    monkeypatch.setattr(os, "link", refuse_link)
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with (
        pytest.raises(DeixisError, match="already exists"),
        write_atomically(tmp_path / "out", overwrite=False) as path,
    ):
        path.write_bytes(b"second")
        write_file(tmp_path / "out", b"first", overwrite=False)
    assert (tmp_path / "out").read_bytes() == b"first"


def test_overwriting_keeps_links_and_permissions_and_spares_special_files(tmp_path):
    write_file(tmp_path / "private", b"old", overwrite=False)
    (tmp_path / "private").chmod(0o600)
    (tmp_path / "link").symlink_to("private")
    write_file(tmp_path / "link", b"new", overwrite=True)
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "private").read_bytes(), (tmp_path / "private").stat().st_mode & 0o777) == (b"new", 0o600)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DeixisError, match="not a regular file"):
        write_file(tmp_path / "pipe", b"new", overwrite=True)


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on O_TMPFILE")
@NAMED_OR_NOT
def test_a_killed_writer_leaves_nothing_or_what_the_next_writer_deletes(tmp_path, named):
    source = f"""
import os, pathlib
from deixis.engine.files import write_atomically
with write_atomically(pathlib.Path("out"), overwrite=False, named={named}) as path:
    path.write_text("partial")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", source], cwd=tmp_path).returncode == -signal.SIGKILL
    assert len(list_names(tmp_path)) == named
    write_file(tmp_path / "other", b"", overwrite=False)
    assert list_names(tmp_path) == ["other"]


def test_a_failed_append_adds_nothing(tmp_path):
    append_to_file(tmp_path / "log", b"first\n")
    with pytest.raises(DeixisError, match="Cannot write"), limit_file_size(9):
        append_to_file(tmp_path / "log", b"second\n")
    append_to_file(tmp_path / "log", b"third\n")
    assert (tmp_path / "log").read_bytes() == b"first\nthird\n"


def write_sample_hdf5(path, on_midpoint=lambda: None):
    with write_atomically(path, overwrite=False) as temporary_path, create_hdf5(temporary_path) as file:
        for index in range(20):
            file[f"images/{index}"] = np.full(500, index, np.uint8)
        on_midpoint()
        file.create_dataset("points", data=np.ones((3000, 3), np.float32), chunks=(1000, 3), fletcher32=True)


def test_hdf5_fails_cleanly_at_any_offset(tmp_path):
    write_sample_hdf5(tmp_path / "whole.h5")
    with h5py.File(tmp_path / "whole.h5") as file:
        assert (file["points"][()].sum(), file["images/7"][0]) == (9000, 7)
    file_size = (tmp_path / "whole.h5").stat().st_size
    for size_limit in np.linspace(0, file_size - 1, 30, dtype=int).tolist():
        with pytest.raises(DeixisError, match=r"Cannot write .*out\.h5: File too large"), limit_file_size(size_limit):
            write_sample_hdf5(tmp_path / "out.h5")
    assert list_names(tmp_path) == ["whole.h5"]


def test_an_interrupt_while_hdf5_is_written_is_raised_outside_the_library(tmp_path):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_sample_hdf5(tmp_path / "out.h5", lambda: signal.raise_signal(signal.SIGINT))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert list_names(tmp_path) == []


@pytest.mark.parametrize("is_directory", [False, True])
def test_an_output_lock_holds_under_any_name_and_cache(tmp_path, monkeypatch, is_directory):
    output_path = tmp_path / "out"
    if is_directory:
        output_path.mkdir()
    (tmp_path / "alias").symlink_to(output_path)
    with lock_output(output_path, "eval"):
        monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "other"))
        assert is_output_locked(output_path)
        with pytest.raises(DeixisError, match="Another eval is writing"), lock_output(tmp_path / "alias", "eval"):
            pass
    assert not is_output_locked(output_path)
    assert not list(tmp_path.rglob(".*"))


def test_failed_allocations_are_recognised():
    import torch

    with pytest.raises(RuntimeError) as cpu_error:
        torch.empty(2**58, dtype=torch.uint8)
    with pytest.raises(MemoryError) as numpy_error:
        np.empty(2**58, np.uint8)
    for error in (cpu_error.value, numpy_error.value):
        assert describe_error(error).startswith("There is not enough memory.")
    assert describe_error(torch.OutOfMemoryError("CUDA")).startswith("There is not enough GPU memory.")
    assert not is_out_of_memory(RuntimeError("shapes differ"))
    assert describe_error(RuntimeError("shapes differ")) is None


@pytest.mark.parametrize(
    ("content", "parse", "message"),
    [
        (b"[" * 400_000, lambda path: msgspec.json.decode(path.read_bytes()), "nested too deeply"),
        (b"[" * 400_000, lambda path: json.loads(path.read_bytes()), "nested too deeply"),
        (b"caf\xe9 ", lambda path: path.read_text("utf-8"), "byte 0xe9 is not valid UTF-8"),
        (b"9" * 5000, lambda path: int(path.read_text()), "exceeds a size limit"),
        (b"1", lambda path: np.empty(2**58, np.uint8), "not enough memory"),
        (b"1", lambda path: path.with_name("texture.png").read_bytes(), r"no such file .*texture\.png"),
        (b"[1,", lambda path: json.loads(path.read_bytes()), "truncated"),
    ],
    ids=["msgspec", "json", "encoding", "limit", "memory", "missing", "truncated"],
)
def test_a_read_error_names_its_cause(tmp_path, content, parse, message):
    path = tmp_path / "input"
    path.write_bytes(content)
    with pytest.raises(ScanError, match=message), reading(path, "valid"):
        parse(path)
