"""The weights that come with Deixis, in a room of the demo flat, which they were not trained on."""

from dataclasses import replace

import numpy as np
import pytest

import deixis
from deixis.engine.places import DEMO
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.visibility import visibility

pytestmark = pytest.mark.models


def test_without_labels_it_finds_names_and_matches_the_furniture(models):
    flat = open_scene(DEMO)
    bed = next(box for box in flat.objects if box.label.endswith("bed"))
    inside = tuple(box for box in flat.objects if box.room == bed.room)
    frames = np.argsort(-visibility(flat, inside).share.sum(axis=0))[:5]
    scene = replace(flat, frames=tuple(flat.frames[at] for at in frames), instances=None)
    room = deixis.Session(replace(scene, objects=tuple(replace(box, label="object") for box in inside)), models=models)

    assert [box.id for box in room.ask("the bed", model="video3d").boxes] == [bed.id]
    assert not room.ask("the bathtub", model="video3d").boxes
    assert room.ask("Is there a bed?", model="video3d").answer == "Yes."
    seen = [box for box, share in zip(inside, visibility(scene, inside).share, strict=True) if share.max() > 0.4]
    things = [box for box in seen if box.label not in ("wall", "floor")]
    captions = room.describe_all([box.transformed(flat.source_from_scene) for box in things], model="video3d")
    assert (
        np.mean(
            [box.label.split()[-1] in one.answer.partition(".")[0] for box, one in zip(things, captions, strict=True)]
        )
        >= 0.6
    )
    match, on_bed = room.relevance("the bed"), bed.contains(flat.points)
    assert np.nanmean(match[on_bed]) > 2 * np.nanmean(match[~on_bed])
