"""Our own scene file. `docs/formats.md` has its layout."""

import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from deixis.engine import cache
from deixis.engine.errors import ScanError, is_out_of_memory, reading
from deixis.engine.hdf5_writer import create_hdf5
from deixis.engine.scene.frame import Blob, Frame, Intrinsics, Raw
from deixis.engine.scene.readers.boxes import BoxFile, decode_boxes, encode_boxes
from deixis.engine.scene.scene import MAX_POINTS, Scene

FORMAT = "deixis-scene"
VERSION = 1
_ROWS_A_CHUNK = 65536
_MAX_COMPRESSION_RATIO = 1100
"""More than gzip can achieve."""


class _RowLimitError(Exception):
    """A data set has more than `MAX_POINTS` rows."""


class _Link(msgspec.Struct, array_like=True):
    path: bytes
    offset: int
    size: int
    raw: Raw | None = None
    turns: int = 0


class _FrameRecord(msgspec.Struct):
    name: str
    color_camera: Intrinsics
    depth_camera: Intrinsics
    depth_scale: float
    links: tuple[_Link, _Link] | None = None


class _Header(msgspec.Struct):
    name: str
    skipped_frames: int
    notes: tuple[str, ...]
    frames: list[_FrameRecord]
    checksum: int | None = None
    """CRC-32 of the embedded images, the points and the colours. HDF5's own accepts a chunk of zeros."""


def write_hdf5(scene: Scene, path: Path, *, link_images: bool = False, compress: bool = False) -> None:
    """Write a scene with its images, or (for the cache) with only where they are, if they are in files."""
    records = [_FrameRecord(f.name, f.color_camera, f.depth_camera, f.depth_scale) for f in scene.frames]
    checksum = 0
    with create_hdf5(path) as file:
        file.attrs.update(format=FORMAT, version=VERSION)
        for position, (frame, record) in enumerate(zip(scene.frames, records, strict=True)):
            if link_images and frame.color.data is None:
                color, depth = (
                    _Link(bytes(blob.path), blob.offset, blob.size, blob.raw, blob.turns)
                    for blob in (frame.color, frame.depth)
                )
                record.links = color, depth
            else:
                for stream, blob in (("color", frame.color), ("depth", frame.depth)):
                    encoded_image = blob.encode_portable()
                    checksum = zlib.crc32(encoded_image, checksum)
                    file[f"{stream}/{position}"] = np.frombuffer(encoded_image, np.uint8)
        checksum = _checksum_cloud(scene.points.astype(np.float32, copy=False), scene.colors, checksum)
        header = msgspec.json.encode(_Header(scene.name, scene.skipped_frames, scene.notes, records, checksum))
        has_objects = scene.objects is not None or bool(scene.rooms)
        objects = has_objects and encode_boxes(BoxFile(scene.objects or (), scene.rooms))
        arrays = {
            "header": np.frombuffer(header, np.uint8),
            "points": scene.points,
            "colors": scene.colors,
            "scene_from_source": scene.scene_from_source,
            "poses": np.array([frame.scene_from_camera for frame in scene.frames]).reshape(-1, 4, 4),
            "objects": np.frombuffer(objects, np.uint8) if objects else None,
            "instances": scene.instances,
        }
        for name, array in arrays.items():
            if array is not None:
                chunks = (min(len(array), _ROWS_A_CHUNK), *array.shape[1:]) if len(array) else None
                packing = {"compression": "gzip", "shuffle": True} if compress and chunks else {}
                file.create_dataset(name, data=array, chunks=chunks, fletcher32=bool(chunks), **packing)


