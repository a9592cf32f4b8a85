"""The training loop, for any model, on one process or many.

A step is `accumulation` batches, which the processes share out. Each batch and its random numbers depend only on the
step and its place in it, so the losses are the same however many processes there are and wherever a run was resumed.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol
from zlib import crc32

import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, gather_object
from torch import Tensor, nn

from deixis.engine.errors import DeixisError
from deixis.engine.progress import Progress, Report
from deixis.engine.training import prefetching
from deixis.engine.training.checkpointing import Checkpointer
from deixis.engine.training.corpus import Corpus
from deixis.engine.training.events import EventWriter
from deixis.engine.training.journal import Entry, Journal
from deixis.engine.training.recipe import Recipe

_FLOOR = 1e-5
_Measures = list[dict[str, float]]


class Course(Protocol):
    module: nn.Module
    """Given a lesson, it returns named numbers, of which `loss` is minimised."""
    digest: str

    @property
    def corpora(self) -> Sequence[Corpus]: ...

    def lesson(self, step: int, lane: int) -> Any:
        """It has a method `to`, which takes a device."""

    def examination(self) -> dict[str, list[Any]]:
        """Lessons that are never trained on, by task."""

    def rates(self) -> dict[nn.Parameter, float]:
        """The weights that learn at another multiple of the rate."""

    def matrices(self) -> set[nn.Parameter]:
        """The weights that Muon suits."""

    def save(self, folder: Path, state: dict[str, Tensor]) -> None: ...


def accelerator_for(recipe: Recipe, processes: int) -> Accelerator:
    if recipe.accumulation % processes:
        raise DeixisError(
            f"{processes} processes cannot share an accumulation of {recipe.accumulation}. Make it a multiple."
        )
    cuda = torch.cuda.is_available()
    native = torch.cuda.is_bf16_supported(False) if cuda else torch.cpu._is_avx512_bf16_supported()
    halved = recipe.precision == "bf16" or (recipe.precision == "auto" and native)
    return Accelerator(
        cpu=not cuda and (processes > 1 or not torch.backends.mps.is_available()),
        mixed_precision="bf16" if halved else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


@contextmanager
def _repeatable() -> Iterator[None]:
    """Otherwise threads add up the gradients of indexed tensors in whatever order they come."""
    was = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was[0], warn_only=was[1])


class Trainer:
    def __init__(self, recipe: Recipe, course: Course, journal: Journal, accelerator: Accelerator) -> None:
        self._recipe, self._course, self._journal, self._accelerator = recipe, course, journal, accelerator
        self._module, *self._optimizers = accelerator.prepare(course.module, *_optimizers(recipe, course))
        self._micro_batches = range(accelerator.process_index, recipe.accumulation, accelerator.num_processes)
        self._examination: dict[str, list[Any]] | None = None

    @_repeatable()
    def run(self, report: Report) -> int:
        """Returns the step that it got to."""
        recipe = self._recipe
        journal = self._journal
        journal.check_data(self._course.digest)
        checkpointer = Checkpointer(journal, self._accelerator, self._module, self._course.save)
        step = checkpointer.load_latest()
        event_writer = None
        if self._accelerator.is_main_process:
            journal.begin(recipe, self._course.digest, step)
            event_writer = EventWriter(journal.folder / "tensorboard", step + 1)
        stopping = False
        worker_count = prefetching.choose_worker_count(self._accelerator.device, len(self._micro_batches))
        batches = prefetching.load_batches(
            self._course.lesson, range(step, recipe.steps), self._micro_batches, worker_count
        )
        with closing(batches):
            while step < recipe.steps and not stopping:
                report(Progress("Training", step, recipe.steps))
                losses = self._shared(self._step(step, batches), journal.stopping)
                stopping = losses.pop("stop") > 0
                step += 1
                if not math.isfinite(losses["loss"]):
                    raise self._make_divergence_error("Loss is", step)
                validation = self._validate() if step % recipe.validate_every == 0 or step == recipe.steps else {}
                if event_writer:
                    entry = Entry(step, {**losses}, {**validation})
                    journal.add(entry)
                    event_writer.add_entry(entry)
                if stopping or step == recipe.steps or step % recipe.checkpoint_every == 0:
                    # A non-finite gradient shows in the loss only a step later, when the last checkpoint would be gone.
                    if not all(weight.isfinite().all() for weight in self._module.parameters() if weight.requires_grad):
                        raise self._make_divergence_error("A weight is", step)
                    checkpointer.save_checkpoint(step)
        return step

    def _make_divergence_error(self, subject: str, step: int) -> DeixisError:
        return DeixisError(
            f"{subject} not finite at step {step} with `learning_rate` = {self._recipe.learning_rate}. "
            "Lower `learning_rate` in the recipe."
        )

    def _step(self, step: int, batches: Iterator[Any]) -> _Measures:
        recipe, accelerator, measures = self._recipe, self._accelerator, []
        lanes = self._micro_batches
        self._module.train()
        for lane in lanes:
            lesson = next(batches).to(accelerator.device)
            torch.manual_seed(crc32(f"{recipe.seed} {step} {lane}".encode()))
            with nullcontext() if lane == lanes[-1] else accelerator.no_sync(self._module):
                losses = self._module(lesson)
                accelerator.backward(losses["loss"] / len(lanes))
            measures.append({name: value.detach() for name, value in losses.items()})
        accelerator.clip_grad_norm_(self._module.parameters(), recipe.clip)
        cooling = (1 + math.cos(math.pi * max(step - recipe.warmup, 0) / max(recipe.steps - recipe.warmup, 1))) / 2
        rate = recipe.learning_rate * max(min((step + 1) / (recipe.warmup + 1), cooling), _FLOOR)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["multiple"]
            optimizer.step()
            optimizer.zero_grad()
        return [{name: value.item() for name, value in losses.items()} for losses in measures]

    def _validate(self) -> dict[str, float]:
        accelerator, measures = self._accelerator, []
        self._examination = self._examination or self._course.examination()
        self._module.eval()
        for task, lessons in self._examination.items():
            # Sharded weights need every process to make the same number of passes.
            for turn in range(math.ceil(len(lessons) / accelerator.num_processes)):
                at = turn * accelerator.num_processes + accelerator.process_index
                torch.manual_seed(at)
                with torch.no_grad():
                    found = self._module(lessons[at % len(lessons)].to(accelerator.device))
                if at < len(lessons):
                    measures.append({f"{task} {name}": value.item() for name, value in found.items()})
        return self._shared(measures)

    @staticmethod
    def _shared(measures: _Measures, stop: bool | None = None) -> dict[str, float]:
        """The means over all processes."""
        values = defaultdict(list)
        for one in gather_object([*measures, {} if stop is None else {"stop": float(stop)}]):
            for name, value in one.items():
                values[name].append(value)
        return {name: round(math.fsum(own) / len(own), 6) for name, own in values.items()}


def _optimizers(recipe: Recipe, course: Course) -> list[torch.optim.Optimizer]:
    rates, matrices = course.rates(), course.matrices() if recipe.optimizer == "muon" else set()
    groups: dict[tuple[bool, float, bool], list[nn.Parameter]] = defaultdict(list)
    for weight in (weight for weight in course.module.parameters() if weight.requires_grad):
        groups[weight in matrices, rates.get(weight, 1.0), weight.ndim > 1].append(weight)
    adam, muon = (
        [
            {"params": weights, "multiple": multiple, "weight_decay": recipe.weight_decay * decays}
            for (matrix, multiple, decays), weights in groups.items()
            if matrix == wanted
        ]
        for wanted in (False, True)
    )
    first: torch.optim.Optimizer = torch.optim.AdamW(adam, betas=(0.9, 0.98), fused=True)
    return [first, torch.optim.Muon(muon, adjust_lr_fn="match_rms_adamw")] if muon else [first]
