"""The density of each site, as a Dask array with one chunk for each block.

A block's record holds `rho`, and `node_rho`, its range under each node of the tree.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.kernels.density import MassWithin
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.spaces import rdist_within
from dpc_dask.kernels.tree import aligned, node_ranges, node_sums, pack, site_sums, unpack
from dpc_dask.runtime.run import Run, Stage
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.neighbours import Neighbours
from dpc_dask.stages.search import Queries, search_blocks
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class Density:
    """With it comes each site's reach, within which sites touch: dc, or else its k neighbours."""

    stage: Stage
    blocks: Blocks
    dc: float | None = None
    neighbours: Neighbours | None = None

    @property
    def block_rho(self) -> np.ndarray:
        """The greatest in each block."""
        return self.stage.summary["rho_range"][:, 1]

    def rho(self, block: int) -> np.ndarray:
        return self.stage[block]["rho"]

    def reach(self, block: int, of_peaks: bool = False) -> np.ndarray:
        """As an rdist. Peaks and saddles look at fewer of the neighbours."""
        if self.neighbours is not None:
            return self.neighbours.stage[block]["peak_reach" if of_peaks else "reach"]
        return np.full(self.blocks.size(block), self.stage.summary["dc_rdist"])

    def queries(self, block: int, denser_only: bool = False, of_peaks: bool = False) -> Queries:
        """A block's sites, looking as far as their reach."""
        known = self.neighbours.known(block) if self.neighbours else None
        rho = self.rho(block) if denser_only else np.empty(0)
        return Queries(self.blocks[block]["points"], self.reach(block, of_peaks), rho, known)


def measure_density(
    run: Run,
    blocks: Blocks,
    depends_on: Sequence[Any],
    prepare: Callable[[Any], Callable[[int], np.ndarray]],
    dc: float | None = None,
    neighbours: Neighbours | None = None,
) -> Density:
    """prepare(folder) does any work that all blocks share, and gives the function from a block to its rho."""

    def compute(folder: Any) -> Record:
        rho = blocks.array(prepare(folder), "rho")
        summary = blocks.store_array(run, folder, rho, functools.partial(_record, blocks))
        return {**summary, "dc_rdist": rdist_within(blocks.space, dc) if dc else 0.0}

    key = [blocks.stage, *depends_on, dc, neighbours and neighbours.stage]
    return Density(run.stage("density", key, compute), blocks, dc, neighbours)


def _record(blocks: Blocks, block: int, rho: np.ndarray) -> Record:
    node_rho = node_ranges(blocks.tree(block), rho)
    return {"rho": rho, "node_rho": node_rho, "@rho_range": node_rho[1]}


def cutoff_density(run: Run, blocks: Blocks, dc: float) -> Density:
    def prepare(folder: Any) -> Callable[[int], np.ndarray]:
        return functools.partial(_cutoff_rho, blocks, rdist_within(blocks.space, math.nextafter(dc, 0)))

    return measure_density(run, blocks, ["cutoff"], prepare, dc=dc)


def _cutoff_rho(blocks: Blocks, radius: float, block: int) -> np.ndarray:
    queries = Queries(blocks[block]["points"], np.full(blocks.size(block), radius))
    return mass_within(blocks, queries, block, mutual=True) - np.minimum(blocks.masses(block), 1)


def mass_within(
    blocks: Blocks,
    queries: Queries,
    home: int,
    values: Callable[[int], np.ndarray] | None = None,
    mutual: bool = False,
) -> np.ndarray:
    """The sum of the sites' masses, or other `values` with exact sums, within each query's radius.

    `mutual` says that the queries are the sites of `home`, and that they share one radius.
    """
    total, tree = aligned((len(queries.points) * WIDTH,)), blocks.tree(home)
    total[:] = 0.0
    node_total = np.zeros(len(tree.boxes) if mutual else 0)

    def make_search(block: int) -> MassWithin:
        mass = blocks.masses(block) if values is None else values(block)
        node_mass = blocks[block]["node_mass"] if values is None else node_sums(blocks.tree(block), mass)
        return MassWithin(
            queries.radius,
            total,
            mass,
            node_mass,
            node_total if block == home else node_total[:0],
            tree.leaf_sites,
        )

    search_blocks(blocks, queries, make_search, home)
    total = total[: len(queries.radius)]
    return total + site_sums(tree, node_total) if mutual else total


def knn_density(run: Run, blocks: Blocks, neighbours: Neighbours) -> Density:
    rho = functools.partial(knn_rho, blocks, neighbours)
    return measure_density(run, blocks, ["knn"], lambda _: rho, neighbours=neighbours)


def knn_rho(blocks: Blocks, neighbours: Neighbours, block: int) -> np.ndarray:
    """(mean mass within reach)^(1 / dimension) / mean distance to the k nearest."""
    record, points = neighbours.stage[block], blocks[block]["points"]
    rho = 1 / np.maximum(record["mean_distance"], 1e-150)  # distinct sites can be at distance 0
    if blocks.unit_masses or blocks.sites == 1:
        return rho
    mass = mass_within(blocks, Queries(points, record["reach"], known=neighbours.known(block)), block)
    sites = np.full(len(rho), neighbours.k + 1.0)
    tied = np.flatnonzero(record["tied"])
    if len(tied):
        queries = Queries(pack(unpack(points, tied)), record["reach"][tied])
        sites[tied] = mass_within(blocks, queries, block, lambda other: np.ones(blocks.size(other)))
    return rho * (mass / sites) ** (1 / neighbours.dimension(blocks.most_dimensions))
