"""Kernels for the scores of a clustering."""

import math

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, kernel
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.spaces import Space

_SERIES_FROM = 300.0  # from this expected overlap on, the series is off by under 1e-8 nats for each row


@kernel
def draw(rows: np.ndarray, mass: np.ndarray, least_chance: float, per_mass: float, out: np.ndarray) -> int:
    """List the sites whose row hashes to under their chance. Gives their count."""
    count = 0
    for site in range(len(rows)):
        mixed = np.uint64(rows[site] + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        if np.int64(mixed >> np.uint64(11)) * 2.0**-53 < max(least_chance, mass[site] * per_mass):
            out[count] = site
            count += 1
    return count


def cluster_distances(
    space: Space,
    points: np.ndarray,
    weight: np.ndarray,
    cluster: np.ndarray,
    cluster_weight: np.ndarray,
    own_sum: np.ndarray,
    other_mean: np.ndarray,
) -> None:
    """For packed points sorted by cluster: the weighted sum of the distances to their own cluster, and
    the least mean distance to another."""
    for packet in range(len(points)):
        own_cluster = lanes.load_or(cluster, packet * WIDTH, -1.0)
        own, least, total = lanes.full(0.0), lanes.full(math.inf), lanes.full(0.0)
        for site in range(len(weight)):
            total += space.distance(space.measure(points, packet, points, site)) * lanes.item(weight, site)
            current = lanes.item(cluster, site)
            if site + 1 == len(weight) or lanes.item(cluster, site + 1) != current:
                inside = own_cluster == current
                own = lanes.where(inside, total, own)
                least = lanes.where(inside, least, lanes.minimum(least, total / cluster_weight[current]))
                total = lanes.full(0.0)
        lanes.store_part(own_sum, packet * WIDTH, own)
        lanes.store_part(other_mean, packet * WIDTH, least)


@kernel
def chance_information(
    sizes: np.ndarray, repeats: np.ndarray, other_sizes: np.ndarray, other_repeats: np.ndarray, rows: float
) -> float:
    """The expected mutual information of two random partitions, given each distinct size and its repeats."""
    total = 0.0
    for left in range(len(sizes)):
        for right in range(len(other_sizes)):
            a, b = sizes[left], other_sizes[right]
            term = _by_series(a, b, rows) if a * b >= _SERIES_FROM * rows else _by_sum(a, b, rows)
            total += term * repeats[left] * other_repeats[right]
    return total / rows


@inlined
def _by_series(a: float, b: float, rows: float) -> float:
    """The mean of x log(x / mean) for the hypergeometric overlap x, from its central moments."""
    mean = a * b / rows
    variance = mean * (rows - a) * (rows - b) / (rows * (rows - 1))
    third = variance * (rows - 2 * a) * (rows - 2 * b) / (rows * (rows - 2))
    return variance / (2 * mean) - third / (6 * mean * mean) + variance * variance / (4 * mean * mean * mean)


@inlined
def _by_sum(a: float, b: float, rows: float) -> float:
    """The same mean, summed outwards from the mode. Ratios of probabilities need no huge factorials."""
    mean, rest = a * b / rows, rows - a - b
    mode = max(np.floor((a + 1) * (b + 1) / (rows + 2)), 1.0)
    total, chances = 0.0, 0.0
    x, chance = mode, 1.0
    while chance > 1e-14:
        total += chance * x * math.log(x / mean)
        chances += chance
        chance *= (a - x) * (b - x) / ((x + 1) * (rest + x + 1))
        x += 1
    x, chance = mode, 1.0
    while chance > 1e-14:
        chance *= x * (rest + x) / ((a - x + 1) * (b - x + 1))
        x -= 1
        total += chance * x * math.log(max(x, 1.0) / mean)
        chances += chance
    return total / chances
