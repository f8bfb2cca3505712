"""Sort a list of `i j distance` lines, counted from 1, into the tiles of a matrix."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers import Source
from dpc_dask.runtime.exchange import Mail, exchange
from dpc_dask.runtime.run import Folder, Run, Stage
from dpc_dask.stages.distances import differ
from dpc_dask.stages.scan import Scan, scan
from dpc_dask.store.records import Record

TILE_SIDE = 512
_LINES_AT_A_TIME = 400_000
_LAYOUT = "Each line should be `i j distance`, with points counted from 1."


@dataclass(frozen=True)
class Tiles:
    """A symmetric matrix whose tiles on and below the diagonal are records."""

    stage: Stage

    @property
    def rows(self) -> int:
        return int(self.stage.summary["points"])

    def tile(self, rows: slice, columns: slice) -> np.ndarray:
        return np.block(
            [[self._piece(*down, *across) for across in _spans(columns)] for down in _spans(rows)]
        )

    def _piece(self, down: int, rows: slice, across: int, columns: slice) -> np.ndarray:
        values = self.stage[_tile_number(max(down, across), min(down, across))]["distance"]
        return (values if down >= across else values.T)[rows, columns]


def _spans(span: slice) -> list[tuple[int, slice]]:
    """The tiles that a span crosses, and its part of each."""
    starts = range(span.start - span.start % TILE_SIDE, span.stop, TILE_SIDE)
    return [(at // TILE_SIDE, slice(max(span.start - at, 0), span.stop - at)) for at in starts]


def _tile_number(down: Any, across: Any) -> Any:
    return down * (down + 1) // 2 + across


def most_points(lines: int) -> int:
    """That so many pairs can cover."""
    return (1 + math.isqrt(1 + 8 * lines)) // 2


def stage_pairs(run: Run, lines: Source, key: Any) -> Tiles:
    def compute(folder: Folder) -> Record:
        found = scan(run, lines, key, True, 0.0)
        points = _count_points(found)
        count = _tile_number(-(-points // TILE_SIDE), 0)
        chunks, send = -(-found.rows // _LINES_AT_A_TIME), functools.partial(_send, found)
        mail = exchange(run, folder.scratch("mail"), None, chunks, count, send)
        run.fill(folder, count, functools.partial(_fill_tile, mail, points))
        found.stage.drop()
        return {"points": points}

    return Tiles(run.stage("tiles", [key, TILE_SIDE], compute))


def _count_points(found: Scan) -> int:
    summary = found.stage.summary
    if len(summary["fault"]):
        raise InputError(f"Pair {summary['fault_row'][0] + 1} of the list {summary['fault'][0]}. {_LAYOUT}")
    first, last = summary["box"][0, :2].min(), summary["box"][1, :2].max()
    if first < 1:
        raise InputError(f"The list of distances names the point {first:g}. {_LAYOUT}")
    if last > 2 * most_points(found.rows):  # a few missing pairs are better named one by one
        raise InputError(
            f"The list of distances names the point {last:g}, but its {found.rows:,} lines cover at most "
            f"{most_points(found.rows):,} points. Every pair needs a line. {_LAYOUT}"
        )
    return int(last)


def _send(found: Scan, chunk: int) -> tuple[Record, np.ndarray, Record]:
    start = chunk * _LINES_AT_A_TIME
    i, j, distance = found.read(start, min(start + _LINES_AT_A_TIME, found.rows))["points"].T
    broken = np.flatnonzero((i != np.floor(i)) | (j != np.floor(j)))
    if len(broken):
        raise InputError(f"Pair {start + broken[0] + 1} of the list names a point by a fraction. {_LAYOUT}")
    down, row = np.divmod(np.maximum(i, j).astype(np.int32) - 1, TILE_SIDE)
    across, column = np.divmod(np.minimum(i, j).astype(np.int32) - 1, TILE_SIDE)
    table = {"place": row * TILE_SIDE + column, "distance": np.ascontiguousarray(distance)}
    return table, _tile_number(down, across), {}


def _fill_tile(mail: Mail, points: int, number: int) -> Record:
    down = most_points(number) - 1
    across, table = number - _tile_number(down, 0), mail.receive(number)

    def pair(row: int, column: int) -> str:
        return f"points {across * TILE_SIDE + column + 1} and {down * TILE_SIDE + row + 1}"

    values, listed = np.full(TILE_SIDE**2, np.nan), table["distance"]
    np.fmin.at(values, table["place"], listed)
    kept = values.take(table["place"])
    for at in np.flatnonzero(differ(kept, listed))[:1]:
        raise InputError(
            f"The list gives {pair(*divmod(table['place'][at], TILE_SIDE))} two distances, {kept[at]:g} and "
            f"{listed[at]:g}. Distances must be symmetric."
        )
    tile = values.reshape(TILE_SIDE, TILE_SIDE)[: points - down * TILE_SIDE, : points - across * TILE_SIDE]
    if down == across:
        tile = np.fmin(tile, tile.T)
        np.fill_diagonal(tile, np.nan_to_num(tile.diagonal()))
    for row, column in np.argwhere(np.isnan(tile))[:1]:
        first, second = (column, row) if down == across else (row, column)
        raise InputError(f"The list has no distance for {pair(first, second)}. Every pair needs a line.")
    return {"distance": tile}
