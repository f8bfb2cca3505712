"""The search that adds up the mass within a radius, block after block."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import with_methods
from dpc_dask.kernels.lanes import Lanes, Mask
from dpc_dask.kernels.walk import State


@with_methods
class MassWithin(NamedTuple):
    """The mass within each query's radius. Masses lie on a grid on which all their sums are exact."""

    radius: np.ndarray
    total: np.ndarray
    mass: np.ndarray
    node_mass: np.ndarray

    def begin(self, first: int) -> State:
        return lanes.load_or(self.radius, first, -1.0), lanes.load_or(self.total, first, 0.0)

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, bool]:
        radius, total = state
        if lanes.any_of(near & (upper > radius)):
            return state, True
        return (radius, total + lanes.where(near, self.node_mass[node], 0.0)), False

    def visit(self, state: State, site: int, rdist: Lanes) -> State:
        radius, total = state
        return radius, total + lanes.where(rdist <= radius, lanes.item(self.mass, site), 0.0)

    def finish(self, state: State, first: int) -> None:
        lanes.store_part(self.total, first, state[1])
