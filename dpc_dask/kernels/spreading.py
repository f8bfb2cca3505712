"""Kernels that spread labels over one block's neighbour lists; `lists` explains `head` and slots.

A stamp is a time and a label in one int64, so that the lesser stamp is the earlier, then the lower label.
"""

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, kernel

TICK = 1 << 20  # more than there can be clusters
LABEL = TICK - 1
UNREACHED = np.iinfo(np.int64).max
_LATE = 1 << 61  # added to a stamp that is not passed on

CLOSED, OPEN, DEAD_END = range(3)  # the kinds of edges: a label crosses a dead end only as its last step
COST, ROW, SITE = range(3)  # the columns of a bottleneck: the edge's cost, and its tail's row and site


def flood(
    head: np.ndarray, kind: np.ndarray, stamp: np.ndarray, slots: np.ndarray, offers: np.ndarray
) -> None:
    """Offer stamps to some slots, and pass each improvement on along the edges, one tick later."""
    order = np.argsort(offers)
    _flood(head, kind, stamp, slots[order], offers[order], np.empty(len(head), np.int32))


@kernel
def _flood(
    head: np.ndarray,
    kind: np.ndarray,
    stamp: np.ndarray,
    slots: np.ndarray,
    offers: np.ndarray,
    queue: np.ndarray,
) -> None:
    """Sites are taken in the order of their stamps, so none is queued twice."""
    k, offered, front, back = head.shape[1], 0, 0, 0
    while offered < len(offers) or front < back:
        if front == back or (offered < len(offers) and offers[offered] <= stamp[queue[front]]):
            site, offer = slots[offered], offers[offered]
            offered += 1
            if offer >= stamp[site]:
                continue
            stamp[site] = offer
        else:
            site = queue[front]
            front += 1
        if stamp[site] >= _LATE:
            continue
        onward = stamp[site] + TICK
        for edge in range(site * k, (site + 1) * k):
            slot, passage = lanes.item(head, edge), lanes.item(kind, edge)
            offer = onward + (passage == DEAD_END) * _LATE
            if (offer < lanes.item(stamp, slot)) & (passage != CLOSED):
                stamp[slot] = offer
                if passage == OPEN and slot < len(head):
                    queue[back] = slot
                    back += 1


def widen(
    head: np.ndarray,
    cost: np.ndarray,
    rows: np.ndarray,
    first_site: int,
    bottleneck: np.ndarray,
    slots: np.ndarray,
    offers: np.ndarray,
) -> None:
    """Offer bottlenecks to some slots, and pass each improvement on.

    A slot's bottleneck is the worst edge on the best path to it. Edges are ordered by cost, then by
    their tail's row; those of infinite cost are closed.
    """
    heap, place = np.full((2, len(head)), -1, np.int32)
    _widen(head, cost, rows, first_site, bottleneck, slots, offers, heap, place)


@kernel
def _widen(
    head: np.ndarray,
    cost: np.ndarray,
    rows: np.ndarray,
    first_site: int,
    bottleneck: np.ndarray,
    slots: np.ndarray,
    offers: np.ndarray,
    heap: np.ndarray,
    place: np.ndarray,
) -> None:
    size = 0
    for index in range(len(slots)):
        size = _improve(bottleneck, slots[index], _edge(offers, index), heap, place, size)
    while size:
        site = heap[0]
        size -= 1
        _sink(bottleneck, heap[size], heap, place, size)
        place[site] = -1
        behind = _edge(bottleneck, site)
        for rank in range(head.shape[1]):
            if cost[site, rank] < np.inf:
                edge = cost[site, rank], float(rows[site]), float(first_site + site)
                worst = edge if _before(behind, edge) else behind
                size = _improve(bottleneck, head[site, rank], worst, heap, place, size)


Edge = tuple[float, float, float]


@inlined
def _edge(table: np.ndarray, slot: int) -> Edge:
    return table[slot, COST], table[slot, ROW], table[slot, SITE]


@inlined
def _before(edge: Edge, other: Edge) -> bool:
    return edge[0] < other[0] or (edge[0] == other[0] and edge[1] < other[1])


@inlined
def _improve(table: np.ndarray, slot: int, edge: Edge, heap: np.ndarray, place: np.ndarray, size: int) -> int:
    """Gives the new size of the heap, which holds only the block's own sites."""
    if not _before(edge, _edge(table, slot)):
        return size
    table[slot, COST], table[slot, ROW], table[slot, SITE] = edge
    if slot >= len(place):
        return size
    at = size if place[slot] < 0 else place[slot]
    size += place[slot] < 0
    while at and _before(edge, _edge(table, heap[(at - 1) // 2])):
        heap[at] = heap[(at - 1) // 2]
        place[heap[at]] = at
        at = (at - 1) // 2
    heap[at], place[slot] = slot, at
    return size


@inlined
def _sink(table: np.ndarray, site: int, heap: np.ndarray, place: np.ndarray, size: int) -> None:
    """Put a site in the place of the heap's top."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _before(_edge(table, heap[child + 1]), _edge(table, heap[child]))
        if not _before(_edge(table, heap[child]), _edge(table, site)):
            break
        heap[at] = heap[child]
        place[heap[at]] = at
        at = child
    heap[at], place[site] = site, at
