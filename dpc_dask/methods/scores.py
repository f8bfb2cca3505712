"""How good a clustering is. A score that is not defined is left out."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from dpc_dask.kernels import scores as score_kernels
from dpc_dask.kernels import spaces
from dpc_dask.kernels.jit import specialised
from dpc_dask.kernels.tree import Tree, pack, unpack
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.stages.blocks import Blocks
from dpc_dask.store.records import Record

SILHOUETTE_SITES = 1000


def agreement(contingency: Counter[tuple[Any, int]]) -> dict[str, float]:
    """ARI, AMI, FMI and accuracy, from the rows by (reference label, label).

    The first three take noise for one more cluster, as scikit-learn does. For accuracy, it matches no class.
    """
    if not contingency:
        return {}
    cells = sorted(contingency)  # so that no float sum depends on the order in which the chunks were counted
    counts = np.array([contingency[cell] for cell in cells])
    classes = np.unique([cell[0] for cell in cells], return_inverse=True)[1]
    labels = np.array([cell[1] for cell in cells])
    clusters = np.unique(labels, return_inverse=True)[1]
    class_sizes, cluster_sizes = np.bincount(classes, counts), np.bincount(clusters, counts)

    rows, clustered = int(counts.sum()), labels >= 0
    both, in_class, in_cluster = _pairs(counts), _pairs(class_sizes), _pairs(cluster_sizes)
    pairs, by_chance = math.comb(rows, 2), in_class * in_cluster
    if both == in_class == in_cluster:
        rand = information = 1.0
    else:
        rand = 2 * (both * pairs - by_chance) / ((in_class + in_cluster) * pairs - 2 * by_chance)
        information = _adjusted_information(counts, class_sizes, cluster_sizes)
    return {
        "ARI": rand,
        "AMI": information,
        "FMI": math.sqrt(both * both / by_chance) if both else 0.0,
        "accuracy": best_matching(classes[clustered], clusters[clustered], counts[clustered]) / rows,
    }


def _pairs(sizes: np.ndarray) -> int:
    """In Python's integers, which do not overflow."""
    return sum(math.comb(int(size), 2) for size in sizes.tolist())


def _entropy(sizes: np.ndarray) -> float:
    shares = sizes / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def _adjusted_information(counts: np.ndarray, class_sizes: np.ndarray, cluster_sizes: np.ndarray) -> float:
    rows = float(counts.sum())
    if {len(class_sizes), len(cluster_sizes)} & {1, rows}:  # any shuffle shares as much information
        return 0.0
    entropies = _entropy(class_sizes), _entropy(cluster_sizes)
    expected = score_kernels.chance_information(
        *np.unique(class_sizes, return_counts=True), *np.unique(cluster_sizes, return_counts=True), rows
    )
    return (sum(entropies) - _entropy(counts) - expected) / (max(entropies) - expected)


def best_matching(classes: np.ndarray, clusters: np.ndarray, counts: np.ndarray) -> float:
    """The most that a one-to-one matching covers of a table, whose entries for one cell add up."""
    from scipy import sparse
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(counts):
        return 0.0
    table = sparse.coo_array((counts.astype(float), (classes.astype(np.int32), clusters.astype(np.int32))))
    table = (table if table.shape[0] <= table.shape[1] else table.T).tocsr()
    # The solver matches every row, so each gets a spare column. It takes no weight of 0, so all rise by 1.
    table.data += 1
    padded = sparse.hstack([table, sparse.eye_array(table.shape[0], format="csr")], format="csr")
    return float((padded[min_weight_full_bipartite_matching(padded, maximize=True)] - 1).sum())


def silhouette(run: Run, blocks: Blocks, labels: Callable[[int], np.ndarray]) -> dict[str, float]:
    """The mean silhouette of the rows that are not noise, from a fixed sample of the sites."""
    if blocks.geometry.metric.space is spaces.Tile and blocks.geometry.matrix is None:
        return {}
    drawn = run.reduce(functools.partial(_draw, blocks, labels), blocks.count, concatenate)
    drawn = take(drawn, np.lexsort([drawn["row"], drawn["label"]]))
    cluster, weight = np.unique(drawn["label"], return_inverse=True)[1], drawn["mass"] / drawn["chance"]
    cluster_weight = np.bincount(cluster, weight)
    if len(cluster_weight) < 2:
        return {}

    points, (own_sum, other) = pack(drawn["points"]), np.empty((2, len(weight)))
    unsplit = Tree(points, np.empty((0, 2, blocks.columns)), np.empty(0, np.int32), len(weight), len(weight))
    space = blocks.geometry.space_between(points, unsplit)
    arrays = points, weight, cluster, cluster_weight, own_sum, other
    specialised(score_kernels.cluster_distances, space, *arrays)

    mates = (cluster_weight[cluster] - weight) + np.maximum(drawn["mass"] - 1, 0)
    own = own_sum / np.where(mates > 0, mates, 1.0)
    larger = np.maximum(own, other)
    values = np.divide(other - own, larger, out=np.zeros(len(own)), where=(mates > 0) & (larger > 0))
    # A cluster of one row scores 0, but a site that is only alone in the sample says nothing.
    telling = weight * ((mates > 0) | (drawn["chance"] == 1))
    if not mates.any() or telling.sum() < weight.sum() / 2:
        return {}
    return {"silhouette": float((values * telling).sum() / telling.sum())}


def _draw(blocks: Blocks, labels: Callable[[int], np.ndarray], block: int) -> Record:
    """Heavy sites get a greater chance, so that no pile of copies is missed."""
    record, places = blocks[block], np.empty(blocks.size(block), np.int64)
    least, per_mass = SILHOUETTE_SITES / blocks.sites, SILHOUETTE_SITES / blocks.mass
    places = places[: score_kernels.draw(record["row"], blocks.masses(block), least, per_mass, places)]
    label = labels(block)[places]
    places, label = places[label >= 0], label[label >= 0]
    mass = blocks.masses(block)[places]
    return {
        "row": record["row"][places],
        "label": label,
        "points": unpack(record["points"], places),
        "mass": mass,
        "chance": np.minimum(np.maximum(mass * per_mass, least), 1.0),
    }
