"""How far a peak rises above its saddle, in units of sampling noise, and how far is enough."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.tree import pack, unpack
from dpc_dask.runtime.run import Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.density import Density
from dpc_dask.stages.neighbours import nearest_lists
from dpc_dask.store.records import Record

_TIE = 0.01  # a smaller prominence is a tie, as on a lattice, and says nothing about the noise
_NOISE_SCALE = 0.3  # the mean prominence of the peaks of a uniform random sample
_COUNT_NOISE_SCALE = 0.35
_PRIOR_PEAKS = 16  # the weight of the expected noise scale against the measured one
_MASSES_AROUND = 16  # the sites that tell how heavy a count's steps are


def _as_measured(run: Run, density: Density, peaks: Record) -> np.ndarray:
    return peaks["score"]


@dataclass(frozen=True)
class Noise:
    # (density, block, places of peaks, their saddles' rho or NaN) -> their prominences, if all masses were 1
    prominence: Callable[[Density, int, np.ndarray, np.ndarray], np.ndarray]
    expected: Callable[[Density], float]  # the mean prominence of a peak that is mere noise
    # The prominences of the candidates, given their regions and the masses around them.
    revise: Callable[[Run, Density, Record], np.ndarray] = _as_measured


def threshold(prominence: np.ndarray, island: np.ndarray, floor: float, expected: float, sites: int) -> float:
    """From the weakest up, peaks are noise until one is too high to be the largest of the noise so far.

    The prominences of noise are about exponential, so the largest of N is about ln N times their mean.
    That mean is measured on the weaker peaks. The bar is a little lower when many peaks pass it, as in
    false discovery control. Nothing is known of peaks under `floor`.
    """
    floor = max(floor, _TIE)
    excess = np.sort(prominence[~island & (prominence > floor)]) - floor
    weaker = np.arange(len(excess) + 1)  # the last stands for "all are noise"
    measured = (np.concatenate([[0], np.cumsum(excess)]) + _PRIOR_PEAKS * expected) / (weaker + _PRIOR_PEAKS)
    splits = np.maximum(len(excess) - weaker + (prominence[island] > floor).sum() - 1, 1)
    limit = np.maximum(expected, measured) * (1.5 + np.log(weaker + _PRIOR_PEAKS) - np.log(splits) / 4)
    first_real = np.argmax(np.append(excess, np.inf) > limit)
    return float(max(floor, min(floor + limit[first_real], 0.5 * math.log(sites))))


def _dimension_and_k(density: Density) -> tuple[float, int]:
    assert density.neighbours is not None
    return density.neighbours.dimension(density.blocks.most_dimensions), density.neighbours.k


def _neighbour_prominence(
    density: Density, block: int, places: np.ndarray, saddle_rho: np.ndarray
) -> np.ndarray:
    """dimension * log(rho) is the log of a density estimate, whose noise falls as 1 / sqrt(k)."""
    dimension, k = _dimension_and_k(density)
    with np.errstate(divide="ignore", invalid="ignore"):
        rise = dimension * np.log(density.rho(block)[places] / saddle_rho) * math.sqrt(k) / 2
    return np.where(np.isnan(saddle_rho), np.inf, np.nan_to_num(rise, posinf=1e300))


def _neighbour_noise(density: Density) -> float:
    """Evenly spaced sites are less noisy, unless they are a grid whose masses carry the noise."""
    assert density.neighbours is not None
    irregularity = density.neighbours.dispersion() + 2 * density.blocks.heavier_share
    return _NOISE_SCALE * _dimension_and_k(density)[0] ** 0.15 * min(max(irregularity, 0.25), 1.0)


def _without_piles(run: Run, density: Density, peaks: Record) -> np.ndarray:
    """One pile is no sign of a cluster, so a peak is judged without the heaviest site around it.

    The other side of a saddle may then be the lower one, and it is that side which must stand out.
    """
    if not density.blocks.heavier_share:
        return peaks["score"]
    dimension, k = _dimension_and_k(density)
    mean, mean_of_rest, effective_k = _masses_around(run, density.blocks, peaks["site"], k)
    top = (dimension * np.log(peaks["rho"]) + np.log(mean_of_rest / mean)).tolist()
    level, score = dimension * np.log(peaks["saddle_rho"]), peaks["score"].copy()
    joined, host = np.flatnonzero(peaks["across"] >= 0), peaks["host"].tolist()
    up, best = list(range(len(top))), list(range(len(top)))
    for peak in joined[np.argsort(-level[joined], kind="stable")].tolist():
        other = host[peak]
        while up[other] != other:
            up[other] = up[up[other]]
            other = up[other]
        lower, best[other] = sorted((best[peak], best[other]), key=top.__getitem__)
        score[peak] = max(top[lower] - level[peak], 0) * math.sqrt(effective_k[lower]) / 2
        up[peak] = other
    return score


def _masses_around(run: Run, blocks: Blocks, sites: np.ndarray, k: int) -> np.ndarray:
    """Around each site: the mean mass, and without the heaviest, the mean and Kish's effective count."""
    homes = list(blocks.by_block(sites))
    found = run.map(
        functools.partial(_masses_in_block, blocks, k), [(home, local) for home, _, local in homes]
    )
    masses = np.empty((3, len(sites)))
    masses[:, np.concatenate([places for _, places, _ in homes])] = np.concatenate(found, axis=1)
    return masses


