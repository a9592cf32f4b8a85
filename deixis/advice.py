"""What SynFormer3D makes of a description: where it disagrees, and what it would link."""

from collections.abc import Sequence
from dataclasses import replace

from deixis.annotate import spans
from deixis.annotate.checks.finding import Finding, Fix
from deixis.annotate.checks.ledger import Judge
from deixis.annotate.sites import Site
from deixis.engine import hub
from deixis.engine.answer import MAX_TEXT, Answer
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import ModelError
from deixis.engine.experts import trained_for
from deixis.engine.models import Models
from deixis.engine.notes import emit_note
from deixis.engine.progress import Report, silent
from deixis.engine.scene import Scene
from deixis.engine.scene.description import Description, Link
from deixis.engine.session import Session, checked_task
from deixis.engine.synformer3d.view import MAX_OBJECTS

_CONFIDENT = 0.6
_POSSIBLE = 0.1


def judge_for(model: str, report: Report) -> Judge:
    checked_task("any", "ground", model)
    name = trained_for(model, "ground")
    if not name or (found := checkpoint(name, report)).card.model != "synformer3d":
        raise ModelError(f"Only a SynFormer3D can check descriptions, and '{model}' is not one.")
    hub.MINILM.fetch(report)
    models = Models()

    def findings(scene_name: str, site: Site, descriptions: Sequence[Description]) -> list[list[Finding]] | None:
        asked = [one for one in descriptions if len(one.targets) == 1 and one.purpose == "ground"]
        if asked and (limitation := _find_limitation(site)):
            emit_note(f"{scene_name}: the model checked none of its descriptions, as {limitation}.")
            return None
        answers = _answers(site, asked, model, models)
        return [_disagreement(one, answers.get(one.id)) for one in descriptions]

    return Judge(found.digest(), findings)


def links_for(site: Site, description: Description, models: Models) -> list[Link]:
    answer = _answers(site, [description], "synformer3d", models).get(description.id)
    return [Link(one.start, one.end, tuple(box.id for box in one.boxes)) for one in (answer.phrases if answer else ())]


def _find_limitation(site: Site) -> str:
    """Why SynFormer3D cannot be run on `site`. Empty if it can."""
    if len(site.boxes) > MAX_OBJECTS:
        return f"it has {len(site.boxes):,} objects, and the model's limit is {MAX_OBJECTS:,}"
    return "it has no labelled objects" if all(box.label == "object" for box in site.boxes) else ""


def _answers(site: Site, descriptions: Sequence[Description], model: str, models: Models) -> dict[int | str, Answer]:
    asked = [one for one in descriptions if len(one.text) <= MAX_TEXT and any(map(str.isalnum, one.text))]
    if not asked or _find_limitation(site):
        return {}
    scene = replace(Scene("", objects=site.boxes, rooms=site.rooms).moved(site.level), levelled=True)
    poses = [one.viewpoint.pose if one.viewpoint else None for one in asked]
    answers = Session(scene, None, silent, models).ask_all(
        [one.text for one in asked], "ground", model=model, viewpoints=poses
    )
    return {one.id: answer for one, answer in zip(asked, answers, strict=True)}


def _disagreement(description: Description, answer: Answer | None) -> list[Finding]:
    """Where it is sure of another object, and all but rules out the target."""
    if not answer or not answer.boxes or (best := answer.boxes[0]).score < _CONFIDENT:
        return []
    (target,) = description.targets
    if any(str(box.id) == str(target) and box.score > _POSSIBLE for box in (*answer.boxes, *answer.runners_up)):
        return []
    name = f"{best.label} #{best.id}"
    fix = Fix(f"Make it about {name}", spans.redirected(description, target, best.id))
    return [
        Finding(
            "model",
            f"The model takes it to mean {name} ({best.score:.0%}).",
            round(0.7 * best.score**4, 2),
            fixes=(fix,),
        )
    ]
