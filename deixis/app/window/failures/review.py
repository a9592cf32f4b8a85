"""A scored run, and which of its cases are being looked at. It has no widgets; panels subscribe to its signals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, Signal

from deixis.annotate.tags import Tag, Tags
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.comparison import Comparison
from deixis.engine.evaluation.scoring import Scored
from deixis.engine.evaluation.tables import Row, row_of

COLUMNS = ("Text", "Cause", "Score", "Scene", "Tag")


@dataclass(frozen=True)
class Filter:
    """An empty field lets every case through."""

    outcome: str = ""
    metric: str = ""
    """The cases that fall short on it."""
    subset: str = ""
    cause: str = ""
    search: str = ""

    def __str__(self) -> str:
        parts = (
            self.outcome,
            self.metric and f"short on {self.metric}",
            self.subset,
            self.cause,
            self.search and f"'{self.search}'",
        )
        return ", ".join(filter(None, parts)) or "all cases"


class Review(QObject):
    rows_changed = Signal()
    current_changed = Signal()
    tagged = Signal()
    words_scored = Signal()

    def __init__(self, scored: Scored, comparison: Comparison | None, tags: Tags) -> None:
        super().__init__()
        self.scored, self.comparison, self.tags = scored, comparison, tags
        self.words: dict[str, tuple[float, np.ndarray]] = {}
        """The text metrics, once they have been worked out."""
        self.current: int | None = None
        self.rows = self._order = self._by_scene = np.argsort([case.scene for case in scored.cases], kind="stable")
        """The cases that pass the filter, in the order shown."""
        failed = (scored.causes != "").any() and not np.isnan(scored.values).all()
        self.filter = Filter("broke" if comparison and (comparison.change < 0).any() else "failed" * bool(failed))
        self.refilter()

    @property
    def case(self) -> Case | None:
        return None if self.current is None else self.scored.cases[self.current]

    @property
    def outcomes(self) -> list[str]:
        return ["", "failed", "right", "tagged", *(["fixed", "broke"] if self.comparison else [])]

    @property
    def subset(self) -> np.ndarray | slice:
        """The cases that the metrics and the causes are given for."""
        return self.scored.subsets.get(self.filter.subset, slice(None))

    def tag_of(self, at: int) -> Tag:
        return self.tags.get_tag(self.scored.cases[at])

    def row(self, at: int) -> Row:
        return row_of(self.scored, at, *self.tag_of(at))

    def value(self, at: int) -> float:
        """A case's score; for a caption, its CIDEr."""
        value = self.scored.values[at]
        return float(self.words["cider"][1][at] if np.isnan(value) and "cider" in self.words else value)

    def cell(self, at: int, column: int) -> Any:
        case = self.scored.cases[at]
        if COLUMNS[column] == "Score":
            return np.nan_to_num(self.value(at), nan=-1)
        if COLUMNS[column] == "Tag":
            return self.tag_of(at).tag or "note" * bool(self.tag_of(at).note)
        return (case.text, self.scored.causes[at], "", case.scene)[column]

    def refilter(self, **changes: str) -> None:
        self.filter = wanted = replace(self.filter, **changes)
        scored, kept = self.scored, np.zeros(len(self.scored.cases), bool)
        kept[self.subset] = True
        kept &= self._with_outcome(wanted.outcome)
        kept &= scored.scores[wanted.metric] < 1 if wanted.metric else True
        kept &= scored.causes == wanted.cause if wanted.cause else True
        for word in wanted.search.casefold().split():
            kept[kept] = [
                word in self._searchable[at] or word in self.tag_of(at).note.casefold()
                for at in np.flatnonzero(kept).tolist()
            ]
        self.rows = self._order[kept[self._order]]
        self.rows_changed.emit()
        if self.current is None or not kept[self.current]:
            self.choose(int(self.rows[0]) if len(self.rows) else None)

    def sort(self, column: int, descending: bool) -> None:
        everything = self._by_scene.tolist()
        self._order = np.array(
            sorted(everything, key=lambda at: self.cell(at, column), reverse=descending) if column >= 0 else everything
        )
        self.refilter()

    def choose(self, at: int | None) -> None:
        if at != self.current:
            self.current = at
            self.current_changed.emit()

    def step(self, by: int) -> None:
        for row in np.flatnonzero(self.rows == self.current):
            self.choose(int(self.rows[np.clip(row + by, 0, len(self.rows) - 1)]))

    def _with_outcome(self, outcome: str) -> np.ndarray | bool:
        if outcome in ("fixed", "broke") and self.comparison:
            return self.comparison.change * (1 if outcome == "fixed" else -1) > 0
        if outcome == "tagged":
            return np.array([any(self.tag_of(at)) for at in range(len(self.scored.cases))])
        return (self.scored.causes != "") == (outcome == "failed") if outcome else True

    @cached_property
    def _searchable(self) -> list[str]:
        return [" ".join((case.id, case.scene, case.text, *case.answers)).casefold() for case in self.scored.cases]
