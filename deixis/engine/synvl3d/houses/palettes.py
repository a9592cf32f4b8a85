"""The colours that furniture, walls and floors come in."""

from random import Random

from deixis.engine.scene.color_names import Color
from deixis.engine.synvl3d.houses.house import Flooring

_BLACK, _WHITE, _GREY, _BEIGE = (32, 32, 34), (242, 241, 237), (128, 130, 134), (216, 194, 160)
_WOODS = ((150, 105, 62), (104, 68, 40), (176, 130, 82), (82, 54, 32))
_BRIGHT = ((190, 36, 40), (44, 92, 178), (62, 142, 74), (236, 206, 48), (242, 124, 28), (120, 66, 160), (236, 120, 178))
_MUTED = ((150, 36, 44), (48, 74, 122), (76, 116, 78), (104, 140, 186), (206, 176, 52))

PALETTES: dict[str, tuple[Color, ...]] = {
    "wood": (*_WOODS, *_WOODS, _WHITE, _WHITE, _BLACK, _GREY, _BEIGE),
    "fabric": (*_MUTED, *_MUTED, *_BRIGHT, _BLACK, _BLACK, _GREY, _GREY, _GREY, _BEIGE, _BEIGE, _WHITE, *_WOODS[:2]),
    "paint": (*_MUTED, *_WOODS, _WHITE, _WHITE, _WHITE, _BLACK, _BLACK, _GREY, _BEIGE),
    "office": (_BLACK, _BLACK, _BLACK, _GREY, _GREY, _WHITE, *_BRIGHT[:3], _MUTED[1]),
    "bright": (*_BRIGHT, _WHITE, _BLACK),
}
_PAINTS = (_WHITE, _WHITE, (236, 230, 216), (228, 212, 184), (184, 204, 222), (192, 212, 186), (196, 197, 200))
_FLOORS: dict[Flooring, tuple[Color, ...]] = {
    "planks": ((176, 132, 88), (140, 98, 60), (205, 176, 136), (112, 78, 50)),
    "tiles": ((228, 228, 224), (150, 152, 155), (210, 192, 162), (176, 116, 80)),
    "cloth": ((120, 122, 128), (194, 176, 146), (78, 98, 134), (104, 120, 102)),
}
_WET = ("bathroom", "restroom", "kitchen", "laundry room")


def drawn(rng: Random, palette: tuple[Color, ...]) -> Color:
    """One of a palette's colours, a little off."""
    light = rng.uniform(0.94, 1.04)
    red, green, blue = (min(round(channel * light * rng.uniform(0.98, 1.02)), 255) for channel in rng.choice(palette))
    return red, green, blue


def decor(rng: Random, room: str) -> tuple[Color, Flooring, Color]:
    """A room's paint, its flooring and the colour of that."""
    options: list[Flooring] = ["tiles"] if room in _WET else ["planks", "planks", "cloth"]
    flooring = rng.choice(options)
    return drawn(rng, _PAINTS), flooring, drawn(rng, _FLOORS[flooring])
