"""Measuring a model: its colour, its outline, where things can be put on it, and its portrait."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from PIL import Image

from deixis.engine.scene.color_names import Color, color_name
from deixis.engine.scene.geometry import looking, unit
from deixis.engine.synvl3d.furniture.tracer import Hits, Tracer

_CELL = 0.025
_CORNERS = 0.55 * _CELL * np.array([(1, 1, 0), (1, -1, 0), (-1, 1, 0), (-1, -1, 0)])
_HEADROOM = 0.12
_OPEN = 9.0
_MOSTLY = 0.6


class Surface(NamedTuple):
    """A level rectangle that things can be put on, in the model's own coordinates. At height zero it is the floor."""

    left: float
    right: float
    front: float
    back: float
    height: float
    headroom: float


class Measures(msgspec.Struct, frozen=True, array_like=True):
    size: tuple[float, float, float]
    color: Color | None
    """None if no one colour covers most of it."""
    body: Color | None
    """The colour of its main material, which is what a dye changes. None if it is all glass."""
    plain: bool
    """Whether materials of about that colour cover most of it."""
    outline: Literal["ellipse", "rectangle"] | None
    surfaces: tuple[Surface, ...]
    caption: str = ""
    """What the captioner says of its portrait."""


def measure(tracer: Tracer) -> Measures:
    size = np.ptp(tracer.mesh.bounds, axis=0)
    hits = _seen(tracer, size, (0.6, 1.57, 2.5), 40)
    colors, material = tracer.colors(hits), tracer.mesh.material[hits.face]
    glass = np.array([one.glass for one in tracer.mesh.materials])[material]
    names = np.array([color_name(tuple(color)) for color in colors.tolist()])
    name, count = Counter(np.where(glass, "", names).tolist()).most_common(1)[0]
    color = (
        np.median(colors[names == name], axis=0).astype(int).tolist() if name and count > _MOSTLY * len(names) else None
    )

    body = tracer.mesh.materials[np.bincount(material[~glass]).argmax()].color if not glass.all() else None
    plain = bool(body and np.array([one.resembles(body) for one in tracer.mesh.materials])[material].mean() > _MOSTLY)
    surfaces = tuple(_surfaces(tracer, size)) if size[:2].min() > 0.2 else ()
    return Measures(
        tuple(size.round(4).tolist()), color and tuple(color), body, plain, _outline(tracer, size), surfaces
    )


def portrait(tracer: Tracer, side: int = 384) -> Image.Image:
    """The model from the front, a little from one side and from above."""
    hits, ray = _view(tracer, np.ptp(tracer.mesh.bounds, axis=0), 1.95, 2 * side)
    normals = tracer.normals[hits.face]
    normals *= -np.sign(normals @ ray)[:, None]
    light = 0.68 + 0.36 * normals @ unit(np.array([-0.35, -0.55, 0.75]))
    colors = np.where(hits.face[:, None] >= 0, tracer.colors(hits) * light[:, None], 252)
    return Image.fromarray(np.clip(colors, 0, 255).astype(np.uint8).reshape(2 * side, 2 * side, 3)).reduce(2)


def visible_points(tracer: Tracer, count: int) -> np.ndarray:
    """(count, 6): points seen from round about, in fractions of its size from its centre, and their colours."""
    size = np.ptp(tracer.mesh.bounds, axis=0)
    seen = _seen(tracer, size, (0.5, 1.57, 2.6, 3.8, 5.6), 48)
    hits = Hits(*(field[np.linspace(0, len(field) - 1, count).astype(int)] for field in seen))
    corners = np.column_stack([1 - hits.u - hits.v, hits.u, hits.v])[..., None] * tracer.mesh.triangles[hits.face]
    return np.hstack(
        [corners.sum(axis=1) / np.maximum(size, 1e-6) - (0, 0, 0.5), tracer.colors(hits)], dtype=np.float32
    )


def _seen(tracer: Tracer, size: np.ndarray, yaws: Sequence[float], side: int) -> Hits:
    """The rays of several views that meet the model."""
    hits = Hits(*map(np.concatenate, zip(*(_view(tracer, size, yaw, side)[0] for yaw in yaws), strict=True)))
    return Hits(*(field[hits.face >= 0] for field in hits))


def _view(tracer: Tracer, size: np.ndarray, yaw: float, side: int) -> tuple[Hits, np.ndarray]:
    """Parallel rays over the whole model, and their direction. Flat things are seen from higher up."""
    axes = looking(np.zeros(3), yaw, -0.9 if size[2] < 0.25 * size[:2].min() else -0.35)[:3, :3]
    steps = np.linspace(-0.53, 0.53, side) * (size @ np.abs(axes[:, :2])).max()
    across, down = (part.reshape(-1, 1) for part in np.meshgrid(steps, steps))
    origins = size * (0, 0, 0.5) + across * axes[:, 0] + down * axes[:, 1] - np.linalg.norm(size) * axes[:, 2]
    return tracer.cast(origins, axes[:, 2]), axes[:, 2]


