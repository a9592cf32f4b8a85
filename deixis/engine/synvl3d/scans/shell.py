"""The meshes of a house: its furniture, and walls with holes for its doors and windows."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from deixis.engine.errors import ScanError
from deixis.engine.progress import Report, track
from deixis.engine.scene import Room
from deixis.engine.scene.geometry import about_z, affine
from deixis.engine.synvl3d.furniture import patterns
from deixis.engine.synvl3d.furniture.library import HOW_TO_GET, Model
from deixis.engine.synvl3d.furniture.mesh import Material, Mesh
from deixis.engine.synvl3d.houses.house import OPENINGS, House, Piece

_CEILING = (244, 244, 241)
_SKIRTING_HEIGHT = 0.08
_TRIM = (236, 236, 232)
_REBATE = 0.01
"""A hole is this much smaller than its frame, so that no light comes through between them."""
_FLOORINGS = {"planks": patterns.planks, "tiles": patterns.tiles, "cloth": patterns.cloth}


def meshes_of(house: House, models: Mapping[str, Model], report: Report) -> list[Mesh]:
    """A mesh for each of the house's objects, in order, and last its ceilings."""
    names = sorted({piece.model for piece in house.pieces})
    if lacking := [name for name in names if name not in models]:
        raise ScanError(f"{house.name} needs furniture that is not here, such as {lacking[0]}. {HOW_TO_GET}")
    loaded = {name: models[name].mesh() for name in track(names, "Loading furniture", report)}
    meshes = []
    for piece in house.pieces:
        mesh = loaded[piece.model].fitted(piece.size).moved(_house_from(piece))
        meshes.append(mesh.dyed(*piece.dye) if piece.dye else mesh)
    ceilings, rng = [], np.random.default_rng(house.seed)
    for piece in house.structure():
        if piece.label == "wall":
            meshes.append(Mesh.joined(list(_wall(piece, house))).moved(_house_from(piece)))
            continue
        space = house.rooms[piece.room]
        flat, pattern = _triangles(space.room(0)), _FLOORINGS[space.flooring](rng, space.floor_color)
        meshes.append(Mesh.of(flat, Material(pattern), flat[..., :2] / patterns.FLOOR_REPEAT))
        ceilings.append(Mesh.of(flat + np.array([0, 0, house.height]), Material.plain(_CEILING)))
    return [*meshes, Mesh.joined(ceilings)]


def _house_from(piece: Piece) -> np.ndarray:
    return affine(about_z(piece.yaw), np.array(piece.base))


def _wall(wall: Piece, house: House) -> Iterator[Mesh]:
    """Only the side that faces the room. The frames of doors and windows cover its thickness."""
    (length, thickness, height), holes = wall.size, []
    for piece in house.pieces:
        along, behind, z = (np.array(piece.base) - wall.base) @ about_z(wall.yaw)
        if piece.label in OPENINGS and abs(behind) < 0.1 and abs(np.sin(piece.yaw - wall.yaw)) < 0.1:
            reach = piece.size[0] / 2 - _REBATE
            holes.append((along - reach, along + reach, z and z + _REBATE, z + piece.size[2] - _REBATE))
    xs = np.unique(np.clip([-length, length, *(x for hole in holes for x in hole[:2])], -length / 2, length / 2))
    zs = np.unique(np.clip([0, _SKIRTING_HEIGHT, height, *(z for hole in holes for z in hole[2:])], 0, height))
    for x, z in itertools.product(itertools.pairwise(xs), itertools.pairwise(zs)):
        if not any(left < np.mean(x) < right and low < np.mean(z) < high for left, right, low, high in holes):
            paint = _TRIM if z[1] <= _SKIRTING_HEIGHT or wall.color is None else wall.color
            face = np.array([(x[a], -thickness / 2, z[b]) for a, b in ((0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1))])
            yield Mesh.of(face.reshape(2, 3, 3), Material.plain(paint))


def _triangles(room: Room) -> np.ndarray:
    xs, ys = (itertools.pairwise(np.unique(room.outline[:, axis])) for axis in (0, 1))
    cells = np.array([[(a, c, 0), (b, c, 0), (b, d, 0), (a, d, 0)] for (a, b), (c, d) in itertools.product(xs, ys)])
    return cells[room.depth(cells.mean(axis=1)) > 0][:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, 3)
