"""Order points as the leaves of a k-d tree, by splitting each node at a rank in its widest column.

Only speed depends on how well that is done: a tree's boxes come from the points themselves.
"""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, kernel
from dpc_dask.kernels.lanes import WIDTH

_SPREAD_SAMPLE = 32
_MOST_BINS = 2048
_MOST_LEVELS = 4  # that one pass splits
_OVERSHOOT = 2.2  # how much narrower than the next column a column may be before its last split in a pass
_ROW_BITS = 0xFFFFFFFF


class _Scratch(NamedTuple):
    bin_of: np.ndarray  # (points,) uint16
    ends: np.ndarray  # (bins,) uint32
    binned: np.ndarray  # (points,) int64
    rounded: np.ndarray  # (1,) float32


def leaf_count(sites: int, leaf_sites: int) -> int:
    return 1 << max(-(-sites // leaf_sites) - 1, 0).bit_length()


def arrange(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The point at each position, and the column that each node divides, down to single packets."""
    count = len(points)
    order, splits = np.arange(count), np.full(leaf_count(count, WIDTH), -1, np.int32)
    bins = np.empty(count, np.uint16), np.empty(_MOST_BINS, np.uint32), np.empty(count, np.int64)
    _split_nodes(points, order, splits, _Scratch(*bins, np.empty(1, np.float32)))
    return order, np.maximum(splits, 0)


@kernel
def _split_nodes(points: np.ndarray, order: np.ndarray, splits: np.ndarray, scratch: _Scratch) -> None:
    """Depth first, so that a subtree is finished while it is in the cache."""
    for first in range(0, len(order), 2 * WIDTH):
        size, node = len(splits) * WIDTH, 1
        while size > WIDTH:
            if splits[node] < 0 and first + size // 2 < len(order):
                rows = order[first : first + size]
                column, mean, spread, next_spread = _widest_column(points, rows)
                levels = _levels_at_once(size, points.shape[1], spread, next_spread)
                _cut(points, column, mean, spread, rows, size >> levels, scratch)
                for level in range(levels):
                    splits[node << level : (node + 1) << level] = column
            size //= 2
            node = 2 * node + (first & size != 0)


@inlined
def _widest_column(points: np.ndarray, rows: np.ndarray) -> tuple[int, float, float, float]:
    """The column that varies most in a sample, its mean and deviation, and the next largest deviation."""
    step = max(len(rows) // _SPREAD_SAMPLE, 1)
    count = (len(rows) + step - 1) // step
    widest, mean, most, second = 0, 0.0, 0.0, 0.0
    for column in range(points.shape[1]):
        origin, total, squares = points[rows[0], column], 0.0, 0.0
        for at in range(count):
            gap = lanes.item(points, lanes.item(rows, at * step) * points.shape[1] + column) - origin
            total += gap
            squares += gap * gap
        variation = squares - total * total / count
        second = max(second, min(variation, most))
        if variation > most:
            widest, mean, most = column, origin + total / count, variation
    return widest, mean, np.sqrt(most / count), np.sqrt(second / count)


@inlined
def _levels_at_once(size: int, columns: int, spread: float, next_spread: float) -> int:
    """A pass costs the same for any number of slabs. They may be thin if later levels can make up for it."""
    levels = 1
    while levels < _MOST_LEVELS and size >> levels > WIDTH:
        overshoot = _OVERSHOOT if size >> min(levels + 2 * columns - 1, 40) >= WIDTH else 1.0
        if spread * overshoot < next_spread * (1 << levels):
            break
        levels += 1
    return levels


@inlined
def _cut(
    points: np.ndarray,
    column: int,
    mean: float,
    spread: float,
    rows: np.ndarray,
    slab: int,
    scratch: _Scratch,
) -> None:
    """Order rows into slabs of `slab`: a counting sort, and a selection in the bins that slabs share."""
    bin_of, ends, binned, _ = scratch
    bins = min(len(rows), _MOST_BINS)
    scale, last_bin = bins / (5 * spread + 1e-150), bins - 1.0
    ends[:bins] = 0
    for at in range(len(rows)):
        lanes.prefetch(points, lanes.ahead(rows, at) * points.shape[1] + column)
        place = (lanes.item(points, rows[at] * points.shape[1] + column) - mean) * scale + 0.5 * bins
        place = place if place > 0.0 else 0.0
        bin_of[at] = found = np.int64(place if place < last_bin else last_bin)
        ends[np.uint64(found)] += 1
    total = 0
    for index in range(bins):
        ends[index], total = total, total + ends[index]
    for at in range(len(rows)):
        found = bin_of[at]
        binned[ends[found]] = rows[at]
        ends[found] += 1
    shared = 0
    for rank in range(slab, len(rows), slab):
        while ends[shared] < rank:
            shared += 1
        if ends[shared] > rank:
            first = max(ends[shared - 1] if shared else 0, rank - slab)
            _select_rows(points, column, binned[first : ends[shared]], rank - first, scratch.rounded)
    for at in range(len(rows)):
        rows[at] = binned[at]


@inlined
def _select_rows(points: np.ndarray, column: int, rows: np.ndarray, rank: int, rounded: np.ndarray) -> None:
    """Meanwhile each row carries a float32 sort key in its upper half."""
    origin, key_bits = points[rows[0], column], rounded.view(np.int32)
    for at in range(len(rows)):
        rounded[0] = lanes.item(points, rows[at] * points.shape[1] + column) - origin
        key = np.int64(key_bits[0])
        rows[at] |= (key ^ ((key >> 31) & 0x7FFFFFFF)) << 32
    _select(rows, 0, len(rows), rank)
    for at in range(len(rows)):
        rows[at] &= _ROW_BITS


@inlined
def _select(keys: np.ndarray, first: int, stop: int, rank: int) -> None:
    """Move the smaller of the distinct keys before `rank`: quickselect without branches in the loop."""
    seed = first
    while first < rank < stop:
        # The median of three pseudo-random places, so that no order of the input is a bad one.
        seed = seed * 6364136223846793005 + 1442695040888963407
        a = first + (((seed >> 40) & 0xFFFFFF) * (stop - first) >> 24)
        b = first + (((seed >> 28) & 0xFFF) * (stop - first) >> 12)
        c = first + (((seed >> 16) & 0xFFF) * (stop - first) >> 12)
        pivot = max(min(keys[a], keys[b]), min(max(keys[a], keys[b]), keys[c]))
        place = a if keys[a] == pivot else b if keys[b] == pivot else c
        keys[place] = keys[stop - 1]
        smaller = np.uint64(first)
        for at in range(np.uint64(first), np.uint64(stop - 1)):
            key = keys[at]
            keys[at] = keys[smaller]
            keys[smaller] = key
            smaller += np.uint64(key < pivot)
        keys[stop - 1] = keys[smaller]
        keys[smaller] = pivot
        if np.int64(smaller) < rank:
            first = int(np.int64(smaller)) + 1
        else:
            stop = int(np.int64(smaller))
