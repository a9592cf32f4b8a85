"""Frames for a cloud that has none, drawn from its points. No OpenGL, so it works without a display."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy
from PIL import Image

from deixis.engine import cache
from deixis.engine.progress import Report, silent
from deixis.engine.scene.frame import Blob, Frame, Intrinsics
from deixis.engine.scene.geometry import distinct, looking, lookup, pack, point_spacing, thin, voxel_keys
from deixis.engine.scene.parallel import each
from deixis.engine.scene.patches import patches
from deixis.engine.scene.readers.hdf5 import read_cache_entry, read_hdf5, write_hdf5
from deixis.engine.scene.scene import Scene
from deixis.engine.scene.selection import Coverage, Sampling

_REVISION = 2
_VIEWS = 40
_CAMERA = Intrinsics(460, 460, 319.5, 239.5, 640, 480)
_SCOUT = _CAMERA.resized(64, 48)
_MAX_POINTS = 2_000_000
_SPLAT_SIZES = np.array([1, 3, 5, 7, 11, 17, 27])
_BACKGROUND = 200


def with_views(scene: Scene, report: Report = silent) -> Scene:
    """The scene itself if it has frames or no points; otherwise the scene with rendered frames."""
    if scene.frames or not len(scene.points):
        return scene
    key = cache.digest(scene.key, _REVISION)
    entry = cache.entry("views", key)
    if (views := read_cache_entry(entry)) is None:
        with cache.writing(entry) as temporary:
            write_hdf5(Scene(scene.name, frames=_render_frames(scene, report)), temporary)
        views = read_hdf5(entry)
    cache.mark_used(entry)
    return replace(scene, frames=views.frames, rendered=True).assign_key(key)


def render(
    points: np.ndarray, colors: np.ndarray, spacing: float, pose: np.ndarray, camera: Intrinsics
) -> tuple[np.ndarray, np.ndarray]:
    """A (height, width, 3) picture and its depth, from points that are about `spacing` apart."""
    shown, pixel, depths = _visible(points, spacing, pose, camera)
    values = np.vstack([colors[shown].T, np.ones(len(shown))])
    sums = np.stack([np.bincount(pixel, row, camera.width * camera.height) for row in values]).astype(np.float32)
    sums = sums.reshape(-1, camera.height, camera.width)
    # Each pixel takes the finest blur that has points in reach.
    finest = np.clip(0.5 * spacing * camera.fx / np.median(np.append(depths, np.float64(2))), 0.6, 2)
    blurs = [scipy.ndimage.gaussian_filter(sums, (0, s, s), truncate=2.5) / s**4 for s in (finest, 2 * finest, 5)]
    blend = np.sum(blurs, axis=0)
    filled = blend[3] > 2e-6
    means = blend[:3] / np.maximum(blend[3], 1e-12)
    picture = np.where(filled, means, _BACKGROUND).transpose(1, 2, 0)
    nearest = np.full(camera.width * camera.height, np.inf, np.float32)
    np.minimum.at(nearest, pixel, depths)
    nearest = nearest.reshape(filled.shape)
    distance, (rows, columns) = scipy.ndimage.distance_transform_edt(np.isinf(nearest), return_indices=True)
    depth = nearest[rows, columns]
    return np.rint(picture).astype(np.uint8), np.where(distance <= 1 + spacing * camera.fx / depth, depth, 0)


def _visible(
    points: np.ndarray, spacing: float, pose: np.ndarray, camera: Intrinsics
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points that no nearer splat hides: their positions in `points`, their flat pixels and their depths."""
    pose = pose.astype(np.float32)
    x, y, z = pose[:3, :3].T @ (points - pose[:3, 3]).T
    ahead = np.flatnonzero(
        (z > 0.15) & (np.abs(x) * camera.fx < z * camera.cx) & (np.abs(y) * camera.fy < z * camera.cy)
    )
    rows, columns, _ = camera.pixel_at(np.column_stack([x[ahead], y[ahead], z[ahead]]))
    pixel, depths = rows * camera.width + columns, z[ahead]
    sizes = _SPLAT_SIZES[np.searchsorted(_SPLAT_SIZES[:-1], 1.3 * spacing * camera.fx / depths)]
    front = np.full((camera.height, camera.width), np.inf, np.float32)
    for size in distinct(sizes):
        layer = np.full(front.size, np.inf, np.float32)
        np.minimum.at(layer, pixel[sizes == size], depths[sizes == size])
        front = np.minimum(front, scipy.ndimage.minimum_filter(layer.reshape(front.shape), size))
    shown = depths < front.ravel()[pixel] * 1.01 + 2 * spacing
    return ahead[shown], pixel[shown], depths[shown]


