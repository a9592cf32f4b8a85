"""Checks of a question's answers against its targets: counts, existence and colours."""

import re
from collections.abc import Iterator

from deixis.annotate.checks.facts import Facts
from deixis.annotate.checks.finding import Finding
from deixis.engine.scene.color_names import COLOR_NAMES, color_name, color_names
from deixis.engine.scene.description import Description

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()
_COLOR_QUESTION = re.compile(r"\bwhat colou?r\b", re.IGNORECASE)
_COUNT_QUESTION = re.compile(r"\b(?:how many|number of|count the) +$", re.IGNORECASE)
_EXISTENCE_QUESTION = re.compile(r"\b(?:is|are) there (?:an?|any) +$", re.IGNORECASE)
_COLOR_TOLERANCE = 1.5


def check_answers(facts: Facts, description: Description) -> Iterator[Finding]:
    """Yield a finding if no answer agrees with the targets. A question must have a phrase that links its targets."""
    answers = {answer.lower().strip(" .").replace("gray", "grey") for answer in description.answers}
    target_indices = facts.nouns.positions(description.targets)
    target_links = [link for link in description.phrases if facts.nouns.positions(link.objects) == target_indices]
    if not answers or not target_links:
        return
    prefix = description.text[: target_links[0].start]
    target_count = len(target_indices)
    expected = ""
    if _COUNT_QUESTION.search(prefix):
        counts = {int(answer) for answer in answers if answer.isdecimal() and len(answer) < 10}
        counts |= {count for count, word in enumerate(_NUMBER_WORDS) if word in answers}
        if counts and target_count not in counts:
            expected = f"the number of targets is {target_count}"
    elif _EXISTENCE_QUESTION.search(prefix):
        if answers == {"no" if target_count else "yes"}:
            expected = f"the number of targets is {target_count}"
    elif _COLOR_QUESTION.search(description.text) and target_count == 1 and answers <= set(COLOR_NAMES):
        color = facts.boxes[target_indices[0]].color
        if color and not answers & {color_name(color), *color_names(color, _COLOR_TOLERANCE)}:
            expected = f"{facts.name(target_indices[0])} is {color_name(color)}"
    if expected:
        yield Finding("answer", f"The answer is '{description.answers[0]}', but {expected}.", 0.8)


def check_changed_answers(original: Description, description: Description) -> Iterator[Finding]:
    """Yield a finding if every answer of `original` was replaced, though the question and its targets were not."""
    is_same_question = (original.text, original.targets) == (description.text, description.targets)
    answers = {answer.lower() for answer in description.answers}
    if is_same_question and original.answers and answers.isdisjoint(map(str.lower, original.answers)):
        yield Finding("answer", f"The source answers the same question with '{original.answers[0]}'.", 0.3)
