"""Finding up, the floor and the walls' direction."""

from dataclasses import replace

import numpy as np

from deixis.engine.hints import METRES, UPS
from deixis.engine.scene.agreement import FrameComparer
from deixis.engine.scene.geometry import about_z, affine, parse_axis, robust_bounds, rotate_to_z, unit
from deixis.engine.scene.patches import Patches, patches
from deixis.engine.scene.scene import Scene
from deixis.engine.scene.up_direction import (
    PARALLEL,
    PERPENDICULAR,
    estimate_score_error,
    find_solid_centers,
    measure_squareness,
    score_up_candidates,
)

_PATCH = 0.2
_SAMPLE = 250_000
_MIN_PATCHES = 30
_MIN_ROOM = 1.5
_HELD = 0.35
_OUTLIER_FRACTION = 0.025
_SURVEYED = 100_000
"""Coordinates beyond this are a map's, and so in metres or feet."""
_COARSE_PATCHES = (0.3, 0.45)
_CONVENTION_BONUSES = {"z": 0.25, "y": 0.15, "-y": 0.075}
"""-y is up in a camera's own coordinates."""
_FORMAT_BONUS = 0.4
_PRIOR_WEIGHT_PER_ERROR = 3.0
"""The less the geometry shows, the more the bonuses and the cameras count."""


def in_metres(scene: Scene, units: str | None = None) -> Scene:
    """Scale by `units`, or else by the unit that the file declares, or else if it is far too large for a building."""

    def scale(metres_per_unit: float) -> Scene:
        scaled = scene if metres_per_unit == 1 else scene.moved(affine(np.eye(3) * metres_per_unit))
        return replace(scaled, declared_unit=None)

    if units:
        return scale(METRES[units])
    if size := scene.declared_unit:
        name = next((name for name, metres in METRES.items() if np.isclose(metres, size, rtol=1e-5)), f"{size:g} m")
        return scale(size) if size == 1 else scale(size).noting(f"The file declares its units as {name}.")
    if len(scene.points):
        span = np.ptp(robust_bounds(scene.points, _OUTLIER_FRACTION), axis=0)
        is_surveyed = np.abs(scene.scene_from_source[:3, 3]).max() > _SURVEYED
        units = "mm" if span.min() > 800 else "cm" if span.min() > 80 and not is_surveyed else "m"
    else:
        span = np.ptp([frame.scene_from_camera[:3, 3] for frame in scene.frames], axis=0)
        units = _choose_position_units(scene) if span.max() > 30 else "m"
    note = f"The scan is {span.max():,.0f} units across, so they were taken for {units}."
    return scene if units == "m" else scale(METRES[units]).noting(note)


def _choose_position_units(scene: Scene) -> str:
    names = ("m", "cm", "mm")
    poses = np.array([frame.scene_from_camera for frame in scene.frames])
    fits = FrameComparer(scene.frames).measure_scales(poses, np.array([METRES[name] for name in names]))
    return names[np.argmax([fit.score for fit in fits])]


