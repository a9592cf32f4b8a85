"""The names that objects are given. Queries are not limited to them."""

import functools
import re
import unicodedata

import numpy as np

from deixis.engine.places import RESOURCES

NAME_VECTORS = RESOURCES / "names.npy"

_ROWS = [
    line.split(" ", 1)
    for line in (RESOURCES / "names.txt").read_text(encoding="utf-8").splitlines()
    if line and not line.startswith("#")
]

NAMES = tuple(words.split(", ")[0] for _, words in _ROWS)
USUAL_SIZES = np.array([float(size.rstrip("_")) for size, _ in _ROWS])
"""The longest side of each kind, in metres."""
CANONICAL = {word: name for name, (_, words) in zip(NAMES, _ROWS, strict=True) for word in words.split(", ")}
"""From every known word for a thing to its name."""
STANDING = frozenset(name for name, (size, _) in zip(NAMES, _ROWS, strict=True) if size.endswith("_"))
"""The kinds that stand on the floor."""
STRUCTURE = frozenset({"wall", "ceiling"})
"""Names that exist only so that these are not mistaken for objects."""


def size_fit(longest_side: float) -> np.ndarray:
    """For each name, the log-likelihood of such a thing being this long. Scans miss parts more than they add them."""
    ratio = np.log((longest_side + 0.03) / (USUAL_SIZES + 0.05))
    return -2.0 * (np.maximum(ratio - 0.4, 0) ** 2 * 1.5 + np.maximum(-ratio - 0.5, 0) ** 2)


@functools.cache
def name_vectors() -> np.ndarray:
    """SigLIP's vector for each name. They ship with the package, as two cores take 15 s to compute them."""
    return np.load(NAME_VECTORS).astype(np.float32)


def plain(label: str) -> str:
    """A label in lower-case words: `Office_Chair` and `OfficeChair` are both `office chair`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", unicodedata.normalize("NFKC", label))
    return " ".join(spaced.lower().split())


def with_article(noun: str) -> str:
    return f"{'an' if noun.lower().startswith(tuple('aeiou')) else 'a'} {noun}"


def singulars(noun: str) -> list[str]:
    """The noun, and whatever it could be the plural of."""
    endings = (
        ("s", ""),
        ("es", ""),
        ("ies", "y"),
        ("ves", "f"),
        ("ves", "fe"),
        ("people", "person"),
        ("mice", "mouse"),
    )
    return [noun, *(noun.removesuffix(plural) + one for plural, one in endings if noun.endswith(plural))]


def exact_name(phrase: str) -> str | None:
    """The name that a lower-case phrase is a word for, in the singular or the plural."""
    return next((CANONICAL[form] for form in singulars(phrase) if form in CANONICAL), None)


def known_name(phrase: str) -> str | None:
    """The name that a lower-case noun phrase ends with: `table` for `small round tables`."""
    words = phrase.split()
    return next(filter(None, (exact_name(" ".join(words[start:])) for start in range(len(words)))), None)