def read_hdf5(path: Path, *, follow_links: bool = False, verify: bool = False) -> Scene:
    """Read a scene. Only our own cache may point at other files; a user's file must hold all that it uses.

    With `verify`, the content must match the header's checksum.
    """
    with _open_hdf5(path) as file:
        if file.attrs.get("format") != FORMAT:
            raise ScanError(f"{path} is an HDF5 file, but not a Deixis scene.")
        if file.attrs["version"] > VERSION:
            raise ScanError(f"{path} was written by a newer Deixis (scene format {file.attrs['version']}).")
        header = msgspec.json.decode(_array(file, "header", np.uint8, -1).tobytes(), type=_Header)
        frames = []
        checksum = 0
        poses = _array(file, "poses", float, len(header.frames), 4, 4)
        for at, (record, pose) in enumerate(zip(header.frames, poses, strict=True)):
            if follow_links and record.links:
                color, depth = (
                    Blob(_path(link.path), link.offset, link.size, None, link.raw, link.turns) for link in record.links
                )
            else:
                color, depth = (_embedded(path, _dataset(file, f"{kind}/{at}")) for kind in ("color", "depth"))
                if verify:
                    checksum = zlib.crc32(depth.read(), zlib.crc32(color.read(), checksum))
            cameras = record.color_camera, record.depth_camera
            frames.append(Frame(record.name, pose, color, depth, *cameras, record.depth_scale))
        scene_from_source = _array(file, "scene_from_source", float, 4, 4)
        if not (np.linalg.det(poses) > 0).all() or np.linalg.det(scene_from_source) == 0:
            raise ValueError("scene_from_source or a pose is not invertible")
        points, colors = _cloud(file)
        if verify and _checksum_cloud(points, colors, checksum) != header.checksum:
            raise ValueError("it does not match its checksum")
        given = decode_boxes(_array(file, "objects", np.uint8, -1).tobytes()) if "objects" in file else None
        instances = _array(file, "instances", np.int16, len(points)) if given and "instances" in file else None
        if given and instances is not None and ((instances < -1) | (instances >= len(given.boxes))).any():
            raise ValueError("instances names an object that is not there")
        return Scene(
            name=header.name,
            points=points,
            colors=colors,
            frames=tuple(frames),
            objects=given.boxes if given else None,
            instances=instances,
            rooms=given.rooms if given else (),
            scene_from_source=scene_from_source,
            levelled=True,
            skipped_frames=header.skipped_frames,
            notes=header.notes,
        )


def read_cache_entry(path: Path) -> Scene | None:
    """Return the scene in a cache entry, or None if the entry is absent or damaged."""
    try:
        return read_hdf5(path, follow_links=True, verify=True)
    except ScanError as error:
        if is_out_of_memory(error):
            raise
        if path.exists():
            cache.emit_damage_note()
    return None


def read_points(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Only a scene's points and their colours."""
    with _open_hdf5(path) as file:
        return _cloud(file)


@contextmanager
def _open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open through a Python stream: given a path, HDF5 refuses a file that h5py has open elsewhere."""
    with reading(path, "a Deixis scene file"), path.open("rb") as stream, h5py.File(stream) as file:
        try:
            yield file
        except _RowLimitError as error:
            raise ScanError(f"{path} {error}") from None


def _cloud(file: h5py.File) -> tuple[np.ndarray, np.ndarray | None]:
    points = _array(file, "points", np.float32, -1, 3)
    return points, _array(file, "colors", np.uint8, len(points), 3) if "colors" in file else None


def _checksum_cloud(points: np.ndarray, colors: np.ndarray | None, checksum: int) -> int:
    checksum = zlib.crc32(points.ravel().data, checksum)
    return checksum if colors is None else zlib.crc32(colors.astype(np.uint8, copy=False).ravel().data, checksum)


def _path(encoded: bytes) -> Path:
    return Path(os.fsdecode(encoded))


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    dataset = file[name]
    if dataset.file != file or dataset.external or dataset.is_virtual:
        raise ValueError(f"{name} points into another file")
    return dataset


def _array(file: h5py.File, name: str, dtype: Any, *shape: int) -> np.ndarray:
    dataset = _dataset(file, name)
    if dataset.ndim != len(shape) or any(want not in (-1, got) for want, got in zip(shape, dataset.shape, strict=True)):
        raise ValueError(f"{name} has shape {dataset.shape}")
    if len(dataset) > MAX_POINTS:
        raise _RowLimitError(f"has {len(dataset):,} rows of {name}; the limit is {MAX_POINTS:,}.")
    if not _is_fully_stored(dataset):
        raise ValueError(f"{name} has shape {dataset.shape}, but not all of it was written")
    array = np.asarray(dataset[()], dtype)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not numbers")
    return array


def _is_fully_stored(dataset: h5py.Dataset) -> bool:
    """HDF5 reads what was never written as zeros, so a tiny file could otherwise fill the memory."""
    if not dataset.size:
        return True
    if dataset.chunks:
        chunk_count = math.prod(-(-length // step) for length, step in zip(dataset.shape, dataset.chunks, strict=True))
        if dataset.id.get_num_chunks() != chunk_count:
            return False
    return dataset.id.get_storage_size() * _MAX_COMPRESSION_RATIO >= dataset.nbytes


def _embedded(path: Path, dataset: h5py.Dataset) -> Blob:
    offset = dataset.id.get_offset()
    if offset is None:
        raise ValueError(f"{dataset.name} is chunked or compressed")
    return Blob(path, offset, dataset.nbytes)
