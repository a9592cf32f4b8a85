"""Both models' training through `deixis.train`: samples a second, memory, and the time spent waiting for data."""

import gc
import json
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import msgspec
import random_models
from common import row, scratch
from gpu_inference import report_peak_memory, reset_peak_memory

import deixis
from deixis.engine import hub
from deixis.engine.progress import Progress
from deixis.engine.training import prefetching
from deixis.engine.training.recipe import RECIPES


def _read_recipe(name: str) -> dict[str, Any]:
    return msgspec.toml.decode((RECIPES / f"{name}.toml").read_text())


def _format_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_format_toml(item)}" for name, item in value.items()) + "}"
    return "[" + ", ".join(map(_format_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def time_training(recipe: dict[str, Any], cache: Path, warmup_count: int, step_count: int) -> tuple[float, float]:
    """Samples a second over `step_count` steps after `warmup_count`, and the fraction spent getting batches."""
    step_times: list[float] = []
    wait_times: list[float] = []
    load_batches = prefetching.load_batches

    def record_step(progress: Progress) -> None:
        if progress.label == "Training":
            step_times.append(time.perf_counter())

    def load_timed_batches(*arguments: Any) -> Iterator[Any]:
        start_time = time.perf_counter()
        for batch in load_batches(*arguments):
            if warmup_count < len(step_times) <= warmup_count + step_count:
                wait_times.append(time.perf_counter() - start_time)
            yield batch
            start_time = time.perf_counter()

    gc.collect()
    reset_peak_memory()
    recipe = recipe | {"steps": warmup_count + step_count + 1}
    with scratch(cache) as directory, patch.object(prefetching, "load_batches", load_timed_batches):
        recipe_path = directory / "recipe.toml"
        recipe_path.write_text("".join(f"{name} = {_format_toml(value)}\n" for name, value in recipe.items()))
        deixis.train(recipe_path, directory / "run", progress=record_step)
    seconds = step_times[warmup_count + step_count] - step_times[warmup_count]
    return step_count * recipe["batch"] * recipe["accumulation"] / seconds, sum(wait_times) / seconds


def measure_lora_training(checkpoint_directory: Path, dataset: Path, frame_count: int) -> None:
    recipe = _read_recipe("video3d-lora") | {"frames": frame_count}
    recipe["network"]["backbone"] = str(checkpoint_directory)
    recipe["data"] = [{"dataset": str(dataset), "annotations": str(dataset / "training.jsonl")}]
    recipe["tasks"] = {"ground": 1, "caption": 1}
    rate, _ = time_training(recipe, dataset / "cache", 2, 4)
    row(f"LoRA training, {recipe['batch']} samples a sequence", f"{rate:.1f} samples/s")
    report_peak_memory("LoRA training")
    rate, _ = time_training(recipe | {"batch": 1}, dataset / "cache", 2, 4)
    row("Baseline: LoRA training, one sample a sequence", f"{rate:.2f} samples/s")


def measure_pretraining(directory: Path, tiny: bool, profile: Callable[..., None]) -> None:
    """SynFormer3D's `paper` recipe, on fewer houses."""
    dataset = directory / "houses"
    deixis.synth(dataset, 2 if tiny else 32, rooms=(1, 1) if tiny else (1, 8))
    texts = [json.loads(line)["text"] for line in (dataset / "descriptions.jsonl").read_text("utf-8").splitlines()]
    random_models.write_bert(directory / "bert", random_models.TINY_BERT if tiny else random_models.BERT_BASE, texts)
    random_models.write_bert(directory / "minilm", random_models.TINY_BERT if tiny else random_models.MINILM, texts)
    recipe = _read_recipe("paper") | {"data": [{"dataset": str(dataset)}]}
    recipe["network"]["text_model"] = str(directory / "bert")
    if tiny:
        recipe |= {"batch": 2, "accumulation": 2, "objects": [8]}
        recipe["network"] |= {"width": 32, "heads": 2, "hidden": 32, "points": 64, "stages": [{"channels": [8]}]}
    # The sampler works in cycles of eight steps, and the first cycles also fill its caches.
    step_counts = (1, 2) if tiny else (16, 16)
    with patch.object(hub, "MINILM", SimpleNamespace(fetch=lambda _: directory / "minilm")):
        for label, workers in (
            ("SynFormer3D pre-training", nullcontext()),
            ("Baseline: without workers", patch.object(prefetching, "choose_worker_count", lambda *_: 0)),
        ):
            with workers:
                rate, wait_fraction = time_training(recipe, directory / "cache", *step_counts)
            row(label, f"{rate:.0f} samples/s")
            row(f"{label}: waiting for data", f"{100 * wait_fraction:.1f}%")
        report_peak_memory("SynFormer3D pre-training")
        profile("pre-training", lambda: time_training(recipe, directory / "cache", 0, 1))
