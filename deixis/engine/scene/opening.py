"""From a path to a levelled scene, through the cache."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from deixis.engine import cache, remembered
from deixis.engine.errors import ScanError
from deixis.engine.hints import NO_HINTS, Hints
from deixis.engine.notes import emit_note
from deixis.engine.places import DEMO, meant
from deixis.engine.progress import Progress, Report, silent
from deixis.engine.scene.box import MASK_VOXEL
from deixis.engine.scene.fusion import fuse, without_strays
from deixis.engine.scene.geometry import parse_axis, thin
from deixis.engine.scene.levelling import in_metres, level, upright
from deixis.engine.scene.pose_repair import repair_poses
from deixis.engine.scene.readers import Source, boxes_beside, recognise
from deixis.engine.scene.readers.boxes import BoxFile, read_boxes_with_notes
from deixis.engine.scene.readers.folders import describe_unread_frames
from deixis.engine.scene.readers.hdf5 import read_cache_entry, read_hdf5, write_hdf5
from deixis.engine.scene.readers.layouts.shots import Preview, Reading
from deixis.engine.scene.registration import register_color
from deixis.engine.scene.scene import Scene

_REVISION = 1
_READERS = 5
"""Raise the first when any scene opens differently, and the second when only others' formats do."""
_ENTRY_REVISION = 2
"""Of the cache entry's layout. It is not part of the scene's key."""
_PREVIEW_FRAMES = 16
_PREVIEW_POINTS = 200_000
_MASK_POINTS = 5000


def open_scene(path: str | Path, report: Report = silent, preview: Preview = None, hints: Hints = NO_HINTS) -> Scene:
    """Read, fuse and level a scan, or fetch the result from the cache.

    Without `hints`, it is read with any that were last given for it in the window.
    While a large scan is first read, `preview` is given a rough scene made from a few of its frames or points.
    """
    path = located(path)
    source = recognise(path)
    notes = []
    if source.takes_hints and not hints and (hints := remembered.hints_for(path)):
        notes.append(f"Read as the window was told: {hints.in_words()}.")
    if hints and not source.takes_hints:
        raise ScanError(f"{path} leaves nothing open, so it takes no intrinsics, depth scale, units or up.")
    # The demo has the same key wherever it is installed, so that what was prepared for it is found.
    key = cache.digest(_REVISION, *([np.fromfile(path, np.uint8)] if path == DEMO else [path, _fingerprint(source)]))
    key = cache.digest(key, _READERS, hints) if source.takes_hints else key
    scene = _cached(key, lambda: _build(source, Reading(hints, report, preview)), link_images=path != DEMO)
    if path.is_dir() and not scene.frames:
        notes += describe_unread_frames(path, source.textures)
    if box_path := boxes_beside(path):
        box_file, box_notes = read_boxes_with_notes(box_path)
        scene = _with_objects(scene, box_file)
        notes += [f"The objects are those in {box_path.name}.", *box_notes, *_describe_misplaced_objects(scene)]
    # A converted scene already has the notes of its source.
    scene = replace(scene, notes=tuple(dict.fromkeys([*scene.notes, *notes])))
    for note in scene.notes:
        emit_note(f"{path.name}: {note}")
    return _with_masks(scene).assign_key(key)


def located(path: str | Path) -> Path:
    """The absolute path. A link keeps its own name and folder, as its box file is beside it and not its target."""
    path = meant(path).expanduser()
    with suppress(OSError):  # Whatever is wrong with the path is reported when it is read.
        if path.is_symlink():
            return path.parent.resolve() / path.name
    return Path(os.path.realpath(path))


def scene_entry(key: str) -> Path:
    """Where the cache keeps the opened scene that has this key."""
    return cache.entry("scene", key, _ENTRY_REVISION)


def _cached(key: str, build: Callable[[], Scene], link_images: bool) -> Scene:
    entry = scene_entry(key)
    if (scene := read_cache_entry(entry)) is None:
        scene = build()
        with cache.writing(entry) as temporary:
            write_hdf5(scene, temporary, link_images=link_images)
        if any(frame.color.data for frame in scene.frames):
            scene = read_hdf5(entry)  # Leaves the images on disk.
    cache.mark_used(entry)
    return scene


