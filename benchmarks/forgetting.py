"""What fine-tuning on Nr3D gains there and loses on synthetic houses, by default and in a baseline without replay.

python benchmarks/forgetting.py OUTPUT_DIRECTORY TRAIN DEV [tune] [adapt]

TRAIN and DEV are data sets of ScanNet's boxes, each with its nr3d.csv. The houses are the validation and test houses of
a seed that neither the shipped weights nor replay has seen. An interrupted run resumes in OUTPUT_DIRECTORY.
"""

import json
import re
import sys
from pathlib import Path

from common import row
from synformer import held_out, write_lines

import deixis
from deixis.engine.training.recipe import RECIPES

STEP_COUNT = 150
HOUSE_COUNT = 300
BASELINE_SETTINGS = "learning_rate = 3e-4\nreplay = 0"
STYLES = ("one", "several", "none")


def read_json_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def report_scores(name: str, model: str, output_directory: Path, dev_directory: Path) -> None:
    """Print the exact-match accuracy on each style of synthetic text, then question EM and Nr3D accuracy."""
    dataset = output_directory / "held-out"
    run_path = output_directory / f"{name}-ground.jsonl"
    deixis.evaluate(dataset, dataset / "ground.jsonl", run_path, model=model, task="ground")
    predictions = {line["id"]: line.get("objects") or () for line in read_json_lines(run_path) if "id" in line}
    descriptions = read_json_lines(dataset / "ground.jsonl")
    cells = []
    for style in STYLES:
        matches = [
            set(map(str, predictions[description["id"]])) == set(map(str, description["targets"]))
            for description in descriptions
            if description["style"] == style
        ]
        cells.append(f"{100 * sum(matches) / len(matches):.1f} ({sum(matches)} of {len(matches)})")
    questions = deixis.evaluate(
        dataset, dataset / "texts.jsonl", output_directory / f"{name}-question.jsonl", model=model, task="question"
    )
    nr3d = deixis.evaluate(
        dev_directory, dev_directory / "nr3d.csv", output_directory / f"{name}-nr3d.jsonl", model=model
    )
    row(name, " | ".join([*cells, f"{questions['metrics']['em']:.1f}", f"{nr3d['metrics']['acc']:.1f}"]))


def prepare_houses(output_directory: Path) -> None:
    """Write the held-out houses with their grounding texts, of which only a quarter of the single-target ones."""
    deixis.synth(output_directory / "houses", HOUSE_COUNT, seed=11, rooms=(1, 4))
    dataset, texts_path = held_out(output_directory / "houses", output_directory / "held-out", HOUSE_COUNT, scans=False)
    descriptions = read_json_lines(texts_path)
    single_target = [description for description in descriptions if description["style"] == "one"]
    others = [description for description in descriptions if description["style"] in STYLES[1:]]
    write_lines(dataset / "ground.jsonl", single_target[::4] + others)


def main(output_directory: Path, train_directory: Path, dev_directory: Path, recipe_names: list[str]) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    prepare_houses(output_directory)
    row("Weights", "One target | Several | None | Question EM | Nr3D")
    report_scores("shipped", "synformer3d", output_directory, dev_directory)
    for recipe_name in recipe_names:
        default_recipe = (RECIPES / f"{recipe_name}.toml").read_text()
        baseline_recipe = re.sub(r"learning_rate = .*", BASELINE_SETTINGS, default_recipe)
        for name, recipe in ((f"{recipe_name}-baseline", baseline_recipe), (recipe_name, default_recipe)):
            recipe_path = output_directory / f"{name}.toml"
            recipe_path.write_text(recipe)
            result = deixis.train(
                recipe_path,
                output_directory / name,
                data=train_directory,
                annotations=train_directory / "nr3d.csv",
                steps=STEP_COUNT,
            )
            report_scores(name, result["out"], output_directory, dev_directory)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:4]), sys.argv[4:] or ["tune", "adapt"])
