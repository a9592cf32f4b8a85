"""Gaussian splats in a PLY file, read as their centres."""

import numpy as np

from deixis.engine.scene.readers.clouds.ply_binary import Columns
from deixis.engine.scene.readers.clouds.points import Cloud, by_name

_COLOR_COLUMNS = ("f_dc_0", "f_dc_1", "f_dc_2")
_SH_C0 = 0.28209479
"""The spherical harmonic of degree 0."""
_MIN_OPACITY = 0.2


def is_splat(vertex: Columns) -> bool:
    return set(_COLOR_COLUMNS) <= vertex.keys()


def decode_splats(vertex: Columns) -> tuple[Cloud, str]:
    """Return the centres and colours of the Gaussians that are not faint, and a note."""
    points, _ = by_name(vertex)
    coefficients = np.nan_to_num(np.column_stack([vertex[name] for name in _COLOR_COLUMNS]))
    colors = np.rint(255 * np.clip(0.5 + _SH_C0 * coefficients, 0, 1)).astype(np.uint8)
    stored_opacity = vertex.get("opacity", np.ones(len(points)))
    # The format stores logits, but some converters store the opacities themselves.
    is_linear = ((stored_opacity >= 0) & (stored_opacity <= 1)).all()
    keep_mask = stored_opacity >= (_MIN_OPACITY if is_linear else np.log(_MIN_OPACITY / (1 - _MIN_OPACITY)))
    if not keep_mask.any():
        keep_mask = ~keep_mask
    note = "Gaussian splats were read as their centres; their scale may not be metres."
    if faint_count := len(points) - int(keep_mask.sum()):
        note += f" Gaussians dropped for an opacity below {_MIN_OPACITY}: {faint_count:,}."
    return (points[keep_mask], colors[keep_mask]), note
