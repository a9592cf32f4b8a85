"""From a file's columns to a scene: what every cloud's reader shares."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from deixis.engine.errors import ScanError
from deixis.engine.scene.geometry import affine, robust_bounds
from deixis.engine.scene.readers.clouds.units import Units, unify_units
from deixis.engine.scene.scene import MAX_POINTS, Scene

Cloud = tuple[np.ndarray, np.ndarray | None]
"""Points and their colours."""

MAX_BYTES = {"a mesh": 2 * 2**30, "a table of points": 16 * 2**30}
_COLOR_NAMES = [
    tuple(map(template.format, channels))
    for channels in (("red", "green", "blue"), "rgb")
    for template in ("{}", "diffuse_{}", "scalar_{}", "color_{}", "colour_{}", "{}f")
]
"""CloudCompare writes `scalar_Red`, and `Rf` for a fraction."""
_FARTHEST = 1e12
"""Beyond any place on Earth, in millimetres. Some programs write the largest float to mean "no point"."""
_SAMPLE = 20_000
_PLACEHOLDER_SAMPLE = 4000
_MIN_VALID_POINTS = 50
"""Fewer do not show where the scan is, and so whether a position is far from it."""
_MIN_PLACEHOLDER_REPEATS = 32
"""More than the faces that meet at a vertex."""
_GREY_WEIGHTS = np.array([[1 / 3] * 3, [0.299, 0.587, 0.114], [0.2126, 0.7152, 0.0722]])
"""The mean, and the luma of BT.601 and BT.709."""
_UNDECLARED = Units()


def check_count(path: Path, count: int, least_bytes: float) -> None:
    """Refuse, before anything is allocated, a file that is too large or cannot hold the points that it claims."""
    if count <= 0:
        raise ScanError(f"{path} holds no points.")
    if least_bytes > path.stat().st_size:
        raise ValueError(f"its header claims {count:,} points")
    if count > MAX_POINTS:
        raise ScanError(f"{path} has {count:,} points; the limit is {MAX_POINTS:,}.")


def check_size(path: Path, kind: str) -> None:
    if path.stat().st_size > MAX_BYTES[kind]:
        raise ScanError(f"{path} is larger than {MAX_BYTES[kind] // 2**30} GB, the limit for {kind}.")


def finite(points: np.ndarray) -> np.ndarray:
    return (np.abs(points) < _FARTHEST).all(axis=1)


def cloud_scene(
    path: Path,
    points: np.ndarray,
    colors: np.ndarray | None,
    instances: np.ndarray | None = None,
    *,
    units: Units = _UNDECLARED,
    notes: Sequence[str] = (),
) -> Scene:
    """Return the valid points as a scene, moved to where single precision is enough."""
    if not len(points):
        raise ScanError(f"{path} holds no points.")
    keep_mask = finite(points)
    if not keep_mask.any():
        raise ScanError(f"{path} holds no points with finite coordinates.")
    notes = list(notes)
    if dropped_count := len(points) - int(keep_mask.sum()):
        notes.append(f"Points dropped for coordinates that are not numbers: {dropped_count:,}.")
    for position, placeholder_mask in _find_placeholders(points, keep_mask):
        keep_mask &= ~placeholder_mask
        value = ", ".join([f"{position[0]:g}"] * 3) if np.ptp(position) == 0 else "one distant position"
        notes.append(f"Points dropped as missing returns, written as {value}: {placeholder_mask.sum():,}.")
    if not keep_mask.all():
        points = points[keep_mask]
        colors, instances = (None if array is None else array[keep_mask] for array in (colors, instances))
    points, declared_unit, unit_notes = unify_units(points, units)
    origin = np.rint(robust_bounds(points).mean(axis=0)).astype(float)
    return Scene(
        path.stem,
        np.subtract(points, origin, out=np.empty(points.shape, np.float32), casting="same_kind"),
        colors,
        instances=instances,
        scene_from_source=affine(translation=-origin),
        notes=(*notes, *unit_notes),
        declared_unit=declared_unit,
    )


def _find_placeholders(points: np.ndarray, finite_mask: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each position that stands for a missing return, with the mask of its points.

    That is the origin or the most frequent position, such as -9999, if it is far from all other points; and the origin
    wherever it is, if it is repeated more than a real vertex would be.
    """
    step = len(points) // _PLACEHOLDER_SAMPLE + 1
    sample = points[::step][finite_mask[::step]]
    sample = sample[sample.any(axis=1)]
    positions, counts = np.unique(sample, axis=0, return_counts=True)
    if len(positions) < _MIN_VALID_POINTS:
        return []
    modes = [counts.argmax()] if counts.max() > 1 else []
    low, high = robust_bounds(np.delete(positions, modes, axis=0))
    placeholders = []
    for position in (np.zeros(3), *positions[modes]):
        is_far = np.maximum(low - position, position - high).max() > (high - low).max()
        mask = points[:, 0] == position[0]
        mask[mask] = (points[mask] == position).all(axis=1)
        if mask.any() and (is_far or (not position.any() and mask.sum() >= _MIN_PLACEHOLDER_REPEATS)):
            placeholders.append((position, mask))
    return placeholders


