"""The search for the k nearest sites."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, with_methods
from dpc_dask.kernels.lanes import WIDTH, Lanes, Mask
from dpc_dask.kernels.spaces import Space
from dpc_dask.kernels.tree import aligned
from dpc_dask.kernels.walk import State


class Lists(NamedTuple):
    """Each query's nearest sites, by distance and then input row: (queries, k + 1) arrays."""

    rdist: np.ndarray
    site: np.ndarray
    row: np.ndarray

    @staticmethod
    def empty(queries: int, k: int) -> "Lists":
        shape = queries, k + 1
        return Lists(np.full(shape, np.inf), np.full(shape, -1), np.empty(shape, np.int64))


@with_methods
class Nearest(NamedTuple):
    """The k nearest other sites, and one more to tell whether the k-th is tied.

    The sixteen sorted tables take a new distance all at once, with no branch on its place. Which
    sites the distances belong to is worked out afterwards, and only if `lists` is given. Without
    lists the search starts afresh, so it serves a query's first block only.
    """

    radius: np.ndarray  # out: rdist of the (k + 1)-th
    ranks: np.ndarray  # from 1
    ranked: np.ndarray  # out: (ranks, queries), the rdist at each of those ranks
    total: np.ndarray  # out: the sum of the k distances, from the nearest
    lists: Lists | None
    own_site: np.ndarray  # the query's own number over all blocks, or -1
    first_site: int
    rows: np.ndarray
    space: Space  # for its units
    table: np.ndarray  # scratch: (k + 1, WIDTH)
    log_site: np.ndarray  # scratch, with room for every visit: the sites that entered a table,
    log_rdist: np.ndarray  # and their (visits, WIDTH) rdists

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
        entering = (rdist <= radius) & (own != site)
        _log(self, self.lists, logged, site, lanes.where(entering, rdist, np.nan))
        rdist = lanes.where(entering, rdist, np.inf)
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
        for index in range(len(self.ranks)):
            lanes.store_part(
                self.ranked[index], first, lanes.load(self.table, (self.ranks[index] - 1) * WIDTH)
            )
        lanes.store_part(self.radius, first, state[0])
        _update_lists(self, self.lists, state, first)


def scratch(k: int, visits: int) -> dict[str, np.ndarray]:
    """The last three fields of `Nearest`. Only the little of the log that is used takes up memory."""
    log_site, log_rdist = np.empty(visits, np.int64), aligned((visits, WIDTH))
    return {"table": aligned((k + 1, WIDTH)), "log_site": log_site, "log_rdist": log_rdist}


@inlined
def _log(search: Nearest, lists: Lists | None, entry: int, site: int, rdist: Lanes) -> None:
    if lists is not None:
        search.log_site[entry] = site
        lanes.store(search.log_rdist, entry * WIDTH, rdist)


@inlined
def _resume_table(table: np.ndarray, lists: Lists | None, first: int) -> None:
    if lists is not None:
        for lane in range(min(WIDTH, len(lists.rdist) - first)):
            for rank in range(len(table) if lists.site[first + lane, 0] >= 0 else 0):
                table[rank, lane] = lists.rdist[first + lane, rank]


@inlined
def _update_lists(search: Nearest, lists: Lists | None, state: State, first: int) -> None:
    """The tables say at which rank each distance belongs."""
    if lists is not None:
        radius, _, logged = state
        table = search.table
        for lane in range(min(WIDTH, len(lists.rdist) - first)):
            _make_room(lists, first + lane, table, lane)
        for entry in range(logged):
            site, rdist = search.log_site[entry], lanes.load(search.log_rdist, entry * WIDTH)
            hits = lanes.bits(rdist <= radius)
            ranks = lanes.full(0.0)
            for rank in range(len(table) - 1 if hits else 0):
                ranks += lanes.where(lanes.load(table, rank * WIDTH) < rdist, 1.0, 0.0)
            while hits:
                lane = lanes.lowest_bit(hits)
                hits &= hits - 1
                _place(
                    lists,
                    first + lane,
                    int(lanes.lane(ranks, lane)),
                    search.first_site + site,
                    search.rows[site],
                )


@inlined
def _make_room(lists: Lists, query: int, table: np.ndarray, lane: int) -> None:
    """Give a list the table's distances, and move its sites back to the first ranks that have theirs."""
    size, at = len(table), np.uint64(query)
    for old in range(size - 1 if lists.site[at, 0] >= 0 else -1, -1, -1):
        rdist, site, row = lists.rdist[at, old], lists.site[at, old], lists.row[at, old]
        rank = tied = old
        while tied and lists.rdist[at, tied - 1] == rdist:
            tied -= 1
        while rank < size and table[rank - old + tied, lane] < rdist:
            rank += 1
        lists.site[at, old] = -1
        if rank < size:
            lists.site[at, rank], lists.row[at, rank] = site, row
    for rank in range(size):
        lists.rdist[at, rank] = table[rank, lane]


@inlined
def _place(lists: Lists, query: int, rank: int, site: int, row: int) -> None:
    """Among equally distant sites, the earlier row goes first, and the latest may drop out."""
    at, place = np.uint64(query), np.uint64(rank)
    while lists.site[at, place] >= 0:
        if row < lists.row[at, place]:
            lists.site[at, place], site = site, lists.site[at, place]
            lists.row[at, place], row = row, lists.row[at, place]
        place += np.uint64(1)
        if place == lists.site.shape[1] or lists.rdist[at, place] != lists.rdist[at, rank]:
            return
    lists.site[at, place], lists.row[at, place] = site, row
