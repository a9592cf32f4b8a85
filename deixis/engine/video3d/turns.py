"""The five tasks' prompts as token ids, and many of them packed behind one video. No torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deixis.engine.answer import Form
from deixis.engine.video3d.config import Config

if TYPE_CHECKING:
    from deixis.engine.video3d.backbone import Backbone

VIDEO, GROUND, COORD, UNSCORED = -200, -2, -1, -100
"""Ids of our own. The middle two are rows of the model's markers."""

_IDENTIFY = "Identify the object according to the following description.\n"
PROMPTS: dict[Form, tuple[str, str]] = {
    "single": (_IDENTIFY, ""),
    "multi": (_IDENTIFY, "\nThere may be no corresponding object, or there may be one or more objects."),
    "caption": (" Given an object located at ", " , describe the object in detail."),
    "scanqa": (" ", " Answer the question simply."),
    "sqa3d": (" ", " Answer the question using a single word or phrase."),
}
"""What comes before and after the user's text. In a caption's, `<coord>` stands for that."""
_BRIEFER: dict[Form, Form] = {"multi": "single", "sqa3d": "scanqa"}


class Turn(NamedTuple):
    """One exchange, as it would be if it had a sequence to itself."""

    ids: np.ndarray
    labels: np.ndarray
    query: int
    """The position of `<ground>`, or else of the prompt's last token."""
    words: range = range(0)
    """Those of the user's text."""
    spans: np.ndarray = np.zeros((0, 2), int)
    """Each word's start and end in that text."""
    pointed: int = -1
    """The object that `<coord>` is at."""
    viewer: np.ndarray = np.zeros(4, np.float32)

    def words_in(self, start: int, end: int) -> np.ndarray:
        """Which of `words` overlap that span of the text."""
        return np.flatnonzero((self.spans[:, 0] < end) & (self.spans[:, 1] > start))


def turn_of(backbone: Backbone, config: Config, form: Form, text: str = "", answer: str | None = None) -> Turn:
    """With an `answer`, it is there to be learnt."""
    before, after = PROMPTS[_BRIEFER.get(form, form) if config.brief else form]
    grounding, ids = form in ("single", "multi"), [*backbone.markup(backbone.OPENING), VIDEO, *backbone.markup("\n")]
    if grounding and len(text.capitalize()) == len(text):
        text = text.capitalize()
    if form == "caption":
        ids += backbone.words(before).ids
        words, spans = range(len(ids), len(ids)), np.zeros((0, 2), int)
        ids += [COORD, *backbone.words(after).ids]
    else:
        request = backbone.words(before + text + after)
        spans = np.array(request.offsets) - len(before)
        own = np.flatnonzero((spans[:, 1] > 0) & (spans[:, 0] < len(text)))
        words, spans = range(len(ids) + own[0], len(ids) + own[-1] + 1), spans[own[0] : own[-1] + 1]
        ids += request.ids
    asked = len(ids)
    ids += backbone.markup(backbone.CLOSING) + [GROUND] * grounding
    query = len(ids) - 1
    if answer is not None:
        ids += backbone.words(backbone.SPACE + answer).ids + backbone.markup(backbone.STOP + "\n" * config.markup_loss)
    scored = np.arange(len(ids)) > (asked if config.markup_loss else query)
    if config.markup_loss:
        scored |= np.isin(ids, backbone.markup(f"<|im_start|>{backbone.STOP}\n"))
    return Turn(np.array(ids), np.where(scored & (answer is not None), ids, UNSCORED), query, words, spans)


class Pack(NamedTuple):
    """What follows the video when turns share it, and with it whatever words they all begin with."""

    ids: np.ndarray
    owners: np.ndarray
    """For the whole sequence: each token's turn, or -1 if it is shared."""
    rows: list[np.ndarray]
    """For each turn, where its tokens are in the whole sequence. The video is at its last token."""


def opening_of(turn: Turn) -> np.ndarray:
    return turn.ids[: np.argmax(turn.ids == VIDEO)]


def packed(turns: Sequence[Turn], known: int, multiple: int = 1) -> Pack:
    """`known` tokens come first: the opening and the video. Padding brings the length to a `multiple`."""
    first, start = turns[0].ids, len(opening_of(turns[0])) + 1
    common = max(min(turn.words.start for turn in turns), start)
    if any((turn.ids[:common] != first[:common]).any() for turn in turns):
        common = start
    lengths = [common - start, *(len(turn.ids) - common for turn in turns)]
    lengths.append(-(known + sum(lengths)) % multiple)
    ends = known + np.cumsum(lengths)
    shared = np.r_[: start - 1, known - 1 : ends[0]]
    return Pack(
        np.concatenate([first[start:common], *(turn.ids[common:] for turn in turns), np.zeros(lengths[-1], int)]),
        np.repeat(np.arange(-1, len(turns) + 1), [known + lengths[0], *lengths[1:]]),
        [np.r_[shared, ends[at] : ends[at + 1]] for at in range(len(turns))],
    )
