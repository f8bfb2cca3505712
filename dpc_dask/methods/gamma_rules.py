"""Centre rules that read the number of clusters off the falling curve of gamma = rho * delta."""

import functools
import math

import numpy as np

from dpc_dask.runtime.run import Run, take
from dpc_dask.settings import Config
from dpc_dask.stages.candidates import best_sites, gamma_scores, largest_gammas
from dpc_dask.stages.centers import Proposal
from dpc_dask.stages.delta import Parents
from dpc_dask.store.records import Record

_LOG_UNIT = 2.0**-24  # logarithms are added as whole multiples of this, so that order cannot matter


def _curve_length(parents: Parents, config: Config) -> int:
    """One more than the largest count."""
    return (config.centers.max_clusters or min(max(math.isqrt(parents.blocks.sites) + 1, 20), 200)) + 1


def _best_count(table: Record, merit: np.ndarray) -> Proposal:
    """merit[i] is that of i + 2 clusters. If no count has any, there is one cluster."""
    return Proposal(take(table, slice(int(np.argmax(merit)) + 2 if (merit > 0).any() else 1)))


def _ratios(curve: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(curve[1:-1] > 0, curve[1:-1] / curve[2:], 0.0)


def jump(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    table = largest_gammas(run, parents, _curve_length(parents, config))
    return _best_count(table, _ratios(table["score"]))


def slope(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    table = largest_gammas(run, parents, _curve_length(parents, config))
    drops = -np.diff(table["score"][1:])
    return _best_count(table, np.arange(1, len(drops) + 1) * drops)


def kl(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    """D_i = sum over j of p_i log(p_i / p_j) is proportional to g_i (log g_i - the mean of log g)."""
    table = largest_gammas(run, parents, _curve_length(parents, config))
    sums, counts = zip(*run.map(functools.partial(_log_gammas, parents), parents.blocks.count), strict=True)
    gamma, mean_log = table["score"], _LOG_UNIT * sum(sums) / max(sum(counts), 1)
    divergence = gamma * (np.log(np.where(gamma > 0, gamma, 1.0)) - mean_log)
    merit = np.where(divergence[2:] > 0, _ratios(divergence), 0.0)
    return _best_count(table, merit if merit.any() else _ratios(gamma))


def _log_gammas(parents: Parents, block: int) -> tuple[int, int]:
    gamma = gamma_scores(parents, block)[1]["score"]
    logs = np.log(gamma[gamma > 0])
    return int(np.rint(logs / _LOG_UNIT).astype(np.int64).sum()), len(logs)


def weight(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    """The sites before the knee of the curve of weights that have no denser site within reach."""
    least_delta = min(run.map(functools.partial(_least_delta, parents), parents.blocks.count))
    least_rho = parents.density.stage.summary["rho_range"][:, 0].min()
    scorer = functools.partial(_weights, parents, least_rho, least_delta)
    table = best_sites(run, parents, scorer, _curve_length(parents, config))
    curve = table["score"]
    # The densest site's delta is borrowed, and its weight would hide the knee, so the chord starts after it.
    below_chord = np.linspace(curve[:2][-1], curve[-1], len(curve) - 1) - curve[1:]
    knee = int(np.argmax(below_chord)) + 1 if (below_chord > 0).any() else int(np.count_nonzero(curve[:-1]))
    return Proposal(take(table, np.flatnonzero(table["peak"][: max(knee, 1)])))


def _least_delta(parents: Parents, block: int) -> float:
    return parents.delta(block).min(initial=np.inf)


def _weights(parents: Parents, least_rho: float, least_delta: float, block: int) -> tuple[None, Record]:
    """Dividing rho and delta by their ranges as well would move neither the ranks nor the knee."""
    score = (parents.density.rho(block) - least_rho) * (parents.delta(block) - least_delta)
    return None, {"score": score, "peak": parents.stage[block]["peak"]}
