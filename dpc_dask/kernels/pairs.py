"""Searches over all pairs: one counts them by distance, and one adds up their distances."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import with_methods
from dpc_dask.kernels.lanes import Lanes, Mask
from dpc_dask.kernels.spaces import Space
from dpc_dask.kernels.walk import State

WEIGHT, LEAST, GREATEST = range(3)


@with_methods
class PairHistogram(NamedTuple):
    """Each pair of a tree's own sites once, weighted by both masses, in bins of rdist over [low, high]."""

    bins: np.ndarray  # out: (bins, 3), the pairs' weight, and their least and greatest rdist
    low: float
    high: float
    mass: np.ndarray
    position: np.ndarray  # of each query among the sites; consecutive
    node_position: np.ndarray

    def begin(self, first: int) -> State:
        position = lanes.load_or(self.position, first, np.inf)
        return lanes.where(position < np.inf, self.high, -1.0), position, int(self.position[first])

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        return state, self.node_position[node, 1] > state[2] and lanes.any_of(near & (upper >= self.low))

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, position, first = state
        hits = lanes.bits((rdist <= radius) & (rdist >= self.low) & (position < site))
        while hits:
            lane = lanes.lowest_bit(hits)
            hits &= hits - 1
            value = lanes.lane(rdist, lane)
            at = np.uint64((value - self.low) / max(self.high - self.low, 5e-324) * (len(self.bins) - 1))
            self.bins[at, WEIGHT] += self.mass[first + lane] * self.mass[site]
            self.bins[at, LEAST] = min(self.bins[at, LEAST], value)
            self.bins[at, GREATEST] = max(self.bins[at, GREATEST], value)
        return state

    def finish(self, state: State, first: int) -> None:
        pass


@with_methods
class DistanceTotals(NamedTuple):
    """Each query's sum of mass * distance over all sites, and its farthest site (ties: the earliest)."""

    radius: np.ndarray  # infinite
    total: np.ndarray
    farthest_rdist: np.ndarray
    farthest_row: np.ndarray  # float64
    mass: np.ndarray
    rows: np.ndarray
    space: Space

    def begin(self, first: int) -> State:
        return lanes.load_or(self.radius, first, -1.0), lanes.full(0.0), lanes.full(-1.0), lanes.full(-1.0)

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        return state, True

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, total, farthest, row = state
        if lanes.any_of(rdist >= farthest):
            row = lanes.where(
                (rdist > farthest) | ((rdist == farthest) & (row > self.rows[site])), self.rows[site], row
            )
            farthest = lanes.maximum(rdist, farthest)
        return radius, total + self.space.distance(rdist) * lanes.item(self.mass, site), farthest, row

    def finish(self, state: State, first: int) -> None:
        lanes.store_part(self.total, first, state[1])
        lanes.store_part(self.farthest_rdist, first, state[2])
        lanes.store_part(self.farthest_row, first, state[3])
