import pytest

import deixis
from deixis import Session
from deixis.engine.places import DEMO, PREPARED
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.readers import questions_beside
from deixis.engine.synvl3d.houses.house import read_house
from tests.app import test_cli
from tests.synvl3d.conftest import records

FOLDER = PREPARED.parent


def test_it_is_small_credited_and_never_trained_on():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*") if path.is_file()) < 15e6
    borrowed = {
        piece.model for piece in read_house(FOLDER / "demo.house").pieces if not piece.model.startswith("Deixis#")
    }
    assert {line.split(": ")[0] for line in (FOLDER / "CREDITS.txt").read_text("utf-8").splitlines()[2:]} == borrowed
    assert {(one["scene"], one["split"]) for one in records(FOLDER)} == {("demo", "test")}


def test_it_answers_with_no_models_no_furniture_and_an_empty_cache(tmp_path, monkeypatch):
    for name, value in {"HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 1, "DEIXIS_FURNITURE": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    (answer,) = test_cli.records("ask", "demo", "the plant next to the sofa")
    assert [(box["id"], box["room"]) for box in answer["boxes"]] == [(44, 1)]
    assert {"subject": 38, "relation": "on", "anchors": [37]} in test_cli.records("graph", "demo")


def test_a_scan_of_the_users_that_is_called_demo_comes_first(scan, monkeypatch):
    monkeypatch.chdir(scan.parent)
    assert len(deixis.open("demo").scene.rooms) == 4
    scan.rename("demo")
    assert len(deixis.open("demo").scene.frames) == 12


def test_a_room_that_is_named_confines_the_search():
    session = deixis.open("demo")
    found = [
        [box.id for box in session.ask(text).boxes]
        for text in ("the window in the kitchen", "In the bathroom, find the trash can.", "the bed in the kitchen")
    ]
    assert found == [[5], [85], []]
    assert session.ask("How many chairs are in the kitchen?").answer == "5."
    assert {box.id for box in session.ask("What is on the coffee table?").boxes} == {38, 39}


@pytest.mark.models
def test_every_suggestion_gets_the_right_answer_and_no_picture_needs_encoding(models, cache_folder):
    session = Session(open_scene(DEMO), models=models)
    session.prepare()
    recomputed_entries = [*cache_folder.glob("crop-*"), *cache_folder.glob("tokens-*")]
    assert not recomputed_entries, "run python -m deixis.engine.demo --prepare-only"
    expected = {
        "the plant next to the sofa": ("", [44]),
        "all the chairs": ("", [22, 45, 56, 57, 108, 109, 110, 111, 112]),
        "What is on the coffee table?": ("book", [38, 39]),
        "the picture above the bed": ("", [15]),
        "How many plants are there?": ("5", [27, 30, 44, 54, 70]),
        "the green trash can": ("", [85]),
        "What colour is the sofa?": ("green", [36]),
        "the plant on the desk": ("", [27]),
        "Where is the washing machine?": ("near", [84]),
        "the plant closest to the bookcase": ("", [70]),
        "Is there a piano?": ("no", []),
        "Describe the bed": ("red", [11]),
    }
    assert list(expected) == list(questions_beside(DEMO))
    for text, (word, ids) in expected.items():
        answer = session.ask(text)
        assert word in (answer.answer or "").lower(), text
        assert sorted(box.id for box in answer.boxes) == ids, text
