"""The neighbour methods by brute force, with the papers' queues. It imports nothing from the package."""

from types import SimpleNamespace

import numpy as np
import oracle


def lists_of(points, k, weight=None, nearness=None, distance=None):
    """Each site's k nearest others, by distance and then row."""
    first, site, mass = oracle.sites_of(points, weight)
    nearness = oracle.squared_sums(points) if nearness is None else nearness
    distance = np.sqrt(nearness) if distance is None else distance
    nearness, distance = nearness[np.ix_(first, first)], distance[np.ix_(first, first)]
    near = np.argsort(nearness - np.eye(len(first)), axis=1, kind="stable")[:, 1 : k + 1]
    length = np.take_along_axis(distance, near, axis=1)
    growth = np.log(length[:, -1] / length[:, max(k // 2, 1) - 1]).mean()
    dimension = (
        np.clip(np.log(k / max(k // 2, 1)) / growth, 1, points.shape[1]) if growth > 0 else points.shape[1]
    )
    return SimpleNamespace(
        first=first,
        site=site,
        mass=mass,
        k=k,
        near=near,
        length=length,
        mean_length=np.cumsum(length, axis=1)[:, -1] / k,
        distance=distance,
        dimension=dimension,
        members=[{index, *others} for index, others in enumerate(near.tolist())],
    )


def adaptive_size(points, cap=32):
    """K, and whether the cap applied."""
    first = oracle.sites_of(points)[0]
    nearness = oracle.squared_sums(points[first]) - np.eye(len(first))
    rank = np.argsort(np.argsort(nearness, axis=1, kind="stable"), axis=1)
    size = (np.maximum(rank, rank.T) + len(first) * np.eye(len(first), dtype=int)).min(axis=1).max() + 1
    return min(size, cap), size > cap


def snn_rho(lists):
    rho = np.zeros(len(lists.near))
    for i, others in enumerate(lists.near):
        for j in others:
            if i in lists.members[j]:
                shared = list(lists.members[i] & lists.members[j])
                rho[i] += len(shared) ** 2 / (lists.distance[i, shared] + lists.distance[j, shared]).sum()
    mean_mass = (lists.mass + lists.mass[lists.near].sum(axis=1)) / (lists.k + 1)
    return rho * mean_mass ** (1 / lists.dimension)


def weighted_delta(lists, rho):
    """As `oracle.brute_force` gives it, from each row's rho."""
    rho, width = rho[lists.first], lists.mean_length * lists.k
    order = np.lexsort([lists.first, -rho])
    parent, delta = np.full(len(rho), -1), np.zeros(len(rho))
    for rank, index in enumerate(order[1:], 1):
        cost = lists.distance[index, order[:rank]] * (width[index] + width[order[:rank]])
        parent[index], delta[index] = order[np.argmin(cost)], cost.min()
    delta[order[0]] = delta.max()
    reach = (lists.distance <= lists.length[:, -1:]) & ~np.eye(len(rho), dtype=bool)
    return SimpleNamespace(
        first=lists.first, site=lists.site, rho=rho, order=order, parent=parent, delta=delta, reach=reach
    )


def _is_strong(lists, i, j):
    return 2 * len(lists.members[i] & lists.members[j]) >= lists.k + 1


def _queue(lists, label, may_cross):
    queue = np.flatnonzero(label >= 0).tolist()
    for i in queue:
        for j in lists.near[i]:
            if label[j] < 0 and may_cross(i, j):
                label[j] = label[i]
                queue.append(j)
    return queue


def _snn(lists, label):
    _queue(lists, label, lambda i, j: _is_strong(lists, i, j))


def _representatives(lists, label):
    chosen = 1 + np.bincount(lists.near.ravel(), minlength=len(label)) >= lists.k + 1
    for i in _queue(lists, label, lambda i, j: chosen[j] and _is_strong(lists, i, j)):
        for j in lists.near[i]:
            if label[j] < 0 and chosen[j]:
                label[j] = label[i]


def _knn_vote(lists, label):
    outlier = lists.length[:, -1] > lists.length[:, -1].mean() * (1 + 1e-12)
    _queue(lists, label, lambda i, j: not outlier[j] and lists.distance[i, j] <= lists.mean_length[j])


def _mutual(lists, label):
    closeness = np.exp(-np.minimum(lists.distance / (8 * np.exp(np.log(lists.mean_length).mean())), 300))
    listed = np.array([[j in members for j in range(len(label))] for members in lists.members])
    proximity = listed * (listed @ closeness) / (lists.k + 1)
    mutual = proximity * proximity.T
    mutual[label >= 0] = np.where(listed[label >= 0], np.inf, 0)
    while (open_edges := np.where((label >= 0)[:, None] & (label < 0), mutual, 0)).any():
        i, j = np.unravel_index(np.argmax(open_edges), mutual.shape)
        label[j] = label[i]


FIRST_PHASES = {"snn": _snn, "representatives": _representatives, "knn_vote": _knn_vote, "mutual": _mutual}


def _halving_votes(lists, label):
    quorum = (lists.k + 1) // 2
    while quorum:
        waiting = np.flatnonzero(label < 0)
        votes = label[lists.near[waiting]]
        support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2) * (votes >= 0)
        elected = support.max(axis=1) >= quorum
        label[waiting[elected]] = votes[np.arange(len(votes)), support.argmax(axis=1)][elected]
        quorum = quorum if elected.any() else quorum // 2


def assign(rule, lists, parent, centers):
    """Each site's label, which is its centre's place in `centers`."""
    label = np.full(len(parent), -1)
    label[centers] = np.arange(len(centers))
    FIRST_PHASES[rule](lists, label)
    _halving_votes(lists, label)
    while (label < 0).any():
        label = np.where(label < 0, label[parent], label)
    return label