def _render_frames(scene: Scene, report: Report) -> tuple[Frame, ...]:
    points = scene.points[:_MAX_POINTS]
    colors = _shaded(points) if scene.colors is None else scene.colors[:_MAX_POINTS]
    draw = partial(render, points, colors, point_spacing(points), camera=_CAMERA)
    poses = _viewpoints(scene, report)
    frames = []
    for number, (picture, depth) in enumerate(each(draw, poses, "Rendering views", report)):
        images = Blob.picture(Image.fromarray(picture)), Blob.depth(depth)
        frames.append(Frame(f"rendered-{number}", poses[number], *images, _CAMERA, _CAMERA))
    return tuple(frames)


def _shaded(points: np.ndarray) -> np.ndarray:
    """Greys that show shape, for a cloud without colour."""
    cells = patches(points, 0.06)
    light = 50 + 140 * np.abs(cells.normals) @ np.array([0.35, 0.7, 1.0])
    return np.repeat(light[lookup(cells.keys, voxel_keys(points, 0.06)), None], 3, axis=1)


def _viewpoints(scene: Scene, report: Report) -> list[np.ndarray]:
    """Where a person might stand and look, narrowed to the views that show the most from close by."""
    low, high = scene.extent
    reach = float(np.clip(np.linalg.norm(high - low) / 3, 0.2, 1.0))  # Come closer to a thing that is not a room.
    coarse = thin(scene.points[:500_000], 0.06 * reach).astype(np.float32)
    rng = np.random.default_rng(0)
    # Aim at what stands in the room more often than at its floor and ceiling.
    heights = coarse[:, 2] - low[2]
    interest = np.where((heights > 0.1) & (heights < 1.3), 1.0, np.where(heights < 2.1, 0.3, 0.05))
    targets = coarse[rng.choice(len(coarse), 2000, p=interest / interest.sum())]
    yaws, distances = rng.uniform(0, 2 * np.pi, len(targets)), rng.uniform(1.5, 3.2, len(targets)) * reach
    eyes = targets - distances[:, None] * np.column_stack([np.cos(yaws), np.sin(yaws), np.zeros(len(targets))])
    eyes[:, 2] = low[2] + 1.5 * reach + np.maximum(targets[:, 2] - low[2] - 2.5, 0)
    pitches = np.clip(np.arctan2(targets[:, 2] - eyes[:, 2], distances), -0.8, -0.1)
    clear = scipy.spatial.KDTree(coarse).query(eyes)[0] > 0.45 * reach
    # A cloud does not say which side of a wall was scanned, but the scanner stood over something.
    inside = (
        scipy.spatial.KDTree(coarse[heights <= max(1.0, heights.min()), :2]).query(eyes[:, :2], k=[25])[0][:, 0] < 0.3
    )
    usable = next(np.flatnonzero(ok) for ok in (clear & inside, clear, np.ones_like(clear)) if ok.sum() >= 2 * _VIEWS)
    poses = [looking(eyes[at], yaws[at], pitches[at]) for at in usable[:400]]

    def seen(pose: np.ndarray) -> np.ndarray:
        shown, _, depths = _visible(coarse, 0.06 * reach, pose, _SCOUT)
        if len(shown) and np.quantile(depths, 0.05) < 0.9 * reach:
            return np.empty(0, np.int64)
        shown = shown[(depths > 1.2 * reach) & (depths < 3.8 * reach) & (heights[shown] > 0.1) & (heights[shown] < 2.1)]
        # A surface seen from a new quarter counts as new.
        offsets = coarse[shown] - pose[:3, 3]
        quarter = np.rint(np.arctan2(offsets[:, 1], offsets[:, 0]) / (np.pi / 2)) % 4
        return distinct(pack(np.column_stack([shown, quarter, np.zeros(len(shown))])))

    order = Coverage(list(each(seen, poses, "Choosing views", report))).select(Sampling(_VIEWS, ratio=1.0)).order
    return [poses[at] for at in order]
