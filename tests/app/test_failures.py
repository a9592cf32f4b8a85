"""The Failures workspace, driven with clicks and keys."""

import csv
import re
from pathlib import Path

import pytest
from msgspec.structs import replace
from PIL import Image
from PySide6.QtCore import QPoint, Qt

import deixis
from deixis.annotate.tags import Tags
from deixis.app.window.failures.replay import check_weights, describe_replay, find_run_candidates
from deixis.engine.evaluation import text_metrics
from deixis.engine.evaluation.benchmarks import read_cases
from deixis.engine.evaluation.dataset import Dataset
from deixis.engine.evaluation.scoring import score_run
from deixis.engine.palette import PREDICTED, TRUE
from tests.app.test_window import LEFT, count_pixels
from tests.evaluation import office


@pytest.fixture
def dataset(tmp_path):
    return office.write_dataset(tmp_path / "set")


@pytest.fixture
def show(qtbot, new_window, dataset):
    def opened(*runs):
        window = new_window()
        window.failures.load([dataset / run for run in runs], dataset, dataset / "scanrefer.json")
        qtbot.waitUntil(lambda: window.failures.drawn, timeout=30_000)
        return window, window.failures.review, window.failures.cases

    return opened


def listed(review):
    return [review.scored.cases[at].text for at in review.rows]


def test_the_arrow_keys_step_through_the_failures_and_their_scenes(qtbot, show, no_models):
    window, review, cases = show("run.jsonl")
    assert (cases.count.text(), window.windowTitle()) == ("7 of 8 cases", "a - Deixis")
    assert [one.caption for one in window.state.highlights] == ["right: chair", "predicted"]
    assert min(count_pixels(window.view.canvas, color) for color in (TRUE, PREDICTED)) > 100
    seen = []
    for key in [Qt.Key.Key_Down, Qt.Key.Key_Right] * 3:
        qtbot.keyClick(cases.table, key)
        qtbot.waitUntil(lambda: window.failures.drawn, timeout=30_000)
        seen.append((window.state.scene.name, review.scored.causes[review.current]))
    assert seen == list(zip(["a", "a", "b", "b", "b", "lost"], office.CAUSES[2:], strict=True))
    assert count_pixels(window.view.canvas, PREDICTED) > 100
    qtbot.keyClick(cases.table, Qt.Key.Key_Left)
    qtbot.waitUntil(lambda: window.failures.drawn and window.state.scene.name == "b", timeout=30_000)
    assert cases.table.hasFocus()
    assert window.backend.engine is None


def test_tiles_bars_search_and_headings_filter_and_sort(qtbot, show, no_models):
    window, review, cases = show("run.jsonl")
    overview = cases.overview
    assert (overview.metrics["acc@0.5"].figure, overview.causes["loose box"].figure) == ("12.50", "+12.5")
    for gauge, count in [
        (overview.metrics["acc@0.25"], 6),
        (overview.subsets["unique by name"], 7),
        (overview.causes["loose box"], 1),
    ]:
        qtbot.mouseClick(gauge, LEFT)
        assert (len(review.rows), gauge.isChecked()) == (count, True)
        qtbot.mouseClick(gauge, LEFT)
    qtbot.keyClicks(cases.search, "CHAIR desk")
    assert listed(review) == ["the chair closest to the desk", "the chair farthest from the desk"]
    for _ in range(2):
        qtbot.mouseClick(cases.table.horizontalHeader().viewport(), LEFT, pos=QPoint(20, 5))
    assert listed(review)[0] == "the chair farthest from the desk"
    qtbot.keyClicks(cases.search, "zz")
    assert (review.case, window.state.highlights) == (None, [])


def test_a_tag_and_a_note_are_saved_at_once_and_change_no_score(qtbot, show, dataset, no_models):
    window, review, cases = show("run.jsonl")
    before = review.scored.summary()
    qtbot.keyClick(cases.table, "a")
    window.failures.card.note.setFocus()
    qtbot.keyClicks(window.failures.card.note, "two are as close")
    assert Tags(dataset).get_tag(review.case) == ("ambiguous", "two are as close")
    cases.outcome.setCurrentText("Tagged")
    assert listed(review) == ["the chair closest to the desk"]
    assert deixis.score(dataset / "run.jsonl", dataset, dataset / "scanrefer.json") == before
    (dataset / "annotations.sqlite").write_text("not a database")
    qtbot.mouseClick(window.failures.card.buttons["wrong label"], LEFT)
    assert "not saved" in window.notice.text()
    assert not window.failures.card.buttons["wrong label"].isChecked()


def test_two_runs_show_what_broke_and_what_was_fixed(show, no_models):
    window, review, cases = show("run.jsonl", "better.jsonl")
    assert listed(review) == ["the chair next to the desk"]
    assert "before" in [one.caption for one in window.state.highlights]
    assert "+50.0 points (95% interval" in cases.overview.change.text()
    cases.outcome.setCurrentText("Fixed")
    assert len(review.rows) == 5


