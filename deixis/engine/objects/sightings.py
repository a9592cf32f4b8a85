"""What the 2D models found in one frame, lifted onto the scan's surface."""

from typing import NamedTuple

import numpy as np
import scipy

from deixis.engine.objects.clumps import main_body
from deixis.engine.scene import Frame
from deixis.engine.scene.box import MASK_VOXEL
from deixis.engine.scene.geometry import distinct, voxel_keys

_MIN_PIXELS = 12
_MIN_HOLE = 0.15


class Sighting(NamedTuple):
    """One thing in one frame."""

    frame: int
    """A position among the frames that were searched."""
    mask: np.ndarray
    """Stretched over the picture."""
    scores: np.ndarray
    """For each name in the vocabulary."""
    voxels: np.ndarray
    """Sorted keys, at `MASK_VOXEL`."""
    guessed: np.ndarray
    """The same for the parts of the mask that have no depth, as black and shiny things do not."""


def lift(position: int, frame: Frame, masks: np.ndarray, scores: np.ndarray) -> list[Sighting]:
    """Give each of a frame's masks the depth readings that fall within it."""
    in_camera, lens = frame.surface(), frame.color_camera.resized(*masks.shape[:0:-1])
    rows, columns, pictured = lens.pixel_at(in_camera)
    keys = voxel_keys(frame.to_scene(in_camera), MASK_VOXEL)
    rays = lens.rays(np.arange(lens.width), np.arange(lens.height)[:, None])
    depth_rows, depth_columns, measurable = frame.depth_camera.pixel_at(rays)
    holes = scipy.ndimage.binary_opening(
        measurable & (frame.read_depth()[depth_rows, depth_columns] == 0), iterations=2
    )
    sightings = []
    for mask, score in zip(masks, scores, strict=True):
        # A mask's rim often lands on whatever is behind the object.
        core = scipy.ndimage.binary_erosion(mask, border_value=1)
        core = core if core.sum() > 0.4 * mask.sum() else mask
        inside = np.flatnonzero(core[rows, columns] & pictured)
        if len(inside) < _MIN_PIXELS:
            continue
        inside = inside[main_body(keys[inside])]
        guessed = np.empty((0, 3))
        if np.sum(core & holes) > _MIN_HOLE * core.sum():
            guessed = frame.to_scene(_continued(in_camera[inside], rays[core & holes]))
        voxels, guessed = distinct(keys[inside]), distinct(voxel_keys(guessed, MASK_VOXEL))
        sightings.append(Sighting(position, mask, score, voxels, guessed))
    return sightings


def _continued(known: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Where rays would meet the surface that the known points lie on, all in camera coordinates.

    That is a plane if they lie on one, as a door's or a screen's do; otherwise each ray takes its neighbour's depth.
    """
    known = known[:: max(1, len(known) // 500)]
    # A plane that misses the camera is the points p with p·n = 1.
    planes = np.linalg.pinv(known[np.random.default_rng(0).integers(len(known), size=(40, 3))]).sum(axis=2)
    on_plane = np.abs(planes @ known.T - 1) < 0.03 * np.linalg.norm(planes, axis=1, keepdims=True)
    best = on_plane.sum(axis=1).argmax()
    if on_plane[best].mean() > 0.6:
        depths = 1 / np.maximum(rays @ planes[best], 1e-3)
    else:
        depths = known[scipy.spatial.KDTree(known[:, :2] / known[:, 2:]).query(rays[:, :2])[1], 2]
    near, far = np.quantile(known[:, 2], [0.1, 0.9])
    return (rays * depths[:, None])[(depths > near - 0.3) & (depths < far + 0.3)]
