"""Things that every real room has and the libraries lack, put together from simple solids."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np

from deixis.engine.scene.color_names import Color
from deixis.engine.scene.geometry import about_z, affine
from deixis.engine.synvl3d.furniture import patterns
from deixis.engine.synvl3d.furniture.mesh import Material, Mesh
from deixis.engine.synvl3d.furniture.solids import Finish, block, disc, padded, turned

type Rng = np.random.Generator
_BLACK, _STEEL, _WHITE, _OAK = (28, 28, 30), (172, 175, 180), (238, 238, 234), (150, 108, 66)
_SCREEN = (14, 16, 22)
_MIRROR = Material.plain((196, 210, 216), glass=True)
_PANE = Material.plain((205, 222, 232), glass=True)
_UPRIGHT = affine(np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]))
"""Stands a flat thing up, with its top towards the front."""


@dataclass(frozen=True)
class BuiltModel:
    """One variant of a kind. Houses store its id, so what an id builds must not change."""

    kind: str
    variant: int
    credit = ""
    checksum = 1

    @property
    def id(self) -> str:
        return f"Deixis#{self.kind} {self.variant}"

    def mesh(self) -> Mesh:
        whole = Mesh.joined(_BUILDERS[self.kind][1](np.random.default_rng(crc32(self.id.encode())), self.variant))
        return whole.fitted(np.ptp(whole.bounds, axis=0))


def built_models() -> list[BuiltModel]:
    return [BuiltModel(kind, variant) for kind, (count, _) in _BUILDERS.items() for variant in range(count)]


def _framed(width: float, height: float, rim: float, frame: Color, face: Finish) -> list[Mesh]:
    return [
        *_surround(width, height, rim, 0.03, frame),
        block((rim, width - rim), (0, 0.03), (0, rim), frame),
        block((rim, width - rim), (0.008, 0.022), (rim, height - rim), face),
    ]


def _surround(width: float, height: float, rim: float, depth: float, color: Color) -> list[Mesh]:
    posts = [block((x, x + rim), (0, depth), (0, height - rim), color) for x in (0, width - rim)]
    return [*posts, block((0, width), (0, depth), (height - rim, height), color)]


def _shifted(mesh: Mesh, x: float = 0, y: float = 0, z: float = 0) -> Mesh:
    return mesh.moved(affine(translation=np.array([x, y, z])))


def _picture(rng: Rng, variant: int) -> list[Mesh]:
    art = (patterns.landscape, patterns.shapes)[variant % 3 == 2](rng)
    return _framed(rng.uniform(0.4, 1.1), rng.uniform(0.4, 0.75), 0.03, (_BLACK, _OAK, _WHITE)[rng.integers(3)], art)


def _mirror(rng: Rng, variant: int) -> list[Mesh]:
    frame = (_BLACK, _OAK, _STEEL)[variant % 3]
    if variant % 2:
        return [disc(0.3, (0, 0.02), frame).moved(_UPRIGHT), disc(0.28, (0.02, 0.024), _MIRROR).moved(_UPRIGHT)]
    return _framed(rng.uniform(0.45, 0.6), rng.uniform(0.65, 0.85), 0.025, frame, _MIRROR)


def _clock(rng: Rng, variant: int) -> list[Mesh]:
    marks = [(0.115, 0.135, hour * np.pi / 6) for hour in range(12)] + [
        (0, r, rng.uniform(0, 6.3)) for r in (0.07, 0.11)
    ]
    parts = [disc(0.16, (0, 0.03), (_BLACK, _OAK, _STEEL)[variant]), disc(0.145, (0.03, 0.033), _WHITE)]
    for inner, outer, angle in marks:
        parts.append(block((inner, outer), (-0.004, 0.004), (0.033, 0.036), _BLACK).moved(affine(about_z(angle))))
    return [part.moved(_UPRIGHT) for part in parts]


def _monitor(rng: Rng, variant: int) -> list[Mesh]:
    width, case = rng.uniform(0.48, 0.62), (_BLACK, _BLACK, _STEEL)[variant % 3]
    panel = _framed(width, 0.6 * width, 0.012, case, patterns.landscape(rng) if variant % 2 else _SCREEN)
    stand = [block((-0.025, 0.025), (0.03, 0.05), (0, 0.3), case), block((-0.11, 0.11), (-0.06, 0.1), (0, 0.012), case)]
    back = block((0.012, width - 0.012), (0.022, 0.03), (0.012, 0.6 * width - 0.012), case)
    return [*(_shifted(part, x=-width / 2, z=0.11) for part in (*panel, back)), *stand]


def _keyboard(_: Rng, variant: int) -> list[Mesh]:
    case, keys = ((_BLACK, (58, 58, 62)), (_STEEL, _WHITE))[variant]
    rows = [(0.008 + 0.0237 * x, 0.008 + 0.0255 * y) for x in range(18) for y in range(5)]
    caps = [block((x, x + 0.019), (y, y + 0.02), (0.014, 0.022), keys) for x, y in rows]
    return [block((0, 0.44), (0, 0.14), (0, 0.014), case), *caps]


def _tower(_: Rng, variant: int) -> list[Mesh]:
    bays = [block((0.02, 0.17), (-0.004, 0), (z, z + 0.035), (75, 76, 80)) for z in (0.05, 0.1, 0.3, 0.35)]
    return [block((0, 0.19), (0, 0.42), (0, 0.42), (_BLACK, _STEEL)[variant]), *bays]


def _books(rng: Rng, _: int) -> list[Mesh]:
    edges = np.cumsum(rng.uniform(0.018, 0.04, rng.integers(8, 17)))
    covers = (150, 45, 40), (45, 70, 120), (225, 215, 190), (50, 95, 70), (40, 40, 44), (205, 160, 60), (120, 85, 60)
    return [
        block(
            (left, right - 0.001), (rng.uniform(0, 0.03), 0.17), (0, rng.uniform(0.18, 0.25)), covers[rng.integers(7)]
        )
        for left, right in pairwise(edges)
    ]


def _book(rng: Rng, _: int) -> list[Mesh]:
    x, y, z = rng.uniform((0.14, 0.21, 0.02), (0.2, 0.27, 0.04))
    cover = [block((0, x), (0, y), (at, at + 0.003), _OAK) for at in (0, z)]
    pages = block((0.003, x - 0.004), (0.004, y - 0.004), (0.003, z), _WHITE)
    return [*cover, block((0, 0.003), (0, y), (0.003, z), _OAK), pages]


def _binder(_: Rng, __: int) -> list[Mesh]:
    return [block((0, 0.075), (0, 0.28), (0, 0.31), _OAK), block((0.015, 0.06), (-0.001, 0), (0.13, 0.28), _WHITE)]


def _alarm_clock(_: Rng, variant: int) -> list[Mesh]:
    digits = [block((x, x + 0.014), (-0.002, 0), (0.022, 0.048), (235, 60, 40)) for x in (0.024, 0.044, 0.072, 0.092)]
    face = block((0.008, 0.122), (-0.001, 0), (0.008, 0.062), _SCREEN)
    return [block((0, 0.13), (0, 0.06), (0, 0.07), (_BLACK, _WHITE)[variant]), face, *digits]


def _rug(rng: Rng, variant: int) -> list[Mesh]:
    pile = patterns.weave(rng, (140, 130, 120))
    return [disc(0.9, (0, 0.004), pile) if variant == 4 else block((0, 2.3), (0, 1.6), (0, 0.004), pile)]


def _side_table(rng: Rng, variant: int) -> list[Mesh]:
    side, top = rng.uniform(0.4, 0.5), rng.uniform(0.48, 0.58)
    if variant % 2:
        foot = turned([(0, 0), (0.14, 0), (0.14, 0.015), (0.018, 0.03), (0.018, top)], _BLACK)
        return [foot, disc(side / 2, (top, top + 0.025), _OAK)]
    legs = [block((x, x + 0.04), (y, y + 0.04), (0, top), _OAK) for x in (0, side - 0.04) for y in (0, side - 0.04)]
    return [block((0, side), (0, side), (top, top + 0.035), _OAK), *legs]


def _floor_lamp(rng: Rng, variant: int) -> list[Mesh]:
    top, radius = rng.uniform(1.5, 1.7), rng.uniform(0.17, 0.22)
    pole = turned([(0, 0), (0.14, 0), (0.14, 0.02), (0.012, 0.03), (0.012, top - 0.1)], (_BLACK, _STEEL, _OAK)[variant])
    return [pole, turned([(radius, top - 0.3), (radius * (1 - 0.2 * variant), top)], (240, 228, 200))]


def _cabinet(rng: Rng, variant: int) -> list[Mesh]:
    doors, height = 2 + variant % 2, (0.8, 0.75, 1.2, 0.9, 1.85)[variant]
    return _carcass(0.43 * doors, rng.uniform(0.4, 0.46), height, doors, 1, _OAK)


def _carcass(width: float, depth: float, height: float, across: int, up: int, color: Color) -> list[Mesh]:
    """A case with a grid of doors or drawers, each with a handle."""
    parts = [block((0, width), (0.018, depth), (0.05, height), color)]
    parts.append(block((0.02, width - 0.02), (0.05, depth), (0, 0.05), _BLACK))
    xs, zs = np.linspace(0, width, across + 1), np.linspace(0.05, height - 0.02, up + 1)
    parts.append(block((0.01, width - 0.01), (0.015, 0.018), (0.06, height - 0.02), _BLACK))
    for left, right in pairwise(xs):
        for low, high in pairwise(zs):
            middle, grip = (left + right) / 2, min(high - 0.07, 1.1) if up == 1 else high - 0.07
            parts.append(block((left + 0.004, right - 0.004), (0, 0.015), (low + 0.004, high - 0.004), color))
            parts.append(block((middle - 0.06, middle + 0.06), (-0.02, 0), (grip, grip + 0.014), _STEEL))
    return parts


def _stove(_: Rng, variant: int) -> list[Mesh]:
    rings = [_shifted(disc(0.085, (0.87, 0.878), (70, 70, 74)), x, y) for x in (0.16, 0.44) for y in (0.17, 0.43)]
    knobs = [block((x, x + 0.035), (-0.02, 0), (0.78, 0.815), _BLACK) for x in np.linspace(0.08, 0.485, 5)]
    front = [
        block((0.07, 0.53), (-0.006, 0), (0.25, 0.62), _SCREEN),
        block((0.05, 0.55), (-0.035, 0), (0.68, 0.7), _STEEL),
    ]
    body = [
        block((0, 0.6), (0, 0.58), (0, 0.86), (_WHITE, _STEEL)[variant]),
        block((0, 0.6), (0, 0.58), (0.86, 0.87), _BLACK),
    ]
    return [*body, *rings, *knobs, *front]


def _dishwasher(_: Rng, variant: int) -> list[Mesh]:
    controls = block((0.03, 0.57), (-0.004, 0), (0.76, 0.83), (60, 62, 66))
    return [*_carcass(0.6, 0.58, 0.87, 1, 1, (_WHITE, _STEEL)[variant]), controls]


def _door(_: Rng, variant: int) -> list[Mesh]:
    panels = [block((0.2, 0.72), (0.043, 0.097), z, _WHITE) for z in ((0.2, 0.9), (1.1, 1.85))] if variant else []
    leaf, handle = (
        block((0.06, 0.86), (0.05, 0.09), (0, 2.02), _WHITE),
        block((0.7, 0.82), (0, 0.14), (1, 1.02), _STEEL),
    )
    return [*_surround(0.92, 2.08, 0.06, 0.14, _WHITE), leaf, handle, *panels]


def _window(_: Rng, variant: int) -> list[Mesh]:
    bars = [
        block((x - 0.02, x + 0.02), (0, 0.03), (0.06, 1.24), _WHITE) for x in np.linspace(0, 1.4, variant + 2)[1:-1]
    ]
    return [*_framed(1.4, 1.3, 0.06, _WHITE, _PANE), *bars]


def _lidded(rng: Rng, _: int) -> list[Mesh]:
    x, y, z = rng.uniform((0.3, 0.24, 0.16), (0.48, 0.34, 0.28))
    return [block((0.01, x - 0.01), (0.01, y - 0.01), (0, z), _OAK), block((0, x), (0, y), (z, z + 0.03), _OAK)]


def _bin(rng: Rng, variant: int) -> list[Mesh]:
    radius, top = rng.uniform(0.13, 0.17), rng.uniform(0.3, 0.5)
    outline = [(0, 0), (0.8 * radius, 0), (radius, top), (radius - 0.008, top), (0.75 * radius, 0.02), (0, 0.02)]
    return [turned(outline, (90, 92, 96), (1, 0.3)[variant % 2])]


def _soft(size: tuple[float, float, float], squareness: float, plumpness: float) -> Callable[[Rng, int], list[Mesh]]:
    return lambda rng, _: [padded(size * rng.uniform(0.9, 1.1, 3), patterns.cloth(rng, _WHITE), squareness, plumpness)]


def _lump(size: tuple[float, float, float], color: Color, rounding: float = 1.0) -> Callable[[Rng, int], list[Mesh]]:
    return lambda *_: [padded(size, color, rounding, rounding)]


def _roll(_: Rng, __: int) -> list[Mesh]:
    return [turned([(0.02, 0), (0.056, 0), (0.056, 0.1), (0.02, 0.1), (0.02, 0)], _WHITE)]


def _tissues(_: Rng, __: int) -> list[Mesh]:
    return [
        block((-0.11, 0.11), (-0.06, 0.06), (0, 0.08), _OAK),
        _shifted(padded((0.08, 0.02, 0.08), _WHITE, 1, 1.6), z=0.05),
    ]


_BUILDERS: dict[str, tuple[int, Callable[[Rng, int], list[Mesh]]]] = {
    "picture": (18, _picture),
    "mirror": (6, _mirror),
    "clock": (3, _clock),
    "whiteboard": (4, lambda rng, _: _framed(rng.uniform(1.2, 2.2), 1.05, 0.02, _STEEL, patterns.scribbles(rng))),
    "bulletin board": (4, lambda rng, _: _framed(rng.uniform(0.8, 1.2), 0.7, 0.025, _OAK, patterns.notices(rng))),
    "monitor": (5, _monitor),
    "keyboard": (2, _keyboard),
    "mouse": (2, lambda _, variant: [padded((0.06, 0.11, 0.032), (_BLACK, _WHITE)[variant], 0.8, 0.9)]),
    "computer tower": (2, _tower),
    "row of books": (8, _books),
    "book": (3, _book),
    "binder": (1, _binder),
    "alarm clock": (2, _alarm_clock),
    "rug": (5, _rug),
    "pillow": (4, _soft((0.46, 0.38, 0.14), 0.35, 0.9)),
    "ottoman": (4, lambda rng, variant: _soft((0.52, 0.52, 0.4), (1, 0.2)[variant % 2], 0.25)(rng, variant)),
    "side table": (4, _side_table),
    "wall shelf": (3, lambda rng, _: [block((0, rng.uniform(0.7, 1.2)), (0, 0.24), (0, 0.035), _OAK)]),
    "floor lamp": (3, _floor_lamp),
    "cabinet": (5, _cabinet),
    "filing cabinet": (3, lambda _, variant: _carcass(0.42, 0.55, 0.1 + 0.3 * (variant + 2), 1, variant + 2, _STEEL)),
    "nightstand": (2, lambda _, variant: _carcass(0.45, 0.38, 0.52, 1, variant + 2, _OAK)),
    "dresser": (
        2,
        lambda _, variant: _carcass(0.8 + 0.4 * variant, 0.46, 1 - 0.2 * variant, 1 + variant, 4 - variant, _OAK),
    ),
    "tv stand": (2, lambda _, variant: _carcass(1.3 + 0.4 * variant, 0.4, 0.46, 2 + variant, 1, _OAK)),
    "stove": (2, _stove),
    "dishwasher": (2, _dishwasher),
    "storage box": (3, _lidded),
    "trash can": (4, _bin),
    "apple": (1, _lump((0.08, 0.08, 0.075), (120, 170, 50), 0.85)),
    "tomato": (1, _lump((0.07, 0.07, 0.055), (205, 40, 30), 0.9)),
    "potato": (1, _lump((0.1, 0.06, 0.05), (170, 130, 80))),
    "bar of soap": (1, _lump((0.09, 0.055, 0.028), _WHITE, 0.4)),
    "toilet roll": (1, _roll),
    "tissue box": (1, _tissues),
    "door": (2, _door),
    "doorway": (1, lambda *_: _surround(1.0, 2.08, 0.06, 0.14, _WHITE)),
    "window": (3, _window),
}
"""For each kind, how many variants it has and what builds one."""
