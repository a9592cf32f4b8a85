"""ScanNet's `.sens` files. Only their index is read: each image stays where it is."""

import struct
from pathlib import Path

import numpy as np

from deixis.engine.errors import ScanError, reading
from deixis.engine.hints import Hints
from deixis.engine.scene.frame import MAX_PIXELS, Blob, Intrinsics, Raw
from deixis.engine.scene.readers.layouts.shots import Shot, assemble, pinhole_of
from deixis.engine.scene.scene import MAX_FRAMES, Scene

_START, _SIZES, _FRAME = struct.Struct("<IQ"), struct.Struct("<2i4IfQ"), struct.Struct("<16f4Q")
_MATRICES = 4 * 16 * 4


def read_sens(path: Path, hints: Hints) -> Scene:
    with reading(path, "a .sens file"), path.open("rb", buffering=0) as file:
        size, (version, name) = path.stat().st_size, _START.unpack(file.read(_START.size))
        if version != 4 or name > size:
            raise ValueError("its header is not that of version 4")
        file.seek(name, 1)
        matrices = np.frombuffer(file.read(_MATRICES), "<f4").reshape(4, 16)
        color_codec, depth_codec, *sides, shift, count = _SIZES.unpack(file.read(_SIZES.size))
        if count * _FRAME.size > size:
            raise ValueError(f"its header claims {count:,} frames")
        if count > MAX_FRAMES:
            raise ScanError(f"{path} has {count:,} frames; the limit is {MAX_FRAMES:,}.")
        if not (min(sides) > 0 and max(sides[0] * sides[1], sides[2] * sides[3]) <= MAX_PIXELS and 0 < shift < 1e9):
            raise ValueError("its header has an impossible size of picture or depth scale")
        if color_codec not in (0, 1, 2) or depth_codec not in (0, 1):
            raise ScanError(f"{path} has images in a compression that Deixis cannot unpack, such as Occipital's.")
        color = Raw("RGB", sides[0], sides[1]) if color_codec == 0 else None
        depth, shots = Raw("I;16", sides[2], sides[3], deflated=depth_codec == 1), []
        for number in range(count):
            *pose, _, _, color_size, depth_size = _FRAME.unpack(file.read(_FRAME.size).ljust(_FRAME.size, b"\xff"))
            if (start := file.tell()) + color_size + depth_size > size:
                raise ValueError(f"its header claims {count:,} frames, but it holds {number:,}")
            blobs = Blob(path, start, color_size, raw=color), Blob(path, start + color_size, depth_size, raw=depth)
            shots.append(Shot(str(number), np.reshape(pose, (4, 4)), *blobs))
            file.seek(color_size + depth_size, 1)
    lenses = (Intrinsics._make([*pinhole_of(matrices[at], path), *sides[at : at + 2]]) for at in (0, 2))
    return assemble(path, shots, hints, next(lenses), depth_pinhole=next(lenses), depth_scale=shift)
