"""Bring values of sites back into input order, with one writer for each chunk of the result."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.kernels.denser import RDIST, ROW, SITE
from dpc_dask.kernels.spaces import distances
from dpc_dask.kernels.tree import pack
from dpc_dask.runtime.exchange import Mail, exchange
from dpc_dask.runtime.run import Folder, Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.density import Density
from dpc_dask.stages.search import nearest_sites
from dpc_dask.store.records import Record

# The arrays that copies and weightless rows do not simply share with a site.
RHO, DELTA, PARENT = "rho", "delta", "parent"
_SITE_ROW = "site_row"


@dataclass(frozen=True)
class Column:
    dtype: Any
    invalid: Any  # the value of an invalid row
    values: Callable[[int], np.ndarray]  # of a block's sites
    of_guests: Callable[[np.ndarray], np.ndarray] | None = None  # of weightless sites, from their points


def write_back(
    run: Run, folder: Folder, density: Density, columns: Mapping[str, Column], targets: Mapping[str, Any]
) -> None:
    """Fill `targets`: arrays with a value for each input row, whose chunks divide the blocks' `chunk_rows`.

    A target with no column is one that the input's chunks keep, such as `id`. `folder` is scratch.
    """
    blocks = density.blocks
    send = functools.partial(_send, density, columns)
    mail = exchange(run, folder, None, blocks.count, blocks.chunks, send)
    run.map(functools.partial(_write_chunk, blocks, mail, columns, targets), blocks.chunks)
    folder.drop()


def _send(density: Density, columns: Mapping[str, Column], block: int) -> tuple[Record, np.ndarray, Record]:
    blocks, record = density.blocks, density.blocks[block]
    values = {name: column.values(block) for name, column in columns.items()}
    site_row = record["row"]
    if len(record["guest_row"]):
        guests = _guest_values(density, columns, block)
        values = {name: np.concatenate([values[name], guests[name]]) for name in columns}
        site_row = np.concatenate([site_row, record["guest_row"]])
    row, site = record["member_row"], record["member_site"].astype(np.int64)
    table = {name: values[name].astype(columns[name].dtype, copy=False).take(site) for name in columns}
    if PARENT in table and blocks.stage.summary["has_copies"]:
        table[_SITE_ROW] = site_row.take(site)
    chunk = row // blocks.chunk_rows
    return table | {"place": (row - chunk * blocks.chunk_rows).astype(np.int32)}, chunk, {}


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
    table, kept = mail.receive(chunk), blocks.chunk(chunk)
    place = table.pop("place").astype(np.int64)
    # Each row's entry in the table; an invalid row gets any, and is overwritten.
    entry = np.zeros(stop - start, np.int64)
    entry[place] = np.arange(len(place))
    if "copy" in kept:
        entry[kept["copy"]] = entry[kept["original"]]
    values = {
        name: table[name].take(entry) if len(place) else np.empty(len(entry), table[name].dtype)
        for name in table
    }
    if _SITE_ROW in values:
        copies = np.flatnonzero(values[_SITE_ROW] != np.arange(start, stop))
        values[PARENT][copies], values[DELTA][copies] = values[_SITE_ROW][copies], 0.0
    for name, target in targets.items():
        if name in values and "invalid" in kept:
            values[name][kept["invalid"]] = columns[name].invalid
        target[start:stop] = values.pop(name) if name in values else kept[name]
