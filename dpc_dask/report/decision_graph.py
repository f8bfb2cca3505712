"""The decision graph: every site counted on a grid, and the likely centres listed one by one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.pipeline.model import Model
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.stages.candidates import best_sites
from dpc_dask.stages.delta import Parents
from dpc_dask.store.records import Record

_EXTRA_GAMMAS = 1500  # listed beyond one for each centre
_DELTAS = 1000
_RHO_BINS, _DELTA_BINS = 180, 120
_CACHED_SITES = 1 << 16  # binned at a time, so that the temporaries stay in the cache
_SKEWED = 12  # an axis is logarithmic if its end is this many times the median


@dataclass(frozen=True)
class Bins:
    low: float
    high: float
    count: int
    log: bool

    @property
    def edges(self) -> np.ndarray:
        return (np.geomspace if self.log else np.linspace)(self.low, self.high, self.count + 1)

    def of(self, values: np.ndarray) -> np.ndarray:
        """Values beyond either end count in the bin at that end."""
        position = np.clip(values, self.low, self.high)
        low, high = np.log([self.low, self.high]) if self.log else (self.low, self.high)
        if self.log:
            np.log(position, out=position)
        position -= low
        position *= self.count / (high - low)
        return np.minimum(position.astype(np.int32), self.count - 1)


@dataclass(frozen=True)
class DecisionGraph:
    rho_bins: Bins
    delta_bins: Bins
    counts: np.ndarray  # (delta bins, rho bins)
    listed: Record  # `site`, `row`, `rho` and `delta`, by falling gamma
    ranked: int  # so many of the first are the largest gammas of all
    # No site that is not listed has a greater gamma, or a greater delta. None if all are listed.
    unlisted: tuple[float, float] | None


def survey_graph(run: Run, model: Model, sample: Record, centers: Record) -> DecisionGraph:
    """`centers` are listed whatever their gamma."""
    parents, blocks = model.parents, model.blocks
    gammas = _largest(run, parents, sample, _EXTRA_GAMMAS + len(centers["site"]), np.multiply)
    deltas = _largest(run, parents, sample, _DELTAS, _delta_alone)
    listed = concatenate(
        [
            {name: table[name] for name in ("site", "row", "rho", "delta")}
            for table in (gammas, deltas, centers)
        ]
    )
    listed = take(listed, np.sort(np.unique(listed["site"], return_index=True)[1]))
    unlisted = float(gammas["score"][-1]), float(deltas["score"][-1])

    least_rho = float(model.density.stage.summary["rho_range"][:, 0].min())
    rho_bins = _bins(sample["rho"], listed["rho"], _RHO_BINS, may_be_log=least_rho > 0)
    delta_bins = _bins(sample["delta"], listed["delta"], _DELTA_BINS, may_be_log=True)
    counts = run.reduce(functools.partial(_count, parents, rho_bins, delta_bins), blocks.count, sum)
    is_complete = len(listed["site"]) == blocks.sites
    return DecisionGraph(
        rho_bins, delta_bins, counts, listed, len(gammas["site"]), None if is_complete else unlisted
    )


def _largest(
    run: Run, parents: Parents, sample: Record, count: int, score: Callable[..., np.ndarray]
) -> Record:
    """By score(rho, delta). No site below the sample's count-th can be among them, so few are ranked."""
    sampled = np.sort(score(sample["rho"], sample["delta"]))
    least = sampled[-count] if len(sampled) >= count else -np.inf
    return best_sites(run, parents, functools.partial(_at_least, parents, score, least), count)


def _at_least(
    parents: Parents, score: Callable[..., np.ndarray], least: float, block: int
) -> tuple[np.ndarray, Record]:
    scores = score(parents.density.rho(block), parents.delta(block))
    places = np.flatnonzero(scores >= least)
    return places, {"score": scores[places]}


def _delta_alone(rho: np.ndarray, delta: np.ndarray) -> np.ndarray:
    return delta


def _bins(sampled: np.ndarray, listed: np.ndarray, count: int, may_be_log: bool) -> Bins:
    high = float(listed[np.isfinite(listed)].max(initial=0.0)) or 1.0
    sampled = sampled[(sampled > 0) & (sampled <= high)]
    if not (may_be_log and len(sampled) and high > _SKEWED * np.median(sampled)):
        return Bins(0.0, high, count, log=False)
    low = min(float(np.quantile(sampled, 0.002)), float(listed[listed > 0].min(initial=high)))
    return Bins(low, high, count, log=True)


def _count(parents: Parents, rho_bins: Bins, delta_bins: Bins, block: int) -> np.ndarray:
    rho, delta = parents.density.rho(block), parents.delta(block)
    counts = np.zeros(delta_bins.count * rho_bins.count, np.int64)
    for start in range(0, len(rho), _CACHED_SITES):
        part = slice(start, start + _CACHED_SITES)
        cells = delta_bins.of(delta[part]) * rho_bins.count + rho_bins.of(rho[part])
        counts += np.bincount(cells, minlength=len(counts))
    return counts.reshape(-1, rho_bins.count)
