"""The edits count in every command."""

from dataclasses import replace

import numpy as np
import pytest

import deixis
from deixis.annotate import spans
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.editor import Editor
from deixis.annotate.location import get_default_store_path
from deixis.annotate.records import Stated
from deixis.annotate.view import describe_unused_edits
from deixis.engine import remembered
from deixis.engine.hints import Hints
from deixis.engine.places import DEMO
from deixis.engine.scene.description import Description, Link
from tests.annotate.conftest import TEXTS, described
from tests.annotate.test_store import retype
from tests.evaluation import office


def list_labels(path, **options):
    return [box.label for box in deixis.open(path, **options).objects()]


def test_object_edits_reach_open_before_and_after_save_elsewhere(opened, dataset, tmp_path):
    scan_path = dataset / "scenes/a.boxes.json"
    collection, editor = opened()
    boxes = collection.site("a").boxes
    editor.change_object("a", replace(boxes[3], label="fan"), "Relabel")
    assert list_labels(scan_path) == ["desk", "chair", "chair", "fan", "trash can"]
    collection.save_elsewhere(tmp_path / "moved.sqlite")
    editor.delete_object("a", boxes[2])
    editor.add_object("a", replace(boxes[2], label="plant"))
    expected = ["desk", "chair", "fan", "trash can", "plant"]
    assert list_labels(scan_path) == [box.label for box in Collection(dataset).open_scene("a").objects] == expected
    assert list_labels(scan_path, store=dataset / "annotations.sqlite")[2:] == ["chair", "fan", "trash can"]
    assert list_labels(dataset / "scenes/b.boxes.json")[3] == "lamp"
    (tmp_path / "moved.sqlite").unlink()
    with pytest.raises(deixis.DeixisError, match="saved elsewhere"):
        Collection(dataset)


def test_object_edits_reach_a_scene_in_a_linked_directory(opened, dataset, tmp_path):
    (dataset / "scenes").symlink_to((dataset / "scenes").rename(tmp_path / "scans"))
    collection, editor = opened()
    editor.delete_object("a", collection.site("a").boxes[0])
    assert "desk" not in list_labels(dataset / "scenes/a.boxes.json")


def test_a_lone_scan_has_its_edits_in_its_own_units(tmp_path):
    objects = [(object_id, label, [value * 1000 for value in bounds]) for object_id, label, bounds in office.OBJECTS]
    scan_path = office.write_json(tmp_path / "room.boxes.json", office.box_file(objects))
    collection = Collection(scan_path)
    site = collection.site("room")
    assert site.level[0, 0] == pytest.approx(0.001)
    Editor(collection).change_object("room", replace(site.boxes[0], center=np.array([100.0, 0, 400])), "Move")
    assert deixis.open(scan_path).objects()[0].center == pytest.approx([100, 0, 400])


def test_remembered_hints_reach_the_sites(dataset):
    stamp = Collection(dataset).sites.stamp("a")
    remembered.keep((dataset / "scenes/a.boxes.json").resolve(), Hints(units="ft"))
    collection = Collection(dataset)
    assert collection.site("a").level[0, 0] == pytest.approx(0.3048)
    assert collection.sites.stamp("a") != stamp


def test_stated_relations_reach_the_graph(opened, dataset):
    collection, editor = opened()
    scan_path = dataset / "scenes/a.boxes.json"
    assert (3, "on", (0,)) in deixis.open(scan_path).graph()
    editor.state("a", collection.site("a").boxes[3], [Stated("on", 0, holds=False), Stated("on", 2, holds=True)])
    assert [edge for edge in deixis.open(scan_path).graph() if edge[:2] == (3, "on")] == [(3, "on", (2,))]


def test_texts_that_link_to_a_deleted_object_are_left_out_until_they_are_relinked(opened, caplog):
    collection, editor = opened()
    editor.delete_object("a", collection.site("a").boxes[3])
    rows, excluded = collection.select_usable()
    assert (rows.tolist(), excluded) == ([0, 3], {"deleted_object": 2})
    assert "link to a deleted object: 2" in caplog.text
    editor.write("Link", {1: spans.redirected(collection[1], 3, 4)})
    editor.write("Delete", {0: None})
    rows, excluded = collection.select_usable(np.arange(4))
    assert (rows.tolist(), excluded) == ([1, 3], {"deleted_object": 1})


@pytest.mark.parametrize(
    ("fields", "is_draft"),
    [
        ({}, True),
        ({"phrases": (Link(17, 21, (0,)),)}, True),
        ({"phrases": (Link(4, 9, ()),)}, False),
        ({"targets": (1,)}, False),
        ({"targets": (1,), "text": " "}, True),
        ({"task": "question"}, True),
        ({"task": "question", "answers": ("no",)}, False),
        ({"task": "caption"}, True),
        ({"task": "caption", "level": "room"}, False),
    ],
)
def test_an_unfinished_text_is_a_draft(opened, fields, is_draft):
    collection, editor = opened()
    defaults = {
        "id": "",
        "scene": "a",
        "level": "object",
        "text": "the piano by the desk",
        "targets": (),
        "phrases": (),
    }
    row = editor.add(Description(**defaults | fields))
    rows, excluded = collection.select_usable()
    assert (row not in rows, excluded) == (is_draft, {"draft": 1} if is_draft else {})
    assert row in collection.select(Filter("to do"))


def test_a_published_text_without_targets_is_no_draft_once_corrected(opened, dataset):
    office.write_lines(dataset / "descriptions.jsonl", [described(0, "a", "the paino"), described(1, *TEXTS[0])])
    collection, editor = opened()
    retype(collection, editor, 0, "paino", "piano")
    assert collection.select_usable().rows.tolist() == [0, 1]


def test_unused_edits_are_described(opened, dataset):
    assert describe_unused_edits(dataset) == ""
    collection, editor = opened()
    editor.judge(0, "accepted")
    assert describe_unused_edits(dataset) == ""
    editor.judge(1, "rejected")
    retype(collection, editor, 2, "under", "on")
    assert "(rejected texts: 1, corrected texts: 1)" in describe_unused_edits(dataset)


def test_the_demo_has_its_store_with_the_user_data(tmp_path):
    assert get_default_store_path(DEMO.parents[1]) == Collection(DEMO).store.path
    assert Collection(DEMO).store.path.is_relative_to(tmp_path)
