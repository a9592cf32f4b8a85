"""All the checks of one description, and those of them that are about its nouns and links."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from deixis.annotate import spans
from deixis.annotate.checks.answers import check_answers
from deixis.annotate.checks.facts import Facts
from deixis.annotate.checks.finding import Finding, Fix
from deixis.annotate.checks.nouns import Mention, fits, names_exactly
from deixis.annotate.checks.reading import Reading
from deixis.engine.grounding.parsing import is_simple
from deixis.engine.scene.description import Description
from deixis.engine.synvl3d.language.nouns import plural

_OTHER = re.compile(r"\bthe other\b", re.IGNORECASE)
_POSITION = re.compile(r"^$|\b(?:corner|middle|cent(?:re|er)|left|right|front|back|side|top|end|edge|one)s?\b")
_SIMPLE_REFERENCE = re.compile(r"(?:the|an?)\s(?!.*\b(?:has|have|is|are)\b)[^,:;?]*", re.IGNORECASE)
"""One noun phrase. A sentence such as "the desk has a lamp on it" may be about any of its nouns."""
_ARTICLE = re.compile(r"\b(?:the|an?)\s(?:[\w-]+\s){0,2}$", re.IGNORECASE)
_PART = re.compile(r"\bwith (?:[\w-]+,? ){0,7}$", re.IGNORECASE)


class Checker:
    def __init__(self, facts: Facts) -> None:
        self.facts, self._nouns = facts, facts.nouns

    def __call__(self, description: Description, source_text: str | None = None) -> list[Finding]:
        """The likeliest mistake first. `source_text` is the text before it was edited, and empty if it was added."""
        if bad := [one for one in description.phrases if not 0 <= one.start < one.end <= len(description.text)]:
            repaired = replace(description, phrases=tuple(one for one in description.phrases if one not in bad))
            return [Finding("link", "A phrase lies outside the text.", 1, fixes=(Fix("Remove it", repaired),))]
        mentions = self._nouns.mentions(description)
        found = [*self._dangling(description), *self._misnamed(description, mentions)]
        found += self._unlinked(description, [one for one in mentions if one.linked])
        found += self._check_unboxed_nouns(description, mentions, source_text)
        found += self._check_target_is_subject(description, mentions)
        found += check_answers(self.facts, description)
        if self.facts.graph:
            found += Reading(self.facts, description, mentions).findings()
        return sorted((one for one in found if one.risk), key=lambda one: -one.risk)

    def suggestions(self, description: Description) -> list[tuple[int, int, tuple[int | str, ...]]]:
        """Each noun that is not linked, with the objects that it most likely names: none, if that cannot be told."""
        nouns, graph, found = self._nouns, self.facts.graph, []
        mentions = nouns.mentions(description)
        taken = {at for one in mentions if one.linked for at in one.objects}.union(nouns.positions(description.targets))
        for one in (one for one in mentions if not one.linked and one.objects):
            own = list(one.objects)
            if not taken.issuperset(own):
                own = [at for at in nouns.called(description.text[one.start : one.end]) or own if at not in taken]
                if graph and taken and own:
                    own = [own[self.facts.compute_gaps(list(taken))[own].min(axis=1).argmin()]]
                own = own if len(own) == 1 else []
            found.append((one.start, one.end, tuple(self.facts.boxes[at].id for at in own)))
        return found

    def _link(self, description: Description, start: int, end: int, at: int) -> Fix:
        return Fix(
            f"Link it to {self.facts.name(at)}", spans.linked(description, start, end, [self.facts.boxes[at].id])
        )

    def _unlink_objects(self, description: Description, start: int, end: int, object_ids: set[str]) -> Fix:
        """Remove `object_ids` from the phrase at `start`, and keep its other objects."""
        linked_ids = next(link.objects for link in description.phrases if link.start == start)
        if not (remaining_ids := [object_id for object_id in linked_ids if str(object_id) not in object_ids]):
            return Fix("Unlink it", spans.unlinked(description, start, end))
        label = f"Unlink {', '.join(f'#{object_id}' for object_id in sorted(object_ids))}"
        return Fix(label, spans.linked(description, start, end, remaining_ids))

    def _check_unboxed_nouns(
        self, description: Description, mentions: list[Mention], source_text: str | None
    ) -> Iterator[Finding]:
        """Nouns that no object fits. In a text without links, only those that an edit added are reported."""
        text = description.text
        spans_by_start = {mention.start: mention.end for mention in mentions if not (mention.linked or mention.objects)}
        if source_text is not None and is_simple(text) and description.purpose == "ground":
            for phrase in spans.parse_noun_phrases(text):  # It also finds nouns that are not in the vocabulary.
                has_mention = any(mention.start < phrase.end and phrase.start < mention.end for mention in mentions)
                if not (has_mention or _POSITION.search(phrase.words) or self._nouns.fitting(phrase.noun)):
                    spans_by_start[phrase.start] = phrase.end
        for start, end in sorted(spans_by_start.items()):
            words = text[start:end]
            is_new = source_text is not None and words.lower() not in source_text.lower()
            is_unlinked_noun = description.phrases and _ARTICLE.search(text, 0, start)  # Not "you will notice".
            if (is_new or is_unlinked_noun) and not self._is_part_or_room(text, start):
                fix = Fix("Say that it names nothing", spans.linked(description, start, end, ()))
                yield Finding(
                    "noun", f"No object of the scene fits '{words}'.", 0.5 if is_new else 0.3, start, end, (fix,)
                )

    def _check_target_is_subject(self, description: Description, mentions: list[Mention]) -> Iterator[Finding]:
        """In "the clock above the sofa", the sofa cannot be the target."""
        text = description.text
        target_links = [link for link in description.phrases if link.objects and spans.is_target(description, link)]
        if not (target_links and description.purpose == "ground" and _SIMPLE_REFERENCE.fullmatch(text)):
            return
        if target_links[0].start == mentions[0].start or not is_simple(text):
            return
        subject, *anchors = spans.parse_noun_phrases(text)
        start, end, indices, is_linked = mentions[0]
        if subject.start <= start < subject.end <= target_links[0].start and anchors:
            subject_ids = [self.facts.boxes[index].id for index in indices if is_linked]
            label = "Make it the target" if subject_ids else "Remove the target"
            message = f"The text is about '{text[start:end]}', but its target is the anchor."
            yield Finding("link", message, 0.9, start, end, (Fix(label, spans.aimed_at(description, subject_ids)),))

    def _is_part_or_room(self, text: str, start: int) -> bool:
        room_labels = [re.escape(room.label) for room in self.facts.graph.rooms] if self.facts.graph else []
        room_pattern = "|".join([*room_labels, r"\w+ room"])
        return bool(_PART.search(text, 0, start) or re.match(rf"(?:{room_pattern})\b", text[start:], re.IGNORECASE))

    def _dangling(self, description: Description) -> Iterator[Finding]:
        for link in description.phrases:
            if lost := sorted(spans.names(link.objects) - self._nouns.position.keys()):
                message = f"'{description.text[link.start : link.end]}' is linked to #{lost[0]}, which the scene lacks."
                fix = self._unlink_objects(description, link.start, link.end, set(lost))
                yield Finding("link", message, 1, link.start, link.end, (fix,))
        if lost := sorted(spans.names(description.targets) - self._nouns.position.keys()):
            yield Finding("link", f"Its target is #{lost[0]}, which the scene lacks.", 1)

    def _unlinked(self, description: Description, linked: list[Mention]) -> Iterator[Finding]:
        """A text that has no links at all is not faulted for any."""
        text, targets = description.text, self._nouns.positions(description.targets)
        named = description.purpose != "question" and description.level == "object" and not _OTHER.search(text)
        if linked and targets and named and not any(set(targets) <= set(one.objects) for one in linked):
            alike = (
                mention
                for mention in linked
                if len(mention.objects) == 1 and fits(self._nouns.labels[targets[0]], text[mention.start : mention.end])
            )
            fixes = [self._link(description, one.start, one.end, targets[0]) for one in alike if len(targets) == 1]
            yield Finding(
                "link",
                f"No phrase is linked to the target, {self.facts.name(targets[0])}.",
                0.9,
                fixes=tuple(fixes[:1]),
            )
        for start, end, objects in self.suggestions(description) if linked else ():
            if not self._is_part_or_room(text, start):
                fixes = [self._link(description, start, end, at) for at in self._nouns.positions(objects)[:1]]
                yield Finding("link", f"'{text[start:end]}' is not linked.", 0.3, start, end, tuple(fixes))

    def _make_noun_fixes(self, description: Description, mention: Mention, misnamed_indices: list[int]) -> list[Fix]:
        """No fix changes the link of an object that the noun does fit."""
        start, end, linked_indices, _ = mention
        if len(misnamed_indices) < len(linked_indices):
            misnamed_ids = {str(self.facts.boxes[index].id) for index in misnamed_indices}
            return [self._unlink_objects(description, start, end, misnamed_ids)]
        label = self._nouns.labels[misnamed_indices[0]]
        noun = label if len(linked_indices) == 1 else plural(label)
        rename_fix = Fix(f"Call it '{noun}'", spans.rewritten(description, start, end, noun))
        if len(linked_indices) > 1:
            return [rename_fix] if all(fits(self._nouns.labels[index], noun) for index in linked_indices) else []
        words = description.text[start:end]
        candidates = self._nouns.called(words) or self._nouns.fitting(words)
        preferred = sorted(set(candidates) & set(self._nouns.positions(description.targets)))
        indices = preferred or candidates[: len(candidates) == 1]
        return [*(self._link(description, start, end, index) for index in indices), rename_fix]

    def _misnamed(self, description: Description, mentions: list[Mention]) -> Iterator[Finding]:
        text, labels, targets = description.text, self._nouns.labels, self._nouns.positions(description.targets)
        for one in (one for one in mentions if one.linked and self._nouns.is_known(text[one.start : one.end])):
            words = text[one.start : one.end]
            wrong = [at for at in one.objects if not fits(labels[at], words)]
            # It might do, were it not the very label of something else here.
            unlikely = [
                at for at in one.objects if words.lower() in labels and not names_exactly(labels[at], words.lower())
            ]
            if wrong or unlikely:
                misnamed_indices = wrong or unlikely
                at = misnamed_indices[0]
                fixes = self._make_noun_fixes(description, one, misnamed_indices)
                message = f"'{words}' is linked to {self.facts.name(at)}."
                yield Finding("noun", message, 0.95 if wrong else 0.4, one.start, one.end, tuple(fixes))
        if targets and mentions and not description.phrases and description.purpose == "ground":
            said = any(word[:4] in text.lower() for word in labels[targets[0]].split())
            if not (said or any(set(targets) <= set(one.objects) for one in mentions)):
                yield Finding("noun", f"No noun of the text fits its target, {self.facts.name(targets[0])}.", 0.8)
