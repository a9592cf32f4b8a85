from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deixis.engine import hub
from deixis.engine.progress import silent
from deixis.engine.scene.geometry import about_z
from deixis.engine.synformer3d.batch import Query, collate
from deixis.engine.synformer3d.config import Card, Config
from deixis.engine.synformer3d.geometry import turned
from deixis.engine.synformer3d.model import SynFormer3D
from deixis.engine.synformer3d.objectives import _Reversal
from deixis.engine.synformer3d.pointnet import ball_query, farthest_points
from deixis.engine.synformer3d.text import Bert, padding
from deixis.engine.synformer3d.things import setting_of
from tests import rooms
from tests.training.conftest import NETWORK

pytestmark = pytest.mark.models
OURS = {"absolute": False, "geometry": True, "matching": True, "extra_text_layers": 1}


def network(**settings):
    torch.manual_seed(0)
    model = SynFormer3D(Card("synformer3d", msgspec.convert(NETWORK | settings, Config)), silent).eval()
    if hasattr(model, "place"):
        torch.nn.init.normal_(model.place[-1].weight, std=0.1)
    return model.requires_grad_(False)


def batch_of(model, *pairs):
    queries = [
        Query(text, model.tokenizer.encode(text), setting_of(boxes).things, np.zeros(4, "f")) for text, boxes in pairs
    ]
    return collate(queries, model.lexicon)


def logits(model, batch):
    return model.targets(model.encoder(batch), batch)[0][0, : len(rooms.FURNITURE)]


def test_our_bert_computes_what_the_librarys_does():
    from transformers import AutoModel

    folder = hub.MINILM.fetch(silent)
    ours, theirs = Bert(folder).eval(), AutoModel.from_pretrained(folder).eval()
    pieces = torch.tensor([[*ours.tokenizer.encode("the ottoman by the radiator").ids, 0, 0]])
    with torch.no_grad():
        expected = theirs(pieces, (pieces > 0).long()).last_hidden_state
        assert torch.allclose(ours(pieces, padding(pieces > 0))[1][:, :-2], expected[:, :-2], atol=1e-4)


@given(st.integers(0, 1000))
def test_sampling_and_grouping_follow_their_definitions(seed):
    xyz = torch.rand(1, 40, 3, generator=torch.Generator().manual_seed(seed))
    apart, taken = torch.cdist(xyz[0].double(), xyz[0].double()), farthest_points(xyz, 6)[0].tolist()
    assert all(taken[at] == apart[taken[:at]].amin(dim=0).argmax() for at in range(1, 6))
    for centre, group in zip(taken, ball_query(xyz, xyz[:, taken], 0.4, 5)[0].tolist(), strict=True):
        near = (apart[centre] <= 0.4).nonzero()[:, 0].tolist()
        assert group == (near + near[:1] * 5)[:5]


@pytest.mark.parametrize("settings", [{}, OURS])
def test_what_else_is_in_the_batch_changes_nothing(settings):
    model, own = network(**settings), ("the mug on the table", rooms.FURNITURE)
    more = [replace(box, center=box.center + at) for at in range(3) for box in rooms.FURNITURE]
    together = batch_of(model, own, ("a much longer text, which is about a chair and about a sofa", more))
    assert torch.allclose(logits(model, batch_of(model, own)), logits(model, together), atol=1e-4)


def test_moving_and_turning_a_scene_changes_nothing_unless_places_are_absolute():
    model, moved = network(**OURS), np.eye(4)
    moved[:3, :3], moved[:3, 3] = about_z(2.0), (30, -7, 2)
    first, second = (
        batch_of(model, ("the chair", [b.transformed(m) for b in rooms.FURNITURE])) for m in (np.eye(4), moved)
    )
    assert torch.allclose(logits(model, first), logits(model, second), atol=1e-3)
    assert not torch.allclose(logits(papers := network(), first), logits(papers, turned(first, 0.25)), atol=1e-3)


def test_a_caption_cannot_see_its_later_words():
    model = network(**OURS)
    batch = batch_of(model, ("a blue chair", rooms.FURNITURE), ("a blue sofa", rooms.FURNITURE))
    words = model.encoder(batch, pointed=torch.eye(batch.present.shape[1])[[1, 1]]).words
    assert torch.allclose(words[0, :3], words[1, :3], atol=1e-5)
    assert not torch.allclose(words[0, 3], words[1, 3], atol=1e-2)


def test_reversal_turns_only_the_gradient():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    (total := _Reversal.apply(x).square().sum()).backward()
    assert (total.item(), x.grad.tolist()) == (5, [-2, -4])
