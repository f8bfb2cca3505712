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
        rho, row = lanes.load_or(self.query_rho, first, np.inf), lanes.load_or(self.query_row, first, 0.0)
        return lanes.load_or(self.radius, first, -1.0), lanes.full(-1.0), rho, row, first

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        return state, lanes.any_of(near & (state[2] <= lanes.item(self.node_rho, 2 * node + 1)))

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, found, rho, row, first = state
        site_rho = lanes.item(self.rho, site)
        rdist = lanes.where(rho <= site_rho, rdist, np.nan)
        # Ties are rare, so they get the slow path. A site is also its own tie.
        if lanes.any_of((rdist == radius) | ((rho == site_rho) & (rdist < radius))):
            rdist = lanes.where(outranks(site_rho, self.rows[site], rho, row), rdist, np.nan)
            ties = lanes.bits(rdist == radius)
            while ties:
                lane = lanes.lowest_bit(ties)
                ties &= ties - 1
                if _beats_holder(self, site, int(lanes.lane(found, lane)), first + lane):
                    found = lanes.with_lane(found, lane, site)
        return lanes.minimum(rdist, radius), lanes.where(rdist < radius, site, found), rho, row, first

    def finish(self, state: State, first: int) -> None:
        lanes.store_part(self.radius, first, state[0])
        for lane in range(WIDTH):
            site = int(lanes.lane(state[1], lane))
            if site >= 0:
                self.candidates[SITE, first + lane] = self.first_site + site
                self.candidates[RHO, first + lane] = self.rho[site]
                self.candidates[ROW, first + lane] = self.rows[site]


@inlined
def _beats_holder(search: NearestDenser, site: int, holder: int, query: int) -> bool:
    if holder >= 0:
        return outranks(search.rho[site], search.rows[site], search.rho[holder], search.rows[holder])
    return outranks(
        search.rho[site], search.rows[site], search.candidates[RHO, query], search.candidates[ROW, query]
    )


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
