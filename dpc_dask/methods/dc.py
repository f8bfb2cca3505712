"""Rules that choose the cutoff distance dc."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dpc_dask.errors import InputError
from dpc_dask.methods import dc_search
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.sample import distance_at_share, largest_distance, mean_distance, sample_sites

EXACT_SITES = 20_000  # beyond, pair distances come from a sample of this size
DEFAULT_PERCENT, MOST_DEFAULT_NEIGHBOURS = 2.0, 1000


@dataclass(frozen=True)
class DcRule:
    choose: Callable[[Run, Blocks, float, Config], float]  # may give 0, if no distance is positive
    takes_up_to: float | None = math.inf  # the limit of its number; None if it takes none
    reads: Callable[[Config], list[Any]] = lambda config: []  # the other settings that it depends on


def _percent(run: Run, blocks: Blocks, percent: float, config: Config) -> float:
    return distance_at_share(run, sample_sites(run, blocks, EXACT_SITES), percent / 100)


def _neighbors(run: Run, blocks: Blocks, count: float, config: Config) -> float:
    return _percent(run, blocks, 100 * min(count / max(blocks.mass - 1, 1), 1.0), config)


def _diameter(run: Run, blocks: Blocks, ratio: float, config: Config) -> float:
    return ratio * largest_distance(run, sample_sites(run, blocks, EXACT_SITES))


def _mean(run: Run, blocks: Blocks, ratio: float, config: Config) -> float:
    return ratio * mean_distance(run, sample_sites(run, blocks, EXACT_SITES))


def _entropy(run: Run, blocks: Blocks, _: float, config: Config) -> float:
    return dc_search.most_uneven(run, blocks, dc_search.entropy)


def _gini(run: Run, blocks: Blocks, _: float, config: Config) -> float:
    return dc_search.most_uneven(run, blocks, dc_search.impurity)


def _whale(run: Run, blocks: Blocks, _: float, config: Config) -> float:
    check_truth(config, "truth" in blocks.chunk(0))
    return dc_search.most_accurate(run, blocks, *_whale_settings(config))


def _whale_settings(config: Config) -> list[Any]:
    return [config.density.kernel == "gaussian", config.centers.n_clusters]


def check_truth(config: Config, has_truth: bool) -> None:
    if config.density.dc == "whale" and not has_truth:
        raise InputError(
            "density.dc: whale tunes dc against reference labels, and the input has none. "
            "Name them in input.truth, or choose a rule that needs none, such as `entropy`."
        )


DC_RULES = {
    "percent": DcRule(_percent, takes_up_to=100),
    "neighbors": DcRule(_neighbors),
    "diameter": DcRule(_diameter),
    "mean": DcRule(_mean),
    "entropy": DcRule(_entropy, takes_up_to=None),
    "gini": DcRule(_gini, takes_up_to=None),
    "whale": DcRule(_whale, takes_up_to=None, reads=_whale_settings),
}


def choose_dc(run: Run, blocks: Blocks, config: Config) -> float:
    """The dc that the config gives or asks for. It is always positive."""
    setting = config.density.dc
    if isinstance(setting, float):
        return setting
    if setting is None:
        setting = {"percent": min(DEFAULT_PERCENT, 100 * MOST_DEFAULT_NEIGHBOURS / blocks.sites)}
    name, number = (setting, 0.0) if isinstance(setting, str) else next(iter(setting.items()))
    rule = DC_RULES[name]
    key = [blocks.stage, name, number, *rule.reads(config)]
    stage = run.stage("dc", key, lambda _: {"dc": rule.choose(run, blocks, number, config)})
    return min(float(stage.summary["dc"]), sys.float_info.max) or 1.0
