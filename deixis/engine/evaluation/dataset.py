"""A data set's folder: its scenes, their true objects, and a detector's proposals for them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from deixis.engine.errors import ScanError, reading
from deixis.engine.evaluation.case import Bounds
from deixis.engine.evaluation.records import json_value, typed
from deixis.engine.evaluation.run import Region
from deixis.engine.places import DEMO, meant
from deixis.engine.scene import Box
from deixis.engine.scene.box import aligned, iou
from deixis.engine.scene.readers import boxes_beside, scan_name, scenes_of
from deixis.engine.scene.readers.boxes import BOXES_SUFFIX, read_boxes
from deixis.engine.scene.readers.folders import listing
from deixis.engine.scene.readers.layouts.scannet import aligned_mesh

MASK3D_PROPOSALS = 50
"""The papers use the first so many."""
MIN_OBJECT_IOU = 0.1
"""A box with a lower IoU is not a box of that object."""


class BoxIndex:
    """A scene's (n, 6) `bounds`. Lookups are memoized, as a run's boxes and targets repeat within a scene."""

    def __init__(self, bounds: np.ndarray) -> None:
        self._bounds = bounds
        self._best_matches: dict[tuple[float, ...], tuple[int, float]] = {}

    def find_match(self, bounds: Sequence[float], min_iou: float) -> int | None:
        """Return the index of the box that has the highest IoU with `bounds`, if that is at least `min_iou`."""
        if not len(self._bounds):
            return None
        key = tuple(bounds)
        if key not in self._best_matches:
            overlaps = iou(self._bounds, bounds)
            index = int(overlaps.argmax())
            self._best_matches[key] = index, overlaps.item(index)
        index, overlap = self._best_matches[key]
        return index if overlap >= min_iou else None


class Truth:
    """A scene's true objects, in the source's coordinates."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self.boxes, self.bounds = boxes, aligned(boxes)
        self.position = {str(box.id): at for at, box in enumerate(boxes)}
        self._regions: dict[str, Region] = {}
        self._index = BoxIndex(self.bounds)

    def get_region(self, object_id: str) -> Region | None:
        """Return the box of `object_id` as a run stores it, or None if the scene has no such object."""
        if object_id not in self._regions and object_id in self.position:
            self._regions[object_id] = Region.of(self.boxes[self.position[object_id]])
        return self._regions.get(object_id)

    def object_at(self, bounds: Sequence[float]) -> int | None:
        """The position of the object that a box is of, if it is of any."""
        return self._index.find_match(bounds, MIN_OBJECT_IOU)

    def positions(self, ids: Sequence[str], scene: str) -> list[int]:
        if lacking := [one for one in ids if one not in self.position]:
            raise ScanError(f"{scene} has no object {lacking[0]}.")
        return [self.position[one] for one in ids]


class Dataset:
    def __init__(self, folder: str | Path) -> None:
        self.folder = DEMO.parents[1] if meant(folder) == DEMO else Path(folder).expanduser()
        self.scenes = {scan_name(path): path for path in scenes_of(self.folder)}
        self._proposals = listing(listing(self.folder).get("proposals"))
        self._truths: dict[str, Truth | ScanError] = {}
        if not (self.scenes or self._gt_boxes):
            raise ScanError(f"{self.folder} is not a data set: it has no folder 'scenes' with scans in it.")

    @property
    def has_proposals(self) -> bool:
        return bool(self._proposals or self._pred_boxes)

    def path(self, scene: str) -> Path:
        if scene not in self.scenes:
            raise ScanError(
                f"{scene} is not in {self.folder / 'scenes'}." if scene else "The run does not say which scene."
            )
        return self.scenes[scene]

    def truth(self, scene: str) -> Truth:
        """From a box file if there is one, so that the scan need not be opened."""
        if scene not in self._truths:
            try:
                self._truths[scene] = Truth(self._true_boxes(scene))
            except ScanError as error:
                self._truths[scene] = error
        if isinstance(found := self._truths[scene], ScanError):
            raise ScanError(str(found))
        return found

    def known_truth(self, scene: str) -> Truth | None:
        with suppress(ScanError):
            return self.truth(scene)
        return None

    def proposals(self, scene: str) -> Sequence[Box] | None:
        """None if the data set has none for any scene, which leaves the engine to find them."""
        if file := self._proposals.get(f"{scene}{BOXES_SUFFIX}".lower()):
            return read_boxes(file).boxes
        if file := self._proposals.get(f"{scene}.mask.npz".lower()):
            return _mask3d(file, self.path(scene))
        if scene in self._pred_boxes:
            return _boxes(self._pred_boxes[scene])
        if self.has_proposals:
            raise ScanError(f"{self.folder / 'proposals'} has nothing for {scene}.")
        return None

    def _true_boxes(self, scene: str) -> Sequence[Box]:
        path = self.scenes.get(scene)
        if file := path and (path if path.name.lower().endswith(BOXES_SUFFIX) else boxes_beside(path)):
            return read_boxes(file).boxes
        try:
            return self._read_scan_objects(scene)
        except ScanError:
            if scene not in self._gt_boxes:
                raise
        return _boxes(self._gt_boxes[scene])  # The last resort, as these have neither labels nor ids of their own.

    def _read_scan_objects(self, scene: str) -> Sequence[Box]:
        from deixis.engine.scene.opening import open_scene

        opened = open_scene(self.path(scene))
        if opened.objects is None:
            raise ScanError(f"{scene} has no true objects. Put them in {scene}{BOXES_SUFFIX}, beside it.")
        return [box.transformed(opened.source_from_scene) for box in opened.objects]

    @cached_property
    def _gt_boxes(self) -> dict[str, list[Bounds]]:
        return self._video3d_boxes("_gt_box.json")

    @cached_property
    def _pred_boxes(self) -> dict[str, list[Bounds]]:
        return self._video3d_boxes("_pred_box.json")

    def _video3d_boxes(self, ending: str) -> dict[str, list[Bounds]]:
        files = [file for name, file in listing(listing(self.folder).get("metadata")).items() if name.endswith(ending)]
        tables = (typed(file, json_value(file), dict[str, list[Bounds]]) for file in files)
        return {scene.rpartition("/")[2]: boxes for table in tables for scene, boxes in table.items()}


def _boxes(bounds: Sequence[Sequence[float]]) -> list[Box]:
    return [Box(np.array(one[:3]), np.array(one[3:]), id=at) for at, one in enumerate(bounds)]


def _mask3d(file: Path, scan: Path) -> list[Box]:
    """Its masks are over the vertices of ScanNet's mesh, in their order, which must then be aligned."""
    import scipy.sparse

    vertices, _ = aligned_mesh(scan)
    with reading(file, "a sparse matrix of masks"):
        masks = scipy.sparse.csr_array(scipy.sparse.load_npz(file))[:MASK3D_PROPOSALS]
    if masks.shape[1] != len(vertices):
        raise ScanError(f"{file} has masks over {masks.shape[1]:,} vertices, but {scan} has {len(vertices):,}.")
    members = (vertices[masks[[at]].nonzero()[1]] for at in range(masks.shape[0]))
    return [
        Box((own.min(axis=0) + own.max(axis=0)) / 2, np.ptp(own, axis=0), id=at)
        for at, own in enumerate(members)
        if len(own)
    ]
