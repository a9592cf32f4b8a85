"""For `deixis doctor`: start Qt and draw some points as the window does. Prints the OpenGL driver, or fails."""

import sys

import numpy as np
from PySide6.QtCore import QEventLoop

from deixis.app.window.startup import create_application
from deixis.viewer.canvas import Canvas
from deixis.viewer.renderer import DOCTOR_ADVICE
from deixis.viewer.view import Cloud


def main() -> None:
    application = create_application()
    canvas = Canvas()
    canvas.resize(canvas.minimumSize())
    points = np.random.default_rng(0).uniform(-1, 1, (2000, 3)).astype(np.float32)
    canvas.change(cloud=Cloud(points))
    while not canvas.settled:
        application.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    canvas.stop()
    if canvas.failure or not canvas.picture:
        sys.exit(canvas.failure.removesuffix(DOCTOR_ADVICE))
    if not np.frombuffer(canvas.picture.image.constBits(), np.uint8).reshape(-1, 4)[:, :3].any():
        sys.exit(f"{canvas.driver} drew an empty image.")
    print(canvas.driver)