def _fingerprint(source: Source) -> list[tuple[str, int, int]]:
    statuses = ((path.name, path.stat()) for path in source.files if path.exists())
    return [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]


def _build(source: Source, how: Reading) -> Scene:
    hints, report, preview = how
    report(Progress("Reading"))
    scene = source.read(how._replace(preview=preview and (lambda rough: preview(_shuffled(rough)))))
    if (hints.intrinsics or hints.depth_scale) and not scene.frames:
        raise ScanError(f"{scene.name} has no frames, so it takes no intrinsics or depth scale.")
    if source.ours:
        return _shuffled(scene)
    up = parse_axis(hints.up) if hints.up else None

    def measured(one: Scene) -> Scene:
        return without_strays(in_metres(one, hints.units))

    def finished(one: Scene) -> Scene:
        return upright(one if one.levelled and not hints.up else level(one, up))

    if len(scene.points):
        if preview and (step := len(scene.points) // _PREVIEW_POINTS) >= 10:
            preview(finished(measured(_shuffled(scene, step))))
        return finished(repair_poses(measured(_shuffled(scene)), hints))
    scene = register_color(repair_poses(measured(scene), hints))
    if preview and len(scene.frames) > 2 * _PREVIEW_FRAMES:
        with suppress(ScanError):  # The whole scan may still have frames that can be read.
            few = replace(scene, frames=scene.frames[:: len(scene.frames) // _PREVIEW_FRAMES])
            preview(finished(_shuffled(replace(fuse(few), frames=scene.frames))))
    return finished(_shuffled(fuse(scene, report)))


def _shuffled(scene: Scene, step: int = 1) -> Scene:
    order = np.random.default_rng(0).permutation(len(scene.points) // step) * step
    colors = None if scene.colors is None else scene.colors.take(order, axis=0)
    instances = None if scene.instances is None else scene.instances.take(order)
    return replace(scene, points=scene.points.take(order, axis=0), colors=colors, instances=instances)


def _with_objects(scene: Scene, given: BoxFile) -> Scene:
    """The scene with other objects than its own. One that has kept its id and its place keeps its points."""
    objects = tuple(box.transformed(scene.scene_from_source) for box in given.boxes)
    rooms, instances = tuple(room.transformed(scene.scene_from_source) for room in given.rooms), None
    if scene.instances is not None and scene.objects:
        successors = {box.id: at for at, box in enumerate(objects)}
        positions = [successors.get(box.id, -1) for box in scene.objects]
        kept = [
            at >= 0 and bool(objects[at].contains(old.corners, 0.02).all())
            for at, old in zip(positions, scene.objects, strict=True)
        ]
        instances = np.append(np.where(kept, positions, -1), -1).astype(np.int16)[scene.instances]
    return replace(scene, objects=objects, instances=instances, rooms=rooms or scene.rooms)


def _describe_misplaced_objects(scene: Scene) -> list[str]:
    """A box file beside a scan must be in the scan's coordinates and units."""
    if not (scene.objects and len(scene.points)):
        return []
    low, high = scene.extent
    centers = np.array([box.center for box in scene.objects])
    margin = max(1.0, 0.1 * (high - low).max())
    outside_count = int(((centers < low - margin) | (centers > high + margin)).any(axis=1).sum())
    if 2 * outside_count <= len(centers):
        return []
    return [f"{outside_count} of {len(centers)} objects lie outside the scan. Are they in its coordinates and units?"]


def _with_masks(scene: Scene) -> Scene:
    if scene.instances is None or not scene.objects:
        return scene
    order = np.argsort(scene.instances, kind="stable")
    groups = np.split(order, np.searchsorted(scene.instances[order], range(len(scene.objects))))[1:]
    masks = (thin(scene.points[group[:_MASK_POINTS]], MASK_VOXEL) if len(group) else None for group in groups)
    return replace(
        scene, objects=tuple(replace(box, mask=mask) for box, mask in zip(scene.objects, masks, strict=True))
    )
