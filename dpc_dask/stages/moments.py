"""Means and covariances whose bits do not depend on how the rows are batched.

Centred values are cut into slices of 16 bits. Their products are whole numbers whose sums are exact,
in BLAS and then in int64, up to 2^33 rows.
"""

import functools
from typing import Any

import numpy as np

from dpc_dask.runtime.run import Run, add_up
from dpc_dask.stages.scan import Scan
from dpc_dask.store.records import Record

_SLICE_BITS, _SLICES = 16, 4
_SLAB_VALUES = 1 << 17


def moments(run: Run, found: Scan, full: bool) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean, and the sample covariance if `full`, else the population variances."""
    low, high = found.stage.summary["box"]
    centre, unit = (low + high) / 2, np.ldexp(1.0, np.frexp(high - low)[1] + 1)
    heaviest = np.ldexp(1.0, int(np.flatnonzero(found.stage.summary["weight_exponents"])[-1]) - 1074)
    task = functools.partial(_batch_sums, found, centre, unit, heaviest, full)
    sums = run.reduce(task, len(found.offsets) - 1, add_up)

    def whole(name: str) -> Any:
        """The sums as Python integers, in which the cancellation below loses nothing."""
        slices = sums[name].astype(object)
        top = len(slices) - 1
        return sum(slices[level] << (_SLICE_BITS * (top - level)) for level in range(top + 1))

    weight, first, second = whole("weight"), whole("first"), whole("second")
    one = 1 << (_SLICE_BITS * _SLICES)
    outer = np.multiply.outer if full else np.multiply
    mean = (first / weight).astype(np.float64)
    covariance = ((second * weight - outer(first, first) * one) / (weight * weight * one)).astype(np.float64)
    total = float(weight[0]) / one * 2 * heaviest
    if full and total >= 2:  # as numpy.cov with frequency weights
        covariance *= total / (total - 1)
    return centre + mean * unit, covariance * outer(unit, unit)


def _slices(values: np.ndarray) -> list[np.ndarray]:
    """Whole numbers s[i], each at most 2^15 in size, with values = sum of s[i] / 2^(16 (i + 1))."""
    slices = []
    for _ in range(_SLICES):
        values = values * 2.0**_SLICE_BITS
        slices.append(np.rint(values))
        values = values - slices[-1]
    return slices


def _batch_sums(
    found: Scan, centre: np.ndarray, unit: np.ndarray, heaviest: float, full: bool, index: int
) -> Record:
    batch, columns = found.batch(index), len(centre)
    sums = {
        "weight": np.zeros((_SLICES, 1), np.int64),
        "first": np.zeros((_SLICES, columns), np.int64),
        "second": np.zeros((2 * _SLICES - 1, *[columns] * (1 + full)), np.int64),
    }
    rows = np.flatnonzero(batch["valid"])
    step = max(_SLAB_VALUES // columns, 256)
    for start in range(0, len(rows), step):
        slab = rows[start : start + step]
        values = (batch["points"][slab] - centre) / unit
        weights = (batch["weight"][slab] / heaviest if "weight" in batch else np.ones(len(slab)))[:, None] / 2
        weighted, plain = _slices(values * weights), _slices(values)
        for level, (weight, left) in enumerate(zip(_slices(weights), weighted, strict=True)):
            sums["weight"][level] += weight.sum(axis=0).astype(np.int64)
            sums["first"][level] += left.sum(axis=0).astype(np.int64)
            for deeper, right in enumerate(plain[: _SLICES - level]):  # deeper products are below rounding
                product = left.T @ right if full else np.einsum("ij,ij->j", left, right)
                sums["second"][level + deeper] += product.astype(np.int64)
    return sums
