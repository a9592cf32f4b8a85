from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.engine.errors import DeixisError
from deixis.engine.scene import Box, Room
from deixis.engine.scene.geometry import about_z, affine
from deixis.engine.scene.graph import PLACES, Relation, SceneGraph, Viewpoint, apply_overrides, ranked
from deixis.engine.scene.relations import COMPARATIVE, RELATIONS


def box(name, center, size, front=None):
    return Box(
        np.array(center, float),
        np.array(size, float),
        id=name,
        label=name.rstrip("123"),
        front=front and np.array(front, float),
    )


STUDY = (
    box("desk", (2, 3.6, 0.37), (1.6, 0.7, 0.74), (0, -1, 0)),
    box("lamp", (2.5, 3.7, 0.94), (0.2, 0.2, 0.4)),
    box("bin", (1.5, 3.6, 0.15), (0.25, 0.25, 0.3)),
    box("picture", (2, 3.98, 1.6), (0.8, 0.03, 0.5)),
    box("bookcase", (0.5, 3.8, 1), (0.9, 0.35, 2), (0, -1, 0)),
    box("book", (0.5, 3.8, 1.1), (0.2, 0.2, 0.2)),
    box("chair1", (2, 2.9, 0.45), (0.5, 0.5, 0.9), (0, 1, 0)),
    box("chair2", (3.2, 3.6, 0.45), (0.5, 0.5, 0.9), (0, -1, 0)),
    box("chair3", (3.7, 0.3, 0.3), (0.33, 0.33, 0.6), (0, 1, 0)),
    box("bath", (4.4, 3.2, 0.3), (0.7, 1.5, 0.6)),
)
ROOMS = [
    Room(at, "room", np.array([(x, 0, 0), (x + 4, 0, 0), (x + 4, 4, 0), (x, 4, 0)], float))
    for at, x in enumerate((0, 4))
]
BOXES = st.builds(
    lambda center, size, turn: Box(np.array(center), np.array(size), about_z(turn), front=about_z(turn)[:, 1]),
    st.tuples(*[st.floats(0, 2)] * 3),
    st.tuples(*[st.floats(0, 2)] * 3),
    st.floats(0, 6.3),
)


def test_a_study_has_the_relations_that_a_person_would_give_it():
    found = {(one.subject, one.relation, *one.anchors) for one in SceneGraph(STUDY, ROOMS).relations()}
    assert found >= {
        ("lamp", "on", "desk"),
        ("desk", "supporting", "lamp"),
        ("book", "in", "bookcase"),
        ("bin", "below", "desk"),
        ("picture", "above", "desk"),
        ("chair1", "in front of", "desk"),
        ("chair1", "facing", "desk"),
        ("chair2", "right of", "desk"),
        ("bookcase", "left of", "desk"),
        ("desk", "between", "bookcase", "chair2"),
        ("chair3", "in the corner"),
        ("chair3", "farthest", "desk"),
        ("chair1", "bigger than", "chair3"),
        ("chair1", "taller than", "chair3"),
        ("chair1", "same shape as", "chair3"),
    }
    wrong = {
        ("bin", "on", "desk"),
        ("lamp", "in", "desk"),
        ("lamp", "next to", "chair2"),
        ("chair2", "facing", "desk"),
        ("chair1", "in the corner"),
    }
    assert not found & wrong
    assert not any("bath" in one and len(one) > 2 for one in found), "it is beyond the wall"


def test_left_and_right_and_ordinals_follow_the_viewer():
    graph, chairs = SceneGraph(STUDY, ROOMS), np.array([6, 7, 8])
    south, north = Viewpoint((3, -4, 1.5), (0, 1, 0)), Viewpoint((3.2, 7, 1.5), (0, -1, 0))
    assert [ranked(graph.extremity("leftmost", viewpoint=south), chairs, place) for place in (1, 2, 3, 4)] == [
        6,
        7,
        8,
        None,
    ]
    assert ranked(graph.extremity("leftmost", viewpoint=north), chairs) == 8
    assert (
        graph.misfit("right of", [0], south.heading)[7, 0]
        <= 0
        < 1
        <= graph.misfit("right of", [0], north.heading)[7, 0]
    )
    assert ranked(graph.extremity("largest"), chairs) is None, "two are alike"
    assert ranked(graph.extremity("smallest"), chairs) == 8


