"""Sums and distances over the members of clusters. No sum depends on the order of its terms."""

import math

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import kernel, specialised
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.spaces import Space

_HALF_BITS = 26


def binned(values: np.ndarray) -> np.ndarray:
    """The exact sum of values that are not negative, as whole numbers that add up over blocks."""
    bins = np.zeros((2048, 2), np.int64)
    _bin(values.view(np.int64), bins)
    return bins


@kernel
def _bin(bits: np.ndarray, bins: np.ndarray) -> None:
    for value in bits:
        exponent = (value >> 52) & 2047
        mantissa = value & ((1 << 52) - 1) | np.int64(exponent > 0) << 52
        bins[max(exponent, 1), 0] += mantissa >> _HALF_BITS
        bins[max(exponent, 1), 1] += mantissa & ((1 << _HALF_BITS) - 1)


def unbinned(bins: np.ndarray) -> float:
    used = np.flatnonzero(bins.any(axis=1)).tolist()
    return sum(((int(bins[at, 0]) << _HALF_BITS) + int(bins[at, 1])) << at for at in used) / (1 << 1075)


def rounders(bound: np.ndarray, terms: int) -> np.ndarray:
    """(columns, 2), for `terms` values whose sizes add up to at most `bound` in each column.

    Adding and subtracting the first rounds a value to a grid on which all sums are exact. The
    second does the same for what the first has left over.
    """
    coarse = np.frexp(bound)[1] + 2
    return np.ldexp(1.5, np.column_stack([coarse, coarse - 51 + math.frexp(terms)[1]]))


@kernel
def add_offsets(
    points: np.ndarray,
    mass: np.ndarray,
    label: np.ndarray,
    anchors: np.ndarray,
    rounders: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add mass * (packed point - its label's anchor) to the (labels, columns, 2) sums."""
    for site in range(len(label)):
        cluster = np.uint64(label[site])
        for column in range(points.shape[1]):
            value = mass[site] * (points[site // WIDTH, column, site % WIDTH] - anchors[cluster, column])
            coarse = (value + rounders[column, 0]) - rounders[column, 0]
            sums[cluster, column, 0] += coarse
            sums[cluster, column, 1] += (value - coarse + rounders[column, 1]) - rounders[column, 1]


def squares_from(points: np.ndarray, label: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """The squared Euclidean distance of each packed point from its label's middle."""
    out = np.empty(len(label))
    _squares_from(points, label.astype(np.int32, copy=False), middles, out)
    return out


@kernel
def _squares_from(points: np.ndarray, label: np.ndarray, middles: np.ndarray, out: np.ndarray) -> None:
    for site in range(len(label)):
        total = 0.0
        for column in range(points.shape[1]):
            gap = points[site // WIDTH, column, site % WIDTH] - middles[np.uint64(label[site]), column]
            total += gap * gap
        out[site] = total


def cheapest(label: np.ndarray, cost: np.ndarray, row: np.ndarray, labels: int) -> np.ndarray:
    """For each label that occurs, the place of its least cost; of equal ones, that of the earliest row."""
    places = np.full(labels, -1)
    _cheapest(label.astype(np.int32, copy=False), cost, row, places)
    return places[places >= 0]


@kernel
def _cheapest(label: np.ndarray, cost: np.ndarray, row: np.ndarray, places: np.ndarray) -> None:
    for at in range(len(label)):
        held = places[label[at]]
        if held < 0 or cost[at] < cost[held] or (cost[at] == cost[held] and row[at] < row[held]):
            places[label[at]] = at


def all_squares(space: Space, queries: np.ndarray, points: np.ndarray, sites: int) -> np.ndarray:
    """(packets, sites, WIDTH): the squared distances from packed queries to packed sites."""
    out = np.empty((len(queries), sites, WIDTH))
    specialised(_all_squares, space, queries, points, out)
    return out


def _all_squares(space: Space, queries: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for packet in range(len(out)):
        for site in range(out.shape[1]):
            squared = space.squared(space.measure(queries, packet, points, site))
            lanes.store(out, (packet * out.shape[1] + site) * WIDTH, squared)
