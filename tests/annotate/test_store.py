import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import deixis
from deixis.annotate import spans
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.database import StoreError
from deixis.annotate.editor import Editor
from deixis.annotate.records import Stated
from deixis.annotate.store import Overtaken
from deixis.annotate.tags import Tags
from deixis.engine.evaluation.case import Case
from tests.annotate.conftest import restore_store, write_set
from tests.evaluation import office
from tests.synvl3d.conftest import contents

KILLS = """
import os, random, signal, sys, time
from pathlib import Path
from deixis.annotate.store import Store

path, rng, saved = Path(sys.argv[1]), random.Random(0), set()
for turn in range(200):
    heard, said = os.pipe()
    if not (child := os.fork()):
        store = Store(path)
        for count in range(10**6):
            store.apply("", {(kind, f"{turn} {count}"): b"x" * 3000 for kind in "ab"})
            os.write(said, b".")
    os.close(said)
    acknowledged = len(os.read(heard, 1))
    time.sleep(rng.uniform(0, 0.004))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    saved |= {f"{turn} {count}" for count in range(acknowledged + len(os.read(heard, 10**6)))}
    os.close(heard)
records = Store(path).records
first, second = ({key for kind, key in records if kind == one} for one in "ab")
print(len(saved), len(saved - first), len(first ^ second))
"""


def retype(collection, editor, number, old, new, **options):
    editor.write("Type", {number: spans.replaced(collection[number], old, new)}, **options)


def snapshot(collection):
    texts = {one.id: (one, collection.review(at)) for at in range(len(collection)) if (one := collection[at])}
    return texts, [[box.to_json() for box in collection.site(scene).boxes] for scene in "ab"], collection.stated("a")


def act(collection, editor, what, pick):
    numbers, boxes = collection.select(Filter()).tolist(), collection.site("a").boxes
    if len(numbers) < 2 or len(boxes) < 2:
        return
    number, box, other = numbers[pick % len(numbers)], boxes[pick % len(boxes)], boxes[pick % len(boxes) - 1]
    actions = [
        lambda: editor.write("Type", {number: spans.rewritten(collection[number], 0, 1, f"🪑{pick}")}),
        lambda: editor.write("Delete", {number: None}),
        lambda: editor.write("Replace", editor.replacements(numbers, "the", "a")),
        lambda: editor.add(collection[number]),
        lambda: editor.split(number, 9),
        lambda: editor.judge(number, "accepted"),
        lambda: editor.confirm(number),
        lambda: editor.flag(number),
        lambda: editor.add_object("a", replace(box, mask=box.corners), (number, 0, 3)),
        lambda: editor.change_object("a", replace(box, size=box.size * 2), "Resize"),
        lambda: editor.delete_object("a", box),
        lambda: editor.merge_objects("a", box, other),
        lambda: editor.state("a", box, [Stated("on", other.id, bool(pick % 2))]),
    ]
    actions[what]()


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 20)), min_size=3, max_size=10))
def test_any_edits_undo_and_redo_exactly_across_restarts(edits):
    with tempfile.TemporaryDirectory() as folder:
        dataset = write_set(Path(folder))
        sources, collection = contents(dataset), Collection(dataset)
        states = [snapshot(collection)]
        for edit in edits:
            before = dict(collection.store.records)
            act(collection, Editor(collection), *edit)
            states += [snapshot(collection)] * (collection.store.records != before)
        for forward, order in ((False, states[::-1]), (True, states)):
            collection = Collection(dataset)
            for state in order:
                assert snapshot(collection) == state
                assert bool(Editor(collection).travel(forward=forward)) == (state is not order[-1])
        assert {name: data for name, data in contents(dataset).items() if name != "annotations.sqlite"} == sources


def test_two_hundred_kills_lose_no_acknowledged_edit_and_leave_none_half_done(tmp_path):
    result = subprocess.run([sys.executable, "-c", KILLS, tmp_path / "a.sqlite"], capture_output=True, check=True)
    saved, lost, torn = map(int, result.stdout.split())
    assert (saved >= 200, lost, torn) == (True, 0, 0)


