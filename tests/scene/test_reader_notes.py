"""What readers say about their input, and box files that need it."""

import json

import numpy as np
import pytest
from PIL import Image

import deixis
from deixis.engine.errors import ScanError
from deixis.engine.hints import Hints
from deixis.engine.scene.box import aligned
from deixis.engine.scene.geometry import affine
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.readers.boxes import MAX_OBJECTS, read_boxes
from tests import layouts, rooms
from tests.scene.test_clouds import POINTS

CUBE = {"id": 1, "label": "box", "center": [0, 0, 0.5], "size": [1, 1, 1]}


def write_objects(path, *objects):
    path.write_text(json.dumps({"objects": objects}))
    return path


def test_notes_are_emitted_on_every_opening(tmp_path, caplog):
    path = rooms.write_ply(tmp_path / "a.ply", np.vstack([POINTS, [np.nan, 0, 0]]))
    for _ in ("read", "cached"):
        caplog.clear()
        open_scene(path)
        assert caplog.messages == ["a.ply: Points dropped for coordinates that are not numbers: 1."]


def test_unknown_keys_are_named_wherever_the_file_is_read(tmp_path, caplog):
    path = write_objects(tmp_path / "a.boxes.json", CUBE | {"heading": 1.5, "rgb": [1, 2, 3]})
    for read in (open_scene, read_boxes, lambda _: open_scene(rooms.write_ply(tmp_path / "a.ply", POINTS))):
        caplog.clear()
        read(path)
        assert "not read: `heading`, `rgb`." in caplog.text


def test_ids_that_are_equal_as_text_are_refused(tmp_path):
    with pytest.raises(ScanError, match="more than one object has the id 7"):
        open_scene(write_objects(tmp_path / "a.boxes.json", CUBE | {"id": 7}, CUBE | {"id": "7"}))


def test_too_many_objects_are_refused_with_the_limit(tmp_path):
    path = write_objects(tmp_path / "a.boxes.json", *(CUBE | {"id": index} for index in range(MAX_OBJECTS + 1)))
    with pytest.raises(ScanError, match=r"has 20,001 objects; the limit is 20,000\.$"):
        open_scene(path)


@pytest.mark.parametrize(
    ("source_from_room", "hints", "expected_note"),
    [
        (affine(np.eye(3) * 1000), Hints(), "taken for mm"),
        (affine(np.eye(3) * 100), Hints(), "taken for cm"),
        (affine(np.eye(3) / 0.3048) @ layouts.Y_UP, Hints(units="ft", up="y"), None),
    ],
)
def test_box_files_are_read_in_their_units_and_answered_in_them(tmp_path, source_from_room, hints, expected_note):
    path = rooms.write_boxes(tmp_path / "a.boxes.json", source_from_room=source_from_room)
    session = deixis.open(path, hints=hints)
    assert np.allclose(aligned(session.scene.objects), aligned(rooms.FURNITURE), atol=1e-5)
    assert expected_note in session.scene.notes[0] if expected_note else not session.scene.notes
    (box,) = session.ask("the chair next to the table").boxes
    assert np.allclose(box.center, rooms.FURNITURE[1].transformed(source_from_room).center)


def test_box_file_that_looks_y_up_is_noted(tmp_path):
    assert "--up y" in open_scene(rooms.write_boxes(tmp_path / "a.boxes.json", source_from_room=layouts.Y_UP)).notes[0]


def test_boxes_in_other_units_than_their_scan_are_noted(tmp_path):
    rooms.write_boxes(tmp_path / "a.boxes.json", source_from_room=affine(np.eye(3) * 100))
    assert "5 of 5 objects lie outside" in open_scene(rooms.write_ply(tmp_path / "a.ply", POINTS)).notes[-1]


@pytest.mark.parametrize("mesh_name", ["mesh.ply", "a_vh_clean_2.ply"])
def test_frames_in_an_unknown_layout_are_noted(tmp_path, mesh_name):
    (directory := tmp_path / "a" / "keyframes" / "rgb").mkdir(parents=True)
    rooms.write_ply(tmp_path / "a" / mesh_name, POINTS)
    Image.new("RGB", (4, 4)).save(tmp_path / "a" / "thumbnail.jpg")
    assert open_scene(tmp_path / "a").notes == ()
    for index in range(3):
        Image.new("RGB", (4, 4)).save(directory / f"{index}.jpg")
    assert "keyframes/rgb/*.jpg (3)" in open_scene(tmp_path / "a").notes[0]


@pytest.mark.parametrize(
    ("pattern", "number_format", "delimiter"),
    [("pose/*", "%.6f", ","), ("intrinsic/*", "%.1f", ","), ("intrinsic/*", "%.4g", " ")],
)
def test_ambiguous_decimal_commas_are_named_as_the_cause(tmp_path, pattern, number_format, delimiter):
    layouts.scannet_exported(tmp_path / "a", rooms.walk(2))
    for path in (tmp_path / "a").glob(pattern):
        np.savetxt(path, np.loadtxt(path), number_format, delimiter)
        path.write_text(path.read_text().replace(".5", ".500").replace(".", ","))
    with pytest.raises(ScanError, match="Write decimals with a point"):
        open_scene(tmp_path / "a")


def test_nan_in_a_box_file_is_named(tmp_path):
    with pytest.raises(ScanError, match="holds NaN"):
        open_scene(write_objects(tmp_path / "a.boxes.json", CUBE | {"score": np.nan}))
