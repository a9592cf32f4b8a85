"""The real models, from a path to an answer."""

import gc
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import deixis
from deixis.engine import hub, runtime
from deixis.engine.objects.vocabulary import NAMES, name_vectors
from deixis.engine.progress import silent
from deixis.engine.scene.geometry import transform, unit
from deixis.engine.scene.opening import open_scene
from deixis.engine.video3d.assistant import Assistant
from deixis.engine.video3d.footage import patches_of, tokens_of
from deixis.engine.video3d.smolvlm import SmolVlm
from tests import rooms

pytestmark = pytest.mark.models

SOFA = np.array([1.8, -1.1, -0.9])
"""A point within the sofa, in the recording's coordinates. Model-labelled."""


def is_sofa(box):
    return box.contains(SOFA, 0.1) and 1.2 < box.size.max() < 2.6


@pytest.fixture
def room(lounge, models):
    return deixis.Session(open_scene(lounge), models=models)


@pytest.mark.parametrize("model", [None, "appearance"])
def test_the_sofa_is_found_in_the_scans_own_coordinates(room, model):
    (box,) = room.ask("the sofa", model=model).boxes
    assert is_sofa(box)
    assert box.label == "sofa"
    assert not room.ask("the giraffe", model=model).boxes


def test_a_colour_that_the_object_plainly_lacks_finds_nothing(room):
    assert [room.ask(f"Is there a {color} sofa?").answer for color in ("beige", "purple")] == ["Yes.", "No."]


def test_a_question_is_answered_word_by_word(room):
    heard = []
    answer = room.ask("what colour is the carpet?", on_words=heard.append)
    assert answer.task == "question"
    assert "blue" in answer.answer.lower()
    assert heard[-1] == answer.answer


def test_an_object_and_the_room_are_captioned(room):
    heard = []
    caption = room.describe(room.ask("the sofa").boxes[0], on_words=heard.append).answer
    assert any(color in caption for color in ("beige", "yellow", "cream", "tan"))
    assert len(heard) > 3
    assert room.ask("describe the sofa").answer == caption
    assert len(room.ask("describe this room").answer.split()) > 6


def test_a_prepared_scan_does_no_slow_work_again(room, lounge, models):
    room.prepare()
    heard = []
    again = deixis.Session(open_scene(lounge, heard.append), report=heard.append, models=models)
    assert again.ask("Is it daytime?").answer
    assert [box.to_json() for box in again.objects()] == [box.to_json() for box in room.objects()]
    assert not heard


@torch.inference_mode()
def test_the_kept_prefix_gives_the_logits_of_the_whole_sequence(room, models):
    model = models.smolvlm(silent)
    prefix = Assistant(room.scene, model, silent).prefix([2, 0])
    patches = np.stack([patches_of(room.scene.frames[at].read_color(), model) for at in (0, 2)])
    start = torch.cat([model.embed(model.markup(model.OPENING)), model.framed(tokens_of(patches, model))])
    for text in ("Is it tidy?", "What is on the floor?"):  # The second shows that the first left the prefix alone.
        question = model.embed(model.words(text).ids + model.markup(model.CLOSING))
        whole = model.run(both := torch.cat([start, question]), model.following(None, len(both)))
        states = whole[-1], model.run(question, model.following(prefix, len(question)))[-1]
        logits = [model.lm_head(model.language.norm(one)) for one in states]
        assert torch.allclose(*logits, atol=2e-3 if whole.dtype == torch.float32 else 0.5)


def test_typed_text_cannot_end_the_users_turn(models):
    model = models.smolvlm(silent)
    assert len(model.markup("<end_of_utterance>")) == 1 < len(model.words("<end_of_utterance>"))