def _masses_in_block(blocks: Blocks, k: int, chosen: tuple[int, np.ndarray]) -> np.ndarray:
    home, local = chosen[0], np.sort(chosen[1])  # in leaf order, which searches like
    sites = local + blocks.offsets[home]
    lists = nearest_lists(blocks, k, pack(unpack(blocks[home]["points"], local)), sites, home)[0]
    around = np.column_stack([sites, lists.site[:, :k]])
    mass = np.sort(blocks.gather(blocks.masses, around.ravel()).reshape(around.shape), axis=1)
    rest = mass[:, :-1] / mass[:, -1:]
    found = [mass.mean(axis=1), mass[:, :-1].mean(axis=1), rest.sum(axis=1) ** 2 / (rest**2).sum(axis=1)]
    return np.array(found)[:, np.searchsorted(local, chosen[1])]


def _rise_in_counts(rho: np.ndarray, saddle_rho: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    """The root of a count has the same noise at every height. An island rises from 0."""
    return np.sqrt(2 * (rho / unit + 1)) - np.sqrt(2 * (np.nan_to_num(saddle_rho) / unit + 1))


def _count_prominence(density: Density, block: int, places: np.ndarray, saddle_rho: np.ndarray) -> np.ndarray:
    return _rise_in_counts(density.rho(block)[places], saddle_rho, 1.0)


def _in_steps_of_mass(run: Run, density: Density, peaks: Record) -> np.ndarray:
    """Counts move in steps of the masses around. An island cannot rise higher than its own mass."""
    blocks = density.blocks
    unit = np.full(len(peaks["site"]), blocks.mass / blocks.sites)
    if blocks.heavier_share:
        k = min(_MASSES_AROUND, blocks.sites - 1)
        _, mean_of_rest, effective_k = _masses_around(run, blocks, peaks["site"], k)
        unit = mean_of_rest * k / effective_k
    own = np.where(np.isnan(peaks["saddle_rho"]), np.maximum(peaks["mass"] - unit, 0), np.inf)
    rise = _rise_in_counts(np.minimum(peaks["rho"], own), peaks["saddle_rho"], unit)
    return np.where(peaks["host"] < 0, np.inf, rise)


NEIGHBOUR_NOISE = Noise(_neighbour_prominence, _neighbour_noise, _without_piles)
COUNT_NOISE = Noise(_count_prominence, lambda density: _COUNT_NOISE_SCALE, _in_steps_of_mass)
