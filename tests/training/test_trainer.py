import json
import subprocess
import sys
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import deixis
from tests.evaluation import office
from tests.synvl3d.conftest import contents
from tests.training.conftest import NETWORK, log_of, write_recipe

pytestmark = pytest.mark.models
EVERY_TASK = {"pretrain": 1, "ground": 1, "question": 1, "caption": 1}


def losses(run):
    return [entry["losses"]["loss"] for entry in log_of(run)]


@pytest.fixture(scope="module")
def recipe(houses):
    fields = {"tasks": EVERY_TASK, "casual": 0.5, "senses": {"points": 0, "detected": 0.3}, "optimizer": "muon"}
    return write_recipe(houses.parent / "tiny.toml", data=[{"dataset": "houses"}], **fields)


@pytest.fixture(scope="module")
def whole(recipe):
    deixis.train(recipe, recipe.parent / "whole")
    return recipe.parent / "whole"


def test_every_task_is_trained_logged_and_can_then_be_asked_for(whole, houses):
    logged = {name for entry in log_of(whole) for name in entry["losses"]}
    assert logged >= {"mlm", "mom", "ssm", "orp", "mrwa", "vrwa", "which", "count", "answer", "caption"}
    board = EventAccumulator(str(whole / "tensorboard")).Reload()
    assert np.allclose([event.value for event in board.Scalars("train/loss")], losses(whole))
    assert [path.name for path in whole.glob("checkpoint*")] == ["checkpoint-12"]
    session = deixis.open(next((houses / "scenes").glob("*.boxes.json"), "demo"))
    answers = json.loads((whole / "model.json").read_text())["answers"]
    assert session.ask("how many chairs?", task="question", model=str(whole)).answer.lower()[:-1] in answers


def test_killed_and_resumed_it_gives_the_same_losses_and_weights(recipe, whole, tmp_path):
    run = tmp_path / "run"
    with subprocess.Popen([sys.executable, "-m", "deixis", "train", recipe, "--out", run]) as child:
        while child.poll() is None and not ((run / "log.jsonl").exists() and len(log_of(run)) >= 4):
            time.sleep(0.005)
        child.kill()
    assert 4 <= len(log_of(run)) < 12
    with pytest.raises(deixis.DeixisError, match=r"another recipe \(steps\)"):
        deixis.train(recipe, run, steps=20)
    assert deixis.train(out=run)["step"] == 12
    assert log_of(run) == log_of(whole)
    assert (run / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def test_two_processes_train_synthesise_and_evaluate_as_one_does(recipe, whole, houses, offices, tmp_path):
    (tmp_path / "job.py").write_text(
        "import deixis\n"
        f"deixis.train({str(recipe)!r}, 'run')\n"
        "deixis.synth('houses', 12, seed=2, rooms=(1, 1), descriptions=40)\n"
        f"deixis.evaluate('offices', 'offices/scanrefer.json', 'two.jsonl', model={str(whole)!r})\n"
    )
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "job.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    assert np.allclose(losses(tmp_path / "run"), losses(whole), rtol=2e-3)
    assert contents(tmp_path / "houses") == contents(houses)
    deixis.evaluate(offices, offices / "scanrefer.json", tmp_path / "one.jsonl", model=str(whole))

    def chosen(name):
        lines = map(json.loads, (tmp_path / name).read_text().splitlines())
        return {line["id"]: line["objects"] for line in lines if "id" in line}

    assert len(chosen("two.jsonl")) == 7
    assert chosen("two.jsonl") == chosen("one.jsonl")


def test_it_learns_a_benchmarks_sentences_with_the_discriminators(houses, offices, tmp_path):
    network = NETWORK | {"absolute": False, "geometry": True, "matching": True, "dropout": 0, "norm_first": True}
    data = [{"dataset": "offices", "annotations": "offices/scanrefer.json", "real": True}, {"dataset": str(houses)}]
    fields = {"steps": 60, "accumulation": 1, "batch": 8, "checkpoint_every": 60, "senses": {"points": 0}}
    recipe = write_recipe(tmp_path / "r.toml", data=data, network=network, tasks={"ground": 1}, **fields)
    model = deixis.train(recipe, tmp_path / "run")["out"]
    assert all(entry["losses"]["adaptation"] > 0 for entry in log_of(tmp_path / "run"))
    assert (
        deixis.evaluate(offices, offices / "scanrefer.json", tmp_path / "e.jsonl", model=model)["metrics"]["acc@0.5"]
        > 70
    )
    with pytest.raises(deixis.DeixisError, match="not trained for the task 'question'"):
        deixis.open(offices / "scenes" / "a.boxes.json").ask("what is this?", model=model)


def test_corrected_descriptions_teach_the_shipped_weights_a_new_word(offices, tmp_path):
    texts = [("the gizmo", 4), ("find the gizmo", 4), ("the desk", 0)]
    lines = [
        {"id": str(at), "scene": "a", "level": "object", "text": t, "targets": [o], "phrases": []}
        for at, (t, o) in enumerate(texts)
    ]
    session, file = deixis.open(offices / "scenes" / "b.boxes.json"), office.write_lines(tmp_path / "mine.jsonl", lines)
    assert not session.ask("the gizmo").boxes
    recipe = write_recipe(
        tmp_path / "r.toml",
        network=None,
        start_from="synformer3d",
        steps=25,
        accumulation=1,
        learning_rate=5e-4,
        checkpoint_every=25,
        data=[{"real": True}],
    )
    model = deixis.train(recipe, tmp_path / "run", data=offices, annotations=file)["out"]
    assert [box.id for box in session.ask("the gizmo", model=model).boxes] == [4]