def test_a_cloud_without_frames_gets_objects_from_rendered_views(lounge, models, tmp_path, monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.rendering._VIEWS", 5)
    scene = open_scene(lounge)
    points = transform(scene.source_from_scene, scene.points)
    corner = np.linalg.norm(points - SOFA, axis=1) < 2
    cloud = rooms.write_ply(tmp_path / "a.ply", points[corner], scene.colors[corner])
    assert any(map(is_sofa, deixis.Session(open_scene(cloud), models=models).objects()))


def test_a_scan_with_nothing_in_it_says_so(tmp_path, models, monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.rendering._VIEWS", 1)
    room = deixis.Session(open_scene(rooms.write_ply(tmp_path / "a.ply", np.zeros((1, 3)))), models=models)
    assert not room.ask("the chair").boxes
    assert room.ask("How many chairs are there?").answer == "0."


def test_the_shipped_name_vectors_are_the_models(models):
    assert len(name_vectors()) == len(NAMES)
    assert np.allclose(models.siglip(silent).embed_phrases(NAMES[::15]), name_vectors()[::15], atol=2e-3)


@torch.inference_mode()
def test_our_networks_compute_what_transformers_does(room, models):
    from transformers import SiglipModel, SmolVLMForConditionalGeneration

    picture, siglip = room.scene.frames[0].read_color(), models.siglip(silent)
    theirs = runtime.load(SiglipModel, hub.SIGLIP.fetch(silent))
    expected = unit(runtime.to_numpy(theirs.vision_model(runtime.pixels([picture], (224, 224))).pooler_output))
    assert siglip.embed_pictures([picture])[0] @ expected[0] > 0.999

    ours = models.smolvlm(silent)
    theirs = runtime.load(SmolVLMForConditionalGeneration, hub.SMOLVLM.fetch(silent), ours.dtype).model
    pixels = runtime.pixels([picture], (512, 512)).to(ours.dtype)
    patches = theirs.vision_model(pixels).last_hidden_state
    assert torch.cosine_similarity(ours.patches(pixels), patches, dim=-1).mean() > 0.99
    assert torch.equal(ours.tokens(patches), theirs.connector(patches))
    words = ours.embed(ours.markup("User: what is on the floor?"))
    states = ours.language.norm(ours.run(words, ours.following(None, len(words))))
    expected = theirs.text_model(inputs_embeds=words[None]).last_hidden_state[0]
    assert torch.allclose(states, expected, atol=1e-3 if states.dtype == torch.float32 else 0.5)


def test_a_language_model_that_stores_no_head_uses_its_word_vectors(tmp_path):
    source = hub.SMOLVLM.fetch(silent)
    weights = load_file(source / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    shutil.copy(source / "config.json", tmp_path)
    tied = SmolVlm(tmp_path, "tied", torch.float32)
    assert torch.equal(tied.lm_head.weight, weights["model.text_model.embed_tokens.weight"].float())


@pytest.mark.parametrize(
    ("texts", "unwanted"),
    [(["the sofa"], "torch"), (["the soft sofa", "the sofa on the carpet", "Is it daytime?"], "transformers")],
)
def test_a_prepared_scan_answers_without_the_slow_imports(room, lounge, texts, unwanted):
    room.prepare()
    script = "import deixis, sys; room = deixis.open(sys.argv[1]); [*map(room.ask, sys.argv[2:])]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, lounge, *texts], text=True).split()
    assert "deixis.engine.session" in loaded
    assert unwanted not in loaded


@pytest.mark.parametrize("step", ["Loading SynFormer3D", "Measuring coverage"])
def test_a_question_does_not_wait_for_a_preparer_that_is_paused_for_it(step):
    paused, answered = threading.Event(), threading.Event()

    def report(progress):
        if progress.label == step and not paused.is_set():
            paused.set()
            answered.wait(60)
            raise deixis.Cancelled

    flat = deixis.open("demo", progress=report)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(flat.prepare, lambda: None)
        assert paused.wait(60)
        try:
            asked = pool.submit(lambda: (flat.frames(), flat.ask("the picture above the bed")))
            assert asked.result(40)[1].boxes[0].label == "picture"
        finally:
            answered.set()


def test_a_session_is_freed_as_soon_as_it_is_dropped(lounge, models):
    session = deixis.Session(open_scene(lounge), models=models)
    for text in ("the sofa on the carpet", "Is it daytime?", "describe the sofa"):
        assert session.ask(text).task
    scene = weakref.ref(session.scene)
    gc.disable()
    try:
        del session
        assert scene() is None
    finally:
        gc.enable()


def test_lanes_keep_the_order_and_leave_other_threads_their_cores():
    threads = torch.get_num_threads()
    assert runtime.in_lanes(lambda n: int(torch.ones(n).sum()), range(9), "", silent) == list(range(9))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == threads == torch.get_num_threads()
