"""Everyday words for colours."""

import colorsys
import functools
import itertools

Color = tuple[int, int, int]

_HUES = ((13, "red"), (44, "orange"), (68, "yellow"), (170, "green"), (255, "blue"), (305, "purple"), (345, "pink"))
COLOR_NAMES = ("black", "grey", "white", "beige", "brown", *(name for _, name in _HUES))


def color_name(rgb: Color) -> str:
    """The basic colour word for an 8-bit RGB colour."""
    return _name(*_hsv(rgb))


@functools.lru_cache(4096)
def color_names(rgb: Color, doubt: float = 1.0) -> frozenset[str]:
    """Every word that someone might use for a colour, in a slightly different light or with a different eye."""
    hue, saturation, value = _hsv(rgb)
    steps = itertools.product((-doubt, 0, doubt), repeat=3)
    return frozenset(_name((hue + 9 * a) % 360, saturation + 0.08 * b, value * (1 + 0.16 * c)) for a, b, c in steps)


def _hsv(rgb: Color) -> tuple[float, float, float]:
    turn, saturation, value = colorsys.rgb_to_hsv(*(channel / 255 for channel in rgb))
    return 360 * turn, saturation, value


def _name(degrees: float, saturation: float, value: float) -> str:
    if value < 0.2 or saturation < 0.15:
        return "black" if value < 0.25 else "grey" if value < 0.8 else "white"
    hue = next((name for limit, name in _HUES if degrees < limit), "red")
    if hue in ("orange", "yellow") and saturation < 0.38 and value > 0.6:
        return "beige"
    if hue == "red" and saturation < 0.45:
        return "pink" if value > 0.7 else "brown"
    return "brown" if hue == "orange" and (value < 0.75 or saturation < 0.62) else hue  # Pale wood is not orange.
