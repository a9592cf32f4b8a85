import numpy as np

from deixis.engine.scene.geometry import transform
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.rendering import render, with_views
from deixis.engine.scene.visibility import SEEN, visibility
from tests import rooms


def test_rendered_points_look_like_the_room():
    shot = rooms.walk()[2]
    picture, depth = render(*rooms.cloud(0.025), 0.025, shot.pose, rooms.LENS)
    assert np.mean(np.abs(depth - shot.depth) < 0.08) > 0.9
    assert np.median(np.abs(picture.astype(int) - shot.color)) <= 2


def test_a_bare_cloud_gets_views_that_show_all_its_furniture(tmp_path):
    rooms.write_boxes(tmp_path / "a.boxes.json")
    scene = with_views(open_scene(rooms.write_ply(tmp_path / "a.ply", rooms.cloud()[0])))
    assert (visibility(scene, scene.objects).share.max(axis=1) > SEEN).all()
    frame = scene.frames[0]
    seen = transform(scene.source_from_scene, frame.to_scene(frame.surface()))
    assert np.median(rooms.distance_to_surface(seen)) < 0.02


def test_a_frame_sees_an_object_only_if_it_is_in_view_and_not_hidden(labelled_scan):
    scene = open_scene(labelled_scan)
    seen = visibility(scene, scene.objects)
    pixels = np.array([[np.sum(shot.owner == box.id) for shot in rooms.walk()] for box in rooms.FURNITURE])
    assert (seen.share[pixels == 0] < SEEN).all()
    assert (seen.share[pixels > 0.7 * pixels.max(axis=1, keepdims=True)] > SEEN).all()
    rows, columns = np.nonzero(rooms.walk()[0].owner == 4)
    expected = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / (160, 120, 160, 120)
    assert np.allclose(seen.rectangles[4, 0], expected, atol=0.03)
