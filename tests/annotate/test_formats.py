"""Reading each annotation format, and exporting to each with a read-back."""

import csv
import itertools
import json
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as replace_fields

import deixis
from deixis.annotate import encoders, exporting
from deixis.annotate.collection import Filter
from deixis.annotate.exporting import FORMATS
from deixis.annotate.importing import read_texts
from deixis.engine.evaluation.benchmarks import read_cases
from deixis.engine.scene.description import Description, inline
from deixis.engine.scene.readers.boxes import read_boxes
from tests.annotate.conftest import TEXTS, described, write_set
from tests.app.test_cli import records
from tests.evaluation import office

NR3D = """stimulus_id,utterance,scan_id,instance_type,target_id,tokens,dataset,mentions_target_class,speaker_id
a-chair-2-1-2,That one,a,chair,1,"['that', 'one']",nr3d,False,7
a-chair-2-1-2,Left chiar,a,chair,1,"['left', 'chair']",nr3d,True,8
a-chair-2-1-2,The chair by the desk,a,chair,1,"['the', 'chair', 'by', 'the', 'desk']",nr3d,True,9
"""
SR3D = """scan_id,target_id,utterance,stimulus_id,coarse_reference_type,anchor_ids,dataset
a,1,the chair near the desk,a-chair-2-1-2,horizontal,[0],sr3d
a,3,the lamp on the desk,a-lamp-1-3,support,[0],sr3d
"""
FRAGMENTS = st.text(["a", " ", "\r", "\n", "\t", "🪑", "İ", "\u0301", "\u2028", *"\"',;\\=-()", "2"], max_size=5)
OBJECT_IDS = st.lists(st.sampled_from([0, 1, 2, 3, "4"]), max_size=2, unique=True)


@st.composite
def generate_row(draw):
    text = draw(FRAGMENTS)
    phrases = []
    for noun in draw(st.lists(st.sampled_from(["chair", "trash can", "blue lamp", "TV."]), min_size=1, max_size=3)):
        phrases.append({"start": len(text), "end": len(text) + len(noun), "objects": draw(OBJECT_IDS)})
        text += f"{noun} {draw(FRAGMENTS)}"
    task = draw(st.sampled_from(["ground", "ground", "ground", "question", "caption"]))
    return {
        "scene": draw(st.sampled_from("ab")),
        "level": draw(st.sampled_from(["object", "room"])),
        "text": text,
        "targets": draw(st.sampled_from([[1], *(phrase["objects"] for phrase in phrases)])),
        "phrases": phrases,
        "task": task,
        "answers": [draw(FRAGMENTS)] if task == "question" else [],
        "split": draw(st.sampled_from([None, "train"])),
    }


def get_meaning(description):
    targets = set(map(str, description.targets))
    return description.scene, description.text.split(), targets, description.purpose, description.answers


def list_phrases(description):
    return [
        ("".join(description.text[link.start : link.end].split()), set(map(str, link.objects)))
        for link in description.phrases
    ]


def export_file(dataset, source_path, format_name, name="out", **options):
    output_path = source_path.with_name(f"{name}{FORMATS[format_name]}")
    return output_path, deixis.export(dataset, output_path, source_path, format=format_name, **options)


def export_and_check(dataset, source_path, format_name, name):
    """Assert that the export keeps each meaning and counts each loss, and return its path."""
    output_path, outcome = export_file(dataset, source_path, format_name, name)
    sources = list(read_texts(source_path))
    results = list(read_texts(output_path))
    assert (outcome["written"], outcome["left_out"]) == (len(results), len(sources) - len(results))
    remaining = iter(sources)
    pairs = [(next(s for s in remaining if get_meaning(s) == get_meaning(result)), result) for result in results]
    if not outcome["left_out"]:  # Otherwise equal meanings make the pairs ambiguous.
        expected_counts = {
            "id": sum(source.id != result.id for source, result in pairs),
            "whitespace": sum(source.text != result.text for source, result in pairs),
            "phrases": sum(list_phrases(source) != list_phrases(result) for source, result in pairs),
            "level": sum(source.level != result.level for source, result in pairs),
            "split": sum(source.split != result.split for source, result in pairs),
        }
        assert {name: outcome["dropped"].get(name, 0) for name in expected_counts} == expected_counts
    if format_name == "grounded":
        assert not outcome["left_out"]
    if format_name == "jsonl":
        assert (results, outcome["dropped"]) == (sources, {})
    return output_path


