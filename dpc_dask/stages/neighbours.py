"""Each site's k nearest other sites, over all blocks.

A block's record holds `reach` (the rdist of the k-th), `tied` (another site is as near as the k-th),
`peak_reach` (see `_ranks`) and `mean_distance`. If lists are kept, it also holds the (sites, k) arrays
`site` and `rdist`, by distance and then input row.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.nearest import Lists, Nearest, scratch
from dpc_dask.kernels.screen import recheck
from dpc_dask.kernels.spaces import distances
from dpc_dask.kernels.tree import unpack
from dpc_dask.kernels.walk import Search
from dpc_dask.runtime.run import Run, Stage, add_up
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.search import (
    Known,
    Queries,
    blocks_in_reach,
    is_screened,
    members_of,
    other_blocks,
    search_block,
    search_blocks,
)
from dpc_dask.store.records import Record

_ROUGH_FROM_COLUMNS = 40  # from here on, measuring every site that enters a list costs more than the screen
LISTED_FROM_COLUMNS = 6  # from here on, a second search costs more than storing and reading the lists
_SLAB_ENTRIES = 1 << 20  # list entries that are searched for at a time
_LOG_GRID = 2.0**20  # logarithms are summed as whole numbers, so in any order


@dataclass(frozen=True)
class Neighbours:
    stage: Stage

    @property
    def k(self) -> int:
        return int(self.stage.summary["k"])

    def _growth(self) -> tuple[float, float]:
        """The mean and variance of the log of the k-th distance over the (k // 2)-th."""
        summary = self.stage.summary
        mean, squares = summary["log_growth"] / _LOG_GRID / max(summary["measured"], 1)
        return float(mean), float(squares - mean**2)

    def dimension(self, columns: int) -> float:
        """The intrinsic dimension, from how fast distance grows with the rank."""
        growth = self._growth()[0]
        return float(np.clip(np.log(self.k / (self.k // 2)) / growth, 1, columns) if growth > 0 else columns)

    def dispersion(self) -> float:
        """How irregular the spacing is: 1 for a random sample, and less for a more even one."""
        (mean, variance), half = self._growth(), self.k // 2
        return (math.log(self.k / half) / mean) ** 2 * variance / (1 / half - 1 / self.k) if mean > 0 else 1.0

    def known(self, block: int) -> Known | None:
        """A block's lists, if they are kept and worth using."""
        record = self.stage[block]
        if not self.stage.summary["hints"]:
            return None
        return Known(
            record["site"],
            record["rdist"],
            np.arange(len(record["tied"])) + record["first_site"],
            record["tied"],
        )


def find_neighbours(run: Run, blocks: Blocks, k: int, keep_lists: bool = False) -> Neighbours:
    """k is at least 1. Where there are fewer other sites, lists end in site -1 at an infinite rdist."""
    hints = blocks.columns >= LISTED_FROM_COLUMNS
    task = functools.partial(_block_neighbours, blocks, k, keep_lists or hints)
    stage = run.stage(
        "neighbours",
        [blocks.stage, k, keep_lists or hints],
        lambda folder: {**run.fill(folder, blocks.count, task, add_up), "k": k, "hints": hints},
    )
    return Neighbours(stage)


def _ranks(blocks: Blocks, k: int) -> np.ndarray:
    """k, k // 2, and the rank within which a peak is the densest.

    About log n neighbours keep a random sample connected. More would also bridge narrow gaps. On a
    line, where one wide step cuts a cluster, all k are needed.
    """
    connecting = k if blocks.most_dimensions == 1 else max(round(1.1 * math.log2(blocks.sites)), 2 * k // 5)
    return np.clip([k, k // 2, connecting], 1, k)


def _block_neighbours(blocks: Blocks, k: int, keep_lists: bool, block: int) -> Record:
    count, points, numbers = blocks.size(block), blocks[block]["points"], blocks.numbers(block)
    found = np.full((5, count), np.inf)  # `radius`, `total` and `ranked` of the search
    pending = blocks.packets(block)
    if not keep_lists:  # most sites need no list, since their search ends at home
        queries = Queries(points, found[0])
        search_block(blocks, block, queries, _search(blocks, k, numbers, found, None, block), pending)
        pending = blocks_in_reach(blocks, queries, pending, other_blocks(blocks, block))[1]
    fields = ["site", "rdist"] if keep_lists else []
    record = {name: np.empty((count, k), np.int64 if name == "site" else np.float64) for name in fields}

    step = max(_SLAB_ENTRIES // (k * WIDTH), 1)
    for start in range(0, len(pending), step):
        packets = pending[start : start + step]
        members = members_of(packets, count)
        lists, found[:, members] = nearest_lists(blocks, k, points[packets], numbers[members], block)
        for name in fields:
            record[name][members[0] : members[-1] + 1] = getattr(lists, name)[:, :k]

    radius, total, reach, half, peak_reach = found
    with np.errstate(all="ignore"):
        growth = np.log(distances(blocks.space, reach) / distances(blocks.space, half))
    growth = growth[np.isfinite(growth)]
    return record | {
        "first_site": blocks.offsets[block],
        "reach": reach.copy(),
        "peak_reach": peak_reach.copy(),
        "tied": radius == reach,
        "mean_distance": total / k,
        "@log_growth": [np.rint(power * _LOG_GRID).astype(np.int64).sum() for power in (growth, growth**2)],
        "@measured": np.array(len(growth)),
    }


def nearest_lists(
    blocks: Blocks, k: int, points: np.ndarray, sites: np.ndarray, home: int
) -> tuple[Lists, np.ndarray]:
    """The lists of the given sites, whose packed `points` lie in `home`, and the search's other results."""
    if blocks.columns < _ROUGH_FROM_COLUMNS or not is_screened(blocks):
        return _search_lists(blocks, k, points, sites, home)
    # Longer lists are found by lower bounds alone, and only those are measured.
    listed, rough = _search_lists(blocks, k + 4 + k // 8, points, sites, home, rough=True)
    _measure_listed(blocks, unpack(points, np.arange(len(sites))), listed)
    # Every other site is at least as far as the last bound. If that proves too little, search again.
    incomplete = np.partition(listed.rdist, k, axis=1)[:, k] >= rough[0]
    return _search_lists(blocks, k, points, sites, home, Known(listed.site, listed.rdist, sites, incomplete))


def _measure_listed(blocks: Blocks, queries: np.ndarray, lists: Lists) -> None:
    entries = np.argsort(lists.site, axis=None)[np.count_nonzero(lists.site < 0) :]
    for block, places, local in blocks.by_block(lists.site.take(entries)):
        rdist = np.empty(len(places))
        recheck(queries, entries[places] // lists.site.shape[1], blocks[block]["points"], local, rdist)
        lists.rdist.put(entries[places], rdist)


def _search_lists(
    blocks: Blocks,
    k: int,
    points: np.ndarray,
    sites: np.ndarray,
    home: int,
    known: Known | None = None,
    rough: bool = False,
) -> tuple[Lists, np.ndarray]:
    found, lists = np.full((5, len(sites)), np.inf), Lists.empty(len(sites), k)
    queries = Queries(points, found[0], known=known, rough=rough)
    search_blocks(blocks, queries, functools.partial(_search, blocks, k, sites, found, lists), home)
    return lists, found


def _search(
    blocks: Blocks, k: int, sites: np.ndarray, found: np.ndarray, lists: Lists | None, block: int
) -> Search:
    visits = 0 if lists is None else blocks.size(block) + 2 * WIDTH * (k + 6)  # known lists may repeat a site
    return Nearest(
        radius=found[0],
        ranks=_ranks(blocks, k),
        ranked=found[2:],
        total=found[1],
        lists=lists,
        own_site=sites,
        first_site=int(blocks.offsets[block]),
        rows=blocks[block]["row"],
        space=blocks.space,
        **scratch(k, visits),
    )