def test_exports_hold_the_listed_cases_and_keep_their_text_as_text(qtbot, show, tmp_path, no_models):
    window, review, _ = show("run.jsonl")
    window.failures.export_table(tmp_path / "cases.csv")
    window.failures.export_figure(tmp_path / "case.png")
    window.failures.export_report(tmp_path / "report.html")
    qtbot.waitUntil((tmp_path / "report.html").exists, timeout=60_000)
    rows = list(csv.DictReader((tmp_path / "cases.csv").read_text("utf-8-sig").splitlines()))
    assert ([row["cause"] for row in rows], rows[2]["text"]) == (office.CAUSES[1:], "'=the <b>bin</b>")
    assert Image.open(tmp_path / "case.png").height > window.view.canvas.height()
    report = (tmp_path / "report.html").read_text("utf-8")
    assert len(set(re.findall(r'src="(data:image/jpeg[^"]{2000,})"', report))) == report.count("src=") == 7
    assert "<b>" not in report
    assert review.current == 1


def test_explore_gets_its_panels_back_and_a_bad_run_changes_nothing(qtbot, show, dataset, no_models):
    window, review, cases = show("run.jsonl")
    window.open(office.write_lines(dataset / "bad.jsonl", [{"id": 1}]))
    qtbot.waitUntil(lambda: "bad.jsonl, line 1" in window.notice.text())
    assert window.failures.review is review
    qtbot.mouseClick(window.workspaces, LEFT, pos=window.workspaces.tabRect(0).center())
    assert (window.objects.isVisible(), cases.isVisible(), window.state.highlights) == (True, False, [])


@pytest.mark.models
def test_an_edited_sentence_is_asked_again_beside_the_truth(qtbot, show):
    window, _, _ = show("run.jsonl")
    field = window.conversation.field
    assert field.text() == "the chair closest to the desk"
    field.setFocus()
    field.selectAll()
    qtbot.keyClicks(field, "the chair farthest from the desk\r")
    qtbot.waitUntil(lambda: not window.state.turns[0].pending, timeout=120_000)
    assert [(one.box.id, one.caption) for one in window.state.highlights] == [
        (2, "chair"),
        (0, "desk"),
        (1, "right: chair"),
    ]
    assert "The run's model is not available here" in window.notice.text()


def test_a_case_is_asked_again_among_the_runs_proposals_or_the_difference_is_reported(dataset):
    proposals = [(7, "chair", office.BOUNDS[2]), (8, "table", office.LOOSE_DESK)]
    office.write_json(dataset / "proposals/a.boxes.json", office.box_file(proposals))
    sources = dataset, dataset / "scanrefer.json"
    scored = score_run(
        office.write_lines(dataset / "p.jsonl", [{"id": "a|1|0", "boxes": [office.BOUNDS[2]]}]), *sources
    )
    candidates = find_run_candidates(scored, 0)
    assert [box.id for box in candidates] == ["p7", "p8"]
    assert describe_replay(scored, None, candidates, "").endswith("Default. It selects among the run's proposals.")

    scored = score_run(office.write_lines(dataset / "q.jsonl", [{"id": "a|1|0", "boxes": [[1] * 6]}]), *sources)
    assert "candidates are unknown" in describe_replay(scored, None, find_run_candidates(scored, 0), "")

    ours = score_run(Path(office.__file__).with_name("version-1") / "ours.jsonl", *sources)
    assert describe_replay(ours, "spatial", find_run_candidates(ours, 0), check_weights(ours.run.header)) == ""
    assert "the run's was Spatial" in describe_replay(ours, "auto", find_run_candidates(ours, 0), "")
    retrained = replace(ours.run.header, model="auto", weights=["synformer3d 0"])
    assert check_weights(retrained) == "The weights of SynFormer3D have changed since the run."


def test_a_run_is_not_drawn_before_its_text_metrics_and_caption_gains(qtbot, new_window, dataset, monkeypatch):
    monkeypatch.setattr(text_metrics, "has_meteor", lambda: False)
    lines = [{"id": "a|3", "answer": "the lamp on the desk", "boxes": []}]
    prompt = {"scene": "a", "level": "object", "task": "caption", "phrases": []}
    captions = [prompt | {"id": 0, "text": "the lamp on the desk", "targets": [3]}]
    captions.append(prompt | {"id": 1, "text": "one grey bin", "targets": [4]})
    window = new_window()
    annotations = office.write_lines(dataset / "captions.jsonl", captions)
    window.failures.load([office.write_lines(dataset / "c.jsonl", lines)], dataset, annotations)
    qtbot.waitUntil(lambda: not window.failures.busy, timeout=60_000)
    assert "cider\N{NO-BREAK SPACE}500.0" in window.failures.cases.overview.words.text()
    assert window.failures.cases.overview.causes["target never proposed"].figure == "+500.0"


def test_a_figure_that_cannot_be_written_is_reported(show, tmp_path, no_models):
    window, _, _ = show("run.jsonl")
    window.failures.export_figure(tmp_path / "absent" / "case.png")
    assert "Cannot write" in window.notice.text()


def test_a_tag_on_a_case_of_the_demo_is_stored_outside_the_package(qtbot, new_window, tmp_path, no_models):
    demo = Dataset("demo").folder
    case = read_cases(demo / "descriptions.jsonl", task="ground")[0]
    package_files = set(demo.rglob("*"))
    window = new_window()
    run = office.write_lines(tmp_path / "run.jsonl", [{"id": case.id, "boxes": [[0] * 6]}])
    window.failures.load([run], Path("demo"), demo / "descriptions.jsonl")
    qtbot.waitUntil(lambda: not window.failures.loading, timeout=60_000)
    qtbot.mouseClick(window.failures.card.buttons["ambiguous"], LEFT)
    assert Tags(demo).get_tag(window.failures.review.case).tag == "ambiguous"
    assert set(demo.rglob("*")) == package_files