@pytest.mark.parametrize("first_format", FORMATS)
@settings(max_examples=4, deadline=None, derandomize=True, phases=[Phase.generate])
@given(rows=st.lists(generate_row(), min_size=1, max_size=5))
def test_every_pair_of_formats_keeps_the_meaning_and_counts_each_loss(first_format, rows):
    with tempfile.TemporaryDirectory() as directory:
        dataset = write_set(Path(directory))
        rows = [described("", *TEXTS[0]), *(row | {"id": f"d{index}"} for index, row in enumerate(rows))]
        source_path = office.write_lines(dataset / "descriptions.jsonl", rows)
        first_path = export_and_check(dataset, source_path, first_format, "first")
        for second_format in FORMATS:
            second_path = export_and_check(dataset, first_path, second_format, f"second-{second_format}")
            if second_format == first_format:
                assert list(read_texts(second_path)) == list(read_texts(first_path))


@pytest.mark.parametrize(
    ("format_name", "left_out", "dropped"),
    [
        ("jsonl", 0, {}),
        ("inline", 0, {"id": 6, "split": 1, "held_out": 1, "viewpoint": 1}),
        ("grounded", 0, {"id": 6, "split": 1, "held_out": 1, "viewpoint": 1}),
        ("scanents3d", 2, {"id": 4}),
        ("scanrefer", 2, {"id": 4, "phrases": 4}),
        ("nr3d", 2, {"id": 4}),
        ("multi3drefer", 1, {"id": 5, "phrases": 5, "split": 1, "held_out": 1}),
    ],
)
def test_export_counts_what_a_format_cannot_hold(dataset, format_name, left_out, dropped):
    rows = [
        *(described(index, *text) for index, text in enumerate(TEXTS)),
        described(7, "a", "all the chairs(1,2)", split="train", held_out=True),
        described(8, "a", "which desk(0)?", answers=["this"], viewpoint=[[0, 0, 1], [1, 0, 0]]),
    ]
    _, outcome = export_file(dataset, office.write_lines(dataset / "descriptions.jsonl", rows), format_name)
    assert (outcome["left_out"], outcome["dropped"]) == (left_out, dropped)


@pytest.mark.parametrize("format_name", ["inline", "grounded"])
def test_target_and_task_survive_formats_that_imply_them(dataset, format_name):
    rows = [
        described(0, "a", "Find the desk(0). Pick the lamp(3) on it.", targets=[3]),
        described(1, "a", "what stands on the desk(0)", targets=[3]),
        described(2, "a", "the desk(0) has no sofa(none)", targets=[]),
        described(3, "a", "This is a lamp(3).", task="caption"),
        described(4, "a", '"What is by the desk(0)?"', targets=[1], answers=["a\tchair"]),
    ]
    source_path = office.write_lines(dataset / "a.jsonl", rows)
    output_path, _ = export_file(dataset, source_path, format_name)
    assert list(map(get_meaning, read_texts(output_path))) == list(map(get_meaning, read_texts(source_path)))


def test_text_that_would_read_back_wrong_loses_its_phrases_or_is_left_out(dataset):
    rows = [
        described(0, "a", "the lamp!", targets=[3], phrases=[{"start": 4, "end": 9, "objects": [3]}]),
        described(1, "a", "the chair(1)") | {"text": "the chair in room (2)"},
    ]
    output_path, outcome = export_file(dataset, office.write_lines(dataset / "a.jsonl", rows), "inline")
    assert output_path.read_text() == 'a\tthe lamp!\t{"targets":[3]}\n'
    assert (outcome["left_out_reasons"], outcome["dropped"]) == ({"unsupported": 1}, {"id": 1, "phrases": 1})


def test_nothing_is_written_if_the_file_does_not_read_back(dataset, monkeypatch):
    def encode_truncated(records, get_labels):
        yield b"".join(jsonl.encode(records, get_labels))[:-9]

    jsonl = encoders.FORMATS["jsonl"]
    monkeypatch.setitem(encoders.FORMATS, "jsonl", jsonl._replace(encode=encode_truncated))
    (output_directory := dataset / "output").mkdir()
    with pytest.raises(deixis.DeixisError, match=r"cannot be read back: out\.jsonl, line 4"):
        deixis.export(dataset, output_directory / "out.jsonl")
    assert not list(output_directory.iterdir())


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_nr3d_keeps_its_unscored_rows_and_its_columns(dataset):
    (source_path := dataset / "nr3d.csv").write_text(NR3D)
    output_path, outcome = export_file(dataset, source_path, "nr3d")
    assert read_csv(output_path) == read_csv(source_path)
    assert (outcome["written"], outcome["left_out"], outcome["dropped"]) == (3, 0, {})
    _, outcome = export_file(dataset, source_path, "scanrefer")
    assert outcome["left_out_reasons"] == {"unscored": 1}
    assert outcome["dropped"] == dict.fromkeys(["id", "mentions_target_class", "speaker_id", "stimulus_id"], 2)


