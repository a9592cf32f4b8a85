"""A scene as a checkpoint is shown it: only with what it was trained to use. No torch."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from deixis.engine.errors import ModelError
from deixis.engine.grounding.layout import Layout
from deixis.engine.grounding.matching import Matcher, names_anything
from deixis.engine.grounding.parsing import Mention, is_simple, parse
from deixis.engine.grounding.spatial import by_name, is_elsewhere
from deixis.engine.objects.vocabulary import exact_name, plain, singulars
from deixis.engine.scene import Box, Scene
from deixis.engine.synformer3d.config import Card
from deixis.engine.synformer3d.things import Things, likeliest, points_of, renamed, setting_of

MAX_OBJECTS = 1000
"""Memory grows with the square of their number."""

_SYNONYM = 0.7
_BESIDE_POINTS = 0.3
"""How much looks count again, where the model has named things by their points as well."""


class View:
    def __init__(self, card: Card, scene: Scene, boxes: tuple[Box, ...], matcher: Matcher | None) -> None:
        """`matcher` is given if the boxes' labels are only guesses from their looks."""
        if len(boxes) > MAX_OBJECTS:
            raise ModelError(f"The scene has {len(boxes):,} objects; SynFormer3D's limit is {MAX_OBJECTS:,}.")
        senses, scanned = card.senses, len(scene.points) > 0
        self.scene, self.boxes, self._matcher = scene, boxes, matcher if senses.looks else None
        labelled = bool(senses.labels or not scanned) and not matcher and any(box.label != "object" for box in boxes)
        # Our finder has seen each proposal from several sides, and names real things better than points can.
        self.found = scene.objects is None and self._matcher is not None and bool(senses.detected)
        pointed = scanned and (not (labelled or self.found) or senses.points >= 0.5)
        uncoloured = scene.colors is not None and any(box.color is None for box in boxes)
        clouds = points_of(scene, boxes, card.config.points) if pointed or uncoloured else [None] * len(boxes)
        shown = [
            replace(
                box,
                label=box.label if labelled else "object",
                color=(box.color or _colour(cloud, scene)) if senses.colours else None,
                **({} if senses.fronts else {"front": None, "shape": None}),  # type: ignore[arg-type]
            )
            for box, cloud in zip(boxes, clouds, strict=True)
        ]
        looks = list(map(likeliest, self._matcher.catalogue.kinds)) if self._matcher else None
        self.setting = setting_of(shown, scene.rooms, looks, clouds if pointed else None, trusted=self.found)
        self._names = [exact_name(label) for label in self.setting.things.words[:, 0]]
        self.own = [group[0] for group in self.setting.members]
        """Each thing's position among the boxes."""

    def hearing(self, text: str) -> Things:
        """The things, with the text's own nouns among their names where their looks allow."""
        things, matcher, expression = self.setting.things, self._matcher, parse(text)
        mentions = [expression.subject, *(one for _, named in expression.relations for one in named)]
        nouns = {plain(one.noun): one for one in mentions if not names_anything(one.noun)}
        if matcher:
            matcher.learn([one.words for one in mentions])
        for noun, mention in nouns.items():
            if matcher and not exact_name(noun):
                things = renamed(things, noun, np.exp(matcher.kind(mention))[self.own])
            elif not matcher and not self._labelled_so(noun).any():
                things = renamed(things, noun, _SYNONYM * self._meaning(noun))
        return things

    def surely_has(self, text: str) -> bool:
        """Whether the text is nothing but a name for one of the labels."""
        subject = _bare(text)
        return subject is not None and bool((self._labelled_so(subject.words) | self._meaning(subject.words)).any())

    def surely_lacks(self, text: str) -> bool:
        """Whether a simple text places one labelled thing by another, and all of its kind are plainly elsewhere."""
        relations, subject = (expression := parse(text)).relations, expression.subject
        if self._matcher or len(relations) != 1 or not is_simple(text):
            return False
        relation, (anchor, *_) = relations[0]
        own = [np.array(self.own)[self._labelled_so(one.words) | self._meaning(one.words)] for one in (subject, anchor)]
        return all(map(len, own)) and is_elsewhere(self._layout, relation, *own)

    def name_of(self, thing: int) -> str:
        """Its likeliest, if any is known."""
        return str(self.setting.things.words[thing, 0])

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.boxes, self.scene, None)

    def goes_by_looks(self, text: str) -> bool:
        """Among our finder's proposals, a text that only names a thing is for its looks to answer."""
        return self.found and _bare(text) is not None

    def looks(self, text: str, start: int, end: int) -> np.ndarray | None:
        """SigLIP's log-probability that each thing is what those words of the text name, with their adjectives.

        It is minus infinity for a proposal that cannot be. None where labels are known.
        """
        if self._matcher is None:
            return None
        subject = parse(text).subject
        subject = subject if start == end or subject.start <= start < subject.end else parse(text[start:end]).subject
        scores, plausible = by_name(subject, self._matcher)
        return (np.where(plausible, scores, -np.inf) if self.found else _BESIDE_POINTS * scores.clip(-8))[self.own]

    def _labelled_so(self, noun: str) -> np.ndarray:
        forms = tuple(f" {form}" for form in singulars(noun))
        return np.array([f" {label}".endswith(forms) for label in self.setting.things.words[:, 0]])

    def _meaning(self, noun: str) -> np.ndarray:
        """Which are labelled with a word that our vocabulary has for the same thing."""
        return np.array(self._names) == (exact_name(noun) or "")


def _bare(text: str) -> Mention | None:
    """Its noun phrase, if that is all that it has."""
    expression = parse(text)
    more = expression.relations or expression.subject.rank or any(map(str.isalnum, text[expression.subject.end :]))
    return None if more else expression.subject


def _colour(cloud: np.ndarray | None, scene: Scene) -> tuple[int, int, int] | None:
    if cloud is None or scene.colors is None:
        return None
    red, green, blue = np.median(cloud[:, 3:], axis=0).astype(int).tolist()
    return red, green, blue
