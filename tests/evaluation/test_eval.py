"""`eval`: its split, the model that answered, and its run file under a full disk, a kill and a second writer."""

import json
import resource
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

import deixis
from deixis import DeixisError
from deixis.engine import provenance
from deixis.engine.checkpoints import checkpoint
from deixis.engine.evaluation.run import read_run
from deixis.engine.evaluation.run_file import open_run, read_header
from deixis.engine.evaluation.scoring import score_run
from deixis.engine.locking import lock_output
from deixis.engine.synformer3d.view import MAX_OBJECTS
from tests.evaluation import office

pytestmark = pytest.mark.models


def test_nr3d_is_evaluated_on_its_test_rooms_by_default(tmp_path):
    annotations = office.write_nr3d(tmp_path)
    summary = deixis.evaluate(tmp_path, annotations, tmp_path / "test.jsonl")
    assert (summary["count"], list(read_run(tmp_path / "test.jsonl").evidence)) == (2, ["scene0011_00"])
    assert deixis.score(tmp_path / "test.jsonl") | {"objects": "true"} == summary
    assert deixis.evaluate(tmp_path, annotations, tmp_path / "all.jsonl", split="all")["count"] == 5
    assert deixis.score(tmp_path / "all.jsonl", split="Train")["count"] == 3


def test_a_version_1_run_resumes_on_all_its_rooms(tmp_path):
    annotations = office.write_nr3d(tmp_path)
    run = Path(shutil.copy(Path(__file__).with_name("version-1") / "nr3d-interrupted.jsonl", tmp_path))
    header, *lines = map(json.loads, run.read_text().splitlines())
    header["run"]["weights"][-1] = f"synformer3d {checkpoint('synformer3d').digest()}"  # They may be retrained.
    original_text = office.write_lines(run, [header, *lines]).read_text()
    summary = deixis.evaluate(tmp_path, annotations, run)
    assert (summary["count"], summary["missing"], summary["metrics"]["acc"]) == (5, 0, 100)
    assert "Cases in the training split: 3" in summary["notes"][0]
    assert run.read_text().startswith(original_text)
    assert deixis.score(run, split="test")["count"] == 2


def test_a_version_1_run_resumes_with_a_longer_digest_but_not_with_other_weights(tmp_path):
    run = Path(shutil.copy(Path(__file__).with_name("version-1") / "nr3d-interrupted.jsonl", tmp_path))
    header = read_header(run)
    *pretrained, trained = header.weights
    for weights in (pretrained, [*pretrained, f"{trained}-0123"]):
        assert len(open_run(run, replace(header, weights=weights)).predictions) == 3
    with pytest.raises(DeixisError, match=r"other settings \(weights\)"):
        open_run(run, replace(header, weights=[*pretrained, "synformer3d 0123"]))


def test_a_run_names_the_rules_when_its_scene_has_too_many_objects(tmp_path):
    boxes = [(index, "box", [index % 40, index // 40, 0.1, 0.2, 0.2, 0.2]) for index in range(1, MAX_OBJECTS + 1)]
    annotations = office.write_scanrefer(tmp_path, [office.OBJECTS[0], *boxes], [(0, "the desk")])
    summary = deixis.evaluate(tmp_path, annotations, tmp_path / "run.jsonl")
    assert summary["models"] == {"rules": 1}
    assert "a has 1,001 objects" in summary["notes"][0]
    assert not read_run(tmp_path / "run.jsonl").header.has_weights_of("synformer3d")


def test_texts_that_cannot_be_asked_are_wrong_and_the_others_are_answered(tmp_path):
    texts = ["the desk " + "x y " * 400, "the desk", "?"]
    annotations = office.write_scanrefer(tmp_path, office.OBJECTS, [(0, text) for text in texts])
    summary = deixis.evaluate(tmp_path, annotations, tmp_path / "run.jsonl")
    assert (summary["missing"], summary["models"]) == (2, {"synformer3d": 1})
    assert "could not be asked, which count as wrong: 2" in summary["notes"][0]


def test_the_training_texts_of_the_model_are_reported_by_eval_and_by_score(tmp_path):
    annotations = office.write_scanrefer(tmp_path, office.OBJECTS, [(0, "the desk"), (3, "the lamp")])
    model_directory = shutil.copytree(checkpoint("synformer3d").folder, tmp_path / "model")
    provenance.write_text_hashes(model_directory, provenance.hash_texts([("a", "the lamp")]))
    notes = deixis.evaluate(tmp_path, annotations, tmp_path / "run.jsonl", model=str(model_directory))["notes"]
    assert notes[0].startswith("1 of the 2 scored texts are training texts")
    assert deixis.score(tmp_path / "run.jsonl")["notes"] == notes


def test_a_second_eval_with_another_cache_is_refused(tmp_path, monkeypatch):
    annotations = office.write_nr3d(tmp_path)
    with lock_output(tmp_path / "run.jsonl", "eval"):
        monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "other-cache"))
        with pytest.raises(DeixisError, match="Another eval is writing"):
            deixis.evaluate(tmp_path, annotations, tmp_path / "run.jsonl")
    assert not (tmp_path / "run.jsonl").exists()


def test_a_run_resumes_after_a_full_disk_or_a_kill(tmp_path):
    annotations = office.write_scanrefer(tmp_path, office.OBJECTS, [(0, "the café's desk"), (3, "the lamp")])
    run = tmp_path / "run.jsonl"
    expected = deixis.evaluate(tmp_path, annotations, run)
    content = run.read_bytes()

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size_limit in (100, len(content) - 100):
        run.unlink()
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
        try:
            with pytest.raises(DeixisError, match=r"Cannot write .*run\.jsonl"):
                deixis.evaluate(tmp_path, annotations, run)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not run.exists() or run.read_bytes().endswith(b"\n")
        assert deixis.evaluate(tmp_path, annotations, run) == expected

    run.write_bytes(content[: content.index("é".encode()) + 1])
    with pytest.raises(DeixisError, match="Repeat the eval command"):
        deixis.score(run)
    assert deixis.evaluate(tmp_path, annotations, run) == expected
    run.write_bytes(content[: content.rindex(b"\n", 0, -1)])
    assert deixis.evaluate(tmp_path, annotations, run) == expected


@pytest.mark.parametrize(
    ("model", "weights", "cause"),
    [
        ("video3d", "video3d 0", "target in no chosen frame"),
        ("/models/tuned", "video3d 0", "target in no chosen frame"),
        ("auto", "synformer3d 0", "same-class distractor"),
    ],
)
def test_an_unseen_target_is_the_cause_for_a_model_that_needs_frames(tmp_path, model, weights, cause):
    annotations = office.write_scanrefer(tmp_path, office.OBJECTS, [(1, "the chair")])
    header = json.loads((Path(__file__).with_name("version-1") / "ours.jsonl").read_text().partition("\n")[0])
    header["run"] |= {"model": model, "weights": [weights]}
    evidence = {"evidence": {"scene": "a", "candidates": [], "frames": [0], "unseen": ["1"]}}
    run = office.write_lines(tmp_path / "run.jsonl", [header, evidence, {"id": "a|1|0", "objects": [2]}])
    assert score_run(run, tmp_path, annotations).causes.tolist() == [cause]
