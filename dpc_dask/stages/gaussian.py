"""Density under the Gaussian kernel: through a field where sites are crowded, and else pair by pair."""

import functools
import math
from collections.abc import Callable

import numpy as np

from dpc_dask.kernels.gaussian import GaussianSum
from dpc_dask.kernels.spaces import rdist_within
from dpc_dask.runtime.run import Folder, Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.density import Density, measure_density
from dpc_dask.stages.field import Field, build_field, crowded_sums
from dpc_dask.stages.search import Queries, search_blocks

_GAUSSIAN_TAIL = 2e-8  # the most that all the pairs left out may add up to
_LEAST_DC, _GREATEST_DC = 1e-154, 1e200  # beyond, squares overflow, and distances cannot tell the difference


def _shifts(blocks: Blocks) -> tuple[float, float]:
    coarse = 3 * 2.0 ** math.ceil(math.log2(blocks.mass))
    return coarse, coarse * 2.0 ** (blocks.sites.bit_length() - 52)


class PairSums:
    """The Gaussian sums of `count` queries, in two parts. Each search adds the sites of one tree."""

    def __init__(self, blocks: Blocks, dc: float, count: int) -> None:
        reach = dc * math.sqrt(math.log(max(blocks.mass, 1.0) / _GAUSSIAN_TAIL))
        self.radius = np.full(count, rdist_within(blocks.space, reach))
        self.coarse, self.fine = np.zeros(count), np.zeros(count)
        self._constants = blocks.space, max(dc, _LEAST_DC) ** -2, *_shifts(blocks)

    def search(self, mass: np.ndarray, node_mass: np.ndarray) -> GaussianSum:
        return GaussianSum(self.radius, self.coarse, self.fine, mass, node_mass, *self._constants)


def gaussian_density(run: Run, blocks: Blocks, dc: float) -> Density:
    def prepare(folder: Folder) -> Callable[[int], np.ndarray]:
        field = build_field(run, folder, blocks, min(max(dc, _LEAST_DC), _GREATEST_DC), _shifts(blocks))
        return functools.partial(_gaussian_rho, blocks, dc, field)

    return measure_density(run, blocks, ["gaussian"], prepare, dc=dc)


def _gaussian_rho(blocks: Blocks, dc: float, field: Field | None, block: int) -> np.ndarray:
    sums = PairSums(blocks, dc, blocks.size(block))

    def make_search(other: int) -> GaussianSum:
        if field is None:
            return sums.search(blocks.masses(other), blocks[other]["node_mass"])
        return sums.search(field.shares[other]["mass"], field.shares[other]["node_mass"])

    skipped = None if field is None else ~field.has_loose
    search_blocks(blocks, Queries(blocks[block]["points"], sums.radius), make_search, block, skipped)
    rho = (sums.coarse - np.minimum(blocks.masses(block), 1)) + sums.fine
    return np.maximum(rho if field is None else rho + crowded_sums(field, block), 0.0)
