"""Video-3D LLM's accuracy, speed and ablations, on test rooms of the data set that its small recipe makes.

python benchmarks/video3d.py FOLDER [--speed | --encoding] [--model M]
"""

import argparse
import itertools
import re
import statistics
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import torch
from common import median_seconds, row
from pycocoevalcap.cider.cider import Cider

import deixis
from deixis.engine import cache
from deixis.engine.evaluation.text_metrics import cleaned
from deixis.engine.models import Models
from deixis.engine.progress import silent
from deixis.engine.scene.description import Description
from deixis.engine.scene.opening import open_scene
from deixis.engine.synvl3d.language.nouns import nouns_for
from deixis.engine.training.recipe import RECIPES, read_recipe
from deixis.engine.training.video3d.course import VideoCourse
from deixis.engine.training.video3d.objective import Truth
from deixis.engine.video3d import assistant, prompts
from deixis.engine.video3d.footage import Footage, patches_of
from deixis.engine.video3d.objects import objects_of
from deixis.engine.video3d.turns import turn_of

ROOMS, QUERIES, FRAMES = 8, 70, 16
_LOOKS = ("colour", "shape", "count")
MODELS = Models()


class Room:
    """With its true boxes and without their labels."""

    def __init__(self, folder: Path, name: str, texts: list[Description]) -> None:
        scene = open_scene(folder / "scenes" / f"{name}.house")
        self.labels = {box.id: box.label for box in scene.objects}
        bare = [deixis.Box(box.center, box.size, box.rotation, box.id) for box in scene.objects]
        self.session = deixis.Session(replace(scene, objects=tuple(bare)), deixis.Sampling(FRAMES), models=MODELS)
        self.queries = [one for one in texts if one.style == "one"][:QUERIES]
        self.questions = [one for one in texts if one.task == "question"]
        self.captions = defaultdict(list)
        for one in (one for one in texts if one.style == "caption"):
            self.captions[one.targets[0]].append(one.text)

    def ask(self, texts: list[Description], task: str, model: str) -> list[deixis.Answer]:
        poses = [one.viewpoint and one.viewpoint.pose for one in texts]
        form = "single" if task == "ground" else None
        return self.session.ask_all([one.text for one in texts], task, model=model, viewpoints=poses, form=form)

    def grounded(self, model: str) -> list[bool]:
        found = [[*one.boxes, *one.runners_up][:1] for one in self.ask(self.queries, "ground", model)]
        return [[box.id for box in own] == list(one.targets) for one, own in zip(self.queries, found, strict=True)]

    def by_cosine(self, model: str) -> list[bool]:
        """By the paper's heads alone."""
        watcher = self.session._experts.get(model, "ground")
        turns = [watcher._turn("ground", one.text, None, "single") for one in self.queries]
        with torch.inference_mode():
            best = torch.cat([read.scores[:, :-1].argmax(1) for _, read in watcher._reads(turns, watcher._objects)])
        return [(self.session.scene.objects[at].id,) == one.targets for one, at in zip(self.queries, best, strict=True)]

    def answered(self, model: str | None) -> list[bool]:
        """With no model, by the untrained backbone from the same frames."""
        if model:
            said = [one.answer for one in self.ask(self.questions, "question", model)]
        else:
            prefix = self.session._assistant.prefix(self.session.frames().order)
            asked = [prompts.question(one.text)._replace(most_tokens=8) for one in self.questions]
            said = assistant.replies(MODELS.smolvlm(silent), asked, prefix)
        return [cleaned(own) in map(cleaned, one.answers) for one, own in zip(self.questions, said, strict=True)]

    def captioned(self, model: str) -> list[tuple[bool, str, list[str]]]:
        """Whether each first sentence names its object's category; the caption; and the references."""
        boxes = [box for box in self.session.objects() if box.id in self.captions]
        return [
            (_names(one.answer, self.labels[box.id]), one.answer, self.captions[box.id])
            for box, one in zip(boxes, self.session.describe_all(boxes, model=model), strict=True)
        ]


