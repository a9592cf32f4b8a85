"""Objects from shape alone: connected clumps of whatever is not floor, wall or ceiling."""

from collections.abc import Sequence

import numpy as np

from deixis.engine.objects.clumps import components
from deixis.engine.objects.walls import Walls
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.box import MASK_VOXEL
from deixis.engine.scene.geometry import distinct, lookup, neighbourhood, unpack, voxel_keys

FLOOR_MARGIN = 0.05
_MAX_POINTS = 2_000_000
_MIN_VOXELS = 30
_MAX_SIDE = 3.0


def leftovers(scene: Scene, walls: Walls, found: Sequence[Box]) -> list[Box]:
    """The clumps that none of the objects already found accounts for, largest first."""
    points = scene.points[:_MAX_POINTS]
    keys = distinct(voxel_keys(points[(points[:, 2] > FLOOR_MARGIN) & ~walls.hold(points)], MASK_VOXEL))
    centers = unpack(keys) * MASK_VOXEL
    free = np.ones(len(keys), bool)
    for box in found:
        if box.mask is not None:
            claimed = lookup(keys, neighbourhood(voxel_keys(box.mask, MASK_VOXEL)))
            free[claimed[claimed >= 0]] = False
    centers, clump = centers[free], components(keys[free])
    sizes = np.bincount(clump)
    boxes = []
    for number in np.argsort(-sizes)[:200]:
        if sizes[number] < _MIN_VOXELS:
            break
        mask = centers[clump == number]
        box = Box.of_mask(mask, score=0.05)
        fringe = any(
            other.contains(mask, margin=0.08).mean() > 0.5 and other.volume < 30 * box.volume for other in found
        )
        if not fringe and box.size.max() < _MAX_SIDE and np.sort(box.size)[0] > 0.07:
            boxes.append(box)
    return boxes
