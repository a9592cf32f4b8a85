"""The model's sizes and settings, and the card that a checkpoint's folder holds. No torch."""

from typing import Annotated, Literal

import msgspec

from deixis.engine.errors import DeixisError

VERSION = 1
MAX_TOKENS = 512
"""BERT's number of positions."""

_Layers = Annotated[int, msgspec.Meta(ge=0, le=48)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Width = Annotated[int, msgspec.Meta(ge=1, le=8192)]


class TokenLimitError(DeixisError):
    """A text is longer than `MAX_TOKENS`."""


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One level of PointNet++."""

    channels: Annotated[tuple[_Width, ...], msgspec.Meta(min_length=1)]
    centres: Annotated[int, msgspec.Meta(ge=0)] = 0
    """With none, it pools all the points."""
    radius: float = 0.0
    neighbours: _Width = 32


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are the paper's."""

    text_model: str = "google-bert/bert-base-uncased"
    """A BERT, by its name on the hub or its folder."""
    text_layers: _Layers = 4
    tune_text: bool = True
    extra_text_layers: _Layers = 0
    """New layers over the pretrained ones, which a frozen encoder needs."""
    width: _Width = 768
    heads: _Width = 12
    hidden: _Width = 2048
    spatial_layers: _Layers = 4
    fusion_layers: _Layers = 4
    norm_first: bool = False
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.1
    points: _Width = 1024
    stages: Annotated[tuple[Stage, ...], msgspec.Meta(min_length=1)] = (
        Stage((64, 64, 128), 32, 0.2),
        Stage((128, 128, 256), 16, 0.4),
        Stage((256, 512, 768)),
    )
    absolute: bool = True
    """Whether objects are placed by the scene's own axes. Without that, turning a scene changes no answer."""
    geometry: bool = False
    """Whether fusion weighs the geometry of each pair of objects, as the sentence asks."""
    matching: bool = False
    """Whether fusion is told how like each word is to each object's names."""

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("the width must be a multiple of the number of heads")


class Weights(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The paper's."""

    alpha: _Share = 0.5
    """The share of MLM, MOM and SSM in pre-training. The rest is ORP's, MRWA's and VRWA's."""
    beta: _Share = 0.8
    """The task's share on real data. The rest is the discriminators'."""
    views: Annotated[int, msgspec.Meta(ge=1, le=64)] = 4
    """How many VRWA averages."""


class Senses(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The share of scenes in which the model is given each thing."""

    labels: _Share = 1.0
    looks: _Share = 0.0
    """Of those without labels."""
    points: _Share = 1.0
    """Of those with labels. The others always have them."""
    colours: _Share = 1.0
    fronts: _Share = 0.0
    walls: _Share = 0.0
    detected: _Share = 0.0


class Card(msgspec.Struct, frozen=True):
    """What a checkpoint is, beside its weights."""

    model: Literal["synformer3d"]
    config: Config
    senses: Senses = Senses()
    words: tuple[int, ...] = ()
    """The word pieces that it can write."""
    answers: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    """Those that it was trained for."""
    version: Annotated[int, msgspec.Meta(le=VERSION)] = VERSION
