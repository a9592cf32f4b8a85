import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from deixis.engine.scene import Box, Intrinsics
from deixis.engine.scene.box import owners
from deixis.engine.scene.geometry import about_z, affine, distinct, lookup, pack, point_spacing, transform, unpack

cells = arrays(np.int64, st.tuples(st.integers(1, 30), st.just(3)), elements=st.integers(-(10**6), 10**6))
seeds = st.integers(0, 10**6)


@given(cells)
def test_packing_is_reversible(cells):
    assert (unpack(pack(cells)) == cells).all()


@given(cells, cells)
def test_lookup_finds_exactly_the_keys_that_are_there(some, others):
    keys, wanted = distinct(pack(some)), pack(np.vstack([some, others]))
    found = lookup(keys, wanted)
    assert (keys == np.unique(pack(some))).all()
    assert ((found >= 0) == np.isin(wanted, keys)).all()
    assert (keys[found[found >= 0]] == wanted[found >= 0]).all()


@given(seeds)
def test_a_moved_box_holds_the_moved_points(seed):
    rng = np.random.default_rng(seed)
    box = Box(rng.normal(size=3), rng.uniform(0.5, 3, 3), Rotation.random(rng=rng).as_matrix())
    move = affine(Rotation.random(rng=rng).as_matrix() * rng.uniform(0.001, 1000), rng.normal(size=3) * 100)
    points = box.center + rng.normal(size=(200, 3))
    assert (box.transformed(move).contains(transform(move, points)) == box.contains(points)).all()
    assert np.allclose(box.transformed(move).corners, transform(move, box.corners))


@given(st.floats(-np.pi, np.pi))
def test_a_fitted_box_is_tight_at_any_heading(angle):
    true = Box(np.array([1.0, 2, 0.4]), np.array([2.0, 0.9, 0.8]), about_z(angle))
    fitted = Box.around(true.surface(0.05))
    assert fitted.contains(true.corners, margin=1e-6).all()
    assert fitted.volume < 1.1 * true.volume


@given(seeds)
def test_resizing_a_camera_keeps_its_rays(seed):
    rng = np.random.default_rng(seed)
    lens = Intrinsics(*rng.uniform(200, 600, 4), 640, 480)
    smaller, corner = lens.resized(160, 90), np.array(-0.5)
    assert np.allclose(lens.rays(corner, corner), smaller.rays(corner, corner))
    u, v = rng.uniform(0, 400, (2, 9))
    assert np.allclose(lens.project(lens.rays(u, v) * 3), np.column_stack([u, v]))


def test_a_point_belongs_to_the_mask_that_holds_it_and_not_to_a_smaller_box_round_it():
    top = np.array([[0, 0, 0.75]])
    table = Box(np.array([0, 0, 0.4]), np.array([2, 1, 0.8]), mask=top)
    chair = Box(np.array([0, 0, 0.45]), np.array([0.5, 0.5, 0.9]), mask=np.array([[0, 0, 0.45]]))
    points = np.array([[0, 0, 0.75], [0, 0, 0.46], [5, 5, 5]])
    assert owners(points, [chair, table]).tolist() == [1, 0, -1]


def test_spacing_is_that_of_the_surface():
    points = np.random.default_rng(0).random((250_000, 3)) * (5, 5, 0)
    assert 0.008 < point_spacing(points) < 0.013
