import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from deixis.engine import cache
from deixis.engine.errors import Cancelled, DeixisError
from deixis.engine.scene.geometry import transform
from deixis.engine.scene.opening import open_scene
from tests import rooms


def labels_while_opening(path):
    heard = []
    open_scene(path, heard.append)
    return {progress.label for progress in heard}


def test_a_scan_is_fused_once_and_again_when_it_changes(scan):
    assert "Fusing frames" in labels_while_opening(scan)
    assert not labels_while_opening(scan)
    rooms.write_pose_list(scan, np.eye(4))
    assert np.allclose(open_scene(scan).summary()["up"], (0, 0, 1), atol=0.01)


def test_the_source_is_left_as_it_was(scan):
    before = {path: path.stat().st_mtime_ns for path in scan.rglob("*")}
    open_scene(scan)
    assert {path: path.stat().st_mtime_ns for path in scan.rglob("*")} == before


@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda data: data[:90_000] + b"????" + data[90_004:]])
def test_a_damaged_entry_is_made_again(scan, cache_folder, damage):
    points = open_scene(scan).points
    (entry,) = cache_folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (open_scene(scan).points == points).all()


def test_cancelling_leaves_nothing_behind(scan, cache_folder):
    def cancel_midway(progress):
        if progress.done == 5:
            raise Cancelled

    with pytest.raises(Cancelled):
        open_scene(scan, cancel_midway)
    assert not list(cache_folder.glob("*"))


def test_a_scan_can_be_opened_twice_at_once(scan):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(open_scene, [scan, scan])
    assert first.summary() == second.summary()


def test_a_long_scan_is_previewed_first(tmp_path):
    previews = []
    scene = open_scene(rooms.write_pose_list(tmp_path / "long", shots=rooms.walk(40)), preview=previews.append)
    assert 0 < len(previews[0].points) < len(scene.points)


def test_the_least_recently_used_entries_go_first_and_other_files_never(cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 5_000_000)
    entries = [cache.entry("test", number) for number in range(3)]
    for age, entry in enumerate(entries[:2]):
        cache.store(entry, {"data": np.zeros(250_000)})
        os.utime(entry, (age, age))
    (cache_folder / "thesis.h5").write_bytes(bytes(6_000_000))
    cache.load(entries[0])
    cache.store(entries[2], {"data": np.zeros(250_000)})
    assert set(cache_folder.iterdir()) == {entries[0], entries[2], cache_folder / "thesis.h5"}


def test_a_cache_that_cannot_be_made_is_explained(scan, monkeypatch):
    monkeypatch.setenv("DEIXIS_CACHE", str(scan / "K.txt" / "cache"))
    with pytest.raises(DeixisError, match="Set DEIXIS_CACHE"):
        open_scene(scan)


def test_a_large_cloud_is_previewed_where_it_will_be(scan, tmp_path, monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.opening._PREVIEW_POINTS", 14_000)
    fused, previews = open_scene(scan), []
    cloud = rooms.write_ply(tmp_path / "a.ply", transform(fused.source_from_scene, fused.points), fused.colors)
    whole = open_scene(cloud, preview=previews.append)
    (rough,) = previews
    assert 14_000 <= len(rough.points) == len(rough.colors) < len(whole.points) / 9
    assert np.allclose(rough.scene_from_source[2], whole.scene_from_source[2], atol=0.03)


def test_an_entry_whose_data_is_zeroed_is_reported_and_computed_again(caplog):
    entry = cache.entry("test")
    values = {"data": np.full(1000, 7, np.uint8), "scalar": np.array(2.5), "empty": np.zeros((0, 3))}
    cache.store(entry, values)
    assert cache.load(entry).keys() == values.keys()
    assert cache.find_damaged_entries() == []
    entry.write_bytes(entry.read_bytes().replace(b"\7" * 1000, bytes(1000)))
    assert cache.find_damaged_entries() == [entry]
    assert cache.arrays(entry, lambda: values)["data"].sum() == 7000
    assert cache.load(entry)["data"].sum() == 7000
    assert len(caplog.messages) == 1
    assert "damaged entry" in caplog.text
