import shutil
from collections import Counter
from pathlib import Path

import pytest

import deixis
from deixis.engine.progress import silent
from deixis.engine.provenance import describe_training_overlap
from deixis.engine.training.journal import Journal
from deixis.engine.training.starting import changed
from deixis.engine.training.synformer3d.course import SynFormerCourse
from deixis.engine.training.synformer3d.replay import ReplayCorpus
from tests.evaluation import office
from tests.training.conftest import log_of, write_recipe


def test_replay_is_the_default_only_when_fine_tuning(tmp_path):
    own_recipe = write_recipe(tmp_path / "own.toml", network=None, start_from="synformer3d")
    for recipe in ("tune", "adapt", own_recipe):
        assert changed(recipe, "dataset", None, None, None).replay > 0
    assert changed("small", "dataset", None, None, None).replay == 0
    assert changed("paper-tune", "dataset", None, "pretrained", None).replay == 0


def test_the_replay_data_has_every_target_count_and_only_valid_objects():
    corpus = ReplayCorpus()
    target_counts = Counter()
    for scene, descriptions in corpus.texts["train", "ground"].items():
        corpus.positions(corpus.site(scene, 0).boxes, descriptions)
        target_counts.update(min(len(description.targets), 2) for description in descriptions)
    assert min(target_counts[count] for count in range(3)) > 0.2 * target_counts.total()


def test_a_version_1_run_keeps_its_recipe_even_if_tune_is_named_again(tmp_path):
    shutil.copy(Path(__file__).parent / "version-1" / "run.json", tmp_path)
    (tmp_path / "checkpoint-50").mkdir()
    journal = Journal(tmp_path)
    for _ in range(2):  # The second time, `begin` has rewritten it as version 2.
        for recipe in (journal.read_run().recipe, changed("tune", "/data/scannet", None, None, None)):
            with journal.claim(recipe, is_built_in=True) as claimed_recipe:
                assert (claimed_recipe.replay, claimed_recipe.legacy_splits) == (0, True)
                assert claimed_recipe.learning_rate == 3e-4
        journal.begin(claimed_recipe, "digest", 50)


@pytest.mark.models
def test_tuning_replays_without_furniture_and_records_its_training_texts(offices, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("DEIXIS_FURNITURE", str(tmp_path / "absent"))

    def tune_model(name, start_from, text):
        lines = [
            {"id": split, "scene": "a", "level": "object", "text": f"{text} {split}", "targets": [0], "phrases": []}
            | {"split": split}
            for split in ("train", "test")
        ]
        recipe = write_recipe(
            tmp_path / "recipe.toml",
            network=None,
            start_from=start_from,
            steps=2,
            accumulation=1,
            data=[{"real": True}],
        )
        annotations_path = office.write_lines(tmp_path / f"{name}.jsonl", lines)
        return deixis.train(recipe, tmp_path / name, data=offices, annotations=annotations_path)["out"]

    long_text = "the desk" + " and" * 100
    tune_model("second", tune_model("first", "synformer3d", "the desk"), long_text)
    assert all(entry["losses"]["replay"] > 0 for entry in log_of(tmp_path / "second"))
    assert "only the first 96 tokens" in caplog.text
    scored = [("a", "The desk, train."), ("a", f"{long_text} train"), ("a", "the desk test"), ("b", "the desk train")]
    assert describe_training_overlap(tmp_path / "second", scored, tmp_path).startswith("2 of the 4 scored texts")
    assert describe_training_overlap(tmp_path / "second", scored[2:], tmp_path) == ""


@pytest.mark.models
@pytest.mark.parametrize("targets", [[1], [1, 2]])
def test_only_data_with_plurals_trains_one_against_several(offices, tmp_path, targets):
    line = {"id": "1", "scene": "a", "level": "object", "text": "the seating", "targets": targets, "phrases": []}
    recipe = write_recipe(tmp_path / "r.toml", network=None, start_from="synformer3d", data=[{"real": True}])
    annotations_path = office.write_lines(tmp_path / "texts.jsonl", [line])
    course = SynFormerCourse(changed(recipe, offices, annotations_path, None, None), silent)
    batch = course._dealer.lesson("train", "ground", 0, 0)._replace(existence_only=course._existence_only)
    course.module(batch)["count"].backward()
    none_gradient, *target_gradients = course.module.model.count[-1].bias.grad.tolist()
    assert none_gradient > 0
    assert all(gradient <= 0 for gradient in target_gradients) == (len(targets) == 1)
