import pytest

from tests.evaluation import office


@pytest.fixture
def dataset(tmp_path):
    return office.write_dataset(tmp_path / "set")
