"""Kernels on plain (rows, columns) points: checks, hashes, equal rows and routing."""

import numpy as np

from dpc_dask.kernels.jit import inlined, kernel
from dpc_dask.kernels.lanes import ahead, prefetch

LARGEST_COORDINATE = 1e150  # beyond it, squared distances overflow


def survey(points: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Clear `valid` for rows with NaN, inf or a huge value. Gives the (2, columns) box of the others."""
    box = np.repeat([[np.inf], [-np.inf]], points.shape[1], axis=1)
    _survey(points, valid, box)
    return box


@kernel
def _survey(points: np.ndarray, valid: np.ndarray, box: np.ndarray) -> None:
    for row in range(len(points)):
        usable = valid[row]
        for column in range(points.shape[1]):
            usable &= abs(points[row, column]) <= LARGEST_COORDINATE
        valid[row] = usable
        if usable:
            for column in range(points.shape[1]):
                if points[row, column] < box[0, column]:
                    box[0, column] = points[row, column]
                if points[row, column] > box[1, column]:
                    box[1, column] = points[row, column]


def hashes(points: np.ndarray) -> np.ndarray:
    """A uniform uint64 for each position. It depends on the coordinates alone."""
    out = np.empty(len(points), np.uint64)
    _hashes(points.view(np.uint64), out)
    return out


@kernel
def _hashes(bits: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(bits)):
        mixed = np.uint64(0x9E3779B97F4A7C15)
        for column in range(bits.shape[1]):
            value = bits[row, column]
            mixed = _mix(mixed ^ (value if value << np.uint64(1) else np.uint64(0)))  # -0.0 is 0.0
        out[row] = _mix(mixed)


@inlined
def _mix(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return value ^ (value >> np.uint64(29))


def fold(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The first row at each distinct position, and each row's index among those. None if all differ."""
    hashed = hashes(points)
    table = np.full(1 << (2 * len(points)).bit_length(), -1, np.int32)
    firsts, groups = np.empty(len(points), np.int64), np.empty(len(points), np.int32)
    count = _fold(points, hashed, table, firsts, groups)
    return (firsts[:count], groups) if count < len(points) else None


@kernel
def _fold(
    points: np.ndarray, hashed: np.ndarray, table: np.ndarray, firsts: np.ndarray, groups: np.ndarray
) -> int:
    """A slot holds a group, and in its spare bits some of the hash, which settles most collisions."""
    count, wrap = 0, len(table) - 1
    group_bits = wrap >> 1
    for row in range(len(points)):
        prefetch(table, np.int64(ahead(hashed, row) >> np.uint64(32)) & wrap)
        slot = np.int64(hashed[row] >> np.uint64(32)) & wrap
        tag = np.int64(hashed[row]) & 0x7FFFFFFF & ~group_bits
        while table[slot] >= 0:
            if table[slot] & ~group_bits == tag and _are_equal(points, row, firsts[table[slot] & group_bits]):
                break
            slot = (slot + 1) & wrap
        else:
            table[slot], firsts[count] = tag | count, row
            count += 1
        groups[row] = table[slot] & group_bits
    return count


@inlined
def _are_equal(points: np.ndarray, row: int, other: int) -> bool:
    same = True
    for column in range(points.shape[1]):
        same &= points[row, column] == points[other, column]
    return same


@kernel
def route(
    points: np.ndarray, columns: np.ndarray, cuts: np.ndarray, children: np.ndarray, out: np.ndarray
) -> None:
    """Each row's block in a tree of cuts, whose child -1 - b is block b."""
    for first in range(0, len(points), 256):  # level by level, so that no row waits for the one before
        nodes, pending = out[first : first + 256], True
        nodes[:] = 0
        while pending:
            pending = False
            for at in range(len(nodes)):
                node = np.uint64(max(nodes[at], 0))
                value = points[np.uint64(first + at), np.uint64(columns[node])]
                child = children[node, np.uint64(value >= cuts[node])]
                nodes[at] = child if nodes[at] >= 0 else nodes[at]
                pending |= nodes[at] >= 0
        for at in range(len(nodes)):
            nodes[at] = -1 - nodes[at]


def project(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """points @ matrix. BLAS would give a row other last bits in another batch, and part its copies."""
    out = np.zeros((len(points), matrix.shape[1]))
    _project(points, matrix, out)
    return out


@kernel
def _project(points: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(points)):
        for column in range(points.shape[1]):
            value = points[row, column]
            for target in range(matrix.shape[1]):
                out[row, target] += value * matrix[column, target]
