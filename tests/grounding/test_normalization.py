import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deixis
from deixis.engine.grounding.normalization import normalize_text
from tests.evaluation import office

SPACES = [character for character in map(chr, range(sys.maxunicode + 1)) if character.isspace()]
INVISIBLE_CHARACTERS = "\u00ad\u200b\u200c\u200d\u200e\u202a\u2060\ufeff\ufe0f\x00"


@given(st.data())
def test_any_spacing_and_invisible_characters_give_the_plain_text_and_the_right_spans(data):
    words = ["the", "lamp", "next", "to", "it"]
    padding = st.text(INVISIBLE_CHARACTERS, max_size=2)
    source_words = [word[:1] + data.draw(padding) + word[1:] for word in words]
    separators = st.tuples(padding, st.text(SPACES, min_size=1, max_size=3), padding).map("".join)
    source = data.draw(separators) + "".join(word + data.draw(separators) for word in source_words)
    normalized = normalize_text(source)
    assert normalized.text == " ".join(words)
    assert source[slice(*normalized.get_source_span(4, 8))] == source_words[1]


@given(st.text())
def test_spans_are_ordered_and_within_any_text(source):
    normalized = normalize_text(source)
    assert len(normalized.source_spans) == len(normalized.text)
    assert normalized.source_spans == sorted(normalized.source_spans)
    assert all(0 <= start < end <= len(source) for start, end in normalized.source_spans)


def test_typographic_forms_become_plain():
    source = unicodedata.normalize("NFD", "the caf\u00e9\u2019s \ufb02oor\u2011lamp")
    assert normalize_text(source).text == "the caf\u00e9's floor-lamp"
    assert normalize_text("\x1b[32mlamp\x1b[0m").get_source_span(0, 4) == (5, 9)


@pytest.mark.models
@pytest.mark.parametrize("text", ["the chair farthest from the desk", "how many chairs are next to the desk?"])
def test_a_pasted_query_is_answered_as_the_typed_one(tmp_path, models, text):
    scene = deixis.open(office.write_dataset(tmp_path / "set") / "scenes" / "a.boxes.json").scene
    session = deixis.Session(scene, models=models)
    pasted_text = "\ufeff" + text.replace(" ", "\u00a0 ").replace("desk", "de\u00adsk")
    expected = session.ask(text)
    answer = session.ask(pasted_text)
    assert (answer.text, answer.answer) == (pasted_text, expected.answer)
    assert [box.id for box in answer.boxes] == [box.id for box in expected.boxes] != []
    assert [normalize_text(pasted_text[phrase.start : phrase.end]).text for phrase in answer.phrases] == [
        text[phrase.start : phrase.end] for phrase in expected.phrases
    ]


@pytest.mark.models
def test_an_answer_names_the_model_that_gave_it(tmp_path, models, monkeypatch, caplog):
    scene = deixis.open(office.write_dataset(tmp_path / "set") / "scenes" / "a.boxes.json").scene
    session = deixis.Session(scene, models=models)
    assert session.ask("the lamp on the desk").model == "synformer3d"
    assert not caplog.messages
    monkeypatch.setattr("deixis.engine.experts.MAX_OBJECTS", 2)
    assert session.ask("the lamp on the desk").model == "rules"
    assert "exceed SynFormer3D's limit of 2" in caplog.text
