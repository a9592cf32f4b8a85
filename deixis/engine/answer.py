"""What comes back from asking."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from deixis.engine.scene import Box

Task = Literal["ground", "question", "caption"]
Form = Literal["single", "multi", "scanqa", "sqa3d", "caption"]
"""What a benchmark asks for: one box; any number of boxes; an answer; an answer from a situation; a caption."""
TASKS: dict[Form, Task] = {
    "single": "ground",
    "multi": "ground",
    "scanqa": "question",
    "sqa3d": "question",
    "caption": "caption",
}
MODELS = {
    "auto": "Default",
    "synformer3d": "SynFormer3D",
    "video3d": "Video-3D LLM",
    "spatial": "Spatial",
    "appearance": "Appearance",
}
"""With what the window calls them. `auto` is the best for each task. A trained model goes by its folder."""
MAX_TEXT = 2000
RULES = "rules"


def model_name(model: str | None) -> str:
    return MODELS.get(model or "auto") or Path(model or "").name


@dataclass(frozen=True)
class Phrase:
    """Words of the text, `text[start:end]`, and the objects that they refer to."""

    start: int
    end: int
    boxes: tuple[Box, ...]


@dataclass(frozen=True)
class Answer:
    """A box's `score` here is how well it fits the text, from 0 to 1."""

    text: str
    task: Task
    answer: str | None = None
    """The reply in words, if there is one."""
    boxes: tuple[Box, ...] = ()
    """What the text is about, best first. Empty if there is no such thing."""
    runners_up: tuple[Box, ...] = ()
    phrases: tuple[Phrase, ...] = ()
    seconds: float = 0.0
    """The time taken, without finding the scene's objects or loading a model."""
    model: str = ""
    """What answered: `synformer3d`, `video3d`, or `rules` for `spatial`, `appearance` and the untrained SmolVLM2."""

    def transformed(self, target_from_source: np.ndarray) -> Self:
        """The same answer with its boxes in other coordinates."""

        def moved(boxes: tuple[Box, ...]) -> tuple[Box, ...]:
            return tuple(box.transformed(target_from_source) for box in boxes)

        phrases = tuple(replace(phrase, boxes=moved(phrase.boxes)) for phrase in self.phrases)
        return replace(self, boxes=moved(self.boxes), runners_up=moved(self.runners_up), phrases=phrases)

    def to_json(self) -> dict[str, Any]:
        """The answer as the command line prints it."""
        return {
            "text": self.text,
            "task": self.task,
            "answer": self.answer,
            "boxes": [box.to_json() for box in self.boxes],
            "runners_up": [box.to_json() for box in self.runners_up],
            "phrases": [{"start": p.start, "end": p.end, "objects": [box.id for box in p.boxes]} for p in self.phrases],
            "seconds": round(self.seconds, 3),
        }
