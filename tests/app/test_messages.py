"""What every command prints on standard error: notes, and one message for a failure."""

import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest

from deixis.app import cli
from deixis.app.note_printing import MAX_GROUPS, print_notes
from deixis.engine.notes import emit_note
from tests import rooms
from tests.annotate.conftest import write_set
from tests.synvl3d.conftest import libraries  # noqa: F401

DEEP_JSON = "[" * 400_000 + "]" * 400_000


@pytest.fixture
def run_main(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in this process, and returns its exit code or message, and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("atexit.register", lambda function: function)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["deixis", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_request:
            cli.main()
        return exit_request.value.code, capsys.readouterr()

    return run_main


def test_notes_are_printed_once_and_bounded(capsys):
    with print_notes():
        for index in [*range(1500), *range(1500)]:
            emit_note(f"scene{index}: {index % 7} frames were skipped.")
        emit_note("A label has \x1b[2J in it.")
    assert capsys.readouterr().err.splitlines() == [
        *(f"note: scene{index}: {index} frames were skipped." for index in range(3)),
        "note: A label has  [2J in it.",
        "note: 1,497 more like this: scene0: 0 frames were skipped.",
    ]
    with print_notes():
        for index in range(1500):
            emit_note("x" * (index + 1))
    assert len(capsys.readouterr().err.splitlines()) == MAX_GROUPS + 1


@pytest.mark.parametrize("command", ["info", "info --json", "frames --json", "objects --json", "graph", "convert"])
def test_a_readers_note_reaches_the_user_once(run_main, tmp_path, command):
    scan = rooms.write_pose_list(tmp_path / "room", shots=rooms.walk(3))
    rooms.write_boxes(tmp_path / "room.boxes.json")
    name, *options = command.split()
    exit_code, output = run_main(name, scan, *options, *["out.ply"] * (name == "convert"))
    assert not exit_code
    assert (output.err if options else output.out + output.err).count("The objects are those in") == 1
    if options:
        assert json.loads(output.out)


@pytest.mark.parametrize(
    "command",
    [
        "objects deep.boxes.json",
        "score deep.jsonl --dataset set",
        "score deep.json --dataset set",
        "eval set deep.json --out run.jsonl",
        "check set deep.jsonl",
        "export set out.jsonl --annotations deep.json",
        "ask set/scenes/a.boxes.json chair --model model",
        "train deep.toml",
        "info deep.house",
    ],
)
def test_deeply_nested_input_is_one_message(run_main, tmp_path, command):
    write_set(tmp_path / "set")
    (tmp_path / "model").mkdir()
    for name in ("deep.boxes.json", "deep.jsonl", "deep.json", "deep.house", "model/model.json"):
        (tmp_path / name).write_text(f'{{"x": {DEEP_JSON}}}\n')
    (tmp_path / "deep.toml").write_text(f"x = {DEEP_JSON}\n")
    message, _ = run_main(*command.split())
    assert message.startswith("deixis: ")
    assert "nested too deeply" in message


def test_a_query_that_is_not_utf8_is_one_message(run_main):
    message, _ = run_main("ask", "demo", os.fsdecode(b"the caf\xe9"))
    assert message == "deixis: The text is not valid UTF-8, at character 8."


def test_a_bad_line_of_queries_is_named_and_an_invisible_one_is_blank(run_main, tmp_path):
    (tmp_path / "queries.txt").write_text("the sofa\r\n\u200b\u00a0\r\n???\r\n", "utf-8-sig")
    message, _ = run_main("ask", "demo", "--from", "queries.txt")
    assert message == "deixis: queries.txt, line 3: There is nothing to ask: the text has no words."


def test_running_out_of_memory_is_one_message(run_main, monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.opening.open_scene", lambda *_, **__: bytearray(2**58))
    message, _ = run_main("info", "demo")
    assert message.startswith("deixis: There is not enough memory.")


@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group")
def test_ctrl_c_is_one_message_even_with_workers(tmp_path, libraries):  # noqa: F811
    command = [sys.executable, "-m", "deixis", "synth", tmp_path / "out", "--houses", "500", "--workers", "2"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("out/scenes/*")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 130
    assert [line for line in errors.splitlines() if not line.endswith("...")] == ["deixis: Interrupted."]


@pytest.mark.skipif(not find_spec("triton"), reason="only its bindings report leaks")
def test_nothing_is_reported_as_leaked_at_exit():
    source = "import triton; from deixis.app import cli; cli.main()"
    assert subprocess.run([sys.executable, "-c", source, "--version"], capture_output=True).stderr == b""
