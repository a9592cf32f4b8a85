"""A TOML file that says what to train, on what and for how long. `docs/training.md` has the fields. No torch."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from deixis.engine.checkpoints import SHIPPED
from deixis.engine.errors import DeixisError, reading
from deixis.engine.hub import is_hub_name
from deixis.engine.places import RESOURCES
from deixis.engine.scene.readers.tables import read_text
from deixis.engine.synformer3d.config import Config, Senses, Weights
from deixis.engine.video3d import config as video3d
from deixis.engine.video3d.prompts import MAX_FRAMES

RECIPES = RESOURCES / "recipes"
DEFAULT_REPLAY = 0.5
_MAX_CLIP = 1e30
"""Stands in for `clip = inf`, which `run.json` could not hold."""

_Frames = Annotated[int, Meta(ge=1, le=MAX_FRAMES)]
_Count = Annotated[int, Meta(ge=1, le=10**8)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Weight = Annotated[float, Meta(ge=0, le=1e6)]


class Synth(Struct, frozen=True, forbid_unknown_fields=True):
    houses: _Count
    seed: int = 0
    rooms: tuple[int, int] = (1, 8)
    descriptions: int = 100


class Data(Struct, frozen=True, forbid_unknown_fields=True):
    dataset: str = ""
    annotations: str = ""
    synth: Synth | None = None
    share: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    real: bool = False
    store: str = ""


class _Recipe(Struct, frozen=True, forbid_unknown_fields=True, tag_field="model"):
    steps: _Count
    data: tuple[Data, ...] = ()
    start_from: str = ""
    casual: _Share = 0.0
    accumulation: Annotated[int, Meta(ge=1, le=4096)] = 2
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 1e-4
    warmup: Annotated[int, Meta(ge=0)] = 0
    weight_decay: _Share = 0.01
    clip: Annotated[float, Meta(gt=0)] = 5.0
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    seed: int = 0
    validate_every: _Count = 500
    checkpoint_every: _Count = 200
    legacy_splits: bool = False
    """Set only for a run that version 1 began, which keeps its split by scene."""


class SynFormerRecipe(_Recipe, frozen=True, tag="synformer3d"):
    tasks: dict[Literal["pretrain", "ground", "question", "caption"], _Weight] = {}
    network: Config | None = None
    batch: Annotated[int, Meta(ge=2, le=65536)] = 32
    weights: Weights = Weights()
    senses: Senses | None = None
    objects: Annotated[tuple[Annotated[int, Meta(ge=2, le=2000)], ...], Meta(min_length=1)] = (80,)
    answers: _Count = 8864
    replay: Annotated[float, Meta(ge=0, le=8)] | None = None
    """Replayed texts per training text. None is `DEFAULT_REPLAY` with `start_from`, and 0 for a new network."""


class VideoRecipe(_Recipe, frozen=True, tag="video3d"):
    tasks: dict[Literal["ground", "question", "caption"], _Weight] = {}
    network: video3d.Config | None = None
    batch: Annotated[int, Meta(ge=1, le=1024)] = 32
    frames: _Frames = 32
    uniform: bool = False
    shown: tuple[_Frames, ...] = ()
    augment: bool = False
    rehearsal: Annotated[int, Meta(ge=0, le=20)] = 0
    backbone_rate: _Weight = 1.0
    recompute: bool = False


Recipe = SynFormerRecipe | VideoRecipe


def built_in() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def read_recipe(name: str | Path, first: dict[str, Any] | None = None, **changes: Any) -> Recipe:
    """A file, or one of ours by name, with changes to its first data set and to itself."""
    path = RECIPES / f"{name}.toml" if name in built_in() else Path(name).expanduser()
    if not path.is_file():
        raise DeixisError(f"There is no recipe {name}. Name a TOML file, or one of: {', '.join(built_in())}.")
    with reading(path, "a valid recipe"):
        try:
            recipe = resolve_paths(msgspec.toml.decode(read_text(path), type=Recipe), path.parent)
        except msgspec.DecodeError as error:
            raise DeixisError(f"{path} is not a valid recipe: {error}.") from None
    recipe = replace(recipe, clip=min(recipe.clip, _MAX_CLIP))
    try:
        fields = msgspec.to_builtins(recipe) | changes
        fields["data"] = [(fields["data"] or [{}])[0] | (first or {}), *fields["data"][1:]]
        recipe = resolve_paths(msgspec.convert(fields, Recipe), Path())
    except ValueError as error:
        raise DeixisError(f"The recipe cannot be changed so: {error}.") from None
    if recipe.tasks and not any(recipe.tasks.values()):
        raise DeixisError(f"{path} gives no task a share.")
    if not all(one.dataset or one.synth for one in recipe.data):
        raise DeixisError(f"{path.name} needs a data set to train on. Name one with --data.")
    if bool(recipe.network) == bool(recipe.start_from):
        raise DeixisError(f"{path.name} needs either a [network] to begin anew, or a checkpoint to start from.")
    if isinstance(recipe, SynFormerRecipe) and recipe.replay is None:
        return replace(recipe, replay=DEFAULT_REPLAY if recipe.start_from else 0.0)
    return recipe


def resolve_paths(recipe: Recipe, directory: Path) -> Recipe:
    """Return `recipe` with its paths, which are relative to `directory`, made absolute."""

    def resolve_path(path: str) -> str:
        return path if path in ("", "demo", *SHIPPED) else str((directory / Path(path).expanduser()).resolve())

    def resolve_model(name: str) -> str:
        return name if is_hub_name(name) and not (directory / name).parent.exists() else resolve_path(name)

    sources = tuple(
        replace(source, **{name: resolve_path(getattr(source, name)) for name in ("dataset", "annotations", "store")})
        for source in recipe.data
    )
    network = recipe.network
    if isinstance(network, video3d.Config):
        network = replace(network, backbone=resolve_model(network.backbone))
    elif network and (directory / Path(network.text_model).expanduser()).is_dir():
        network = replace(network, text_model=resolve_path(network.text_model))
    return replace(recipe, data=sources, start_from=resolve_model(recipe.start_from), network=network)
