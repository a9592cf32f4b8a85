from dataclasses import replace

import numpy as np
import pytest
import torch

import deixis
from deixis.engine import hub
from deixis.engine.checkpoints import checkpoint
from deixis.engine.progress import silent
from deixis.engine.training.recipe import read_recipe
from deixis.engine.training.video3d.course import VideoCourse
from deixis.engine.training.video3d.objective import Truth
from deixis.engine.video3d.config import Card, Config
from deixis.engine.video3d.loading import load_backbone
from deixis.engine.video3d.model import Video3D
from tests.training.conftest import log_of, write_recipe
from tests.video3d.conftest import TEXTS

LORA = {"lora_rank": 4, "lora_dropout": 0.0, "tune_vision": False}


def recipe(folder, dataset, backbone, network=None, **fields):
    fields = {"model": "video3d", "objects": None, "batch": 8, "accumulation": 1, "frames": 2} | fields
    network = {"backbone": str(backbone)} | (network or {})
    return write_recipe(folder / "recipe.toml", data=[{"dataset": str(dataset)}], network=network, **fields)


def gradients(module, lessons):
    module.zero_grad()
    loss = torch.stack([module(lesson)["loss"] for lesson in lessons]).mean()
    loss.backward()
    return loss.item(), {name: one.grad.clone() for name, one in module.named_parameters() if one.grad is not None}


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"markup_loss": True, "coordinates": "min-max", "encoding": "mlp", "loss": "bce", "pooling": "tokens"},
        LORA | {"coordinates": "centre", "gains": True, "ground_layers": 1},
    ],
    ids=["paper", "ablations", "lora"],
)
def test_samples_behind_one_prefix_give_the_loss_and_gradients_of_separate_sequences(tmp_path, dataset, llava, network):
    tasks = {"ground": 1, "question": 1, "caption": 1}
    course = VideoCourse(
        read_recipe(recipe(tmp_path, dataset, llava, network, tasks=tasks, recompute=not network)), False, silent
    )
    lessons = {lesson.task: lesson for lesson in (course.lesson(step, 0) for step in range(4))}
    assert lessons.keys() == tasks.keys()
    course.module.train()
    for lesson in lessons.values():
        rows = [Truth(*(one[at : at + 1] for one in vars(lesson.truth).values())) for at in range(len(lesson.turns))]
        apart = [replace(lesson, turns=[turn], truth=row) for turn, row in zip(lesson.turns, rows, strict=True)]
        (loss, together), (separate_loss, separate) = (
            gradients(course.module, [lesson]),
            gradients(course.module, apart),
        )
        assert len(apart) > 1
        assert loss == pytest.approx(separate_loss, abs=1e-4)
        assert any(".vision." in name for name in together) == ("lora_rank" not in network)
        torch.testing.assert_close(together, separate, atol=1e-4, rtol=1e-3)


def test_it_learns_all_three_tasks_and_none_one_or_several_objects(tmp_path, dataset, llava):
    tasks, network = {"ground": 3, "question": 1, "caption": 2}, {"tune_vision": False, "brief": True}
    deixis.train(
        recipe(tmp_path, dataset, llava, network, steps=300, tasks=tasks, frames=1, checkpoint_every=300),
        tmp_path / "run",
    )
    room, model = deixis.open(dataset / "scenes/room", sampling=deixis.Sampling(1)), str(tmp_path / "run")
    found = room.ask_all([one["text"] for one in TEXTS[:7]], "ground", model=model)
    assert [[box.id for box in one.boxes] for one in found[:5]] == [[0], [1], [2], [3], [4]]
    assert (found[5].boxes[0].id in (1, 2), found[6].boxes) == (True, ())
    said = room.ask_all([one["text"] for one in TEXTS[7:9]], "question", model=model)
    assert [one.answer for one in said] == ["2.", "Green."]
    assert room.describe(room.objects()[3], model=model).answer in ("A sofa.", "The mug.")


def test_a_stopped_run_resumes_with_the_same_losses_and_can_be_started_from(tmp_path, dataset, llava):
    path = recipe(tmp_path, dataset, llava, LORA | {"ground_layers": 1, "relation_layers": 1}, steps=6, augment=True)
    deixis.train(path, tmp_path / "whole")

    def interrupt(progress):
        if progress[:2] == ("Training", 4):
            raise deixis.Cancelled

    with pytest.raises(deixis.Cancelled):
        deixis.train(path, tmp_path / "parts", progress=interrupt)
    deixis.train(out=tmp_path / "parts")
    assert log_of(tmp_path / "parts") == log_of(tmp_path / "whole")
    assert (tmp_path / "whole/model.safetensors").stat().st_size < 2e6
    deixis.train(path, tmp_path / "further", start_from=tmp_path / "whole")
    assert log_of(tmp_path / "further")[0]["losses"]["loss"] < log_of(tmp_path / "whole")[0]["losses"]["loss"]


@torch.no_grad()
def test_loading_merges_the_adapters_as_peft_applies_them(tmp_path, llava):
    targets = ("q_proj", "down_proj", "embed_tokens")
    card = Card("video3d", Config(backbone=str(llava), lora_targets=targets, **LORA), ("ground",))
    adapted = Video3D(card, load_backbone(str(llava), silent)).eval()

    def states(model):
        words = model.backbone.embed(range(20))
        return model.backbone.run(words, model.backbone.following(None, len(words)))

    before = states(adapted)
    for weight in (one for name, one in adapted.named_parameters() if "lora_" in name):
        weight.copy_(torch.randn_like(weight).div(10).half())
    adapted.save(tmp_path, adapted.state_dict())
    torch.testing.assert_close(
        states(Video3D.load(checkpoint(str(tmp_path)), silent)), states(adapted), atol=1e-4, rtol=1e-4
    )
    assert not torch.allclose(before, states(adapted), atol=0.1)


def test_scenes_without_points_and_the_other_models_weights_are_refused(tmp_path, dataset, llava):
    with pytest.raises(deixis.DeixisError, match="not a Video-3D LLM"):
        deixis.train(recipe(tmp_path, dataset, llava), tmp_path / "a", start_from="synformer3d")
    (dataset / "scenes/room").rename(tmp_path / "elsewhere")
    with pytest.raises(deixis.DeixisError, match="trains on scans"):
        deixis.train(recipe(tmp_path, dataset, llava, LORA), tmp_path / "b")


@pytest.mark.models
def test_the_shipped_weights_tune_on_a_users_scan(tmp_path, dataset):
    hub.SMOLVLM.fetch(silent)
    fields = {"model": "video3d", "objects": None, "network": None, "start_from": "video3d", "frames": 1, "steps": 5}
    fields |= {"tasks": {"ground": 1}, "accumulation": 1, "batch": 8, "learning_rate": 5e-4, "checkpoint_every": 5}
    deixis.train(write_recipe(tmp_path / "a.toml", data=[{"dataset": str(dataset)}], **fields), tmp_path / "run")
    losses = [entry["losses"]["choice"] for entry in log_of(tmp_path / "run")]
    assert np.isfinite(losses).all()
    assert losses[-1] < losses[0]
