"""The catalogue of a scene whose objects came with it."""

from dataclasses import replace

import numpy as np
import scipy

from deixis.engine import cache, hub
from deixis.engine.models import Models
from deixis.engine.objects.catalogue import Catalogue
from deixis.engine.objects.crops import best_crops
from deixis.engine.objects.finder import embed_crops
from deixis.engine.objects.merging import Proposal
from deixis.engine.objects.naming import kinds_of
from deixis.engine.objects.vocabulary import NAMES, known_name, name_vectors, plain
from deixis.engine.progress import Report, track
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.color_names import color_name
from deixis.engine.scene.visibility import enough_frames, visibility

_REVISION = 2


def catalogue_of(scene: Scene, models: Models, report: Report) -> Catalogue:
    """Labels are taken as they are; looks come from the frames, or else from each box's label and colour."""
    boxes = scene.objects or ()
    texts = sorted({text for box in boxes for text in (plain(box.label), _described(box))})
    vector_of = {text: _embed(text, models, report) for text in track(texts, "Reading labels", report)}
    vectors = np.array([vector_of[_described(box)] for box in boxes]).reshape(-1, name_vectors().shape[1])
    pictured, seen = _pictured(scene, models, report)
    vectors[pictured] = seen
    if len(pictured) and all(box.label == "object" for box in boxes):  # A detector that gives no names.
        looks = np.array([kinds_of(Proposal(box), vector) for box, vector in zip(boxes, vectors, strict=True)])
        return Catalogue(
            tuple(replace(box, label=NAMES[own.argmax()]) for box, own in zip(boxes, looks, strict=True)),
            vectors,
            looks,
        )
    kinds = np.array([_kinds(plain(box.label), vector_of[plain(box.label)]) for box in boxes])
    labels = np.array([vector_of[plain(box.label)] for box in boxes]).reshape(vectors.shape)
    return Catalogue(boxes, vectors, kinds.reshape(-1, len(NAMES)), labels)


def _pictured(scene: Scene, models: Models, report: Report) -> tuple[np.ndarray, np.ndarray]:
    """Which objects a frame shows, and the vector of each one's best view. Those are also cached one by one."""
    boxes = scene.objects or ()

    def look() -> cache.Arrays:
        seen = visibility(scene, boxes, report, enough_frames(scene))
        crops = [best_crops(scene, box, seen.of(at), count=1) for at, box in enumerate(boxes)]
        shown = np.flatnonzero([len(views) for views in crops])
        vectors = embed_crops(scene, [crops[at][0] for at in shown], models, "Looking at objects", report)
        return {"shown": shown, "vectors": vectors}

    shapes = [part for box in boxes for part in (box.corners, box.mask)]
    entry = cache.entry("looks", _REVISION, scene.key, len(scene.frames), hub.SIGLIP.name, *shapes)
    found = cache.arrays(entry, look) if scene.frames else look()
    return found["shown"], found["vectors"]


def _described(box: Box) -> str:
    return f"{color_name(box.color)} {plain(box.label)}" if box.color else plain(box.label)


def _embed(text: str, models: Models, report: Report) -> np.ndarray:
    if text in NAMES:
        return name_vectors()[NAMES.index(text)]
    entry = cache.entry("label", text, hub.SIGLIP.name)
    return cache.arrays(entry, lambda: {"vector": models.siglip(report).embed_phrases([text])[0]})["vector"]


def _kinds(label: str, vector: np.ndarray) -> np.ndarray:
    if name := known_name(label):
        return np.array(NAMES) == name
    likeness = name_vectors() @ vector
    return scipy.special.softmax(100 * likeness) * np.exp(min(60 * (likeness.max() - 0.97), 0))
