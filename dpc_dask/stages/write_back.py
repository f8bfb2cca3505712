"""Bring values of sites back into input order, with one writer for each chunk of the result."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.kernels.denser import RDIST, ROW, SITE
from dpc_dask.kernels.grouping import scatter
from dpc_dask.kernels.spaces import distances
from dpc_dask.kernels.tree import pack
from dpc_dask.runtime.exchange import Mail, exchange, narrowest
from dpc_dask.runtime.run import Folder, Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.density import Density
from dpc_dask.stages.search import nearest_sites
from dpc_dask.store.records import Record

# The arrays that copies and weightless rows do not simply share with a site.
RHO, DELTA, PARENT = "rho", "delta", "parent"
_PLACE, _SITE_ROW = "place", "site_row"


@dataclass(frozen=True)
class Column:
    dtype: Any
    invalid: Any  # the value of an invalid row
    values: Callable[[int], np.ndarray]  # of a block's sites
    bound: int | None = None  # that whole numbers stay below, so that they can travel in fewer bytes
    of_guests: Callable[[np.ndarray], np.ndarray] | None = None  # of weightless sites, from their points


def write_back(
    run: Run, folder: Folder, density: Density, columns: Mapping[str, Column], targets: Mapping[str, Any]
) -> None:
    """Fill `targets`: arrays with a value for each input row, whose chunks divide the blocks' `chunk_rows`.

    A target with no column gets what the input's chunks keep, such as `id`, or zeros. `folder` is scratch.
    """
    blocks = density.blocks
    send = functools.partial(_send, density, columns)
    mail = exchange(run, folder, None, blocks.count, blocks.chunks, send)
    run.map(functools.partial(_write_chunk, blocks, mail, columns, targets), blocks.chunks)
    folder.drop()


def _send(density: Density, columns: Mapping[str, Column], block: int) -> tuple[Record, np.ndarray, Record]:
    blocks, record = density.blocks, density.blocks[block]
    table = {name: column.values(block) for name, column in columns.items()}
    row = record["row"]
    if len(record["guest_row"]):
        guests = _guest_values(density, columns, block)
        table = {name: np.concatenate([table[name], guests[name]]) for name in columns}
        row = np.concatenate([row, record["guest_row"]])
    for name, column in columns.items():
        dtype = narrowest(column.bound) if column.bound else column.dtype
        table[name] = table[name].astype(dtype, copy=False)
    if PARENT in table and blocks.stage.summary["has_copies"]:
        table[_SITE_ROW] = row.astype(narrowest(blocks.rows))
    if len(copy_site := record["copy_site"]):
        table = {name: np.concatenate([values, values.take(copy_site)]) for name, values in table.items()}
        row = np.concatenate([row, record["copy_row"]])
    chunk = row // blocks.chunk_rows
    return table | {_PLACE: (row - chunk * blocks.chunk_rows).astype(np.int32)}, chunk, {}


def _guest_values(density: Density, columns: Mapping[str, Column], block: int) -> Record:
    """A site without mass has rho 0, and takes the rest from the nearest site that has mass."""
    blocks = density.blocks
    points = blocks[block]["guest_points"]
    nearest = nearest_sites(blocks, density.stage, pack(points), len(points), block)
    own = {
        RHO: np.zeros(len(points)),
        DELTA: distances(blocks.space, nearest[RDIST]),
        PARENT: nearest[ROW].astype(np.int64),
    }
    own |= {name: column.of_guests(points) for name, column in columns.items() if column.of_guests}
    sites = nearest[SITE].astype(np.int64)
    return {
        name: own[name] if name in own else blocks.gather(column.values, sites)
        for name, column in columns.items()
    }


def _write_chunk(
    blocks: Blocks, mail: Mail, columns: Mapping[str, Column], targets: Mapping[str, Any], chunk: int
) -> None:
    start = chunk * blocks.chunk_rows
    stop = min(start + blocks.chunk_rows, blocks.rows)
    pieces, kept = mail.pieces(chunk), blocks.chunk(chunk)

    def in_order(name: str) -> np.ndarray:
        values = np.zeros(stop - start, pieces[0][name].dtype)
        for piece in pieces:
            scatter(piece[name], piece[_PLACE], values)
        if "copy" in kept:
            values[kept["copy"]] = values[kept["original"]]
        return values

    copies, of_copies = np.empty(0, np.int64), {}
    if _SITE_ROW in pieces[0]:
        site_row = in_order(_SITE_ROW)
        copies = np.flatnonzero(site_row != np.arange(start, stop))
        of_copies = {PARENT: site_row[copies], DELTA: np.zeros(len(copies))}
    for name, target in targets.items():
        if name not in columns:
            target[start:stop] = kept.get(name, 0)
            continue
        values = in_order(name)
        if name in of_copies:
            values[copies] = of_copies[name]
        values[kept.get("invalid", copies[:0])] = columns[name].invalid
        target[start:stop] = values
