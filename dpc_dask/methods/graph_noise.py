"""The sampling noise of the densities on the neighbour graph, in terms of that of the kNN density."""

import functools

import numpy as np

from dpc_dask.methods.prominence import NEIGHBOUR_NOISE, Noise
from dpc_dask.runtime.run import Run
from dpc_dask.stages.density import Density
from dpc_dask.store.records import Record

_LEAST_RHO = 1e-300  # a site with no mutual neighbour has an SNN rho of 0, which has no logarithm


def _noisier(factor: float) -> Noise:
    """`factor` is how much higher chance peaks rise, as measured on samples with no structure."""
    prominence, revise = functools.partial(_prominence, factor), functools.partial(_revise, factor)
    return Noise(prominence, NEIGHBOUR_NOISE.expected, revise)


def _prominence(
    factor: float, density: Density, block: int, places: np.ndarray, saddle_rho: np.ndarray
) -> np.ndarray:
    return NEIGHBOUR_NOISE.prominence(density, block, places, saddle_rho) / factor


def _revise(factor: float, run: Run, density: Density, peaks: Record) -> np.ndarray:
    positive = {name: np.maximum(peaks[name], _LEAST_RHO) for name in ("rho", "saddle_rho")}
    return (
        NEIGHBOUR_NOISE.revise(run, density, {**peaks, **positive, "score": peaks["score"] * factor}) / factor
    )


SNN_NOISE = _noisier(1.5)
RELATIVE_NOISE = _noisier(0.65)
