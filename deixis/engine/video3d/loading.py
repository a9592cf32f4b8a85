"""Getting a backbone by its name or folder, if there is room for it."""

import math
from pathlib import Path

import psutil
import torch
from safetensors import SafetensorError, safe_open

from deixis.engine import cache, hub, runtime
from deixis.engine.errors import ModelError
from deixis.engine.progress import Report
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.config import settings_in

_HEADROOM = 1.15
"""For the prefix and for what is being worked on."""


def load_backbone(name: str, report: Report, dtype: torch.dtype | None = None) -> Backbone:
    """Frozen. Without a `dtype`, it has the fastest that fits in memory."""
    if name == hub.SMOLVLM.name:
        folder, key = hub.SMOLVLM.fetch(report), name
    else:
        folder = Path(name) if Path(name).is_dir() else hub.whole_model(name, "watches the frames", report)
        key = cache.digest(
            folder.resolve(), [(file.name, file.stat().st_mtime_ns) for file in hub.weight_files(folder)]
        )
    settings, dtype = settings_in(folder), _fitting(name, _count(folder), dtype)
    if "mm_vision_tower" in settings:
        from deixis.engine.video3d.llava import Llava

        return Llava(folder, key, dtype)
    if settings.get("model_type") == "smolvlm":
        from deixis.engine.video3d.smolvlm import SmolVlm

        return SmolVlm(folder, key, dtype)
    raise ModelError(f"{name} is neither a LLaVA-Video nor a SmolVLM2.")


def free_bytes() -> int:
    """On the device."""
    return torch.cuda.mem_get_info()[0] if runtime.device().type == "cuda" else psutil.virtual_memory().available


def _count(folder: Path) -> int:
    """Its weights, from the files' headers alone."""
    count = 0
    for shard in hub.weight_files(folder):
        try:
            with safe_open(shard, "np") as file:
                count += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{shard} is damaged ({error}).") from error
    if not count:
        raise ModelError(f"{folder} has no weights in safetensors files, which are the only kind that Deixis reads.")
    return count


def _fitting(name: str, count: int, wanted: torch.dtype | None) -> torch.dtype:
    free = free_bytes()
    for dtype in [wanted] if wanted else [runtime.fast_dtype(), torch.bfloat16]:
        if (needed := count * dtype.itemsize * _HEADROOM) <= free:
            return dtype
    where = "the GPU's memory" if runtime.device().type == "cuda" else "memory"
    raise ModelError(f"{name} needs {needed / 1e9:.3g} GB of {where}, and {free / 1e9:.3g} GB is free.")
