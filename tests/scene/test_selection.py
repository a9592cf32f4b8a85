import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.engine.errors import DeixisError
from deixis.engine.scene.geometry import distinct, pack, transform, voxel_keys
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.selection import Coverage, Sampling, frame_voxels
from tests.conftest import shared

voxel_sets = st.lists(st.sets(st.integers(0, 25)), min_size=1, max_size=12)


def coverage_of(sets):
    return Coverage([np.array(sorted(one), np.int64) for one in sets])


@given(voxel_sets, st.integers(1, 15))
def test_lazy_greedy_picks_what_plain_greedy_does(sets, budget):
    order, covered = [], set()
    for _ in range(min(budget, len(sets))):
        order.append(max((at for at in range(len(sets)) if at not in order), key=lambda at: len(sets[at] - covered)))
        covered |= sets[order[-1]]
    chosen = coverage_of(sets).select(Sampling(budget))
    assert list(chosen.order) == order
    assert chosen.coverage[-1] == len(covered) / max(len(set().union(*sets)), 1)


@given(voxel_sets, st.floats(0.01, 1))
def test_a_ratio_stops_at_the_shortest_prefix_that_reaches_it(sets, ratio):
    whole, stopped = (coverage_of(sets).select(Sampling(ratio=r)) for r in (None, ratio))
    enough = next((at + 1 for at, share in enumerate(whole.coverage) if share >= ratio), len(sets))
    assert stopped.order == whole.order[:enough]


@pytest.mark.parametrize("settings", [{"budget": 0}, {"ratio": 0}, {"ratio": 95}, {"ratio": float("nan")}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(DeixisError):
        Sampling(**settings)


def test_a_frames_voxels_are_those_of_all_its_pixels(scan):
    scene = open_scene(scan)
    coverage = Coverage.of(scene)
    for position, (frame, keys) in enumerate(zip(scene.frames, frame_voxels(scene), strict=True)):
        rays = frame.depth_camera.rays(np.arange(160), np.arange(120)[:, None])
        points = frame.to_scene(rays * frame.read_depth()[..., None]).reshape(-1, 3)
        assert abs(len(keys) - len(distinct(voxel_keys(transform(scene.source_from_scene, points), 0.1)))) <= 2
        assert coverage.covered([position])[coverage.voxels_of(scene, points)].mean() > 0.999


def test_picks_equal_the_authors():
    golden = shared("golden/video3d")
    arrays, expected = np.load(golden / "expected.npz"), json.loads((golden / "coverage.json").read_text())
    sets = np.split(pack(arrays["coverage_voxels"]), arrays["coverage_offsets"][1:-1])
    coverage, names, main = Coverage(sets), np.array(expected["candidate_frames"]), expected["invalid_as_zero"]

    def picks(**settings):
        return names[list(coverage.select(Sampling(**settings)).order)].tolist()

    assert picks() == main["order"]
    assert np.allclose(np.array(coverage.select(Sampling()).coverage) * main["total_voxels"], main["cumulative_voxels"])
    assert sorted(picks(ratio=0.9)) == main["frames_given_to_model"]["mc-ratio90"]
    assert sorted(picks(ratio=0.95)) == main["frames_given_to_model"]["mc-ratio95"]
    assert {str(count): picks(budget=count, uniform=True) for count in (8, 32)} == expected["uniform"]


def test_32_frames_cover_nine_tenths_of_a_real_kitchen():
    coverage = Coverage.of(open_scene(shared("data/redkitchen")))
    assert coverage.select(Sampling()).coverage[-1] >= 0.9 > coverage.select(Sampling(uniform=True)).coverage[-1]
