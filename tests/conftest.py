import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from deixis.engine.models import Models
from tests import rooms

SHARED = Path(os.environ.get("DEIXIS_TEST_DATA", Path(__file__).parents[2] / "shared"))
"""Real scans and reference numbers, which belong to others. The tests that need them skip without them."""

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Windows take the focus from each other, so one process opens them all."""
    for item in items:
        if item.path.parent.name in ("app", "viewer"):
            item.add_marker(pytest.mark.xdist_group("windows"))


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not in DEIXIS_TEST_DATA")
    return SHARED / name


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    """No test touches the user's cache or settings."""
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "cache"


@pytest.fixture
def scan(tmp_path):
    """The room's frames, in tilted coordinates."""
    return rooms.write_pose_list(tmp_path / "room")


@pytest.fixture
def labelled_scan(scan):
    rooms.write_boxes(scan.with_suffix(".boxes.json"), source_from_room=rooms.TILTED)
    return scan


@pytest.fixture(scope="session")
def models():
    return Models()


@pytest.fixture(scope="session")
def _lounge(tmp_path_factory):
    source, folder = shared("data/hololens"), tmp_path_factory.mktemp("real") / "lounge"
    names, kept = sorted(path.name for path in (source / "images").iterdir()), [18, 99, 126, 172]
    for kind in ("images", "depth"):
        (folder / kind).mkdir(parents=True)
        for at in kept:
            shutil.copyfile(source / kind / names[at], folder / kind / names[at])
    shutil.copyfile(source / "K.txt", folder / "K.txt")
    np.savetxt(folder / "poses.txt", np.loadtxt(source / "poses.txt")[kept])
    return folder


@pytest.fixture
def lounge(_lounge, cache_folder, monkeypatch):
    """Four real frames of a sofa on a blue carpet. Tests share its cache, so it is prepared once."""
    monkeypatch.setenv("DEIXIS_CACHE", str(_lounge.parent / "cache"))
    return _lounge
