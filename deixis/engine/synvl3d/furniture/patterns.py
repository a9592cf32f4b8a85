"""Textures made from noise: floors, pictures and the like. Each is (side, side, 3) uint8."""

import numpy as np
from PIL import Image, ImageDraw

from deixis.engine.scene.color_names import Color

SIDE = 256
FLOOR_REPEAT = 2.4
"""The metres that a floor's texture spans."""

_X, _Y = np.meshgrid(*[(np.arange(SIDE) + 0.5) / SIDE] * 2)


def noise(rng: np.random.Generator, rows: int, columns: int, size: tuple[int, int] = (SIDE, SIDE)) -> np.ndarray:
    """Smooth values of about unit spread, with that many bumps down and across. `size` is width and height."""
    coarse = Image.fromarray(rng.standard_normal((rows, columns), np.float32))
    return np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))


def planks(rng: np.random.Generator, color: Color) -> np.ndarray:
    row = (_Y * 16).astype(int)
    along = (_X + rng.random(16)[row]) % 1 * 2
    tone = rng.normal(1, 0.055, (16, 2))[row, along.astype(int)] + 0.025 * noise(rng, 160, 6)
    return _toned(color, tone * np.where((_Y * 16 % 1 < 0.06) | (along % 1 < 0.008), 0.86, 1))


def tiles(rng: np.random.Generator, color: Color) -> np.ndarray:
    count = int(rng.choice([4, 8]))
    tone = rng.normal(1, 0.02, (count, count))[(_Y * count).astype(int), (_X * count).astype(int)]
    joint = np.minimum(_X * count % 1, _Y * count % 1) < count / SIDE
    return _toned(color, (tone + 0.012 * noise(rng, 24, 24)) * np.where(joint, 0.8, 1))


def cloth(rng: np.random.Generator, color: Color) -> np.ndarray:
    return _toned(color, 1 + 0.025 * noise(rng, 110, 110) + 0.012 * noise(rng, 12, 12))


def weave(rng: np.random.Generator, color: Color) -> np.ndarray:
    """A rug: borders, stripes or diamonds."""
    rim = np.minimum(np.minimum(_X, 1 - _X), np.minimum(_Y, 1 - _Y))
    diamonds = np.abs(_X * 5 % 1 - 0.5) + np.abs(_Y * 4 % 1 - 0.5)
    motif = ((rim > 0.05) & (rim < 0.1), _X * 11 % 1 < 0.3, np.abs(diamonds - 0.5) < 0.06)[rng.integers(3)]
    return _toned(color, np.where(motif, 1.3, 1) + 0.03 * noise(rng, 110, 110))


def landscape(rng: np.random.Generator) -> np.ndarray:
    """Ridges under a sky, by day or at sunset."""
    sky, haze, land = np.array(
        [
            [(95, 150, 215), (215, 230, 240), (45, 95, 55)],
            [(70, 70, 135), (250, 175, 105), (50, 35, 60)],
            [(150, 190, 215), (240, 230, 205), (175, 115, 55)],
            [(175, 195, 215), (235, 238, 242), (30, 70, 110)],
        ][rng.integers(4)]
    )
    picture = sky + (haze - sky) * np.minimum(_Y / 0.5, 1)[..., None]
    picture[np.hypot(_X - rng.uniform(0.2, 0.8), _Y - 0.27) < 0.06] = (255, 245, 215)
    for near in np.linspace(0.3, 1, 4):
        ridge = 0.25 + 0.55 * near + 0.05 * noise(rng, 1, 6) + 0.008 * noise(rng, 1, 40)
        picture[ridge < _Y] = haze + (land - haze) * near
    return picture.astype(np.uint8)


def shapes(rng: np.random.Generator) -> np.ndarray:
    """An abstract print."""
    picture = Image.new("RGB", (SIDE, SIDE), (238, 232, 220))
    pen, inks = ImageDraw.Draw(picture), rng.integers(25, 235, (3, 3))
    for at in range(8):
        corner = rng.uniform(0.05, 0.6, 2) * SIDE
        draw = (pen.ellipse, pen.rectangle)[rng.integers(2)]
        draw([*corner, *(corner + rng.uniform(0.15, 0.35, 2) * SIDE)], tuple(inks[at % 3].tolist()))
    return np.asarray(picture)


def scribbles(rng: np.random.Generator) -> np.ndarray:
    """A whiteboard in use."""
    picture = Image.new("RGB", (SIDE, SIDE), (244, 246, 247))
    for line in range(rng.integers(3, 8)):
        x = np.arange(20, rng.integers(70, 230), 2)
        y = 30 + 27 * line + rng.uniform(-5, 5, len(x))
        ink = ((40, 70, 170), (40, 40, 45), (190, 45, 45))[rng.integers(3)]
        ImageDraw.Draw(picture).line(np.column_stack([x, y]).ravel().tolist(), ink)
    return np.asarray(picture)


def notices(rng: np.random.Generator) -> np.ndarray:
    """Papers pinned to cork."""
    picture = Image.fromarray(cloth(rng, (176, 130, 84)))
    for _ in range(6):
        corner, paper = rng.uniform(10, 180, 2), ((245, 245, 240), (245, 230, 130), (190, 220, 240))[rng.integers(3)]
        ImageDraw.Draw(picture).rectangle([*corner, *(corner + rng.uniform(25, 62, 2))], paper, (150, 150, 150))
    return np.asarray(picture)


def _toned(color: Color, tone: np.ndarray) -> np.ndarray:
    return np.clip(tone[..., None] * color, 0, 255).astype(np.uint8)
