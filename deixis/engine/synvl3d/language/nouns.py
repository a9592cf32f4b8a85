"""Which nouns fit which kinds of object, and what the captioner's words are good for."""

import functools
import re

from deixis.engine.scene.color_names import COLOR_NAMES
from deixis.engine.synvl3d.furniture.kinds import KINDS

_IRREGULAR = {"shelf": "shelves", "loaf": "loaves", "knife": "knives", "mouse": "mice"}
_COLOURS = "|".join(
    [
        *COLOR_NAMES,
        "gray",
        "golden",
        "gold",
        "silver",
        "tan",
        "turquoise",
        "cream",
        "dark",
        "light",
        "colou?rful",
        "colou?red",
    ]
)
_COLOURED = re.compile(rf"\b(?:(?:{_COLOURS})(?:,? and |, |[- ]))+")
_COUNTED = re.compile(r"^(?:two|three|five|six|seven|eight|\d+|a (?:pair|couple) of|four(?! legs)) ")
_DOUBTFUL = re.compile(
    rf"\b(?:{_COLOURS}|colou?rs?|background|image|3d|model|shaped?|text|words?|logo|label|numbers?|it|its|that|which"
    r"|on|in|of|to|at|for|with|no|person|people|side|left|right|top|front|bottom|finish|design|one|single|about|like|various)\b"
    # True of nearly anything, or else a guess at what is inside or at what the thing is.
    r"|\b(?:exterior|interior|body|surface|texture|fabric|fur|accents|eyes|face|square|tops|fixture|dart|pieces)$"
    r"|^(?:an? )?(?:seat|legs|base|frames?|cover|pattern|lights|tip|strip|lens|sole|stem|leaves|flowers)$|^an? .*[^s]s$"
)


@functools.cache
def nouns_for(label: str) -> tuple[str, ...]:
    """What something is called, its label first."""
    return (label, *KINDS[label].words) if label in KINDS else (label,)


@functools.cache
def could_be(label: str, noun: str) -> bool:
    """Whether any reader might call it that: a coffee table is a table, and to some so is a desk."""
    names = (*nouns_for(label), *(KINDS[label].like if label in KINDS else ()))
    return any(head(name) == noun or head(name).endswith(f" {noun}") or name == noun for name in names)


@functools.cache
def confusable(label: str, other: str) -> bool:
    """Whether one noun might be used for both, so that placing one by the other would tell a listener nothing."""
    return any(could_be(label, noun) for noun in nouns_for(other)) or any(
        could_be(other, noun) for noun in nouns_for(label)
    )


def plural(noun: str) -> str:
    start, _, last = head(noun).rpartition(" ")
    last = _IRREGULAR.get(last) or re.sub(r"(?<![aeiou])y$", "ie", last) + (
        "es" if re.search("(s|x|ch|sh)$", last) else "s"
    )
    return f"{start} {last}".strip() + noun.removeprefix(head(noun))


@functools.cache
def features(caption: str) -> tuple[str, ...]:
    """The parts that a caption says that a model has, such as `a curved back`.

    Colours are left out, as they are measured and the model may be dyed; so are numbers, which the captioner gets
    wrong, and anything that sounds like another object, which would need a link.
    """
    if not caption.endswith("."):
        return ()
    parts = re.split(r",? and |, (?=an? )", _COLOURED.sub("", caption.partition(" with ")[2].lower().rstrip(".")))
    parts = [
        _COUNTED.sub("", re.sub(r"^an? (?=(.))", lambda m: "an " if m[1] in "aeiou" else "a ", part)) for part in parts
    ]
    sound = (part for part in parts if re.fullmatch(r"an? [a-z, -]+|[a-z -]+s", part) and not _DOUBTFUL.search(part))
    return tuple(dict.fromkeys(part for part in sound if not _any_noun().search(part)))[:2]


def head(noun: str) -> str:
    """`row`, for a row of books."""
    return noun.partition(" of ")[0]


@functools.cache
def every_noun() -> frozenset[str]:
    return frozenset(form for label in KINDS for noun in nouns_for(label) for form in (noun, plural(noun)))


@functools.cache
def _any_noun() -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(sorted(every_noun()))})\b")
