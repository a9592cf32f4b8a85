"""What the window shows while no scan is open."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QListWidget, QPushButton, QWidget

from deixis.app.window.widgets import column, label, row

_INVITATION = """Open a 3D scan, ask about it in plain words, and see the answer in the scene.

Drop a scan on this window: a folder of RGB-D frames with their poses, a point cloud or mesh (PLY, PCD, LAS, OBJ, GLB \
and others), or a file of boxes. A data set or a run of predictions opens the same way."""


class Welcome(QWidget):
    recent_chosen = Signal(object)
    """A `Path`."""

    def __init__(self) -> None:
        super().__init__()
        title, invitation = label("Deixis"), label(_INVITATION, "muted")
        font = title.font()
        font.setPointSizeF(font.pointSizeF() * 3)
        title.setFont(font)
        self.folder_button, self.file_button = QPushButton("Open folder…"), QPushButton("Open file…")
        self.demo_button = QPushButton("Open the demo")
        self._heading, self.recent = label("Recent"), QListWidget()
        self.recent.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.setMaximumHeight(150)
        for signal in (self.recent.itemClicked, self.recent.itemActivated):
            signal.connect(lambda item: self.recent_chosen.emit(Path(item.text())))
        sheet = QWidget()
        sheet.setFixedWidth(520)
        layout = column(
            None,
            title,
            invitation,
            row(self.folder_button, self.file_button, self.demo_button, None),
            self._heading,
            self.recent,
            None,
        )
        layout.setSpacing(14)
        sheet.setLayout(layout)
        self.setLayout(row(None, sheet, None))

    def set_recent(self, paths: list[str]) -> None:
        self.recent.clear()
        self.recent.addItems(paths)
        self.recent.setVisible(bool(paths))
        self._heading.setVisible(bool(paths))
