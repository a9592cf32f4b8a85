"""What a click in the scene means, and editing the selected object. Boxes here are in the scene's coordinates."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Qt, Signal

from deixis.annotate import fitting, spans
from deixis.annotate.records import Stated
from deixis.app.window.annotate.description_panel import DescriptionPanel
from deixis.app.window.annotate.desk import Desk
from deixis.app.window.annotate.object_panel import ObjectPanel
from deixis.app.window.annotate.stage import Stage
from deixis.engine.scene import Box
from deixis.engine.scene.geometry import unit
from deixis.viewer.picking import pick_point
from deixis.viewer.tools import SMALLEST, Handles, Lasso, turned

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow

_NUDGE, _TWIST = 0.02, np.radians(2)
_LASSO_REACH = 1.0
"""Metres from the box. What is farther is only behind the object, on the screen."""
_Modifier = Qt.KeyboardModifier


class Regions(QObject):
    selection_changed = Signal()

    def __init__(self, window: MainWindow, desk: Desk, stage: Stage, words: DescriptionPanel) -> None:
        super().__init__(desk)
        self._window, self._desk, self._stage, self._words, self._canvas = (
            window,
            desk,
            stage,
            words,
            window.view.canvas,
        )
        self._selected: str | None = None
        self._merging = self._lassoing = False
        actions = {"Shrink": self.shrink, "Lasso": self.lasso, "Merge": self.merge, "Delete": self.delete}
        self.panel = panel = ObjectPanel(list(actions))
        for name, action in actions.items():
            panel.buttons[name].clicked.connect(lambda _=False, action=action: action())
        panel.changing.connect(stage.light)
        panel.changed.connect(lambda box, what: self._save(box, what, continuing=what != "Drag a box"))
        panel.stated.connect(self._on_stated)
        stage.shown.connect(self._refresh)
        desk.moved.connect(lambda: self.select(None))

    @property
    def box(self) -> Box | None:
        """The selected object, with any unsaved edit."""
        scene = self._window.state.scene
        if not (scene and self._stage.name and (box := self._stage.boxes.get(self._selected or ""))):
            return None
        unsaved_box: Box | None = self._desk.get_unsaved_value(("object", self._stage.name, box.id), None)
        return unsaved_box.transformed(scene.scene_from_source) if unsaved_box else box

    def select(self, name: int | str | None) -> None:
        self._selected, self._merging, self._lassoing = None if name is None else str(name), False, False
        self.panel.relate.setCurrentIndex(0)
        self._refresh()

    def pick(
        self, box: Box | None, modifiers: _Modifier = _Modifier.NoModifier, pixel: tuple[float, float] | None = None
    ) -> None:
        """Link it, merge it, relate to it or select it, by what was being done. With Ctrl, it is a new box there."""
        if not self._stage.name:
            return
        if modifiers & _Modifier.ControlModifier and pixel:
            box = self._fitted(*pixel)
        if box is None:
            self.select(None)
        elif str(box.id) not in self._stage.boxes:
            self._adopt(box)
        elif self._words.armed:
            self._link(box, adding=bool(modifiers & _Modifier.ShiftModifier))
        elif (own := self.box) and own.id != box.id and self._merging:
            self._desk.do(
                partial(self._desk.editor.merge_objects, self._stage.name, self._stored(own), self._stored(box))
            )
            self.select(own.id)
        elif own and own.id != box.id and (relation := self.panel.relate.currentData()):
            self.panel.state(relation, box.id, True)
            self.select(own.id)
        else:
            self.select(box.id)

    def nudge(self, right: int, away: int, up: int, *, sizing: bool) -> None:
        """As it is seen, along whichever of its own axes is nearest. With `sizing`, it grows or shrinks that way."""
        if box := self.box:
            sideways = unit(np.append(self._canvas.view.camera.pose[:2, 0], 0))
            wanted = right * sideways + away * np.cross((0, 0, 1), sideways) + (0, 0, up)
            axis = int(np.abs(wanted @ box.rotation).argmax())
            if sizing:
                box = replace(box, size=np.maximum(box.size + np.eye(3)[axis] * _NUDGE * (right + away + up), SMALLEST))
            else:
                box = replace(
                    box, center=box.center + box.rotation[:, axis] * _NUDGE * np.sign(wanted @ box.rotation[:, axis])
                )
            self._save(box, "Adjust a box", continuing=True)

    def twist(self, way: int) -> None:
        if self.box:
            self._save(turned(self.box, way * _TWIST), "Adjust a box", continuing=True)

    def shrink(self) -> None:
        if self.box:
            self._save(fitting.shrunk(self._canvas.view.cloud.points, self.box), "Shrink a box")

    def lasso(self) -> None:
        self._lassoing = not self._lassoing
        self._desk.remarked.emit(
            "Draw round points to add them. With Alt or Ctrl, they are taken out." * self._lassoing
        )
        self._refresh()

    def merge(self) -> None:
        self._merging = True
        self._desk.remarked.emit("Click the object to merge into this one.")

    def delete(self) -> None:
        if self.box:
            self._desk.do(partial(self._desk.editor.delete_object, self._stage.name, self._stored(self.box)))

    def _fitted(self, x: float, y: float) -> Box | None:
        view = self._canvas.view
        if (point := pick_point(view, self._canvas.lens, x, y)) is None:
            return None
        description, armed = self._desk.description, self._words.armed
        box = fitting.fitted(
            view.cloud.points, view.cloud.points[point].astype(float), list(self._stage.boxes.values())
        )
        return replace(
            box,
            id="",
            label=description.text[slice(*armed)].strip().lower() or "object" if description and armed else "object",
        )

    def _adopt(self, box: Box) -> None:
        """A new box, or one of the engine's proposals, becomes an object."""
        desk, armed, scene = self._desk, self._words.armed, self._stage.name
        link, stored = (
            (desk.current, *armed) if armed and desk.current is not None else None,
            self._stored(replace(box, score=1.0)),
        )
        self._words.arm(None)
        desk.do(lambda: self.select(desk.editor.add_object(scene, stored, link)))

    def _link(self, box: Box, *, adding: bool) -> None:
        description, span, link = self._desk.description, self._words.armed, self._words.armed_link
        assert description and span
        objects = [*(link.objects if link and adding else ())]
        others = [one for one in objects if str(one) != str(box.id)]
        objects = others if len(others) < len(objects) else [*others, box.id]
        self._desk.write("Link", spans.linked(description, *span, objects))
        self._words.arm(span if adding else None)

    def _stored(self, box: Box) -> Box:
        assert self._window.state.scene
        return box.transformed(self._window.state.scene.source_from_scene)

    def _save(self, box: Box, what: str, *, continuing: bool = False) -> None:
        source_box = self._stored(box)
        save = partial(self._desk.editor.change_object, self._stage.name, source_box, what, continuing=continuing)
        self._desk.do(save, ("object", self._stage.name, box.id), source_box)

    def _on_lasso(self, caught: np.ndarray, removing: bool) -> None:
        if box := self.box:
            points = self._canvas.view.cloud.points
            caught[caught] = box.distance(points[caught]) < _LASSO_REACH
            if caught.any():
                self._save(fitting.lassoed(points, box, caught, add=not removing), "Lasso points")

    def _on_stated(self, relations: list[Stated]) -> None:
        if self.box:
            self._desk.do(partial(self._desk.editor.state, self._stage.name, self.box, relations))

    def _refresh(self) -> None:
        box, scene, desk = self.box, self._window.state.scene, self._desk
        if not self._stage.active:
            self._canvas.set_tool(None)
            return
        self._stage.light(box)
        handles = Handles(box, self._stage.light, lambda box: self._save(box, "Drag a box")) if box else None
        self._canvas.set_tool(Lasso(box, self._on_lasso) if box and self._lassoing else handles)
        if box and scene:
            facts = (
                desk.checker.facts
                if desk.checker and desk.description and desk.description.scene == self._stage.name
                else None
            )
            self.panel.show_box(box, scene, facts, desk.collection.stated(self._stage.name).get(str(box.id), []))
        self.selection_changed.emit()