def test_an_l_shaped_room_has_five_corners_either_way_round():
    outline = np.array([(0, 0, 0), (4, 0, 0), (4, 2, 0), (2, 2, 0), (2, 4, 0), (0, 4, 0)], float)
    for room in (Room(0, "hall", outline), Room(0, "hall", outline[::-1])):
        assert len(room.corners) == 5
        assert np.allclose(room.depth(np.array([(1, 3), (3, 3), (3, 0.5), (-2, 2)])), [1, -1, 0.5, -2])


@pytest.mark.parametrize("boxes", [(), STUDY[:1], (replace(STUDY[0], size=np.zeros(3)),) * 2])
def test_a_bare_scene_has_a_graph_too(boxes):
    assert all(one.relation != "on" or one.anchors for one in SceneGraph(boxes).relations())
    assert SceneGraph(boxes).matrix("on").shape == (len(boxes), len(boxes))


@given(st.lists(BOXES, min_size=2, max_size=5), st.floats(0, 6.3))
def test_relations_keep_their_laws_and_do_not_depend_on_where_north_is(boxes, turn):
    graph, turned = (
        SceneGraph(boxes),
        SceneGraph([box.transformed(affine(about_z(turn), np.array([5, -3, 0]))) for box in boxes]),
    )
    for relation in RELATIONS:
        assert not ((graph.matrix(relation) <= 0) & (turned.matrix(relation) >= 1)).any()
    for relation, opposite in [
        ("left of", "right of"),
        ("in front of", "behind"),
        ("above", "below"),
        ("bigger than", "smaller than"),
    ]:
        assert (graph.matrix(opposite)[graph.matrix(relation) <= 0] > 0).all()
    for relation, converse in [("on", "supporting"), ("next to", "next to"), ("taller than", "shorter than")]:
        assert np.allclose(graph.matrix(relation), graph.matrix(converse).T)


def list_relations_by_definition(graph):
    labels = np.array([box.label for box in graph.boxes])
    edges = [(index, place, ()) for place in PLACES for index in np.flatnonzero(graph.place(place) <= 0)]
    for relation in RELATIONS:
        is_listed = labels[:, None] == labels if relation in COMPARATIVE else graph.pairs.apart <= 1
        subjects, anchors = np.nonzero((graph.matrix(relation) <= 0) & is_listed)
        edges += [(subject, relation, (anchor,)) for subject, anchor in zip(subjects, anchors, strict=True)]
    for anchor in np.flatnonzero(~graph.bodies.structure):
        neighbours = np.flatnonzero(graph.matrix("next to")[:, anchor] <= 0)
        edges += [
            (anchor, "between", ends) for ends in combinations(neighbours, 2) if graph.between(*ends)[anchor] <= 0
        ]
        candidates = np.flatnonzero(graph.matrix("near")[:, anchor] != 9)
        for rank in ("closest", "farthest"):
            if (subject := ranked(graph.extremity(rank, anchor), candidates)) is not None:
                edges.append((subject, rank, (anchor,)))
    return sorted(edges)


def test_the_batched_graph_is_that_of_the_definitions(monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.graph._BATCH_SIZE", 500)
    random = np.random.default_rng(0)
    boxes = []
    for index in range(70):
        size = random.choice([0.2, 0.5, 1.0], 3)
        center = np.array([random.uniform(0, 9), random.uniform(0, 4), size[2] / 2 + random.choice([0, 0, 0.5])])
        rotation = about_z(random.choice([0, 0.4]))
        label = str(random.choice(["chair", "shelf", "desk", "lamp", "wall"]))
        boxes.append(Box(center, size, rotation, id=index, label=label, front=rotation[:, 1]))
    graph = SceneGraph(boxes, ROOMS)
    steps = []
    relations = graph.relations(steps.append)
    assert relations == list_relations_by_definition(graph)
    assert {"between", "closest", "farthest", "against", "bigger than"} <= {edge.relation for edge in relations}
    assert [step.done for step in steps] == list(range(10))


def test_a_graph_with_too_many_comparisons_is_refused(monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.graph.MAX_COMPARED_PAIRS", 15)
    with pytest.raises(DeixisError, match=r"16 pairs .* the limit is 15"):
        SceneGraph(STUDY).relations()


def test_overrides_add_and_remove_relations():
    relations = SceneGraph(STUDY, ROOMS).relations()
    denied = Relation("lamp", "on", ("desk",))
    stated = Relation("bath", "next to", ("bin",))
    overrides = [(denied, False), (stated, True), (Relation("deleted", "on", ("desk",)), True)]
    assert set(apply_overrides(relations, overrides, STUDY)) ^ set(relations) == {denied, stated}
