"""The search for the denser site with the least distance times the sum of both sites' widths."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import with_methods
from dpc_dask.kernels.lanes import Lanes, Mask
from dpc_dask.kernels.spaces import Space
from dpc_dask.kernels.walk import State, outranks

# The best candidates are a (6, queries) float64 array with these rows.
RADIUS, COST, RDIST, SITE, RHO, ROW = range(6)
_SLACK = 1 + 1e-9  # covers rounding in the bounds


def no_candidates(queries: int) -> np.ndarray:
    best = np.full((6, queries), np.inf)
    best[SITE:] = -1.0
    return best


@with_methods
class CheapestDenser(NamedTuple):
    """Improves each query's candidate; equal costs go to the denser site. Widths are positive.

    A better site is farther than the candidate by at most the factor by which its sum of widths can be
    smaller. In every space, rdist grows by at most the square of that factor, which gives the radius.
    """

    best: np.ndarray
    query_rho: np.ndarray
    query_row: np.ndarray
    query_width: np.ndarray
    space: Space
    least_width: float  # over all blocks
    first_site: int
    rho: np.ndarray
    rows: np.ndarray
    width: np.ndarray
    node_rho: np.ndarray
    node_width: np.ndarray

    def begin(self, first: int) -> State:
        best = self.best
        return (
            lanes.load_or(best[RADIUS], first, -1.0),
            lanes.load_or(best[COST], first, -1.0),
            lanes.load_or(best[RDIST], first, 0.0),
            lanes.load_or(best[SITE], first, 0.0),
            lanes.load_or(best[RHO], first, 0.0),
            lanes.load_or(best[ROW], first, 0.0),
            lanes.load_or(self.query_rho, first, np.inf),
            lanes.load_or(self.query_row, first, 0.0),
            lanes.load_or(self.query_width, first, 1.0),
        )

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        near = near & (state[6] <= lanes.item(self.node_rho, 2 * node + 1))
        cost = self.space.distance(lower) * (state[8] + lanes.item(self.node_width, 2 * node))
        return state, lanes.any_of(near & (cost <= state[1] * _SLACK))

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, least, found_rdist, found, found_rho, found_row, rho, row, width = state
        site_rho, site_row = lanes.item(self.rho, site), lanes.item(self.rows, site)
        widths = width + lanes.item(self.width, site)
        cost = self.space.distance(rdist) * widths
        better = outranks(site_rho, site_row, rho, row) & (
            (cost < least) | ((cost == least) & outranks(site_rho, site_row, found_rho, found_row))
        )
        factor = widths * (_SLACK / (width + self.least_width))
        return (
            lanes.where(better, lanes.minimum(rdist * factor * factor, radius), radius),
            lanes.where(better, cost, least),
            lanes.where(better, rdist, found_rdist),
            lanes.where(better, self.first_site + site, found),
            lanes.where(better, site_rho, found_rho),
            lanes.where(better, site_row, found_row),
            rho,
            row,
            width,
        )

    def finish(self, state: State, first: int) -> None:
        for index in range(6):
            lanes.store_part(self.best[index], first, state[index])
