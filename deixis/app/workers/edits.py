"""The objects that the window shows and the engine answers about, when an annotator has edited some."""

from collections.abc import Mapping

from deixis.annotate.objects import add_proposals, edit_scene
from deixis.annotate.records import Key
from deixis.engine.scene import Box, Scene


def apply_edits(scene: Scene, scene_records: Mapping[Key, bytes], engine_boxes: tuple[Box, ...]) -> tuple[Box, ...]:
    """Return `engine_boxes` itself if `scene_records` edit no object. In a raw scan, `engine_boxes` are proposals."""
    edited_scene = edit_scene(scene, scene_records)
    if edited_scene is scene:
        return engine_boxes
    edited_boxes = edited_scene.objects or ()
    return edited_boxes if scene.objects else add_proposals(edited_boxes, engine_boxes)
