"""Parquet files, alone or as a folder with hive partitions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dpc_dask.errors import InputError
from dpc_dask.readers.batches import check_alike, make_batch, rows_per_batch
from dpc_dask.readers.fields import Choice, Field, Kind, choose
from dpc_dask.readers.files import File, below_root, reading
from dpc_dask.readers.source import Batch, Selection, Source

_BUFFER_BYTES = 2**20  # pyarrow would otherwise hold a row group's whole column
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _Table:
    file: File
    fields: list[Field]
    group_rows: list[int]
    partition: dict[str, Any]  # the values that the file's folders give to all its rows


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with reading(str(file)), file.open() if "://" in file.origin else pa.OSFile(file.path) as stream:
        yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _kind(arrow_type: Any) -> Kind:
    if pa.types.is_dictionary(arrow_type):
        return _kind(arrow_type.value_type)
    patterns: dict[Kind, str] = {
        "integer": r"u?int\d",
        "float": "halffloat|float|double|decimal|null",
        "boolean": "bool",
        "text": "(large_)?string",
    }
    return next((kind for kind, pattern in patterns.items() if re.match(pattern, str(arrow_type))), "other")


def _fields(stored: Any) -> Iterator[Field]:
    schema = stored.schema_arrow
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    for column in schema:
        if not re.match("(large_|fixed_size_)?list<", str(column.type)):
            yield Field(column.name, _kind(column.type), is_index=column.name in indexes)
        elif (kind := _kind(column.type.value_type)) in ("integer", "float", "boolean"):
            yield Field(column.name, kind, _list_length(stored, column.name))
        else:
            yield Field(column.name, "other")


def _list_length(stored: Any, name: str) -> int:
    heads = stored.iter_batches(256, columns=[name], use_threads=False)
    return next((len(item) for head in heads for item in head[name].drop_null() if len(item)), 0)


def _partitions(files: Sequence[File]) -> list[dict[str, Any]]:
    """The key=value folders above each file. A key is an integer if all its values are written so."""
    found = [
        {
            unquote(key): unquote(value)
            for key, value in re.findall("([^/=]+)=([^/]*)/", str(below_root(file)))
        }
        for file in files
    ]
    pairs = [(key, value) for keys in found for key, value in keys.items() if value != _HIVE_NULL]
    text = {key for key, value in pairs if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value)}
    return [
        {
            key: pa.scalar(None if value == _HIVE_NULL else value, "string").cast(
                "string" if key in text else "int64"
            )
            for key, value in keys.items()
        }
        for keys in found
    ]


def _tables(files: Sequence[File]) -> list[_Table]:
    tables = []
    for file, keys in zip(files, _partitions(files), strict=True):
        with _opened(file) as stored:
            fields, metadata = list(_fields(stored)), stored.metadata
            group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        partition = {key: value for key, value in keys.items() if all(key != field.name for field in fields)}
        fields += [Field(key, _kind(value.type), is_index=True) for key, value in partition.items()]
        tables.append(_Table(file, fields, group_rows, partition))
    # The columns of a file without rows often lack their types.
    return [table for table in tables if any(table.group_rows)] or tables[:1]


def outline(files: Sequence[File]) -> tuple[list[Field], int, bool]:
    """The columns, the row count, and whether that count is exact."""
    tables = _tables(files)
    return tables[0].fields, sum(sum(table.group_rows) for table in tables), True


def open_table(files: Sequence[File], selection: Selection, batch_bytes: int) -> Source:
    tables = _tables(files)
    choices = [choose(table.fields, selection, str(table.file)) for table in tables]
    batch_rows = rows_per_batch(batch_bytes, len(choices[0].columns))
    parts = []
    for table, choice in zip(tables, choices, strict=True):
        check_alike(choices[0], choice, tables[0].file, table.file)
        for groups in _bundles(table.group_rows, batch_rows):
            parts.append(partial(_read_groups, table.file, groups, table.partition, choice, batch_rows))
    rows = sum(sum(table.group_rows) for table in tables)
    # Each column holds a buffer, a page and a dictionary, none of them larger than its row group.
    tallest = max((height for table in tables for height in table.group_rows), default=0)
    column_bytes = 3 * min(
        _BUFFER_BYTES, 8 * tallest * len(choices[0].columns) // len(choices[0].coordinates)
    )
    decode_bytes = 2 * batch_bytes + column_bytes * len(choices[0].names)
    return Source(choices[0].columns, parts, rows, decode_bytes=decode_bytes)


def _bundles(group_rows: Sequence[int], batch_rows: int) -> Iterator[list[int]]:
    """Consecutive row groups that together fit in a batch, or one that does not."""
    bundle: list[int] = []
    held = 0
    for group, rows in enumerate(group_rows):
        if bundle and held + rows > batch_rows:
            yield bundle
            bundle, held = [], 0
        bundle.append(group)
        held += rows
    if held:
        yield bundle


def _read_groups(
    file: File, groups: list[int], partition: Mapping[str, Any], choice: Choice, batch_rows: int
) -> Iterator[Batch]:
    names = [name for name in choice.names if name not in partition]
    with _opened(file) as stored:
        for records in stored.iter_batches(batch_rows, groups, names, use_threads=False):
            columns = {name: records[name] for name in names}
            columns |= {key: pa.repeat(value, len(records)) for key, value in partition.items()}
            values = {field.name: _values(columns[field.name], field, file) for field in choice.fields}
            yield make_batch(choice, values)


def _values(column: Any, field: Field, file: File) -> np.ndarray:
    if field.width is not None:
        return _list_values(column, field.width, Field(field.name, field.kind), file)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if field.kind == "float":
        # Going by text rounds a decimal as a CSV reader would; Arrow's direct cast may be a bit off.
        column = (column.cast("string") if pa.types.is_decimal(column.type) else column).cast("float64")
    if field.kind in ("float", "text") or not column.null_count:
        return column.to_numpy(zero_copy_only=False)
    filled = column.fill_null(pa.scalar(0).cast(column.type)).to_numpy(zero_copy_only=False)
    return np.ma.masked_array(filled, column.is_null().to_numpy(zero_copy_only=False))


def _list_values(column: Any, width: int, item: Field, file: File) -> np.ndarray:
    import pyarrow.compute as pc

    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if (odd := lengths[(lengths != width) & (lengths != 0)]).size:
        raise InputError(
            f"{file}, column {item.name!r}: the lists differ in length, {width} and {odd[0]}. "
            "Give every point the same number of coordinates."
        )
    present = _values(column.flatten(), item, file).reshape(-1, width)
    if len(present) == len(column):
        return present
    values = np.ma.masked_all((len(column), width), np.float64)
    values[lengths != 0] = present
    return values
