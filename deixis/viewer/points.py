"""The point visual. Positions and colours are uploaded once; any run of them can be drawn at any time."""

import functools

import numpy as np
from PySide6.QtGui import QImage
from vispy import gloo
from vispy.gloo import gl

from deixis.engine.palette import MISSED
from deixis.viewer import shaders
from deixis.viewer.view import SLOTS, Cloud, View

_MODES = {"rgb": 0, "height": 1, "instance": 2, "coverage": 3, "match": 4}
_MAX_POINT_PIXELS = 9
_UNCOLORED = 0xBEBEBE
_PACKING = np.array([65536, 256, 1], np.float32)
_CHUNK = 65536
_GL_POINT_SPRITE = 0x8861


class _Targets:
    """The buffers for one size of picture."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size, shape = size, size[::-1]
        self.color = gloo.Texture2D(shape=(*shape, 4))
        self.depth = gloo.Texture2D(shape=(*shape, 1), format="depth_component")
        self.points = gloo.FrameBuffer(self.color, self.depth)
        self.picture = gloo.FrameBuffer(gloo.RenderBuffer(shape))


class PointVisual:
    """Needs a current OpenGL context, and must stay on that context's thread."""

    def __init__(self) -> None:
        self._canvas = gloo.context.FakeCanvas()
        self._canvas.context.glir.command("CURRENT", 0, 0)
        self._canvas.flush()
        gl.glDisable(_GL_POINT_SPRITE)  # vispy turns it on. We have no use for it, and it slows software by a third.
        self._points = gloo.Program(shaders.POINTS_VERTEX, shaders.POINTS_FRAGMENT)
        self._points["a_point"] = self._vertices = gloo.VertexBuffer(np.zeros((1, 4), np.float32))
        self._points["a_tag"] = self._tags = gloo.VertexBuffer(np.zeros(1, np.float32))
        self._points["u_missed"] = np.array(MISSED) / 255
        self._shading = gloo.Program(shaders.SHADING_VERTEX, shaders.SHADING_FRAGMENT)
        self._shading["a_corner"] = np.array([[0, 0], [2, 0], [0, 2]], np.float32)
        self._shading["u_tints"] = gloo.Texture2D(np.zeros((1, SLOTS + 1, 4), np.uint8))
        self._listed = gloo.IndexBuffer(np.zeros(1, np.uint32))
        self._targets_of = functools.lru_cache(2)(_Targets)
        self._targets = self._targets_of((1, 1))

    def set_cloud(self, cloud: Cloud) -> None:
        vertices = np.empty((len(cloud.points), 4), np.float32)
        for start in range(0, len(vertices), _CHUNK):  # In chunks, as numpy holds the interpreter's lock to convert.
            run = slice(start, start + _CHUNK)
            vertices[run, :3] = cloud.points[run]
            vertices[run, 3] = _UNCOLORED if cloud.colors is None else cloud.colors[run] @ _PACKING
        self._vertices.set_data(vertices)
        self._points["a_point"] = self._vertices

    def set_tags(self, view: View) -> None:
        """Upload the one float a point that changes with the objects and the chosen frames."""
        tags = np.zeros(len(view.cloud.points), np.float32)
        if view.owners is not None:
            tags += np.where(view.owners < 0, 0, 256.0 * (view.owners % SLOTS + 1))
        if view.levels is not None:
            tags += view.levels
        self._tags.set_data(tags)
        self._points["a_tag"] = self._tags

    def begin(self, view: View, count: int) -> None:
        """Clear, ready to draw `count` points, made large enough that so many of them close up into surfaces."""
        width, height = view.size
        self._targets = self._targets_of(view.size)
        self._shading["u_color"], self._shading["u_depth"] = self._targets.color, self._targets.depth
        cloud, lens, pose = view.cloud, view.camera.intrinsics(width, height), view.camera.pose
        spacing = cloud.spacing * np.sqrt(len(cloud.points) / max(count, 1))
        self._points["u_camera_from_scene"] = np.linalg.inv(pose).T
        # Y is left pointing down, so that rows are read back top first.
        self._points["u_lens"] = 2 * np.array(lens[:4]) / (width, height, width, height) - (0, 0, 1, 1)
        self._points["u_range"] = self._shading["u_range"] = view.depth_range
        self._points["u_size"] = 1.8 * spacing * lens.fx * view.point_scale, _MAX_POINT_PIXELS * view.pixel_ratio
        self._points["u_heights"] = cloud.extent[0, 2], cloud.extent[1, 2] + 1e-3, min(view.ceiling, 1e30)
        self._points["u_mode"] = _MODES[view.mode]
        self._shading["u_step"] = np.array([1 / width, 1 / height]) * max(1, round(view.pixel_ratio))
        gloo.set_viewport(0, 0, width, height)
        with self._targets.points:
            gloo.clear(color=(0, 0, 0, 0), depth=1.0)

    def draw(self, which: range | np.ndarray) -> None:
        """Add a run of points, or a list of them, to what has been drawn since `begin`, and wait for them."""
        gloo.set_state(depth_test=True, blend=False)
        with self._targets.points:
            if isinstance(which, range):
                # `Program.draw` can only draw a whole buffer; the command that it sends can draw part of one.
                self._canvas.context.glir.associate(self._points.glir)
                self._canvas.context.glir.command("DRAW", self._points.id, "points", (which.start, len(which)), 1)
            else:
                self._listed.set_data(which)
                self._points.draw("points", self._listed)
        self._canvas.flush()
        gl.glFinish()

    def picture(self, view: View) -> QImage:
        """What has been drawn so far, shaded and tinted."""
        self._shading["u_tints"].set_data(view.tints[None])
        self._shading["u_background"] = np.array(view.background) / 255
        gloo.set_state(depth_test=False)
        with self._targets.picture:
            self._shading.draw("triangles")
            rows = gl.glReadPixels(0, 0, *self._targets.size, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE)
        image = QImage(rows, *self._targets.size, QImage.Format.Format_RGBX8888)
        return image.convertToFormat(QImage.Format.Format_RGB32)
