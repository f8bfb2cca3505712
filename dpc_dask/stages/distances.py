"""Precomputed distances: check them once, find the copies among their points, and look them up."""

import functools
import weakref
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.kernels.rows import LARGEST_COORDINATE, hashes
from dpc_dask.runtime.run import Run, add_up
from dpc_dask.store.records import Record

_CHECKED_SIDE = 768
_STRIP_VALUES = 1 << 20
_ROUNDING = 1e-5  # of float32 sums, relative to the value or to the mean around it

# A search and its walk ask for the same tile. It stays here for as long as either holds it.
_in_use: weakref.WeakValueDictionary[Any, np.ndarray] = weakref.WeakValueDictionary()


class Square(Protocol):
    @property
    def rows(self) -> int: ...

    def tile(self, rows: slice, columns: slice) -> np.ndarray: ...


@dataclass(frozen=True)
class Distances:
    """Where rounding has left the matrix lopsided, the lesser of two values counts."""

    square: Square
    lopsided: bool = False

    def look_up(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """matrix[rows][:, columns], which the caller must not change."""
        key = id(self), rows.tobytes(), columns.tobytes()
        values = _in_use.get(key)
        if values is None:
            values = _in_use[key] = self._read(rows, columns)
        return values

    def _read(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """In strips, since a sample's rows may lie anywhere."""
        values = np.empty((len(rows), len(columns)))
        span = slice(int(columns.min()), int(columns.max()) + 1)
        order = np.argsort(rows)
        strips = (rows[order] - rows.min()) // max(_STRIP_VALUES // (span.stop - span.start), 1)
        for strip in np.split(order, np.flatnonzero(np.diff(strips)) + 1):
            down = slice(int(rows[strip[0]]), int(rows[strip[-1]]) + 1)
            tile = self.square.tile(down, span)
            if self.lopsided:
                tile = _evened(tile, self.square.tile(span, down).T, down, span)
            values[strip] = tile[rows[strip] - down.start].take(columns - span.start, axis=1)
        return values


def differ(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Where two distances differ by more than rounding."""
    return np.abs(values - others) > _ROUNDING * np.maximum(
        np.abs(values), np.abs(values).mean() if values.size else 0
    )


def _evened(tile: np.ndarray, mirrored: np.ndarray, down: slice, across: slice) -> np.ndarray:
    tile = np.maximum(np.minimum(tile, mirrored), 0.0)
    diagonal = np.arange(max(down.start, across.start), min(down.stop, across.stop))
    tile[diagonal - down.start, diagonal - across.start] = 0.0
    return tile


def check_distances(run: Run, square: Square, key: Any, first_point: int) -> tuple[Distances, np.ndarray]:
    """The distances, and for each row the first that equals it. Errors count points from `first_point`."""

    def compute(_: object) -> Record:
        task = functools.partial(_check_strip, square, first_point)
        found = run.reduce(task, range(0, square.rows, _CHECKED_SIDE), add_up)
        first, copy_of = np.unique(found["hash"], return_index=True, return_inverse=True)[1:]
        return {"lopsided": found["lopsided"] > 0, "original": first[copy_of]}

    summary = run.stage("distances", [key], compute).summary
    return Distances(square, bool(summary["lopsided"])), summary["original"]


def _check_strip(square: Square, first_point: int, start: int) -> Record:
    """The tiles up to the diagonal, with their mirror images. Gives their part of each row's hash."""
    salts = hashes(np.arange(1.0, square.rows + 1)[:, None]) | np.uint64(1)
    hashed, lopsided = np.zeros(square.rows, np.uint64), 0
    down = slice(start, min(start + _CHECKED_SIDE, square.rows))
    for at in range(0, start + 1, _CHECKED_SIDE):
        across = slice(at, min(at + _CHECKED_SIDE, square.rows))
        tile, mirrored = square.tile(down, across), np.ascontiguousarray(square.tile(across, down).T)
        even = _evened(tile, mirrored, down, across)
        if not (
            even.max() <= LARGEST_COORDINATE and np.array_equal(tile, even) and np.array_equal(mirrored, even)
        ):
            _judge(tile, mirrored, even, start + first_point, at + first_point, first_point)
            lopsided = 1
        bits = hashes(even.reshape(-1, 1)).reshape(even.shape)
        hashed[down] += np.einsum("ij,j->i", bits, salts[across])
        if at < start:
            hashed[across] += np.einsum("ij,i->j", bits, salts[down])
    return {"hash": hashed, "lopsided": lopsided}


def _judge(
    tile: np.ndarray, mirrored: np.ndarray, even: np.ndarray, top: int, left: int, first_point: int
) -> None:
    """Raises InputError unless rounding explains the difference from `even`."""

    def refuse(faulty: np.ndarray, fault: str) -> None:
        for row, column in np.argwhere(faulty)[:1]:
            here, back = tile[row, column], mirrored[row, column]
            where = f"from point {top + row} to point {left + column} (counted from {first_point})"
            other = "" if here == back or np.isnan([here, back]).all() else f", and {back:g} the other way"
            raise InputError(f"The distance {where} is {here:g}{other}. {fault}")

    finite = (np.abs(tile) <= LARGEST_COORDINATE) & (np.abs(mirrored) <= LARGEST_COORDINATE)
    refuse(~finite, "Every pair needs a finite distance; give pairs that are out of reach a large one.")
    wrong = differ(even, tile) | differ(even, mirrored)
    refuse(wrong & (np.minimum(tile, mirrored) < 0), "Distances cannot be negative.")
    if top == left:
        refuse(
            wrong & np.eye(len(tile), dtype=bool), "It should be 0. Convert similarities to distances first."
        )
    refuse(wrong, "The matrix must be symmetric: fill both triangles, or average it with its transpose.")