def as_bytes(values: np.ndarray) -> np.ndarray:
    """Colours from fractions, bytes or 16 bits."""
    if values.dtype == np.uint8:
        return values
    fractions, values = values.dtype.kind == "f", np.nan_to_num(values.astype(np.float32), posinf=0)
    white = 1 if fractions and values.max() <= 1.5 else 255 if values.max() <= 255 else 65535
    return np.rint(np.clip(values * (255 / white), 0, 255)).astype(np.uint8)


def colors_in(columns: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """From columns with lower-case names."""
    if (packed := columns.get("rgb", columns.get("rgba"))) is not None and packed.ndim == 1:
        with np.errstate(invalid="ignore"):
            # A float holds the three bytes in its bits, unless it was written out as the whole number that they make.
            spelt = packed.dtype.kind != "f" or (packed.max() >= 1 and (packed == packed.round()).all())
            words = packed.astype(np.int64) if spelt else packed.astype(np.float32).view(np.uint32)
        return np.column_stack([(words >> shift).astype(np.uint8) for shift in (16, 8, 0)])
    names = next((names for names in _COLOR_NAMES if set(names) <= columns.keys()), None)
    return None if names is None else as_bytes(np.column_stack([columns[name] for name in names]))


def by_name(columns: Mapping[str, np.ndarray]) -> Cloud:
    columns = {name.lower(): column for name, column in columns.items()}
    if not {"x", "y", "z"} <= columns.keys():
        raise ValueError("it has no x, y and z")
    return np.column_stack([columns[axis] for axis in "xyz"]), colors_in(columns)


def parse_unnamed_columns(
    table: np.ndarray, color_column: int | None = None, first_unnamed_column: int = 0
) -> tuple[Cloud, list[str]]:
    """Read an optional row number, x, y and z, then colours, normals and more in any order, with a note on any guess.

    `color_column` is where the file's format has red. It is used if its three columns can be a colour.
    No column before `first_unnamed_column` is taken for a colour.
    """
    has_row_numbers = bool(
        table.shape[1] > 3 and len(table) > 3 and table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all()
    )
    table = table[:, int(has_row_numbers) :]
    sample = table[:: len(table) // _SAMPLE + 1]
    sample = sample[finite(sample[:, :3])].astype(float)
    free, triples = set(range(3, table.shape[1])), range(3, table.shape[1] - 2) if len(sample) else ()
    for at in triples:
        own = np.nan_to_num(sample[:, at : at + 3])
        lengths = np.linalg.norm(own, axis=1)
        if own.min() < 0 and ((np.abs(lengths - 1) < 0.02) | (lengths == 0)).all():
            free -= {at, at + 1, at + 2}
    scores = {at: _like_colours(sample[:, at : at + 3]) for at in triples if {at, at + 1, at + 2} <= free}
    candidates = [
        start for start, score in scores.items() if score > -np.inf and start + has_row_numbers >= first_unnamed_column
    ]
    if color_column in candidates:
        candidates = [color_column]
    if not candidates:
        return (table[:, :3], None), []
    start = max(candidates, key=lambda start: (_has_grey_neighbor(sample, start), scores[start]))
    first_number = start + 1 + has_row_numbers
    note = f"The columns have no names, so {first_number} to {first_number + 2} were taken for red, green and blue."
    return (table[:, :3], as_bytes(table[:, start : start + 3])), [note] * (len(candidates) > 1)


def _has_grey_neighbor(sample: np.ndarray, start: int) -> bool:
    """Return whether a column beside the three from `start` is their weighted mean, as a computed intensity is."""
    colors = sample[:, start : start + 3]
    neighbors = [sample[:, index] for index in (start - 1, start + 3) if 3 <= index < sample.shape[1]]
    tolerance = colors.max() / 100
    return any(
        np.abs(colors @ weights - column).max() <= tolerance for column in neighbors for weights in _GREY_WEIGHTS
    )


def _like_colours(own: np.ndarray) -> float:
    """Red, green and blue rise and fall together, as an intensity, an alpha or a label does not."""
    if not (0 <= own.min() <= own.max() <= (65535 if (own == own.round()).all() else 1)):
        return -np.inf
    varied = own - own.mean(axis=0)
    return -float(
        np.ptp(varied, axis=1).mean() / (np.abs(varied).mean() + 1e-9)
        + 1e-3 * np.ptp(own.mean(axis=0)) / (own.max() + 1e-9)
    )
