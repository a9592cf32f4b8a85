"""Where a collection's scenes, texts and edits are: in a data set, or beside one scan."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from deixis.annotate.database import FILE
from deixis.annotate.location import get_default_store_path, resolve_store_path
from deixis.engine import cache, remembered
from deixis.engine.errors import ScanError
from deixis.engine.places import meant
from deixis.engine.scene import Box, Room, Scene
from deixis.engine.scene.description import DESCRIPTIONS
from deixis.engine.scene.opening import located, open_scene
from deixis.engine.scene.readers import HOUSE_SUFFIX, boxes_beside, recognise, scan_name, scenes_of
from deixis.engine.scene.readers.boxes import BOXES_SUFFIX, find_box_transform, read_boxes

_REMEMBERED = 16


class Site(NamedTuple):
    """A scene's objects and rooms, in the source's coordinates."""

    boxes: tuple[Box, ...]
    rooms: tuple[Room, ...]
    level: np.ndarray
    """The transform to metres with Z up."""
    extent: object = None
    """What a scan without objects is known by."""

    @property
    def fingerprint(self) -> str:
        """Coarse enough to be the same whether the boxes came straight from their file or through a scene."""
        return cache.digest(
            self.extent,
            [
                (str(box.id), box.label, (np.append(box.center, box.size) + 1.37e-5).round(2).tolist())
                for box in self.boxes
            ],
        )


class Sites:
    def __init__(self, path: Path) -> None:
        path = meant(path).expanduser().absolute()
        folder = path.parents[1] if path.parent.name.lower() == "scenes" else path
        self.paths = {scan_name(scan): scan for scan in scenes_of(folder)}
        self.default_store = get_default_store_path(folder)
        texts = folder / DESCRIPTIONS
        if not self.paths:
            recognise(path)
            self.paths = {(name := scan_name(path)): path}
            self.default_store = path.with_name(f"{name}.{FILE}")
            texts = path.with_name(f"{name}.{DESCRIPTIONS}")
        self.folder, self.texts = folder, texts if texts.is_file() else None
        self._known: dict[str, Site] = {}

    @property
    def store(self) -> Path:
        """Where the edits are: `default_store`, unless they were saved elsewhere."""
        return resolve_store_path(self.default_store)

    def __getitem__(self, name: str) -> Site:
        """As published. It may have to open the scan, unless it is `at_hand`."""
        if name not in self._known:
            if name not in self.paths:
                raise ScanError(f"{self.folder} has no scene {name}.")
            if file := self._box_file(name):
                boxes, rooms = read_boxes(file)
                level = find_box_transform(boxes, remembered.hints_for(located(file))) if boxes else np.eye(4)
                self._keep(name, Site(boxes, rooms, level))
            else:
                self.know(name, open_scene(self.paths[name]))
        return self._known[name]

    def at_hand(self, name: str) -> bool:
        return name in self._known or (name in self.paths and bool(self._box_file(name)))

    def know(self, name: str, scene: Scene) -> None:
        """Take a scene's objects from its scan, which is open. It has the hints that it was opened with."""
        if self._box_file(name):
            if not np.array_equal((site := self[name]).level, scene.scene_from_source) and scene.objects:
                self._keep(name, site._replace(level=scene.scene_from_source))
        else:
            back = scene.source_from_scene
            boxes, rooms = (
                (box.transformed(back) for box in scene.objects or ()),
                (room.transformed(back) for room in scene.rooms),
            )
            self._keep(
                name,
                Site(
                    tuple(boxes),
                    tuple(rooms),
                    scene.scene_from_source,
                    None if scene.objects else np.ptp(scene.extent, axis=0).round(1).tolist(),
                ),
            )

    def stamp(self, name: str) -> object:
        """It changes with the scene's files and remembered hints, and takes no reading of the files."""
        if (path := self.paths.get(name)) is None:
            return None
        statuses = [file.stat() for file in (path, boxes_beside(path)) if file]
        return [(status.st_size, status.st_mtime_ns) for status in statuses], remembered.hints_for(located(path))

    def _box_file(self, name: str) -> Path | None:
        """If the scene has one that is known to be level."""
        path = self.paths[name]
        return (
            path
            if path.name.lower().endswith(BOXES_SUFFIX)
            else boxes_beside(path)
            if path.suffix.lower() == HOUSE_SUFFIX
            else None
        )

    def _keep(self, name: str, site: Site) -> None:
        self._known = dict(list(self._known.items())[1 - _REMEMBERED :]) | {name: site}
