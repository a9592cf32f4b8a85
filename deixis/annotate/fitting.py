"""Boxes and masks from a cloud's points. All is in the scene's coordinates, with the floor at zero."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deixis.engine.scene import Box
from deixis.engine.scene.box import MASK_VOXEL, owners
from deixis.engine.scene.geometry import about_z, distinct, pack, thin, unpack

_POINTS = 3_000_000
"""They are in random order, so these are an even sample."""
_REACH, _VOXEL, _FLOOR = 2.8, 0.03, 0.045
_TOUCHING = np.ones((3, 3, 3), bool)


def fitted(cloud: np.ndarray, seed: np.ndarray, others: Sequence[Box] = ()) -> Box:
    """The thing that a point is on: what joins it, but not by the floor, a wall, its support or another object."""
    points = cloud[:_POINTS]
    points = points[
        (np.abs(points[:, :2] - seed[:2].astype(points.dtype)) < _REACH).all(axis=1) & (points[:, 2] < seed[2] + _REACH)
    ]
    turn = _along_walls(points)
    local, start = points @ turn.astype(points.dtype), seed @ turn
    keep = (local[:, 2] > _FLOOR) | (start[2] <= _FLOOR)
    keep &= ~_on_walls(local, start)
    for other in others:
        if not other.contains(seed, 0.01) and other.distance(seed) < _REACH:
            keep[keep] = ~other.contains(points[keep], 0.005)
    own = _unstacked(_joined(local[keep], start), start)
    box = Box.around(own @ turn.T, tail=0.002) if len(own) >= 4 else Box(seed.astype(float), np.full(3, 0.1))
    bottom, top = box.center[2] - box.size[2] / 2, box.center[2] + box.size[2] / 2
    bottom = 0 if bottom < 2.5 * _FLOOR else bottom
    center, size = np.append(box.center[:2], (top + bottom) / 2), np.append(box.size[:2], max(top - bottom, 0.02))
    return replace(box, center=center, size=size)


def members(cloud: np.ndarray, box: Box) -> np.ndarray:
    """Which points are the object's: its mask's, or else those in its box."""
    inside = box.contains(cloud, 0.01 if box.mask is None else 2 * MASK_VOXEL + _overhang(box))
    if box.mask is not None and inside.any():
        inside[inside] = owners(cloud[inside], [box]) == 0
    return inside


def shrunk(cloud: np.ndarray, box: Box) -> Box:
    """The smallest box that is turned as it is and holds its points, but for the floor's."""
    points = cloud[:_POINTS][members(cloud[:_POINTS], box)]
    standing = points[:, 2].min(initial=1) <= _FLOOR < points[:, 2].max(initial=0)
    points = points[points[:, 2] > _FLOOR] if standing else points
    if not len(points):
        return box
    if standing and points[:, 2].min() < 2.5 * _FLOOR:
        points = np.vstack([points, points[:1] * (1, 1, 0)])
    return box.refitted(points, 0.02)


def lassoed(cloud: np.ndarray, box: Box, caught: np.ndarray, *, add: bool) -> Box:
    """With some points put into its mask or taken out, and its box round the result. It cannot lose them all."""
    own = members(cloud, box) | caught if add else members(cloud, box) & ~caught
    if not own.any():
        return box
    return replace(box.refitted(cloud[own], 0.02), mask=thin(cloud[own], MASK_VOXEL))


def _overhang(box: Box) -> float:
    return 0.0 if box.mask is None else float(box.distance(box.mask).max(initial=0))


def _along_walls(points: np.ndarray) -> np.ndarray:
    """The turn about Z at which the most points line up."""
    sample, angles = points[points[:, 2] > 0.3][:8000, :2], np.radians(np.arange(-45, 45, 1.0))
    lined = [
        sum(
            (np.unique(np.rint(side / _VOXEL), return_counts=True)[1] ** 2).sum()
            for side in (sample @ about_z(angle)[:2, :2]).T
        )
        for angle in angles
    ]
    return about_z(angles[np.argmax(lined)])


def _on_walls(local: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A wall is an upright plane that is long and reaches the top of the scan. The ceiling goes with them."""
    top = np.quantile(local[:, 2], 0.995) if len(local) else 0
    found = np.zeros(len(local), bool)
    if top < 1.5:
        return found
    upper = local[(local[:, 2] > top - 0.6) & (local[:, 2] < top - 0.05)]
    for axis in (0, 1):
        plane, along, height = unpack(distinct(pack(np.rint(upper[:, [axis, 1 - axis, 2]] / (0.01, 0.1, 0.1))))).T
        planes, areas = np.unique(plane, return_counts=True)
        for one in planes[areas >= 30]:
            own = plane == one
            if (height[own] * 0.1 > top - 0.17).sum() >= 5:
                near = np.flatnonzero(np.abs(local[:, axis] - one * 0.01) < 0.016)
                found[near[np.isin(np.rint(local[near, 1 - axis] / 0.1), along[own, None] + np.arange(-2, 3))]] = True
    return found | ((local[:, 2] > top - 0.04) & (start[2] < top - 0.04) & (top > 2.2))


def _labelled(points: np.ndarray) -> np.ndarray:
    """A number for each point, shared by those that touch."""
    from scipy import ndimage  # It would delay the window's start.

    cells = ((points - points.min(axis=0)) / _VOXEL).astype(int)
    grid = np.zeros(cells.max(axis=0) + 1, bool)
    grid[*cells.T] = True
    return ndimage.label(grid, _TOUCHING)[0][*cells.T]


def _joined(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    apart = np.square(points - start).sum(axis=1)
    if not len(points) or apart.min() > 0.1**2:
        return points[:0]
    labels = _labelled(points)
    return points[labels == labels[apart.argmin()]]


def _unstacked(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Parts what stands on a level surface from what bears it. A back or a headboard, which spans one, stays."""
    from scipy import ndimage

    if len(points) < 50:
        return points
    cells = unpack(distinct(pack(np.rint(points / (0.05, 0.05, 0.015)))))
    heights, areas = np.unique(cells[:, 2], return_counts=True)
    level = heights[areas > np.maximum(2.2 * ndimage.median_filter(areas, 9), 30)]
    for height in np.sort(level)[::-1] * 0.015:
        surface, over = points[np.abs(points[:, 2] - height) < 0.012], points[:, 2] > height + 0.025
        if not over.any() or not len(surface):
            continue
        labels, extent, dropped = _labelled(points[over]), np.ptp(surface[:, :2], axis=0), []
        nearest = np.square(points[over] - start).sum(axis=1)
        for label in np.unique(labels):
            part = points[over][labels == label]
            if (np.ptp(part[:, :2], axis=0) < 0.72 * extent).all() or part[:, 2].min() > height + 0.08:
                if nearest[labels == label].min() < 0.02**2:
                    return np.vstack([part, [*part[0, :2], height]])
                dropped.append(label)
        over[over] = np.isin(labels, dropped)
        points = points[~over]
    return points
