"""Telling up from a building's geometry alone."""

from collections.abc import Sequence

import numpy as np

from deixis.engine.scene.patches import Patches

PARALLEL = np.cos(np.radians(10))
PERPENDICULAR = np.sin(np.radians(10))

_PLANE_THICKNESS = 0.15
_FURNITURE_HEIGHT = 1.1
_MIN_STOREY_HEIGHT = 2.0
_MAX_SLAB_THICKNESS = 0.6
_MAX_LEVELS = 200
_MIN_STRUCTURE_SPAN = 2.2
"""A plane with the area of a square of this side is a wall, a floor or a ceiling."""


def measure_squareness(up: np.ndarray, normals: np.ndarray) -> float:
    """Return the fraction of patches that are horizontal or vertical."""
    alignment = np.abs(normals @ up)
    return float(np.mean((alignment > PARALLEL) | (alignment < PERPENDICULAR)))


def find_solid_centers(cells: Patches) -> np.ndarray:
    """Return the centres of the cells on surfaces. Floaters leave cells with few points."""
    return cells.centers[cells.counts >= 0.15 * np.median(cells.counts[cells.flat])]


def score_up_candidates(candidates: Sequence[np.ndarray], cells: Patches, cell_size: float) -> np.ndarray:
    """Score each unit vector by how much, with it as up, the cloud is storeys with furniture on their floors."""
    positions = find_solid_centers(cells)
    centers = cells.centers[cells.flat]
    normals = cells.normals[cells.flat]
    is_structure = np.zeros(len(positions), bool)
    for up in candidates:
        levels, areas = _find_levels(centers[np.abs(normals @ up) > PARALLEL] @ up, cell_size)
        for level in levels[(areas > _MIN_STRUCTURE_SPAN**2) & (areas > 0.25 * areas.max(initial=0))]:
            is_structure |= np.abs(positions @ up - level) < _PLANE_THICKNESS

    scores = []
    for up in candidates:
        low, high = np.quantile(positions @ up, [0.01, 0.99])
        patch_heights = centers[np.abs(normals @ up) > PARALLEL] @ up
        floors = _find_floors(patch_heights, low, high, cell_size)
        storey_height = np.diff([*floors, high]).max()
        elevations = _measure_elevations(patch_heights, floors)
        floor_fraction = np.sum(elevations < _PLANE_THICKNESS) / len(normals)
        max_top_height = min(_FURNITURE_HEIGHT, high - low - 0.2)
        top_fraction = np.sum((elevations > 0.3) & (elevations < max_top_height)) / len(normals)
        content_elevations = _measure_elevations(positions[~is_structure] @ up, floors)
        standing_fraction = np.sum(content_elevations < _FURNITURE_HEIGHT) / (len(content_elevations) + 10)
        # The weights are rounded from a softmax regression on generated buildings and crops of real scans.
        scores.append(
            1.5 * np.sqrt(floor_fraction)
            + 1.1 * np.sqrt(top_fraction)
            + 1.7 * standing_fraction
            + 0.3 * (len(floors) > 1 and storey_height < 4.5)
            - 0.35 * np.clip((storey_height - 3.5) / 3, 0, 1)
            + 0.35 * measure_squareness(up, normals)
        )
    return np.array(scores)


def estimate_score_error(cells: Patches, cell_size: float) -> float:
    """Return by how much a wrong candidate may outscore the right one.

    It grows as the scanned area shrinks: in a single view, a wall behind a chair looks like a floor under it.
    The constants are fitted to single views, crops and whole rooms of real scans.
    """
    area = len(find_solid_centers(cells)) * cell_size**2
    return 0.1 + 15 / area


def _find_levels(heights: np.ndarray, cell_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the heights at which the horizontal area is a local maximum, in ascending order, and those areas."""
    heights = np.sort(heights)
    radius = _PLANE_THICKNESS / 2
    counts = np.searchsorted(heights, heights + radius) - np.searchsorted(heights, heights - radius)
    remaining_counts = counts.copy()
    indices: list[int] = []
    while remaining_counts.any() and len(indices) < _MAX_LEVELS:
        indices.append(int(remaining_counts.argmax()))
        remaining_counts[np.abs(heights - heights[indices[-1]]) < _PLANE_THICKNESS] = 0
    indices.sort()
    return heights[indices], counts[indices] * cell_size**2


def _find_floors(patch_heights: np.ndarray, low: float, high: float, cell_size: float) -> list[float]:
    """Return the height of each storey's floor: `low`, then the top of each large slab that has a storey on it."""
    levels, areas = _find_levels(patch_heights, cell_size)
    floors = [low]
    for level in levels[(areas > 0.4 * areas.max(initial=0)) & (levels < high - _MIN_STOREY_HEIGHT)]:
        if level - floors[-1] > _MIN_STOREY_HEIGHT:
            floors.append(level)
        elif len(floors) > 1 and level - floors[-1] < _MAX_SLAB_THICKNESS:
            floors[-1] = level
    return floors


def _measure_elevations(heights: np.ndarray, floors: list[float]) -> np.ndarray:
    """Return each height above the floor of its storey."""
    storeys = np.searchsorted(floors[1:], heights + _PLANE_THICKNESS / 2)
    return heights - np.array(floors)[storeys]
