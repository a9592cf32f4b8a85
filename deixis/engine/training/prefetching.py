"""Builds training batches ahead of time in worker processes, so that a GPU does not wait for them."""

import os
import sys
from collections.abc import Callable, Generator
from contextlib import suppress

import torch
from torch.utils.data import DataLoader, Dataset

from deixis.engine import sharing

_PREFETCH_COUNT = 8
"""Batches for each worker. SynFormer3D's sampler does the work of this many at once."""


def choose_worker_count(device: torch.device, micro_batch_count: int) -> int:
    """A divisor of `micro_batch_count`, so that each worker keeps the same micro-batches and its sampler's cache.

    It is 0 on a CPU, whose cores are busy with the model, and where processes cannot be forked.
    """
    if device.type != "cuda" or sys.platform != "linux":
        return 0
    spare_core_count = (os.process_cpu_count() or 1) // sharing.neighbours() - 1
    return max((count for count in range(1, spare_core_count + 1) if micro_batch_count % count == 0), default=0)


def load_batches[B](
    build_batch: Callable[[int, int], B], steps: range, micro_batches: range, worker_count: int
) -> Generator[B]:
    """Yield `build_batch(step, micro_batch)` in order. The result must depend only on those two arguments."""
    dataset = _BatchDataset(build_batch, steps, micro_batches)
    if not worker_count:
        yield from map(dataset.build_batch, range(len(dataset)))
        return
    loader = DataLoader(
        dataset,
        batch_size=None,
        num_workers=worker_count,
        collate_fn=lambda batch: batch,
        multiprocessing_context="fork",
        prefetch_factor=_PREFETCH_COUNT,
    )
    for index, batch in enumerate(loader):
        yield dataset.build_batch(index) if batch is None else batch


class _BatchDataset[B](Dataset[B | None]):
    def __init__(self, build_batch: Callable[[int, int], B], steps: range, micro_batches: range) -> None:
        self._build_batch = build_batch
        self._steps = steps
        self._micro_batches = micro_batches

    def __len__(self) -> int:
        return len(self._steps) * len(self._micro_batches)

    def __getitem__(self, index: int) -> B | None:
        """None leaves the batch to the main process, which can use the GPU for uncached features and report errors."""
        with suppress(Exception):
            return self.build_batch(index)
        return None

    def build_batch(self, index: int) -> B:
        step_index, micro_batch_index = divmod(index, len(self._micro_batches))
        return self._build_batch(self._steps[step_index], self._micro_batches[micro_batch_index])
