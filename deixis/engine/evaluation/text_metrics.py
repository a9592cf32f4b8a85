"""Scores for words, computed as Video-3D LLM's code computes them, quirks and all."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from deixis.engine import cache

Scores = dict[str, tuple[float, np.ndarray]]
"""For each metric, its value for all the texts together and for each alone. BLEU and METEOR are not means."""

_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty""".split()
_SPELLINGS = {"letf": "left", "let": "left", "tehre": "there", "rigth": "right", "rght": "right", "behine": "behind"}
_SPELLINGS |= {"tv": "TV", "chai": "chair", "wasing": "washing", "waslked": "walked", "oclock": "o'clock"}
_SPELLINGS |= {
    "o' clock": "o'clock",
    "none": "zero",
    "23": "twenty-three",
    **{str(at): word for at, word in enumerate(_NUMBERS)},
}
_RESPELT = re.compile(rf"\b(?:{'|'.join(_SPELLINGS)})\b")


def cleaned(answer: str) -> str:
    """An answer as SQA3D compares it."""
    answer = re.sub(r"[^a-z0-9\s,'\-:]", "", re.sub(" {2,}", " ", answer.lower().strip(" ")))
    answer = _RESPELT.sub(lambda match: _SPELLINGS[match[0]], answer)
    answer = re.sub(r"\b(?:an?|the) (?=[a-zA-Z])", "", re.sub(r"\b([a-zA-Z]+)\d\b", r"\1", answer))
    return re.sub(r"\bbackwards\b", "backward", answer)


def wrapped(caption: str) -> str:
    """A caption as Scan2Cap's scores take it. The doubled spaces count, for ROUGE-L."""
    return f"sos {re.sub('([.,])', lambda match: f' {match[0]} ', caption.lower())} eos"


def has_meteor() -> bool:
    return shutil.which("java") is not None


def text_scores(texts: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
    """CIDEr, BLEU 1 to 4, ROUGE-L and, if Java runs, METEOR. They take seconds, so they are cached."""
    key = list(texts), list(map(tuple, references))
    stored = cache.load(cache.entry("text-scores", *key, has_meteor()))
    if stored is None:
        stored = {name: np.append(*value) for name, value in _compute_scores(texts, references).items()}
        cache.store(cache.entry("text-scores", *key, "meteor" in stored), stored)
    return {name: (float(values[0]), values[1:]) for name, values in sorted(stored.items())}


def _compute_scores(texts: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    expected = dict(enumerate(map(list, references)))
    predicted = {index: [text] for index, text in enumerate(texts)}
    with _start_meteor() as meteor:  # Java loads its tables while the other metrics are computed.
        bleu_scores = zip(*Bleu().compute_score(expected, predicted, verbose=0), strict=True)
        scores = {f"bleu-{order}": pair for order, pair in enumerate(bleu_scores, 1)}
        scores["cider"] = Cider().compute_score(expected, predicted)
        scores["rouge-l"] = Rouge().compute_score(expected, predicted)
        if meteor:
            with suppress(OSError, ValueError):  # Java has exited. The summary reports that METEOR is missing.
                scores["meteor"] = meteor.compute_score(_escape_for_meteor(expected), _escape_for_meteor(predicted))
    return scores


def _escape_for_meteor(texts: dict[int, list[str]]) -> dict[int, list[str]]:
    """Replace the record and field separators of METEOR's protocol with spaces."""
    return {index: [re.sub(r"[\r\n]|\|\|\|", " ", text) for text in group] for index, group in texts.items()}


@contextmanager
def _start_meteor() -> Iterator[Any]:
    """Yield a METEOR scorer whose Java process is killed on exit, or None if there is no Java."""
    if not has_meteor():
        yield None
        return
    from pycocoevalcap.meteor.meteor import Meteor

    class ManagedMeteor(Meteor):
        def __del__(self) -> None:
            """Do nothing: the base class waits for a lock that an exception in `compute_score` leaves held."""

    meteor = ManagedMeteor()
    try:
        yield meteor
    finally:
        with suppress(BrokenPipeError), meteor.meteor_p as process:
            process.kill()
