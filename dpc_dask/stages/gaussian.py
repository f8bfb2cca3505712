"""Density under the Gaussian kernel."""

import functools
import math

import numpy as np

from dpc_dask.kernels.gaussian import GaussianSum
from dpc_dask.kernels.spaces import rdist_within
from dpc_dask.runtime.run import Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.density import Density, measure_density
from dpc_dask.stages.search import Queries, search_blocks

_GAUSSIAN_TAIL = 2e-8  # the most that all the terms left out may add up to


def gaussian_density(run: Run, blocks: Blocks, dc: float) -> Density:
    return measure_density(
        run, blocks, ["gaussian"], lambda _: functools.partial(_gaussian_rho, blocks, dc), dc=dc
    )


def _gaussian_rho(blocks: Blocks, dc: float, block: int) -> np.ndarray:
    count, total_mass = blocks.size(block), max(blocks.mass, 1.0)
    radius = np.full(count, rdist_within(blocks.space, dc * math.sqrt(math.log(total_mass / _GAUSSIAN_TAIL))))
    coarse_shift = 3 * 2.0 ** math.ceil(math.log2(blocks.mass))
    fine_shift = coarse_shift * 2.0 ** (blocks.sites.bit_length() - 52)
    coarse, fine = np.zeros(count), np.zeros(count)

    def make_search(other: int) -> GaussianSum:
        mass = blocks[other]["mass"]
        return GaussianSum(radius, coarse, fine, mass, blocks.space, dc**-2, coarse_shift, fine_shift)

    search_blocks(blocks, Queries(blocks[block]["points"], radius), make_search, block)
    return np.maximum((coarse - np.minimum(blocks[block]["mass"], 1)) + fine, 0.0)
