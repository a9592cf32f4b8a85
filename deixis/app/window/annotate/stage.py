"""Keeping the 3D view on the present description: its scene, its edited objects, and the camera."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from deixis.annotate import spans
from deixis.app.window.annotate.description_panel import phrase_colors
from deixis.app.window.annotate.desk import Desk
from deixis.app.window.state import Pinned
from deixis.engine.palette import SELECTION
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.readers import HOUSE_SUFFIX, scan_name

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow

_MOST_LIT = 60


class Stage(QObject):
    """Its boxes are in the scene's coordinates."""

    arrived = Signal()
    shown = Signal()
    """The objects on the screen are those of the store."""

    def __init__(self, window: MainWindow, desk: Desk) -> None:
        super().__init__(desk)
        self._window, self._desk, self._state = window, desk, window.state
        self.active = False
        self.name = ""
        """The scene that is on the screen, if it is the one that is wanted."""
        self.boxes: dict[str, Box] = {}
        """Its own objects, by id. The engine's proposals are not among them."""
        self._wanted = ""
        self._basis = object()
        self._scene: Scene | None = None
        desk.moved.connect(self._on_move)
        desk.changed.connect(self._on_change)
        window.backend.opened.connect(self._on_opened)
        window.state.objects_changed.connect(self._on_objects)

    def set_active(self, active: bool) -> None:
        """Edited objects stay on the screen in Explore, but only here does the scene follow the description."""
        was, self.active = self.active, active
        if active or not self.name:
            self.name = self._wanted = ""
            self._on_opened()
            self._on_move()
        if was and not active:
            self._state.pin(Pinned())

    def retire(self) -> None:
        self._window.backend.opened.disconnect(self._on_opened)
        self._state.objects_changed.disconnect(self._on_objects)

    def light(self, selected: Box | None) -> None:
        """The selected object, and each phrase's in its colour."""
        lit = {str(selected.id): (selected, SELECTION, selected.label)} if selected else {}
        one = self._desk.description
        for names, color in phrase_colors(one).items() if one and one.scene == self.name else ():
            for box in (self.boxes[name] for name in sorted(names & self.boxes.keys() - lit.keys())):
                aimed = one is not None and str(box.id) in spans.names(one.targets)
                lit[str(box.id)] = box, color, f"target: {box.label}" if aimed else box.label
        offered = {name for link in self._desk.suggestions for name in spans.names(link.objects)} - lit.keys()
        self._state.pin(
            Pinned(list(lit.values())[:_MOST_LIT], (), [self.boxes[name] for name in offered & self.boxes.keys()])
        )

    def _on_move(self) -> None:
        one, sites, backend = self._desk.description, self._desk.collection.sites, self._window.backend
        if self.active and not one and not (self._state.scene or backend.reading):
            backend.open(next(iter(sites.paths.values())))
        if not (self.active and one):
            return
        if one.scene == self._wanted:
            self._frame()
            return
        self._wanted, self.name, path = one.scene, "", sites.paths.get(one.scene)
        if path is None:
            backend.show_only(Scene(one.scene).noting("The scene is missing."))
            return
        if path.suffix.lower() == HOUSE_SUFFIX and sites.at_hand(one.scene):  # A house takes seconds to scan.
            backend.show_only(Scene(one.scene, objects=sites[one.scene].boxes, rooms=sites[one.scene].rooms))
        else:
            self._state.pin(Pinned())
        backend.open(path)

    def _on_opened(self) -> None:
        window, sites, path = self._window, self._desk.collection.sites, self._window.backend.path
        self.name = ""
        if (
            self._state.scene
            and path
            and path in sites.paths.values()
            and window.backend.is_open
            and not window.failures.active
        ):
            self._wanted, self._scene = scan_name(path), self._state.scene
            sites.know(self._wanted, self._scene)
            self._arrive()

    def _arrive(self) -> None:
        self.name, self._basis, self._scene = self._wanted, object(), self._state.scene
        self._desk.recheck()
        self._frame()
        self.arrived.emit()

    def _on_objects(self) -> None:
        if self._state.scene is not self._scene:
            self.name, scene = "", self._state.scene
            if self.active and scene and scene.name == self._wanted and self._desk.collection.sites.at_hand(scene.name):
                self._arrive()  # Boxes alone, or a rough scan: work need not wait for the whole one.

    def _on_change(self) -> None:
        scene, collection = self._state.scene, self._desk.collection
        if not (self.name and scene):
            return
        if (edits := collection.scene_records(self.name)) != self._basis:
            boxes = [box.transformed(scene.scene_from_source) for box in collection.site(self.name).boxes]
            self._basis, self.boxes = edits, {str(box.id): box for box in boxes}
            self._window.backend.set_scene_records(edits)
        self.shown.emit()

    def _frame(self) -> None:
        one, scene, view = self._desk.description, self._state.scene, self._window.view
        if not (self.active and one and scene and one.scene == self.name):
            return
        boxes = [
            self.boxes[name]
            for name in (*sorted(spans.names(one.targets)), *sorted(spans.mentioned(one)))
            if name in self.boxes
        ]
        boxes = [box for box in boxes if box.label not in ("wall", "floor")] or boxes
        if one.viewpoint:
            pose = scene.scene_from_source @ one.viewpoint.pose
            view.stand_at(pose[:3, 3], pose[:3, 2], boxes)
        elif boxes:
            view.frame_from_within(boxes, None)
