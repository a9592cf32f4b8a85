"""The Point Cloud Library's files."""

import re
from pathlib import Path

import numpy as np

from deixis.engine.errors import reading
from deixis.engine.scene.readers.clouds.points import by_name, check_count, cloud_scene
from deixis.engine.scene.readers.clouds.units import parse_unit_comment
from deixis.engine.scene.scene import Scene

_LZF_RATIO = 100
"""More than it can ever compress by."""
_MOST_NUMBERS = 4096


def read_pcd(path: Path) -> Scene:
    from pypcd4 import Encoding, MetaData, PointCloud

    with reading(path, "a valid PCD file"), path.open("rb") as file:
        if not (header := re.match(rb"(?s).*?\nDATA\s+\w+[^\n]*\n", file.read(65536))):
            raise ValueError("it has no PCD header")
        about = MetaData.parse_header(header[0].decode("utf-8-sig").splitlines())
        if sum(about.count) > _MOST_NUMBERS:
            raise ValueError(f"its header claims {sum(about.count):,} numbers for each point")
        row, text = about.build_dtype(), about.data == Encoding.ASCII
        packed = about.data not in (Encoding.ASCII, Encoding.BINARY)
        check_count(
            path, about.points, about.points * (2 * sum(about.count) - 1 if text else row.itemsize / _LZF_RATIO**packed)
        )
        file.seek(len(header[0]))
        if (
            packed
            and (sizes := np.frombuffer(file.read(8), "<u4").tolist())
            and (sizes[0] > path.stat().st_size or sizes[1] != about.points * row.itemsize)
        ):
            raise ValueError("its compressed part is not of the size that its header claims")
        if text:  # In double precision, whatever the header says, and with any spacing.
            data = np.loadtxt(file, [(name, float) for name in row.names or ()], ndmin=1)
        else:
            file.seek(0)
            data = PointCloud.from_fileobj(file).pc_data
        if len(data) != about.points:
            raise ValueError(f"its header claims {about.points:,} points, but it holds {len(data):,}")
        units = parse_unit_comment(header[0].decode("utf-8-sig"))
        return cloud_scene(path, *by_name({name: data[name] for name in row.names or ()}), units=units)
