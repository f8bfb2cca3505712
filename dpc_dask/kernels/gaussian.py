"""The search that sums the Gaussian kernel pair by pair."""

import math
from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, with_methods
from dpc_dask.kernels.lanes import Lanes, Mask
from dpc_dask.kernels.spaces import Space
from dpc_dask.kernels.walk import State


@inlined
def exp_negative(x: Lanes) -> Lanes:
    """exp(-x) for 0 <= x <= 700, with a relative error under 1e-11 and the same bits on any machine."""
    whole = lanes.floor(0.5 - x * (1 / math.log(2)))
    r = whole * -math.log(2) - x
    square = r * r
    even = 1 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320))))
    odd = 1 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040 + square * (1 / 362880))))
    return (even + r * odd) * lanes.power_of_two(whole)


@inlined
def split(term: Lanes, coarse_shift: float, fine_shift: float) -> tuple[Lanes, Lanes]:
    """A term's parts on a coarse and a fine grid, on which sums are exact, so that order cannot matter.

    Adding and then subtracting a shift rounds to its grid.
    """
    coarse = (term + coarse_shift) - coarse_shift
    return coarse, ((term - coarse) + fine_shift) - fine_shift


@with_methods
class GaussianSum(NamedTuple):
    """The sum of mass * exp(-(distance / dc)^2) within each query's radius. It skips nodes without mass."""

    radius: np.ndarray
    coarse: np.ndarray
    fine: np.ndarray
    mass: np.ndarray
    node_mass: np.ndarray
    space: Space
    inverse_dc_squared: float
    coarse_shift: float
    fine_shift: float

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        return state, lanes.item(self.node_mass, node) > 0

    def begin(self, first: int) -> State:
        sums = lanes.load_or(self.coarse, first, 0.0), lanes.load_or(self.fine, first, 0.0)
        return lanes.load_or(self.radius, first, -1.0), sums[0], sums[1]

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, coarse, fine = state
        if lanes.any_of(rdist <= radius):
            weight = exp_negative(self.space.squared(rdist) * self.inverse_dc_squared)
            term = lanes.where(rdist <= radius, weight * lanes.item(self.mass, site), 0.0)
            parts = split(term, self.coarse_shift, self.fine_shift)
            coarse, fine = coarse + parts[0], fine + parts[1]
        return radius, coarse, fine

    def finish(self, state: State, first: int) -> None:
        lanes.store_part(self.coarse, first, state[1])
        lanes.store_part(self.fine, first, state[2])
