"""One cloud from many depth frames."""

from dataclasses import replace
from itertools import compress

import numpy as np

from deixis.engine.errors import ScanError
from deixis.engine.progress import Report, silent
from deixis.engine.scene.frame import Frame
from deixis.engine.scene.geometry import affine, sum_by_key, voxel_keys
from deixis.engine.scene.parallel import each
from deixis.engine.scene.scene import Scene

VOXEL = 0.0125
_HAZE = 0.05
_MERGE_AFTER = 4_000_000
_STRAY_GAP = 10.0
"""Metres: more than a depth camera sees."""

_Sums = tuple[np.ndarray, np.ndarray]
"""Voxel keys, and (7, n) weighted sums of position, colour and one."""


def fuse(scene: Scene, report: Report = silent) -> Scene:
    """The scene with a point for each voxel that its frames saw, and without the frames that cannot be read."""
    parts: list[_Sums] = []
    frames, faults = [], []
    for frame, result in zip(scene.frames, each(_sums, scene.frames, "Fusing frames", report), strict=True):
        if isinstance(result, ScanError):
            faults.append(result)
            continue
        frames.append(frame)
        parts.append(result)
        if sum(len(keys) for keys, _ in parts[1:]) > max(_MERGE_AFTER, len(parts[0][0])):
            parts = [_merge(parts)]
    scene = _keeping(scene, frames, faults)
    _, sums = _merge(parts)
    if not sums.size:
        raise ScanError(f"The depth images of {scene.name} hold no readings.")
    means = (sums[:6] / sums[6]).T
    means = means[_on_surface(means[:, :3], sums[6])]
    return replace(scene, points=np.ascontiguousarray(means[:, :3]), colors=np.rint(means[:, 3:]).astype(np.uint8))


def checked(scene: Scene, report: Report) -> Scene:
    """A scene that came with its points, without the frames that cannot be read."""

    def fault_in(frame: Frame) -> ScanError | None:
        try:
            frame.read_depth(), frame.color.image(at_least=(1, 1))
        except ScanError as fault:
            return fault
        return None

    faults = list(each(fault_in, scene.frames, "Checking frames", report))
    frames = [frame for frame, fault in zip(scene.frames, faults, strict=True) if not fault]
    return _keeping(scene, frames, [*filter(None, faults)])


def without_strays(scene: Scene) -> Scene:
    """Tracking that diverges leaves a few valid poses far from all others. Their frames could pass for the floor."""
    if len(scene.frames) < 3:
        return scene
    places = np.array([frame.scene_from_camera[:3, 3] for frame in scene.frames])
    distances = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    outermost = np.sort(distances)[-1 - max(1, len(distances) // 10) :]
    before_gaps = outermost[:-1][np.diff(outermost) > np.maximum(_STRAY_GAP, 3 * outermost[:-1])]
    if not len(before_gaps):
        return scene
    near = distances <= before_gaps[0]
    first = scene.frames[near.argmin()].name
    kept = skip_frames(scene, [*compress(scene.frames, near)], "a pose far from all the others", f", from {first}.")
    # The origin may have been at a stray, too far away for single precision.
    return kept if kept.levelled or len(kept.points) else kept.moved(affine(translation=-places[near.argmax()]))


def _keeping(scene: Scene, frames: list[Frame], faults: list[ScanError]) -> Scene:
    if not frames:
        raise ScanError(f"No frame of {scene.name} can be read. {faults[0]}")
    return skip_frames(scene, frames, "a bad image", f". {faults[0]}") if faults else scene


def skip_frames(scene: Scene, remaining_frames: list[Frame], reason: str, detail: str) -> Scene:
    """Return the scene with only `remaining_frames`, and the others counted in a note."""
    count = len(scene.frames) - len(remaining_frames)
    scene = replace(scene, frames=tuple(remaining_frames), skipped_frames=scene.skipped_frames + count)
    return scene.noting(f"Frames skipped for {reason}: {count}{detail}")


def _sums(frame: Frame) -> _Sums | ScanError:
    try:
        in_camera, picture = frame.surface(), np.asarray(frame.read_color())
    except ScanError as fault:
        return fault
    rows, columns, pictured = frame.color_camera.pixel_at(in_camera)
    points = frame.to_scene(in_camera)
    values = np.ones((7, len(points)), np.float32)
    values[:3] = points.T
    values[3:6] = picture[rows, columns].T
    # Near readings are sharper in both depth and colour; a colour from beyond the picture's edge is a last resort.
    values *= np.where(pictured, 1, 1e-3) / np.maximum(in_camera[:, 2], 0.5) ** 3
    return sum_by_key(voxel_keys(points, VOXEL), values)


def _on_surface(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Noise and drift wrap a well-seen surface in a haze of barely seen voxels. Which voxels are not that haze?"""
    kept = np.ones(len(points), bool)
    for shift in (0, _HAZE / 2):
        _, cell = np.unique(voxel_keys(points + shift, _HAZE), return_inverse=True)
        heaviest = np.zeros(cell.max() + 1, weights.dtype)
        np.maximum.at(heaviest, cell, weights)
        kept &= weights > 0.06 * heaviest[cell]
    return kept


def _merge(parts: list[_Sums]) -> _Sums:
    return sum_by_key(np.concatenate([keys for keys, _ in parts]), np.hstack([sums for _, sums in parts]))
