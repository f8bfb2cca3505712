"""Reads points as people hold them. Each format's library is imported only when that format is met."""

from typing import Any

from dpc_dask.readers import memory
from dpc_dask.readers.description import Description, describe
from dpc_dask.readers.fields import MAX_COLUMNS, Field
from dpc_dask.readers.matrix import Matrix, open_matrix, wrap_matrix
from dpc_dask.readers.source import Batch, Part, Selection, Source
from dpc_dask.readers.stored import open_source

__all__ = [
    "MAX_COLUMNS",
    "Batch",
    "Description",
    "Field",
    "Matrix",
    "Part",
    "Selection",
    "Source",
    "describe",
    "open_matrix",
    "open_source",
    "wrap",
    "wrap_matrix",
]


def wrap(
    data: Any,
    selection: Selection,
    batch_bytes: int,
    *,
    weight: Any = None,
    id: Any = None,
    truth: Any = None,
) -> Source:
    """A source over an array or data frame, which is never modified. Keywords hold one value a row."""
    given = {"weight": weight, "id": id, "truth": truth}
    return memory.wrap(data, selection, batch_bytes, {role: v for role, v in given.items() if v is not None})
