"""The search for the k nearest sites."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, with_methods
from dpc_dask.kernels.lanes import WIDTH, Lanes, Mask
from dpc_dask.kernels.spaces import Space
from dpc_dask.kernels.walk import State


class Lists(NamedTuple):
    """Each query's nearest sites, by distance and then input row: (queries, k + 1) arrays."""

    rdist: np.ndarray
    site: np.ndarray
    row: np.ndarray

    @staticmethod
    def empty(queries: int, k: int) -> "Lists":
        shape = queries, k + 1
        return Lists(np.full(shape, np.inf), np.full(shape, -1), np.full(shape, -1))


@with_methods
class Nearest(NamedTuple):
    """The k nearest other sites, and one more to tell whether the k-th is tied.

    The sixteen sorted tables take a new distance all at once, with no branch on its place. Which
    sites the distances belong to is worked out afterwards, and only if `lists` is given. Without
    lists the search starts afresh, so it serves a query's first block only.
    """

    radius: np.ndarray  # out: rdist of the (k + 1)-th
    reach: np.ndarray  # out: rdist of the k-th
    half: np.ndarray  # out: rdist of the (k // 2)-th
    total: np.ndarray  # out: the sum of the k distances, from the nearest
    lists: Lists | None
    own_site: np.ndarray  # the query's own number over all blocks, or -1
    first_site: int
    rows: np.ndarray
    space: Space
    queries: np.ndarray
    points: np.ndarray
    table: np.ndarray  # scratch: (k + 1, WIDTH)
    log_site: np.ndarray  # scratch, per site: those that entered a table,
    log_rdist: np.ndarray  # and their least rdist

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        return state, True

    def begin(self, first: int) -> State:
        own = lanes.load_or(self.own_site, first, -np.inf)
        unseen = lanes.where(own > -np.inf, np.inf, -1.0)
        for rank in range(len(self.table)):
            lanes.store(self.table, rank * WIDTH, unseen)
        _resume_table(self.table, self.lists, first)
        return lanes.load(self.table, self.table.size - WIDTH), own - self.first_site, 0

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, own, logged = state
        if not lanes.any_of(rdist <= radius):
            return state
        rdist = lanes.where((rdist <= radius) & (own != site), rdist, np.inf)
        self.log_site[logged], self.log_rdist[logged] = site, lanes.least(rdist)
        at = self.table.size - WIDTH
        upper = radius
        while at:
            lower = lanes.load(self.table, at - WIDTH)
            lanes.store(self.table, at, lanes.minimum(lanes.maximum(lower, rdist), upper))
            upper = lower
            at -= WIDTH
            if at & (7 * WIDTH) == 0 and not lanes.any_of(rdist < lower):
                break
        lanes.store(self.table, at, lanes.minimum(rdist, upper))
        return lanes.load(self.table, self.table.size - WIDTH), own, logged + 1

    def finish(self, state: State, first: int) -> None:
        k = len(self.table) - 1
        total = lanes.full(0.0)
        for rank in range(k):
            total += self.space.distance(lanes.load(self.table, rank * WIDTH))
        lanes.store_part(self.total, first, total)
        lanes.store_part(self.half, first, lanes.load(self.table, max(k // 2 - 1, 0) * WIDTH))
        lanes.store_part(self.reach, first, lanes.load(self.table, (k - 1) * WIDTH))
        lanes.store_part(self.radius, first, state[0])
        _update_lists(self, self.lists, state, first)


@inlined
def _resume_table(table: np.ndarray, lists: Lists | None, first: int) -> None:
    if lists is not None:
        for lane in range(min(WIDTH, len(lists.rdist) - first)):
            for rank in range(len(table)):
                table[rank, lane] = lists.rdist[first + lane, rank]


@inlined
def _update_lists(search: Nearest, lists: Lists | None, state: State, first: int) -> None:
    if lists is not None:
        radius, own, logged = state
        widest, last = lanes.greatest(radius), lists.rdist.shape[1] - 1
        for entry in range(logged):
            if search.log_rdist[entry] > widest:
                continue
            site = search.log_site[entry]
            rdists, row = (
                search.space.measure(search.queries, first // WIDTH, search.points, site),
                search.rows[site],
            )
            hits = lanes.bits((rdists <= radius) & (own != site))
            while hits:
                lane = lanes.lowest_bit(hits)
                hits &= hits - 1
                query, rdist = np.uint64(first + lane), lanes.lane(rdists, lane)
                at = last + 1
                while at:
                    before = np.uint64(at - 1)
                    known = lists.rdist[query, before]
                    if known < rdist or (known == rdist and lists.row[query, before] < row):
                        break
                    if at <= last:
                        lists.rdist[query, np.uint64(at)] = known
                        lists.site[query, np.uint64(at)] = lists.site[query, before]
                        lists.row[query, np.uint64(at)] = lists.row[query, before]
                    at -= 1
                if at <= last:
                    lists.rdist[query, at], lists.row[query, at] = rdist, row
                    lists.site[query, at] = search.first_site + site
