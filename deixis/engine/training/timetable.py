"""Which task each step has."""

from collections.abc import Mapping, Sequence

import numpy as np

from deixis.engine.errors import DeixisError
from deixis.engine.training.corpus import BaseCorpus

_GOLDEN = 0.6180339887498949


class Timetable[T: str]:
    """The tasks are spread evenly, so that any stretch of steps has the right mix."""

    def __init__(self, shares: Mapping[T, float], steps: int, corpora: Sequence[BaseCorpus]) -> None:
        self.tasks = [task for task, share in shares.items() if share] or list(shares)
        for task in self.tasks:
            if not any(corpus.count("train", task) for corpus in corpora):
                raise DeixisError(
                    f"The recipe has the task '{task}', but {corpora[0].file} has no training text for it."
                )
        ends = np.cumsum([shares[task] for task in self.tasks])
        self._turns = ends.searchsorted(np.arange(steps) * _GOLDEN % 1 * ends[-1], "right")

    def __getitem__(self, step: int) -> tuple[T, int]:
        """Its task, and how many earlier steps had that."""
        turn = self._turns[step]
        return self.tasks[turn], int((self._turns[:step] == turn).sum())
