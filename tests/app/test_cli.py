import json
import subprocess
import sys
import time

import numpy as np
import pytest
import trimesh
from PIL import Image

from deixis.app import system
from tests import rooms


def deixis(*arguments, **options):
    command = [sys.executable, "-P", "-m", "deixis", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def records(*arguments):
    result = deixis(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_info_and_convert(scan, tmp_path):
    (facts,) = records("info", scan)
    assert (facts["frames"], facts["skipped_frames"]) == (12, 0)
    assert np.allclose(facts["up"], rooms.TILTED[:3, 2], atol=0.005)
    assert deixis("convert", scan, tmp_path / "a.h5").returncode == 0
    assert records("info", tmp_path / "a.h5") == [facts]


@pytest.mark.models
def test_a_scan_goes_to_other_viewers_alone_with_answers_or_with_descriptions(labelled_scan, tmp_path):
    sofa = rooms.FURNITURE[3].transformed(rooms.TILTED)
    text = {"id": 0, "scene": "room", "level": "object", "text": "my seat", "targets": [sofa.id], "phrases": []}
    (tmp_path / "room.descriptions.jsonl").write_text(json.dumps(text))
    boxes = rooms.write_boxes(tmp_path / "only.boxes.json", source_from_room=rooms.TILTED)
    assert records("export", labelled_scan, tmp_path / "texts.glb") == [{"descriptions": 1, "objects": 1}]
    assert deixis("ask", boxes, "the sofa", "--save", tmp_path / "asked.glb").returncode == 0
    for name in ("texts", "asked"):
        (box,) = (one for key, one in trimesh.load(tmp_path / f"{name}.glb").geometry.items() if key != "points")
        assert np.allclose(box.metadata["center"], sofa.center, atol=1e-4)

    assert deixis("convert", labelled_scan, tmp_path / "all.ply").returncode == 0
    assert len(trimesh.load(tmp_path / "all.ply").vertices) >= records("info", labelled_scan)[0]["points"]
    assert "exists" in deixis("convert", labelled_scan, tmp_path / "all.ply").stderr


def test_frames(scan):
    assert records("frames", scan, "--max", 3, "--uniform")[0]["order"] == [0, 5, 11]
    (chosen,) = records("frames", scan, "--coverage", 0.8)
    assert chosen["coverage"][-2] < 0.8 <= chosen["coverage"][-1]


def test_given_objects_come_back_in_the_sources_coordinates_without_a_model(labelled_scan, no_models):
    (found,) = records("objects", labelled_scan)
    for box, true in zip(found["objects"], rooms.FURNITURE, strict=True):
        assert (box["id"], box["label"]) == (true.id, true.label)
        for field in ("center", "size", "rotation"):
            assert np.allclose(box[field], getattr(true.transformed(rooms.TILTED), field), atol=1e-5)


@pytest.mark.models
def test_ask_answers_each_text_in_order(lounge, tmp_path):
    (tmp_path / "texts.txt").write_bytes("\ufeffwhat colour is the carpet?\r\n\r\nthe giraffe\r\n".encode())
    sofa, carpet, giraffe = records("ask", lounge, "the sofa", "--from", tmp_path / "texts.txt")
    assert (sofa["task"], sofa["answer"], sofa["boxes"][0]["label"]) == ("ground", None, "sofa")
    assert carpet["text"] == "what colour is the carpet?"
    assert "blue" in carpet["answer"].lower()
    assert giraffe["boxes"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "nowhere"], "does not exist"),
        (["info", "room/images/0.png"], "not a kind of file"),
        (["frames", "room", "--coverage", "95"], "at most 1"),
        (["ask", "room"], "nothing to ask"),
        (["ask", "room", "--from", "nothing.txt"], "nothing.txt does not exist"),
        (["ask", "room", "the sofa", "--model", "gpt"], "no model 'gpt'"),
        (["ask", "room", "the sofa"], "could not be downloaded"),
        (["view", "nowhere", "--screenshot", "a.png"], "does not exist"),
        (["aks"], "neither a command nor a scan"),
    ],
)
def test_a_mistake_is_one_message_and_a_failure(scan, no_models, arguments, message):
    result = deixis(*arguments, cwd=scan.parent)
    said = [line for line in result.stderr.splitlines() if not line.endswith("...")]
    assert (result.returncode, result.stdout, len(said)) == (1, "", 1)
    assert message in said[0]


def test_a_screenshot_shows_the_scan_from_a_folder_full_of_the_users_own_modules(scan, tmp_path, no_models):
    for name in ("engine", "app", "numpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user code ran')")
    assert deixis("view", scan, "--screenshot", "a.png", cwd=tmp_path).returncode == 0
    picture = np.asarray(Image.open(tmp_path / "a.png").convert("RGB")).astype(int)
    middle = picture[100:600, 300:1000]
    assert (np.abs(middle - rooms.FURNITURE[3].color).max(axis=2) < 30).sum() > 500


def test_the_window_takes_real_keys_and_leaves_no_process_behind(scan, no_models):
    def xdotool(*arguments):
        return subprocess.check_output(["xdotool", *arguments], text=True, timeout=60).strip()

    command = [sys.executable, "-m", "deixis", "view", scan]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        xdotool("windowfocus", "--sync", xdotool("search", "--sync", "--onlyvisible", "--name", "^room - Deixis$"))
        time.sleep(0.5)
        xdotool("key", "ctrl+q")
        _, errors = process.communicate(timeout=60)  # The children share this pipe, so it closes only once they have.
    assert (process.returncode, errors) == (0, b"")


def test_the_windows_process_never_imports_a_model_library():
    script = "import sys, deixis.app.window.application; print({'torch', 'open3d', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_doctor_checks_opengl_and_notes_absent_models(no_models):
    states = {finding["subject"]: finding["state"] for finding in records("doctor")}
    assert (states["OpenGL"], states["google/siglip-base-patch16-224"]) == ("ok", "note")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs system libraries")
def test_a_missing_library_is_named_with_its_package(tmp_path, monkeypatch):
    (tmp_path / "list.txt").write_text("libGL.so.1 libgl1 window\nlibabsent.so.9 libabsent9 window\n")
    monkeypatch.setattr(system, "_LIST", tmp_path / "list.txt")
    with pytest.raises(system.DeixisError, match=r"libabsent\.so\.9 not found.*install libabsent9$"):
        system.check_window_can_open()
