"""The one tree walk. A packet of sixteen queries goes down the tree together.

A search is a NamedTuple of the arrays that it reads and updates, with these methods:

- `begin(first)` gives the state of the packet whose first query is `first`. The state is a tuple,
  and starts with each query's radius as an rdist; lanes past the last query have a negative one.
- `enter(state, node, near, lower, upper)` gives the state, and whether to look inside a node that
  reaches into the balls `near`.
- `visit(state, site, rdist)` gives the state after all the queries have seen one site.
- `finish(state, first)` stores the results.

Most leaves matter to few of the queries. So a search whose state is cheap to change for one query has
`meet(query, first_site, rdist)` in place of `visit`: one query sees a packet of sites, of which those
past the last are copies. Its `enter` gives the bits of the queries that want the node, and
`resume(state)` brings the state up to date after a leaf.

A search sees every site within its radius once, in no promised order, and others besides.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, specialised
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.screen import GROUP, Screen, passing, rough_rdist
from dpc_dask.kernels.spaces import Space, unrolled
from dpc_dask.kernels.tree import Tree

Search: TypeAlias = Any
State: TypeAlias = Any


class Hints(NamedTuple):
    """Known neighbours, which replace the tree for a search that stays within them."""

    sites: np.ndarray  # (queries, k) int64, numbered over all blocks
    rdist: np.ndarray
    own_site: np.ndarray  # each query's own number: it sees itself too
    first_site: int  # of the block that is searched


def walk(
    search: Search,
    space: Space,
    queries: np.ndarray,
    packets: np.ndarray,
    tree: Tree,
    screen: Screen | None = None,
    hints: Hints | None = None,
) -> None:
    """Run a search for the given packets of the packed queries."""
    by_query = 1 if hasattr(search, "meet") else None
    by_site = None if by_query else 1
    space, stack = unrolled(space, queries.shape[1]), np.empty(64, np.int64)
    specialised(_walk, search, space, queries, packets, tree, screen, hints, by_query, by_site, stack)


def _walk(
    search: Search,
    space: Space,
    queries: np.ndarray,
    packets: np.ndarray,
    tree: Tree,
    screen: Screen | None,
    hints: Hints | None,
    by_query: int | None,
    by_site: int | None,
    stack: np.ndarray,
) -> None:
    """Numba compiles only those branches on `is None` that the arguments' types allow."""
    first_leaf, columns = len(tree.splits), queries.shape[1]
    for index in range(len(packets)):
        packet = packets[index]
        state = search.begin(packet * WIDTH)
        stack[0], depth = 1, 1
        if hints is not None:
            depth, state = 0, _follow_hints(search, hints, tree.sites, by_query, by_site, state, packet)
        while depth:
            depth -= 1
            node = lanes.item(stack, depth)
            lower, upper = space.bounds(queries, packet, tree.boxes, node)
            near = lower <= state[0]
            if not lanes.any_of(near):
                continue
            state, wanted = search.enter(state, node, near, lower, upper)
            if not wanted:
                continue
            if node < first_leaf:
                column = lanes.item(tree.splits, node)
                value = lanes.item(queries, (packet * columns + column) * WIDTH)
                nearer = 2 * node + (value >= lanes.item(tree.boxes, (4 * node + 2) * columns + column))
                stack[np.uint64(depth)], stack[np.uint64(depth + 1)] = nearer ^ 1, nearer
                depth += 2
                continue
            first = (node - first_leaf) * tree.leaf_sites
            stop = min(first + tree.leaf_sites, tree.sites)
            if by_site is not None:
                state = _visit_leaf(search, space, queries, packet, tree.points, screen, state, first, stop)
            if by_query is not None:
                _meet_leaf(search, space, queries, packet, tree.points, screen, state[0], wanted, first, stop)
                state = search.resume(state)
        search.finish(state, packet * WIDTH)


@inlined
def _follow_hints(
    search: Search,
    hints: Hints,
    sites: int,
    by_query: int | None,
    by_site: int | None,
    state: State,
    packet: int,
) -> State:
    k = hints.sites.shape[1]
    for query in range(packet * WIDTH, min((packet + 1) * WIDTH, len(hints.sites))):
        for rank in range(k + 1):
            site = (hints.sites[query, rank] if rank < k else hints.own_site[query]) - hints.first_site
            if 0 <= site < sites:
                rdist = hints.rdist[query, rank] if rank < k else 0.0
                if by_site is not None:
                    state = search.visit(state, site, _alone(query, rdist))
                if by_query is not None:
                    search.meet(query, site & -WIDTH, _alone(site, rdist))
    return state


@inlined
def _alone(place: int, rdist: float) -> Any:
    """One pair's rdist in its lane. The NaN in the others lies within no radius."""
    return lanes.where(lanes.from_bits(1 << (place & (WIDTH - 1))), rdist, np.nan)


@inlined
def _visit_leaf(
    search: Search,
    space: Space,
    queries: np.ndarray,
    packet: int,
    points: np.ndarray,
    screen: Screen | None,
    state: State,
    first: int,
    stop: int,
) -> State:
    if screen is None:
        for site in range(first, stop):
            state = search.visit(state, site, space.measure(queries, packet, points, site))
    else:
        for group in range(first, stop, GROUP):
            passed = passing(screen, packet, state[0], group)[0] & ((1 << min(stop - group, GROUP)) - 1)
            while passed:
                site = group + lanes.lowest_bit(passed)
                passed &= passed - 1
                rdist, close = rough_rdist(screen, packet, site, site - group)
                state = search.visit(
                    state, site, rdist if close else space.measure(queries, packet, points, site)
                )
    return state


@inlined
def _meet_leaf(
    search: Search,
    space: Space,
    queries: np.ndarray,
    packet: int,
    points: np.ndarray,
    screen: Screen | None,
    radius: Any,
    wanted: int,
    first: int,
    stop: int,
) -> None:
    group, passed = first, 0
    for sites in range(first >> 4, (stop + WIDTH - 1) >> 4):
        meeting = wanted
        if screen is not None:
            reached = passed if group > sites * WIDTH else 0  # a group may straddle two packets
            while group < min((sites + 1) * WIDTH, stop):
                passed = passing(screen, packet, radius, group)[1]
                reached |= passed
                group += GROUP
            meeting &= reached
        while meeting:
            query = packet * WIDTH + lanes.lowest_bit(meeting)
            meeting &= meeting - 1
            search.meet(query, sites * WIDTH, space.measure_sites(queries, query, points, sites))


@inlined
def outranks(rho: Any, row: Any, other_rho: Any, other_row: Any) -> Any:
    """The density order, on scalars, lanes or arrays: the larger rho, then the earlier input row."""
    return (rho > other_rho) | ((rho == other_rho) & (row < other_row))
