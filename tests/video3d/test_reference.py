"""Every array that the authors' own code gave for a tiny checkpoint with random weights."""

import hashlib
import json
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.utils._pytree import tree_map_only

from deixis.engine import runtime
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import ModelError
from deixis.engine.progress import silent
from deixis.engine.scene import Box, Frame, Intrinsics, Scene
from deixis.engine.scene.frame import Blob
from deixis.engine.training.video3d.objective import Objective
from deixis.engine.video3d import coordinates, grounding, position, turns
from deixis.engine.video3d.footage import Footage
from deixis.engine.video3d.model import Video3D
from deixis.engine.video3d.objects import objects_of
from tests.conftest import shared

TOLERANCES = {
    "world_coords_full_sample": 1e-5,
    "world_coords_sample": 1e-5,
    "world_coords_sum": 0.1,
    "pixel_values_sample": 1e-6,
    "pixel_values_sum": 0.05,
    "pixel_values_sumsq": 0.05,
    "patch_coords": 5e-5,
    "ground_object_embeds": 1e-5,
    "ground_query_embed": 1e-5,
    "ground_scores": 1e-5,
}
"""The others' is 1e-4."""
INPUTS = ("frame_ids", "axis_align", "boxes", "caption_box", "probe_points", "lm_labels")
"""With the prompts and the targets."""
ELSEWHERE = ("coverage_voxels", "coverage_offsets", "patch_coords_discrete_float16", "patch_coords_discrete_bfloat16")
"""The first two are checked with frame selection. The others are only for information."""


@pytest.fixture(scope="module")
def expected():
    return dict(np.load(shared("golden/video3d/expected.npz")))


@pytest.fixture(scope="module")
def kitchen(expected):
    folder = shared("golden/video3d/frames")
    matrix = np.loadtxt(folder / "camera-intrinsics.txt")
    camera = Intrinsics(matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2], 640, 480)

    def frame(name):
        pose = expected["axis_align"] @ np.loadtxt(folder / f"{name}.pose.txt")
        return Frame(name, pose, Blob(folder / f"{name}.color.jpg"), Blob(folder / f"{name}.depth.png"), camera, camera)

    boxes = tuple(Box(one[:3], one[3:]) for one in expected["boxes"])
    return Scene("kitchen", frames=tuple(frame(f"frame-{at:06}") for at in expected["frame_ids"]), objects=boxes)


def loaded(folder, dtype=torch.float32):
    return Video3D.load(checkpoint(str(folder)), silent, dtype)


def turn(ids, labels=None, pointed=-1):
    ids = np.select([ids == 298, ids == 299], [turns.GROUND, turns.COORD], ids)
    query = int(np.argmax(ids == turns.GROUND)) or len(ids) - 1
    return turns.Turn(ids, labels, query, pointed=pointed)


@torch.inference_mode()
def computed(model, scene, given):
    backbone, config, found = model.backbone, model.config, {}
    device = backbone.device
    footage = Footage(scene, range(3), backbone, config, silent)
    rows, columns = np.mgrid[:480:16, :640:16]
    found["world_coords_full_sample"] = [coordinates.back_projected(one, rows, columns, True) for one in scene.frames]
    found["world_coords_sample"] = footage.maps[:, ::7, ::7]
    found["world_coords_sum"] = footage.maps.sum(axis=(1, 2), dtype=float)
    pixels = runtime.pixels(footage.pictures, (384, 384))
    found["pixel_values_sample"], found["pixel_values_sum"] = pixels[..., ::7, ::7], pixels.double().sum(dim=(2, 3))
    found["pixel_values_sumsq"] = pixels.double().square().sum(dim=(2, 3))
    found["rgb_crop_sha256"] = hashlib.sha256(np.array(footage.pictures).tobytes()).hexdigest()
    places = torch.from_numpy(footage.places).to(device)
    found["patch_coords"] = places.view(3, 14, 14, 3)
    found["patch_coords_discrete"] = position.voxels(found["patch_coords"], config)
    found["vision_features"] = backbone.vision(pixels.to(backbone.dtype)).last_hidden_state
    patches = backbone.patches(pixels)
    footage.patches = patches  # Those in the cache are in half precision.
    found["projected_features_sample"], found["pooled_tokens"] = patches[:, ::7], footage.tokens
    found["visual_tokens"] = model.placed(footage.tokens, places)
    found["object_patch_mask"] = footage.inside(scene.objects)[0].swapaxes(0, 1).reshape(6, 3, 27, 27)
    objects = objects_of(scene.objects, (), footage.glimpses(scene.objects), given["boxes"][:, :3])[0].to(device)
    found["object_centers_discrete"] = position.voxels(objects.centres, config)
    found["object_features"] = model.object_features(objects.looks, objects.centres)
    found["caption_center_discrete"] = position.voxels(torch.tensor(given["caption_box"][:3]), config)

    video, pointed = (
        backbone.framed(found["visual_tokens"]),
        np.abs(given["boxes"] - given["caption_box"]).sum(1).argmin(),
    )
    reads = {}
    for name in ("qa", "caption", "ground"):
        own = [turn(given[f"{name}_input_ids"], pointed=pointed)]
        start = torch.cat([backbone.embed(turns.opening_of(own[0])), video])
        found[f"{name}_inputs_embeds"] = torch.cat([start, model.embedded(own, turns.packed(own, len(start)), objects)])
        reads[name] = model.read(own, objects, None, backbone.prefill(start))
    for name in ("qa", "caption"):
        # A hook does not run when a CUDA graph is replayed, but the copy that it made is part of the graph.
        last_logits = torch.empty(backbone.lm_head.out_features, device=device)

        def copy_logits(_module, _inputs, logits, destination=last_logits):
            destination.copy_(logits[0])

        steps = []
        with backbone.lm_head.register_forward_hook(copy_logits):
            for (token_ids,) in model.generate(reads[name], 8):
                steps.append(last_logits.clone())
                found[f"{name}_greedy_ids"] = token_ids
        found[f"{name}_last_logits"], found[f"{name}_greedy_logits"] = steps[0], torch.stack(steps)

    read = model.read([turn(given["ground_input_ids"])], objects, video)
    found["ground_position"], found["ground_hidden"], found["ground_scores"] = (
        read.queries[0],
        read.asked[0],
        read.scores[0],
    )
    found["ground_object_embeds"] = model.grounding.keys(found["object_features"])
    found["ground_query_embed"] = model.grounding(read.asked, torch.eye(128, device=device))[0]
    for name in ("single", "multi", "zero"):
        targets = torch.from_numpy(np.isin(range(6), given[f"ground_target_{name}"]))[None].to(device)
        found[f"ground_loss_{name}"] = grounding.info_nce(read.scores / config.temperature, targets)[0]
    lesson = SimpleNamespace(task="question", turns=[turn(given["lm_input_ids"], given["lm_labels"])], truth=None)
    vars(lesson).update(video=torch.from_numpy(np.array(footage.pictures)).to(device), places=places, objects=objects)
    lesson.weights = torch.from_numpy(footage.inside(scene.objects)[0]).to(device)
    found["lm_loss"] = Objective(model, [])(lesson)["loss"]
    found["probe_discrete"] = position.voxels(torch.from_numpy(given["probe_points"]).to(device), config)
    found |= {f"probe_pe_{width}": position.sinusoids(found["probe_discrete"], width) for width in (64, 128, 3584)}
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, found)


