"""The sites, cut into blocks, and access to what later stages store about them.

Sites are numbered over all blocks, in each block's leaf order. A block's record holds its tree, and
each site's `row` (the earliest input row at its position) and, unless all are 1, its `mass`.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dpc_dask.kernels import spaces
from dpc_dask.kernels.grouping import group
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.tree import Tree, leaf_sites_for, over_boxes, unpack
from dpc_dask.runtime.run import Folder, Run, Stage, add_tasks, put_block, stack, summary_of
from dpc_dask.stages.geometry import Geometry
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class Blocks:
    stage: Stage
    geometry: Geometry

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """The first site of each block, and the number of sites."""
        return np.concatenate([[0], np.cumsum(self.stage.summary["sites"])])

    @functools.cached_property
    def index(self) -> Tree:
        """The tree over the blocks' boxes."""
        return over_boxes(self.stage.summary["box"])

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    @property
    def sites(self) -> int:
        return int(self.offsets[-1])

    @property
    def columns(self) -> int:
        return self.stage.summary["box"].shape[2]

    @property
    def most_dimensions(self) -> int:
        """The most that the sites can span. Precomputed distances do not tell."""
        return 64 if self.geometry.metric.space is spaces.Tile else self.columns

    @property
    def rows(self) -> int:
        """Of the input, the invalid ones included."""
        return int(self.stage.summary["rows"])

    @property
    def chunk_rows(self) -> int:
        return int(self.stage.summary["chunk_rows"])

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    @property
    def mass(self) -> float:
        return float(self.stage.summary["mass"].sum())

    @functools.cached_property
    def unit_masses(self) -> bool:
        return self.stage.summary["lightest"].min() == 1 and not self.heavier_share

    @property
    def heavier_share(self) -> float:
        """The share of the sites that have more than the least mass."""
        lightest = self.stage.summary["lightest"]
        return 1 - int(self.stage.summary["light_sites"][lightest == lightest.min()].sum()) / self.sites

    @functools.cached_property
    def space(self) -> spaces.Space:
        return self.geometry.space(self.columns)

    def __getitem__(self, block: int) -> Record:
        return self.stage[block]

    def chunk(self, index: int) -> Record:
        """Of `chunk_rows` input rows: their `id` and `truth`, and which are copies or invalid."""
        return self.stage[f"chunk-{index}"]

    def size(self, block: int) -> int:
        return int(self.offsets[block + 1] - self.offsets[block])

    def numbers(self, block: int) -> np.ndarray:
        return np.arange(self.offsets[block], self.offsets[block + 1])

    def tree(self, block: int) -> Tree:
        record = self[block]
        arrays = record["points"], record["boxes"], record["splits"]
        return Tree(*arrays, self.size(block), leaf_sites_for(self.columns))

    def points(self, block: int) -> np.ndarray:
        """(sites, columns)"""
        return self[block]["points"].transpose(0, 2, 1).reshape(-1, self.columns)[: self.size(block)]

    def block_of(self, sites: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, sites, side="right") - 1

    def by_block(self, sites: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each block that has some of `sites`: its number, their places in `sites`, and in the block."""
        order, bounds = group(self.block_of(sites), self.count)
        for block in np.flatnonzero(np.diff(bounds)):
            places = order[bounds[block] : bounds[block + 1]]
            yield int(block), places, sites[places] - self.offsets[block]

    def gather(self, values: Callable[[int], np.ndarray], sites: np.ndarray) -> np.ndarray:
        """The values of any sites, given a block's values by its number. One block is open at a time."""
        gathered = None
        for block, places, local in self.by_block(sites):
            found = values(block).take(local, axis=0)
            if gathered is None:
                gathered = np.empty((len(sites), *found.shape[1:]), found.dtype)
            gathered[places] = found
        return values(0)[:0].copy() if gathered is None else gathered

    def gather_points(self, sites: np.ndarray) -> np.ndarray:
        points = np.empty((len(sites), self.columns))
        for block, places, local in self.by_block(sites):
            points[places] = unpack(self[block]["points"], local)
        return points

    def masses(self, block: int) -> np.ndarray:
        record = self[block]
        return record["mass"] if "mass" in record else ones(self.size(block))

    def packets(self, block: int) -> np.ndarray:
        return np.arange(-(-self.size(block) // WIDTH))

    def array(self, values: Callable[[int], np.ndarray], name: str, dtype: Any = np.float64) -> Any:
        """A lazy Dask array with a value for each site, and one chunk for each block."""
        from dask.array import Array

        graph: dict[Any, Any] = {}
        keys = add_tasks(graph, name, values, self.count)
        return Array(graph, keys[0][0], (tuple(np.diff(self.offsets).tolist()),), meta=np.empty(0, dtype))

    def store_array(
        self, run: Run, folder: Folder, array: Any, record_of: Callable[[int, np.ndarray], Record]
    ) -> Record:
        """Compute the chunks of a per-site Dask array that `folder` lacks, and store their records.

        Gives the records' stacked summaries.
        """
        graph = dict(array.__dask_graph__())
        chunks = [
            (block, None if block in folder else TaskRef((array.name, block))) for block in range(self.count)
        ]
        task = functools.partial(store_chunk, folder, record_of)
        return stack(run.compute(graph, add_tasks(graph, "store", task, chunks, spread=True)))


def ones(count: int) -> np.ndarray:
    """Shared, so like a record's arrays they must not be changed."""
    return _ones(count.bit_length())[:count]


@functools.lru_cache(2)
def _ones(power: int) -> np.ndarray:
    return np.ones(1 << power)


def store_chunk(
    folder: Folder, record_of: Callable[..., Record], block: int, chunk: Any, *more: Any
) -> Record:
    if chunk is None:
        return summary_of(folder[block])
    return put_block(folder, block, record_of(block, chunk, *more))
