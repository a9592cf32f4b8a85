"""The drawing thread: a quick sketch of each new view, then every point, in slices that a newer view interrupts."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage, QOffscreenSurface, QOpenGLContext, QSurfaceFormat

from deixis.viewer.culling import Culler
from deixis.viewer.view import View

if TYPE_CHECKING:
    from deixis.viewer.points import PointVisual

MIN_POINTS = 100_000
_SKETCH_SECONDS = 0.014
_SLICE_SECONDS = 0.04
_REST_SECONDS = 0.03
_CULLED_A_SECOND = 30e6
"""About what `Culler` manages. A GPU draws faster than that, and has no need of it."""
_FINISHED = object()
_GL_RENDERER = 0x1F01
_GL_VERSION = 0x1F02
DOCTOR_ADVICE = " Run 'deixis doctor'."


@dataclass(frozen=True)
class Picture:
    """A view, drawn with the first `points` of its cloud."""

    view: View
    image: QImage
    points: int
    complete: bool


class Renderer(QObject):
    """Owns the OpenGL context, so no drawing or upload ever holds up the window's thread."""

    drawn = Signal(object)
    """A `Picture`."""
    failed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.driver = ""
        """The OpenGL renderer's name and version, once there is a context."""
        self._format = QSurfaceFormat()
        # The shaders are desktop GLSL, and the default under EGL may be OpenGL ES.
        self._format.setRenderableType(QSurfaceFormat.RenderableType.OpenGL)
        self._surface = QOffscreenSurface()
        self._surface.setFormat(self._format)
        self._surface.create()
        self._changed = threading.Condition()
        self._wanted: View | None = None
        self._stopping = False
        self._points_a_second = MIN_POINTS / _SKETCH_SECONDS
        self._in_buffer: int | None = None
        """How many points the drawing shows, or None while it is half done."""
        self._thread = threading.Thread(target=self._run, name="renderer", daemon=True)

    def start(self) -> None:
        """Call this after connecting to `failed`, which may be emitted at once."""
        self._thread.start()

    def request(self, view: View) -> None:
        """Draw this next, in place of whatever was asked for before."""
        with self._changed:
            self._wanted = view
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        context = QOpenGLContext()
        context.setFormat(self._format)
        if not context.create() or context.isOpenGLES() or not context.makeCurrent(self._surface):
            self.failed.emit(f"Desktop OpenGL is not available, so the points cannot be drawn.{DOCTOR_ADVICE}")
            return
        try:
            functions = context.functions()
            self.driver = f"{functions.glGetString(_GL_RENDERER)} with OpenGL {functions.glGetString(_GL_VERSION)}"
            from deixis.viewer.points import PointVisual  # Imported here, while the window is being built.

            self._serve(PointVisual())
        except Exception as error:
            self.failed.emit(f"The points cannot be drawn ({' '.join(str(error).split())}).{DOCTOR_ADVICE}")
        finally:
            context.doneCurrent()

    def _newest(self, view: View | None, timeout: float | None) -> View | None:
        """Wait for a view other than this one, and return the latest; None means stop."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._wanted is not view, timeout)
            return None if self._stopping else self._wanted

    def _serve(self, visual: PointVisual) -> None:
        view: View | None = None
        refinement: Iterator[None] | None = None
        resting = False
        while True:
            previous, view = view, self._newest(view, None if refinement is None else 0 if resting else _REST_SECONDS)
            if view is None:
                return
            if previous is None or not view.same_points(previous):
                self._upload(visual, view, previous)
                complete, resting = self._sketch(visual, view), False
                refinement = None if complete else self._refine(visual, view)
            elif view is previous and refinement:
                resting = True
                if next(refinement, _FINISHED) is not _FINISHED:
                    continue
                refinement = None
            if self._in_buffer is not None:
                self.drawn.emit(Picture(view, visual.picture(view), self._in_buffer, complete=refinement is None))

    def _upload(self, visual: PointVisual, view: View, previous: View | None) -> None:
        if previous is None or view.cloud is not previous.cloud:
            visual.set_cloud(view.cloud)
        if previous is None or not view.same_tags(previous):
            visual.set_tags(view)
            visual.begin(view, 1)
            visual.draw(range(min(1, len(view.cloud.points))))  # Sends the buffers, so that no timed draw pays for it.

    def _sketch(self, visual: PointVisual, view: View) -> bool:
        """Draw as many points as one frame has time for. Returns whether that left nothing to refine."""
        total, affordable = len(view.cloud.points), int(self._points_a_second * _SKETCH_SECONDS)
        self._in_buffer = min(total, max(MIN_POINTS, affordable))
        which: range | np.ndarray = range(self._in_buffer)
        if affordable < min(total, 2 * MIN_POINTS):
            view = view.halved()
            culler = Culler(view)
            culler.add(0, self._in_buffer)
            which = culler.survivors()
        visual.begin(view, self._in_buffer)
        self._draw(visual, which)
        return isinstance(which, range) and len(which) == total

    def _refine(self, visual: PointVisual, view: View) -> Iterator[None]:
        """Draw every point that shows, pausing after each slice."""
        total = len(view.cloud.points)
        which: range | np.ndarray = range(total)
        if self._points_a_second < _CULLED_A_SECOND:
            culler = Culler(view)
            for first in range(0, total, step := int(_CULLED_A_SECOND * _SLICE_SECONDS)):
                culler.add(first, min(first + step, total))
                yield
            which = culler.survivors()
        self._in_buffer = None
        visual.begin(view, total)
        for first in range(0, len(which), step := int(self._points_a_second * _SLICE_SECONDS) + 1):
            self._draw(visual, which[first : first + step])
            yield
        self._in_buffer = total

    def _draw(self, visual: PointVisual, which: range | np.ndarray) -> None:
        started = time.perf_counter()
        visual.draw(which)
        if len(which) >= MIN_POINTS / 4:
            self._points_a_second = (self._points_a_second + len(which) / (time.perf_counter() - started)) / 2
