"""How far a peak rises above its saddle, in units of sampling noise, and how far is enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.stages.density import Density

_TIE = 0.01  # a smaller prominence is a tie, as on a lattice, and says nothing about the noise
_PRIOR_PEAKS = 16  # the weight of the expected noise scale against the measured one


@dataclass(frozen=True)
class Noise:
    # (density, block, places of peaks, their saddles' rho or NaN) -> their prominences
    prominence: Callable[[Density, int, np.ndarray, np.ndarray], np.ndarray]
    expected: Callable[[Density], float]  # the mean prominence of a peak that is mere noise


def _neighbour_prominence(
    density: Density, block: int, places: np.ndarray, saddle_rho: np.ndarray
) -> np.ndarray:
    assert density.neighbours is not None
    dimension, k = density.neighbours.dimension(density.blocks.most_dimensions), density.neighbours.k
    with np.errstate(divide="ignore", invalid="ignore"):
        rise = dimension * np.log(density.rho(block)[places] / saddle_rho) * math.sqrt(k) / 2
    return np.where(np.isnan(saddle_rho), np.inf, np.nan_to_num(rise, posinf=1e300))


def _count_prominence(density: Density, block: int, places: np.ndarray, saddle_rho: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * (density.rho(block)[places] + 1)) - np.sqrt(2 * (np.nan_to_num(saddle_rho) + 1))


NEIGHBOUR_NOISE = Noise(_neighbour_prominence, lambda density: 0.33)
COUNT_NOISE = Noise(_count_prominence, lambda density: 0.3)


def threshold(prominence: np.ndarray, island: np.ndarray, floor: float, expected: float, sites: int) -> float:
    floor = max(floor, _TIE)
    excess = np.sort(prominence[~island & (prominence > floor)]) - floor
    below = np.arange(len(excess) + 1)
    measured = (np.concatenate([[0], np.cumsum(excess)]) + _PRIOR_PEAKS * expected) / (below + _PRIOR_PEAKS)
    splits = np.maximum(len(excess) - below + (prominence[island] > floor).sum() - 1, 1)
    limit = np.maximum(expected, measured) * (1.5 + np.log(below + _PRIOR_PEAKS) - np.log(splits) / 4)
    first_real = np.argmax(np.append(excess, np.inf) > limit)
    return max(floor, min(floor + limit[first_real], 0.5 * math.log(sites)))