def test_looking_writes_nothing_and_typing_in_one_breath_is_one_step(opened, dataset):
    collection, editor = opened()
    assert editor.travel(forward=False) is None
    assert not (dataset / "annotations.sqlite").exists()
    for old, new in (("chair", "s"), ("s", "seat")):
        retype(collection, editor, 0, old, new, continuing=True)
    assert collection.select(Filter(search="SEA des")).tolist() == [0]
    assert collection.select(Filter(search='chair" *')).tolist() == [3]
    editor.travel(forward=False)
    assert collection[0].text == "the chair next to the desk"


def test_two_windows_keep_each_others_edits_and_a_clash_keeps_both(opened):
    (first, ann), (second, bob) = opened("ann"), opened("bob")
    retype(first, ann, 0, "chair", "seat")
    retype(second, bob, 0, "chair", "stool")
    retype(first, ann, 3, "chair", "seat")
    retype(second, bob, 1, "lamp", "light")
    ann.travel(forward=False)
    assert [first[0].text, first[1].text] == ["the seat next to the desk", "the light on the desk"]
    ((key, sides),) = first.conflicts(first[0]).items()
    assert [side.who for side in sides] == ["ann", "bob"]
    bob.resolve(key, sides[1])
    with pytest.raises(Overtaken, match="bob"):
        ann.travel(forward=False)
    assert (first[0].text, first.conflicts(first[0])) == ("the stool next to the desk", {})


def test_done_and_reviewed_are_apart_and_a_changed_object_flags_what_mentions_it(opened):
    opened("ann")[1].judge(1, "accepted")
    collection, editor = opened("bob")
    assert collection.select(Filter("to review")).tolist() == [1]
    editor.confirm(1)
    assert (collection.review(1).done.who, collection.review(1).reviewed.who) == ("ann", "bob")
    editor.change_object("a", replace(collection.site("a").boxes[3], label="fan"), "Relabel")
    assert collection.select(Filter("flagged")).tolist() == [1, 2]
    assert collection.review(1).reviewed is None
    assert collection.site("b").boxes[3].label == "lamp"


def test_a_full_disk_loses_nothing_and_the_work_goes_on_elsewhere(opened, tmp_path):
    collection, editor = opened()
    retype(collection, editor, 0, "chair", "seat")
    collection.store._connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="full"):
        editor.comment(0, "long " * 9000)
    assert collection.review(0).comment == ""
    collection.store.move(tmp_path / "moved.sqlite")
    editor.comment(0, "long " * 9000)
    again, _ = opened(store="moved.sqlite")
    assert (again[0].text, len(again.review(0).comment)) == ("the seat next to the desk", 45_000)


def test_a_scene_that_has_changed_is_reported_and_nothing_is_relinked(opened, dataset):
    collection, editor = opened()
    retype(collection, editor, 0, "chair", "seat")
    office.write_json(
        dataset / "scenes/a.boxes.json", office.box_file([(4 - at, *rest) for at, *rest in office.OBJECTS])
    )
    assert {one["description"] for one in deixis.check(dataset) if one["kind"] == "changed"} == {"d0", "d1", "d2"}
    assert opened()[0][0].targets == (1,)


def test_a_file_that_has_only_tags_keeps_them(opened, dataset):
    with closing(sqlite3.connect(dataset / "annotations.sqlite")) as database, database:
        database.execute(
            "CREATE TABLE tags (benchmark TEXT, id TEXT, tag TEXT, note TEXT, PRIMARY KEY (benchmark, id))"
        )
        database.execute("INSERT INTO tags VALUES ('nr3d', '7', 'ambiguous', 'two')")
        database.execute("PRAGMA user_version = 1")
    opened()[1].flag(0)
    assert Tags(dataset).get_tag(Case("7", "single", "nr3d", "a", "the chair")) == ("ambiguous", "two")
    assert opened()[0].review(0).flagged


def test_a_store_of_the_first_version_opens_whole(opened, dataset):
    restore_store(dataset / "annotations.sqlite", "version-1.sql")
    collection, editor = opened()
    deixis.export(dataset, dataset / "now.jsonl")
    assert json.loads((dataset / "now.jsonl").read_text().splitlines()[0])["text"] == "the seat next to the desk"
    assert (collection.review(1).done.who, collection.stated("a")["3"][0].holds) == ("ann", False)
    assert len(collection.site("a").boxes[-1].mask) == 8
    assert editor.travel(forward=False).what == "Change a relation"
