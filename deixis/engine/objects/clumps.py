"""Connected clumps of voxels."""

import numpy as np
import scipy

from deixis.engine.scene.geometry import lookup, neighbourhood, pack, unpack


def components(keys: np.ndarray) -> np.ndarray:
    """A number for each of the sorted distinct voxels, shared by those that are connected."""
    neighbours = lookup(keys, neighbourhood(keys)[:, 14:])
    rows, columns = np.nonzero(neighbours >= 0)
    graph = scipy.sparse.coo_array(
        (np.ones(len(rows), bool), (rows, neighbours[rows, columns])), shape=(len(keys),) * 2
    )
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def main_body(keys: np.ndarray) -> np.ndarray:
    """Which voxels are in the largest clump, or in sizeable clumps close to it. Repeated keys count for more."""
    cells = unpack(keys)
    coarse, cell = np.unique(pack(cells // 2), return_inverse=True)
    clump = components(coarse)[cell]
    sizes = np.bincount(clump)
    main = cells[clump == sizes.argmax()]
    low, high = main.min(axis=0), main.max(axis=0)
    near = np.maximum(low - cells, cells - high).max(axis=1) <= 0.35 * (high - low).max()
    return ((np.bincount(clump, near) > 0.3 * sizes) & (sizes > 0.08 * sizes.max()))[clump]
