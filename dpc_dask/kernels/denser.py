"""The search for the nearest denser site, and the search for blocks that may hold one."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, with_methods
from dpc_dask.kernels.lanes import WIDTH, Lanes, Mask
from dpc_dask.kernels.walk import State, outranks

# A set of candidates is a (4, queries) float64 array with these rows.
RDIST, SITE, RHO, ROW = range(4)


def no_candidates(radius: np.ndarray) -> np.ndarray:
    """Candidates that any denser site within the radius replaces."""
    candidates = np.full((4, len(radius)), -1.0)
    candidates[RDIST] = radius
    return candidates


def better_candidates(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The nearer of each pair, or the denser if they are equally near. Associative and commutative."""
    denser = outranks(left[RHO], left[ROW], right[RHO], right[ROW])
    return np.where((left[RDIST] < right[RDIST]) | ((left[RDIST] == right[RDIST]) & denser), left, right)


@with_methods
class NearestDenser(NamedTuple):
    """Improves each query's candidate. A query with a negative rho finds its nearest site."""

    radius: np.ndarray  # candidates[RDIST]
    candidates: np.ndarray
    query_rho: np.ndarray
    query_row: np.ndarray
    first_site: int
    rho: np.ndarray
    rows: np.ndarray
    node_rho: np.ndarray  # (nodes, 2)

    def begin(self, first: int) -> State:
        return lanes.load_or(self.radius, first, -1.0), lanes.load_or(self.query_rho, first, np.inf), first

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, int]:
        return state, lanes.bits(near & (state[1] <= lanes.item(self.node_rho, 2 * node + 1)))

    def meet(self, query: int, first_site: int, rdist: Lanes) -> None:
        at, row = np.uint64(query), lanes.item(self.query_row, query)
        rho, site_rho = lanes.item(self.query_rho, query), lanes.load_or(self.rho, first_site, -np.inf)
        if first_site + WIDTH <= len(self.rows):
            earlier = lanes.exceeds(row, self.rows, first_site)
        else:
            earlier = lanes.load_or(self.rows, first_site, 0.0) < row
        radius = self.radius[at]
        hopeful = ((site_rho > rho) | ((site_rho == rho) & earlier)) & (rdist <= radius)  # `outranks`
        nearest = lanes.least(lanes.where(hopeful, rdist, np.inf))
        found = lanes.bits(hopeful & (rdist == nearest))
        site = self.first_site + first_site + lanes.lowest_bit(found | 1 << WIDTH)
        if (found & (found - 1) != 0) | ((found != 0) & (nearest == radius)):
            site = _densest(self, query, first_site, found, nearest == radius)
        # No branch here: whether a leaf holds anything nearer cannot be predicted.
        self.candidates[SITE, at] = site if found else self.candidates[SITE, at]
        self.radius[at] = min(nearest, radius)

    def resume(self, state: State) -> State:
        return lanes.load_or(self.radius, state[2], -1.0), state[1], state[2]

    def finish(self, state: State, first: int) -> None:
        for query in range(first, min(first + WIDTH, len(self.radius))):
            _describe_holder(self, query)


@inlined
def _describe_holder(search: NearestDenser, query: int) -> None:
    """Fill in the rho and row of a candidate that was found in this block."""
    site, at = int(search.candidates[SITE, np.uint64(query)]) - search.first_site, np.uint64(query)
    if 0 <= site < len(search.rho):
        search.candidates[RHO, at] = lanes.item(search.rho, site)
        search.candidates[ROW, at] = lanes.item(search.rows, site)


@inlined
def _densest(search: NearestDenser, query: int, first_site: int, found: int, holder_ties: bool) -> int:
    """The densest of the equally near sites whose lanes are `found`, and perhaps the query's candidate."""
    _describe_holder(search, query)
    best = search.candidates
    site, rho, row = int(best[SITE, query]), best[RHO, query] if holder_ties else -1.0, best[ROW, query]
    while found:
        rival = first_site + lanes.lowest_bit(found)
        found &= found - 1
        if outranks(search.rho[rival], search.rows[rival], rho, row):
            site, rho, row = search.first_site + rival, search.rho[rival], search.rows[rival]
    return site


@with_methods
class BlocksInReach(NamedTuple):
    """On the tree whose leaves are blocks: which blocks the balls reach, and which packets reach any."""

    radius: np.ndarray
    query_rho: np.ndarray  # or empty, if density does not matter
    node_rho: np.ndarray  # (nodes, 2)
    skipped: np.ndarray  # per block
    least_rdist: np.ndarray  # out, per block
    reaching: np.ndarray  # out, per packet

    def begin(self, first: int) -> State:
        return lanes.load_or(self.radius, first, -1.0), lanes.load_or(self.query_rho, first, -np.inf), first

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        near = near & (state[1] <= self.node_rho[node, 1])
        block = node - len(self.node_rho) // 2
        if block < 0:
            return state, lanes.any_of(near)
        if block < len(self.skipped) and not self.skipped[block] and lanes.any_of(near):
            self.least_rdist[block] = min(
                self.least_rdist[block], lanes.least(lanes.where(near, lower, np.inf))
            )
            self.reaching[state[2] // WIDTH] = True
        return state, False

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        return state

    def finish(self, state: State, first: int) -> None:
        pass
