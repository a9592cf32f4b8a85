"""Sharing out work between the processes that `torchrun` or `accelerate launch` started. Alone, it needs no torch."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from deixis.engine.errors import DeixisError


def processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def neighbours() -> int:
    """How many of them are on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", processes())) if processes() > 1 else 1


def rank() -> int:
    return int(os.environ["RANK"]) if processes() > 1 else 0


def leading() -> bool:
    """Whether this is the one process that writes and prints."""
    return rank() == 0


def everyones[T](value: T) -> list[T]:
    """What each process passed, once all have."""
    if processes() == 1:
        return [value]
    from torch import distributed

    values: list[Any] = [None] * processes()
    distributed.all_gather_object(values, value, group=_group())
    return values


@contextmanager
def leader_first() -> Iterator[bool]:
    """Tells whether this process leads. All go on only when the leader is through, and all raise if it could not."""
    failure = None
    try:
        yield leading()
    except DeixisError as error:
        failure = error
    if first := next(filter(None, everyones(failure)), None):
        raise failure or first


def in_turns[T, R](work: Callable[[Iterable[T]], Iterable[R]], jobs: Iterable[T]) -> Iterator[R]:
    """Every job's result, in order, in every process. `work` is given this process's share of the jobs."""
    own = iter(work(itertools.islice(jobs, rank(), None, processes())))
    while results := [result for some in everyones(list(itertools.islice(own, 1))) for result in some]:
        yield from results


@functools.cache
def _group() -> Any:
    import torch
    from accelerate import PartialState
    from torch import distributed

    PartialState(cpu=not torch.cuda.is_available())  # It also gives each process its own GPU.
    return distributed.new_group(backend="gloo", timeout=timedelta(hours=12))
