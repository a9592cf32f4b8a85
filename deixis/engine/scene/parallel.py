"""Per-frame work on all cores. Pillow and numpy release the interpreter's lock, so threads are enough."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from deixis.engine.progress import Report, silent, track

_THREADS = min(8, os.cpu_count() or 1)


def each[T, R](work: Callable[[T], R], items: Sequence[T], label: str = "", report: Report = silent) -> Iterator[R]:
    """`work` applied to each item, in order. Only a few results are held at once."""
    with ThreadPoolExecutor(_THREADS) as pool:
        results = pool.map(work, items, buffersize=2 * _THREADS)
        for _ in track(items, label, report):
            yield next(results)