@pytest.fixture
def full_precision(monkeypatch):
    """The tolerances are for float32, which a GPU's convolutions do not use by default."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr("deixis.engine.video3d.llava.Llava.markup", lambda *_: [296])  # It has no tokenizer.


def test_every_array_is_reproduced(expected, kitchen, full_precision):
    found = computed(loaded(shared("golden/video3d/checkpoint")), kitchen, expected)
    given = {name for name in expected if name in INPUTS or name.endswith("_input_ids") or "_target_" in name}
    assert set(found) == set(expected) - given - set(ELSEWHERE)
    assert found.pop("rgb_crop_sha256") == expected["rgb_crop_sha256"]
    for name, value in found.items():
        np.testing.assert_allclose(
            np.asarray(value, float),
            expected[name].astype(float),
            rtol=0,
            atol=TOLERANCES.get(name, 1e-4),
            err_msg=name,
        )


@pytest.fixture
def released(tmp_path):
    """The checkpoint as the real one is likely to be: in shards, in bf16 and with untidy settings."""
    source, folder = shared("golden/video3d/checkpoint"), tmp_path / "released"
    folder.mkdir()
    weights = [(name, value.bfloat16()) for name, value in load_file(source / "model.safetensors").items()]
    for at in range(3):
        save_file(dict(weights[at::3]), folder / f"model-{at + 1:05}-of-00003.safetensors")
    untidy = {
        "model_type": "llava",
        "vocab_size": 152064,
        "tie_word_embeddings": True,
        "text_config": {"hidden_size": 1},
    }
    (folder / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | untidy))
    return folder


def test_shards_load_and_run_in_bf16(released, expected, kitchen, full_precision):
    exact, halved = (computed(loaded(released, dtype), kitchen, expected) for dtype in (torch.float32, torch.bfloat16))
    np.testing.assert_allclose(exact["caption_last_logits"], expected["caption_last_logits"], atol=1e-4)
    assert halved["qa_inputs_embeds"].dtype == torch.bfloat16
    np.testing.assert_allclose(halved["ground_scores"], expected["ground_scores"], atol=0.02)


def test_a_missing_shard_or_too_little_memory_is_named(released, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("deixis.engine.video3d.loading.free_bytes", lambda: 500_000)
        patch.setattr("deixis.engine.video3d.llava.Llava", None)  # It must not get as far as loading.
        with pytest.raises(ModelError, match=r"needs 0.001\d* GB of .*memory, and 0.0005 GB is free"):
            loaded(released, None)
    (released / "model-00002-of-00003.safetensors").unlink()
    with pytest.raises(ModelError, match="not a whole"):
        loaded(released)


def test_our_own_settings_mask_empty_depth_and_keep_the_whole_picture(kitchen):
    theirs, grid = checkpoint(str(shared("golden/video3d/checkpoint"))).card.config, coordinates.Grid(384, 27, 14)
    ours = msgspec.structs.replace(theirs, crop=False, empty_depth=False)
    frame = kitchen.frames[0]
    cropped, whole = (frame.to_camera(coordinates.coordinate_map(frame, grid, one)) for one in (theirs, ours))
    assert (np.abs(cropped[..., 2]) < 1e-3).mean() > 0.02
    assert np.nanmin(whole[..., 2]) > 0.3
    assert np.nanmax(whole[..., 0] / whole[..., 2]) > 1.15 * np.max(cropped[..., 0] / cropped[..., 2].clip(0.1))
