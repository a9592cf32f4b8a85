"""Where models run, and what every model's wrapper needs."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open
from torch.utils._pytree import tree_map_only

from deixis.engine import hub
from deixis.engine.errors import ModelError, is_out_of_memory
from deixis.engine.progress import Report, track

_MOST_LANES = 4


@functools.cache
def device() -> torch.device:
    """CUDA, else MPS, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


@functools.cache
def fast_dtype() -> torch.dtype:
    """The narrowest floats that the device computes both quickly and safely."""
    native = device().type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def steady_dtype() -> torch.dtype:
    """The same for inputs of one fixed shape, for which some CPUs can compile kernels in bf16."""
    return torch.bfloat16 if device().type == "cpu" and torch.cpu._is_avx512_bf16_supported() else fast_dtype()


def in_lanes[T, R](work: Callable[[T], R], items: Sequence[T], label: str, report: Report) -> list[R]:
    """A model's `work` on each item. A CPU's cores get through more with an item each than with one between them."""
    threads = torch.get_num_threads()
    lanes = min(threads, len(items), _MOST_LANES) if device().type == "cpu" else 1
    if lanes < 2:
        return [work(item) for item in track(items, label, report)]
    narrowed = threading.Barrier(lanes)

    def narrow(_: int) -> None:
        torch.get_num_threads()  # A thread's first call would undo what is set before it.
        torch.set_num_threads(threads // lanes)
        narrowed.wait()

    with ThreadPoolExecutor(lanes) as pool:
        list(pool.map(narrow, range(lanes)))
        torch.set_num_threads(threads)  # The last number that was set is also that of threads yet to begin.
        results = pool.map(work, items, buffersize=lanes - 1)
        return [next(results) for _ in track(items, label, report)]


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Turn whatever a damaged or unfamiliar model raises into one message."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise ModelError(f"The model in {folder} cannot be loaded ({reason}).") from error


def part[M: torch.nn.Module](
    folder: Path, prefix: str, dtype: torch.dtype, build: Callable[[dict[str, torch.Tensor]], M]
) -> M:
    """The module that `build` makes for the weights whose names start so, filled with them, frozen and on the device.

    Weights that are stored as they are wanted stay mapped from their file, and are read only when they are used.
    """
    weights = {}
    for path in hub.weight_files(folder):
        with safe_open(path, "pt") as file:
            for name in (name for name in file.keys() if name.startswith(prefix)):  # noqa: SIM118
                weights[name.removeprefix(prefix)] = file.get_tensor(name).to(device(), dtype)
    with torch.device("meta"):
        module = build(weights)
    module.load_state_dict(weights, assign=True)
    return module.eval().requires_grad_(False)


def load(kind: Any, folder: Path, dtype: torch.dtype = torch.float32, tower: str = "", **options: Any) -> Any:
    """A transformers model of class `kind`, frozen and on the device.

    Its part called `tower`, an image encoder, computes in `steady_dtype`, while it takes and gives `dtype`.
    """
    import transformers  # It takes seconds, which a prepared scan need not wait for.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(folder):
        model = kind.from_pretrained(folder, dtype=dtype, use_safetensors=True, **options)
    if tower and steady_dtype() != dtype:
        # From a second mapping of the file, which is then let go. The first would keep all that was read resident.
        model.set_submodule(tower, _narrowed(load(kind, folder, dtype, **options).get_submodule(tower), dtype))
    return model.to(device()).eval().requires_grad_(False)


def _narrowed(tower: torch.nn.Module, outside: torch.dtype) -> torch.nn.Module:
    def cast(values: Any, dtype: torch.dtype) -> Any:
        return tree_map_only(torch.Tensor, lambda one: one.to(dtype) if one.is_floating_point() else one, values)

    tower.register_forward_pre_hook(lambda _, *given: cast(given, next(tower.parameters()).dtype), with_kwargs=True)
    tower.register_forward_hook(lambda _, __, found: cast(found, outside))
    return tower.to(steady_dtype())


def pixels(
    images: Sequence[Image.Image],
    size: tuple[int, int],
    mean: Sequence[float] = (0.5, 0.5, 0.5),
    deviation: Sequence[float] = (0.5, 0.5, 0.5),
) -> torch.Tensor:
    """(n, 3, height, width): images stretched to `size` (width, height) and normalised."""
    stack = np.stack([np.asarray(image.resize(size, Image.Resampling.BICUBIC)) for image in images])
    return normalised(torch.from_numpy(stack).to(device()), mean, deviation)


def normalised(
    pictures: torch.Tensor, mean: Sequence[float] = (0.5, 0.5, 0.5), deviation: Sequence[float] = (0.5, 0.5, 0.5)
) -> torch.Tensor:
    """(n, 3, height, width) from (n, height, width, 3) bytes."""
    scaled = pictures / 255
    return ((scaled - scaled.new_tensor(mean)) / scaled.new_tensor(deviation)).permute(0, 3, 1, 2).contiguous()


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """A float32 array on the host."""
    return tensor.float().cpu().numpy()
