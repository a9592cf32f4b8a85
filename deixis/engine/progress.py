"""How long work reports on itself. The callback may raise `Cancelled` to stop it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple


class Progress(NamedTuple):
    """`done` of `total` steps of the work that `label` names. A total of zero means that the length is unknown."""

    label: str
    done: int = 0
    total: int = 0


Report = Callable[[Progress], None]


def silent(_: object) -> None:
    """A callback that ignores what it is told."""


def track[T](items: Sequence[T], label: str, report: Report) -> Iterator[T]:
    """Iterate, reporting before each item."""
    for done, item in enumerate(items):
        report(Progress(label, done, len(items)))
        yield item
