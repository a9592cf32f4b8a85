import shutil
from pathlib import Path

import pytest

import deixis
from deixis.engine import cache, hub
from deixis.engine.checkpoints import Checkpoint, checkpoint
from deixis.engine.provenance import describe_training_overlap, hash_texts, write_text_hashes


def test_a_chance_match_in_a_generated_house_is_not_an_overlap(tmp_path):
    texts = [("house-00001", f"text {index}") for index in range(10)]
    write_text_hashes(tmp_path, hash_texts(texts[:2]))
    assert describe_training_overlap(tmp_path, texts, tmp_path) == ""
    assert describe_training_overlap(tmp_path, texts[:3], tmp_path).startswith("2 of the 3")


def test_a_version_1_model_is_known_by_its_recipes_annotations(tmp_path):
    shutil.copy(Path(__file__).parent / "version-1" / "run.json", tmp_path)
    assert "may include" in describe_training_overlap(tmp_path, [], Path("/data/scannet/descriptions.jsonl"))
    assert describe_training_overlap(tmp_path, [], Path("/data/scannet/other.jsonl")) == ""


@pytest.mark.parametrize(
    "model",
    ["runs/x", "Runs/x", "my-runs/x", "checkpoints/best", "outputs/a", "nr3d/model.safetensors", "trails/first"],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "whole_model", lambda name, *_: pytest.fail(f"{name} was sent to the hub"))
    (tmp_path / "trials" / "first").mkdir(parents=True)
    (tmp_path / "trials" / "first" / "model.json").touch()
    with pytest.raises(deixis.DeixisError, match="There is no model"):
        checkpoint(model)


def test_shards_of_the_same_sizes_have_different_digests_that_start_with_version_1s(tmp_path):
    names = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
    content = bytearray(2**22)
    for name in names:
        (tmp_path / name).write_bytes(content)
    model = Checkpoint(tmp_path, checkpoint("synformer3d").card)
    original_digest = model.digest()
    content[3_000_000:3_040_000] = b"\1" * 40_000
    (tmp_path / names[1]).write_bytes(content)
    assert model.digest() != original_digest
    assert model.digest().startswith(cache.digest([(name, len(content)) for name in names])[:16])
