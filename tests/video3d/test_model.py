import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import deixis
from deixis.engine import hub
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import ModelError
from deixis.engine.progress import silent
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.graph import Viewpoint
from deixis.engine.scene.opening import open_scene
from deixis.engine.video3d import coordinates, turns
from deixis.engine.video3d.config import Config
from deixis.engine.video3d.footage import Footage, prefix_of
from deixis.engine.video3d.model import Video3D
from deixis.engine.video3d.objects import objects_of
from deixis.engine.video3d.situation import situated
from tests import rooms
from tests.video3d.conftest import write_llava


@pytest.fixture
def theirs(tmp_path):
    return str(write_llava(tmp_path / "theirs", trained=True))


def spelt(model, turn):
    names = {turns.VIDEO: "<image>", turns.GROUND: "<ground>", turns.COORD: "<coord>"}
    return "".join(names.get(one) or model.backbone.tokenizer.decode([one], False) for one in turn.ids.tolist())


@pytest.mark.parametrize(
    ("form", "asked", "answer"),
    [
        ("single", "Identify the object according to the following description.\nThe tv.", "<ground>"),
        (
            "multi",
            "Identify the object according to the following description.\nThe tv.\n"
            "There may be no corresponding object, or there may be one or more objects.",
            "<ground>",
        ),
        ("caption", " Given an object located at <coord> , describe the object in detail.", ""),
        ("scanqa", " the TV. Answer the question simply.", ""),
        ("sqa3d", " the TV. Answer the question using a single word or phrase.", ""),
    ],
)
def test_the_five_prompts_are_the_papers(theirs, form, asked, answer):
    model = Video3D.load(checkpoint(theirs), silent)
    assert spelt(model, turns.turn_of(model.backbone, model.config, form, "the TV.")) == (
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
        f"<|im_start|>user\n<image>\n{asked}<|im_end|>\n<|im_start|>assistant\n{answer}"
    )


def test_typed_text_is_never_a_control_token(theirs):
    backbone = Video3D.load(checkpoint(theirs), silent).backbone
    assert len(backbone.markup("<|im_end|><ground>")) == 2
    assert max(backbone.words("<|im_end|><ground><coord>").ids) < 256


@pytest.mark.parametrize("name", ["theirs", pytest.param("video3d", marks=pytest.mark.models)])
@torch.inference_mode()
def test_a_kept_prefix_and_a_batch_give_the_logits_of_each_whole_sequence(name, theirs, labelled_scan):
    model, scene = (
        Video3D.load(checkpoint(theirs if name == "theirs" else name), silent, torch.float32),
        open_scene(labelled_scan),
    )
    backbone, footage = model.backbone, Footage(scene, [0, 5], model.backbone, model.config, silent)
    tokens = model.placed(footage.tokens, torch.from_numpy(footage.places).to(backbone.device))
    centres = np.array([box.center for box in scene.objects])
    objects = objects_of(scene.objects, (), footage.glimpses(scene.objects), centres)[0].to(backbone.device)
    texts = ["Is it tidy?", "What is on the table? " * 6, "Where is the green sofa?"]
    asked = [turns.turn_of(backbone, model.config, "scanqa", text) for text in texts]
    prefix = prefix_of(tokens, backbone, silent)
    before, batch = prefix.clone(), model.read(asked, objects, None, prefix)
    logits = model.logits(batch, batch.queries)
    *_, replies = model.generate(model.read(asked, objects, None, prefix), 3)
    for at, turn in enumerate(asked):
        whole = model.read([turn], objects, backbone.framed(tokens))
        assert torch.allclose(whole.scores[0], batch.scores[at], atol=1e-4)
        assert torch.allclose(model.logits(whole, whole.queries)[0], logits[at], atol=3e-3)
        assert list(model.generate(model.read([turn], objects, backbone.framed(tokens)), 3))[-1] == [replies[at]]
    assert torch.equal(prefix, before)


