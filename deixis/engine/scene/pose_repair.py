"""Correcting poses that contradict the depth images: their convention, their scale, or a few wrong ones."""

from dataclasses import replace
from itertools import compress

import numpy as np

from deixis.engine.hints import METRES, Hints
from deixis.engine.scene.agreement import Fit, FrameComparer
from deixis.engine.scene.fusion import skip_frames
from deixis.engine.scene.geometry import OPENCV_FROM_OPENGL, affine, transform
from deixis.engine.scene.scene import Scene

_MIN_MATCHES = 150
_MAX_GOOD_CONFLICT_FRACTION = 0.15
_MIN_BAD_CONFLICT_FRACTION = 0.3
_MIN_SCALE_ERROR = 1.1
_MIN_SCALE_GAIN = 1.15
_MIN_CONVENTION_GAIN = 1.5
_TYPICAL_DEPTH = 2.0
"""Metres."""
_COMMON_DEPTH_SCALES = (100, 256, 500, 512, 1000, 2000, 4000, 5000, 6553.5, 10_000)
_MAX_SUSPECTS = 24
_MIN_OVERLAP = 25
"""Points."""
_MISFIT = "The frames do not fit together"
_UNCORRECTED_NOTE = f"{_MISFIT}. Check the poses, the depth scale and the intrinsics."


def repair_poses(scene: Scene, hints: Hints) -> Scene:
    """Return the scene with frames that fit together, with a note on each correction, or a note that they do not."""
    comparer = FrameComparer(scene.frames)
    if not comparer.pairs:
        return scene
    fit = comparer.measure_fit(_get_poses(scene))
    # Only one correction is applied. A wrong convention can make a wrong scale fit a little better, and vice versa.
    corrections = [*_try_conventions(scene, comparer, fit), *_try_scales(scene, comparer, fit, hints)]
    if corrections:
        fit, scene = max(corrections, key=lambda correction: correction[0].score)
    if fit.conflict_fraction > _MIN_BAD_CONFLICT_FRACTION and fit.conflicts > _MIN_MATCHES:
        return scene.noting(_UNCORRECTED_NOTE)
    return _skip_misplaced_frames(scene, FrameComparer(scene.frames) if corrections else comparer)


def _get_poses(scene: Scene) -> np.ndarray:
    return np.array([frame.scene_from_camera for frame in scene.frames])


def _is_improvement(fit: Fit, original_fit: Fit, min_gain: float) -> bool:
    return (
        fit.matches > _MIN_MATCHES
        and fit.conflict_fraction < min(_MAX_GOOD_CONFLICT_FRACTION, original_fit.conflict_fraction + 0.01)
        and fit.score > min_gain * original_fit.score
    )


def _try_conventions(scene: Scene, comparer: FrameComparer, original_fit: Fit) -> list[tuple[Fit, Scene]]:
    if original_fit.conflict_fraction < 0.02 and original_fit.matches > 10 * _MIN_MATCHES:
        return []
    poses = _get_poses(scene)
    inverses = poses.copy()  # Until it is levelled, the scene's axes are the source's.
    inverses[:, :3, :3] = poses[:, :3, :3].mT
    source_positions = transform(scene.source_from_scene, poses[:, :3, 3])
    inverses[:, :3, 3] = transform(scene.scene_from_source, -np.vecmat(source_positions, poses[:, :3, :3]))
    alternatives = {
        "world-to-camera": inverses,
        "having the camera's y and z reversed, as in OpenGL": poses * OPENCV_FROM_OPENGL,
        "world-to-camera, with the camera's y and z reversed, as in OpenGL": inverses * OPENCV_FROM_OPENGL,
    }
    corrections = []
    for convention, new_poses in alternatives.items():
        if _is_improvement(fit := comparer.measure_fit(new_poses), original_fit, _MIN_CONVENTION_GAIN):
            frames = (
                replace(frame, scene_from_camera=pose) for frame, pose in zip(scene.frames, new_poses, strict=True)
            )
            corrected = replace(scene, frames=tuple(frames))
            if not (scene.levelled or len(scene.points)):
                corrected = corrected.moved(affine(translation=-new_poses[0, :3, 3]))
            corrections.append((fit, corrected.noting(f"{_MISFIT} as given, so poses were read as {convention}.")))
    return corrections


