from dataclasses import replace

import numpy as np
import pytest

from deixis.annotate import fitting
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.geometry import about_z

CHEST = Box(np.array([0, 1.7, 0.4]), np.array([1.2, 0.6, 0.8]))
VASE = Box(np.array([0.2, 1.7, 0.95]), np.array([0.2, 0.2, 0.3]))
STOOL = Box(np.array([-1, 0, 0.25]), np.array([0.4, 0.7, 0.5]), about_z(0.5))


@pytest.fixture(scope="module")
def cloud():
    room = Box(np.array([0, 0, 1.25]), np.array([4, 4, 2.5]))
    return np.random.default_rng(0).permutation(np.vstack([box.surface(0.02) for box in (room, CHEST, VASE, STOOL)]))


@pytest.mark.parametrize("box", [CHEST, VASE, STOOL])
def test_a_click_leaves_out_the_floor_the_wall_and_what_is_on_or_under_the_thing(cloud, box):
    found = fitting.fitted(cloud, box.center - box.rotation[:, 1] * box.size[1] / 2)
    assert iou(*aligned([found, box])) > 0.8
    assert np.allclose(np.sort(found.size[:2]), np.sort(box.size[:2]), atol=0.05)


def test_a_loose_box_shrinks_and_a_lasso_cuts_its_mask(cloud):
    box = fitting.shrunk(cloud, replace(STOOL, size=STOOL.size + 0.3))
    assert np.allclose([box.center, box.size], [STOOL.center, STOOL.size], atol=0.01)
    cut = fitting.lassoed(cloud, box, cloud[:, 2] > 0.3, add=False)
    assert cut.mask[:, 2].max() <= 0.3 >= cut.size[2]
    assert fitting.lassoed(cloud, cut, STOOL.contains(cloud, 0.001), add=True).size[2] == pytest.approx(0.5)
