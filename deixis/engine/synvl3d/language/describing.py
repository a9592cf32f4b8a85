"""A scene's descriptions: so many of each style."""

from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Literal, NamedTuple

from deixis.engine.scene.description import Description
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.synvl3d.language import captions, expressions, questions
from deixis.engine.synvl3d.language.markup import written
from deixis.engine.synvl3d.language.speaker import Draft, Speaker

_TRIES = 30


class _Style(NamedTuple):
    name: str
    task: Literal["ground", "question", "caption"]
    percent: int
    draft: Callable[[Speaker], Draft | None]


_STYLES = (
    _Style("one", "ground", 33, expressions.one_object),
    _Style("one", "ground", 10, expressions.one_object_in_view),
    _Style("one", "ground", 3, expressions.one_of_a_row),
    _Style("several", "ground", 7, expressions.several_objects),
    _Style("none", "ground", 6, expressions.no_object),
    _Style("caption", "caption", 9, captions.caption),
    _Style("paragraph", "caption", 8, captions.paragraph),
    _Style("summary", "caption", 2, captions.view_summary),
    _Style("summary", "caption", 3, captions.room_summary),
    _Style("summary", "caption", 1, captions.house_summary),
    _Style("plain", "question", 12, questions.plain_question),
    _Style("situated", "question", 6, questions.situated_question),
)
_TURNS = [
    _STYLES[which]
    for _, which in sorted((at / one.percent, which) for which, one in enumerate(_STYLES) for at in range(one.percent))
]
"""The styles, dealt so that any run of them has about the right mix, and the first few have one of each."""


def describe(
    scene: str, graph: SceneGraph, looks: Mapping[int, str], rng: Random, count: int, split: str
) -> Iterator[Description]:
    """`count` descriptions, no two alike; fewer only if the scene is too bare for so many.

    `looks` has the captioner's words for each object, by its position.
    """
    speaker, ids = Speaker(graph, rng, looks, training=split == "train"), [box.id for box in graph.boxes]
    seen: set[str] = set()
    for turn in range(3 * count if speaker.things else 0):
        style = _TURNS[turn % len(_TURNS)]
        for _ in range(_TRIES):
            speaker.begin()
            if not (draft := style.draft(speaker)):
                continue
            text, phrases, claims = written(draft.words, ids, draft.tidy)
            if text.lower() in seen:
                continue
            yield Description(
                id=f"{scene}/{len(seen)}",
                scene=scene,
                level=draft.level,
                text=text,
                targets=tuple(ids[at] for at in draft.targets),
                phrases=phrases,
                task=style.task,
                answers=draft.answers,
                viewpoint=draft.viewpoint,
                split=split,
                room=None if draft.scope.room is None else graph.rooms[draft.scope.room].id,
                style=style.name,
                claims=claims,
                held_out=speaker.used_held_out,
            )
            seen.add(text.lower())
            break
        if len(seen) == count:
            return
