"""A LLaVA-Video with random weights, in the files that the real one comes in, and a data set to teach it."""

import json

import pytest
import torch
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import Qwen2Config, Qwen2ForCausalLM, SiglipVisionConfig, SiglipVisionModel

from tests import rooms

WIDTH = 48
QWEN = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 64}
MARKUP = ("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<ground>", "<coord>")


def write_llava(folder, trained=False):
    """If `trained`, it has Video-3D LLM's own weights and settings too."""
    folder.mkdir()
    torch.manual_seed(0)
    weights = Qwen2ForCausalLM(
        Qwen2Config(vocab_size=261, hidden_size=WIDTH, initializer_range=0.1, **QWEN)
    ).state_dict()
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 16}
    tower = SiglipVisionModel(SiglipVisionConfig(image_size=384, patch_size=14, vision_use_head=False, **sizes))
    parts = {"model.vision_tower.vision_tower.vision_model.": tower}
    parts |= {
        "model.mm_projector.0.": torch.nn.Linear(16, WIDTH),
        "model.mm_projector.2.": torch.nn.Linear(WIDTH, WIDTH),
    }
    weights["model.image_newline"] = torch.randn(WIDTH)
    settings = QWEN | {"mm_vision_tower": "siglip", "rope_theta": 1e6, "rms_norm_eps": 1e-6}
    if trained:
        for head in ("ground_head_obj", "ground_head_query"):
            parts |= {f"{head}.{at}.": torch.nn.Linear(WIDTH, WIDTH) for at in (0, 3)}
            parts[f"{head}.2."] = torch.nn.LayerNorm(WIDTH)
        weights["ground_head_zero_target"] = torch.randn(WIDTH)
        settings |= {
            "world_position_embedding_type": "avg-discrete-sin3d",
            "ground_token_ids": [259],
            "coord_token_ids": [260],
        }
    for prefix, part in parts.items():
        weights |= part.state_dict(prefix=prefix)
    save_file(weights, folder / "model.safetensors")
    added = {256 + at: {"content": token, "special": at < 3} for at, token in enumerate(MARKUP)}
    files = {
        "config.json": settings,
        "vocab.json": {letter: at for at, letter in enumerate(sorted(ByteLevel.alphabet()))},
        "tokenizer_config.json": {"added_tokens_decoder": added},
    }
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return folder


@pytest.fixture
def llava(tmp_path):
    return write_llava(tmp_path / "llava")


TEXTS = [
    *({"text": f"the {box.label} {box.id}", "targets": [box.id], "task": "ground"} for box in rooms.FURNITURE),
    {"text": "both seats", "targets": [1, 2], "task": "ground"},
    {"text": "a piano", "targets": [], "task": "ground"},
    {"text": "How many chairs?", "targets": [1, 2], "task": "question", "answers": ["2"]},
    {"text": "What is the sofa's colour?", "targets": [3], "task": "question", "answers": ["green"]},
    {"text": "A sofa.", "targets": [3], "task": "caption"},
    {"text": "The mug.", "targets": [4], "task": "caption"},
]


@pytest.fixture
def dataset(tmp_path):
    """One scan, with texts of every task."""
    folder = tmp_path / "data"
    rooms.write_boxes(
        rooms.write_pose_list(folder / "scenes/room").with_suffix(".boxes.json"), source_from_room=rooms.TILTED
    )
    common = {"scene": "room", "level": "object", "phrases": [], "split": "train"}
    lines = (json.dumps(common | {"id": at} | one) for at, one in enumerate(TEXTS))
    (folder / "descriptions.jsonl").write_text("\n".join(lines))
    return folder
