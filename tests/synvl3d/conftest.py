import json

import pytest

import deixis
from deixis.engine.synvl3d.furniture.library import find_libraries, models_in
from deixis.engine.synvl3d.furniture.stock import take_stock


def records(dataset):
    return [json.loads(line) for line in (dataset / "descriptions.jsonl").read_text("utf-8").splitlines()]


def contents(dataset):
    return {str(path.relative_to(dataset)): path.read_bytes() for path in dataset.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="session")
def libraries():
    return find_libraries() or pytest.skip("there is no furniture library")


@pytest.fixture(scope="session")
def stock(libraries):
    return take_stock(libraries)


@pytest.fixture(scope="session")
def meshes(libraries):
    return models_in(libraries)


@pytest.fixture(scope="session")
def dataset(libraries, tmp_path_factory):
    """Thirty houses, which no test may change."""
    folder = tmp_path_factory.mktemp("synth") / "houses"
    deixis.synth(folder, 30, seed=7, detector_faults=True)
    return folder
