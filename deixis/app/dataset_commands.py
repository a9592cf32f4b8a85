"""The commands that work on whole data sets."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import deixis
from deixis.app import printing
from deixis.app.options import Annotations, Budget, Json, Model, OnlySplit, OnlyTask, Ratio, Store, Uniform
from deixis.app.score_printing import print_scores


def synth(
    out: Annotated[Path, Parameter(help="A new folder, or a data set to carry on with.")],
    *,
    houses: Annotated[int | None, Parameter(help="How many it is to have. With --procthor, all by default.")] = None,
    seed: Annotated[int, Parameter(help="The same seed and settings give the same data.")] = 0,
    rooms: Annotated[tuple[int, int], Parameter(help="The fewest and the most rooms in a house.")] = (1, 8),
    descriptions: Annotated[int, Parameter(help="How many for each house.")] = 100,
    scanner_faults: Annotated[bool, Parameter(help="Scans get noise, holes and partial views.")] = False,
    detector_faults: Annotated[bool, Parameter(help="Also write an imperfect detector's boxes.")] = False,
    furniture: Annotated[
        list[Path] | None, Parameter(help="A .sh3f library, or a folder of them. May be repeated.")
    ] = None,
    procthor: Annotated[Path | None, Parameter(help="Import ProcTHOR's houses from this file or folder.")] = None,
    procthor_assets: Annotated[Path | None, Parameter(help="ProcTHOR's asset-database.json.")] = None,
    rephrase: Annotated[str | None, Parameter(help="A chat model's folder or hub name, for free-form texts.")] = None,
    rephrase_share: Annotated[float, Parameter(help="The share of descriptions (0-1) to offer it.")] = 0.1,
    workers: Annotated[int | None, Parameter(help="How many processes. One for each core by default.")] = None,
    json: Json = False,
) -> None:
    """Generate a SynVL3D data set: furnished houses, with descriptions whose phrases are linked to objects.

    Example: `deixis synth data/houses --houses 100 --seed 1`
    """
    with printing.progress() as report:
        totals = deixis.synth(
            out,
            houses,
            seed=seed,
            rooms=rooms,
            descriptions=descriptions,
            scanner_faults=scanner_faults,
            detector_faults=detector_faults,
            furniture=furniture or (),
            procthor=procthor,
            procthor_assets=procthor_assets,
            rephrase=rephrase,
            rephrase_share=rephrase_share,
            workers=workers,
            progress=report,
        )
    printing.totals(totals, json)


def evaluate(
    dataset: Annotated[Path, Parameter(help="A folder that has a folder of scenes.")],
    annotations: Annotated[
        Path | None, Parameter(help="A benchmark's file. By default, the data set's descriptions.jsonl.")
    ] = None,
    *,
    out: Annotated[Path, Parameter(help="The run to write, or to carry on with.")],
    model: Model = None,
    objects: Annotated[
        Literal["true", "proposed"] | None,
        Parameter(help="What the model chooses among. By default, as the papers do."),
    ] = None,
    task: OnlyTask = None,
    split: OnlySplit = None,
    budget: Budget = 32,
    coverage: Ratio = None,
    uniform: Uniform = False,
    json: Json = False,
) -> None:
    """Run a model on a benchmark, and score it.

    Example: `deixis eval scannet scannet/nr3d.csv --out nr3d-run.jsonl`
    """
    sampling = deixis.Sampling(budget, coverage, uniform)
    with printing.progress() as report:
        summary = deixis.evaluate(
            dataset,
            annotations,
            out,
            model=model,
            objects=objects,
            task=task,
            split=split,
            sampling=sampling,
            progress=report,
        )
    print_scores(summary, json)


def score(
    run: Annotated[Path, Parameter(help="Predictions: ours, Video-3D LLM's, or in the minimal form.")],
    *,
    dataset: Annotated[Path | None, Parameter(help="The folder that has the scenes' true objects.")] = None,
    annotations: Annotations = None,
    against: Annotated[Path | None, Parameter(help="An earlier run to compare it with.")] = None,
    task: OnlyTask = None,
    split: OnlySplit = None,
    json: Json = False,
) -> None:
    """Score a run, and count the causes of its failures.

    Example: `deixis score run.jsonl --dataset scannet --annotations scannet/scanrefer.json`
    """
    print_scores(deixis.score(run, dataset, annotations, against=against, task=task, split=split), json)


def train(
    recipe: Annotated[str | None, Parameter(help="A TOML file, or: small, tune, adapt, paper, paper-tune.")] = None,
    *,
    out: Annotated[
        Path | None, Parameter(help="A new folder, or a run to carry on with. runs/RECIPE by default.")
    ] = None,
    data: Annotated[Path | None, Parameter(help="A data set, in place of the recipe's first.")] = None,
    annotations: Annotated[Path | None, Parameter(help="Its texts: a benchmark's file, or descriptions.")] = None,
    start_from: Annotated[str | None, Parameter(help="A trained model's folder, or synformer3d.")] = None,
    steps: Annotated[int | None, Parameter(help="In place of the recipe's.")] = None,
    store: Store = None,
    json: Json = False,
) -> None:
    """Train a model. Run again, it carries on from its last checkpoint.

    Example: `deixis train tune --data scannet --annotations scannet/nr3d.csv --out runs/nr3d`
    """
    with printing.progress() as report:
        outcome = deixis.train(
            recipe,
            out,
            data=data,
            annotations=annotations,
            start_from=start_from,
            steps=steps,
            store=store,
            progress=report,
        )
    printing.trained(outcome, json)
