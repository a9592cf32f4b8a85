import shutil
from dataclasses import replace
from random import Random

import pytest

import deixis
from deixis.annotate import spans
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.editor import Editor
from deixis.annotate.exporting import FORMATS
from tests.annotate import nr3d
from tests.annotate.conftest import described, list_texts, restore_store
from tests.annotate.test_store import act, retype, snapshot
from tests.evaluation import office


def test_batches_come_back_with_agreement_and_conflicts(opened, dataset, tmp_path):
    assert deixis.export(dataset, tmp_path / "batch.jsonl", scene="a")["written"] == 3
    (first, ann), (second, bob) = (opened(who, f"{who}.sqlite", tmp_path / "batch.jsonl") for who in ("ann", "bob"))
    retype(first, ann, 0, "chair", "seat")
    for collection, editor in ((first, ann), (second, bob)):
        retype(collection, editor, 2, "under", "on")
        editor.comment(1, "fine" if editor is ann else "good")
        for number in range(3):
            editor.judge(number, "accepted")
    added = second[bob.add(second[1])]
    files = [tmp_path / "ann.sqlite", tmp_path / "bob.sqlite"]
    outcome = deixis.merge(dataset, files)
    assert (outcome["conflicts"], outcome["compared"], outcome["agreement"], outcome["kappa"]) == (1, 3, 66.7, 0.333)

    collection, editor = opened("cat")
    assert (collection[2].text, collection.review(1).comment, collection[4]) == (
        "the lamp on the desk",
        "fine / good",
        added,
    )
    assert collection.select(Filter("conflicts")).tolist() == [0]
    assert collection[0].text == "the chair next to the desk"
    ((key, sides),) = collection.conflicts(collection[0]).items()
    editor.resolve(key, sides[0])
    assert (sides[0].who, collection[0].text) == ("ann", "the seat next to the desk")
    assert [deixis.merge(dataset, files)[name] for name in ("taken", "conflicts")] == [0, 0]


def test_work_done_on_a_copy_follows_on_from_it_and_objects_can_conflict(opened, dataset, tmp_path):
    collection, editor = opened("cat")
    retype(collection, editor, 0, "chair", "seat")
    for who, label in (("ann", "fan"), ("bob", "vase")):
        shutil.copy(dataset / "annotations.sqlite", tmp_path / f"{who}.sqlite")
        own, editor = opened(who, f"{who}.sqlite")
        editor.change_object("a", replace(own.site("a").boxes[3], label=label), "Relabel")
    retype(own, editor, 0, "seat", "stool")
    assert deixis.merge(dataset, [tmp_path / "ann.sqlite", tmp_path / "bob.sqlite"])["conflicts"] == 1
    collection.refresh()
    assert (collection[0].text, collection.site("a").boxes[3].label) == ("the stool next to the desk", "lamp")


def test_what_is_not_a_file_of_edits_is_refused(dataset):
    for name, message in (("nowhere.sqlite", "does not exist"), ("scanrefer.json", "not a database")):
        with pytest.raises(deixis.DeixisError, match=message):
            deixis.merge(dataset, [dataset / name])
    assert not (dataset / "annotations.sqlite").exists()


@pytest.mark.parametrize("difference", ["texts", "objects", "scene names"])
def test_another_data_sets_store_is_refused(dataset, tmp_path, difference):
    other_dataset = tmp_path / "other"
    scene = "c" if difference == "scene names" else "a"
    objects = office.OBJECTS[:4] if difference == "objects" else office.OBJECTS
    office.write_json(other_dataset / f"scenes/{scene}.boxes.json", office.box_file(objects))
    index = 0 if difference == "texts" else 9
    office.write_lines(other_dataset / "descriptions.jsonl", [described(index, scene, "the desk(0)")])
    Editor(Collection(other_dataset)).judge(0, "rejected")
    with pytest.raises(deixis.DeixisError, match="another data set's store"):
        deixis.merge(dataset, [other_dataset / "annotations.sqlite"])
    assert not (dataset / "annotations.sqlite").exists()


def test_a_store_is_merged_after_its_scene_has_changed(opened, dataset, tmp_path):
    opened("ann", "ann.sqlite")[1].judge(0, "accepted")
    office.write_json(dataset / "scenes/a.boxes.json", office.box_file(office.OBJECTS[:4]))
    assert deixis.merge(dataset, [tmp_path / "ann.sqlite"])["taken"] == 1
    assert opened()[0].scene_has_changed("a")