def test_nr3d_ids_survive_a_rejection_and_a_new_target(dataset, opened):
    (source_path := dataset / "nr3d.csv").write_text(NR3D + NR3D.splitlines()[-1].replace("by", "at"))
    collection, editor = opened(annotations=source_path)
    editor.judge(0, "rejected")
    editor.write("Retarget", {1: replace_fields(collection[1], targets=(3,))})
    output_path, _ = export_file(dataset, source_path, "nr3d")
    assert [(case.id, case.targets) for case in read_cases(output_path)] == [("a|1|2", ("3",)), ("a|1|3", ("1",))]
    assert [row["stimulus_id"] for row in read_csv(output_path)] == ["a-chair-2-1-2", "a-lamp-1-3", "a-chair-2-1-2"]


def test_scanrefer_ids_stay_unique_and_unchanged_after_a_new_target(dataset, opened):
    row = {"scene_id": "a", "object_name": "chair", "ann_id": "0", "description": "the chair"}
    source_path = office.write_json(dataset / "a.json", [row | {"object_id": "1"}, row | {"object_id": "2"}])
    collection, editor = opened(annotations=source_path)
    editor.write("Retarget", {0: replace_fields(collection[0], targets=(2,))})
    output_path, _ = export_file(dataset, source_path, "scanrefer")
    assert [(case.id, case.targets) for case in read_cases(output_path)] == [("a|1|0", ("2",)), ("a|2|0", ("2",))]
    assert len({row["ann_id"] for row in json.loads(output_path.read_text())}) == 2


def test_sr3d_keeps_its_anchors_and_types_through_jsonl_until_the_text_changes(dataset, opened):
    (source_path := dataset / "sr3d.csv").write_text(SR3D)
    jsonl_path, _ = export_file(dataset, source_path, "jsonl")
    output_path, outcome = export_file(dataset, jsonl_path, "nr3d")
    assert (read_cases(output_path), outcome["dropped"]) == (read_cases(source_path), {})

    collection, editor = opened(annotations=source_path)
    editor.write("Type", {0: replace_fields(collection[0], text="the chair left of the bin")})
    output_path, outcome = export_file(dataset, source_path, "nr3d", "edited")
    assert [(case.anchors, case.subsets[1:]) for case in read_cases(output_path)] == [
        ((), ("view-dependent",)),
        (("0",), ("view-independent", "support")),
    ]
    assert outcome["dropped"] == {"anchor_ids": 1, "coarse_reference_type": 1}


@pytest.mark.parametrize("format_name", ["nr3d", "inline"])
def test_a_text_is_never_written_as_a_formula(dataset, format_name):
    texts = ["=1+1 chair", "+chair", "-chair", "@chair", "'=chair", "'tis a chair"]
    rows = [described(index, "a", text, targets=[1]) for index, text in enumerate(texts)]
    output_path, _ = export_file(dataset, office.write_lines(dataset / "a.jsonl", rows), format_name)
    rows = csv.reader(output_path.read_text().splitlines(), delimiter="," if format_name == "nr3d" else "\t")
    assert not [cell for cell in itertools.chain(*rows) if cell.startswith(tuple("=+-@"))]
    assert [description.text for description in read_texts(output_path)] == texts


def test_sqa3d_pose_is_kept_or_counted_and_a_changed_answer_is_read(dataset):
    question = {"scene_id": "a", "question_id": 5, "situation": "I sit.", "question": "What is behind me?"}
    pose = {"position": {"x": 1, "y": 2, "z": 0}, "rotation": {"_x": 0, "_y": 0, "_z": 0.6, "_w": 0.8}}
    source_path = office.write_json(dataset / "questions.json", {"questions": [question]})
    for answer in ("desk", "trash can"):
        annotation = {"question_id": 5, "answers": [{"answer": answer}], **pose}
        office.write_json(dataset / "sqa_annotations.json", {"annotations": [annotation]})
        output_path, outcome = export_file(dataset, source_path, "jsonl", answer)
        row = json.loads(output_path.read_text())
        assert (row["answers"], outcome["dropped"]) == ([answer], {})
        assert pose.items() <= row["source_fields"]["sqa3d"].items()
    assert {"position", "rotation"} <= export_file(dataset, source_path, "inline")[1]["dropped"].keys()


