"""Both models at the papers' sizes, with random weights and no download. It needs a GPU with 80 GB, or --tiny.

python benchmarks/gpu.py DIRECTORY [--tiny] [--only inference|lora|pretraining] [--profile DIRECTORY]
"""

import argparse
import gc
import itertools
import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import random_models
import torch
import transformers
from common import row, scratch
from gpu_inference import QUESTION, measure_inference
from gpu_training import measure_lora_training, measure_pretraining

from deixis.engine.places import DEMO

STAGES = ("inference", "lora", "pretraining")
WORD_COUNT = 20
"""The mean length of ScanRefer's sentences."""


def write_dataset(directory: Path, query_count: int) -> list[str]:
    """The demo flat, with `query_count` grounding queries of `WORD_COUNT` words, which are returned."""
    (directory / "scenes").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(DEMO, directory / "scenes/flat.h5")
    records = [json.loads(line) for line in (DEMO.parents[1] / "descriptions.jsonl").read_text("utf-8").splitlines()]
    records = [record for record in records if len(record["targets"]) == 1]
    words = itertools.cycle(word for record in records for word in record["text"].split())
    texts = [" ".join(itertools.islice(words, WORD_COUNT)) for _ in range(query_count)]
    queries = [
        {"id": index, "scene": "flat", "level": "object", "text": text, "targets": record["targets"], "phrases": []}
        for index, (text, record) in enumerate(zip(texts, itertools.cycle(records)))
    ]
    samples = [
        query | {"id": f"{task}-{query['id']}", "task": task, "split": "train"}
        for task in ("ground", "caption")
        for query in queries[:256]
    ]
    for name, lines in (("descriptions.jsonl", queries), ("training.jsonl", samples)):
        (directory / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return texts


def write_profile(directory: Path | None, label: str, function: Callable[[], object]) -> None:
    """Append the costliest operators of one call of `function` to `directory`/profile.txt."""
    if directory is None:
        return
    with torch.profiler.profile() as profiler:
        function()
    averages = profiler.key_averages()
    with (directory / "profile.txt").open("a") as file:
        for column in ("self_device_time_total", "self_cpu_time_total"):
            print(label, averages.table(sort_by=column, row_limit=15), sep="\n", file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--only", choices=STAGES, action="append")
    parser.add_argument("--profile", type=Path)
    options = parser.parse_args()
    directory = options.directory.absolute()
    stages = options.only or STAGES
    profile = partial(write_profile, options.profile)
    row("Device", torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU")
    row("torch, transformers", f"{torch.__version__}, {transformers.__version__}")

    frame_count = 2 if options.tiny else 32
    dataset = directory / "flat"
    texts = write_dataset(dataset, 64 if options.tiny else 4096)
    checkpoint_directory = directory / "video3d"
    if {"inference", "lora"} & set(stages) and not (checkpoint_directory / "config.json").exists():
        qwen = random_models.TINY_QWEN if options.tiny else random_models.QWEN_7B
        siglip = random_models.TINY_SIGLIP if options.tiny else random_models.SIGLIP_400M
        random_models.write_video3d(checkpoint_directory, qwen, siglip, [*texts, QUESTION])
        gc.collect()
    with scratch(directory / "cache"):
        if "inference" in stages:
            measure_inference(checkpoint_directory, dataset, texts, frame_count, profile)
        if "lora" in stages:
            measure_lora_training(checkpoint_directory, dataset, frame_count)
        if "pretraining" in stages:
            measure_pretraining(directory, options.tiny, profile)


if __name__ == "__main__":
    main()
