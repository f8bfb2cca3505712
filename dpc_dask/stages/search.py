"""The one way that a search crosses blocks: nearest first, one at a time, while any ball reaches one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import screen, spaces
from dpc_dask.kernels.denser import RDIST, BlocksInReach, NearestDenser, no_candidates
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.tree import Tree, over_boxes
from dpc_dask.kernels.walk import Hints, Search, walk
from dpc_dask.runtime.run import Stage
from dpc_dask.stages.blocks import Blocks

_ANY_RHO = np.empty(0)
_LEAST_TILE = 2**21  # distances


class Known(NamedTuple):
    """Lists that hold all the sites within each query's radius, unless they are `incomplete`."""

    sites: np.ndarray
    rdist: np.ndarray
    own_site: np.ndarray
    incomplete: np.ndarray


@dataclass(frozen=True)
class Queries:
    """Packed points that look for sites."""

    points: np.ndarray
    radius: np.ndarray  # an rdist for each; a search that narrows it does so in this array
    rho: np.ndarray = field(default_factory=lambda: _ANY_RHO)  # if given, only denser sites matter
    known: Known | None = None
    rough: bool = False  # whether close lower bounds will do for distances

    @property
    def packets(self) -> np.ndarray:
        return np.arange(len(self.points))


def search_block(blocks: Blocks, block: int, queries: Queries, search: Search, packets: np.ndarray) -> None:
    """Search one block for the given packets of queries."""
    tree = blocks.tree(block)
    if queries.known is not None and tree.sites:
        sites, rdist, own_site, incomplete = queries.known
        listed = ~np.logical_or.reduceat(incomplete, np.arange(0, len(sites), WIDTH))[packets]
        hints = Hints(sites, rdist, own_site, int(blocks.offsets[block]))
        walk(search, blocks.space, queries.points, packets[listed], tree, hints=hints)
        packets = packets[~listed]
    search_tree(blocks, tree, queries.points, search, packets, queries.rough)


def search_tree(
    blocks: Blocks, tree: Tree, points: np.ndarray, search: Search, packets: np.ndarray, rough: bool = False
) -> None:
    if not tree.sites or not len(packets):
        return
    if isinstance(blocks.space, spaces.Tile):  # no tile is much larger than a block against a block
        step = max(max(2 * blocks.chunk_rows**2, _LEAST_TILE) // (tree.sites * WIDTH), 1)
        for first in np.unique(packets // step * step).tolist():
            tile = blocks.geometry.space_between(points[first : first + step], tree)
            covered = packets[(packets >= first) & (packets < first + step)]
            walk(search, tile._replace(first_query=first * WIDTH), points, covered, tree)
        return
    sieve = screen.make_screen(points, packets, tree, rough) if is_screened(blocks) else None
    walk(search, blocks.space, points, packets, tree, sieve)


def is_screened(blocks: Blocks) -> bool:
    return blocks.columns >= screen.MIN_COLUMNS and spaces.sums_squares(blocks.space)


def search_blocks(
    blocks: Blocks,
    queries: Queries,
    make_search: Callable[[int], Search],
    home: int | None = None,
    skipped: np.ndarray | None = None,
    block_rho: np.ndarray | None = None,
) -> None:
    """Run make_search(block) on every block that matters, starting at `home`.

    `skipped` marks blocks to leave out, and `block_rho` is each block's greatest rho.
    """
    skipped = np.zeros(blocks.count, bool) if skipped is None else skipped.copy()
    packets, batch = queries.packets, 4
    if home is not None:
        search_block(blocks, home, queries, make_search(home), packets)
        skipped[home] = True
    while not skipped.all():
        nearest, packets = blocks_in_reach(blocks, queries, packets, skipped, block_rho)
        for block in nearest[:batch].tolist():
            box = over_boxes(blocks.stage.summary["box"][block : block + 1])
            rho = None if block_rho is None else block_rho[block : block + 1]
            reaching = _reach(blocks, box, queries, packets, np.zeros(1, bool), rho)[1]
            if len(reaching):  # the radii may have shrunk since the block was listed
                search_block(blocks, block, queries, make_search(block), reaching)
        if len(nearest) <= batch:
            break
        skipped[nearest[:batch]] = True
        batch *= 4


def blocks_in_reach(
    blocks: Blocks,
    queries: Queries,
    packets: np.ndarray,
    skipped: np.ndarray,
    block_rho: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks that any ball reaches, nearest first, and the packets that reach one."""
    least, reaching = _reach(
        blocks, blocks.index, queries, packets, skipped | (np.diff(blocks.offsets) == 0), block_rho
    )
    reached = np.flatnonzero(least < np.inf)
    return reached[np.argsort(least[reached], kind="stable")], reaching


def _reach(
    blocks: Blocks,
    index: Tree,
    queries: Queries,
    packets: np.ndarray,
    skipped: np.ndarray,
    rho: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    node_rho = np.full((len(index.boxes), 2), np.inf)
    if rho is not None:
        node_rho = over_boxes(np.repeat(rho[:, None, None], 2, axis=1)).boxes[:, :, 0]
    least, reaching = np.full(index.sites, np.inf), np.zeros(len(queries.points), bool)
    search = BlocksInReach(queries.radius, queries.rho, node_rho, skipped, least, reaching)
    walk(search, blocks.space, queries.points, packets, index)
    return least, np.flatnonzero(reaching)


def other_blocks(blocks: Blocks, home: int) -> np.ndarray:
    """A `skipped` that leaves out only `home`."""
    return np.arange(blocks.count) == home


def members_of(packets: np.ndarray, count: int) -> np.ndarray:
    """The queries in the given packets, out of `count`."""
    members = (packets[:, None] * WIDTH + np.arange(WIDTH)).ravel()
    return members[members < count]


def denser_search(
    blocks: Blocks, density: Stage, candidates: np.ndarray, rho: np.ndarray, row: np.ndarray, block: int
) -> Search:
    """The search of a block for sites denser than the queries' `rho` and `row`."""
    record, first_site = density[block], int(blocks.offsets[block])
    return NearestDenser(
        candidates[RDIST],
        candidates,
        rho,
        row,
        first_site,
        record["rho"],
        blocks[block]["row"],
        record["node_rho"],
    )


def nearest_sites(
    blocks: Blocks, density: Stage, points: np.ndarray, count: int, home: int | None = None
) -> np.ndarray:
    """As candidates, the nearest site to each of `count` packed points; of equally near ones, the densest."""
    candidates = no_candidates(np.full(count, np.inf))
    rho, row = np.full(count, -0.5), np.zeros(count, np.int64)
    queries = Queries(points, candidates[RDIST])
    search_blocks(
        blocks, queries, lambda block: denser_search(blocks, density, candidates, rho, row, block), home
    )
    return candidates
