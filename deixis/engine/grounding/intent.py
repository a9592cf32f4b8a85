"""What a typed line asks for, from how it begins."""

import re

from deixis.engine.answer import Task
from deixis.engine.objects.vocabulary import known_name

_POLITE = r"\W*(?:(?:please|hey|ok|now|(?:can|could|would|will) you)\b\W*)*"
_DESCRIBE = r"(?:describe|caption|tell me about)\b"
_WHERE = r"where(?:['\u2019]s| is| are| can i find)\b"
_POINT = r"(?:find|show|locate|highlight|select|point (?:to|at|out)|look for|go to)\b(?: me\b)?"
_COUNT = r"(?:how many|count)\b"
_EXISTS = r"(?:(?:is|are) there|(?:do you )?see)\b"
_ASKS = r"(?:what|which|who|whose|why|when|where|how|is|are|was|were|do|does|did|can(?! of)|could|should|has|tell)\b"
_LEAD = re.compile(rf"{_POLITE}(?:{_DESCRIBE}|{_WHERE}|{_POINT}|{_COUNT}|{_EXISTS}|which\b)?", re.IGNORECASE)


def infer_task(text: str) -> Task:
    """A request to describe is a caption, a question is a question unless it asks where or which, the rest grounds."""
    if _begins(text, _DESCRIBE):
        return "caption"
    which = re.match(rf"{_POLITE}which (.+?) (?:is|are|has|have)\b", text, re.IGNORECASE)
    if asks_where(text) or _begins(text, _POINT) or (which and known_name(which[1].lower())):
        return "ground"
    last_sentence = re.split(r"[.!]\s+", text.strip())[-1]
    bare_noun = known_name(text.lower().strip(" ?")) and _begins(text, r"(?:the|a|an|all)\b")
    asks = _begins(last_sentence, f"{_ASKS}|{_COUNT}") or text.rstrip().endswith("?")
    return "question" if asks and not bare_noun else "ground"


def asks_where(text: str) -> bool:
    return _begins(text, _WHERE)


def asks_how_many(text: str) -> bool:
    return _begins(text, _COUNT)


def asks_whether_any(text: str) -> bool:
    return _begins(text, _EXISTS)


def asks_about_surroundings(text: str) -> bool:
    """As in "what is beside the bed?", whose answer is not the bed."""
    return _begins(
        text, r"what\b.*\b(?:next to|beside|near|above|over|below|under\w*|beneath|behind|front of|left|right)\b"
    )


def place_start(text: str) -> int | None:
    """In a question such as "what is lying under the bed?", where "under" begins."""
    lead = r"what(?:['\u2019]s|(?: (?:objects?|things?|items?))? (?:is|are)) (?:there |\w+ing |placed )?"
    found = re.match(
        rf"{lead}(?=(?:on|next to|beside|near|above|below|under\w*|beneath|between) )", text, re.IGNORECASE
    )
    return found.end() if found and found.end() > len("things") else None


def subject_start(text: str) -> int:
    """Where the words that name a thing begin, after any opening such as "please show me"."""
    lead = _LEAD.match(text)
    return lead.end() if lead else 0


def _begins(text: str, pattern: str) -> bool:
    return bool(re.match(f"{_POLITE}(?:{pattern})", text, re.IGNORECASE))
