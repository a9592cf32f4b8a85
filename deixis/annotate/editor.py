"""Everything that an annotator can do to a collection. Each action is one step of the history."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace as replace_box

import numpy as np
from msgspec.structs import replace

from deixis.annotate import records, spans
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.importing import format_id
from deixis.annotate.records import (
    CONFLICT,
    RELATIONS,
    REVIEW,
    SCENE,
    TEXT,
    Edited,
    Key,
    Option,
    Region,
    Review,
    Stamp,
    Stated,
    Verdict,
    object_key,
)
from deixis.annotate.store import Overtaken, Step, now
from deixis.engine.answer import Answer
from deixis.engine.errors import ScanError
from deixis.engine.scene import Box
from deixis.engine.scene.description import Description, Id
from deixis.engine.scene.graph import Viewpoint

_Changes = dict[Key, bytes | None]


def _new_id() -> int:
    """It is random, so that two annotators never give the same one and none is used again."""
    return 10**8 + secrets.randbelow(9 * 10**8)


class Editor:
    """Boxes are in the source's coordinates."""

    def __init__(self, collection: Collection) -> None:
        self._collection, self._store = collection, collection.store
        self.focus = ""
        """The id of the description that is being worked on, for undo to come back to."""

    def write(self, what: str, descriptions: Mapping[int, Description | None], *, continuing: bool = False) -> None:
        """Replace descriptions, or with None delete them."""
        self._commit(what, self._texts(descriptions), continuing)

    def add(self, description: Description) -> int:
        """Returns its number. It gets a new id."""
        changes = self._new(description)
        self._commit("Add a description", changes)
        return self._number(changes)

    def add_answer(self, scene: str, answer: Answer, viewpoint: Viewpoint | None, *, proposed: bool) -> int:
        """As a new description. If its boxes are only `proposed`, they become objects."""
        known, boxes = spans.names(box.id for box in self._collection.site(scene).boxes), [*answer.boxes]
        boxes += [box for phrase in answer.phrases for box in phrase.boxes]
        new = {box.id: replace_box(box, id=_new_id()) for box in boxes if proposed and str(box.id) not in known}

        def ids(some: Sequence[Box]) -> tuple[Id, ...]:
            return tuple(new.get(box.id, box).id for box in some)

        one = Description("", scene, "object", answer.text, ids(answer.boxes), (), answer.task, viewpoint=viewpoint)
        if answer.task == "caption":
            one = replace(one, text=answer.answer or "")
        else:
            for phrase in (phrase for phrase in answer.phrases if phrase.boxes):
                one = replace(spans.linked(one, phrase.start, phrase.end, ids(phrase.boxes)), targets=one.targets)
            one = replace(
                one, answers=(answer.answer.lower().rstrip("."),) if answer.task == "question" and answer.answer else ()
            )
        changes = self._new(one) | self._objects(scene, {box.id: box for box in new.values()})
        self._commit("Keep an answer", changes)
        return self._number(changes)

    def split(self, number: int, at: int) -> int | None:
        """Returns the number of the second half, if both have words."""
        first, second = spans.halves(self._now(number), at)
        if not (first.text and second.text):
            return None
        self._commit("Split a description", self._texts({number: first}) | (changes := self._new(second)))
        return self._number(changes)

    def replacements(self, numbers: Iterable[int], old: str, new: str) -> dict[int, Description]:
        """What replacing some words would make of those descriptions that have them. Nothing is changed."""
        if not old:
            return {}
        rows = self._collection.select(Filter(search=old))
        rows = rows[np.isin(rows, np.fromiter(numbers, int))]
        return {
            row: changed
            for row, description in self._collection.iterate_rows(rows.tolist())
            if (changed := spans.replaced(description, old, new)) != description
        }

    def judge(self, number: int, verdict: Verdict) -> None:
        """It is then done, and no longer flagged. An earlier review was of an earlier verdict."""
        self._amend(number, verdict[:6].capitalize(), verdict=verdict, done=self._stamp(), reviewed=None, flagged=False)

    def confirm(self, number: int) -> None:
        """Review it: agree with its verdict or, if it has none, accept it."""
        old = self._collection.get_stored_review(number)
        self._amend(
            number,
            "Review",
            verdict=old.verdict or "accepted",
            done=old.done or self._stamp(),
            reviewed=self._stamp(),
            flagged=False,
        )

    def flag(self, number: int) -> None:
        self._amend(number, "Flag", flagged=not self._collection.review(number).flagged)

    def comment(self, number: int, words: str) -> None:
        self._amend(number, "Comment", comment=words)

    def add_object(self, scene: str, box: Box, link: tuple[int, int, int] | None = None) -> Id:
        """Returns its new id. `link` is a description's number and the span of it that names the object."""
        name = _new_id()
        changes = self._objects(scene, {name: replace_box(box, id=name)})
        if link:
            changes |= self._texts({link[0]: spans.linked(self._now(link[0]), link[1], link[2], [name])})
        self._commit("Add an object", changes)
        return name

    def change_object(self, scene: str, box: Box, what: str, *, continuing: bool = False) -> None:
        self._commit(what, self._objects(scene, {box.id: box}) | self._flagged(scene, [box], "changed"), continuing)

    def delete_object(self, scene: str, box: Box) -> None:
        """Its phrases keep its id, so that the checks find them."""
        self._commit("Delete an object", self._objects(scene, {box.id: None}) | self._flagged(scene, [box], "deleted"))

    def merge_objects(self, scene: str, kept: Box, other: Box) -> None:
        """One box round both, turned as the first is, which all that named either then names."""
        masks = None if kept.mask is None or other.mask is None else np.vstack([kept.mask, other.mask])
        whole = replace_box(kept.refitted(np.vstack([kept.corners, other.corners])), mask=masks)
        texts = {number: spans.redirected(one, other.id, kept.id) for number, one in self._mentioning(scene, [other])}
        changes = self._objects(scene, {kept.id: whole, other.id: None}) | self._texts(texts)
        self._commit("Merge two objects", changes | self._flagged(scene, [kept, other], "merged"))

    def state(self, scene: str, box: Box, relations: Sequence[Stated]) -> None:
        """Replace what has been said of an object's relations."""
        changes = {object_key(scene, box.id, RELATIONS): records.encode(relations) if relations else None}
        self._commit(
            "Change a relation", changes | self._fingerprints([scene]) | self._flagged(scene, [box], "changed")
        )

    def resolve(self, key: Key, option: Option) -> None:
        self._commit("Resolve a conflict", {key: option.value, records.conflict_key(key): None})

    def accept_scene(self, scene: str) -> None:
        """Say that the edits hold for the scene as it now is."""
        self._commit("Accept a changed scene", {(SCENE, scene): self._collection.sites[scene].fingerprint.encode()})

    def travel(self, *, forward: bool) -> Step | None:
        """Undo or redo."""
        self._collection.refresh()
        if done := self._store.travel(forward=forward):
            self._collection.absorb(done[1])
        return done[0] if done else None

    def _commit(self, what: str, changes: _Changes, continuing: bool = False) -> None:
        """What another window has changed meanwhile is not overwritten, and this is not lost: they are a conflict."""
        self._collection.bindings.save_subjects()
        try:
            self._collection.absorb(self._store.apply(what, changes, self.focus, continuing=continuing))
        except Overtaken:
            seen = {key: self._store.records.get(key) for key in changes}
            self._collection.refresh()
            for key, value in list(changes.items()):
                if (theirs := self._store.records.get(key)) not in (seen[key], value):
                    del changes[key]
                    if key[0] in (SCENE, CONFLICT):
                        continue
                    history = self._store.history(key) if theirs else []
                    sides = [
                        Option(history[-1][0].who if history else "the source", theirs),
                        Option(self._store.who, value),
                    ]
                    changes |= records.conflict(self._store.records, key, sides)
            self._commit(what, changes)

    def _texts(self, descriptions: Mapping[int, Description | None]) -> _Changes:
        collection, changes, scenes = self._collection, _Changes(), set()
        for number, old in collection.iterate_rows(descriptions):
            if (new := descriptions[number]) == old:
                continue
            scenes.add(old.scene)
            name = collection.bindings.get_name(number, old)
            edit = replace(collection.edited.get(number) or Edited(old, old), now=new)
            changes[TEXT, name] = None if new and new == edit.original else records.encode(edit)
            if (review := collection.get_stored_review(number)).reviewed:
                changes[REVIEW, name] = records.encode(replace(review, reviewed=None))
        return changes | self._fingerprints(scenes)

    def _new(self, description: Description) -> _Changes:
        name = format_id(self._collection.index.family, f"{description.scene}/{secrets.token_hex(5)}")
        source_name = self._collection.source.name if self._collection.source else ""
        edit = Edited(replace(description, id=name, claims=()), None, source_name)
        return {(TEXT, name): records.encode(edit)} | self._fingerprints([description.scene])

    def _number(self, changes: _Changes) -> int:
        (name,) = (name for kind, name in changes if kind == TEXT)
        return self._collection.bindings.rows[name]

    def _objects(self, scene: str, boxes: Mapping[Id, Box | None]) -> _Changes:
        changes: _Changes = {
            object_key(scene, name): records.encode(box and Region.of(box)) for name, box in boxes.items()
        }
        return changes | self._fingerprints([scene])

    def _fingerprints(self, scenes: Iterable[str]) -> _Changes:
        sites, changes = self._collection.sites, _Changes()
        for scene in (scene for scene in scenes if (SCENE, scene) not in self._store.records and sites.at_hand(scene)):
            with suppress(ScanError):  # A damaged scene is no reason to lose an edit to its text.
                changes[SCENE, scene] = sites[scene].fingerprint.encode()
        return changes

    def _mentioning(self, scene: str, boxes: Sequence[Box]) -> list[tuple[int, Description]]:
        object_ids = spans.names(box.id for box in boxes)
        pairs = self._collection.iterate_rows(self._collection.select(Filter(scene=scene)).tolist())
        return [(row, description) for row, description in pairs if object_ids & spans.mentioned(description)]

    def _flagged(self, scene: str, boxes: Sequence[Box], how: str) -> _Changes:
        changes, note = (
            _Changes(),
            f"{' and '.join(f'#{box.id}' for box in boxes)} {'was' if len(boxes) == 1 else 'were'} {how}.",
        )
        for number, _ in self._mentioning(scene, boxes):
            old = self._collection.get_stored_review(number)
            comment = old.comment if note in old.comment else f"{old.comment} {note}".strip()
            review = replace(old, flagged=True, comment=comment, reviewed=None)
            changes[REVIEW, self._collection.bindings.get_name(number)] = records.encode(review)
        return changes

    def _amend(self, number: int, what: str, **fields: object) -> None:
        review = replace(self._collection.get_stored_review(number), **fields)
        key = REVIEW, self._collection.bindings.get_name(number)
        changes: _Changes = {key: None if review == Review() else records.encode(review)}
        self._commit(what, changes | self._fingerprints([self._now(number).scene]), continuing=what == "Comment")

    def _now(self, number: int) -> Description:
        description = self._collection[number]
        assert description, "it has been deleted"
        return description

    def _stamp(self) -> Stamp:
        return Stamp(self._store.who, now())
