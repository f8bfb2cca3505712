"""Ways to scale each column. A constant column is only shifted."""

import numpy as np

from dpc_dask.stages.geometry import Mapping, Statistics
from dpc_dask.store.records import Record


def _fit_range(statistics: Statistics) -> Record:
    span = statistics.high - statistics.low
    return {"shift": statistics.low, "span": np.where(span > 0, span, 1.0)}


def _fit_spread(statistics: Statistics) -> Record:
    mean, variance = statistics.mean_and_variance()
    varies = (statistics.high > statistics.low) & (variance > 0)
    return {"shift": mean, "span": np.sqrt(np.where(varies, variance, 1.0))}


def _divide(points: np.ndarray, fitted: Record) -> np.ndarray:
    return (points - fitted["shift"]) / fitted["span"]


def _multiply(points: np.ndarray, fitted: Record) -> np.ndarray:
    return points * fitted["span"] + fitted["shift"]


def _divide_around_zero(points: np.ndarray, fitted: Record) -> np.ndarray:
    return 2 * _divide(points, fitted) - 1


def _multiply_around_zero(points: np.ndarray, fitted: Record) -> np.ndarray:
    return _multiply((points + 1) / 2, fitted)


SCALES = {
    "none": Mapping(),
    "minmax": Mapping(_fit_range, _divide, _multiply),
    "symmetric": Mapping(_fit_range, _divide_around_zero, _multiply_around_zero),
    "standard": Mapping(_fit_spread, _divide, _multiply),
}
