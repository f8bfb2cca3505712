"""The density kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from dpc_dask.errors import InputError
from dpc_dask.methods import graph_noise, prominence
from dpc_dask.methods.dc import choose_dc
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.delta import Parents, find_parents
from dpc_dask.stages.density import Density, cutoff_density, knn_density
from dpc_dask.stages.gaussian import gaussian_density
from dpc_dask.stages.graph import LIST_BYTES
from dpc_dask.stages.neighbours import find_neighbours
from dpc_dask.stages.shared_neighbours import relative_density, snn_density, weighted_parents


@dataclass(frozen=True)
class Kernel:
    takes: Literal["k", "dc"]
    measure: Callable[[Run, Blocks, Config], Density]
    noise: prominence.Noise  # puts the height of peaks in units of sampling noise
    find_parents: Callable[[Run, Density], Parents] = find_parents
    list_bytes: int = 0  # stored for each entry of the neighbour lists, if it always needs them
    reach: float = 1.0  # how far it looks, in units of dc
    pair_cost: tuple[float, float] | None = None  # if more than a search's; see `pipeline.workload`
    counts_self: bool = False  # whether k counts a site in its own list
    assign_rule: str = "parent"  # by default
    adaptive_assign_rule: str | None = None  # by default under `k: adaptive`, if it takes that
    paper_center_rule: str = "saddle"  # by default if both k and n_clusters are given, as a paper gives them


def default_k(sites: int) -> int:
    return max(min(sites - 1, round(max(1.5 * math.log2(sites), min(30, math.sqrt(sites) / 2)))), 1)


def chosen_k(blocks: Blocks, config: Config) -> int:
    """The number of other sites in a list."""
    k, own = config.density.k, KERNELS[str(config.density.kernel)].counts_self
    if not isinstance(k, int):
        return default_k(blocks.sites)
    if k - own >= blocks.sites:
        raise InputError(
            f"density.k is {k}, which needs at least {k - own + 1} distinct points; the input has "
            f"{blocks.sites}. Lower it, or leave it out."
        )
    return k - own


def _knn(run: Run, blocks: Blocks, config: Config) -> Density:
    return knn_density(run, blocks, find_neighbours(run, blocks, chosen_k(blocks, config)))


def _relative_knn(run: Run, blocks: Blocks, config: Config) -> Density:
    return relative_density(run, blocks, chosen_k(blocks, config))


def _snn(run: Run, blocks: Blocks, config: Config) -> Density:
    return snn_density(run, blocks, None if config.density.k == "adaptive" else chosen_k(blocks, config) + 1)


def _cutoff(run: Run, blocks: Blocks, config: Config) -> Density:
    return cutoff_density(run, blocks, choose_dc(run, blocks, config))


def _gaussian(run: Run, blocks: Blocks, config: Config) -> Density:
    return gaussian_density(run, blocks, choose_dc(run, blocks, config))


KERNELS = {
    "knn": Kernel("k", _knn, prominence.NEIGHBOUR_NOISE),
    "cutoff": Kernel("dc", _cutoff, prominence.COUNT_NOISE),
    "gaussian": Kernel("dc", _gaussian, prominence.COUNT_NOISE, reach=4.5, pair_cost=(3.0, 0.15)),
    "relative_knn": Kernel("k", _relative_knn, graph_noise.RELATIVE_NOISE, list_bytes=LIST_BYTES),
    "snn": Kernel(
        "k",
        _snn,
        graph_noise.SNN_NOISE,
        weighted_parents,
        LIST_BYTES,
        counts_self=True,
        assign_rule="snn",
        adaptive_assign_rule="representatives",
        paper_center_rule="gamma",
    ),
}
