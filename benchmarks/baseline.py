"""Exact rho and delta with SciPy's k-d tree alone: the baseline that speed is quoted against."""

import numpy as np
from scipy.spatial import cKDTree

_MOST_NEIGHBOURS = 4096  # beyond, the few points that are left are compared with all denser ones


def scipy_density_peaks(
    points: np.ndarray, dc: float | None = None, k: int | None = None, threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """(rho, delta) in input order. It counts distances <= dc, and the densest point's delta is inf."""
    options = {"leafsize": 32, "balanced_tree": False}
    rows = cKDTree(points, **options).indices  # queries are much quicker in the tree's own order
    ordered = points[rows]
    tree = cKDTree(ordered, **options)
    if k is None:
        rho = tree.query_ball_point(ordered, dc, return_length=True, workers=threads) - 1
        distance, neighbour = tree.query(ordered, 4, workers=threads)
    else:
        distance, neighbour = tree.query(ordered, k + 1, workers=threads)
        rho = 1 / distance[:, 1:].mean(axis=1)
    rank = np.empty(len(rows), np.int64)
    rank[np.lexsort([rows, -rho])] = np.arange(len(rows))

    delta, waiting = np.full(len(rows), np.inf), np.arange(len(rows))
    while True:
        denser = rank[neighbour] < rank[waiting, None]
        settled = denser.any(axis=1)
        delta[waiting[settled]] = distance[settled, denser[settled].argmax(axis=1)]
        waiting, wider = waiting[~settled], 4 * neighbour.shape[1]
        if wider > min(_MOST_NEIGHBOURS, len(rows)):
            break
        distance, neighbour = tree.query(ordered[waiting], wider, workers=threads)
    for point in waiting[rank[waiting] > 0]:
        delta[point] = np.sqrt(np.square(ordered[rank < rank[point]] - ordered[point]).sum(axis=1).min())
    place = np.argsort(rows)
    return rho[place], delta[place]
