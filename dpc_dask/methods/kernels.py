"""The density kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from dpc_dask.errors import InputError
from dpc_dask.methods import prominence
from dpc_dask.methods.dc import choose_dc
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.delta import Parents, find_parents
from dpc_dask.stages.density import Density, cutoff_density, knn_density
from dpc_dask.stages.gaussian import gaussian_density
from dpc_dask.stages.neighbours import find_neighbours


@dataclass(frozen=True)
class Kernel:
    takes: Literal["k", "dc"]
    measure: Callable[[Run, Blocks, Config], Density]
    noise: prominence.Noise  # puts the height of peaks in units of sampling noise
    find_parents: Callable[[Run, Density], Parents] = find_parents
    list_bytes: int = 0  # that a task holds for each entry of the neighbour lists, if it always keeps them


def default_k(sites: int) -> int:
    return max(min(sites - 1, round(max(1.5 * math.log2(sites), min(30, math.sqrt(sites) / 2)))), 1)


def chosen_k(blocks: Blocks, config: Config) -> int:
    k = config.density.k
    if not isinstance(k, int):
        return default_k(blocks.sites)
    if k >= blocks.sites:
        raise InputError(
            f"density.k is {k}, which needs at least {k + 1} distinct points; the input has {blocks.sites}. "
            "Lower it, or leave it out."
        )
    return k


def _knn(run: Run, blocks: Blocks, config: Config) -> Density:
    return knn_density(run, blocks, find_neighbours(run, blocks, chosen_k(blocks, config)))


def _cutoff(run: Run, blocks: Blocks, config: Config) -> Density:
    return cutoff_density(run, blocks, choose_dc(run, blocks, config))


def _gaussian(run: Run, blocks: Blocks, config: Config) -> Density:
    return gaussian_density(run, blocks, choose_dc(run, blocks, config))


KERNELS = {
    "knn": Kernel("k", _knn, prominence.NEIGHBOUR_NOISE),
    "cutoff": Kernel("dc", _cutoff, prominence.COUNT_NOISE),
    "gaussian": Kernel("dc", _gaussian, prominence.COUNT_NOISE),
}
