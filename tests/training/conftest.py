import json

import msgspec
import pytest

import deixis
from deixis.engine import hub
from deixis.engine.progress import silent
from tests.evaluation import office
from tests.synvl3d.conftest import libraries  # noqa: F401

NETWORK = {
    "text_model": hub.MINILM.name,
    "text_layers": 1,
    "tune_text": False,
    "width": 32,
    "heads": 2,
    "hidden": 32,
    "spatial_layers": 1,
    "fusion_layers": 1,
    "points": 16,
    "stages": [{"channels": [8], "centres": 4, "radius": 0.5, "neighbours": 4}, {"channels": [16]}],
}
"""The paper's network, tiny."""


def write_recipe(path, **fields):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{name} = {toml(one)}" for name, one in value.items()) + "}"
        return "[" + ", ".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)

    usual = {"model": "synformer3d", "steps": 12, "batch": 4, "learning_rate": 0.003, "objects": [12]}
    fields = usual | {"network": NETWORK, "precision": "fp32", "checkpoint_every": 3} | fields
    path.write_text("".join(f"{name} = {toml(value)}\n" for name, value in fields.items() if value is not None))
    return path


def log_of(run):
    return msgspec.json.Decoder().decode_lines((run / "log.jsonl").read_bytes().rpartition(b"\n")[0])


@pytest.fixture(scope="session")
def houses(libraries, tmp_path_factory):  # noqa: F811
    """Twelve one-room houses, which no test may change."""
    hub.MINILM.fetch(silent)
    folder = tmp_path_factory.mktemp("training") / "houses"
    deixis.synth(folder, 12, seed=2, rooms=(1, 1), descriptions=40)
    return folder


@pytest.fixture
def offices(tmp_path):
    """A data set with a ScanRefer file, every scene of which is there."""
    hub.MINILM.fetch(silent)
    folder = office.write_dataset(tmp_path / "offices")
    office.write_json(folder / "scanrefer.json", json.loads((folder / "scanrefer.json").read_text())[:-1])
    return folder
