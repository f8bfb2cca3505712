"""Each site's k nearest other sites, over all blocks.

A block's record holds `reach` (the rdist of the k-th), `tied` (another site is as near as the k-th)
and `mean_distance`. If lists are kept, it also holds the (sites, k) array `site`, by distance and
then input row, and if their distances are kept, `rdist`.
"""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.nearest import Lists, Nearest
from dpc_dask.kernels.spaces import distances
from dpc_dask.kernels.tree import aligned
from dpc_dask.kernels.walk import Search
from dpc_dask.runtime.run import Run, Stage, add_up
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.search import (
    Queries,
    blocks_in_reach,
    members_of,
    other_blocks,
    search_block,
    search_blocks,
)
from dpc_dask.store.records import Record

LISTED_FROM_COLUMNS = 5  # from here on, a second search costs more than storing and reading the lists
_SLAB_ENTRIES = 1 << 20  # list entries that are searched for at a time
_LOG_GRID = 2.0**20  # logarithms are summed as whole numbers, so in any order

Keep = Literal["nothing", "sites", "sites and rdist"]


@dataclass(frozen=True)
class Neighbours:
    stage: Stage

    @property
    def k(self) -> int:
        return int(self.stage.summary["k"])

    def dimension(self, columns: int) -> float:
        """The intrinsic dimension, from how distance grows between the (k // 2)-th and the k-th neighbour."""
        growth = self.stage.summary["log_growth"] / _LOG_GRID / max(self.stage.summary["measured"], 1)
        return (
            float(np.clip(np.log(self.k / max(self.k // 2, 1)) / growth, 1, columns)) if growth > 0 else 1.0
        )

    def known(self, block: int) -> tuple[np.ndarray, np.ndarray, int] | None:
        """What `Queries.known` takes, if the lists are kept and worth using."""
        record = self.stage[block]
        if not self.stage.summary["hints"]:
            return None
        return record["site"], record["tied"], int(record["first_site"])


def find_neighbours(run: Run, blocks: Blocks, k: int, keep: Keep = "nothing") -> Neighbours:
    """k is at least 1. Where there are fewer other sites, lists end in site -1 at an infinite rdist."""
    hints = blocks.columns >= LISTED_FROM_COLUMNS
    keep = "sites" if hints and keep == "nothing" else keep
    task = functools.partial(_block_neighbours, blocks, k, keep)
    stage = run.stage(
        "neighbours",
        [blocks.stage, k, keep],
        lambda folder: {**run.fill(folder, blocks.count, task, add_up), "k": k, "hints": hints},
    )
    return Neighbours(stage)


def _block_neighbours(blocks: Blocks, k: int, keep: Keep, block: int) -> Record:
    count, points, numbers = blocks.size(block), blocks[block]["points"], blocks.numbers(block)
    found = np.full((4, count), np.inf)  # radius, reach, half and total, as `Nearest` names them
    pending = blocks.packets(block)
    if keep == "nothing":  # most sites need no list, since their search ends at home
        queries = Queries(points, found[0])
        search_block(blocks, block, queries, _search(blocks, k, points, numbers, found, None, block), pending)
        pending = blocks_in_reach(blocks, queries, pending, other_blocks(blocks, block))[1]
    fields = {"nothing": [], "sites": ["site"], "sites and rdist": ["site", "rdist"]}[keep]
    record = {name: np.empty((count, k), np.int64 if name == "site" else np.float64) for name in fields}

    step = max(_SLAB_ENTRIES // (k * WIDTH), 1)
    for start in range(0, len(pending), step):
        packets = pending[start : start + step]
        members = members_of(packets, count)
        slab_points, slab, lists = (
            points[packets],
            np.full((4, len(members)), np.inf),
            Lists.empty(len(members), k),
        )
        make_search = functools.partial(_search, blocks, k, slab_points, numbers[members], slab, lists)
        search_blocks(blocks, Queries(slab_points, slab[0]), make_search, block)
        found[:, members] = slab
        for name in fields:
            record[name][members[0] : members[-1] + 1] = getattr(lists, name)[:, :k]

    radius, reach, half, total = found
    with np.errstate(all="ignore"):
        growth = np.log(distances(blocks.space, reach) / distances(blocks.space, half))
    growth = growth[np.isfinite(growth)]
    return record | {
        "first_site": blocks.offsets[block],
        "reach": reach,
        "tied": radius == reach,
        "mean_distance": total / k,
        "@log_growth": np.rint(growth * _LOG_GRID).astype(np.int64).sum(),
        "@measured": np.array(len(growth)),
    }


def _search(
    blocks: Blocks,
    k: int,
    points: np.ndarray,
    numbers: np.ndarray,
    found: np.ndarray,
    lists: Lists | None,
    block: int,
) -> Search:
    tree = blocks.tree(block)
    # Only the lists measure again. Otherwise the space just converts units, and no tile need be read.
    space = blocks.geometry.space_between(points, tree) if lists is not None and tree.sites else blocks.space
    scratch = aligned((k + 1, WIDTH)), np.empty(tree.sites, np.int64), np.empty(tree.sites)
    home = int(blocks.offsets[block]), blocks[block]["row"]
    return Nearest(
        found[0], found[1], found[2], found[3], lists, numbers, *home, space, points, tree.points, *scratch
    )
