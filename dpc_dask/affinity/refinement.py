"""Move exemplars to the best candidates of their clusters, as judged by the nodes."""

import numpy as np

from dpc_dask.affinity.nodes import Nodes
from dpc_dask.affinity.targets import SLAB_VALUES, has_means, is_precomputed, squares_between
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.members import cheapest
from dpc_dask.kernels.tree import pack

_MOST_ROUNDS = 20
_CONTENDERS = 64  # of a cluster in one round, where each has to be measured against every member
_SLAB_NODES = 1024


def settle(nodes: Nodes, exemplars: np.ndarray) -> np.ndarray:
    """Move and assign until nothing changes. A sparse graph offers a large cluster only a few exemplars."""
    for _ in range(_MOST_ROUNDS):
        moved = move(nodes, exemplars, _CONTENDERS)
        if np.array_equal(moved, exemplars):
            break
        exemplars = moved
    return exemplars


def move(nodes: Nodes, exemplars: np.ndarray, most_contenders: int) -> np.ndarray:
    label, squares = nodes.nearest(exemplars)
    points, rows = nodes.candidates["points"], nodes.candidates["row"]
    contenders = np.arange(len(rows))
    if has_means(nodes.blocks):
        offsets = (nodes.points - points[exemplars[label]]) * nodes.mass[:, None]
        sums = np.column_stack([np.bincount(label, column) for column in offsets.T])
        means = points[exemplars] + sums / np.bincount(label, nodes.mass)[:, None]
        cost = ((points - means[label[contenders]]) ** 2).sum(axis=1)
    else:
        squares[exemplars] = -1.0
        contenders = _first_of_each(label[contenders], squares[contenders], most_contenders)
        cost = _costs(nodes, label, contenders)
    return contenders[cheapest(label[contenders], cost, rows[contenders], len(exemplars))]


def squares_around_medoids(nodes: Nodes) -> float:
    """The density-peaks clusters' sum of squares, for a metric without means."""
    contenders = _first_of_each(nodes.cluster, np.arange(len(nodes.cluster)), _CONTENDERS)
    cost, cluster = _costs(nodes, nodes.cluster, contenders), nodes.cluster[contenders]
    return float(cost[cheapest(cluster, cost, contenders, int(cluster.max()) + 1)].sum())


def _first_of_each(label: np.ndarray, key: np.ndarray, count: int) -> np.ndarray:
    """The places of each label's `count` least keys, by label."""
    order = np.lexsort([key, label])
    return order[np.arange(len(order)) - np.searchsorted(label[order], label[order]) < count]


def _costs(nodes: Nodes, label: np.ndarray, contenders: np.ndarray) -> np.ndarray:
    """For each contender, the weighted sum of squared distances from the nodes with its label."""
    # A slab meets the contenders of its own clusters. A stored matrix is read in its own order.
    order = np.argsort(nodes.points[:, 0] if is_precomputed(nodes.blocks) else label, kind="stable")
    cost, contender_label = np.zeros(len(contenders)), label[contenders]
    for first in range(0, len(order), _SLAB_NODES):
        slab = order[first : first + _SLAB_NODES]
        packed, slab_label = pack(nodes.points, slab), pack(label[slab, None].astype(np.float64))
        mass = np.pad(nodes.mass[slab], (0, -len(slab) % WIDTH)).reshape(-1, 1, WIDTH)
        met = np.flatnonzero(np.isin(contender_label, label[slab]))
        for part in np.array_split(met, -(-len(met) * _SLAB_NODES // SLAB_VALUES)):
            squares = squares_between(nodes.blocks, packed, nodes.points[contenders[part]])
            squares *= mass * (slab_label == contender_label[part, None])
            cost[part] += squares.sum(axis=0).sum(axis=1)
    return cost
