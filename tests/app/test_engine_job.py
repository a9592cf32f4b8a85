"""The engine's job, in this process."""

import queue

import pytest
import torch

from deixis.app.workers import messages
from deixis.app.workers.engine import Job
from deixis.engine.hints import NO_HINTS
from deixis.engine.models import Models
from deixis.engine.places import DEMO
from deixis.engine.session import Session


@pytest.mark.models
def test_out_of_memory_is_named_and_the_next_question_is_answered(monkeypatch):
    def receive_reply():
        while not isinstance(message := replies.get(timeout=120), messages.Answered | messages.Refused):
            pass
        return message

    replies = queue.SimpleQueue()
    monkeypatch.setattr(Session, "prepare", lambda session, _: session.catalogue)
    job = Job(open_request := messages.Open(DEMO, NO_HINTS), Models(), replies.put)
    with monkeypatch.context() as patch:
        patch.setattr(Session, "ask", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
        job.handle(messages.Ask(1, "the sofa"))
        assert receive_reply().reason.startswith("There is not enough memory")
    job.handle(messages.Ask(2, "the sofa", model="spatial"))
    assert receive_reply().answer.boxes[0].label == "sofa"
    job.handle(open_request)