def _try_scales(scene: Scene, comparer: FrameComparer, original_fit: Fit, hints: Hints) -> list[tuple[Fit, Scene]]:
    poses = _get_poses(scene)
    positions = poses[np.array(comparer.pairs), :3, 3]
    if not (baseline := np.median(np.linalg.norm(positions[:, 0] - positions[:, 1], axis=1))):
        return []
    scales = np.geomspace(0.01, 4, 60) * comparer.median_depth / baseline
    index = int(np.argmax([fit.score for fit in comparer.measure_scales(poses, scales)]))
    if index < 2 or (1 / _MIN_SCALE_ERROR < scales[index] < _MIN_SCALE_ERROR):  # The first: the cameras only turned.
        return []
    scales = scales[index] * np.geomspace(0.9, 1 / 0.9, 41)
    fit, scale = max(zip(comparer.measure_scales(poses, scales), scales, strict=True), key=lambda pair: pair[0].score)
    if max(scale, 1 / scale) < _MIN_SCALE_ERROR or not _is_improvement(fit, original_fit, _MIN_SCALE_GAIN):
        return []
    return [(fit, _apply_scale(scene, float(scale), comparer.median_depth, hints))]


def _apply_scale(scene: Scene, scale: float, median_depth: float, hints: Hints) -> Scene:
    """Multiply the positions by `scale`, or divide the depth by it. Either gives the same source coordinates."""
    spacing = f"{scale:,.1f} times too close together" if scale > 1 else f"{1 / scale:,.1f} times too far apart"
    problem = f"{_MISFIT}: the cameras' positions are {spacing} for the depth images."
    trusts_positions = bool(hints.units or len(scene.points))
    if trusts_positions and hints.depth_scale:
        return scene.noting(f"{problem} Check --depth-scale and --units.")
    metres_per_unit = scale * np.linalg.norm(scene.scene_from_source[:3, 0])
    units = next((name for name, size in METRES.items() if np.isclose(metres_per_unit, size, rtol=0.03)), None)
    depth_errors = np.abs(np.log(np.array([1, 1 / scale]) * median_depth / _TYPICAL_DEPTH))
    is_depth_implausible = depth_errors[0] > depth_errors[1] + 0.5
    depth_scale = scene.frames[0].depth_scale * scale
    depth_scale = next(
        (value for value in _COMMON_DEPTH_SCALES if np.isclose(depth_scale, value, rtol=0.03)), depth_scale
    )
    if trusts_positions or (is_depth_implausible and not hints.depth_scale):
        frames = tuple(replace(frame, depth_scale=float(depth_scale)) for frame in scene.frames)
        return replace(scene, frames=frames).noting(f"{problem} The depth scale was taken for {depth_scale:,.0f}.")
    if units:
        scene = scene.moved(affine(np.eye(3) * scale * METRES[units] / metres_per_unit))
        return scene.noting(f"{problem} Their units were taken for {units}.")
    return scene.moved(affine(np.eye(3) * scale)).noting(
        f"{problem} They were scaled to fit. If the depth is wrong instead, pass --depth-scale {depth_scale:.0f}."
    )


def _skip_misplaced_frames(scene: Scene, comparer: FrameComparer) -> Scene:
    """Skip each frame that is off the trajectory and conflicts with most of the frames that overlap it."""
    poses = _get_poses(scene)
    suspects = comparer.load(_find_suspects(poses))
    comparer.load(index + offset for index in suspects for offset in (-1, 1))
    keep_mask = np.ones(len(poses), bool)
    for index in suspects:
        pairs = [(index, other) for other in comparer.loaded_indices if other != index]
        fits = [fit for pair in pairs if sum(fit := comparer.measure_fit(poses, [pair])) >= _MIN_OVERLAP]
        conflict_count = sum(fit.conflict_fraction > _MIN_BAD_CONFLICT_FRACTION for fit in fits)
        keep_mask[index] = conflict_count < max(3, 0.6 * len(fits))
    if keep_mask.all():
        return scene
    if keep_mask.mean() < 0.7:
        return scene.noting(_UNCORRECTED_NOTE)
    detail = f", from {scene.frames[keep_mask.argmin()].name}."
    return skip_frames(scene, [*compress(scene.frames, keep_mask)], "a pose that other frames contradict", detail)


def _find_suspects(poses: np.ndarray) -> list[int]:
    """Return the frames that are the longest detours between their neighbours; in a short scan, all."""
    if len(poses) <= _MAX_SUSPECTS:
        return list(range(len(poses)))
    steps, shortcuts = (np.linalg.norm(poses[gap:] - poses[:-gap], axis=(1, 2)) for gap in (1, 2))
    detours = np.concatenate([steps[:1], steps[:-1] + steps[1:] - shortcuts, steps[-1:]])
    indices = np.argsort(-detours)[:_MAX_SUSPECTS]
    return indices[detours[indices] > max(0.2, np.median(steps))].tolist()
