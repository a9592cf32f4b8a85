import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.engine.grounding.intent import infer_task
from deixis.engine.grounding.parsing import nouns_in, parse
from deixis.engine.objects.vocabulary import known_name, plain


@pytest.mark.parametrize(
    ("task", "texts"),
    [
        ("ground", ["the kettle", "Where's my jacket?", "could you show me the oven?", "the piano?", "can of beans"]),
        ("ground", ["Which lamp is nearest to the bed?", "This is a tall locker. It is by the door."]),
        ("question", ["what is the bench made of", "Is the oven on?", "how many stools", "Which colour is the vase?"]),
        ("question", ["I am at the desk. What is behind me?", "count the towels"]),
        ("caption", ["Describe the piano", "please tell me about this room"]),
    ],
)
def test_the_task_is_inferred(task, texts):
    assert [infer_task(text) for text in texts] == [task] * len(texts)


@pytest.mark.parametrize(
    ("text", "subject", "relations"),
    [
        ("Please find the  Blue towel.", "blue towel", []),
        ("the trash can that is under the desk", "trash can", [("below", ["desk"])]),
        ("a vase standing on top of the piano", "vase", [("on", ["piano"])]),
        ("the stool between the oven and the fridge", "stool", [("between", ["oven", "fridge"])]),
        ("Next to the bed, the lamp", "lamp", [("next to", ["bed"])]),
        ("This is a grey locker. It is to the left of the door.", "grey locker", [("left of", ["door"])]),
        ("the built-in oven in the kitchen", "built-in oven", []),
        ("facing the bed, the nightstand on the right", "nightstand", [("facing", ["bed"])]),
    ],
)
def test_expressions_are_split_at_their_spatial_words(text, subject, relations):
    expression = parse(text)
    assert expression.subject.words == subject
    assert [(name, [anchor.words for anchor in anchors]) for name, anchors in expression.relations] == relations


@pytest.mark.parametrize(
    ("text", "plural"),
    [
        ("the shelves", True),
        ("every lamp", True),
        ("the scissors", False),
        ("a bowl of apples", False),
        ("glass", False),
    ],
)
def test_number(text, plural):
    assert parse(text).subject.plural == plural


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        ("small round tables", "table"),
        ("bedside table", "nightstand"),
        ("bookshelves", "bookcase"),
        ("table leg", None),
    ],
)
def test_a_phrase_is_named_by_its_last_words(phrase, name):
    assert known_name(phrase) == name


@pytest.mark.parametrize("label", ["Office_Chair", "OfficeChair", " office chair.", "\uff2fffice chair\0"])
def test_labels_are_read_however_they_were_typed(label):
    assert plain(label) == "office chair"


def test_a_questions_nouns_are_found():
    text = "What colour is the big towel next to the bath in this room?"
    assert [text[start:end] for start, end in nouns_in(text)] == ["big towel", "bath"]
    assert not nouns_in("Is this room tidy?")


WORDS = ["the", "on", "left", "of", "between", "and", "is", "lamp", "beds", ",", "?", "🛋", "İ", "facing", "all", "it"]


@given(st.one_of(st.text(min_size=1), st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join)))
def test_any_text_parses_into_spans_within_it(text):
    expression = parse(text)
    for mention in (expression.subject, *(anchor for _, anchors in expression.relations for anchor in anchors)):
        assert 0 <= mention.start <= mention.end <= len(text)
