"""The search for the nearest denser site, and the search for blocks that may hold one."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import with_methods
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
        rho, at = lanes.item(self.query_rho, query), np.uint64(query)
        site_rho = lanes.load_or(self.rho, first_site, -np.inf)
        within = rdist <= self.radius[at]
        hopeful = lanes.bits((site_rho >= rho) & within)
        if not hopeful:
            return
        # The nearest of the plainly denser sites bounds the others. Mostly no other is left to look at.
        hopeful &= lanes.bits(rdist <= lanes.least(lanes.where((site_rho > rho) & within, rdist, np.inf)))
        while hopeful:
            lane = lanes.lowest_bit(hopeful)
            hopeful &= hopeful - 1
            found, best = lanes.lane(rdist, lane), self.candidates
            rival = lanes.item(self.rho, first_site + lane), lanes.item(self.rows, first_site + lane)
            if outranks(rival[0], rival[1], rho, self.query_row[at]) & (
                (found < self.radius[at])
                | ((found == self.radius[at]) & outranks(rival[0], rival[1], best[RHO, at], best[ROW, at]))
            ):
                self.radius[at], best[SITE, at] = found, self.first_site + first_site + lane
                best[RHO, at], best[ROW, at] = rival

    def resume(self, state: State) -> State:
        return lanes.load_or(self.radius, state[2], -1.0), state[1], state[2]

    def finish(self, state: State, first: int) -> None:
        pass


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
