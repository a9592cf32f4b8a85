"""The model's settings, from our own card or from the authors' `config.json`. No torch."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from deixis.engine.errors import ModelError

VERSION = 1
TEMPERATURE = 0.07

_Layers = Annotated[int, Meta(ge=0, le=200)]
_Point = tuple[float, float, float]


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are the paper's. `docs/video3d.md` explains each."""

    backbone: str = "lmms-lab/LLaVA-Video-7B-Qwen2"
    crop: bool = False
    empty_depth: bool = False
    markup_loss: bool = False
    centred: bool = True
    coordinates: Literal["average", "centre", "min-max"] = "average"
    encoding: Literal["sinusoidal", "mlp", "none"] = "sinusoidal"
    voxel: Annotated[float, Meta(ge=0)] = 0.1
    low: _Point = (-15.0, -15.0, -5.0)
    high: _Point = (15.0, 15.0, 5.0)
    gains: bool = False
    pooling: Literal["patches", "tokens", "shares"] = "patches"
    object_position: bool = True
    loss: Literal["infonce", "bce"] = "infonce"
    temperature: Annotated[float, Meta(gt=0)] = TEMPERATURE
    ground_layers: _Layers = 0
    relation_layers: _Layers = 0
    brief: bool = False
    lora_rank: Annotated[int, Meta(ge=0, le=1024)] = 0
    lora_alpha: Annotated[int, Meta(ge=1)] = 16
    lora_dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    lora_targets: tuple[str, ...] = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
    tune_vision: bool = True

    def __post_init__(self) -> None:
        if self.relation_layers and (self.tune_vision or not self.ground_layers):
            raise ValueError("relation_layers need ground_layers to follow, and tune_vision = false")


class Card(Struct, frozen=True):
    """What a checkpoint is, beside its weights."""

    model: Literal["video3d"]
    config: Config
    tasks: tuple[str, ...] = ()
    """Those that it was trained for."""
    version: Annotated[int, Meta(le=VERSION)] = VERSION


class _Theirs(Struct):
    world_position_embedding_type: str | None
    voxel_size: float = 0.1
    min_xyz_range: _Point = (-15.0, -15.0, -5.0)
    max_xyz_range: _Point = (15.0, 15.0, 5.0)
    object_feature_type: str = "patch14-pe"
    ground_head_type: Literal["infonce"] = "infonce"
    ground_head_temperature: float = TEMPERATURE


def settings_in(folder: Path) -> dict[str, Any]:
    """A pretrained model's `config.json`."""
    try:
        return msgspec.json.decode((folder / "config.json").read_text("utf-8-sig"), type=dict)
    except (OSError, ValueError) as error:
        raise ModelError(f"{folder} has no config.json that can be read ({error}).") from error


def authors_card(folder: Path) -> Card:
    """Their weights were trained on cropped pictures and unmasked depth, so they are given the same."""
    try:
        theirs = msgspec.convert(settings_in(folder), _Theirs)
    except ValueError as error:
        raise ModelError(f"{folder} is not a checkpoint of Video-3D LLM ({error}).") from error
    position, objects = (theirs.world_position_embedding_type or "avg").split("-"), theirs.object_feature_type
    if unknown := set(position) - {"avg", "sample1", "minmax", "discrete", "sin3d"}:
        raise ModelError(f"{folder} has a position embedding that Deixis cannot load: {', '.join(sorted(unknown))}.")
    config = Config(
        backbone=str(folder),
        crop=True,
        empty_depth=True,
        markup_loss=True,
        centred=False,
        coordinates="min-max" if "minmax" in position else "centre" if "sample1" in position else "average",
        encoding="sinusoidal" if "sin3d" in position else "none",
        voxel=theirs.voxel_size * ("discrete" in position),
        low=theirs.min_xyz_range,
        high=theirs.max_xyz_range,
        pooling="tokens" if objects.startswith("patch27") else "patches",
        object_position=objects.endswith("-pe"),
        temperature=theirs.ground_head_temperature,
    )
    return Card("video3d", config, ("ground", "question", "caption"))
