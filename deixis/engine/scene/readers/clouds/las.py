"""LAS and LAZ."""

import io
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from deixis.engine.errors import reading
from deixis.engine.hints import METRES
from deixis.engine.scene.readers.clouds.points import as_bytes, check_count, cloud_scene
from deixis.engine.scene.readers.clouds.units import US_SURVEY_FOOT, Units, parse_unit
from deixis.engine.scene.scene import Scene

_CHUNK = 1_000_000
_LAZ_RATIO = 2000
"""Far more than a real scan compresses by."""
_RECORD = 54
"""Bytes, at the least, of each of the records that follow the header."""
_EXTENDED_RECORD = struct.Struct("<2x16sHQ32x")
_MAX_EXTENDED_RECORDS = 100
_MAX_PROJECTION_BYTES = 2**16
_PROJECTION_USER_ID = "LASF_Projection"
_WKT_RECORD = 2112
_GEO_KEYS_RECORD = 34735
_PROJECTED_CRS_KEY = 3072
_LINEAR_UNITS_KEY = 3076
_VERTICAL_UNITS_KEY = 4099
_EPSG_UNITS = {9001: METRES["m"], 9002: METRES["ft"], 9003: US_SURVEY_FOOT, 1025: METRES["mm"], 1033: METRES["cm"]}
_UTM_CODES = (range(25828, 25839), range(26901, 26924), range(32601, 32761))
"""The EPSG codes of the UTM zones on ETRS89, NAD83 and WGS 84, which are in metres."""


def read_las(path: Path) -> Scene:
    import laspy

    with reading(path, "a valid LAS or LAZ file"):
        with path.open("rb") as file:
            start, records = np.frombuffer(file.read(104)[96:], "<u4").tolist()
        if max(start, records * _RECORD) > path.stat().st_size:
            raise ValueError("its header claims more than it holds")
        with laspy.open(path, read_evlrs=False) as file:
            count, layout = file.header.point_count, file.header.point_format
            check_count(path, count, count * layout.size / _LAZ_RATIO**file.header.are_points_compressed)
            units, notes = _parse_units(_read_projection_records(path, file.header))
            points, channels = [], []
            for chunk in file.chunk_iterator(min(_CHUNK, 2**26 // layout.size)):
                points.append(np.column_stack([chunk.x, chunk.y, chunk.z]))
                if "red" in layout.dimension_names:
                    channels.append(np.column_stack([chunk.red, chunk.green, chunk.blue]))
        if (held := sum(map(len, points))) != count:
            raise ValueError(f"its header claims {count:,} points, but it holds {held:,}")
    colors = as_bytes(np.concatenate(channels)) if any(map(np.any, channels)) else None
    scene = cloud_scene(path, np.concatenate(points), colors, units=units, notes=notes)
    return replace(scene, up=np.array([0.0, 0, 1]))


def _read_projection_records(path: Path, header: Any) -> dict[int, bytes]:
    """Return their payloads by record id. laspy would read every extended record whole, waveforms included."""
    records = {vlr.record_id: vlr.record_data_bytes() for vlr in header.vlrs if vlr.user_id == _PROJECTION_USER_ID}
    with path.open("rb") as file:
        file.seek(header.start_of_first_evlr)
        for _ in range(min(header.number_of_evlrs, _MAX_EXTENDED_RECORDS)):
            user_id, record_id, length = _EXTENDED_RECORD.unpack(file.read(_EXTENDED_RECORD.size))
            if user_id.startswith(_PROJECTION_USER_ID.encode()) and length <= _MAX_PROJECTION_BYTES:
                records[record_id] = file.read(length)
            else:
                file.seek(length, io.SEEK_CUR)
    return records


def _parse_units(records: dict[int, bytes]) -> tuple[Units, list[str]]:
    """Return the units in the WKT or the GeoTIFF keys, and a note if they name a coordinate system but no unit."""
    wkt = records.get(_WKT_RECORD, b"").decode(errors="replace")
    horizontal_wkt, *vertical_wkt = re.split(r"VERT_?(?:CS|CRS)\[", wkt, maxsplit=1)
    is_projected = re.search(r"(PROJ|LOCAL_|ENG)(CS|CRS)\[", horizontal_wkt)
    key_table = np.frombuffer(records.get(_GEO_KEYS_RECORD, b""), "<u2").reshape(-1, 4)[1:]
    keys = {key: value for key, location, _, value in key_table.tolist() if location == 0}
    units = Units(
        _parse_wkt_unit(horizontal_wkt if is_projected else "") or _EPSG_UNITS.get(keys.get(_LINEAR_UNITS_KEY, 0)),
        _parse_wkt_unit("".join(vertical_wkt)) or _EPSG_UNITS.get(keys.get(_VERTICAL_UNITS_KEY, 0)),
    )
    if units.horizontal or not (code := keys.get(_PROJECTED_CRS_KEY)):
        return units, []
    if any(code in codes for codes in _UTM_CODES):
        return units._replace(horizontal=METRES["m"]), []
    return units, [
        f"The file names the coordinate system EPSG:{code} but not its unit. If it is feet, pass --units ft."
    ]


def _parse_wkt_unit(wkt: str) -> float | None:
    """The last unit is the axes'. Earlier ones belong to the geographic system and the projection's parameters."""
    matches = re.findall(r'\b(?:LENGTH)?UNIT\[\s*"([^"]*)"\s*,\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)', wkt)
    if not matches:
        return None
    name, size = matches[-1]
    return parse_unit(name) or float(size)  # Some programs write a size of 1 for any unit.
