import dataclasses
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from deixis.annotate.collection import Collection
from deixis.annotate.editor import Editor
from deixis.engine.errors import ScanError
from deixis.engine.scene import Box
from deixis.engine.scene.description import Description, Link
from deixis.engine.synformer3d.things import points_of
from deixis.engine.training.corpus import load_corpora
from deixis.engine.training.recipe import Data, SynFormerRecipe
from tests import rooms


def test_objects_are_placed_by_id_and_a_text_about_one_that_is_not_there_is_refused(tmp_path):
    (tmp_path / "scenes").mkdir()
    rooms.write_boxes(tmp_path / "scenes" / "room.boxes.json")
    (tmp_path / "descriptions.jsonl").write_text(
        '{"id": "a", "scene": "room", "level": "object", "text": "the chair", "targets": ["1"], "phrases": []}'
    )
    (corpus,) = load_corpora(SynFormerRecipe(steps=1, data=(Data(str(tmp_path)),)))
    (text,), boxes = corpus.texts["train", "ground"]["room"], rooms.FURNITURE[1::-1]
    assert corpus.positions(boxes, [text]) == {"1": 0, "0": 1}
    for wrong in (replace(text, targets=(7,)), replace(text, phrases=(Link(4, 9, (7,)),))):
        with pytest.raises(ScanError, match=r"descriptions\.jsonl: a names object 7, which room lacks"):
            corpus.positions(boxes, [text, wrong])


@pytest.mark.parametrize("is_saved_elsewhere", [False, True])
def test_edits_count_and_texts_about_deleted_objects_are_left_out(tmp_path, caplog, monkeypatch, is_saved_elsewhere):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    dataset = tmp_path / "dataset"
    (dataset / "scenes").mkdir(parents=True)
    rooms.write_boxes(dataset / "scenes" / "room.boxes.json")
    descriptions = [Description(index, "room", "object", f"object {index}", (index,), ()) for index in range(3)]
    (dataset / "descriptions.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(descriptions))
    collection = Collection(dataset)
    if is_saved_elsewhere:
        collection.save_elsewhere(tmp_path / "elsewhere.sqlite")
    editor = Editor(collection)
    boxes = collection.site("room").boxes
    editor.delete_object("room", boxes[0])
    editor.change_object("room", dataclasses.replace(boxes[1], label="throne"), "relabel")
    editor.judge(2, "rejected")

    (corpus,) = load_corpora(SynFormerRecipe(steps=1, data=(Data(str(dataset)),)))
    assert [description.text for description in corpus.texts["train", "ground"]["room"]] == ["object 1"]
    assert corpus.site("room", 0).boxes[0].label == "throne"
    assert "left out" in caplog.text


def test_an_object_without_an_instance_mask_takes_the_unassigned_points_in_its_box():
    boxes = (Box(np.zeros(3), np.ones(3), id=0), Box(np.array([3.0, 0, 0]), np.ones(3), id=1))
    points = np.random.default_rng(0).uniform(-0.4, 0.4, (40, 3)) + np.repeat([[0, 0, 0], [3, 0, 0]], 20, axis=0)
    scene = SimpleNamespace(points=points, colors=None, objects=boxes, instances=np.repeat([0, -1], 20))
    first_cloud, second_cloud = points_of(scene, boxes, 20)
    assert np.array_equal(first_cloud[:, :3], points[:20])
    assert np.array_equal(second_cloud[:, :3], points[20:])
