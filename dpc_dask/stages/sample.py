"""A fixed sample of the sites, and the distances between its pairs.

Sites are chosen by a hash of their coordinates, so neither blocks nor row order change the sample.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels import pairs as pair_kernels
from dpc_dask.kernels import tree as trees
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.rows import hashes
from dpc_dask.kernels.spaces import distances
from dpc_dask.kernels.walk import Search
from dpc_dask.runtime.run import Run, concatenate, stack, take
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.search import search_tree
from dpc_dask.store.records import Record

_BINS = 1 << 14
_STRIP_SITES = 2560  # the queries of one task
_STRIP_LOOKUPS = 1 << 21  # the precomputed distances that one task holds
_HOPS = 3


@dataclass(frozen=True)
class Sample:
    """Sites in the order of their hashes, so that any first part is a sample too."""

    blocks: Blocks
    site: np.ndarray
    points: np.ndarray
    mass: np.ndarray
    row: np.ndarray

    def first(self, count: int) -> "Sample":
        return Sample(
            self.blocks, self.site[:count], self.points[:count], self.mass[:count], self.row[:count]
        )

    @property
    def is_whole(self) -> bool:
        return len(self.site) == self.blocks.sites

    @property
    def pairs_of_copies(self) -> float:
        """The pairs at distance 0: those of two rows of one site."""
        return float((self.mass * np.maximum(self.mass - 1, 0)).sum() / 2)

    @property
    def pairs_of_sites(self) -> float:
        return float((self.mass[1:] * np.cumsum(self.mass[:-1])).sum())


@dataclass(frozen=True)
class Pairs:
    """A sample in a tree of its own, for searches of all its sites against each other, strip by strip."""

    blocks: Blocks
    tree: trees.Tree
    mass: np.ndarray
    row: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "Pairs":
        tree, order = trees.build(sample.points)
        return cls(sample.blocks, tree, sample.mass[order], sample.row[order])

    @property
    def strips(self) -> list[slice]:
        sites = self.tree.sites
        step = (
            _STRIP_SITES if self.blocks.geometry.matrix is None else _STRIP_LOOKUPS // sites // WIDTH * WIDTH
        )
        return [slice(first, min(first + step, sites)) for first in range(0, sites, step)]

    def queries(self, strip: slice) -> np.ndarray:
        return self.tree.points[strip.start // WIDTH : -(-strip.stop // WIDTH)]

    def search(self, strip: slice, search: Search) -> None:
        queries = self.queries(strip)
        search_tree(self.blocks, self.tree, queries, search, np.arange(len(queries)))


def sample_sites(run: Run, blocks: Blocks, count: int) -> Sample:
    """All the sites, if there are at most `count`."""
    merge = functools.partial(_lowest_hashes, count)
    found = run.reduce(functools.partial(_block_hashes, blocks, count), blocks.count, merge)
    return Sample(blocks, found["site"], blocks.gather_points(found["site"]), found["mass"], found["row"])


def _block_hashes(blocks: Blocks, count: int, block: int) -> Record:
    table = {
        "hash": hashes(np.ascontiguousarray(blocks.points(block))),
        "site": blocks.numbers(block),
        "row": blocks[block]["row"],
        "mass": blocks.masses(block),
    }
    return _lowest_hashes(count, [table])


def _lowest_hashes(count: int, tables: list[Record]) -> Record:
    table = tables[0] if len(tables) == 1 else concatenate(tables)
    if len(table["hash"]) > count:
        table = take(
            table, np.flatnonzero(table["hash"] <= np.partition(table["hash"], count - 1)[count - 1])
        )
    return take(table, np.lexsort([table["row"], table["hash"]])[:count])


def distance_at_share(run: Run, sample: Sample, share: float) -> float:
    """The sorted pair distance at a share of all pairs, or the first positive one if that is 0."""
    if not sample.is_whole:
        return pair_distance(run, sample, share * sample.pairs_of_sites)
    rank = share * (sample.pairs_of_sites + sample.pairs_of_copies)
    rounded = math.floor(rank + 0.5) if (sample.mass % 1 == 0).all() else rank
    return pair_distance(run, sample, rounded - sample.pairs_of_copies)


def pair_distance(run: Run, sample: Sample, rank: float) -> float:
    """The least positive distance within which lie pairs of distinct sites that weigh `rank` in all.

    Histograms close in on it, so the pairs are never listed. Gives the greatest distance if there are
    too few pairs, and 0 if there is no positive distance.
    """
    return float(distances(sample.blocks.space, np.array([_pair_rdist(run, sample, rank)]))[0])


def _pair_rdist(run: Run, sample: Sample, rank: float) -> float:
    histogram = functools.partial(_histogram, run, Pairs.of(sample))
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


def _histogram(run: Run, pairs: Pairs, low: float, high: float) -> np.ndarray:
    position = np.arange(pairs.tree.sites, dtype=np.float64)
    task = functools.partial(
        _count_strip, pairs, trees.node_ranges(pairs.tree, position), float(low), float(high)
    )
    return run.reduce(task, pairs.strips, _merge_bins)


def _merge_bins(parts: list[np.ndarray]) -> np.ndarray:
    bins = np.stack(parts)
    return np.column_stack([bins[..., 0].sum(axis=0), bins[..., 1].min(axis=0), bins[..., 2].max(axis=0)])


def _count_strip(
    pairs: Pairs, node_position: np.ndarray, low: float, high: float, strip: slice
) -> np.ndarray:
    bins = np.tile([0.0, np.inf, -1.0], (min(_BINS, 16 * pairs.tree.sites), 1))
    position = np.arange(strip.start, strip.stop, dtype=np.float64)
    pairs.search(strip, pair_kernels.PairHistogram(bins, low, high, pairs.mass, position, node_position))
    return bins


def mean_distance(run: Run, sample: Sample) -> float:
    """Over all pairs of rows, or in a true sample over its pairs of distinct sites. 0 if there is no pair."""
    pairs = Pairs.of(sample)
    totals = run.reduce(functools.partial(_strip_totals, pairs), pairs.strips, concatenate)
    count = sample.pairs_of_sites + (sample.pairs_of_copies if sample.is_whole else 0.0)
    return float((totals["total"] * pairs.mass).sum() / (2 * count)) if count else 0.0


def largest_distance(run: Run, sample: Sample) -> float:
    """Exact if the sample is whole. Else a real distance that is at least half of the largest.

    A sample misses outliers, so probes then hop to their farthest among all the sites, a few times over.
    """
    blocks, pairs = sample.blocks, Pairs.of(sample)
    found = run.reduce(functools.partial(_strip_totals, pairs), pairs.strips, concatenate)
    if not sample.is_whole:
        end = trees.unpack(pairs.tree.points, found["rdist"].argmax(keepdims=True))
        probes = np.concatenate([end, sample.points[: WIDTH - 1]])
        for _ in range(_HOPS):
            occupied = np.flatnonzero(np.diff(blocks.offsets)).tolist()
            found = run.reduce(functools.partial(_farthest_in_block, blocks, probes), occupied, _farthest)
            probes = found["points"]
    return float(distances(blocks.space, found["rdist"]).max())


def _totals(blocks: Blocks, tree: trees.Tree, sites: Record, queries: np.ndarray, count: int) -> Record:
    total, rdist, row = np.empty((3, count))
    radius = np.full(count, np.inf)
    search = pair_kernels.DistanceTotals(radius, total, rdist, row, sites["mass"], sites["row"], blocks.space)
    search_tree(blocks, tree, queries, search, np.arange(len(queries)))
    return {"total": total, "rdist": rdist, "row": row}


def _strip_totals(pairs: Pairs, strip: slice) -> Record:
    sites = {"mass": pairs.mass, "row": pairs.row}
    return _totals(pairs.blocks, pairs.tree, sites, pairs.queries(strip), strip.stop - strip.start)


def _farthest_in_block(blocks: Blocks, probes: np.ndarray, block: int) -> Record:
    record = blocks[block]
    sites = {"mass": blocks.masses(block), "row": record["row"]}
    found = _totals(blocks, blocks.tree(block), sites, trees.pack(probes), len(probes))
    places = np.array([np.argmax(record["row"] == int(row)) for row in found["row"]])
    return {"rdist": found["rdist"], "row": found["row"], "points": trees.unpack(record["points"], places)}


def _farthest(parts: list[Record]) -> Record:
    found = stack(parts)
    best = np.lexsort([found["row"], -found["rdist"]], axis=0)[0]
    return {name: values[best, np.arange(len(best))] for name, values in found.items()}
