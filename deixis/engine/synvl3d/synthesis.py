"""`deixis synth`: many houses, made side by side and stored in order."""

import itertools
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from typing import Any

import loky

from deixis.engine import cache, sharing
from deixis.engine.errors import DeixisError
from deixis.engine.progress import Progress, Report, silent
from deixis.engine.synvl3d import store
from deixis.engine.synvl3d.furniture.library import HOW_TO_GET, find_libraries
from deixis.engine.synvl3d.furniture.stock import Asset, Stock, take_stock
from deixis.engine.synvl3d.houses import procthor_files as thor
from deixis.engine.synvl3d.houses.plans import MAX_ROOMS
from deixis.engine.synvl3d.language.rephrasing import rephrased
from deixis.engine.synvl3d.making import Made, Maker
from deixis.engine.synvl3d.manifest import Settings

MAX_HOUSES = 1_000_000
MAX_DESCRIPTIONS = 10_000
_WORTH_A_WORKER = 6
"""Houses. Starting a process takes about as long as making that many."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")

_Job = tuple[int, thor.Source | None]
_maker: Maker
"""A worker's own."""


def synth(
    out: str | Path,
    houses: int | None = None,
    *,
    seed: int = 0,
    rooms: tuple[int, int] = (1, MAX_ROOMS),
    descriptions: int = 100,
    scanner_faults: bool = False,
    detector_faults: bool = False,
    furniture: Sequence[str | Path] = (),
    procthor: str | Path | None = None,
    procthor_assets: str | Path | None = None,
    rephrase: str | None = None,
    rephrase_share: float = 0.1,
    workers: int | None = None,
    progress: Report = silent,
) -> dict[str, Any]:
    """Write a data set of so many houses, or carry on with one. `docs/synvl3d.md` has the options."""
    started, places = time.perf_counter(), [Path(place) for place in furniture]
    files = thor.house_files(Path(procthor).expanduser()) if procthor else []
    database = (
        thor.read_database(Path(procthor_assets or thor.find_database(Path(procthor).expanduser())).expanduser())
        if procthor
        else {}
    )
    digests = [cache.digest(source.text.split()) for source in thor.sources(files)]
    houses = len(digests) if houses is None and procthor else houses
    if houses is None:
        raise DeixisError("Say how many houses to make, as in: --houses 100")
    _within("The number of houses", houses, 1, len(digests) if procthor else MAX_HOUSES)
    _within("The most rooms", rooms[1], 1, MAX_ROOMS)
    _within("The fewest rooms", rooms[0], 1, rooms[1])
    _within("The number of descriptions of a house", descriptions, 0, MAX_DESCRIPTIONS)
    _within("The share to rephrase", rephrase_share, 0, 1)
    _within("The number of workers", 1 if workers is None else workers, 1, 1024)
    libraries = find_libraries(places)
    stock = _stock(libraries, progress)
    made_from = (
        cache.digest([(a.id, a.kind, a.measures) for a in stock.assets.values()]),
        cache.digest(digests, database) if procthor else None,
    )
    settings = Settings(
        seed,
        rooms,
        descriptions,
        scanner_faults,
        detector_faults,
        rephrase,
        rephrase_share * bool(rephrase),
        *made_from,
    )
    if rephrase:
        from deixis.engine.synvl3d.language.chat import Chat

        chat = Chat(rephrase, progress)
    with ExitStack() as held:
        dataset = None
        with sharing.leader_first() as leading:
            if leading:
                dataset = held.enter_context(
                    store.opened(Path(out).expanduser(), settings, libraries if places else [])
                )
                if dataset.manifest.houses < houses:
                    dataset.check_descriptions()
                    dataset.put("CREDITS.txt", credits(stock.assets.values()).encode())
        first = sharing.everyones(dataset.manifest.houses if dataset else 0)[0]
        progress(Progress("Making houses", first, houses))
        jobs = itertools.islice(enumerate(thor.sources(files) if procthor else itertools.repeat(None)), first, houses)
        count = workers or min(loky.cpu_count() // sharing.neighbours(), (houses - first) // _WORTH_A_WORKER)

        def work(own: Iterable[_Job]) -> Iterator[tuple[Made, Counter[str]]]:
            numbers = itertools.count(first + sharing.rank(), sharing.processes())
            for number, made in zip(numbers, _made(Maker(settings, stock, database), own, count), strict=False):
                tally: Counter[str] = Counter()
                if rephrase:
                    # A question that is put another way may no longer have the same answer.
                    texts = [one for one in made.descriptions if one.task != "question"]
                    wanted = min(round(rephrase_share * descriptions), len(texts))
                    extra, tally = rephrased(Random(f"{seed} {number}").sample(texts, wanted), chat)
                    made.descriptions.extend(extra)
                yield made, tally

        for done, result in enumerate(sharing.in_turns(work, jobs), first + 1):
            if dataset:
                dataset.add(*result)
            progress(Progress("Making houses", done, houses))
    manifest = sharing.everyones(dataset and dataset.manifest)[0]
    assert manifest
    totals = {
        "houses": manifest.houses,
        "objects": manifest.objects,
        "categories": len(manifest.categories),
        "descriptions": manifest.descriptions,
    }
    extras = {"rephrasings": manifest.rephrasings, "left_out": manifest.left_out}
    return {
        **totals,
        "seconds": round(time.perf_counter() - started, 2),
        **{name: one for name, one in extras.items() if one},
    }


def credits(assets: Iterable[Asset]) -> str:
    """Who made the libraries' models, and on what terms."""
    lines = sorted({f"{asset.id}: {asset.credit}\n" for asset in assets if asset.credit})
    return "".join(["Furniture from Sweet Home 3D's libraries (sweethome3d.com), resized and recoloured:\n\n", *lines])


def _within(what: str, value: float, low: int, high: int) -> None:
    if not low <= value <= high:
        raise DeixisError(f"{what} must be from {low} to {high:,}, not {value}.")


def _stock(libraries: list[Path], report: Report) -> Stock:
    if not libraries:
        raise DeixisError(f"No furniture library was found. {HOW_TO_GET}")
    stock = take_stock(libraries, report)
    if not any(asset.credit for asset in stock.assets.values()):
        raise DeixisError(
            f"{libraries[0]} has no OBJ model with an English name that is one of a house's kinds of furniture."
        )
    return stock


def _made(maker: Maker, jobs: Iterable[_Job], workers: int) -> Iterator[Made]:
    if workers <= 1:
        yield from itertools.starmap(maker, jobs)
        return
    # Unlike the standard library's, these processes do not run the calling script again.
    with loky.ProcessPoolExecutor(workers, initializer=_start, initargs=(maker, os.getpid()), env=_ONE_THREAD) as pool:
        with _block_interrupts():  # The first job starts the workers. loky's own `map` has no `buffersize`.
            results = Executor.map(pool, _make, jobs, buffersize=4 * workers)
        yield from results


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Block SIGINT in this thread. Processes started meanwhile inherit that, so Ctrl-C prints no traceback in them."""
    if sys.platform == "win32":
        yield
        return
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)


def _start(maker: Maker, parent: int) -> None:
    global _maker
    _maker = maker

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(0)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _make(job: _Job) -> Made:
    return _maker(*job)