@pytest.mark.parametrize("edit", ["text", "links", "addition"])
@pytest.mark.parametrize("corrects", [False, True])
def test_a_batch_of_edited_texts_comes_back_without_a_conflict(opened, dataset, tmp_path, edit, corrects):
    collection, editor = opened("cat")
    row = editor.add(collection[0]) if edit == "addition" else 0
    if edit == "text":
        retype(collection, editor, row, "chair", "seat")
    elif edit == "links":
        editor.write("Unlink", {row: spans.unlinked(collection[row], 22, 26)})
    deixis.export(dataset, tmp_path / "batch.jsonl", state="edited")
    batch, batch_editor = opened("ann", "ann.sqlite", tmp_path / "batch.jsonl")
    if corrects:
        retype(batch, batch_editor, 0, "next to", "by")
    batch_editor.judge(0, "accepted")
    assert deixis.merge(dataset, [tmp_path / "ann.sqlite"])["conflicts"] == 0
    merged, _ = opened()
    assert list(merged.descriptions(merged.select(Filter("accepted")))) == [batch[0]]
    assert merged.edited[row].original == collection.original(row)


def test_accepting_a_text_that_has_since_been_corrected_again_is_a_conflict(opened, dataset, tmp_path):
    collection, editor = opened("cat")
    retype(collection, editor, 0, "chair", "seat")
    deixis.export(dataset, tmp_path / "batch.jsonl")
    retype(collection, editor, 0, "seat", "stool")
    opened("ann", "ann.sqlite", tmp_path / "batch.jsonl")[1].judge(0, "accepted")
    assert deixis.merge(dataset, [tmp_path / "ann.sqlite"])["conflicts"] == 1


@pytest.mark.parametrize(
    "merge_groups", [[("ann", "bob", "eve")], [("ann", "bob"), ("eve",)], [("ann",), ("bob", "eve")]]
)
def test_a_conflict_is_neither_accepted_nor_done_until_it_is_resolved(opened, dataset, tmp_path, merge_groups):
    for who, noun in (("ann", "seat"), ("bob", "stool"), ("eve", "bench")):
        collection, editor = opened(who, f"{who}.sqlite")
        retype(collection, editor, 0, "chair", noun)
        editor.judge(0, "accepted")
    for group in merge_groups:
        deixis.merge(dataset, [tmp_path / f"{who}.sqlite" for who in group])
    collection, editor = opened("cat")
    assert [list_texts(collection, state) for state in ("accepted", "done", "to review")] == [[], [], []]
    assert 0 in collection.select(Filter("to do"))
    assert collection.select_usable().excluded == {"conflict": 1}
    ((key, options),) = collection.conflicts(collection[0]).items()
    assert len(options) == 3
    editor.resolve(key, options[2])
    assert list_texts(collection, "accepted") == ["the bench next to the desk"]


@pytest.mark.parametrize("names_source", [False, True])
def test_verdicts_on_differently_sorted_files_are_merged_by_text(opened, dataset, tmp_path, names_source):
    source = nr3d.write_csv(dataset / "nr3d.csv")
    for who, rows in (("ann", nr3d.ROWS), ("bob", nr3d.ROWS[::-1])):
        collection, editor = opened(who, f"{who}.sqlite", nr3d.write_csv(tmp_path / f"{who}.csv", rows))
        editor.judge(rows.index(nr3d.ROWS[2]), "rejected")
        retype(collection, editor, rows.index(nr3d.ROWS[0]), "at", "by")
        editor.judge(rows.index(nr3d.ROWS[0]), "accepted")
    files = [tmp_path / "ann.sqlite", tmp_path / "bob.sqlite"]
    outcome = deixis.merge(dataset, files, annotations=source if names_source else None)
    assert (outcome["conflicts"], outcome["compared"], outcome["agreement"]) == (0, 2, 100)
    collection, _ = opened(annotations=source)
    assert list_texts(collection, "accepted") == ["the chair by the desk"]
    assert list_texts(collection, "rejected") == ["the chair that is tucked in"]


@pytest.mark.parametrize("is_target_legacy", [False, True])
def test_stores_of_both_versions_merge(opened, dataset, tmp_path, is_target_legacy):
    source = nr3d.write_csv(dataset / "nr3d.csv")
    other_path = tmp_path / "other.sqlite"
    legacy_path = restore_store(
        dataset / "annotations.sqlite" if is_target_legacy else other_path, "version-1-nr3d.sql"
    )
    contents = legacy_path.read_bytes()
    _, editor = opened("eve", "other.sqlite" if is_target_legacy else None, source)
    editor.judge(0, "rejected")
    editor.judge(1, "rejected")
    assert deixis.merge(dataset, [other_path])["conflicts"] == 1
    collection, _ = opened(annotations=source)
    assert list_texts(collection, "conflicts") == ["the chair at the desk"]
    assert list_texts(collection, "done") == ["qwerty chair", "the lamp on the desk"]
    assert (len(collection), collection.review(1).comment) == (6, "nonsense")
    assert is_target_legacy or legacy_path.read_bytes() == contents


