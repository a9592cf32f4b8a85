"""The cause of a failed case: the earliest step that went wrong."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.dataset import BoxIndex, Truth
from deixis.engine.evaluation.run import Prediction
from deixis.engine.grounding.parsing import parse
from deixis.engine.objects.vocabulary import exact_name, plain, singulars

LOOSE_IOU = 0.25
STRICT_IOU = 0.5

NO_PREDICTION = "no prediction"
NO_TRUTH = "scene missing"
NOT_IN_SCENE = "object not in the scene"
UNSEEN = "target in no chosen frame"
UNPROPOSED = "target never proposed"
WRONG_CLASS = "wrong class"
DISTRACTOR = "same-class distractor"
ANCHOR = "picked the anchor"
LOOSE = "loose box"
WRONG_BOX = "wrong box"
TOO_MANY = "too many boxes"
TOO_FEW = "too few boxes"
WRONG_ANSWER = "wrong answer"
UNKNOWN = "unknown"

_normalize_label = functools.lru_cache(maxsize=2**12)(plain)


class SceneContext(NamedTuple):
    """What is known of a case's scene, besides the case."""

    truth: Truth | None
    proposals: BoxIndex | None
    """The proposals that the model chose among. None if it chose among true objects, or they are unknown."""
    unseen_ids: Sequence[str]
    """The true objects that no selected frame shows."""
    grounds_from_frames: bool
    """Whether the model needs to see a candidate in the frames in order to select it."""
    answers_from_frames: bool


def find_question_cause(case: Case, context: SceneContext) -> str:
    is_unseen = context.answers_from_frames and case.targets and set(case.targets) <= set(context.unseen_ids)
    return UNSEEN if is_unseen else WRONG_ANSWER


def find_caption_cause(case: Case, prediction: Prediction, context: SceneContext) -> str:
    """Return why a caption has no box on its target.

    Scan2Cap captions the proposal with the highest IoU, so a miss means that there was none, unless one is known.
    """
    return WRONG_BOX if case.boxes and _is_proposed(case.boxes[0], prediction, context) else UNPROPOSED


def find_grounding_cause(
    case: Case,
    prediction: Prediction,
    context: SceneContext,
    overlaps: np.ndarray,
    box_index: int | None,
    target_index: int | None,
) -> str:
    """Return the cause for the first false positive, `box_index`, and the first false negative, `target_index`."""
    assert case.boxes is not None
    truth = context.truth
    if prediction.boxless_ids:
        return NOT_IN_SCENE if truth else UNKNOWN
    if target_index is None:
        return TOO_MANY
    target_bounds = case.boxes[target_index]
    target_id = case.targets[target_index] if len(case.targets) == len(case.boxes) else None
    is_unseen = target_id in context.unseen_ids
    if _is_proposed(target_bounds, prediction, context) is False:
        return UNSEEN if is_unseen else UNPROPOSED

    expected_index = None
    picked_index = None
    if truth:
        expected_index = truth.position.get(target_id) if target_id else truth.object_at(target_bounds)
    if box_index is not None:
        picked_index = _find_picked_index(prediction, box_index, truth) if truth else None
        if picked_index == expected_index is not None if truth else overlaps[box_index, target_index] >= LOOSE_IOU:
            return LOOSE
        if truth and picked_index is not None and str(truth.boxes[picked_index].id) in case.targets:
            return TOO_MANY if overlaps[box_index].max() >= STRICT_IOU else LOOSE
    if is_unseen and context.grounds_from_frames:
        return UNSEEN
    if box_index is None:
        return TOO_FEW
    if not truth or expected_index is None:
        return UNKNOWN

    picked_box = prediction.boxes[box_index] if picked_index is None else truth.boxes[picked_index]
    if picked_index is not None and str(picked_box.id) in case.anchors:
        return ANCHOR
    picked_label = _normalize_label(picked_box.label)
    target_label = _normalize_label(truth.boxes[expected_index].label)
    if {picked_label, target_label} & {"", "object"}:
        return UNKNOWN
    if picked_label == target_label:
        return DISTRACTOR
    return ANCHOR if not case.anchors and _names_anchor(case.text, picked_label, target_label) else WRONG_CLASS


def _is_proposed(target_bounds: Sequence[float], prediction: Prediction, context: SceneContext) -> bool | None:
    """Return whether a proposal has `STRICT_IOU` with the target, or None if the proposals are unknown."""
    proposals = context.proposals
    if prediction.candidates is not None:
        proposals = BoxIndex(np.array([region.bounds for region in prediction.candidates]))
    return None if proposals is None else proposals.find_match(target_bounds, STRICT_IOU) is not None


def _find_picked_index(prediction: Prediction, box_index: int, truth: Truth) -> int | None:
    if prediction.objects:
        return truth.position.get(prediction.objects[box_index])
    return truth.object_at(prediction.boxes[box_index].bounds)


def _names_anchor(text: str, label: str, target_label: str) -> bool:
    """Return whether `text` mentions an object of class `label`, other than the target."""
    head_noun = label.split()[-1]
    target_words = target_label.split()
    text_singulars = set().union(*map(_get_singulars, plain(text).split()))
    if text_singulars.isdisjoint(_get_singulars(head_noun)):  # A fast path for most texts.
        return False
    if _is_same_noun(head_noun, target_words[-1]) or not _mentions_noun(text, head_noun, target_label):
        return False
    if not text_singulars.isdisjoint(_get_singulars(target_words[-1])):
        return True
    # The text has another word for the target, which may be this one: "the table" for a desk.
    return not _is_same_noun(plain(parse(text).subject.noun).rpartition(" ")[2], head_noun)


def _mentions_noun(text: str, noun: str, target_label: str) -> bool:
    """Return whether `text` has `noun` other than as a modifier: "toilet paper" mentions no toilet."""
    target_words = target_label.split()
    for clause in map(plain, re.split(r"[.,;:!?()]", text)):
        words = clause.replace(target_label, ".").split() if noun in target_words else clause.split()
        for word, next_word in zip(words, [*words[1:], ""], strict=False):
            if _is_same_noun(word, noun) and not (
                exact_name(f"{word} {next_word}") or any(_is_same_noun(next_word, other) for other in target_words)
            ):
                return True
    return False


def _is_same_noun(first: str, second: str) -> bool:
    return not _get_singulars(first).isdisjoint(_get_singulars(second))


@functools.lru_cache(maxsize=2**16)
def _get_singulars(word: str) -> frozenset[str]:
    return frozenset(singulars(word))
