"""Free-form versions of descriptions, from a chat model that must keep their `category(id)` marks."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from deixis.engine.scene.description import Description, from_inline, inline

_INSTRUCTION = (
    "Rewrite each text in natural English, with the same meaning. Keep every noun that has a number in brackets after "
    "it, with its number. Add no facts."
)
_EXAMPLES = (
    (
        "This is a blue bench(4). The bench(4) is next to the piano(17). The bench(4) is below a lamp(9).",
        "A blue bench(4) stands beside the piano(17), underneath a lamp(9).",
    ),
    ("the vase(31) on the cabinet(6) in the hallway", "in the hallway, the vase(31) that sits atop the cabinet(6)"),
    ("There is a round stool(2). It is near the sink(12).", "Close to the sink(12) there is a round stool(2)."),
)
_MEANINGS = {
    "left": r"left\w*",
    "right": r"right(?! (?:next|by|beside))\w*",
    "above": "above|over",
    "below": "below|under|underneath|beneath",
    "front": "front|ahead",
    "behind": "behind|back of",
    "between": "between",
    "beside": "next to|beside|by|adjacent|alongside|near|nearby|close to|not far",
    "closest": "closest|closer|nearest|nearer",
    "farthest": "f[au]rthest|f[au]rther|distant",
    "on": r"(?:on|atop|upon)(?! (?:the|your|my) (?:far )?(?:left|right))|holding|holds",
    "not": r"not(?! far)|no|without|nowhere|\w+n't|far from|away from",
    "bigger": "big|large|bigger|larger|biggest|largest",
    "smaller": "small|little|smaller|smallest",
    "taller": "tall|taller|tallest",
    "shorter": "short|shorter|shortest",
    "corner": "corner",
    "middle": "middle|centre|center",
    "facing": "facing|faces|face",
    "against": "against|along",
}
_KEPT_AS_IS = (
    r"black|gr[ae]y|white|beige|brown|red|orange|yellow|green|blue|purple|pink|round|oval|square|rectangular|second|third"
    r"|fourth|two|three|four|five|six|seven|eight|nine|ten|highest|higher|lowest|lower|kitchen|office|study|gym|lounge"
    r"|hallway|corridor|\w+room|\w+(?<!the)(?<!this) room"
)
_TOKEN = re.compile(
    r"\((?P<mark>[\d,]+|none)\)|\b(?:"
    + "|".join(f"(?P<{name}>{words})" for name, words in _MEANINGS.items())
    + rf"|(?P<same>{_KEPT_AS_IS}))\b"
)
_ONE_WAY = {
    "left",
    "right",
    "above",
    "below",
    "front",
    "behind",
    "between",
    "closest",
    "farthest",
    "on",
    "bigger",
    "smaller",
    "taller",
    "shorter",
    "facing",
}


def rephrased(
    originals: Sequence[Description], chat: Callable[[list[list[dict[str, str]]]], list[str]]
) -> tuple[list[Description], Counter[str]]:
    """The rephrasings that can be trusted, and how many were `accepted` or were rejected for each reason."""
    opening = [{"role": "user", "content": _INSTRUCTION}, {"role": "assistant", "content": "Understood."}]
    opening += [
        {"role": role, "content": text}
        for pair in _EXAMPLES
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    replies = chat([[*opening, {"role": "user", "content": inline(one.text, one.phrases)}] for one in originals])
    verdicts = [judged(original, reply.strip()) for original, reply in zip(originals, replies, strict=True)]
    return [one for one in verdicts if not isinstance(one, str)], Counter(
        one if isinstance(one, str) else "accepted" for one in verdicts
    )


def judged(original: Description, reply: str) -> Description | str:
    """The reply as a description, or the reason that it will not do."""
    nouns = {(phrase.objects, original.text[phrase.start : phrase.end].lower()) for phrase in original.phrases}
    text, phrases = from_inline(reply, [noun for _, noun in nouns])
    if {phrase.objects for phrase in phrases} != {objects for objects, _ in nouns} or re.search(r"[()\d]", text):
        return "marks lost or invented"
    if any((phrase.objects, text[phrase.start : phrase.end].lower()) not in nouns for phrase in phrases):
        return "mark on another word"
    if re.findall(r"\w+", text.lower()) == re.findall(r"\w+", original.text.lower()):
        return "unchanged"
    if "\n" in text or _gist(inline(text, phrases)) != _gist(inline(original.text, original.phrases)):
        return "meaning changed"
    return msgspec.structs.replace(
        original, id=f"{original.id}r", text=text, phrases=phrases, claims=(), rephrases=original.id
    )


def _gist(marked: str) -> set[tuple[str, str]]:
    """The words that decide which object is meant. A colour or a one-way relation goes with the next mark."""
    tokens = [(str(match.lastgroup), match[str(match.lastgroup)]) for match in _TOKEN.finditer(marked.lower())]
    gist = set()
    for at, (kind, word) in enumerate(tokens):
        following = next((mark for other, mark in tokens[at + 1 :] if other == "mark"), "")
        if kind == "same":
            gist.add(
                (
                    word.replace("gray", "grey"),
                    following if tokens[at + 1 : at + 2] == [("mark", following)] and "room" not in word else "",
                )
            )
        elif kind != "mark":
            gist.add((kind, following if kind in _ONE_WAY or kind == "not" else ""))
    return gist
