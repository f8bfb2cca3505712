"""Rules that choose the cutoff distance dc."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.sample import pair_distance, sample_sites

EXACT_SITES = 20_000  # beyond, pair distances come from a sample of this size
DEFAULT_PERCENT, MOST_DEFAULT_NEIGHBOURS = 2.0, 1000


@dataclass(frozen=True)
class DcRule:
    choose: Callable[[Run, Blocks, float, Config], float]  # may give 0, if no distance is positive
    takes_up_to: float | None = math.inf  # the limit of its number; None if it takes none


def _at_share(run: Run, blocks: Blocks, share: float) -> float:
    """The sorted pair distance at a share of all pairs, or the first positive one if that is 0."""
    sample = sample_sites(run, blocks, EXACT_SITES)
    if len(sample.site) == blocks.sites:
        rank = share * (sample.pairs_of_sites + sample.pairs_of_copies)
        whole = (sample.mass % 1 == 0).all()
        return pair_distance(
            run, sample, (math.floor(rank + 0.5) if whole else rank) - sample.pairs_of_copies
        )
    return pair_distance(run, sample, share * sample.pairs_of_sites)


def _percent(run: Run, blocks: Blocks, percent: float, config: Config) -> float:
    return _at_share(run, blocks, percent / 100)


def _neighbors(run: Run, blocks: Blocks, count: float, config: Config) -> float:
    return _at_share(run, blocks, min(count / max(blocks.mass - 1, 1), 1.0))


DC_RULES = {
    "percent": DcRule(_percent, takes_up_to=100),
    "neighbors": DcRule(_neighbors),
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
    stage = run.stage(
        "dc", [blocks.stage, name, number], lambda _: {"dc": rule.choose(run, blocks, number, config)}
    )
    return float(stage.summary["dc"]) or 1.0
