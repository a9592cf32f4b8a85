"""Asking which file to read or write."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QFileDialog, QWidget

from deixis.engine.errors import DeixisError
from deixis.engine.files import write_file

ANNOTATIONS = "Annotations", ".jsonl", ".json", ".csv", ".txt"


class Target(NamedTuple):
    path: Path
    kind: str


class Files:
    def __init__(self, parent: QWidget, start: Callable[[], str] = str) -> None:
        """`start` gives the folder that each dialog opens in."""
        self._parent, self._start = parent, start

    def folder(self, title: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self._parent, title, self._start())
        return Path(name) if name else None

    def existing(self, title: str, kind: str, *suffixes: str) -> Path | None:
        kinds = f"{_filter(kind, *suffixes)};;All files (*)"
        name, _ = QFileDialog.getOpenFileName(self._parent, title, self._start(), kinds)
        return Path(name) if name else None

    def several(self, title: str, kind: str, *suffixes: str) -> list[Path]:
        names, _ = QFileDialog.getOpenFileNames(self._parent, title, self._start(), _filter(kind, *suffixes))
        return [Path(name) for name in names]

    def target(self, title: str, kinds: Mapping[str, str], *, replacing: bool = False) -> Target | None:
        """A name with the suffix of one of the kinds. Only if the caller is `replacing` is leave asked to do so."""
        filters = {_filter(kind, suffix): kind for kind, suffix in kinds.items()}
        dialog = QFileDialog(self._parent, title, self._start(), ";;".join(filters))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite, not replacing)
        if replacing:  # The name that leave is asked for must be the final one.
            dialog.setDefaultSuffix(next(iter(kinds.values())))
        accepted = dialog.exec()
        dialog.deleteLater()
        if not accepted:
            return None
        path, chosen = Path(dialog.selectedFiles()[0]), filters[dialog.selectedNameFilter()]
        fitting = [kind for kind in (chosen, *kinds) if path.suffix.lower() == kinds[kind]]
        if fitting or replacing:
            return Target(path, next(iter(fitting), chosen))
        return Target(path.with_name(path.name + kinds[chosen]), chosen)


def _filter(kind: str, *suffixes: str) -> str:
    return f"{kind} ({' '.join(f'*{suffix}' for suffix in suffixes)})"


def save_image(image: QImage | QPixmap, path: Path, *, overwrite: bool) -> None:
    """Write `image` to `path` as PNG. It is encoded in memory, as Qt does not report why a write failed."""
    buffer = QBuffer()
    if not image.save(buffer, "PNG"):  # type: ignore[call-overload]
        raise DeixisError(f"Cannot write {path}: the image is empty.")
    write_file(path, bytes(buffer.data().data()), overwrite=overwrite)
