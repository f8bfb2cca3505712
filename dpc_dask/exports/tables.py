"""Write a table in pieces, as Parquet or as text."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dpc_dask.exports.atomic import replacing
from dpc_dask.runtime.run import Run

_MOST_PIECES_HELD = 8
_FORMULA_START = r"^([=+\-@\t\r])"

Pieces = Callable[[int], pa.Table]  # picklable


def as_column(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype(object), pa.string()) if values.dtype.kind == "T" else pa.array(values)


def write_table(run: Run, path: str, piece: Pieces, count: int) -> None:
    """The format follows the suffix."""
    if path.lower().endswith(".csv"):
        write_text(run, path, functools.partial(_as_csv, piece), count)
    else:
        _write_parquet(path, _in_turn(run, piece, count))


def write_text(run: Run, path: str, text: Callable[[int], bytes], count: int) -> None:
    with replacing(path) as stream:
        for piece in _in_turn(run, text, count):
            stream.write(piece)


def as_text(table: pa.Table, delimiter: str, header: bool) -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter, batch_size=8192)
    pyarrow.csv.write_csv(table, sink, options)
    return sink.getvalue().to_pybytes()


def _as_csv(piece: Pieces, index: int) -> bytes:
    table = piece(index)
    columns = [_inert(column) if column.type == pa.string() else column for column in table.columns]
    return as_text(pa.table(columns, _inert(pa.array(table.column_names)).to_pylist()), ",", index == 0)


def _inert(text: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, even a quoted one."""
    return pc.replace_substring_regex(text, _FORMULA_START, r"'\1")


def _write_parquet(path: str, pieces: Iterable[pa.Table]) -> None:
    remaining = iter(pieces)
    first = next(remaining)
    repeating = ["label", "exemplar"]
    with (
        replacing(path) as stream,
        pyarrow.parquet.ParquetWriter(stream, first.schema, use_dictionary=repeating) as writer,
    ):
        writer.write_table(first)
        for table in remaining:
            writer.write_table(table)


def _in_turn(run: Run, task: Callable[[int], Any], count: int) -> Iterator[Any]:
    """The workers make a few pieces at a time, since one writer must take them in order."""
    step = min(run.engine.resources.workers, _MOST_PIECES_HELD)
    quiet = replace(run, progress=lambda stage, done, total: None)
    for start in range(0, count, step):
        stop = min(start + step, count)
        yield from quiet.map(task, range(start, stop))
        run.progress("export", stop, count)