def _names(caption: str, label: str) -> bool:
    subject = re.split(r"\.| with | that | which ", caption.lower())[0]
    return any(subject.endswith(f" {noun}") for noun in (label, *nouns_for(label)))


def percent(hits: list[bool]) -> str:
    return f"{100 * np.mean(hits):.1f} of {len(hits)}"


def caption_row(what: str, captions: list[tuple[bool, str, list[str]]]) -> None:
    named, said, references = zip(*captions, strict=True)
    plain = [[" ".join(re.findall(r"\w+", one.lower())) for one in own] for own in (said, *references)]
    cider, _ = Cider().compute_score(dict(enumerate(plain[1:])), {at: [one] for at, one in enumerate(plain[0])})
    row(f"{what}: the right category; CIDEr", f"{percent(named)}; {100 * cider:.0f}")


def accuracy(rooms: list[Room], model: str) -> None:
    found = defaultdict(list)
    for room in rooms:
        related = [any(claim.relation not in _LOOKS for claim in one.claims) for one in room.queries]
        for name, hits in (
            ("Video-3D LLM", room.grounded(model)),
            ("its cosine heads alone", room.by_cosine(model)),
            ("appearance", room.grounded("appearance")),
        ):
            found[f"Grounding, {name}"] += hits
            found[f"Grounding by a relation, {name}"] += itertools.compress(hits, related)
        found["Questions, EM"] += room.answered(model)
        found["Questions, EM, untrained backbone"] += room.answered(None)
        found["captions"] += room.captioned(model)
        for count, uniform in itertools.product((8, 16), (False, True)):
            room.session.sampling, way = deixis.Sampling(count, uniform=uniform), "uniform" if uniform else "coverage"
            found[f"{count} frames by {way}: grounding"] += room.grounded(model)
            found[f"{count} frames by {way}: EM"] += room.answered(model)
            found[f"{count} frames by {way}: covered"].append(room.session.frames().coverage[-1])
        room.session = None
    caption_row("Captions", found.pop("captions"))
    for what, hits in sorted(found.items()):
        row(what, percent(hits))


def encoding(rooms: list[Room], folder: Path) -> None:
    """The paper's own design, in which nothing but the 3D encoding says what `<coord>` points at."""
    text = re.sub(r"(?m)^(ground|question|relation_layers|ground_layers|shown|rehearsal) = .*\n", "", _small())
    text = re.sub(r"(?m)^warmup = \d+", "warmup = 5", text).replace("accumulation = 2", "accumulation = 1")
    for kind in ("sinusoidal", "none"):
        (recipe := folder / f"{kind}.toml").write_text(f'{text}encoding = "{kind}"\n')
        deixis.train(recipe, folder / kind, data=folder, annotations=folder / "texts.jsonl", steps=50)
        caption_row(f"Encoding {kind}", [one for room in rooms for one in room.captioned(str(folder / kind))])


