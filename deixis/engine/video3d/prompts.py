"""What the language model is told."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from deixis.engine.scene import Box
from deixis.engine.scene.color_names import color_name

MAX_FRAMES = 96
"""The model reads 8,192 tokens, and a frame takes 67."""
_MAX_LISTED = 120
_SENTENCE_END = re.compile(r"(?<!\d)[.!?]|\n|, (?:indicating|suggesting|making|which)\b")


class Prompt(NamedTuple):
    request: str
    most_tokens: int
    sentences: int = 1
    opening: str = ""
    """Words put in the model's mouth."""

    def trim(self, words: str) -> tuple[str, bool]:
        """The reply so far, and whether it has all its sentences. Left to go on, a small model starts inventing."""
        reply = f"{self.opening} {words}".strip()
        reply = reply[:1].upper() + reply[1:]
        ends = list(_SENTENCE_END.finditer(reply))
        if len(ends) < self.sentences:
            return reply, False
        return f"{reply[: ends[self.sentences - 1].start()].rstrip()}.", True


def question(text: str) -> Prompt:
    return Prompt(f"\nQuestion: {text.strip()}\nAnswer briefly, in one or two words.", most_tokens=32)


def object_caption(label: str) -> Prompt:
    request = f"Describe the {label}'s colour and appearance briefly."
    return Prompt(request, most_tokens=48, opening=f" The {label} is")


def asset_caption(kind: str) -> Prompt:
    """For one piece of furniture on a blank background."""
    return Prompt(
        f"What does this {kind} look like? Answer in one short sentence.", 18, opening=f" It is a {kind} with"
    )


def scene_caption() -> Prompt:
    return Prompt("Describe this room and its furniture.", most_tokens=80, sentences=2, opening=" This is a")


def with_inventory(prompt: Prompt, boxes: Sequence[Box]) -> Prompt:
    """For a scene with nothing to look at: say what is in it instead."""
    listed = ", ".join(f"a {called(box)}" for box in boxes[:_MAX_LISTED])
    return prompt._replace(request=f" A room contains {listed}. {prompt.request}")


def called(box: Box) -> str:
    """An object's label, with its colour if that is known."""
    return f"{color_name(box.color)} {box.label}" if box.color else box.label
