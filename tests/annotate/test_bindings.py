"""An annotation follows its description's content, in stores of either version."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from random import Random

import pytest
from msgspec.structs import replace

import deixis
from deixis.annotate.collection import Collection
from deixis.annotate.store import Store
from deixis.annotate.subjects import make_subject
from deixis.annotate.tags import Tags
from deixis.engine.evaluation.benchmarks import read_cases
from deixis.engine.scene.description import Description, Link
from tests.annotate import nr3d
from tests.annotate.conftest import TEXTS, described, list_texts, restore_store
from tests.annotate.test_store import retype
from tests.evaluation import office

ACCEPTED_TEXTS = ["the chair at the desk", "the lamp on the desk"]
KILL_MIGRATION = """
import os, signal, sqlite3, sys
from pathlib import Path
from deixis.annotate.collection import Collection

connect = sqlite3.connect

def connect_and_kill_at_commit(*arguments, **options):
    connection = connect(*arguments, **options)
    if str(arguments[0]).endswith("annotations.sqlite"):
        connection.set_trace_callback(lambda sql: sql == "COMMIT" and os.kill(os.getpid(), signal.SIGKILL))
    return connection

sqlite3.connect = connect_and_kill_at_commit
Collection(Path(sys.argv[1]), Path(sys.argv[2]))
"""


@pytest.fixture
def legacy_store(dataset):
    return restore_store(dataset / "annotations.sqlite", "version-1-nr3d.sql")


def test_stored_keys_do_not_change():
    description = Description("d0", "a", "object", "the  chair\n", (1,), (Link(5, 10, (1,)),))
    assert make_subject(description).name == "d0\t14f73928da26ff46\tf12a403cbc1d29a1"


@pytest.mark.parametrize("seed", range(4))
def test_annotations_follow_their_texts_through_shuffles_and_filters(opened, dataset, seed):
    path = nr3d.write_csv(dataset / "nr3d.csv")
    random = Random(seed)
    expected = {}
    for _ in range(3):
        rows = random.sample(nr3d.ROWS, random.randint(3, 5))
        collection, editor = opened(annotations=nr3d.write_csv(path, rows))
        actual = [(collection[row].text, collection.review(row).verdict) for row in range(len(rows))]
        assert actual == [expected.get(text, (text, "")) for _, _, text in rows]
        for row in random.sample(range(len(rows)), 2):
            editor.write("Type", {row: replace(collection[row], text=f"{collection[row].text} {row}")})
            editor.judge(row, random.choice(["accepted", "rejected"]))
            expected[rows[row][2]] = collection[row].text, collection.review(row).verdict
            assert collection[row].id == collection.original(row).id


def test_renumbered_ids_keep_their_annotations_and_a_new_text_gets_none(opened, dataset, caplog):
    collection, editor = opened()
    retype(collection, editor, 0, "chair", "seat")
    editor.judge(1, "rejected")
    editor.judge(3, "accepted")
    texts = [TEXTS[1], TEXTS[0], TEXTS[2], ("b", "the desk(0)")]
    lines = [described(index, *text, split="test") for index, text in enumerate(texts)]
    office.write_lines(dataset / "descriptions.jsonl", lines)
    collection, _ = opened()
    assert (list_texts(collection, "rejected"), list_texts(collection, "accepted")) == (["the lamp on the desk"], [])
    assert (collection[1].id, collection[1].text, collection[1].split) == ("d1", "the seat next to the desk", "test")
    assert collection.stale_rows == {3}
    collection.select_usable()
    assert "not applied" in caplog.text


def test_equal_texts_keep_separate_verdicts(opened, dataset):
    office.write_lines(dataset / "descriptions.jsonl", [described(index, *TEXTS[0]) for index in range(3)])
    opened()[1].judge(1, "rejected")
    collection, _ = opened()
    assert [collection.review(row).verdict for row in range(3)] == ["", "rejected", ""]


def test_an_export_opens_with_the_store_that_it_came_from(opened, dataset):
    collection, editor = opened()
    retype(collection, editor, 0, "chair", "seat")
    editor.add(collection[1])
    deixis.export(dataset, dataset / "batch.jsonl")
    batch, editor = opened(annotations=dataset / "batch.jsonl")
    assert len(batch) == 5
    retype(batch, editor, 0, "seat", "stool")
    retype(batch, editor, 4, "lamp", "light")
    for annotations in (None, dataset / "batch.jsonl"):
        collection, _ = opened(annotations=annotations)
        assert [collection[0].text, collection[4].text] == ["the stool next to the desk", "the light on the desk"]


def test_a_text_added_to_one_file_of_a_benchmark_stays_out_of_its_other_files(opened, dataset):
    collection, editor = opened(annotations=nr3d.write_csv(dataset / "val.csv", nr3d.ROWS[4:]))
    editor.add(collection[0])
    assert len(opened(annotations=dataset / "val.csv")[0]) == 2
    assert len(opened(annotations=nr3d.write_csv(dataset / "train.csv", nr3d.ROWS[:4]))[0]) == 4


def test_a_tag_follows_its_case(dataset, legacy_store):
    cases = read_cases(nr3d.write_csv(dataset / "nr3d.csv"))
    tags = Tags(dataset)
    tags.set_tag(cases[0], tag="wrong label")
    tags.set_tag(cases[1], note="of version 1")
    reversed_cases = read_cases(nr3d.write_csv(dataset / "nr3d.csv", nr3d.ROWS[::-1]))
    assert {case.text: tag for case in reversed_cases if any(tag := Tags(dataset).get_tag(case))} == {
        "the chair at the desk": ("wrong label", ""),
        "qwerty chair": ("ambiguous", "of version 1"),
    }


def test_a_version_1_store_is_migrated_whole_and_then_survives_sorting(opened, dataset, legacy_store, caplog):
    old_records = Store(legacy_store).records
    opened(annotations=nr3d.write_csv(dataset / "nr3d.csv"))
    collection, editor = opened(annotations=nr3d.write_csv(dataset / "nr3d.csv", nr3d.ROWS[::-1]))
    assert old_records.items() <= collection.store.records.items()
    assert (list_texts(collection, "accepted"), list_texts(collection, "rejected")) == (
        ACCEPTED_TEXTS,
        ["qwerty chair"],
    )
    assert collection[5].text == "the distant chair"
    assert list_texts(opened()[0], "rejected") == ["the lamp under the desk"]
    editor.travel(forward=True)
    assert list_texts(collection, "flagged") == ["the lonely chair"]
    while editor.travel(forward=False):
        pass
    assert list_texts(collection, "to do") == sorted(text for _, _, text in nr3d.ROWS)
    assert not caplog.text


def test_version_1_verdicts_are_on_the_published_file_beside_a_sorted_copy(opened, dataset, legacy_store, caplog):
    nr3d.write_csv(dataset / "nr3d.csv")
    contents = legacy_store.read_bytes()
    collection, _ = opened(annotations=nr3d.write_csv(dataset / "sorted.csv", sorted(nr3d.ROWS)))
    assert (list_texts(collection, "accepted"), list_texts(collection, "rejected")) == (
        ACCEPTED_TEXTS,
        ["qwerty chair"],
    )
    assert "taken to be on the rows of nr3d.csv" in caplog.text
    assert legacy_store.read_bytes() == contents


def test_version_1_verdicts_are_withheld_from_a_file_that_contradicts_the_edits(opened, dataset, legacy_store, caplog):
    rows = [(scene, target, f"another {index}") for index, (scene, target, _) in enumerate(nr3d.ROWS)]
    collection, _ = opened(annotations=nr3d.write_csv(dataset / "nr3d.csv", rows))
    assert list_texts(collection, "done") == []
    assert "not applied" in caplog.text
    assert list_texts(opened(annotations=nr3d.write_csv(dataset / "nr3d.csv"))[0], "accepted") == ACCEPTED_TEXTS


def test_opening_a_version_1_store_on_another_data_set_does_not_migrate_it(dataset, legacy_store, tmp_path):
    other_dataset = shutil.copytree(dataset, tmp_path / "other")
    office.write_json(other_dataset / "scenes/a.boxes.json", office.box_file(office.OBJECTS[:4]))
    office.write_lines(other_dataset / "descriptions.jsonl", [described(2, "a", "the desk(0)")])
    Collection(other_dataset, store=legacy_store)
    assert list_texts(Collection(dataset), "rejected") == ["the lamp under the desk"]


def test_a_kill_during_migration_leaves_the_version_1_store(dataset, legacy_store):
    old_records = Store(legacy_store).records
    path = nr3d.write_csv(dataset / "nr3d.csv")
    assert subprocess.run([sys.executable, "-c", KILL_MIGRATION, dataset, path], check=False).returncode == -9
    assert Store(legacy_store).records == old_records
    assert list_texts(Collection(dataset, path), "accepted") == ACCEPTED_TEXTS


def test_the_first_edit_makes_a_store_version_2(opened, legacy_store):
    opened()[1].flag(0)
    with closing(sqlite3.connect(legacy_store)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_corrupted_record_is_one_error(opened, dataset):
    opened()[1].flag(0)
    with closing(sqlite3.connect(dataset / "annotations.sqlite")) as database, database:
        database.execute("UPDATE records SET value = ? WHERE kind = 'review'", (json.dumps([1]).encode(),))
    with pytest.raises(deixis.DeixisError, match="corrupted record"):
        opened()


def test_export_notes_an_annotated_text_that_a_file_without_ids_has_lost(opened, dataset, tmp_path, caplog):
    path = nr3d.write_csv(dataset / "nr3d.csv")
    opened(annotations=path)[1].judge(1, "rejected")
    deixis.export(dataset, tmp_path / "other-scene.csv", nr3d.write_csv(path, nr3d.ROWS[4:]))
    assert not caplog.text
    rows = [(scene, target, text.replace("qwerty", "azerty")) for scene, target, text in nr3d.ROWS]
    assert deixis.export(dataset, tmp_path / "edited.csv", nr3d.write_csv(path, rows))["written"] == 5
    assert "nr3d.csv does not have their text: 1." in caplog.text
