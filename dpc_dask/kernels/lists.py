"""Kernels on neighbour lists.

`head` is a block's (sites, k) int32 array of slots: its own sites come first, then the foreign ones that
its lists name. Kernels that compare two lists take the other ends of the edges one block at a time.
"""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.gaussian import exp_negative
from dpc_dask.kernels.jit import kernel, specialised
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.spaces import Space


class FarEnds(NamedTuple):
    """The lists of a range of slots."""

    sites: np.ndarray  # own sites, among them all that have an edge into the range
    first_slot: int
    head: np.ndarray  # (slots in the range, k); a site that has no slot gets the one after the last


@kernel
def own_slots(site: np.ndarray, first_site: int, head: np.ndarray) -> None:
    """The slots of the block's own sites, and -1 for the others."""
    for at in range(len(head)):
        for rank in range(head.shape[1]):
            slot = site[at, rank] - first_site
            head[at, rank] = slot if 0 <= slot < len(head) else -1


@kernel
def compare_lists(
    head: np.ndarray,
    distance: np.ndarray,
    far: FarEnds,
    far_distance: np.ndarray,
    known: np.ndarray,
    strong: np.ndarray,
    similarity: np.ndarray,
) -> None:
    """For each edge, whether the two lists share half their sites, and their SNN similarity.

    Each list also holds its own site. `known` is scratch: (slots + 1, 2) zeros. For the sites in the
    current list it holds 1 and their distance, so that the inner loop is arithmetic with no branch.
    """
    k = head.shape[1]
    for site in far.sites:
        known[site, 0] = 1.0
        for rank in range(k):
            slot = np.uint32(head[site, rank])
            known[slot, 0], known[slot, 1] = 1.0, distance[site, rank]
        for rank in range(k):
            other = head[site, rank] - far.first_slot
            if not 0 <= other < len(far.head):
                continue
            shared, total, mutual = 1.0, distance[site, rank], 0
            for at in range(other * k, (other + 1) * k):
                member = lanes.item(far.head, at)
                listed = lanes.item(known, 2 * member)
                shared += listed
                total += lanes.item(known, 2 * member + 1) + listed * lanes.item(far_distance, at)
                mutual += member == site
            strong[site, rank] = 2 * shared > k
            similarity[site, rank] = mutual * shared * shared / max(total, 1e-150)
        known[site, 0] = 0.0
        for rank in range(k):
            slot = np.uint32(head[site, rank])
            known[slot, 0], known[slot, 1] = 0.0, 0.0


@kernel
def shorten_to_mutual(head: np.ndarray, far: FarEnds, length: np.ndarray) -> None:
    """Lower each site's `length` to that of the shortest lists in which it has a mutual neighbour."""
    for site in far.sites:
        rank = 0
        while rank + 1 < length[site]:
            other = head[site, rank] - far.first_slot
            if 0 <= other < len(far.head):
                for back in range(length[site] - 1):
                    if far.head[other, back] == site:
                        length[site] = max(rank, back) + 1
                        break
            rank += 1


@kernel
def reverse_values(head: np.ndarray, far: FarEnds, far_values: np.ndarray, out: np.ndarray) -> None:
    """Give each edge the value of the edge that leads back, if there is one."""
    for site in far.sites:
        for rank in range(head.shape[1]):
            other = head[site, rank] - far.first_slot
            if 0 <= other < len(far.head):
                for back in range(head.shape[1]):
                    if far.head[other, back] == site:
                        out[site, rank] = far_values[other, back]


def proximities(space: Space, lists: np.ndarray, k: int, unit: float) -> np.ndarray:
    """For each neighbour j in a list, the mean of exp(-d(v, j) / unit) over the list's sites v.

    `lists` is (sites, packets, columns, WIDTH): k neighbours, then the site itself, then any filling.
    """
    out = np.zeros((len(lists), lists.shape[1] * WIDTH))
    specialised(_proximities, space, lists, k, unit, out)
    return out[:, :k] / (k + 1)


def _proximities(space: Space, lists: np.ndarray, k: int, unit: float, out: np.ndarray) -> None:
    for site in range(len(lists)):
        points = lists[site]
        for packet in range(-(-k // WIDTH)):
            total = lanes.full(0.0)
            for member in range(k + 1):
                distance = space.distance(space.measure(points, packet, points, member))
                total += exp_negative(lanes.minimum(distance / unit, 300.0))
            lanes.store(out, site * out.shape[1] + packet * WIDTH, total)
