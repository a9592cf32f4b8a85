"""The process that checks a whole collection, or asks the model about one description, while the annotator works."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from deixis import advice
from deixis.annotate.checks.ledger import Ledger
from deixis.annotate.collection import Collection
from deixis.app.workers import messages as m
from deixis.app.workers.process import Parent, explained
from deixis.engine.errors import Cancelled, DeixisError
from deixis.engine.models import Models
from deixis.engine.notes import emit_note
from deixis.engine.progress import Progress


class Adviser:
    """Of each kind of request, only the latest is worked on."""

    def __init__(self, parent: Parent) -> None:
        self._parent, self._models = parent, Models()
        self._threads = {m.Check: ThreadPoolExecutor(1), m.Advise: ThreadPoolExecutor(1)}
        self._latest: dict[type, int] = {}

    def handle(self, job: int, message: object) -> None:
        self._latest[type(message)] = job
        self._threads[type(message)].submit(self._check if isinstance(message, m.Check) else self._advise, job, message)  # type: ignore[arg-type]

    def _check(self, job: int, request: m.Check) -> None:
        send = partial(self._parent.send, job)

        def report(progress: Progress) -> None:
            if self._latest[m.Check] != job:
                raise Cancelled
            send(progress)

        try:
            judge = advice.judge_for(request.model, report) if request.model else None
            Ledger(Collection(request.path, request.annotations, request.store)).update(report, judge)
            send(m.Idle())
        except Cancelled:
            pass
        except Exception as error:
            send(m.Idle(explained(error)))

    def _advise(self, job: int, request: m.Advise) -> None:
        try:
            if self._latest[m.Advise] == job:
                self._parent.send(job, advice.links_for(request.site, request.description, self._models))
        except DeixisError:
            pass  # Without the model, the window has suggestions of its own.
        except Exception as error:
            emit_note(f"SynFormer3D could not suggest links. {explained(error)}")


if __name__ == "__main__":
    line = Parent()
    line.serve(Adviser(line).handle)
