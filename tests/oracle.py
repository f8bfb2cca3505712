"""Density peaks by brute force, straight from the definitions. It imports nothing from the package."""

from types import SimpleNamespace

import numpy as np


def squared_sums(points, period=None):
    total = np.zeros((len(points), len(points)))
    for column, size in zip(points.T, np.broadcast_to(period or np.inf, points.shape[1]), strict=True):
        gap = np.abs(column[:, None] - column)
        total += np.minimum(gap, size - gap) ** 2
    return total


def sites_of(points, weight=None):
    """The first row at each position, each row's site, and the sites' masses."""
    _, first, inverse = np.unique(points + 0.0, axis=0, return_index=True, return_inverse=True)
    site = np.argsort(np.argsort(first))[inverse.ravel()]
    return np.sort(first), site, np.bincount(site, weight).astype(float)


def brute_force(
    points, *, dc=None, k=None, gaussian=False, rho=None, weight=None, nearness=None, distance=None
):
    """The sites' rho, delta and parent. `nearness` and `distance` replace the Euclidean matrices."""
    points = np.asarray(points, float)
    first, site, mass = sites_of(points, weight)
    nearness = squared_sums(points) if nearness is None else nearness
    distance = np.sqrt(nearness) if distance is None else distance
    nearness, distance = nearness[np.ix_(first, first)], distance[np.ix_(first, first)]
    others = ~np.eye(len(first), dtype=bool)
    if k is None:
        reach = peak_reach = others & (distance <= dc)
        kernel = np.exp(-((distance / dc) ** 2)) if gaussian else distance < dc
        own_rho = (others * kernel) @ mass + np.maximum(mass - 1, 0)
    else:
        reach = others & (nearness <= np.sort(nearness, axis=1)[:, [k]])
        fewer = np.clip(max(round(1.1 * np.log2(len(first))), 2 * k // 5) if points.shape[1] > 1 else k, 1, k)
        peak_reach = others & (nearness <= np.sort(nearness, axis=1)[:, [fewer]])
        nearest, half = np.sort(distance, axis=1)[:, 1 : k + 1], max(k // 2, 1)
        growth = np.log(nearest[:, -1] / nearest[:, half - 1]).mean()
        dimension = np.clip(np.log(k / half) / growth, 1, points.shape[1]) if growth > 0 else points.shape[1]
        mean_mass = (reach @ mass + mass) / (reach.sum(axis=1) + 1)
        own_rho = mean_mass ** (1 / dimension) / (np.cumsum(nearest, axis=1)[:, -1] / k)

    rho = own_rho if rho is None else np.asarray(rho)[first]
    order = np.lexsort([first, -rho])
    parent, delta = np.full(len(first), -1), np.zeros(len(first))
    for rank, index in enumerate(order[1:], 1):
        parent[index] = order[np.argmin(nearness[index, order[:rank]])]
        delta[index] = distance[index, parent[index]]
    delta[order[0]] = delta.max()
    return SimpleNamespace(
        first=first,
        site=site,
        mass=mass,
        own_rho=own_rho,
        rho=rho,
        order=order,
        parent=parent,
        delta=delta,
        reach=reach,
        peak_reach=peak_reach,
    )


def top_gammas(found, count):
    return found.order[np.argsort(-(found.rho * found.delta)[found.order], kind="stable")[:count]]


def follow_parents(found, centers):
    """Each site's label."""
    label, count = np.full(len(found.rho), -1), 0
    for index in found.order:
        if index in centers or found.parent[index] < 0:
            label[index], count = count, count + 1
        else:
            label[index] = label[found.parent[index]]
    return label


def saddles(found):
    """{peak: (its saddle's rho, a site on the other side)}, or None for an island."""
    rank = np.argsort(found.order)
    top, peaks = np.arange(len(rank)), {}
    basin = top.copy()
    for index in found.order:
        denser = [other for other in found.order[: rank[index]] if found.peak_reach[index, other]]
        if not denser:
            peaks[index] = None
            continue
        basin[index], top[index] = basin[found.parent[index]], top[found.parent[index]]
        for other in denser:
            if top[other] != top[index]:
                higher, lower = sorted([top[index], top[other]], key=rank.__getitem__)
                peaks[lower] = found.rho[index], other if lower == top[index] else index
                top[top == lower] = higher
    return peaks, basin


def merge_basins(found, centers):
    """Each site's label when the other peaks join across their saddles, or else follow their parents."""
    peaks, basin = saddles(found)
    ranked = [index for index in found.order if index in centers]
    label = []
    for peak in basin:
        while peak not in centers:
            peak = basin[found.parent[peak] if peaks[peak] is None else peaks[peak][1]]
        label.append(ranked.index(peak))
    return np.array(label)


def halo(found, label):
    crossing = (found.reach | found.reach.T) & (label[:, None] != label)
    highest = np.where(crossing, (found.rho[:, None] + found.rho) / 2, -1).max(axis=1)
    return found.rho < np.array([highest[label == own].max() for own in range(label.max() + 1)])[label]


def by_row(found, label):
    """The arrays of a result."""
    site, is_copy = found.site, found.first[found.site] != np.arange(len(found.site))
    parent = np.where(found.parent < 0, -1, found.first[found.parent])
    return {
        "rho": found.rho[site],
        "delta": np.where(is_copy, 0.0, found.delta[site]),
        "parent": np.where(is_copy, found.first[site], parent[site]),
        "labels": label[site],
        "halo": halo(found, label)[site],
    }
