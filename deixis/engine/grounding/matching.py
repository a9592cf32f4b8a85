"""How well each object fits a noun phrase, whatever is round it."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from deixis.engine.grounding.parsing import Mention
from deixis.engine.objects.catalogue import Catalogue
from deixis.engine.objects.naming import LOGIT_SCALE
from deixis.engine.objects.vocabulary import NAMES, exact_name, known_name, name_vectors, plain, singulars

PLAUSIBLE = -2.7
"""The log-probability below which an object is taken not to be the thing named."""

_REMEMBERED = 20_000
_ANYTHING = {"thing", "object", "item", "one", "something", "anything", "everything", "stuff"}


class Matcher:
    """Scores are log-probabilities, with a row for each object of the catalogue."""

    def __init__(
        self, catalogue: Catalogue, embed_phrases: Callable[[Sequence[str]], np.ndarray], known: dict[str, np.ndarray]
    ) -> None:
        """`known` holds the phrases' vectors. Scenes may share it."""
        self.catalogue = catalogue
        self._embed = embed_phrases
        self._known = known
        self._any_name = np.logaddexp.reduce(LOGIT_SCALE * catalogue.vectors @ name_vectors().T, axis=1)
        scores = np.clip([box.score for box in catalogue.boxes], 1e-3, None)
        self.sureness = 0.7 * np.log(scores / scores.max(initial=1e-3))
        """That each object is one at all, next to the surest: in a blurred scan nothing scores high."""

    def logits(self, phrase: str) -> np.ndarray:
        """SigLIP's raw agreement between each object's looks and a phrase."""
        return LOGIT_SCALE * self.catalogue.vectors @ self._vector(phrase)

    def against_names(self, phrase: str) -> np.ndarray:
        """The logit by which a phrase describes each object better than the vocabulary does."""
        return self.logits(phrase) - self._any_name

    def kind(self, mention: Mention) -> np.ndarray:
        """That each object is the kind of thing named, whatever its colour or shape."""
        noun, name = plain(mention.noun), known_name(mention.noun)
        if names_anything(noun):
            return np.zeros(len(self.sureness))
        by_name = np.log(self.catalogue.kinds @ _family(name) + 1e-9) if name else np.full(len(self.sureness), -np.inf)
        if self.catalogue.labels is None:
            # An object that is plainly what the phrase says passes, even if it was given another name.
            by_looks = np.minimum(0.8 * self.against_names(mention.words) - (1.5 if name else 0.5), 0)
            weak = np.minimum(self.logits(mention.words) - 7, 0) / 2
            return np.maximum(by_name, by_looks + weak)
        labels = [plain(box.label) for box in self.catalogue.boxes]
        said = [any(f" {label}".endswith(f" {form}") for form in singulars(noun)) for label in labels]
        if not any(said):  # A table will do for "the coffee table" only where nothing is labelled one.
            said = [any(f" {form}".endswith(f" {label}") for form in singulars(noun)) for label in labels]
        if name or any(said):
            return np.where(said, 0, by_name)
        return np.minimum(60 * (self.catalogue.labels @ self._vector(noun) - 0.95), 0)

    def detail(self, mention: Mention) -> np.ndarray:
        """The logit that a phrase's adjectives add to its bare noun; for an unknown noun, the whole logit."""
        name = known_name(mention.noun)
        if name and not exact_name(mention.words):
            return self.logits(mention.words) - self.logits(name)
        if name or _ANYTHING & set(singulars(mention.words)):
            return np.zeros(len(self.sureness))
        return self.logits(mention.words)

    def learn(self, phrases: Sequence[str]) -> None:
        """Embed the new ones among these phrases, in one pass of the model, which is quicker than one each."""
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        if new := sorted({phrase for phrase in phrases if phrase not in self._known and not exact_name(phrase)}):
            self._known.update(zip(new, self._embed(new), strict=True))

    def _vector(self, phrase: str) -> np.ndarray:
        if name := exact_name(phrase):
            return name_vectors()[NAMES.index(name)]
        self.learn([phrase])
        return self._known[phrase]


def names_anything(noun: str) -> bool:
    return bool(_ANYTHING & set(singulars(noun.rpartition(" ")[2])))


@functools.cache
def _family(name: str) -> np.ndarray:
    """How far each name counts as this one: a dining table is a table, and a cup will nearly do for a mug."""
    likeness = name_vectors() @ name_vectors()[NAMES.index(name)]
    weights = 0.6 * np.exp(np.minimum(75 * (likeness - 0.96), 0))
    for at, other in enumerate(NAMES):
        if name.endswith(f" {other}"):
            weights[at] = max(weights[at], 0.05)
        if other == name or other.endswith((f" {name}", f"arm{name}")):
            weights[at] = 1
    return weights
