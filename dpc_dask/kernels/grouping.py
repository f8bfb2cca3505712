"""Counting sorts by small keys, and moving rows to their places."""

import functools
from collections.abc import Callable

import numpy as np

from dpc_dask.kernels.jit import kernel
from dpc_dask.kernels.lanes import ahead, prefetch


def ranks(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's place in the stable sort of keys in range(count), and the count + 1 bounds of the runs."""
    places, bounds = np.empty(len(keys), np.int32), np.zeros(count + 1, np.int64)
    if len(keys) >= 2**31 or not _ranks(np.ascontiguousarray(keys, np.int64), places, bounds):
        raise IndexError(f"Cannot sort {len(keys)} keys that are not all in range({count}).")
    return places, bounds


@kernel
def _ranks(keys: np.ndarray, places: np.ndarray, bounds: np.ndarray) -> bool:
    for item in range(len(keys)):
        if not 0 <= keys[item] < len(bounds) - 1:
            return False
        after = np.uint64(keys[item] + 1)
        places[item] = bounds[after]
        bounds[after] += 1
    for key in range(1, len(bounds)):
        bounds[key] += bounds[key - 1]
    for item in range(len(keys)):
        places[item] += bounds[np.uint64(keys[item])]
    return True


def group(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order that sorts keys in range(count), and the count + 1 bounds of their runs."""
    places, bounds = ranks(keys, count)
    return moved(np.arange(len(keys)), places), bounds


def moved(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Rows of numbers, each at its place in a permutation."""
    out = np.empty(values.shape, values.dtype)
    scatter(values, places, out)
    return out


def scatter(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """out[places] = values, for int32 places that lie in `out`. Up to four times as fast as NumPy."""
    bits, values = f"u{out.itemsize}", np.ascontiguousarray(values, out.dtype)
    _scatterer(bits, out.ndim)(values.view(bits), places, out.view(bits))


@functools.cache
def _scatterer(bits: str, dimensions: int) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
    return kernel(_scatter_values if dimensions == 1 else _scatter_rows, (bits,))


def _scatter_values(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for item in range(len(places)):
        prefetch(out, ahead(places, item))
        out[np.uint32(places[item])] = values[item]


def _scatter_rows(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for item in range(len(places)):
        for column in range(values.shape[1]):
            out[np.uint32(places[item]), column] = values[item, column]
