"""Answering one line of text about a prepared scene. Boxes here are in the scene's coordinates."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deixis.engine.answer import Answer, Phrase
from deixis.engine.grounding import intent
from deixis.engine.grounding.appearance import ground_by_appearance
from deixis.engine.grounding.matching import Matcher
from deixis.engine.grounding.parsing import begins_relation, names_a_place, nouns_in, parse
from deixis.engine.grounding.spatial import ground_spatially, whereabouts, worded
from deixis.engine.objects.crops import Crop, best_crops
from deixis.engine.objects.vocabulary import STRUCTURE, known_name, with_article
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.visibility import SEEN, enough_frames, visibility
from deixis.engine.video3d import prompts

Speak = Callable[[prompts.Prompt, Sequence[int | Crop]], str]
"""Runs the language model on some views, or on the whole scene if there are none."""

_AN_OBJECT = re.compile(r"\b(?:there|see) an? ", re.IGNORECASE)
_FOCUS_FRAMES = 2
_LISTED = 4
_CLEAR = 0.3
_PRESENT = 0.08
"""The least score at which a thing is said to be there. Grounding itself will offer a less likely guess."""


def captioned(text: str, find: Callable[[str], Answer], describe: Callable[[Box], str]) -> Answer:
    """A description of the object that the text refers to."""
    start = intent.subject_start(text)
    found = find(" " * start + text[start:])  # Padded, so that the offsets hold.
    words = describe(found.boxes[0]) if found.boxes else "There seems to be no such thing here."
    return replace(found, text=text, task="caption", answer=words, boxes=found.boxes[:1])


@dataclass(frozen=True)
class Replies:
    """From the rules, the objects' looks and the language model."""

    scene: Scene
    matcher: Matcher
    model: str | None = None
    viewpoint: np.ndarray | None = None

    def ground(self, text: str) -> Answer:
        """The objects that the text refers to."""
        boxes = self.matcher.catalogue.boxes
        if not boxes:
            return Answer(text, "ground")
        if self.model == "appearance":
            return ground_by_appearance(text, self.matcher)
        return worded(ground_spatially(text, self.matcher, self.scene, self.viewpoint), boxes, self.scene)

    def question(self, text: str, chosen: Sequence[int], speak: Speak) -> Answer:
        """From the objects where they can say, and otherwise from the language model."""
        if counted := self._counted(text):
            return counted
        if placed := self._things_placed(text):
            return placed
        phrases = self._things_in(text)
        about = [phrase.boxes[0] for phrase in phrases[:1]]
        views = self._views(about[0], chosen, close=not intent.asks_about_surroundings(text)) if about else []
        words = speak(self._informed(prompts.question(text), about), views)
        return Answer(text, "question", words, phrases[0].boxes if phrases else (), phrases=phrases)

    def caption(self, text: str, find: Callable[[str], Answer], speak: Speak) -> Answer:
        """A description of the object that `find` finds, or of the whole scene."""
        if names_a_place(text):
            return Answer(text, "caption", speak(self._informed(prompts.scene_caption(), []), []))
        return captioned(text, find, lambda box: self.describe(box, speak))

    def describe(self, box: Box, speak: Speak) -> str:
        """One sentence on an object, from its best view; or from its measurements, if no frame shows it."""
        seen = visibility(self.scene, [box], among=enough_frames(self.scene)).of(0)
        if crops := best_crops(self.scene, box, seen, count=1):
            return speak(prompts.object_caption(box.label), crops)
        name, size = with_article(prompts.called(box)), " × ".join(f"{side:.2f}" for side in box.size)
        place = whereabouts(box, self.matcher.catalogue.boxes, self.scene)
        return f"A{name[1:]}, {size} m. {place}"

    def _things_placed(self, text: str) -> Answer | None:
        """The answer to "what is on the desk?", if the desk and something on it were both found."""
        start = intent.place_start(text)
        if start is None:
            return None
        found = self.ground("things".rjust(start - 1) + text[start - 1 :])  # Padded, so that the offsets hold.
        anchors = {box.label for phrase in found.phrases[1:] for box in phrase.boxes}
        boxes = [box for box in found.boxes if box.score > _CLEAR and box.label not in {"floor", *anchors}]
        if not boxes or not anchors:
            return None
        labels = list(dict.fromkeys(box.label for box in boxes if box.score > 0.6 * boxes[0].score))[:_LISTED]
        named = tuple(box for box in boxes if box.label in labels)
        words = " and ".join(filter(None, [", ".join(map(with_article, labels[:-1])), with_article(labels[-1])]))
        phrases = (Phrase(0, 0, named), *found.phrases[1:])
        return Answer(text, "question", f"{words[0].upper()}{words[1:]}.", named, phrases=phrases)

    def _counted(self, text: str) -> Answer | None:
        """How many there are, or whether there is one. Across frames the language model can do neither."""
        counting = intent.asks_how_many(text)
        if not (counting or intent.asks_whether_any(text)):
            return None
        found = self.ground(text)
        # Parts and qualities (legs, light) are not objects; a noun that we know is one, and so is one that we find.
        if not (known_name(parse(text).subject.noun) or found.boxes or _AN_OBJECT.search(text)):
            return None
        lacking = {known_name(text[p.start : p.end].lower()) for p in found.phrases[1:] if not p.boxes}
        nowhere = lacking - {None, "floor", *STRUCTURE}  # There is no lamp on the piano if there is no piano.
        boxes = tuple(box for box in found.boxes if box.score > _PRESENT and not nowhere)
        words = f"{len(boxes)}." if counting else "Yes." if boxes else "No."
        phrases = (replace(found.phrases[0], boxes=boxes), *found.phrases[1:]) if found.phrases else ()
        return replace(found, task="question", answer=words, boxes=boxes, phrases=phrases)

    def _things_in(self, text: str) -> tuple[Phrase, ...]:
        """The noun phrases of a question that name something in the scene, each read with the words that follow it."""
        phrases = []
        for start, end in nouns_in(text):
            found = self.ground(text[start:].rstrip(" ?") if begins_relation(text, end) else text[start:end])
            if boxes := tuple(box for box in found.boxes if box.score > _PRESENT / 2):
                phrases.append(Phrase(start, end, boxes))
        return tuple(phrases)

    def _views(self, box: Box, chosen: Sequence[int], close: bool) -> list[int | Crop]:
        """The chosen frames that show the object best, then a picture of the object itself or of what is round it."""
        seen = visibility(self.scene, [box], among=enough_frames(self.scene, chosen)).of(0)
        usable = np.isin(np.arange(len(seen.share)), chosen) & (seen.share > SEEN)
        among_chosen = seen._replace(share=seen.share * usable)
        frames = [crop.frame for crop in best_crops(self.scene, box, among_chosen, _FOCUS_FRAMES)]
        crops = best_crops(self.scene, box, seen, count=1, margin=0.12 if close else 0.7)
        return [*frames[::-1], *crops]

    def _informed(self, prompt: prompts.Prompt, about: Sequence[Box]) -> prompts.Prompt:
        return prompt if self.scene.frames else prompts.with_inventory(prompt, about or self.matcher.catalogue.boxes)