def test_verdicts_and_authors_are_kept_in_jsonl_and_counted_elsewhere(dataset, opened):
    opened("ann")[1].judge(1, "accepted")
    output_path, _ = export_file(dataset, dataset / "descriptions.jsonl", "jsonl", state="accepted")
    review = json.loads(output_path.read_text())["review"]
    assert (review["verdict"], review["done"]["who"]) == ("accepted", "ann")
    _, outcome = export_file(dataset, dataset / "descriptions.jsonl", "grounded", state="accepted")
    assert outcome["dropped"] == {"id": 1, "verdict": 1, "author": 1}


def test_exporting_rejected_descriptions_emits_a_note(dataset, opened, caplog):
    opened()[1].judge(1, "rejected")
    assert deixis.export(dataset, dataset / "kept.jsonl")["written"] == 3
    assert "rejected" not in caplog.text
    assert deixis.export(dataset, dataset / "all.jsonl", state="all")["written"] == 4
    assert "all.jsonl: it has rejected descriptions" in caplog.text


def test_unknown_fields_are_kept_unless_they_hold_an_absolute_path(dataset):
    row = described(0, *TEXTS[0], batch=7, image="/home/ann/a.jpg", origin={"file": "C:\\Users\\ann\\a.txt"})
    row["phrases"][0]["label"] = "chair"
    output_path, outcome = export_file(dataset, office.write_lines(dataset / "a.jsonl", [row]), "jsonl")
    assert json.loads(output_path.read_text())["batch"] == 7
    assert "ann" not in output_path.read_text()
    assert outcome["dropped"] == {"image": 1, "origin": 1, "phrases.label": 1}


def test_drafts_and_links_to_deleted_objects_are_left_out_and_counted(dataset, opened, tmp_path):
    collection, editor = opened()
    editor.delete_object("a", collection.site("a").boxes[3])
    editor.add(Description("", "a", "object", "an unlinked text", (), ()))
    output_path = tmp_path / "out.jsonl"
    outcome = exporting.export(collection, Filter("kept"), output_path, None)
    assert [description.id for description in read_texts(output_path)] == ["d0", "d3"]
    assert exporting.format_export_summary(outcome, Path("out.jsonl")).startswith("Wrote 2 to out.jsonl. Left out: ")
    assert (outcome["left_out"], outcome["left_out_reasons"]) == (3, {"deleted_object": 2, "draft": 1})
    assert [box.id for box in read_boxes(tmp_path / "out-objects/a.boxes.json").boxes] == [0, 1, 2, 4]


def test_ids_replace_the_filter(opened, tmp_path):
    exporting.export(opened()[0], Filter("rejected"), tmp_path / "out.jsonl", None, ids=["d2", "d0"])
    assert [description.id for description in read_texts(tmp_path / "out.jsonl")] == ["d0", "d2"]


def test_the_second_of_two_concurrent_exports_is_refused(dataset, tmp_path, monkeypatch):
    is_writing = threading.Event()
    may_finish = threading.Event()

    def encode_when_released(records, get_labels):
        is_writing.set()
        may_finish.wait(30)
        return jsonl.encode(records, get_labels)

    jsonl = encoders.FORMATS["jsonl"]
    monkeypatch.setitem(encoders.FORMATS, "jsonl", jsonl._replace(encode=encode_when_released))
    with ThreadPoolExecutor() as executor:
        first_export = executor.submit(deixis.export, dataset, tmp_path / "out.jsonl", scene="a")
        assert is_writing.wait(30)
        with pytest.raises(deixis.DeixisError, match="Another export is writing"):
            deixis.export(dataset, tmp_path / "out.jsonl", scene="b")
        may_finish.set()
    assert first_export.result()["written"] == len(list(read_texts(tmp_path / "out.jsonl"))) == 3


def test_scanents3d_is_read_by_its_tokens_in_json_and_csv(tmp_path):
    text = "The  Toaster-oven, by the sinks."
    tokens = ["the", "toaster", "oven", ",", "by", "the", "sinks"]
    entities = [[[1, 2], ["45_toaster_oven"]], [[6], ["2_sink", "3_sink"]]]
    row = {"scene_id": "s", "object_id": "45", "object_name": "oven", "ann_id": "0", "description": text}
    json_path = office.write_json(tmp_path / "a.json", [row | {"token": tokens, "entities": entities}])
    (tmp_path / "a.csv").write_text(
        f'stimulus_id,scan_id,target_id,utterance,tokens,entities\ns-oven-1-45,s,45,"{text}","{tokens}","{entities}"\n'
    )
    for path in (json_path, tmp_path / "a.csv"):
        (description,) = read_texts(path)
        assert inline(description.text, description.phrases) == "The  Toaster-oven(45), by the sinks(2,3)."
        assert description.targets == (45,)


