"""The way that someone with a camera goes through a house: twice round each room, and on to the next."""

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from deixis.engine.scene.geometry import looking
from deixis.engine.scene.graph import SceneGraph

_CELL = 0.1
_EYES = 1.5
_STRIDE = 0.9
_DOORS = ("door", "doorway")


def walk(graph: SceneGraph, rng: np.random.Generator, thoroughness: float = 1.0) -> list[np.ndarray]:
    """Camera poses. Below one, `thoroughness` is the share of each round that is made."""
    cells, room_of, standing, ways = _floor(graph)
    poses: list[np.ndarray] = []
    left, here = [at for at in range(len(graph.rooms)) if (standing & (room_of == at)).any()], None
    while left:
        paths = None if here is None else dijkstra(ways, directed=False, indices=here, return_predecessors=True)
        number = left[0] if paths is None else min(left, key=lambda at: paths[0][room_of == at].min())
        left.remove(number)
        own = np.flatnonzero(standing & (room_of == number))
        stops, turns = _rounds(graph.rooms[number].outline[:, :2], cells[own], rng, thoroughness)
        if paths is not None:
            route = [own[stops[0]]]
            while paths[1][route[-1]] >= 0:
                route.append(paths[1][route[-1]])
            steps = route[::-1][:: round(_STRIDE / _CELL)]
            for at, (dx, dy) in zip(steps[1:], np.diff(cells[steps], axis=0)[1:], strict=False):
                if standing[at]:
                    poses.append(looking(np.append(cells[at], _EYES), np.arctan2(dy, dx), -0.3))
        for at, (yaw, pitch) in zip(own[stops], turns, strict=True):
            poses.append(looking(np.append(cells[at], _EYES) + rng.normal(0, 0.02, 3), yaw, pitch))
        here = own[stops[-1]]
    return poses


def _rounds(
    outline: np.ndarray, cells: np.ndarray, rng: np.random.Generator, share: float
) -> tuple[list[int], list[tuple[float, float]]]:
    """Near the walls looking across the room, then from the middle looking out. Positions among `cells`, and turns."""
    middle, half = (outline.min(axis=0) + outline.max(axis=0)) / 2, np.ptp(outline, axis=0) / 2
    count, start = round(np.clip(5 + 1.8 * half.sum(), 10, 16)), rng.uniform(0, 2 * np.pi)
    stops, turns = [], []
    for radius, outwards in ((0.75, False), (0.25, True)):
        for step in range(round(count * share)):
            angle = start + 2 * np.pi * step / count
            spoke = half * (np.cos(angle), np.sin(angle))
            inner = spoke * (1 - 1.6 / np.maximum(half, 1.6))  # In a large room the middle is too far from the walls.
            stops.append(
                int(
                    np.linalg.norm(
                        cells - middle - (inner - radius * spoke if outwards else -radius * spoke), axis=1
                    ).argmin()
                )
            )
            dx, dy = middle + spoke * (1 if outwards else 0.3) - cells[stops[-1]]
            pitch = (-0.42 + 0.22 * np.cos(2.4 * step) if outwards else -0.4) + rng.normal(0, 0.03)
            turns.append((np.arctan2(dy, dx) + rng.normal(0, 0.06), pitch))
    return stops, turns


def _floor(graph: SceneGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray, coo_array]:
    """A grid's cells, the room of each, whether one can stand there, and the cost of each step between them."""
    corners = np.concatenate([room.outline[:, :2] for room in graph.rooms])
    axes = (
        np.arange(low + _CELL / 2, high, _CELL)
        for low, high in zip(corners.min(axis=0), corners.max(axis=0), strict=True)
    )
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    cells, bodies = grid.reshape(-1, 2), graph.bodies
    depths = np.array([room.depth(cells) for room in graph.rooms])

    def distance(which: np.ndarray) -> np.ndarray:
        return np.min(
            [np.full(len(cells), 9.0), *(bodies[np.array([at])].distance(cells) for at in np.flatnonzero(which))],
            axis=0,
        )

    doors = np.isin([box.label for box in graph.boxes], _DOORS)
    obstacles = ~bodies.structure & ~doors & (bodies.top > 0.25) & (bodies.bottom < 1.8)
    indoors, clear = depths.max(axis=0) > 0, distance(obstacles) > 0.12
    standing = clear & (depths.max(axis=0) > 0.35) & (distance(obstacles & (bodies.top > 1.25)) > 0.4)
    walled = (distance(bodies.wall) < _CELL) & ndimage.binary_dilation(
        distance(doors).reshape(grid.shape[:2]) > 0.15
    ).ravel()
    cost = np.where(standing, 1, np.where(clear, 2, 30)) + 1e4 * (walled | ~indoors)
    index = np.arange(len(cells)).reshape(grid.shape[:2])
    a, b = (
        np.concatenate([part[0].ravel(), part[1].ravel()])
        for part in ((index[1:], index[:, 1:]), (index[:-1], index[:, :-1]))
    )
    return cells, depths.argmax(axis=0), standing, coo_array((cost[a] + cost[b], (a, b)), shape=(len(cells),) * 2)
