"""Requests that reach the reader process behind the opening of another scan."""

from queue import Queue
from types import SimpleNamespace

from deixis.app.workers import messages
from deixis.app.workers.reader import Reader
from deixis.engine.hints import NO_HINTS
from tests.evaluation import office


def test_requests_for_a_replaced_scan_do_not_use_the_new_one(tmp_path):
    scan_path = tmp_path / "b.boxes.json"
    office.write_json(scan_path, office.box_file(office.OBJECTS))
    replies = Queue()
    reader = Reader(SimpleNamespace(send=lambda job, message: replies.put((job, message))))
    reader.handle(2, messages.Open(scan_path, NO_HINTS, remember=False))
    reader.handle(1, messages.Survey(0, (), [5]))
    reader.handle(1, messages.FindVisibility((), [5]))
    reader.handle(1, messages.Save(tmp_path / "a.glb", None, {}))
    reply = next(message for job, message in iter(lambda: replies.get(timeout=60), None) if job == 1)
    assert reply == messages.Saved("a.glb was not saved: another scan was opened first.", failed=True)
    assert not (tmp_path / "a.glb").exists()
