"""The findings of a whole collection, kept in the cache. A scene is checked again only when it or its texts change."""

import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from deixis.annotate.checks.answers import check_changed_answers
from deixis.annotate.checks.checker import Checker
from deixis.annotate.checks.facts import Facts
from deixis.annotate.checks.finding import Finding
from deixis.annotate.collection import Collection
from deixis.annotate.database import explained, transaction
from deixis.annotate.records import SCENE
from deixis.annotate.sites import Site
from deixis.annotate.validity import is_draft
from deixis.engine import cache
from deixis.engine.errors import ScanError
from deixis.engine.progress import Report, track
from deixis.engine.scene.description import Description

_REVISION = 2
_DRAFT_MESSAGES = (
    "It has no target, so it is not exported. Link its subject, or say that the subject names nothing.",
    "It has no answer, so it is not exported.",
)
_decode = msgspec.json.Decoder(list[Finding]).decode


class Judge(NamedTuple):
    """A model's opinion."""

    version: str
    findings: Callable[[str, Site, Sequence[Description]], list[list[Finding]] | None]
    """It returns None for a scene that it cannot check, and emits a note that says why."""


class Ledger:
    def __init__(self, collection: Collection) -> None:
        self._collection, self._path = (
            collection,
            cache.entry("findings", _REVISION, collection.index.path, collection.store.path),
        )
        with explained("write", self._path):
            try:
                self._open()
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:  # It is damaged.
                self._database.close()
                self._path.unlink()
                self._open()

    def checker(self, scene: str) -> Checker:
        return Checker(Facts(self._collection.site(scene), self._collection.stated(scene)))

    def findings(self, checker: Checker, number: int, description: Description) -> list[Finding]:
        """The rules', made now, and whatever a model has said of this very text."""
        query = "SELECT body FROM findings WHERE id = ? AND judge = 'model' AND text = ?"
        with explained("read", self._path):
            stored = self._database.execute(query, (str(description.id), cache.digest(description))).fetchone()
        found = self._apply_rules(checker, number, description, self._collection.stale_rows)
        found += _decode(stored[0]) if stored else []
        return sorted(found, key=lambda one: -one.risk)

    def update(self, report: Report, judge: Judge | None = None) -> int:
        """Returns how many scenes had to be checked."""
        collection, count = self._collection, 0
        with explained("write", self._path):
            known = {(scene, by): stamp for scene, by, stamp in self._database.execute("SELECT * FROM scenes")}
            edited = defaultdict(list)
            for number, one in sorted(collection.edited.items()):
                if either := one.now or one.original:
                    edited[either.scene].append((number, one))
            stale_rows = sorted(collection.stale_rows)
            for scene in track(collection.scenes, "Checking", report):
                parts = (
                    collection.sites.stamp(scene),
                    collection.scene_records(scene),
                    collection.store.records.get((SCENE, scene)),
                    stale_rows,
                )
                stamps = {"rules": cache.digest(parts, [one for _, one in edited[scene]])}
                stamps |= {"model": cache.digest(stamps["rules"], judge.version)} if judge else {}
                for by, stamp in stamps.items():
                    if known.get((scene, by)) != stamp:
                        self._check(scene, [number for number, _ in edited[scene]], by, stamp, judge)
                        count += by == "rules"
        return count

    def risks(self) -> np.ndarray:
        """For each description, that it has a mistake, as last checked."""
        with explained("read", self._path):
            rows = self._database.execute("SELECT id, risk FROM findings").fetchall()
        numbers, sound = self._collection.numbers(name for name, _ in rows), np.ones(len(self._collection))
        for name, risk in rows:
            if name in numbers:
                sound[numbers[name]] *= 1 - risk
        return 1 - sound

    def listed(self, numbers: np.ndarray, *, with_model: bool) -> Iterator[tuple[Description, Finding]]:
        """Those of some descriptions, with the likeliest to be wrong first."""
        risks, query = self.risks()[numbers], "SELECT body FROM findings WHERE id = ? AND (judge = 'rules' OR ?)"
        for one in self._collection.descriptions(numbers[np.argsort(-risks, kind="stable")[: np.count_nonzero(risks)]]):
            found = [
                finding
                for (body,) in self._database.execute(query, (str(one.id), with_model))
                for finding in _decode(body)
            ]
            yield from ((one, finding) for finding in sorted(found, key=lambda finding: -finding.risk))

    def _check(self, scene: str, edited: list[int], by: str, stamp: str, judge: Judge | None) -> None:
        collection = self._collection
        numbers = sorted({*np.flatnonzero(collection.index.where("scene", scene)).tolist(), *edited})
        own = [(number, one) for number in numbers if (one := collection[number])]
        try:
            if by == "model" and judge:
                found = judge.findings(scene, collection.site(scene), [one for _, one in own])
                if found is None:  # No stamp is stored, so that every check repeats the note.
                    return
            else:
                checker = self.checker(scene)
                stale_rows = collection.stale_rows
                found = [self._apply_rules(checker, number, one, stale_rows) for number, one in own]
        except ScanError as error:
            found = [[Finding("link", str(error), 1)] * (by == "rules")] * len(own)
        rows = [
            (
                str(one.id),
                by,
                scene,
                cache.digest(one),
                max(finding.risk for finding in some),
                msgspec.json.encode(some),
            )
            for (_, one), some in zip(own, found, strict=True)
            if some
        ]
        with transaction(self._database):
            self._database.execute("DELETE FROM findings WHERE scene = ? AND judge = ?", (scene, by))
            self._database.executemany("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._database.execute("INSERT OR REPLACE INTO scenes VALUES (?, ?, ?)", (scene, by, stamp))

    def _apply_rules(self, checker: Checker, row: int, description: Description, stale_rows: set[int]) -> list[Finding]:
        original = self._collection.original(row)
        source_text = None if original == description else original.text if original else ""
        findings = [*self._changes(row, description, stale_rows), *checker(description, source_text)]
        if source_text is not None and is_draft(description, original):
            findings.append(Finding("draft", _DRAFT_MESSAGES[description.purpose == "question"], 0.9))
        if original and not any(finding.kind == "answer" for finding in findings):
            findings += check_changed_answers(original, description)
        return findings

    def _changes(self, number: int, description: Description, stale_rows: set[int]) -> Iterator[Finding]:
        collection = self._collection
        base = collection.edited[number].original if number in collection.edited else None
        if base and collection.original(number) not in (base, description):
            yield Finding("changed", "The source has another text under this id than the one that was edited.", 1)
        if number in stale_rows:
            message = "The source has another text under this id than the one that was annotated."
            yield Finding("changed", f"{message} That annotation is not applied.", 1)
        if collection.scene_has_changed(description.scene):
            yield Finding(
                "changed",
                f"The objects of {description.scene} have changed since it was annotated. Nothing has been relinked.",
                1,
            )

    def _open(self) -> None:
        self._database = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        if self._database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("quick_check failed")
        self._database.executescript(
            """PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS scenes (scene, judge, stamp, PRIMARY KEY (scene, judge));
            CREATE TABLE IF NOT EXISTS findings (id TEXT, judge, scene, text, risk, body, PRIMARY KEY (id, judge));
            CREATE INDEX IF NOT EXISTS by_scene ON findings (scene, judge)"""
        )
