"""The centre of the window: the canvas, kept in step with the state, under a bar of display settings."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QSlider, QWidget

from deixis.app.window.pictures import Pictures
from deixis.app.window.state import State
from deixis.app.window.widgets import choice, column, holding, label, row
from deixis.engine.palette import Color, distinct_color
from deixis.engine.scene import Box, Frame
from deixis.engine.scene.graph import Viewpoint
from deixis.viewer.camera import Camera
from deixis.viewer.canvas import Canvas
from deixis.viewer.overlay import Mark
from deixis.viewer.picking import pick_box, pick_point
from deixis.viewer.tools import Stance
from deixis.viewer.view import SLOTS, Cloud

_MODES = {"RGB": "rgb", "Height": "height", "Instance": "instance", "Coverage": "coverage", "Match": "match"}
_CEILING_STEPS = 200
_HEAD_HEIGHT = 2.2
_SPOT = 0.35
_OVER_WALLS = np.radians(98), np.radians(-66)
_OVER_SHOULDER = np.radians(-50)
_MOST_FAINT_BOXES = 300
_SURROUNDINGS = np.array([2.2, 2.2, 1.0])
_CONTEXT: Color = (125, 132, 142)
_RUNNER_UP: Color = (185, 192, 202)


class SceneView(QWidget):
    picked = Signal(object, object, object)
    """The `Box` that was clicked, or None for empty space; the modifier keys; and the pixel."""
    match_wanted = Signal(object)
    """A `Turn`."""
    left_frame = Signal()
    """The camera has stopped looking through a frame."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self._user_moved = False
        self._marks: list[Mark] = []
        self.canvas = Canvas()
        self.photos = Pictures(side=1920, most=4)
        self.mode = choice(
            _MODES,
            "Coverage shows in orange what the chosen frames miss.\n"
            "Match shows in yellow where Video-3D LLM's patches fit the text that is lit.",
        )
        self.ceiling = QSlider(Qt.Orientation.Horizontal)
        self.ceiling.setMaximum(_CEILING_STEPS)
        self.ceiling.setToolTip("Hide what is above a height")
        self.ceiling.setMaximumWidth(150)
        self.all_boxes, self.cameras = QCheckBox("All boxes"), QCheckBox("Cameras")
        self.cameras.setChecked(True)
        self.standing = QCheckBox("Stand")
        self.standing.setToolTip("Press on the floor and drag the way you face. Left and right are then yours.")
        self._stance: Viewpoint | None = None
        captions = [label(text, "muted", wrap=False) for text in ("Colour", " Ceiling")]
        bar = row(
            captions[0],
            self.mode,
            captions[1],
            self.ceiling,
            self.all_boxes,
            self.cameras,
            self.standing,
            None,
            margin=4,
        )
        self.bar = holding(bar)
        layout = column(self.bar, self.canvas)
        layout.setStretch(1, 1)
        layout.setSpacing(0)
        self.setLayout(layout)

        state.scene_changed.connect(self._on_scene_change)
        state.scene_changed.connect(self.photos.forget)
        state.frames_changed.connect(self._on_frames_change)
        state.highlights_changed.connect(self._on_highlights_change)
        self.mode.currentIndexChanged.connect(self._on_mode_change)
        self.ceiling.valueChanged.connect(self._on_ceiling_change)
        self.all_boxes.toggled.connect(self._on_highlights_change)
        self.cameras.toggled.connect(self._on_frames_change)
        self.standing.toggled.connect(self._on_standing)
        self.canvas.clicked.connect(self._on_click)
        self.canvas.camera_moved.connect(self._on_camera_move)
        self.canvas.resized.connect(self._on_resize)
        self.photos.loaded.connect(self._on_photo)

    @property
    def viewpoint(self) -> np.ndarray:
        """The pose that left and right are judged from."""
        return self._stance.pose if self._stance else self.canvas.view.camera.pose

    def spot_at(self, x: float, y: float) -> Box | None:
        """A small box round the point at a pixel."""
        point = pick_point(self.canvas.view, self.canvas.lens, x, y)
        if point is None:
            return None
        return Box(self.canvas.view.cloud.points[point].astype(float), np.full(3, _SPOT), id="here", label="thing")

    def reset_camera(self) -> None:
        """Show the whole scene from above one corner or, if walls would hide its rooms, from nearly overhead."""
        walled = self._state.scene and len(self._state.scene.rooms) > 1
        self.turn_camera(*(_OVER_WALLS if walled else (Camera.yaw, Camera.pitch)))
        self._user_moved = False

    def turn_camera(self, yaw: float, pitch: float) -> None:
        """Show the whole scene from a direction."""
        view = self.canvas.view
        low, high = view.cloud.extent
        bulk, sample = Box((low + high) / 2, high - low), view.cloud.points[:3000]
        outline = sample[bulk.contains(sample) & (sample[:, 2] <= view.ceiling)]
        self.canvas.change(camera=view.camera.turned_to(yaw, pitch))
        self.canvas.frame(outline if len(outline) > 100 else bulk.corners, fill=0.95)

    def frame_highlight(self) -> None:
        """Bring the camera close to what is lit."""
        if corners := [one.box.corners for one in self._state.highlights if one.primary]:
            self.canvas.frame(np.concatenate(corners), fill=0.45)

    def frame_from_within(self, boxes: Sequence[Box], heading: np.ndarray | None) -> None:
        """Show some boxes and a little round them. Without a heading, look from the middle of the first one's room."""
        assert self._state.scene
        if heading is None:
            room = max(self._state.scene.rooms, key=lambda room: room.depth(boxes[0].center), default=None)
            heading = boxes[0].center - (room.outline if room else self._state.scene.extent).mean(axis=0)
        self.canvas.change(camera=self.canvas.view.camera.turned_to(np.arctan2(heading[1], heading[0]), _OVER_WALLS[1]))
        corners = [box.corners for box in (*boxes, Box(boxes[0].center, _SURROUNDINGS))]
        self.canvas.frame(np.concatenate(corners), fill=0.85)

    def stand_at(self, eye: np.ndarray, heading: np.ndarray, boxes: Sequence[Box]) -> None:
        """Look as someone there does, from a step back and above, so that what is to either side of them shows too."""
        self.canvas.change(camera=self.canvas.view.camera.turned_to(np.arctan2(heading[1], heading[0]), _OVER_SHOULDER))
        self.canvas.frame(np.concatenate([box.corners for box in (*boxes, Box(eye, _SURROUNDINGS / 2))]), fill=0.85)

    def look_through(self, position: int) -> None:
        """Put the camera where a frame was taken, with its picture in front of the points."""
        frame = self._state.frames[position]
        self.canvas.move_camera(self.canvas.view.camera.looking_through(frame))
        self._on_ceiling_change()
        self._on_photo(frame)

    def scale_points(self, factor: float) -> None:
        self.canvas.change(point_scale=float(np.clip(self.canvas.view.point_scale * factor, 0.25, 4)))

    def stop(self) -> None:
        self.canvas.stop()
        self.photos.stop()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.ParentChange):
            self.canvas.change(background=self.palette().alternateBase().color().getRgb()[:3])  # type: ignore[index]

    def _on_scene_change(self) -> None:
        scene = self._state.scene
        cloud = Cloud(scene.points, scene.colors, scene.extent) if scene else Cloud()
        self.canvas.change(cloud=cloud, owners=None, levels=None)
        if not self._state.same_scan:
            self.standing.setChecked(False)
            self._user_moved = False
            self.all_boxes.setChecked(not len(cloud.points))
            self.mode.setCurrentIndex(self.mode.findData("height" if cloud.colors is None else "rgb"))
        if not self._user_moved:
            low, high = cloud.extent[:, 2]
            is_room = _HEAD_HEIGHT + 0.1 < high < 6
            self.ceiling.setValue(
                round(_CEILING_STEPS * (_HEAD_HEIGHT - low) / (high - low)) if is_room else _CEILING_STEPS
            )
            self._on_ceiling_change()
            self.reset_camera()

    def _on_frames_change(self) -> None:
        self.canvas.set_frames(self._state.frames if self.cameras.isChecked() else ())
        self._on_mode_change()

    def _on_mode_change(self) -> None:
        covered, mode = self._state.covered, self.mode.currentData()
        levels = None
        if mode == "coverage" and covered:
            levels = (~covered.coverage.covered(self._state.chosen.order)).take(covered.voxels)
        self.canvas.change(mode=mode, levels=levels)
        self._on_highlights_change()

    def _on_standing(self, wanted: bool) -> None:
        self._stance = None
        self.canvas.setCursor(Qt.CursorShape.CrossCursor if wanted else Qt.CursorShape.ArrowCursor)
        self.canvas.set_tool(Stance(self._on_stance) if wanted else None)

    def _on_stance(self, stance: Viewpoint) -> None:
        self._stance = stance
        self.canvas.setCursor(Qt.CursorShape.ArrowCursor)
        self.canvas.update()

    def _show_match(self) -> None:
        turn, match = self._state.shown, self._state.match
        levels = match[1] if match and match[0] is turn else None
        if levels is None and turn and turn.answer and not (turn.ask.about or turn.ask.every):
            self.match_wanted.emit(turn)
        if levels is not self.canvas.view.levels:
            self.canvas.change(levels=levels)

    def _on_ceiling_change(self) -> None:
        low, high = self.canvas.view.cloud.extent[:, 2]
        whole = self.ceiling.value() == _CEILING_STEPS or self.canvas.view.camera.through
        height = np.inf if whole else low + (high - low) * self.ceiling.value() / _CEILING_STEPS
        if height != self.canvas.view.ceiling:  # Every move of the camera comes through here.
            self.canvas.change(ceiling=height)

    def _on_highlights_change(self) -> None:
        state = self._state
        marks = [Mark(one.box, one.color, one.caption) for one in state.highlights]
        marks += [Mark(box, _RUNNER_UP, strong=False) for box in state.runners_up]
        is_limited = len(state.objects) > _MOST_FAINT_BOXES
        self.all_boxes.setText(f"First {_MOST_FAINT_BOXES} boxes" if is_limited else "All boxes")
        if self.all_boxes.isChecked():
            faint = enumerate(state.objects[:_MOST_FAINT_BOXES])
            lit = {one.position for one in state.highlights}
            colors = (
                (lambda _: _CONTEXT) if any(state.pinned) else distinct_color
            )  # A case's own colours mean something.
            marks += [Mark(box, colors(at), box.label, strong=False) for at, box in faint if at not in lit]
        self._marks = marks
        self._show_marks()
        if self.cameras.isChecked():
            self.canvas.set_chosen(state.chosen.order, state.lit_frames, marks[0].color if marks else _RUNNER_UP)

        tints = np.zeros((SLOTS + 1, 4), np.uint8)
        if self.mode.currentData() == "instance":
            tints[1:] = [(*distinct_color(at), 225) for at in range(SLOTS)]
        if matching := self.mode.currentData() == "match":
            self._show_match()
        for one in reversed(state.highlights if len(state.objects) <= SLOTS and not matching else []):
            if one.position is not None:
                tints[one.position + 1] = (*one.color, 120)
        owners = state.survey.owners if state.survey else None
        if owners is not self.canvas.view.owners or not np.array_equal(tints, self.canvas.view.tints):
            self.canvas.change(tints=tints, owners=owners)

    def _show_marks(self) -> None:
        """Over a frame's image, only the boxes that the frame sees are drawn."""
        state = self._state
        marks = self._marks
        if (frame := self.canvas.view.camera.through) and frame in state.frames:
            frame_index = state.frames.index(frame)
            marks = [mark for mark in marks if state.is_visible(mark.box, frame_index)]
        self.canvas.set_marks(marks)

    def _on_click(self, x: float, y: float, modifiers: Qt.KeyboardModifier) -> None:
        position = pick_box(self._state.objects, self.canvas.view, self.canvas.lens, x, y)
        self.picked.emit(None if position is None else self._state.objects[position], modifiers, (x, y))

    def _on_camera_move(self) -> None:
        self._user_moved = True
        self._show_marks()
        if not self.canvas.view.camera.through:
            self._on_ceiling_change()
            self.left_frame.emit()

    def _on_resize(self) -> None:
        if not self._user_moved:
            self.reset_camera()

    def _on_photo(self, frame: Frame) -> None:
        if frame is self.canvas.view.camera.through and (image := self.photos.get(frame)):
            self.canvas.set_photo(frame, image)