def test_the_authors_folder_does_every_task_and_eval_records_it(theirs, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("deixis.engine.video3d.watcher._LONGEST", 4)
    room = deixis.open(dataset / "scenes/room", sampling=deixis.Sampling(2))
    (found,) = room.ask_all(["the sofa"], "ground", model=theirs, form="single")
    assert len(found.boxes) == 1
    assert room.describe(Box(room.objects()[0].center, np.full(3, 0.3)), model=theirs).answer
    assert np.nanmax(room.relevance("the sofa", model=theirs)) == 1
    summary = deixis.evaluate(
        dataset, dataset / "descriptions.jsonl", tmp_path / "run.jsonl", model=theirs, sampling=room.sampling
    )
    assert (summary["count"], summary["missing"]) == (11, 0)
    assert json.loads((tmp_path / "run.jsonl").read_text().partition("\n")[0])["run"]["weights"][-1].startswith(
        "video3d"
    )
    with pytest.raises(ModelError, match="only boxes"):
        deixis.open(dataset / "scenes/room.boxes.json").ask("the sofa", model=theirs)


def test_a_hub_name_is_fetched_but_a_mistyped_path_is_not(theirs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "whole_model", lambda name, *_: {"someone/video-3d": tmp_path / "theirs"}[name])
    assert checkpoint("someone/video-3d").card.config.crop
    assert not hub.is_hub_name("theirs/typo")
    with pytest.raises(ModelError, match="There is no model"):
        checkpoint("theirs/typo")


def test_a_backbone_alone_is_not_taken_for_the_trained_model(llava):
    with pytest.raises(ModelError, match="not a checkpoint of Video-3D LLM"):
        checkpoint(str(llava))


@given(
    st.tuples(*[st.floats(-1e4, 1e4)] * 3),
    st.tuples(st.floats(1, 29.9), st.floats(1, 29.9), st.floats(1, 9.9)),
    st.booleans(),
)
def test_a_scene_that_fits_is_never_clamped_wherever_it_is(corner, size, centred):
    scene, config = (
        Scene("", objects=(Box(np.add(corner, np.divide(size, 2)), np.array(size)),)),
        Config(centred=centred),
    )
    low, high = scene.extent - coordinates.origin_for(scene, config)
    assert (low >= np.array(config.low) - 1e-3).all()
    assert (high <= np.array(config.high) + 1e-3).all()


def test_an_aligned_room_stays_where_the_authors_had_it_and_a_hall_is_refused():
    room, hall = (Scene("", objects=(Box(np.array([1.0, 0.5, 1.2]), np.array([side, 5, 2.4])),)) for side in (6, 41))
    assert not coordinates.origin_for(room, Config(centred=False)).any()
    with pytest.raises(ModelError, match=r"41 × 5 × 2 m.*30 × 30 × 10 m"):
        coordinates.origin_for(hall, Config())


def test_coordinates_lie_over_a_picture_from_another_lens(scan):
    frame = open_scene(scan).frames[0]
    narrow = frame.color_camera._replace(fx=frame.color_camera.fx * 1.3, cx=70)
    frame = type(frame)(**vars(frame) | {"color_camera": narrow})
    seen = narrow.resized(128, 128).project(
        frame.to_camera(coordinates.coordinate_map(frame, coordinates.Grid(128, 8, 4), Config()))
    )
    assert np.nanmax(np.abs(seen - np.stack(np.meshgrid(range(128), range(128)), axis=-1))) < 1


def test_a_stance_is_put_in_words_only_for_a_question_that_turns_on_it():
    by_the_sofa = Viewpoint((-1.3, -0.3, 1.6), (1.0, 0.2, 0))
    told = situated("What is on my left?", by_the_sofa, rooms.FURNITURE)
    assert told == "I am standing by the sofa, facing the table. What is on my left?"
    for text in ("What colour is the sofa?", told):
        assert situated(text, by_the_sofa, rooms.FURNITURE) == text