def level(scene: Scene, up: np.ndarray | None = None) -> Scene:
    """The scene turned so that Z is up and its walls run along X and Y, centred, with its floor at zero."""
    sample = scene.points[:: max(1, len(scene.points) // _SAMPLE)]
    cells = patches(sample, _PATCH)
    centers, normals = cells.centers[cells.flat], cells.normals[cells.flat]
    cameras = np.array([frame.scene_from_camera[:3, :3] for frame in scene.frames])
    up = scene.up if up is None and len(cameras) else up
    is_large = np.ptp(scene.extent, axis=0).max() >= _MIN_ROOM
    is_room = is_large and len(normals) >= _MIN_PATCHES
    if up is None:
        up = unit(-cameras[:, :, 1].mean(axis=0)) if len(cameras) else np.eye(3)[2] if scene.up is None else scene.up
        up_cells, cell_size = (cells, _PATCH) if len(cameras) else _fit_dense_patches(sample, cells)
        if is_large and up_cells.flat.sum() >= _MIN_PATCHES:
            scene, estimated_up = _find_up(scene, up_cells, cell_size, cameras)
            # Coarse patches are too imprecise to refine the default.
            up = estimated_up if is_room or estimated_up @ up < PARALLEL else up
        elif is_large and not len(cameras) and (sides := np.ptp(scene.extent, axis=0)) @ up > 1.2 * sides.min():
            # There are no planes to score, and a room's shortest side is usually its height.
            scene = _add_guess_note(scene, up)
    rotation = rotate_to_z(up)
    rotation = about_z(-_wall_angle(normals @ rotation.T)) @ rotation if is_room else rotation
    bounds = robust_bounds(sample @ rotation.T)
    horizontal = np.abs(normals @ rotation[2]) > PARALLEL
    lowest = float(np.quantile(sample @ rotation[2], 0.01))
    if is_room:
        lowest = max(lowest, float(np.quantile(find_solid_centers(cells) @ rotation[2], 0.002)))
    floor = _floor(centers[horizontal] @ rotation[2], lowest)
    origin = np.append(bounds.mean(axis=0)[:2], floor)
    return replace(scene.moved(affine(rotation, -origin)), levelled=True)


def upright(scene: Scene) -> Scene:
    """A level scene with its pictures turned the right way up. A phone held upright stores them on their sides."""
    if not scene.frames:
        return scene
    right, down = np.mean([frame.scene_from_camera[2, :2] for frame in scene.frames], axis=0)
    ups = [-down, right, down, -right]
    if not (quarters := int(np.argmax(ups)) * (max(ups) > _HELD)):
        return scene
    turned = replace(scene, frames=tuple(frame.turned(quarters) for frame in scene.frames))
    return turned.noting("The pictures were turned upright.")


def _find_up(scene: Scene, cells: Patches, cell_size: float, cameras: np.ndarray) -> tuple[Scene, np.ndarray]:
    """Return the likeliest up direction, and the scene with a note if another is about as likely."""
    normals = cells.normals[cells.flat]
    candidates = [sign * axis for axis in _main_axes(normals) for sign in (1, -1)]
    scores = np.array([_held_upright(up, cameras) if len(cameras) else 0.0 for up in candidates])
    if scores.max() > _HELD:
        return scene, candidates[np.argmax(scores + [measure_squareness(up, normals) for up in candidates])]
    # There are no cameras, or they were on their sides.
    score_error = estimate_score_error(cells, cell_size)
    prior_weight = max(1.0, _PRIOR_WEIGHT_PER_ERROR * score_error)
    scores = score_up_candidates(candidates, cells, cell_size)
    scores += prior_weight * np.array([_held_sideways(up, cameras) for up in candidates])
    if scene.up is not None:
        scores += prior_weight * _FORMAT_BONUS * (np.array(candidates) @ scene.up > 0.98)
    bonuses = [bonus * (np.array(candidates) @ parse_axis(name) > 0.98) for name, bonus in _CONVENTION_BONUSES.items()]
    index = int(np.argmax(scores + prior_weight * np.sum(bonuses, axis=0)))
    up = candidates[index]
    is_guess = scores[index] - np.delete(scores, index).max() < score_error
    return _add_guess_note(scene, up) if is_guess else scene, up


def _add_guess_note(scene: Scene, up: np.ndarray) -> Scene:
    nearest_axis = max(UPS, key=lambda name: parse_axis(name) @ up)
    return scene.noting(f"The geometry does not show which way is up; {nearest_axis} was assumed. See --up.")


def _fit_dense_patches(sample: np.ndarray, cells: Patches) -> tuple[Patches, float]:
    """Return `cells` or, for a sparse cloud, the first larger ones whose flat patches hold enough of its points."""
    for cell_size in (_PATCH, *_COARSE_PATCHES):
        candidate_cells = cells if cell_size == _PATCH else patches(sample, cell_size)
        if candidate_cells.counts[candidate_cells.flat].sum() > 0.4 * len(sample):
            return candidate_cells, cell_size
    return cells, _PATCH


def _main_axes(normals: np.ndarray) -> list[np.ndarray]:
    """The few directions that most flat patches face."""
    axes: list[np.ndarray] = []
    remaining = normals
    while len(axes) < 5 and len(remaining) > 0.03 * len(normals):
        trials = remaining[:: max(1, len(remaining) // 300)]
        axis = trials[np.argmax((np.abs(trials @ remaining.T) > PARALLEL).sum(axis=1))]
        for _ in range(4):  # Settle where the patches facing it are most parallel and those beside it most square.
            alignment = np.abs(normals @ axis)
            facing, beside = normals[alignment > PARALLEL], normals[alignment < PERPENDICULAR]
            axis = np.linalg.eigh(facing.T @ facing - 0.5 * beside.T @ beside)[1][:, 2]
        axes.append(axis)
        remaining = remaining[np.abs(remaining @ axis) < np.cos(np.radians(25))]
    return axes


def _held_upright(up: np.ndarray, cameras: np.ndarray) -> float:
    """People tilt a camera up and down freely, but keep its top upwards and its sides level."""
    return float(np.mean(-cameras[:, :, 1] @ up) - np.sqrt(np.mean((cameras[:, :, 0] @ up) ** 2)))


def _held_sideways(up: np.ndarray, cameras: np.ndarray) -> float:
    return max(_held_upright(up, cameras @ about_z(turn)) for turn in (-np.pi / 2, np.pi / 2)) if len(cameras) else 0.0


def _wall_angle(normals: np.ndarray) -> float:
    """The direction, within 45 degrees of X, that upright patches face or run along."""
    walls = normals[np.abs(normals[:, 2]) < PERPENDICULAR]
    folded = np.exp(4j * np.arctan2(walls[:, 1], walls[:, 0]))
    mean = folded.sum()
    return float(np.angle(folded[np.abs(np.angle(folded * np.conj(mean))) < 0.8].sum())) / 4


def _floor(level_heights: np.ndarray, lowest: float) -> float:
    """The height of the largest level surface near the bottom, or else of the bottom itself."""
    near = np.sort(level_heights[np.abs(level_heights - lowest) < 0.3])
    if len(near) < 5:
        return lowest
    densest = near[np.argmax(np.searchsorted(near, near + 0.04) - np.searchsorted(near, near - 0.04))]
    return float(np.median(near[np.abs(near - densest) < 0.06]))
