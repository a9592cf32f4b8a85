"""OFF meshes. trimesh would drop their colours."""

import re
from pathlib import Path

import numpy as np

from deixis.engine.errors import reading
from deixis.engine.scene.readers.clouds.points import as_bytes, check_count, cloud_scene
from deixis.engine.scene.readers.clouds.surfaces import Surface, fans, sampled
from deixis.engine.scene.readers.tables import read_text
from deixis.engine.scene.scene import Scene


def read_off(path: Path) -> Scene:
    text = re.sub("#.*", "", read_text(path))
    with reading(path, "a valid OFF file"):
        if not (header := re.match(r"\s*(C?)(N?)OFF\s*(\d+)\s+(\d+).*", text)):
            raise ValueError("it has no OFF header")
        points, faces = int(header[3]), int(header[4])
        check_count(path, points, 6 * points + 2 * faces)
        lines = [line for line in text[header.end() :].splitlines() if line.strip()]
        if len(lines) < points + faces:
            raise ValueError(f"its header claims {points:,} points and {faces:,} faces")
        table, start = np.loadtxt(lines[:points], ndmin=2), 3 + 3 * bool(header[2])
        if table.shape[1] < start:
            raise ValueError("its points have too few numbers")
        surface = Surface(
            table[:, :3], colors=as_bytes(table[:, start : start + 3]) if table.shape[1] >= start + 3 else None
        )
        if rows := [line.split() for line in lines[points : points + faces]]:
            polygons = [row[1 : 1 + int(row[0])] for row in rows]
            extras = [row[1 + len(own) :][:3] for row, own in zip(rows, polygons, strict=True)]
            corners, owner = fans(polygons)
            colors = as_bytes(np.array(extras, float))[owner] if all(len(own) == 3 for own in extras) else None
            surface = surface._replace(
                faces=np.array([at for own in polygons for at in own], int)[corners], face_colors=colors
            )
        return cloud_scene(path, *sampled([surface]))
