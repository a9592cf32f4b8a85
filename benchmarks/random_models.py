"""Models of the papers' sizes with random weights, in the files that the published ones come in."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer
from torch import nn
from transformers import BertConfig, BertModel, Qwen2Config, Qwen2ForCausalLM, SiglipVisionConfig, SiglipVisionModel

from deixis.engine import runtime
from deixis.engine.video3d.grounding import Grounding
from deixis.engine.video3d.turns import PROMPTS


def _describe_transformer(width: int, hidden_width: int, layer_count: int, head_count: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": hidden_width,
        "num_hidden_layers": layer_count,
        "num_attention_heads": head_count,
    }


QWEN_7B = _describe_transformer(3584, 18944, 28, 28) | {"num_key_value_heads": 4, "vocab_size": 152064}
SIGLIP_400M = _describe_transformer(1152, 4304, 26, 16)
BERT_BASE = _describe_transformer(768, 3072, 12, 12) | {"vocab_size": 30522}
MINILM = _describe_transformer(384, 1536, 6, 12) | {"vocab_size": 30522}
TINY_QWEN = _describe_transformer(64, 64, 2, 4) | {"num_key_value_heads": 2, "vocab_size": 4096}
TINY_SIGLIP = _describe_transformer(16, 16, 1, 16)
TINY_BERT = _describe_transformer(32, 32, 4, 2) | {"vocab_size": 4096}

_CONTROL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<ground>", "<coord>")
_VOCABULARY_SIZE = 4000
_SHARD_COUNT = 4


def write_video3d(directory: Path, qwen: dict[str, Any], siglip: dict[str, Any], texts: Sequence[str]) -> None:
    """A Video-3D LLM checkpoint in bf16. Its tokenizer has one token for each word of `texts` and of the prompts."""
    directory.mkdir(parents=True, exist_ok=True)
    tokenizer = ByteLevelBPETokenizer()
    prompts = [*("".join(parts) for parts in PROMPTS.values()), "system\nYou are a helpful assistant.\nuser\nassistant"]
    tokenizer.train_from_iterator([*texts, *prompts], _VOCABULARY_SIZE, min_frequency=1, show_progress=False)
    tokenizer.save_model(str(directory))
    control_ids = {token: tokenizer.get_vocab_size() + index for index, token in enumerate(_CONTROL_TOKENS)}
    added_tokens = {token_id: {"content": token, "special": True} for token, token_id in control_ids.items()}
    (directory / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added_tokens}))

    torch.manual_seed(0)
    width = qwen["hidden_size"]
    with runtime.device():
        weights = Qwen2ForCausalLM(Qwen2Config(**qwen)).state_dict()
        vision = SiglipVisionModel(SiglipVisionConfig(image_size=384, patch_size=14, vision_use_head=False, **siglip))
        projector = nn.Sequential(nn.Linear(siglip["hidden_size"], width), nn.GELU(), nn.Linear(width, width))
        grounding = Grounding(width)
    weights |= vision.state_dict(prefix="model.vision_tower.vision_tower.vision_model.")
    weights |= projector.state_dict(prefix="model.mm_projector.")
    weights |= grounding.objects.state_dict(prefix="ground_head_obj.")
    weights |= grounding.queries.state_dict(prefix="ground_head_query.")
    weights |= {"ground_head_zero_target": grounding.nothing.data, "model.image_newline": torch.randn(width)}
    for index in range(_SHARD_COUNT):
        shard = {name: weights[name].bfloat16() for name in list(weights)[index::_SHARD_COUNT]}
        save_file(shard, directory / f"model-{index + 1:05}-of-{_SHARD_COUNT:05}.safetensors")
    settings = qwen | {
        "mm_vision_tower": "siglip",
        "rope_theta": 1e6,
        "rms_norm_eps": 1e-6,
        "world_position_embedding_type": "avg-discrete-sin3d",
        "ground_token_ids": [control_ids["<ground>"]],
        "coord_token_ids": [control_ids["<coord>"]],
    }
    (directory / "config.json").write_text(json.dumps(settings))


def write_bert(directory: Path, sizes: dict[str, Any], texts: Sequence[str]) -> None:
    """A BERT whose tokenizer has one token for each word of `texts`."""
    torch.manual_seed(0)
    BertModel(BertConfig(**sizes)).save_pretrained(directory)
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(texts, _VOCABULARY_SIZE, min_frequency=1, show_progress=False)
    # Only a tokenizer that is given its vocabulary adds [CLS] and [SEP].
    BertWordPieceTokenizer(tokenizer.get_vocab()).save(str(directory / "tokenizer.json"))
