from hypothesis import given
from hypothesis import strategies as st

from deixis.annotate import spans
from deixis.engine.scene.description import Description, from_inline, inline

AWKWARD = st.text(["a", " ", "\r", "\n", "🪑", "\u200d", "\u0301", "é", "椅", ","], max_size=8)


def made(marked):
    text, phrases = from_inline(marked)
    return Description(0, "a", "object", text, phrases[0].objects, phrases)


def marked(one):
    return inline(one.text, one.phrases)


def typed(one, new, cursor=None):
    start, end, new_end = spans.difference(one.text, new, cursor)
    return spans.rewritten(one, start, end, new[start:new_end])


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 99), st.integers(0, 3), AWKWARD), max_size=12))
def test_phrases_keep_their_words_whatever_is_typed_round_them(edits):
    one = made("🪑 [ chair(1) ] \r\n e\u0301 [ café(2) ] 👩\u200d🔧")
    for gap, at, length, words in edits:
        edges = [0, *(edge for link in one.phrases for edge in (link.start - 1, link.end + 1)), len(one.text)]
        low, high = edges[2 * gap : 2 * gap + 2]
        start = low + at % (high - low + 1)
        expected = one.text[:start] + words + one.text[min(start + length, high) :]
        one = (
            typed(one, expected, start + len(words))
            if words
            else spans.rewritten(one, start, min(start + length, high), "")
        )
        assert one.text == expected
    assert [(one.text[link.start : link.end], link.objects) for link in one.phrases] == [
        ("chair", (1,)),
        ("café", (2,)),
    ]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9), AWKWARD), max_size=8))
def test_phrases_stay_in_order_and_within_the_text_whatever_is_typed(edits):
    one = made("the chair(1) desk(2), lamp(3)")
    for at, length, words in edits:
        one = spans.rewritten(one, start := min(at, len(one.text)), min(start + length, len(one.text)), words)
        edges = [0, *(edge for link in one.phrases for edge in (link.start, link.end)), len(one.text)]
        assert edges == sorted(edges)
        assert all(one.text[link.start : link.end].strip() for link in one.phrases)


def test_typing_in_and_against_a_phrase():
    one = made("the chair(1) by the desk(0)")
    expected = {
        "the chairs by the desk": "the chairs(1) by the desk(0)",
        "the chair, by the desk": "the chair(1), by the desk(0)",
        "the sofa by the desk": "the sofa(1) by the desk(0)",
        "the  by the desk": "the  by the desk(0)",
        "the chair by the desk\u0301": "the chair(1) by the desk\u0301(0)",
    }
    assert {text: marked(typed(one, text)) for text in expected} == expected
    assert typed(one, "the armchair by the desk").phrases[0].start == 4
    assert typed(one, "the cosy chair by the desk", cursor=9).phrases[0].start == 9


def test_the_target_follows_its_phrase_and_a_half_gets_its_own():
    one = made("Chair(1) by the desk(0). The lamp(3) is no chair(none).")
    assert [spans.linked(one, *span, [2]).targets for span in ((0, 6), (13, 17))] == [(2,), (1,)]
    first, second = spans.halves(one, 18)
    assert (marked(first), first.targets, marked(second), second.targets) == (
        "Chair(1) by the desk(0).",
        (1,),
        "The lamp(3) is no chair(none).",
        (3,),
    )
    assert (
        marked(spans.replaced(one, "chair", "a\\1 seat"))
        == "A\\1 seat(1) by the desk(0). The lamp(3) is no a\\1 seat(none)."
    )
