"""Searches over the pairs that lie within reach and on different sides of a border."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, with_methods
from dpc_dask.kernels.lanes import WIDTH, Lanes, Mask
from dpc_dask.kernels.walk import State, outranks

# The columns of a saddle table: two basins, the saddle point in the first, its partner in the second.
BASIN, OTHER_BASIN, SADDLE_RHO, SADDLE_ROW, PARTNER_RHO, PARTNER_ROW = range(6)


@inlined
def _elsewhere(node_groups: np.ndarray, node: int, group: Lanes) -> Mask:
    """For each query, whether the node holds a site of another group."""
    return (group != lanes.item(node_groups, 2 * node)) | (group != lanes.item(node_groups, 2 * node + 1))


@with_methods
class BorderDensity(NamedTuple):
    """For each cluster, the greatest mean rho of a pair that joins it to another."""

    radius: np.ndarray
    border: np.ndarray  # out, per cluster
    query_rho: np.ndarray
    query_label: np.ndarray
    mutual: bool  # whether reach is mutual, so that the site's own search covers its cluster
    rho: np.ndarray
    label: np.ndarray
    node_rho: np.ndarray
    node_label: np.ndarray

    def begin(self, first: int) -> State:
        label, best = lanes.load_or(self.query_label, first, 0.0), lanes.full(-1.0)
        if self.mutual:
            for lane in range(WIDTH):
                best = lanes.with_lane(best, lane, self.border[int(lanes.lane(label, lane))])
        return lanes.load_or(self.radius, first, -1.0), best, lanes.load_or(self.query_rho, first, 0.0), label

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        _, best, rho, label = state
        if self.mutual:
            near = near & ((rho + self.node_rho[node, 1]) * 0.5 > best)
        return state, lanes.any_of(near & _elsewhere(self.node_label, node, label))

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, best, rho, label = state
        other = lanes.item(self.label, site)
        crossing = (rdist <= radius) & (label != other)
        if lanes.any_of(crossing):
            mean = lanes.where(crossing, (rho + self.rho[site]) * 0.5, -1.0)
            best = lanes.maximum(best, mean)
            self.border[other] = max(self.border[other], lanes.greatest(mean))
        return radius, best, rho, label

    def finish(self, state: State, first: int) -> None:
        for lane in range(WIDTH):
            label = int(lanes.lane(state[3], lane))
            self.border[label] = max(self.border[label], lanes.lane(state[1], lane))


@with_methods
class Saddles(NamedTuple):
    """For each ordered pair of basins, the densest query that has a denser site of the other in reach."""

    radius: np.ndarray
    table: np.ndarray  # out: an open hash table, (a power of two, 6), filled with -1
    free: np.ndarray  # (1,): slots still to be had; negative if the table was too small
    query_rho: np.ndarray
    query_row: np.ndarray
    query_basin: np.ndarray  # basins are numbered by floats, which lanes load at once
    rho: np.ndarray
    rows: np.ndarray
    basin: np.ndarray
    node_rho: np.ndarray
    node_basin: np.ndarray

    def begin(self, first: int) -> State:
        radius = lanes.load_or(self.radius, first, -1.0) if self.free[0] >= 0 else lanes.full(-1.0)
        rho = lanes.load_or(self.query_rho, first, np.inf)
        return radius, rho, lanes.load_or(self.query_basin, first, -1.0), first

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, int]:
        denser = state[1] <= lanes.item(self.node_rho, 2 * node + 1)
        wanted = lanes.bits(near & denser & _elsewhere(self.node_basin, node, state[2]))
        is_inner = 2 * node < len(self.node_basin)
        if is_inner and lanes.item(self.node_basin, 2 * node) == lanes.item(self.node_basin, 2 * node + 1):
            wanted = _hopeful(self, state[3], wanted, node)
        return state, wanted

    def meet(self, query: int, first_site: int, rdist: Lanes) -> None:
        site_rho = lanes.load_or(self.rho, first_site, -np.inf)
        close = (rdist <= lanes.item(self.radius, query)) & (site_rho >= lanes.item(self.query_rho, query))
        basin = lanes.load_or(self.basin, first_site, -1.0)
        hits = lanes.bits(close & (basin != lanes.item(self.query_basin, query)))
        while hits:
            site = first_site + lanes.lowest_bit(hits)
            hits &= hits - 1
            if _offer(self, query, site):
                hits &= lanes.bits(basin != lanes.item(self.basin, site))

    def resume(self, state: State) -> State:
        return state

    def finish(self, state: State, first: int) -> None:
        pass


@inlined
def _slot(table: np.ndarray, basin: float, other: float) -> np.uint64:
    """That of a pair of basins, or the free one where it would go."""
    wrap = np.uint64(len(table) - 1)
    slot = np.uint64((int(basin) * 0x5851F42D4C957F2D + int(other) * 0x14057B7EF767814F) >> 32) & wrap
    while table[slot, BASIN] >= 0 and (table[slot, BASIN] != basin or table[slot, OTHER_BASIN] != other):
        slot = (slot + np.uint64(1)) & wrap
    return slot


@inlined
def _hopeful(search: Saddles, first: int, queries: int, node: int) -> int:
    """Those queries that could improve the table with a node of one basin. A wide reach has few."""
    table, left = search.table, queries
    while left:
        lane = lanes.lowest_bit(left)
        left &= left - 1
        rho, row = search.query_rho[first + lane], search.query_row[first + lane]
        slot = _slot(table, search.query_basin[first + lane], search.node_basin[node, 0])
        holds = table[slot, SADDLE_ROW] == row and table[slot, PARTNER_RHO] > search.node_rho[node, 1]
        if holds or outranks(table[slot, SADDLE_RHO], table[slot, SADDLE_ROW], rho, row):
            queries ^= 1 << lane
    return queries


@inlined
def _offer(search: Saddles, query: int, site: int) -> int:
    """Enter a pair in the table. Gives 1 if the table has a denser saddle point for its basins."""
    rho, row = lanes.item(search.query_rho, query), lanes.item(search.query_row, query)
    site_rho, site_row = lanes.item(search.rho, site), lanes.item(search.rows, site)
    if not outranks(site_rho, site_row, rho, row):
        return 0
    table, basin, other = search.table, lanes.item(search.query_basin, query), lanes.item(search.basin, site)
    slot = _slot(table, basin, other)
    if table[slot, BASIN] < 0:
        search.free[0] -= 1
        if search.free[0] < 0:
            return 1
    elif table[slot, SADDLE_ROW] == row:
        if not outranks(site_rho, site_row, table[slot, PARTNER_RHO], table[slot, PARTNER_ROW]):
            return 0
    elif not outranks(rho, row, table[slot, SADDLE_RHO], table[slot, SADDLE_ROW]):
        return 1
    table[slot, BASIN], table[slot, OTHER_BASIN] = basin, other
    table[slot, SADDLE_RHO], table[slot, SADDLE_ROW] = rho, row
    table[slot, PARTNER_RHO], table[slot, PARTNER_ROW] = site_rho, site_row
    return 0