def _outline(tracer: Tracer, size: np.ndarray) -> Literal["ellipse", "rectangle"] | None:
    """From above or, for something that hangs flat on a wall, from the front."""
    a, b = (part.ravel() for part in np.meshgrid(*[np.linspace(-0.49, 0.49, 40)] * 2))
    if size[1] < 0.2 * size[::2].min():
        filled = ~tracer.clear(np.column_stack([a, -np.ones_like(a), b + 0.5]) * size, np.array([0, _OPEN, 0]))
    else:
        filled = ~tracer.clear(np.column_stack([a, b, np.full_like(a, 2)]) * size, np.array([0, 0, -_OPEN]))
    return (
        "ellipse" if np.mean(filled == (np.hypot(a, b) < 0.5)) > 0.95 else "rectangle" if filled.mean() > 0.94 else None
    )


def _surfaces(tracer: Tracer, size: np.ndarray) -> Iterator[Surface]:
    xs, ys = (np.linspace(-side / 2, side / 2, round(side / _CELL) + 1) for side in size[:2])
    cells = np.stack(np.meshgrid((xs[1:] + xs[:-1]) / 2, (ys[1:] + ys[:-1]) / 2, indexing="ij"), axis=-1)
    heights, headrooms = (part.reshape(-1, *cells.shape[:2]) for part in _ledges(tracer, cells.reshape(-1, 2), size[2]))
    for _ in range(16):
        free = np.sort(heights[~np.isnan(heights)])
        if not len(free):
            return
        # Upholstery is not flat, so a level is a band of heights.
        level = free[np.argmax(np.searchsorted(free, free + 0.03) - np.arange(len(free)))]
        band = (heights >= level) & (heights < level + 0.03)
        x, y = _largest_rectangle(band.any(axis=0))
        within = band[:, x, y]
        if min(xs[x.stop] - xs[x.start], ys[y.stop] - ys[y.start]) < 0.14:
            heights[band] = np.nan
            continue
        top = heights[:, x, y][within].max()
        room = (heights + headrooms)[:, x, y][within].min() - top
        yield Surface(*np.round([xs[x.start], xs[x.stop], ys[y.start], ys[y.stop], top, min(room, _OPEN)], 3).tolist())
        heights[:, x, y][within] = np.nan


def _ledges(tracer: Tracer, cells: np.ndarray, top: float) -> tuple[np.ndarray, np.ndarray]:
    """(layers, cells): the heights at which a hand could put something down, or NaN, and the room above each."""
    ceilings = np.full(len(cells), top + _OPEN)
    heights: list[np.ndarray] = []
    headrooms = []
    while ceilings.max() > 0 and len(heights) < 60:
        hits = tracer.cast(np.column_stack([cells, np.minimum(ceilings, top + 1) - 1e-4]), np.array([0, 0, -1]))
        met = hits.face >= 0
        floors = np.where(met, np.minimum(ceilings, top + 1) - 1e-4 - hits.distance, 0)
        above = np.column_stack([cells, floors + 0.08])
        reachable = (ceilings > top + 1) | tracer.clear(above, np.array([0, -_OPEN, 0]))
        level = np.where(met, np.abs(tracer.normals[hits.face, 2]) > 0.9, ceilings < top + 1)
        for corner in _CORNERS:  # A thin pole or rim may stand between the cells' centres.
            level &= tracer.clear(np.column_stack([cells, floors + 0.012]), corner)
        heights.append(np.where(reachable & level & (ceilings - floors > _HEADROOM), floors, np.nan))
        headrooms.append(ceilings - floors)
        ceilings = floors
    return np.array(heights), np.array(headrooms)


def _largest_rectangle(filled: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the largest rectangle of true cells, favouring one that is not a sliver."""
    best, found = 0.0, (slice(0, 1), slice(0, 1))
    columns = np.arange(1, filled.shape[1] + 1)
    for first in range(len(filled)):
        held = np.logical_and.accumulate(filled[first:])
        runs = columns - np.maximum.accumulate(np.where(held, 0, columns), axis=1)
        rows = np.arange(1, len(held) + 1)[:, None]
        worth = rows * runs * np.minimum(np.minimum(rows, runs), 8)
        if worth.max() > best:
            last, end = divmod(int(worth.argmax()), len(columns))
            best, found = worth.max(), (slice(first, first + last + 1), slice(end + 1 - runs[last, end], end + 1))
    return found
