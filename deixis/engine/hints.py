"""What a user can say about a scan that its files leave open. No numpy, as the command line imports it."""

import math
from dataclasses import dataclass
from typing import Literal

from deixis.engine.errors import DeixisError

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
UPS = ("x", "y", "z", "-x", "-y", "-z")


@dataclass(frozen=True)
class Hints:
    """Each takes the place of what the files say, or of what would be guessed."""

    intrinsics: tuple[float, float, float, float] | None = None
    """The camera's fx, fy, cx and cy, in pixels of the colour or the depth images."""
    depth_scale: float | None = None
    """How many stored depth units make a metre."""
    units: Literal["m", "cm", "mm", "ft", "in"] | None = None
    """Those of the points and the cameras' positions."""
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    """The axis that points up. Write a negative one as --up=-y."""

    def __post_init__(self) -> None:
        if self.intrinsics is not None and not (len(self.intrinsics) == 4 and all(map(_positive, self.intrinsics))):
            raise DeixisError(f"The intrinsics must be four positive numbers, fx fy cx cy, not {self.intrinsics}.")
        if self.depth_scale is not None and not _positive(self.depth_scale):
            raise DeixisError(f"The depth scale must be a positive number, not {self.depth_scale}.")
        for name, value, known in (("units", self.units, METRES), ("up axis", self.up, UPS)):
            if value is not None and value not in known:
                raise DeixisError(f"The {name} must be one of {', '.join(known)}, not '{value}'.")

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def in_words(self) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in vars(self).items() if value)


NO_HINTS = Hints()


def _positive(number: float) -> bool:
    return math.isfinite(number) and number > 0
