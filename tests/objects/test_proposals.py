"""The geometry of proposals, on exact masks. `test_session.py` runs the 2D models."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from deixis.engine.objects.merging import Proposal, merge
from deixis.engine.objects.naming import most_varied, named, tidied
from deixis.engine.objects.shapes import leftovers
from deixis.engine.objects.sightings import lift
from deixis.engine.objects.vocabulary import NAMES, name_vectors
from deixis.engine.objects.walls import Walls
from deixis.engine.scene import Box
from deixis.engine.scene.opening import open_scene
from tests import rooms

LENS = rooms.LENS.resized(320, 240)
SHOTS = rooms.walk(12, LENS)


def votes(label):
    return 0.01 + 0.5 * (np.array(NAMES) == label)


def found_in(folder, shots=SHOTS, spill=0):
    scene = open_scene(rooms.write_pose_list(folder, np.eye(4), shots, LENS))
    sightings = []
    for at, (frame, shot) in enumerate(zip(scene.frames, shots, strict=True)):
        masks = np.stack([np.asarray(Image.fromarray(shot.owner == b.id).resize((256, 256))) for b in rooms.FURNITURE])
        masks |= np.roll(masks, spill * (-1) ** (at // 2), axis=1 + at % 2)  # To another side in each frame.
        sightings += lift(at, frame, masks, np.array([votes(box.label) for box in rooms.FURNITURE]))
    return [p.box.transformed(scene.source_from_scene) for p in merge(scene.frames, sightings) if p.box.score > 0.1]


def misfit(boxes, true):
    """How far the nearest box's faces are from the true ones, at worst."""
    bounds = [np.array([box.corners.min(axis=0), box.corners.max(axis=0)]) for box in (true, *boxes)]
    return min(np.abs(other - bounds[0]).max() for other in bounds[1:])


@pytest.mark.parametrize("spill", [0, 4])
def test_each_object_gets_one_tight_box_even_from_masks_that_spill(tmp_path, spill):
    """The red chair touches the table, and the mug stands on it."""
    boxes = found_in(tmp_path / "room", spill=spill)
    assert len(boxes) == len(rooms.FURNITURE)
    assert max(misfit(boxes, true) for true in rooms.FURNITURE) < 0.09


def test_a_surface_that_returns_no_depth_is_still_part_of_its_object(tmp_path):
    def with_black_top(shot):
        rays = LENS.rays(np.arange(320), np.arange(240)[:, None])
        heights = (rays * shot.depth[..., None]) @ shot.pose[2, :3] + shot.pose[2, 3]
        return shot._replace(depth=np.where((shot.owner == 2) & (heights > 0.55), 0, shot.depth))

    chair = min(found_in(tmp_path / "room", list(map(with_black_top, SHOTS))), key=lambda box: -box.center[0])
    assert chair.corners[:, 2].max() > 0.75


def test_shape_alone_finds_what_stands_apart_and_is_not_yet_found(tmp_path):
    scene = open_scene(rooms.write_ply(tmp_path / "a.ply", *rooms.cloud(0.02)))
    clumps = leftovers(scene, Walls(scene.points), [])
    assert misfit([box.transformed(scene.source_from_scene) for box in clumps], rooms.FURNITURE[2]) < 0.09
    assert len(clumps) == 3
    assert not leftovers(scene, Walls(scene.points), clumps)


def test_wall_is_trimmed_from_a_sofa_but_a_poster_keeps_its_place_on_it():
    points = np.random.default_rng(0).permutation(rooms.cloud(0.03)[0])
    walls, sofa = Walls(points), rooms.FURNITURE[3]
    patch = points[(points[:, 0] < -2.49) & (np.abs(points[:, 1] + 0.5) < 1.3) & (points[:, 2] < 1.5)]
    spilt, poster = np.vstack([sofa.surface(0.03), patch]), patch[patch[:, 2] > 1]
    assert misfit([walls.trimmed(replace(Box.around(spilt), mask=spilt))], sofa) < 0.06
    assert walls.trimmed(replace(Box.around(poster), mask=poster)).mask is poster


def piece(label, score, center, size):
    box = Box(np.array(center, float), np.array(size, float), label=label, score=score)
    return Proposal(replace(box, mask=box.surface(0.03)), votes(label))


def test_a_chairs_back_joins_its_seat_but_not_the_next_chair():
    seat, back = piece("chair", 0.9, (0, 0, 0.23), (0.45,) * 3), piece("chair", 0.5, (0, 0.2, 0.7), (0.45, 0.05, 0.4))
    boxes = tidied([back, seat, piece("chair", 0.6, (0.5, 0, 0.45), (0.45, 0.45, 0.9))])
    assert list(boxes) == [1, 2]
    assert np.allclose(boxes[1].size, (0.45, 0.45, 0.9), atol=0.02)


def test_walls_and_people_on_posters_are_not_objects():
    flat = [("poster", 0.8, (0, 0, 1.5), (1, 0.03, 1.4)), ("person", 0.5, (0, 0, 1.5), (0.3, 0.03, 0.8))]
    assert list(tidied([piece(*one) for one in (*flat, ("wall", 0.9, (0, 0, 1.2), (4, 0.05, 2.4)))])) == [0]


def test_a_wide_flat_thing_is_a_table_only_above_the_floor():
    looks = name_vectors()[NAMES.index("table")]
    labels = [named(piece("table", 0.8, (0, 0, z), (1.5, 1, 0.05)), looks).box.label for z in (0.72, 0)]
    assert labels[0] == "table"
    assert labels[1] in ("floor", "rug", "doormat", "cable")


def test_the_only_sink_is_kept_before_the_tenth_chair():
    chairs = [piece("chair", 0.6, (at, 0, 0), (0.1,) * 3) for at in range(10)]
    kept = most_varied([*chairs, piece("sink", 0.35, (0, 3, 0), (0.1,) * 3)], count=6)
    assert [proposal.box.label for proposal in kept] == ["chair"] * 5 + ["sink"]
