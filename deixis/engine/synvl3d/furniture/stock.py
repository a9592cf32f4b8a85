"""The furniture at hand, each model with what has been measured of it.

`resources/furniture.jsonl` has the measures of Debian's libraries and of our own models, as the captioner takes twenty
minutes over them. `python -m deixis.engine.synvl3d.furniture.stock` rewrites it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

import msgspec
import numpy as np

from deixis.engine import cache, hub
from deixis.engine.models import Models
from deixis.engine.places import RESOURCES
from deixis.engine.progress import Report, silent, track
from deixis.engine.synvl3d.furniture.library import Model, find_libraries, models_in
from deixis.engine.synvl3d.furniture.survey import Measures, measure, portrait
from deixis.engine.synvl3d.furniture.tracer import Tracer
from deixis.engine.video3d import prompts

_REVISION = 1
_SHIPPED = RESOURCES / "furniture.jsonl"
_HELD_OUT = 5
"""One model in this many, of each kind, is kept out of training."""

_Row = tuple[str, int, str, Measures]
"""A model's id, checksum and kind, and its measures."""


@dataclass(frozen=True, eq=False)
class Asset:
    id: str
    kind: str
    credit: str
    measures: Measures
    held_out: bool = False


@dataclass(frozen=True)
class Stock:
    assets: dict[str, Asset]
    by_kind: dict[str, list[Asset]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for asset in self.assets.values():
            self.by_kind.setdefault(asset.kind, []).append(asset)

    def for_training(self) -> Stock:
        return Stock({name: asset for name, asset in self.assets.items() if not asset.held_out})


def take_stock(libraries: Sequence[Path], report: Report = silent) -> Stock:
    """Models that have not been met before are measured and captioned, once."""
    models, loaded = models_in(libraries).values(), Models()
    rows = msgspec.json.Decoder(_Row).decode_lines(_SHIPPED.read_bytes())
    known = {row[:3]: row[3] for row in rows}
    for model in track([model for model in models if _key(model) not in known], "Studying new furniture", report):
        known[_key(model)] = study(model, loaded, report)
    ids = defaultdict(list)
    for model in sorted(models, key=lambda model: crc32(model.id.encode())):
        ids[model.kind].append(model.id)
    held = {name for names in ids.values() for name in names[: (len(names) + 1) // _HELD_OUT]}
    return Stock({m.id: Asset(m.id, m.kind, m.credit, known[_key(m)], m.id in held) for m in models})


def study(model: Model, models: Models, report: Report = silent) -> Measures:
    """Measure a model, and have the captioner look at it."""
    tracer = Tracer(model.mesh())

    def caption() -> cache.Arrays:
        from deixis.engine.video3d import assistant

        words = assistant.caption(models.smolvlm(report), portrait(tracer), prompts.asset_caption(model.kind))
        return {"words": np.frombuffer(words.encode(), np.uint8)}

    stored = cache.arrays(cache.entry("caption", _REVISION, _key(model), hub.SMOLVLM.name), caption)
    return msgspec.structs.replace(measure(tracer), caption=stored["words"].tobytes().decode())


def _key(model: Model) -> tuple[str, int, str]:
    return model.id, model.checksum, model.kind


if __name__ == "__main__":
    _captioner = Models()
    _rows = [(*_key(model), study(model, _captioner)) for model in models_in(find_libraries()).values()]
    _SHIPPED.write_bytes(msgspec.json.Encoder().encode_lines(_rows))
