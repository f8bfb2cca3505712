"""The one tree walk. A packet of sixteen queries goes down the tree together.

A search is a NamedTuple of the arrays that it reads and updates, with four methods:

- `begin(first)` gives the state of the packet whose first query is `first`. The state is a tuple,
  and starts with each query's radius as an rdist; lanes past the last query have a negative one.
- `enter(state, node, near, lower, upper)` gives the state, and whether to look inside a node that
  reaches into the balls `near`.
- `visit(state, site, rdist)` gives the state after seeing a site.
- `finish(state, first)` stores the results.

A search sees every site within its radius once, in no promised order, and others besides.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, specialised
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.screen import GROUP, Screen, passing
from dpc_dask.kernels.spaces import Space
from dpc_dask.kernels.tree import Tree

Search: TypeAlias = Any
State: TypeAlias = Any


class Hints(NamedTuple):
    """Known neighbours, which replace the tree for a search that stays within them."""

    sites: np.ndarray  # (queries, k) int64, numbered over all blocks
    first_query: int  # the queries are sites too, numbered from here, and each sees itself
    first_site: int  # of the block that is searched
    seen: np.ndarray  # (its sites,) int32 zeros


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
    specialised(_walk, search, space, queries, packets, tree, screen, hints, np.empty(64, np.int64))


def _walk(
    search: Search,
    space: Space,
    queries: np.ndarray,
    packets: np.ndarray,
    tree: Tree,
    screen: Screen | None,
    hints: Hints | None,
    stack: np.ndarray,
) -> None:
    first_leaf, columns = len(tree.splits), queries.shape[1]
    for index in range(len(packets)):
        packet = packets[index]
        state = search.begin(packet * WIDTH)
        stack[0], depth = 1, 1
        if hints is not None:
            depth, k = 0, hints.sites.shape[1]
            for at in range(packet * WIDTH * (k + 1), min((packet + 1) * WIDTH, len(hints.sites)) * (k + 1)):
                query, rank = divmod(at, k + 1)
                site = (
                    hints.sites[query, rank] if rank < k else hints.first_query + query
                ) - hints.first_site
                if 0 <= site < tree.sites and hints.seen[site] != packet + 1:
                    hints.seen[site] = packet + 1
                    state = search.visit(state, site, space.measure(queries, packet, tree.points, site))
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
                query = lanes.item(queries, (packet * columns + column) * WIDTH)
                nearer = 2 * node + (query >= lanes.item(tree.boxes, (4 * node + 2) * columns + column))
                stack[np.uint64(depth)], stack[np.uint64(depth + 1)] = nearer ^ 1, nearer
                depth += 2
                continue
            first = (node - first_leaf) * tree.leaf_sites
            stop = min(first + tree.leaf_sites, tree.sites)
            if screen is None:
                for site in range(first, stop):
                    state = search.visit(state, site, space.measure(queries, packet, tree.points, site))
            else:
                for group in range(first, stop, GROUP):
                    passed = passing(screen, packet, state[0], group) & ((1 << min(stop - group, GROUP)) - 1)
                    while passed:
                        site = group + lanes.lowest_bit(passed)
                        passed &= passed - 1
                        state = search.visit(state, site, space.measure(queries, packet, tree.points, site))
        search.finish(state, packet * WIDTH)


@inlined
def outranks(rho: Any, row: Any, other_rho: Any, other_row: Any) -> Any:
    """The density order, on scalars, lanes or arrays: the larger rho, then the earlier input row."""
    return (rho > other_rho) | ((rho == other_rho) & (row < other_row))
