"""Frames' pictures, decoded away from the window's thread."""

from concurrent.futures import ThreadPoolExecutor

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QImage

from deixis.app.workers.process import explained
from deixis.engine.notes import emit_note
from deixis.engine.scene import Frame


class Pictures(QObject):
    """Keeps the last `most` pictures, each at most `side` pixels across."""

    loaded = Signal(object)
    """The `Frame` whose picture `get` now has."""
    _decoded = Signal(object, QImage)

    def __init__(self, side: int, most: int) -> None:
        super().__init__()
        self._side, self._most = side, most
        self._images: dict[Frame, QImage | None] = {}
        self._decoder = ThreadPoolExecutor(1)
        self._decoded.connect(self._on_decoded, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return any(image is None for image in self._images.values())

    def get(self, frame: Frame) -> QImage | None:
        """The picture, or None while it is being read. One that cannot be read is a null image."""
        if frame not in self._images:
            if len(self._images) >= self._most:
                del self._images[next(iter(self._images))]
            self._images[frame] = None
            self._decoder.submit(self._decode, frame)
        return self._images[frame]

    def forget(self) -> None:
        self._images.clear()

    def stop(self) -> None:
        self._decoder.shutdown(cancel_futures=True)

    def _decode(self, frame: Frame) -> None:
        try:
            picture = frame.color.image(at_least=(self._side // 2, self._side // 2)).convert("RGB")
        except Exception as error:
            emit_note(explained(error))
            self._decoded.emit(frame, QImage())
            return
        picture.thumbnail((self._side, self._side))
        image = QImage(picture.tobytes(), *picture.size, 3 * picture.width, QImage.Format.Format_RGB888)
        self._decoded.emit(frame, image.convertToFormat(QImage.Format.Format_RGB32))

    def _on_decoded(self, frame: Frame, image: QImage) -> None:
        if frame in self._images:
            self._images[frame] = image
            self.loaded.emit(frame)