def test_inline_marks_survive_spreadsheet_quotes_and_unicode_punctuation(tmp_path):
    (tmp_path / "a.txt").write_text(
        '\ufeff"a"\t"the ""big"" cafe\u0301\uff081\uff09 by the trash\xa0cans\xa0(2,\xa03)"\r\n\r\n'
        'a\t"my" desk(0), "or so"',
        "utf-8",
    )
    first, second = read_texts(tmp_path / "a.txt")
    assert (first.scene, first.text[:9], second.text) == ("a", 'the "big"', '"my" desk, "or so"')
    assert list_phrases(first) == [("cafe\u0301", {"1"}), ("trashcans", {"2", "3"})]


def test_inline_header_is_skipped_and_swapped_cells_are_refused(tmp_path):
    (path := tmp_path / "a.txt").write_text("Scene\tText\nroom (2)\tthe desk(0)\n")
    assert [(description.scene, description.targets) for description in read_texts(path)] == [("room (2)", (0,))]
    path.write_text("the desk(0)\ta\n")
    with pytest.raises(deixis.DeixisError, match="line 1: the scene's name must come before"):
        list(read_texts(path))


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.json", "NESTED"),
        ("a.jsonl", '{"id": 0, "other": NESTED}'),
        ("a.txt", 'a\tthe desk(0)\t{"targets": NESTED}'),
    ],
)
def test_deeply_nested_json_gives_one_message(dataset, name, template):
    (dataset / name).write_text(template.replace("NESTED", "[" * 400_000 + "]" * 400_000))
    with pytest.raises(deixis.DeixisError, match=rf"{name}.*(nested too deeply|must be a JSON object)") as error:
        deixis.export(dataset, dataset / "out.jsonl", dataset / name)
    assert len(str(error.value)) < 400


def test_edits_to_a_file_without_ids_stay_with_their_own_lines(opened, tmp_path):
    (path := tmp_path / "a.txt").write_text("a\tthe chair(1)\n")
    opened(annotations=path)[1].judge(0, "rejected")
    path.write_text("a\tthe desk(0)\na\tthe chair(1)\n")
    assert [opened(annotations=path)[0].review(row).verdict for row in range(2)] == ["", "rejected"]


def test_the_command_writes_corrections_and_edited_scenes_and_never_replaces_a_file(opened, dataset, tmp_path):
    collection, editor = opened(annotations=dataset / "scanrefer.json")
    editor.judge(1, "rejected")
    editor.change_object("a", replace(collection.site("a").boxes[1], label="stool"), "Relabel")
    options = "--annotations", dataset / "scanrefer.json", "--format", "scanrefer"
    assert records("export", dataset, tmp_path / "new.json", *options)[0]["written"] == 7
    rows = json.loads((tmp_path / "new.json").read_text())
    assert [(row["ann_id"], row["object_name"]) for row in rows[:2]] == [("0", "stool"), ("2", "lamp")]
    assert read_boxes(tmp_path / "new-objects" / "a.boxes.json").boxes[1].label == "stool"
    with pytest.raises(deixis.DeixisError, match="already exists"):
        deixis.export(dataset, dataset / "descriptions.jsonl")
    assert deixis.export(dataset, tmp_path / "new.txt")["scenes"] == 1, "an identical directory is reused"
    editor.change_object("a", replace(collection.site("a").boxes[1], label="bench"), "Relabel")
    with pytest.raises(deixis.DeixisError, match="new-objects already exists"):
        deixis.export(dataset, tmp_path / "new.jsonl")
    assert not (tmp_path / "new.jsonl").exists()


@pytest.mark.parametrize("name", ["out.jsonl", "out.glb"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scene": "c"}, "none has --scene 'c'. The source's values: a, b."),
        ({"task": "grounding"}, "none has --task 'grounding'. The source's values: ground."),
        ({"split": "val"}, "none has --split 'val'. The source's values: none."),
        ({"scene": "a", "state": "accepted"}, "passes --state 'accepted' --scene 'a'."),
    ],
)
def test_an_empty_selection_names_its_options(dataset, tmp_path, name, options, message):
    with pytest.raises(deixis.DeixisError, match=message):
        deixis.export(dataset, tmp_path / name, **options)
    assert not (tmp_path / name).exists()
