"""The 3D view as a widget."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QWidget

from deixis.engine.palette import CHOSEN_FRAME, Color
from deixis.engine.scene import Frame, Intrinsics
from deixis.viewer.camera import Camera
from deixis.viewer.overlay import Mark, Overlay, frustum_edges
from deixis.viewer.picking import pick_point
from deixis.viewer.renderer import Picture, Renderer
from deixis.viewer.tools import Tool
from deixis.viewer.view import View

_RADIANS_A_PIXEL = 0.007
_MAX_FAINT_FRUSTUMS = 250


class Canvas(QWidget):
    """Left-drag orbits; right-, middle- or Shift-drag pans; the wheel zooms; a double click centres on a point."""

    clicked = Signal(float, float, object)
    """With the modifier keys."""
    camera_moved = Signal()
    resized = Signal()
    painted = Signal(object)
    """The `Picture` that has just been put on the screen."""

    def __init__(self) -> None:
        super().__init__()
        self.view = View()
        self.picture: Picture | None = None
        self.marks: Sequence[Mark] = ()
        self.failure = ""
        self.tool: Tool | None = None
        self._holding: Tool | None = None
        self._frustums = frustum_edges([], 0)
        self._chosen: list[int] = []
        self._lit: list[int] = []
        self._lit_color = CHOSEN_FRAME
        self._photo: tuple[Frame, QImage] | None = None
        self._pressed_at = self._last_at = QPointF()
        self._dragging = False
        self._renderer = Renderer()
        self._renderer.drawn.connect(self._on_drawn, Qt.ConnectionType.QueuedConnection)
        self._renderer.failed.connect(self._on_failed, Qt.ConnectionType.QueuedConnection)
        self._renderer.start()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(240, 180)
        self.setAccessibleName("3D view")

    @property
    def lens(self) -> Intrinsics:
        """The camera's lens, in the widget's own pixels."""
        return self.view.camera.intrinsics(self.width(), self.height())

    @property
    def driver(self) -> str:
        """The OpenGL renderer's name and version, once something has been drawn."""
        return self._renderer.driver

    @property
    def settled(self) -> bool:
        """Whether the screen shows the current view with every point, or never can."""
        return bool(self.failure or (self.picture and self.picture.view is self.view and self.picture.complete))

    def change(self, **fields: Any) -> None:
        """Change fields of the `View`."""
        ratio = self.devicePixelRatioF()
        size = round(self.width() * ratio), round(self.height() * ratio)
        self.view = replace(self.view, size=size, pixel_ratio=ratio, **fields)
        self._renderer.request(self.view)

    def move_camera(self, camera: Camera) -> None:
        self.change(camera=camera)
        self.camera_moved.emit()

    def frame(self, points: np.ndarray, fill: float) -> None:
        """Bring the camera to where the points take up `fill` of the view."""
        self.move_camera(self.view.camera.framing(points, self.width(), self.height(), fill))

    def set_marks(self, marks: Sequence[Mark]) -> None:
        self.marks = marks
        self.update()

    def set_tool(self, tool: Tool | None) -> None:
        """It is offered each press of the left button before the camera is."""
        self.tool = tool
        self.update()

    def set_frames(self, frames: Sequence[Frame]) -> None:
        depth = min(0.022 * float(np.ptp(self.view.cloud.extent, axis=0).max()), 0.3)
        self._frustums, self._chosen, self._lit = frustum_edges(frames, depth), [], []
        self.update()

    def set_chosen(self, chosen: Sequence[int], lit: Sequence[int], color: Color) -> None:
        """Draw these frames bright and numbered, with the numbers of those in `lit` in another colour."""
        self._chosen, self._lit, self._lit_color = list(chosen), list(lit), color
        self.update()

    def set_photo(self, frame: Frame, image: QImage) -> None:
        """The picture to show for as long as the camera looks through this frame."""
        self._photo = frame, image
        self.update()

    def stop(self) -> None:
        self._renderer.stop()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DevicePixelRatioChange:
            self.change()
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.change()
        self.resized.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        # The overlay follows the picture's camera, which may be a frame behind the mouse, so that the two never slip.
        view = self.picture.view if self.picture and not self.failure else self.view
        lens = view.camera.intrinsics(self.width(), self.height())
        with QPainter(self) as painter:
            if self.picture and not self.failure:
                painter.drawImage(self.rect(), self.picture.image)
            else:
                painter.fillRect(self.rect(), QColor(*self.view.background))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.failure)
            overlay = Overlay(painter, view.camera.pose, lens)
            if self._photo and self._photo[0] is view.camera.through:
                area = QRectF(QPointF(), self._photo[1].size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
                area.moveCenter(QRectF(self.rect()).center())
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(area, self._photo[1])
            if not view.camera.through:
                faint = self._frustums[:: len(self._frustums) // _MAX_FAINT_FRUSTUMS + 1]
                overlay.lines(faint, QColor(140, 150, 165, 55))
                overlay.lines(self._frustums[self._chosen], QColor(*CHOSEN_FRAME, 220))
            overlay.boxes(self.marks)
            overlay.captions(self.marks)
            if not view.camera.through:
                font = painter.font()
                font.setPointSizeF(font.pointSizeF() * 0.75)
                painter.setFont(font)
                colors = [self._lit_color if frame in self._lit else CHOSEN_FRAME for frame in self._chosen]
                overlay.numbers(self._frustums[self._chosen, 0, 0], colors)
            if tool := self._holding or self.tool:
                tool.paint(painter, view, lens)
        self.painted.emit(self.picture)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._interrupts(event):
            return
        self._pressed_at = self._last_at = event.position()
        self._dragging = False
        taken = (
            self.tool and event.button() == Qt.MouseButton.LeftButton and self.tool.press(event, self.view, self.lens)
        )
        self._holding = self.tool if taken else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._holding:
            self._holding.drag(event.position(), self.view, self.lens)
            self.update()
            return
        self._dragging |= (event.position() - self._pressed_at).manhattanLength() > QApplication.startDragDistance() / 2
        if not self._dragging:
            return
        step, self._last_at = event.position() - self._last_at, event.position()
        camera = self.view.camera
        if event.buttons() & Qt.MouseButton.LeftButton and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            turn = step * _RADIANS_A_PIXEL
            self.move_camera(camera.turned_to(camera.yaw - turn.x(), camera.pitch - turn.y()))
        else:
            slide = step / min(self.width(), self.height())
            self.move_camera(camera.panned(slide.x(), slide.y()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._interrupts(event):
            return
        tool, self._holding = self._holding, None
        if tool:
            tool.release(self.view, self.lens)
        elif event.button() == Qt.MouseButton.LeftButton and not self._dragging:
            self.clicked.emit(event.position().x(), event.position().y(), event.modifiers())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._interrupts(event):
            return
        self._dragging = True  # The release that follows is not another click.
        point = pick_point(self.view, self.lens, event.position().x(), event.position().y())
        if point is not None:
            target = self.view.cloud.points[point].astype(np.float64)
            self.move_camera(replace(self.view.camera, target=target).zoomed(0.6))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.move_camera(self.view.camera.zoomed(0.87 ** (event.angleDelta().y() / 120)))

    def _interrupts(self, event: QMouseEvent) -> bool:
        """Whether it is of another button, while a tool is being dragged with the left."""
        left = Qt.MouseButton.LeftButton
        return bool(self._holding and event.button() != left and event.buttons() & left)

    def _on_drawn(self, picture: Picture) -> None:
        self.picture = picture
        self.update()

    def _on_failed(self, reason: str) -> None:
        self.failure = reason
        self.update()
