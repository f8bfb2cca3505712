"""The search that adds up the mass within a radius, block after block."""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import with_methods
from dpc_dask.kernels.lanes import WIDTH, Lanes, Mask
from dpc_dask.kernels.walk import State


@with_methods
class MassWithin(NamedTuple):
    """The mass within each query's radius. Masses lie on a grid on which all their sums are exact.

    If the queries are the tree's own sites and share one radius, each pair is measured once for both
    ends. Mass that is due to all of a node's sites is then left in `node_total`.
    """

    radius: np.ndarray
    total: np.ndarray  # out, padded to whole packets
    mass: np.ndarray
    node_mass: np.ndarray
    node_total: np.ndarray  # out, per node; empty unless the queries are the sites
    leaf_sites: int

    def begin(self, first: int) -> State:
        own_leaf = len(self.node_mass) // 2 + first // self.leaf_sites if len(self.node_total) else 0
        return lanes.load_or(self.radius, first, -1.0), lanes.full(0.0), own_leaf, first

    def enter(self, state: State, node: int, near: Mask, lower: Lanes, upper: Lanes) -> tuple[State, int]:
        radius, total, own_leaf, first = state
        if own_leaf:
            own = own_leaf >> (lanes.leading_zeros(node) - lanes.leading_zeros(own_leaf))
            if node <= own:  # earlier sites have counted these queries
                return state, lanes.bits(near) if node == own else 0
        if lanes.any_of(near & (upper > radius)):
            return state, lanes.bits(near)
        if own_leaf:
            self.node_total[node] += lanes.total(lanes.where(near, lanes.load_or(self.mass, first, 0.0), 0.0))
        return (radius, total + lanes.where(near, self.node_mass[node], 0.0), own_leaf, first), 0

    def meet(self, query: int, first_site: int, rdist: Lanes) -> None:
        within = rdist <= lanes.item(self.radius, query)
        if len(self.node_total):
            if first_site + WIDTH <= query:
                return
            if first_site > query:
                gain = lanes.where(within, lanes.item(self.mass, query), 0.0)
                lanes.store(self.total, first_site, lanes.load(self.total, first_site) + gain)
        self.total[np.uint64(query)] += lanes.total(
            lanes.where(within, lanes.load_or(self.mass, first_site, 0.0), 0.0)
        )

    def resume(self, state: State) -> State:
        return state

    def finish(self, state: State, first: int) -> None:
        lanes.store(self.total, first, lanes.load(self.total, first) + state[1])
