"""Exports with one line for each input row."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dpc_dask.exports.tables import as_column, as_text, write_table, write_text
from dpc_dask.exports.targets import MATLAB_FILES
from dpc_dask.runtime.run import Run
from dpc_dask.store.results import StoredResult

_ARRAYS = "id", "labels", "halo", "rho", "delta", "affinity/labels"


@dataclass(frozen=True)
class _Chunks:
    """A result's point arrays, read one stored chunk at a time."""

    arrays: dict[str, Any]
    rows: int
    chunk_rows: int

    @classmethod
    def of(cls, stored: StoredResult) -> "_Chunks":
        arrays = {name: stored.array(name) for name in _ARRAYS if name in stored}
        return cls(arrays, stored.attributes()["rows"], stored.attributes()["chunk_rows"])

    @property
    def count(self) -> int:
        return -(-self.rows // self.chunk_rows)

    def read(self, name: str, chunk: int) -> np.ndarray:
        start, stop = chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows)
        return np.arange(start, stop) if name == "row" else self.arrays[name][start:stop]


def ids_at(stored: StoredResult, rows: np.ndarray) -> np.ndarray:
    chunks = _Chunks.of(stored)
    chunk_of, places = np.divmod(rows, chunks.chunk_rows)
    ids = np.empty(len(rows), chunks.arrays["id"].dtype)
    for chunk in np.unique(chunk_of).tolist():
        ids[chunk_of == chunk] = chunks.read("id", chunk)[places[chunk_of == chunk]]
    return ids


def write_point_table(run: Run, stored: StoredResult, path: str) -> None:
    chunks, exemplars = _Chunks.of(stored), None
    if "affinity/labels" in stored:
        rows = stored.array("affinity/exemplars")[:]
        exemplars = as_column(ids_at(stored, rows) if "id" in stored else rows)
    write_table(run, path, functools.partial(_point_table, chunks, exemplars), chunks.count)


def _point_table(chunks: _Chunks, exemplars: pa.Array | None, chunk: int) -> pa.Table:
    key = "id" if "id" in chunks.arrays else "row"
    names = {key: key, "label": "labels", "halo": "halo", "rho": "rho", "delta": "delta"}
    columns = {heading: as_column(chunks.read(name, chunk)) for heading, name in names.items()}
    if exemplars is not None:
        labels = chunks.read("affinity/labels", chunk)
        columns["exemplar"] = exemplars.take(pa.array(labels, mask=labels < 0))
    return pa.table(columns)


def write_matlab_files(run: Run, stored: StoredResult, folder: str) -> None:
    chunks = _Chunks.of(stored)
    for name, text in zip(MATLAB_FILES, (_decision_graph, _assignation), strict=True):
        write_text(run, f"{folder}/{name}", functools.partial(text, chunks), chunks.count)


def _decision_graph(chunks: _Chunks, chunk: int) -> bytes:
    return as_text(pa.table({name: chunks.read(name, chunk) for name in ("rho", "delta")}), " ", False)


def _assignation(chunks: _Chunks, chunk: int) -> bytes:
    """The script counts from 1, and puts the halo in cluster 0."""
    cluster = chunks.read("labels", chunk) + 1
    core = np.where(chunks.read("halo", chunk), 0, cluster)
    return as_text(
        pa.table({"row": chunks.read("row", chunk) + 1, "cluster": cluster, "core": core}), " ", False
    )
