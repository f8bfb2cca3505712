"""Kernels on parent pointers and saddles."""

import numpy as np

from dpc_dask.kernels.jit import inlined, kernel
from dpc_dask.kernels.walk import outranks


def sort_order(*keys: np.ndarray) -> np.ndarray:
    """Ascending by the first key, ties by the second, and so on. The keys must tell all items apart."""
    order = np.argsort(keys[0])
    ordered = keys[0][order]
    same = np.concatenate([[False], ordered[1:] == ordered[:-1], [False]])
    tied = np.flatnonzero(same[1:] | same[:-1])  # only these need the far slower lexsort
    members = order[tied]
    order[tied] = members[np.lexsort([key[members] for key in reversed(keys)])]
    return order


def chain_ends(links: np.ndarray, first_site: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Follow each site's link while it stays in the block whose sites start at `first_site`.

    Gives the sites where chains end, how many sites lead to each, and for each site the index of its end.
    Every site takes the end of the site that it links to, as in one pass by falling density, with no sort.
    """
    (ends, sizes), end_of = np.empty((2, len(links)), np.int64), np.full(len(links), -1, np.int32)
    count = _chain_ends(links, first_site, ends, sizes, end_of)
    return ends[:count].copy(), sizes[:count].copy(), end_of


@kernel
def _chain_ends(
    links: np.ndarray, first_site: int, ends: np.ndarray, sizes: np.ndarray, end_of: np.ndarray
) -> int:
    count = 0
    for site in range(len(links)):
        if not first_site <= links[site] < first_site + len(links):
            ends[count], sizes[count], end_of[site] = site, 0, count
            count += 1
    for start in range(len(links)):
        site = start
        while end_of[site] < 0:
            site = links[site] - first_site
        end, site = end_of[site], start
        sizes[end] += 1
        while end_of[site] < 0:
            end_of[site] = end
            site = links[site] - first_site
    return count


@inlined
def find_root(up: np.ndarray, node: int) -> int:
    while up[node] != node:
        up[node] = up[up[node]]
        node = up[node]
    return node


@kernel
def merge_peaks(
    pairs: np.ndarray,
    rho: np.ndarray,
    row: np.ndarray,
    closed: np.ndarray,
    up: np.ndarray,
    outcome: np.ndarray,
) -> None:
    """Union-find over (saddles, 2) pairs of peaks, sorted from the highest saddle.

    A group of peaks is closed if all their saddles are here. When a closed group meets a higher one,
    no saddle elsewhere can come first, so its peak's fate is settled: `outcome` is the side, 0 or 1,
    that merges. Any other merge waits for a larger table (2), and a saddle inside a group is dropped
    (3). Each pair is replaced by the highest peaks of its two groups.
    """
    for saddle in range(len(pairs)):
        left, right = find_root(up, pairs[saddle, 0]), find_root(up, pairs[saddle, 1])
        pairs[saddle, 0], pairs[saddle, 1] = left, right
        if left == right:
            outcome[saddle] = 3
            continue
        side = np.int64(outranks(rho[left], row[left], rho[right], row[right]))
        lower, higher = pairs[saddle, side], pairs[saddle, 1 - side]
        up[lower] = higher
        outcome[saddle] = side if closed[lower] else 2
        closed[higher] &= closed[lower]
