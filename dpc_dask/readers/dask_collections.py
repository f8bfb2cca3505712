"""Dask arrays and data frames: a part for each row of blocks, computed in the collection's own graph."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import dask
import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers.arrays import array_source
from dpc_dask.readers.memory import PLACE, as_array, is_frame, library_of, pick_data
from dpc_dask.readers.source import Batch, Part, Selection, Source

_USUAL_BLOCK_BYTES = 2**27  # what Dask aims at, and all that we know of a block of unknown size


def wrap_dask(data: Any, selection: Selection, batch_bytes: int, given: Mapping[str, Any]) -> Source:
    if is_frame(data):
        sample, blocks = data._meta, data.to_delayed()
        heights = list(data.map_partitions(len).compute()) if given else None
    else:
        data = data.to_dask_array() if hasattr(data, "to_dask_array") else data
        if np.isnan(data.shape if given else data.shape[1:]).any():  # `given` is cut where the blocks end
            data = data.copy().compute_chunk_sizes()
        sample = np.empty((0, *data.shape[1:])[: data.ndim], data.dtype)
        blocks = [
            np.ravel(row).tolist() if data.ndim > 1 else row for row in np.atleast_1d(data.to_delayed())
        ]
        heights = None if np.isnan(data.shape).any() or not data.ndim else list(data.chunks[0])
    columns = pick_data(sample, selection, {}).columns
    pieces = {role: _cut(values, role, heights or []) for role, values in given.items()}
    make_part = dask.delayed(partial(_block_part, selection, batch_bytes))
    parts = [
        make_part(block, {role: cuts[place] for role, cuts in pieces.items()})
        for place, block in enumerate(blocks)
    ]
    row_bytes = 8 * (sample.shape[1] if sample.ndim == 2 else 1)
    sizes = heights or [_USUAL_BLOCK_BYTES // row_bytes] * len(parts)
    return Source(
        columns, parts, int(sum(sizes)), heights is not None, decode_bytes=row_bytes * int(max(sizes))
    )


def _cut(values: Any, role: str, heights: list[int]) -> list[Any]:
    """One Delayed for each block's share of `values`."""
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif library_of(values) == "dask" and np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    array: Any = values if library_of(values) == "dask" else as_array(values, f"{role}=")
    if array.shape != (sum(heights),):
        raise InputError(
            f"`{role}` has shape {array.shape}, but {PLACE} has {sum(heights):,} rows. Give one value a row."
        )
    if array is values:
        return list(values.rechunk((tuple(map(int, heights)),)).to_delayed())
    ends = zip(np.cumsum(heights), heights, strict=True)
    return [dask.delayed(array.plan((slice(end - height, end),)))() for end, height in ends]


def _block_part(selection: Selection, batch_bytes: int, block: Any, given: Mapping[str, Any]) -> Part:
    if isinstance(block, list):  # blocks that lie side by side
        join: Any = np.ma.hstack if isinstance(block[0], np.ma.MaskedArray) else np.hstack
        block = block[0] if len(block) == 1 else join(block)
    return partial(_block_batches, block, selection, batch_bytes, given)


def _block_batches(
    block: Any, selection: Selection, batch_bytes: int, given: Mapping[str, Any]
) -> Iterator[Batch]:
    if len(block):
        for part in array_source(pick_data(block, selection, given), batch_bytes, PLACE).parts:
            yield from part()
