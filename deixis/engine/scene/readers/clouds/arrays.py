"""NumPy's files. They are never unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from deixis.engine.errors import ScanError, reading
from deixis.engine.scene.readers.clouds.points import (
    Cloud,
    as_bytes,
    by_name,
    check_count,
    cloud_scene,
    parse_unnamed_columns,
)
from deixis.engine.scene.scene import Scene

_POINTS = ("points", "xyz", "coords", "coord", "vertices", "positions", "pos")
_COLORS = ("colors", "colours", "color", "rgb")
_WIDEST = 64
_ZIP_RATIO = 1100
"""More than it can ever compress by."""


def read_npy(path: Path) -> Scene:
    with reading(path, "a valid NumPy file"), path.open("rb") as file:
        cloud, notes = _cloud(path, _array(path, file, 1))
        return cloud_scene(path, *cloud, notes=notes)


def read_npz(path: Path) -> Scene:
    with reading(path, "a valid NumPy archive"), zipfile.ZipFile(path) as archive:
        members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}

        def array(names: tuple[str, ...]) -> np.ndarray | None:
            name = next((members[name] for name in names if name in members), None)
            if name is None:
                return None
            with archive.open(name) as file:
                return _array(path, file, _ZIP_RATIO if archive.getinfo(name).compress_type else 1)

        if (table := array((*members,) if len(members) == 1 else _POINTS)) is None:
            raise ScanError(f"{path} has no array called {', '.join(_POINTS[:-1])} or {_POINTS[-1]}.")
        (points, colors), notes = _cloud(path, table)
        if len(members) > 1 and (given := array(_COLORS)) is not None:
            if len(given := _rows(given)) != len(points) or given.shape[1] not in (3, 4):
                raise ScanError(f"{path} has {len(points):,} points, but colours of shape {given.shape}.")
            return cloud_scene(path, points, as_bytes(given[:, :3]))
        return cloud_scene(path, points, colors, notes=notes)


def _array(path: Path, file: IO[bytes], ratio: int) -> np.ndarray:
    formats = np.lib.format
    header = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    shape, _, dtype = header(file)
    if dtype.hasobject:
        raise ScanError(f"{path} holds pickled objects, which could run code. Save plain arrays.")
    columns = 1 if len(shape) < 2 else min(shape[0], shape[-1]) if len(shape) == 2 else shape[-1]
    check_count(path, math.prod(shape) // max(columns, 1), math.prod(shape) * dtype.itemsize / ratio)
    if columns > _WIDEST:
        raise ScanError(f"{path} holds an array of shape {shape}, which is not a table of points.")
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)


def _rows(array: np.ndarray) -> np.ndarray:
    """A picture of points, or a table with a column for each, is made one with a row for each."""
    wide = array.ndim == 2 and 3 <= len(array) < _WIDEST < array.shape[1]
    return array.T if wide else array.reshape(-1, array.shape[-1])


def _cloud(path: Path, array: np.ndarray) -> tuple[Cloud, list[str]]:
    if array.dtype.names:
        return by_name({name: array[name].ravel() for name in array.dtype.names}), []
    if array.ndim < 2 or array.dtype.kind not in "fiu" or (table := _rows(array)).shape[1] < 3:
        raise ScanError(f"{path} holds an array of shape {array.shape}, which is not a table of points.")
    return parse_unnamed_columns(table)
