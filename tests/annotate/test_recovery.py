"""An open store whose file another program replaces, deletes, corrupts or locks."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from deixis.annotate.database import StoreError, StoreLockedError
from deixis.annotate.store import Store
from deixis.engine.errors import DeixisError
from tests.annotate.conftest import list_texts
from tests.annotate.test_store import retype

FILL_DISK = """
import resource, signal, sys
from pathlib import Path
from deixis.annotate.store import Store
from deixis.engine.errors import DeixisError

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for limit in range(0, 120_000, 6000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    store = Store(Path(sys.argv[1], f"{limit}.sqlite"))
    try:
        for index in range(100):
            store.apply("Edit", {(kind, str(index)): b"x" * 3000 for kind in "ab"})
    except DeixisError:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    try:
        store.move(Path(sys.argv[1], "moved"))
    except DeixisError:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    store.apply("Edit", {("a", "last"): b"x"})
    print(store.path.name, 2 * index + 1)
"""
WRITE_CONCURRENTLY = """
import sys
from pathlib import Path
from deixis.annotate.store import Store

store = Store(Path(sys.argv[1]), sys.argv[2])
for index in range(40):
    store.apply("Edit", {(sys.argv[2], str(index)): b"x"}, timeout=60)
    store.refresh()
"""


@pytest.fixture
def store_path(dataset):
    return dataset / "annotations.sqlite"


@pytest.mark.parametrize("replace_file", [Path.replace, shutil.copyfile])
@pytest.mark.parametrize("next_action", ["refresh", "write", "save elsewhere"])
def test_both_sides_edits_survive_a_replaced_file(opened, store_path, tmp_path, replace_file, next_action, caplog):
    collection, editor = opened("ann")
    retype(collection, editor, 0, "chair", "seat")
    shutil.copy(store_path, tmp_path / "remote.sqlite")
    remote, remote_editor = opened("bob", "remote.sqlite")
    retype(collection, editor, 0, "seat", "stool")
    retype(collection, editor, 2, "under", "on")
    retype(remote, remote_editor, 1, "lamp", "light")
    retype(remote, remote_editor, 2, "under", "near")
    replace_file(tmp_path / "remote.sqlite", store_path)
    if next_action == "save elsewhere":
        collection.save_elsewhere(tmp_path / "moved.sqlite")
    else:
        collection.refresh() if next_action == "refresh" else editor.flag(3)
        assert "was replaced" in caplog.text
    collection.refresh()
    for view in (collection, opened()[0]):
        assert [view[0].text, view[1].text] == ["the stool next to the desk", "the light on the desk"]
        (options,) = view.conflicts(view[2]).values()
        assert [option.who for option in options] == ["ann", "bob"]
        assert view.review(3).flagged == (next_action == "write")


@pytest.mark.parametrize("seed", range(10))
def test_a_replacement_merges_independent_writes_and_undos(tmp_path, seed):
    random = Random(seed)
    keys = [("object", f"a\t{index}") for index in range(6)]
    local = Store(tmp_path / "local.sqlite", "ann")
    for key in keys:
        local.apply("Edit", {key: b"base"})
    remote = Store(shutil.copy(local.path, tmp_path / "remote.sqlite"), "ann")
    for store, own_keys in ((local, keys[:3]), (remote, keys[3:])):
        step_count = 0
        for index in range(6):
            if step_count and random.random() < 0.3:
                store.travel(forward=False)
                step_count -= 1
            else:
                value = random.choice([None, b"base", str(index).encode()])
                step_count += bool(store.apply("Edit", {random.choice(own_keys): value}))
    expected = {key: (local if key in keys[:3] else remote).records.get(key) for key in keys}
    remote.path.replace(local.path)
    local.refresh()
    assert Store(local.path).records == {key: value for key, value in expected.items() if value}


def test_an_undo_in_a_second_window_is_not_taken_for_a_replacement(opened, caplog):
    collection, editor = opened()
    editor.judge(0, "accepted")
    _, second_editor = opened()
    second_editor.travel(forward=False)
    second_editor.flag(1)
    collection.refresh()
    assert (list_texts(collection, "accepted"), caplog.text) == ([], "")


def test_a_deleted_file_is_written_again(opened, store_path):
    collection, editor = opened()
    editor.judge(1, "rejected")
    store_path.unlink()
    collection.refresh()
    assert list_texts(opened()[0], "rejected") == ["the lamp on the desk"]


@pytest.mark.parametrize("contents", [b"", b"not a database" * 100])
def test_the_edits_of_a_corrupted_file_can_be_saved_elsewhere(opened, store_path, tmp_path, contents):
    collection, editor = opened()
    editor.judge(1, "rejected")
    store_path.write_bytes(contents)
    with pytest.raises(StoreError):
        editor.judge(0, "accepted")
    collection.save_elsewhere(tmp_path / "moved.sqlite")
    editor.judge(0, "accepted")
    assert len(list_texts(opened()[0], "done")) == 2
    assert store_path.read_bytes() == contents


def test_a_held_lock_is_not_waited_for_and_loses_nothing(opened, store_path, tmp_path):
    collection, editor = opened()
    retype(collection, editor, 0, "chair", "seat")
    with closing(sqlite3.connect(store_path, isolation_level=None)) as other_connection:
        other_connection.execute("BEGIN EXCLUSIVE")
        timeouts = []
        for _ in range(2):
            with pytest.raises(StoreLockedError, match="locked by another program"):
                editor.judge(0, "accepted")
            timeouts += collection.store._connection.execute("PRAGMA busy_timeout").fetchone()
        assert timeouts == [200, 0]
        assert (collection.refresh(), collection.get_text_history(0)) == (False, [])
        collection.save_elsewhere(tmp_path / "moved.sqlite")
    editor.judge(0, "accepted")
    assert list_texts(opened()[0], "accepted") == ["the seat next to the desk"]


def test_save_elsewhere_replaces_no_file(opened, dataset):
    collection, _ = opened()
    with pytest.raises(DeixisError, match="already exists"):
        collection.save_elsewhere(dataset / "scanrefer.json")
    assert collection.store.path == dataset / "annotations.sqlite"


def test_a_disk_that_fills_at_any_size_keeps_every_acknowledged_edit(tmp_path):
    directory = tmp_path / "stores"
    directory.mkdir()
    result = subprocess.run([sys.executable, "-c", FILL_DISK, directory], capture_output=True, check=True, text=True)
    expected_counts = {name: int(count) for name, count in map(str.split, result.stdout.splitlines())}
    assert {path.name: len(Store(path).records) for path in directory.iterdir()} == expected_counts
    assert len(expected_counts) == 20


def test_concurrent_writers_keep_each_others_edits(tmp_path):
    path = tmp_path / "store.sqlite"
    commands = [[sys.executable, "-c", WRITE_CONCURRENTLY, path, who] for who in ("ann", "bob", "eve")]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE) for command in commands]
    assert [process.communicate()[1] for process in processes] == [b""] * 3
    assert len(Store(path).records) == 120
