"""The selected object: its label, its numbers, three views of it, and its relations.

Boxes are in the scene's coordinates. The numbers that are shown are in the source's, as they are exported.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtWidgets import QDoubleSpinBox, QGridLayout, QLineEdit, QListWidget, QListWidgetItem, QPushButton, QWidget

from deixis.annotate.checks.facts import Facts
from deixis.annotate.records import Stated
from deixis.app.window.widgets import choice, column, label, row
from deixis.engine.scene import Box, Scene
from deixis.engine.scene.geometry import unit
from deixis.engine.scene.relations import COMPARATIVE, RELATIONS, Pairs
from deixis.viewer.elevation import Elevation
from deixis.viewer.tools import SMALLEST, turned

_POINTS = 1_500_000
_STEP_METRES = 0.01


class ObjectPanel(QWidget):
    changing = Signal(object)
    changed = Signal(object, str)
    """The box, and what was done to it."""
    stated = Signal(object)
    """All that is now said of its relations."""
    left = Signal()

    def __init__(self, buttons: Sequence[str]) -> None:
        super().__init__()
        self._box = Box(np.zeros(3), np.ones(3))
        self._source_from_scene = np.eye(4)
        self._stated: list[Stated] = []
        self._listed: list[tuple[str, int | str, bool]] = []
        self.name, self.number = QLineEdit(placeholderText="Label", maxLength=200), label(role="muted", wrap=False)
        self.views = [Elevation("Top", (0, 1)), Elevation("Front", (0, 2)), Elevation("Side", (1, 2))]
        self.fields = [QDoubleSpinBox(decimals=2, singleStep=0.01, minimum=-1e10, maximum=1e10) for _ in range(7)]
        grid = QGridLayout()
        for at, field in enumerate(self.fields):
            field.setMinimumWidth(1)
            field.setKeyboardTracking(False)
            field.setAccessibleName(("Centre X", "Centre Y", "Centre Z", "Length", "Width", "Height", "Turn")[at])
            field.valueChanged.connect(lambda value, index=at: self._on_value_change(index, value))
            grid.addWidget(field, at // 3, at % 3 + 1)
            grid.setColumnStretch(at % 3 + 1, 1)
        for at, title in enumerate(("Centre", "Size", "Turn °")):
            grid.addWidget(label(title, "muted", wrap=False), at, 0)
        self.fields[6].setSingleStep(1)
        self.buttons = {name: QPushButton(name) for name in buttons}
        self.relations, self.relate = (
            QListWidget(),
            choice({"Add a relation…": ""} | {name: name for name in RELATIONS}, "Then click its anchor"),
        )
        self.relations.setAccessibleName("Relations")
        self.relations.setMinimumHeight(50)
        grid.addWidget(self.relate, 2, 2, 1, 2)
        for button in self.buttons.values():
            button.setMinimumWidth(1)
        self.setLayout(
            column(row(self.name, self.number), row(*self.views), grid, row(*self.buttons.values()), self.relations)
        )
        self.name.textEdited.connect(self._on_name)
        self.name.returnPressed.connect(self.left)
        self.relations.itemChanged.connect(self._on_tick)
        for view in self.views:
            view.changing.connect(self.changing)
            view.changed.connect(lambda box: self.changed.emit(box, "Drag a box"))

    def show_box(self, box: Box, scene: Scene, facts: Facts | None, stated: list[Stated]) -> None:
        self._box, self._stated = box, stated
        if self.name.text().strip() != box.label:
            self.name.setText(box.label)
        self.number.setText(f"#{box.id}")
        self._source_from_scene = scene.source_from_scene
        source_box = box.transformed(self._source_from_scene)
        values = *source_box.center, *source_box.size, _compute_yaw(box, self._source_from_scene)
        for field, value in zip(self.fields, values, strict=True):
            with QSignalBlocker(field):
                field.setValue(value)
        for field in self.fields[:6]:
            field.setSingleStep(max(_STEP_METRES * float(np.linalg.norm(self._source_from_scene[:3, 0])), 0.01))
        points, reach = scene.points[:_POINTS], 0.9 * float(box.size.max()) + 0.2
        near = np.flatnonzero(np.abs(points[:, 0] - np.float32(box.center[0])) < reach)
        near = near[(np.abs(points[near, 1:] - box.center[1:]) < reach).all(axis=1)][:60_000]
        for view in self.views:
            view.show_box(
                box, points[near], np.full((len(near), 3), 150) if scene.colors is None else scene.colors[near]
            )
        self._show_relations(facts)

    def state(self, relation: str, anchor: int | str, holds: bool) -> None:
        others = [one for one in self._stated if (one.relation, str(one.anchor)) != (relation, str(anchor))]
        self.stated.emit([*others, Stated(relation, anchor, holds)])

    def _show_relations(self, facts: Facts | None) -> None:
        found: dict[tuple[str, int], bool] = {}
        if facts and facts.graph and (at := facts.nouns.position.get(str(self._box.id))) is not None:
            bodies = facts.graph.bodies
            neighbors = np.flatnonzero(Pairs(bodies[np.array([at])], bodies).apart <= 1).tolist()
            for name in (name for name in RELATIONS if name not in (*COMPARATIVE, "near")):
                anchors = itertools.compress(neighbors, facts.compute_misfits(name, neighbors)[at] <= 0)
                found |= {(name, anchor): True for anchor in anchors}
            found |= {
                (one.relation, other): one.holds
                for one in self._stated
                for other in facts.nouns.positions([one.anchor])
            }
        with QSignalBlocker(self.relations):
            self.relations.clear()
            self._listed = [(name, facts.boxes[other].id, holds) for (name, other), holds in found.items() if facts]
            for (name, other), holds in found.items():
                assert facts
                QListWidgetItem(f"{name} {facts.name(other)}", self.relations).setCheckState(
                    Qt.CheckState.Checked if holds else Qt.CheckState.Unchecked
                )

    def _on_name(self, text: str) -> None:
        if text.strip():
            self.changed.emit(replace(self._box, label=text.strip()), "Relabel")

    def _on_tick(self, item: QListWidgetItem) -> None:
        relation, anchor, holds = self._listed[self.relations.row(item)]
        QTimer.singleShot(
            0, self, lambda: self.state(relation, anchor, not holds)
        )  # The list is about to be made anew.

    def _on_value_change(self, field_index: int, value: float) -> None:
        if field_index == 6:
            box = turned(self._box, np.radians(value - _compute_yaw(self._box, self._source_from_scene)))
        else:
            source_box = self._box.transformed(self._source_from_scene)
            values = np.concatenate([source_box.center, source_box.size])
            values[field_index] = value
            edited_box = replace(source_box, center=values[:3], size=values[3:])
            edited_box = edited_box.transformed(np.linalg.inv(self._source_from_scene))
            box = replace(self._box, center=edited_box.center, size=np.maximum(edited_box.size, SMALLEST))
        self.changed.emit(box, "Adjust a box")


def _compute_yaw(box: Box, source_from_scene: np.ndarray) -> float:
    """Degrees about the vertical to the box's first level axis, from the source's X axis, or its Y axis if X is up."""
    source_axes = unit(source_from_scene[:2, :3])
    reference_x, reference_y, _ = source_axes[int(abs(source_axes[0, 2]) > np.sqrt(0.5))]
    x, y = box.rotation[:2, int(abs(box.rotation[2, 0]) > np.sqrt(0.5))]
    return float(np.degrees(np.arctan2(reference_x * y - reference_y * x, reference_x * x + reference_y * y)))
