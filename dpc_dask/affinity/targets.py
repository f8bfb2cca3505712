"""Distances from many points to a few, such as the candidates or the exemplars, under any metric."""

from collections.abc import Iterator

import numpy as np

from dpc_dask.kernels import spaces
from dpc_dask.kernels import tree as trees
from dpc_dask.kernels.denser import RDIST, ROW, NearestDenser, no_candidates
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.members import all_squares
from dpc_dask.kernels.nearest import Lists, Nearest, scratch
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.search import search_tree

SLAB_VALUES = 1 << 20  # distances that are held at a time
_SLAB_QUERIES = 1 << 15


def has_means(blocks: Blocks) -> bool:
    return blocks.geometry.metric.has_means and blocks.geometry.period is None


def is_precomputed(blocks: Blocks) -> bool:
    return blocks.geometry.metric.space is spaces.Tile


def squares_between(blocks: Blocks, packed: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(packets, points, WIDTH): the squared distances from packed queries to all the points."""
    sites = trees.Tree(trees.pack(points), np.empty(0), np.empty(0), len(points), WIDTH)
    return all_squares(blocks.geometry.space_between(packed, sites), packed, sites.points, len(points))


class Targets:
    """Points to search among. Of equally near ones, the first is the nearest."""

    def __init__(self, blocks: Blocks, points: np.ndarray) -> None:
        self.blocks, self.points = blocks, points
        self.tree, self.order = trees.build(np.ascontiguousarray(points))

    def nearest(self, packed: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of `count` packed points, the index of its nearest target and the squared distance."""
        index, rdist = np.empty(count, np.int32), np.empty(count)
        equal_rho = np.zeros(self.tree.sites), self.order, np.zeros((len(self.tree.boxes), 2))
        for part, queries in self._slabs(packed, count):
            size = part.stop - part.start
            found = no_candidates(np.full(size, np.inf))
            lowest = np.full(size, -0.5), np.zeros(size, np.int64)
            self._search(queries, NearestDenser(found[RDIST], found, *lowest, 0, *equal_rho))
            index[part], rdist[part] = found[ROW], found[RDIST]
        return index, self._squared(rdist)

    def several_nearest(self, packed: np.ndarray, count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The same as (count, k) arrays, for the k nearest of at least two targets."""
        index, rdist = np.empty((count, k), np.int32), np.empty((count, k))
        for part, queries in self._slabs(packed, count):
            lists = Lists.empty(part.stop - part.start, max(k - 1, 1))
            self._search(queries, self._listing(queries, lists))
            index[part], rdist[part] = lists.row[:, :k], lists.rdist[:, :k]
        return index, self._squared(rdist)

    def _listing(self, queries: np.ndarray, lists: Lists) -> Nearest:
        (count, length), tree = lists.rdist.shape, self.tree
        return Nearest(
            radius=np.full(count, np.inf),
            ranks=np.empty(0, np.int64),
            ranked=np.empty((0, count)),
            total=np.empty(count),
            lists=lists,
            own_site=np.full(count, -1),
            first_site=0,
            rows=self.order,
            space=self.blocks.space,
            **scratch(length - 1, tree.sites),
        )

    def _slabs(self, packed: np.ndarray, count: int) -> Iterator[tuple[slice, np.ndarray]]:
        queries = SLAB_VALUES // self.tree.sites if is_precomputed(self.blocks) else _SLAB_QUERIES
        step = max(queries // WIDTH, 1)
        for first in range(0, len(packed), step):
            yield slice(first * WIDTH, min((first + step) * WIDTH, count)), packed[first : first + step]

    def _search(self, queries: np.ndarray, search: NearestDenser | Nearest) -> None:
        search_tree(self.blocks, self.tree, queries, search, np.arange(len(queries)))

    def _squared(self, rdist: np.ndarray) -> np.ndarray:
        space = self.blocks.space
        return rdist if isinstance(space, spaces.Euclidean) else spaces.distances(space, rdist) ** 2
