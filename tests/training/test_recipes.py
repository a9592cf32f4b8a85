import pytest

import deixis
from deixis.engine.training.journal import Journal
from deixis.engine.training.recipe import built_in, read_recipe
from deixis.engine.training.starting import changed
from tests.training.conftest import write_recipe


def test_ours_are_valid_and_the_papers_has_its_settings():
    recipes = {
        name: changed(name, "anywhere", None, "some" if name == "paper-tune" else None, None) for name in built_in()
    }
    paper = recipes["paper"]
    assert (paper.batch * paper.accumulation, paper.learning_rate, paper.optimizer) == (64, 1e-4, "adamw")
    assert (paper.weights.alpha, paper.weights.beta, paper.network.width, paper.network.points) == (0.5, 0.8, 768, 1024)
    video = recipes["video3d-paper"]
    assert (video.batch * video.accumulation, video.learning_rate, video.frames, video.network.lora_rank) == (
        16,
        1e-5,
        32,
        0,
    )
    assert not any(data.real for data in recipes["small"].data)


def test_paths_are_from_the_recipes_folder_however_it_was_saved(tmp_path):
    path = write_recipe(tmp_path / "mine.toml", data=[{"dataset": "my rooms"}])
    clean, text = read_recipe(path), path.read_text()
    assert clean.data[0].dataset == str(tmp_path / "my rooms")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_recipe(path) == clean


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stpes": 3}, "stpes"),
        ({"steps": 0}, "steps"),
        ({"data": []}, "needs a data set"),
        ({"network": {"width": 30, "heads": 4}}, "multiple"),
        ({"start_from": "synformer3d"}, "either"),
        ({"tasks": {"ground": 0}}, "no task"),
    ],
)
def test_a_bad_one_is_refused_before_anything_is_written(tmp_path, fields, message):
    path = write_recipe(tmp_path / "bad.toml", **{"data": [{"dataset": "rooms"}]} | fields)
    with pytest.raises(deixis.DeixisError, match=message):
        deixis.train(path, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    path = write_recipe(tmp_path / "mine.toml", data=[{"dataset": "rooms"}])
    with pytest.raises(deixis.DeixisError, match="not empty"):
        deixis.train(path, tmp_path)
    assert [one.name for one in tmp_path.iterdir()] == ["mine.toml"]


def test_an_infinite_clip_survives_in_the_runs_record(tmp_path):
    path = write_recipe(tmp_path / "mine.toml", data=[{"dataset": "rooms"}])
    path.write_text(f"clip = inf\n{path.read_text()}")
    journal = Journal(tmp_path / "run")
    with journal.claim(read_recipe(path)):
        assert journal.read_run().recipe == read_recipe(path)
