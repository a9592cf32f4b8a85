"""TensorBoard event files, written synchronously so that a full disk is an ordinary error."""

import io
import os
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from deixis.engine.errors import writing
from deixis.engine.training.journal import Entry


class EventWriter:
    def __init__(self, directory: Path, first_step: int) -> None:
        """Start a new file, which supersedes the earlier files' events from `first_step` on."""
        with writing(directory):
            directory.mkdir(exist_ok=True)
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._path = directory / f"events.out.tfevents.{seconds}.{nanoseconds:09}.{os.getpid()}"
        self._append_event(Event(file_version="brain.Event:2"))
        self._append_event(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add_entry(self, entry: Entry) -> None:
        values = [
            Summary.Value(tag=f"{group}/{name}", simple_value=value)
            for group, metrics in (("train", entry.losses), ("validation", entry.validation))
            for name, value in metrics.items()
        ]
        self._append_event(Event(step=entry.step, summary=Summary(value=values)))

    def _append_event(self, event: Event) -> None:
        event.wall_time = time.time()
        RecordWriter(record := io.BytesIO()).write(event.SerializeToString())
        with writing(self._path), self._path.open("ab") as file:
            file.write(record.getvalue())
