"""`deixis train`: from a recipe's name to a trained model's folder."""

import gc
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from deixis.engine import provenance, sharing
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import DeixisError
from deixis.engine.progress import Progress, Report, silent
from deixis.engine.synvl3d.synthesis import synth
from deixis.engine.training.journal import Journal, Mark
from deixis.engine.training.recipe import Data, Recipe, VideoRecipe, built_in, read_recipe

if TYPE_CHECKING:
    from deixis.engine.training.trainer import Course

_KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
"""In bf16 a CPU compiles a kernel for each shape of matrix, and by default keeps too few of them. Each takes
about half a megabyte."""


def train(
    recipe: str | Path | None = None,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    annotations: str | Path | None = None,
    start_from: str | Path | None = None,
    steps: int | None = None,
    store: str | Path | None = None,
    progress: Report = silent,
) -> dict[str, Any]:
    """Train, or carry on from the last checkpoint in `out`, which needs no recipe. See `docs/training.md`."""
    started, journal = time.perf_counter(), Journal(Path(out or Path("runs", Path(recipe or "").stem)).expanduser())
    if recipe:
        plan = changed(recipe, data, annotations, start_from, steps, store)
    elif (begun := journal.read_run()) and not (data or annotations or start_from or steps or store):
        plan = begun.recipe
    else:
        raise DeixisError("Name a recipe, as in: deixis train small. To carry on with a run, give its --out alone.")
    with ExitStack() as held:
        with sharing.leader_first() as leading:
            if leading:
                plan = held.enter_context(journal.claim(plan, is_built_in=recipe in built_in()))
        plan = sharing.everyones(plan)[0]
        progress(Progress("Getting ready to train"))
        for name in _KERNEL_CACHES:
            os.environ.setdefault(name, "5000")
        from deixis.engine.training.trainer import Trainer, accelerator_for

        accelerator = accelerator_for(plan, sharing.processes())
        made = tuple(_made(one, journal.folder / f"houses-{at}", progress) for at, one in enumerate(plan.data))
        course = _course(msgspec.structs.replace(plan, data=made), accelerator.mixed_precision == "bf16", progress)
        with sharing.leader_first() as leading:
            if leading and not (journal.checkpoint() and (journal.folder / provenance.TEXT_HASHES).exists()):
                journal.check_data(course.digest)
                provenance.write_text_hashes(journal.folder, _hash_training_texts(plan, course))
        gc.freeze()  # Searching millions of texts for cycles would stall every few steps.
        held.callback(gc.unfreeze)
        step = Trainer(plan, course, journal, accelerator).run(progress)
    entries, _ = journal.since(Mark())
    return {
        "out": str(journal.folder),
        "step": step,
        "steps": plan.steps,
        "validation": next((entry.validation for entry in entries[::-1] if entry.validation), {}),
        "seconds": round(time.perf_counter() - started, 2),
    }


def changed(
    recipe: str | Path,
    data: str | Path | None,
    annotations: str | Path | None,
    start: str | Path | None,
    steps: int | None,
    store: str | Path | None = None,
) -> Recipe:
    """The recipe with the command's options. They replace its first data set, its network and its length."""
    first = {"dataset": str(data), "synth": None} if data else {}
    first |= {"annotations": str(annotations)} if annotations else {}
    first |= {"store": str(store)} if store else {}
    changes: dict[str, Any] = {"start_from": str(start), "network": None} if start else {}
    return read_recipe(recipe, first, **changes, **({} if steps is None else {"steps": steps}))


def _course(recipe: Recipe, halved: bool, report: Report) -> Course:
    if isinstance(recipe, VideoRecipe):
        from deixis.engine.training.video3d.course import VideoCourse

        return VideoCourse(recipe, halved, report)
    from deixis.engine.training.synformer3d.course import SynFormerCourse

    return SynFormerCourse(recipe, report)


def _hash_training_texts(recipe: Recipe, course: Course) -> np.ndarray:
    """Return the hashes of the texts that `course` trains on, and of those that its initial weights were."""
    task_shares: Mapping[Any, float] = recipe.tasks or dict.fromkeys(("ground", "question", "caption"), 1)
    hashes = provenance.hash_texts(
        (scene, description.text)
        for corpus in course.corpora
        for (split, task), descriptions_by_scene in corpus.texts.items()
        if split == "train" and task_shares.get(task)
        for scene, descriptions in descriptions_by_scene.items()
        for description in descriptions
    )
    if not recipe.start_from:
        return hashes
    return np.append(hashes, provenance.read_text_hashes(checkpoint(recipe.start_from).folder))


def _made(data: Data, folder: Path, report: Report) -> Data:
    """With its houses generated, if the recipe asks for that and they are not yet."""
    if data.synth:
        synth(data.dataset or folder, **msgspec.structs.asdict(data.synth), progress=report)
    return msgspec.structs.replace(data, dataset=data.dataset or str(folder))