@pytest.mark.parametrize("seed", range(14, 18))
@pytest.mark.parametrize("works_on_copy", [False, True])
def test_merging_a_copy_gives_the_state_of_whichever_side_went_on(opened, dataset, tmp_path, seed, works_on_copy):
    random = Random(seed)
    collection, editor = opened("cat")
    editor.judge(0, "accepted")
    for _ in range(5):
        act(collection, editor, random.randrange(13), random.randrange(20))
    shutil.copy(dataset / "annotations.sqlite", tmp_path / "ann.sqlite")
    collection, editor = opened("ann", "ann.sqlite" if works_on_copy else None)
    for _ in range(6):
        act(collection, editor, random.randrange(13), random.randrange(20))
    expected = snapshot(collection)
    assert deixis.merge(dataset, [tmp_path / "ann.sqlite"])["conflicts"] == 0
    assert snapshot(opened()[0]) == expected


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_batch_in_any_format_is_merged_into_its_source(opened, dataset, tmp_path, caplog, format_name):
    collection, editor = opened("cat")
    retype(collection, editor, 1, "lamp", "light")
    batch_path = tmp_path / f"batch{FORMATS[format_name]}"
    deixis.export(dataset, batch_path, format=format_name, scene="a")
    batch, batch_editor = opened("ann", "ann.sqlite", batch_path)
    retype(batch, batch_editor, 0, "the", "a red")
    retype(batch, batch_editor, 0, "desk", "wide desk")
    batch_editor.judge(1, "accepted")
    batch_editor.judge(2, "rejected")
    batch_editor.add(spans.replaced(batch[1], "on", "atop"))
    assert [deixis.merge(dataset, [tmp_path / "ann.sqlite"])["taken"] for _ in range(2)] == [4, 0]
    merged, _ = opened()
    assert list_texts(merged, "accepted") == ["the light on the desk"]
    assert list_texts(merged, "rejected") == ["the lamp under the desk"]
    assert (merged[0].id, merged[0].text) == ("d0", "a red chair next to a red wide desk")
    last_words = [(merged[0].text[: link.end].split()[-1], link.objects) for link in merged[0].phrases]
    assert last_words == [("chair", (1,)), ("desk", (0,))]
    assert (merged[4].text, merged.numbers([merged[4].id])) == ("the light atop the desk", {merged[4].id: 4})
    assert not caplog.text


def test_a_batch_merged_without_its_source_is_noted_and_can_be_merged_again(opened, dataset, tmp_path, caplog):
    source = nr3d.write_csv(dataset / "nr3d.csv")
    deixis.export(dataset, tmp_path / "batch.txt", source)
    opened("ann", "ann.sqlite", tmp_path / "batch.txt")[1].judge(1, "rejected")
    deixis.merge(dataset, [tmp_path / "ann.sqlite"])
    assert "descriptions.jsonl does not have" in caplog.text
    caplog.clear()
    assert deixis.merge(dataset, [tmp_path / "ann.sqlite"], annotations=source)["taken"] == 1
    assert list_texts(opened(annotations=source)[0], "rejected") == ["qwerty chair"]
    assert not caplog.text


def test_another_benchmark_that_shares_a_text_keeps_its_own_verdicts(opened, dataset, tmp_path):
    source = nr3d.write_csv(dataset / "nr3d.csv", [("a", 1, "the chair next to the desk"), *nr3d.ROWS[:2]])
    _, editor = opened("ann", "ann.sqlite", source)
    for row in range(3):
        editor.judge(row, "rejected")
    deixis.merge(dataset, [tmp_path / "ann.sqlite"])
    assert list_texts(opened()[0], "rejected") == []
    assert len(list_texts(opened(annotations=source)[0], "rejected")) == 3


def test_merging_the_target_into_itself_is_refused(opened, dataset):
    opened()[1].judge(0, "accepted")
    with pytest.raises(deixis.DeixisError, match="is the store that is merged into"):
        deixis.merge(dataset, [dataset / "annotations.sqlite"])


def test_linking_in_a_batch_without_phrases_keeps_the_other_phrases(opened, dataset, tmp_path):
    deixis.export(dataset, tmp_path / "batch.json", format="scanrefer")
    batch, editor = opened("ann", "ann.sqlite", tmp_path / "batch.json")
    editor.write("Link", {0: spans.aimed_at(spans.linked(batch[0], 4, 9, [2]), [2])})
    deixis.merge(dataset, [tmp_path / "ann.sqlite"])
    merged = opened()[0][0]
    assert (merged.targets, [link.objects for link in merged.phrases]) == ((2,), [(2,), (0,)])
