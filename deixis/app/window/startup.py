"""Creating the Qt application, with one clear message where Qt would abort."""

import os
import sys

from PySide6.QtCore import QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication


def create_application() -> QApplication:
    """Exit with status 1 if no platform plugin starts. Qt aborts when its handler returns, so this cannot raise."""
    warnings: list[str] = []

    def handle_message(severity: QtMsgType, _context: object, text: str) -> None:
        if severity != QtMsgType.QtFatalMsg:
            warnings.append(text.strip())
            return
        # Qt blames libxcb-cursor for every failure of its X11 plugin. `system` has already checked for that library.
        cause = next((warning for warning in warnings if "xcb-cursor" not in warning), text)
        names = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
        settings = ", ".join(f"{name}={os.environ[name]}" for name in names if name in os.environ)
        message = f"The window cannot open: {cause.splitlines()[0].rstrip('.')}."
        print(f"deixis: {message}" + f" Check {settings}." * bool(settings), file=sys.stderr, flush=True)
        os._exit(1)

    qInstallMessageHandler(handle_message)
    application = QApplication(["deixis"])
    qInstallMessageHandler(None)
    for warning in warnings:
        print(warning, file=sys.stderr)
    return application
