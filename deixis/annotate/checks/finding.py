"""What a check reports."""

from typing import Literal, NamedTuple

from deixis.engine.scene.description import Description

Kind = Literal["noun", "relation", "colour", "answer", "ambiguous", "link", "draft", "model", "changed"]


class Fix(NamedTuple):
    label: str
    description: Description


class Finding(NamedTuple):
    kind: Kind
    message: str
    risk: float
    """From 0 to 1: a rough guess at how often such a finding is a real mistake."""
    start: int = 0
    end: int = 0
    fixes: tuple[Fix, ...] = ()
