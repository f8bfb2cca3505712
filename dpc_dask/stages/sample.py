"""A fixed sample of the sites, and the distances between its pairs.

Sites are chosen by a hash of their coordinates, so neither blocks nor row order change the sample.
"""

import functools
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels import pairs as pair_kernels
from dpc_dask.kernels import tree as trees
from dpc_dask.kernels.rows import hashes
from dpc_dask.kernels.spaces import distances
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.search import search_tree
from dpc_dask.store.records import Record

_BINS = 1 << 14
_SHARES = 4  # tasks that count the pairs of a large sample


@dataclass(frozen=True)
class Sample:
    """Sites in the order of their hashes, so that any first part is a sample too."""

    blocks: Blocks
    site: np.ndarray
    points: np.ndarray
    mass: np.ndarray

    def first(self, count: int) -> "Sample":
        return Sample(self.blocks, self.site[:count], self.points[:count], self.mass[:count])

    @property
    def pairs_of_copies(self) -> float:
        """The pairs at distance 0: those of two rows of one site."""
        return float((self.mass * np.maximum(self.mass - 1, 0)).sum() / 2)

    @property
    def pairs_of_sites(self) -> float:
        return float((self.mass[1:] * np.cumsum(self.mass[:-1])).sum())


def sample_sites(run: Run, blocks: Blocks, count: int) -> Sample:
    """All the sites, if there are at most `count`."""
    merge = functools.partial(_lowest_hashes, count)
    site = run.reduce(functools.partial(_block_hashes, blocks, count), blocks.count, merge)["site"]
    return Sample(blocks, site, blocks.gather_points(site), blocks.gather_field(blocks.stage, "mass", site))


def _block_hashes(blocks: Blocks, count: int, block: int) -> Record:
    hashed = hashes(np.ascontiguousarray(blocks.points(block)))
    return _lowest_hashes(
        count, [{"hash": hashed, "site": blocks.numbers(block), "row": blocks[block]["row"]}]
    )


def _lowest_hashes(count: int, tables: list[Record]) -> Record:
    table = concatenate(tables)
    if len(table["hash"]) > count:
        table = take(
            table, np.flatnonzero(table["hash"] <= np.partition(table["hash"], count - 1)[count - 1])
        )
    return take(table, np.lexsort([table["row"], table["hash"]])[:count])


def pair_distance(run: Run, sample: Sample, rank: float) -> float:
    """The least positive distance within which lie pairs of distinct sites that weigh `rank` in all.

    Histograms close in on it, so the pairs are never listed. Gives the greatest distance if there are
    too few pairs, and 0 if there is no positive distance.
    """
    return float(distances(sample.blocks.space, np.array([_pair_rdist(run, sample, rank)]))[0])


def _pair_rdist(run: Run, sample: Sample, rank: float) -> float:
    tree, order = trees.build(sample.points)
    histogram = functools.partial(_histogram, run, sample.blocks, tree, sample.mass[order])
    low, high = 0.0, np.finfo(np.float64).max
    if len(sample.site) > 2000:  # a small part says how far the search has to look
        part = sample.first(len(sample.site) // 8)
        guess = _pair_rdist(
            run, part, 1.3 * rank * part.pairs_of_sites / sample.pairs_of_sites + 30 * part.mass.mean() ** 2
        )
        bins = histogram(low, guess)
    if len(sample.site) <= 2000 or bins[:, pair_kernels.WEIGHT].sum() < rank or not guess:
        bins = histogram(low, high)
    while True:
        bins = bins[bins[:, pair_kernels.GREATEST] >= 0]
        if not len(bins) or not bins[-1, pair_kernels.GREATEST]:
            return 0.0
        below = np.cumsum(bins[:, pair_kernels.WEIGHT])
        enough = (below >= rank) & (bins[:, pair_kernels.GREATEST] > 0)
        at = int(np.argmax(enough)) if enough.any() else len(bins) - 1
        weight, low, high = bins[at]
        if low == high:
            return float(low)
        rank -= below[at] - weight
        bins = histogram(low, high)


def _histogram(
    run: Run, blocks: Blocks, tree: trees.Tree, mass: np.ndarray, low: float, high: float
) -> np.ndarray:
    shares = _SHARES if tree.sites > 2000 else 1
    parts = np.stack(
        run.map(functools.partial(_count_share, blocks, tree, mass, float(low), float(high), shares), shares)
    )
    return np.column_stack([parts[..., 0].sum(axis=0), parts[..., 1].min(axis=0), parts[..., 2].max(axis=0)])


def _count_share(
    blocks: Blocks, tree: trees.Tree, mass: np.ndarray, low: float, high: float, shares: int, share: int
) -> np.ndarray:
    bins = np.tile([0.0, np.inf, -1.0], (min(_BINS, 16 * tree.sites), 1))
    position = np.arange(tree.sites, dtype=np.float64)
    search = pair_kernels.PairHistogram(bins, low, high, mass, position, trees.node_ranges(tree, position))
    search_tree(blocks, tree, tree.points, search, np.arange(share, len(tree.points), shares))
    return bins
