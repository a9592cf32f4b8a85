"""The baseline: the objects that look most like the whole text. It knows nothing of where things are."""

import numpy as np

from deixis.engine.answer import Answer
from deixis.engine.grounding.choice import answer_with
from deixis.engine.grounding.matching import Matcher
from deixis.engine.grounding.parsing import parse

_ABSENT = -6.0
_AS_GOOD = 2.0


def ground_by_appearance(text: str, matcher: Matcher) -> Answer:
    """The likest object; all that are nearly as like, for a plural; none, if each is far more like another word."""
    subject = parse(text).subject
    phrase = text[subject.start :].lower().strip(" .?!")
    logits = matcher.logits(phrase)
    plausible = matcher.against_names(phrase) > _ABSENT
    order = [at for at in np.argsort(-logits) if plausible[at]]
    chosen = [at for at in order if logits[at] > logits[order[0]] - _AS_GOOD] if subject.plural else order[:1]
    return answer_with(text, matcher.catalogue.boxes, 1 / (1 + np.exp((8 - logits) / 2)), [(subject, chosen)])