def speed(room: Room, folder: Path, name: str) -> None:
    session = room.session
    watcher = session._experts.get(name, "ground")
    model, scene, backbone = watcher._model, session.scene, watcher._model.backbone

    @torch.inference_mode()
    def afresh(form: str, text: str) -> None:
        """As the authors run it: the frames are encoded and read for each question."""
        footage = Footage(scene, session.frames().order, backbone, model.config, silent)
        footage.patches = torch.from_numpy(np.stack([patches_of(image, backbone) for image in footage.pictures]))
        centres = np.array([box.center for box in scene.objects]) - watcher._origin
        objects = objects_of(scene.objects, scene.rooms, footage.glimpses(scene.objects), centres)[0].to(
            backbone.device
        )
        video = backbone.framed(model.placed(footage.tokens, watcher._from_origin(footage.places)))
        read = model.read([turn_of(backbone, model.config, form, text)], objects, video)
        if form == "scanqa":
            next(model.generate(read, 1))

    def first_word(text: str) -> float:
        times = [time.perf_counter()]
        session.ask(text, task="question", model=name, on_words=lambda _: times.append(time.perf_counter()))
        return times[1] - times[0]

    def compared(what: str, ours: float, theirs: float) -> None:
        row(what, f"{ours:.3f} s; the authors' way {theirs:.3f} s; {theirs / ours:.0f}x")

    query = statistics.median(session.ask(one.text, task="ground", model=name).seconds for one in room.queries[:20])
    compared("A further query", query, slow := median_seconds(lambda: afresh("multi", room.queries[0].text), 2))
    ours = statistics.median(first_word(one.text) for one in room.questions[:10])
    compared("First word", ours, median_seconds(lambda: afresh("scanqa", room.questions[0].text), 2))

    texts = [one for one in _texts(folder)[scene.name] if one.task == "ground"][:100]
    (cases := folder / "hundred.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(texts))
    for at in session.frames().order:
        cache.entry("patches", 1, scene.key, backbone.key, at).unlink()
    cache.entry("prefix", 1, scene.key, model.key, model.config, backbone.dtype, sorted(session.frames().order)).unlink(
        True
    )
    (run := folder / "hundred-run.jsonl").unlink(missing_ok=True)
    seconds = median_seconds(lambda: deixis.evaluate(folder, cases, run, model=name, sampling=session.sampling), 1)
    compared("eval of 100 queries, with loading the model and encoding the frames", seconds, 100 * slow)

    texts = [msgspec.structs.replace(one, split="train") for one in _texts(folder)[scene.name]]
    cases.write_bytes(msgspec.json.Encoder().encode_lines(texts))
    first = {"dataset": str(folder), "annotations": str(cases), "synth": None}
    course = VideoCourse(read_recipe("video3d-small", first, frames=FRAMES, shown=[FRAMES], rehearsal=0), True, silent)
    course.module.train()

    def step(lesson: object) -> None:
        with torch.autocast(backbone.device.type, torch.bfloat16):
            loss = course.module(lesson)["loss"]
        loss.backward()

    for task, lesson in {one.task: one for one in (course.lesson(at, 0) for at in range(12))}.items():
        words = len(lesson.turns[0].words)
        truth = [one[:1, :words] if name in ("links", "nouns") else one[:1] for name, one in vars(lesson.truth).items()]
        alone = replace(lesson, turns=lesson.turns[:1], truth=Truth(*truth))
        packed, single = (median_seconds(lambda one=one: step(one), 3) for one in (lesson, alone))
        compared(f"Training, a {task} sample among {len(lesson.turns)}", packed / len(lesson.turns), single)


def _small() -> str:
    return (RECIPES / "video3d-small.toml").read_text()


def _texts(folder: Path) -> dict[str, list[Description]]:
    by_scene = defaultdict(list)
    for one in msgspec.json.Decoder(Description).decode_lines((folder / "texts.jsonl").read_bytes()):
        by_scene[one.scene].append(one)
    return by_scene


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--encoding", action="store_true")
    parser.add_argument("--model", default="video3d")
    options = parser.parse_args()
    folder, plan = options.folder.absolute(), read_recipe("video3d-small").data[0].synth
    deixis.synth(folder, **msgspec.structs.asdict(plan))
    lines = (folder / "descriptions.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "texts.jsonl").write_bytes(b"".join(lines[: plan.houses * plan.descriptions]))
    tested = [(name, texts) for name, texts in _texts(folder).items() if texts[0].split == "test"][:ROOMS]
    if options.speed:
        speed(Room(folder, *tested[0]), folder, options.model)
    elif options.encoding:
        encoding([Room(folder, *one) for one in tested[:5]], folder)
    else:
        accuracy([Room(folder, *one) for one in tested], options.model)
