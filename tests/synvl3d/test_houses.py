import gzip
import itertools
import json
import shutil
from collections import Counter
from random import Random

import numpy as np
import pytest

import deixis
from deixis import DeixisError
from deixis.engine.progress import silent
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.synvl3d.furniture.kinds import KINDS
from deixis.engine.synvl3d.furniture.tracer import Tracer
from deixis.engine.synvl3d.houses.house import OPENINGS, read_house
from deixis.engine.synvl3d.houses.plans import choose_rooms, design_house
from deixis.engine.synvl3d.houses.recipes import RECIPES
from deixis.engine.synvl3d.scans.shell import meshes_of
from tests.conftest import shared
from tests.synvl3d import audit


@pytest.fixture(scope="module")
def houses(stock):
    return [design_house("a", rng, stock, choose_rooms(rng, 1 + at % 8)) for at in range(240) for rng in [Random(at)]]


def crossing(house, meshes):
    """The pairs of objects of which one's edges go through the other's faces, by more than a few millimetres."""
    boxes, parts, found = house.contents().boxes, meshes_of(house, meshes, silent), []
    pairs = SceneGraph(boxes).pairs
    for a, b in np.argwhere(np.triu((pairs.apart == 0) & (pairs.storeys < -0.005), 1)):
        if {boxes[a].label, boxes[b].label} <= {"wall", *OPENINGS}:
            continue
        small, large = sorted((parts[a], parts[b]), key=lambda mesh: np.ptp(mesh.bounds, axis=0).prod())
        starts, ends = small.triangles.reshape(-1, 3), np.roll(small.triangles, 1, axis=1).reshape(-1, 3)
        lengths = np.linalg.norm(ends - starts, axis=1)
        hits = Tracer(large).cast(starts, ends - starts)
        if ((hits.face >= 0) & (hits.distance * lengths > 0.005) & ((1 - hits.distance) * lengths > 0.005)).any():
            found.append((boxes[a].label, boxes[b].label))
    return found


def test_there_are_many_categories_and_every_one_turns_up(houses, stock):
    labels = {piece.label for house in houses for piece in house.pieces}
    assert len(labels) >= 108
    assert labels == set(stock.by_kind) == set(KINDS) - {"wall", "floor"}
    assert {room.label for house in houses for room in house.rooms} == set(RECIPES)
    assert [len(house.rooms) for house in houses[:8]] == list(range(1, 9))


def test_every_room_can_be_reached_and_holds_its_furniture(houses):
    for house in houses:
        graph = SceneGraph(*house.contents())
        joined = {0}
        doors = [
            set(np.flatnonzero(graph.within[:, at]))
            for at, box in enumerate(graph.boxes)
            if "door" in box.label != "doormat"
        ]
        for door in doors * len(house.rooms):
            joined |= door if door & joined else set()
        assert joined == set(range(len(house.rooms)))
        for box in graph.boxes[: len(house.pieces)]:
            assert box.label in OPENINGS or (graph.rooms[box.room].depth(box.corners) > house.wall - 0.001).all()
            assert -1e-3 < box.corners[:, 2].min() < box.corners[:, 2].max() < house.height + 1e-3


def test_nothing_floats(houses):
    for house in houses[:80]:
        graph = SceneGraph(*house.contents())
        held = (graph.matrix("on") <= 0).any(axis=1) | (graph.bodies.top > house.height - 0.01) | graph.bodies.structure
        held |= (graph.matrix("in") <= 0).any(axis=1)
        assert {box.label for box, ok in zip(graph.boxes, held, strict=True) if not ok} <= {*OPENINGS, "curtain"}


def test_rooms_have_what_they_are_for_and_things_stand_where_people_put_them(houses):
    have, rooms, placed = Counter(), Counter(), Counter()
    for house in houses[:120]:
        rooms.update(room.label for room in house.rooms)
        have.update(
            (house.rooms[room].label, label) for room, label in {(piece.room, piece.label) for piece in house.pieces}
        )
        graph = SceneGraph(*house.contents())
        for relation in ("next to", "facing", "on"):
            pairs = {(a, graph.boxes[b].label) for a, b in np.argwhere(graph.matrix(relation) <= 0)}
            placed.update((graph.boxes[a].label, relation, anchor) for a, anchor in pairs)
        placed.update(piece.label for piece in house.pieces)
    for room, label in [
        ("bedroom", "bed"),
        ("bathroom", "toilet"),
        ("kitchen", "stove"),
        ("kitchen", "kitchen sink"),
        ("office", "desk"),
        ("meeting room", "table"),
    ]:
        assert have[room, label] > 0.9 * rooms[room], (room, label)
    for label, relation, anchor in [
        ("nightstand", "next to", "bed"),
        ("chair", "facing", "table"),
        ("keyboard", "on", "desk"),
    ]:
        assert placed[label, relation, anchor] > 0.65 * placed[label], label


def test_no_mesh_passes_through_another(houses, meshes):
    assert [pair for house in houses[:5] for pair in crossing(house, meshes)] == []


@pytest.fixture(scope="module")
def imported(libraries, tmp_path_factory):
    folder = tmp_path_factory.mktemp("procthor") / "set"
    return folder, deixis.synth(folder, procthor=shared("data/procthor/generated"))


def test_procthor_houses_keep_their_layout(imported, meshes):
    folder, totals = imported
    assert totals["houses"] == 4
    assert sum(totals["left_out"].values()) < 0.1 * totals["objects"]
    for number in range(4):
        theirs = json.loads(shared(f"data/procthor/generated/house-{number}.json").read_text())
        house = read_house(folder / f"scenes/house-0000{number}.house")
        assert [set(room.outline) for room in house.rooms] == [
            {(p["x"], p["z"]) for p in room["floorPolygon"]} for room in theirs["rooms"]
        ]
        assert sum(piece.label == "window" for piece in house.pieces) == len(theirs["windows"])
        for one, (prefix, label) in itertools.product(
            theirs["objects"], [("Bed_", "bed"), ("Toilet_", "toilet"), ("Fridge", "refrigerator")]
        ):
            if one["assetId"].startswith(prefix):
                where, turn = (one["position"]["x"], one["position"]["z"]), np.radians(one["rotation"]["y"])
                (box,) = [
                    box
                    for box in house.contents().boxes
                    if box.label == label and np.allclose(box.center[:2], where, atol=0.11)
                ]
                assert np.allclose(box.front[:2], (np.sin(turn), np.cos(turn)), atol=1e-3)
    assert crossing(house, meshes) == []
    assert audit.audit(folder, 400)[-1] == []


def test_procthor_houses_come_as_compressed_lines_too(imported, tmp_path):
    lines = [json.dumps(json.loads(path.read_text())) for path in sorted(shared("data/procthor/generated").iterdir())]
    (tmp_path / "train.jsonl.gz").write_bytes(
        gzip.compress("\ufeff{}\r\n\r\n{}\r\n{}".format(*lines[:2], lines[2][:500]).encode())
    )
    with pytest.raises(DeixisError, match="--procthor-assets"):
        deixis.synth(tmp_path / "set", procthor=tmp_path / "train.jsonl.gz")
    shutil.copy(shared("data/procthor/databases/asset-database.json"), tmp_path)
    with pytest.raises(DeixisError, match="line 4, is not a ProcTHOR house"):
        deixis.synth(tmp_path / "set", procthor=tmp_path / "train.jsonl.gz")
    name = "scenes/house-00001.house"
    assert (tmp_path / "set" / name).read_bytes() == (imported[0] / name).read_bytes()
