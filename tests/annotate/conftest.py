import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from deixis.annotate.collection import Collection, Filter
from deixis.annotate.editor import Editor
from deixis.engine.scene.description import from_inline
from tests.evaluation import office

TEXTS = [
    ("a", "the chair(1) next to the desk(0)"),
    ("a", "the lamp(3) on the desk(0)"),
    ("a", "the lamp(3) under the desk(0)"),
    ("b", "the chair(2) farthest from the desk(0). The bin(4) is elsewhere."),
]


def described(at, scene, marked, **fields):
    text, phrases = from_inline(marked, ["trash can"])
    links = [{"start": link.start, "end": link.end, "objects": link.objects} for link in phrases]
    targets = phrases[0].objects if phrases else ()
    return {
        "id": f"d{at}",
        "scene": scene,
        "level": "object",
        "text": text,
        "targets": targets,
        "phrases": links,
    } | fields


def write_set(folder):
    office.write_dataset(folder)
    office.write_lines(folder / "descriptions.jsonl", [described(at, *one) for at, one in enumerate(TEXTS)])
    return folder


@pytest.fixture
def dataset(tmp_path):
    return write_set(tmp_path / "set")


@pytest.fixture
def opened(dataset, monkeypatch):
    """Makes a collection and its editor, as someone, on the data set's own store or on another."""

    def make(who="ann", store=None, annotations=None):
        monkeypatch.setenv("DEIXIS_USER", who)
        collection = Collection(dataset, annotations, store and dataset.parent / store)
        return collection, Editor(collection)

    return make


def list_texts(collection, state):
    return sorted(description.text for description in collection.descriptions(collection.select(Filter(state))))


def restore_store(path, dump_name):
    """Create the store `path` from an SQL dump of one that the first release wrote."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript((Path(__file__).parent / dump_name).read_text("utf-8"))
    return path
