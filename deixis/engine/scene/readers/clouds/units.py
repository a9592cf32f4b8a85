"""The units that a cloud's file declares, and coordinates that are degrees."""

import re
from typing import NamedTuple

import numpy as np

from deixis.engine.hints import METRES
from deixis.engine.scene.geometry import robust_bounds

US_SURVEY_FOOT = 1200 / 3937
_UNIT_PATTERNS = {
    r"mm|millimet(er|re)s?": METRES["mm"],
    r"cm|centimet(er|re)s?": METRES["cm"],
    r"m|met(er|re)s?": METRES["m"],
    r"us[ _-]?(survey[ _-]?)?(ft|foot|feet)|(ft|foot)[ _-]?us": US_SURVEY_FOOT,
    r"i?ft|foot|feet": METRES["ft"],
    r"in|inch(es)?": METRES["in"],
}
_UNIT_COMMENT = re.compile(
    r"(?im)^(?:comment|obj_info|#|//)[ \t]*(?:(?:file|length|linear)[ _])?units?\b[ \t:=]*"
    r"(?:(?:are|in) +(?=\w))*([\w -]{1,30})"
)
_SEMI_MAJOR_AXIS = 6_378_137.0
_ECCENTRICITY_SQUARED = 0.00669438
"""Those two are WGS 84's."""
_MIN_HEIGHT_PER_DEGREE = 1000
"""A cloud whose height is this many times its width is in degrees: it would otherwise be a vertical line."""


class Units(NamedTuple):
    """Metres per unit, where the file declares it."""

    horizontal: float | None = None
    vertical: float | None = None


def parse_unit(name: str) -> float | None:
    return next((size for pattern, size in _UNIT_PATTERNS.items() if re.fullmatch(pattern, name.strip().lower())), None)


def parse_unit_comment(header: str) -> Units:
    """Find a comment such as `comment units mm` or `# Units: feet`."""
    return Units(next(filter(None, map(parse_unit, _UNIT_COMMENT.findall(header))), None))


def unify_units(points: np.ndarray, units: Units) -> tuple[np.ndarray, float | None, list[str]]:
    """Return `points` with one unit of length on all axes, its size in metres if that is known, and notes."""
    notes = []
    if projection := _project_degrees(points):
        points, note = projection
        units = units._replace(horizontal=1.0, vertical=units.vertical or 1.0)
        notes.append(note)
    horizontal = units.horizontal or units.vertical
    if horizontal and units.vertical and not np.isclose(units.vertical, horizontal, rtol=1e-5):
        points = points * (1, 1, units.vertical / horizontal)
        notes.append(f"The file's z is in units of {units.vertical:g} m. Results give it in the units of x and y.")
    return points, horizontal, notes


def _project_degrees(points: np.ndarray) -> tuple[np.ndarray, str] | None:
    bounds = robust_bounds(points)
    *degree_spans, height = np.ptp(bounds, axis=0)
    largest_x, largest_y, _ = np.abs(bounds).max(axis=0)
    is_geographic = max(largest_x, largest_y) <= 360 and min(largest_x, largest_y) <= 90
    if not (is_geographic and 0 < min(degree_spans) <= max(degree_spans) < min(0.2, height / _MIN_HEIGHT_PER_DEGREE)):
        return None
    is_swapped = largest_y > 90
    degrees = points[:, [1, 0] if is_swapped else [0, 1]].astype(float)
    latitude = np.radians(bounds[:, 0 if is_swapped else 1].mean())
    curvature = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    radii = (
        _SEMI_MAJOR_AXIS / np.sqrt(curvature) * np.array([np.cos(latitude), (1 - _ECCENTRICITY_SQUARED) / curvature])
    )
    metres = np.radians(degrees - degrees.min(axis=0)) * radii
    note = (
        f"x and y are {'latitude and longitude' if is_swapped else 'longitude and latitude'}, in degrees. "
        "Results are in metres east and north of the smallest longitude and latitude."
    )
    return np.column_stack([metres, points[:, 2]]), note
