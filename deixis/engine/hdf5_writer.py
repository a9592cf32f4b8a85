"""Writing HDF5 without letting the library see a failed write, after which it crashes the process on closing."""

import io
import os
import signal
import threading
from collections.abc import Buffer, Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py


@contextmanager
def create_hdf5(path: Path) -> Iterator[h5py.File]:
    """Replace `h5py.File(path, "w")`, for a `path` from `write_atomically`. A full disk is a plain `OSError`."""
    with _DeferredErrorStream(path) as stream:
        with _redirect_signal_errors(stream.defer_error), _CheckedFile(stream) as file:
            yield file
        stream.raise_deferred_error()


@contextmanager
def _redirect_signal_errors(defer_error: Callable[[BaseException], None]) -> Iterator[None]:
    """Pass what a signal handler raises, such as `KeyboardInterrupt`, to `defer_error` and not into the library."""
    handlers: dict[int, Any] = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle_signal(number: int, frame: object) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            defer_error(error)

    with ExitStack() as stack:
        for number, handler in handlers.items():
            if callable(handler) and threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, number, handler)
                signal.signal(number, handle_signal)
        yield


class _DeferredErrorStream(io.FileIO):
    """A file that records its first write error instead of raising it, and buffers all later writes in memory."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._error: BaseException | None = None
        self._unwritten_blocks: list[tuple[int, bytes]] = []

    def defer_error(self, error: BaseException) -> None:
        self._error = self._error or error.with_traceback(None)  # The traceback refers to the library's buffer.

    def raise_deferred_error(self) -> None:
        if self._error:
            raise self._error

    def write(self, data: Buffer) -> int:
        block = memoryview(data).cast("B")
        offset = self.tell()
        try:
            remaining = block
            while remaining and not self._error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.defer_error(error)
        if self._error:
            self._unwritten_blocks.append((offset, bytes(block)))
            self.seek(offset + len(block))
        return len(block)

    def readinto(self, buffer: Buffer) -> int:
        """HDF5 reads back metadata that it has evicted from its cache."""
        block = memoryview(buffer).cast("B")
        offset = self.tell()
        byte_count = super().readinto(block) or 0
        block[byte_count:] = bytes(len(block) - byte_count)
        for unwritten_offset, data in self._unwritten_blocks:
            start = max(offset, unwritten_offset)
            end = min(offset + len(block), unwritten_offset + len(data))
            if start < end:
                block[start - offset : end - offset] = data[start - unwritten_offset : end - unwritten_offset]
        self.seek(len(block) - byte_count, os.SEEK_CUR)
        return len(block)

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.defer_error(error)
        return size or 0


class _CheckedFile(h5py.File):
    """Raises a deferred error after each data set, which bounds the stream's buffer."""

    def __init__(self, stream: _DeferredErrorStream) -> None:
        super().__init__(stream, "w", libver="v110")
        self._stream = stream

    def create_dataset(self, *arguments: Any, **options: Any) -> h5py.Dataset:
        dataset = super().create_dataset(*arguments, **options)
        self._stream.raise_deferred_error()
        return dataset
