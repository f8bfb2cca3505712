"""Data handed over in Python: NumPy, Zarr and Dask arrays, and data frames."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers import fields
from dpc_dask.readers.arrays import Array, Picked, Read, Region, array_source, pick, pick_array
from dpc_dask.readers.source import Batch, Selection, Source

PLACE = "the data"


def library_of(data: Any) -> str:
    """Known without importing the library, and true of subclasses too."""
    names = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    return next((name for name in ("dask", "zarr", "pandas", "scipy") if name in names), "numpy")


def is_frame(data: Any) -> bool:
    return library_of(data) in ("pandas", "dask") and hasattr(type(data), "columns")


def as_array(data: Any, name: str) -> Array:
    if library_of(data) == "zarr":
        from dpc_dask.readers import zarr_stores

        return replace(zarr_stores.as_array(data, ""), name=name)
    if library_of(data) == "scipy":
        raise InputError(
            f"`{name}` is a sparse matrix. Pass a dense one, from .toarray() or a reduction by SVD."
        )
    if library_of(data) == "pandas" and data.ndim == 1:
        from dpc_dask.readers import frames

        field = frames.field_of(name, data)
        values = frames.column_values(data, field)
        return Array(name, values.shape, field.kind, partial(_plan_slice, values))
    try:
        values = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    except ValueError:
        raise InputError(
            f"The rows of `{name}` differ in length. Give each the same number of values."
        ) from None
    if values.dtype.kind == "O" and all(
        item is None or isinstance(item, int | float) for item in values.flat
    ):
        values = np.ma.masked_array(
            np.where(np.equal(values, np.array(None)), 0, values).tolist(), np.equal(values, np.array(None))
        )
    return Array(name, values.shape, fields.kind_of(values.dtype), partial(_plan_slice, values))


def _plan_slice(values: np.ndarray, region: Region) -> Read:
    return partial(np.asanyarray, values[region])


def pick_data(data: Any, selection: Selection, given: Mapping[str, Any]) -> Picked:
    """`given` holds the arrays that were passed for some roles."""
    roles = {role: as_array(values, f"{role}=") for role, values in given.items()}
    for role, array in roles.items():
        fields.refuse_settings(selection, [role], f"{role} was also passed as an array")
        fields.check_role(role, array.field)
    if is_frame(data):
        picked = _pick_frame(data, selection)
    elif library_of(data) == "zarr" and not hasattr(data, "shape"):
        from dpc_dask.readers import zarr_stores

        picked = pick(zarr_stores.contents(data), selection, PLACE)
    else:
        fields.refuse_settings(selection, ("array", *fields.ROLES), f"{PLACE} is a single array")
        picked = pick_array(as_array(data, "points"), selection, PLACE, {})
    choice = replace(
        picked.choice, roles=picked.choice.roles | {role: array.field for role, array in roles.items()}
    )
    return replace(
        picked, choice=choice, arrays={**picked.arrays, **{array.name: array for array in roles.values()}}
    )


def _pick_frame(frame: Any, selection: Selection) -> Picked:
    from dpc_dask.readers import frames

    fields.refuse_settings(selection, ["array"], f"{PLACE} is a data frame")
    choice = fields.choose(frames.frame_fields(frame), selection, "the data frame")
    labels = {str(label): label for label in frame.columns}
    return Picked(choice, {name: as_array(frame[labels[name]], name) for name in choice.names})


def wrap(data: Any, selection: Selection, batch_bytes: int, given: Mapping[str, Any]) -> Source:
    if library_of(data) != "zarr":
        fields.refuse_settings(selection, ["missing_chunks"], f"{PLACE} is not a Zarr array")
    if library_of(data) == "dask":
        return _wrap_dask(data, selection, batch_bytes, given)
    picked = pick_data(data, selection, given)
    if library_of(data) == "zarr" and selection.missing_chunks == "error":
        from dpc_dask.readers import zarr_stores

        own = [array for array in picked.arrays.values() if array.name.removesuffix("=") not in given]
        zarr_stores.check_chunks(data, [member for array in own for member in array.stored_in], PLACE)
    return array_source(picked, batch_bytes, PLACE)


def _wrap_dask(data: Any, selection: Selection, batch_bytes: int, given: Mapping[str, Any]) -> Source:
    import dask

    if not is_frame(data) and hasattr(data, "to_dask_array"):
        data = data.to_dask_array()
    if is_frame(data):
        heights, sample = [np.nan] * data.npartitions, data._meta
    else:
        if np.isnan(data.shape[1:]).any():
            data = data.copy().compute_chunk_sizes()
        heights = list(data.chunks[0]) if data.ndim else []
        sample = np.empty((0, *data.shape[1:])[: data.ndim], data.dtype)
    columns = pick_data(sample, selection, {}).columns
    if given and np.isnan(heights).any():  # the arrays must be cut where the blocks end
        heights = list(data.map_partitions(len).compute()) if is_frame(data) else None
        heights = heights or list(data.copy().compute_chunk_sizes().chunks[0])
    blocks = data.to_delayed() if is_frame(data) else data.to_delayed().reshape(len(heights), -1).tolist()
    pieces = {role: _cut(values, role, heights) for role, values in given.items()}
    make_part = dask.delayed(partial(_block_part, selection, batch_bytes))
    parts = [
        make_part(block, {role: cuts[place] for role, cuts in pieces.items()})
        for place, block in enumerate(blocks)
    ]
    exact = not np.isnan(heights).any()
    # Dask aims at blocks of about this size, which is all that we know of unknown ones.
    heights = [2**27 // (8 * len(columns)) if np.isnan(height) else int(height) for height in heights]
    width = sample.shape[1] if sample.ndim == 2 else 1
    return Source(columns, parts, sum(heights), exact, decode_bytes=8 * width * max(heights))


def _cut(values: Any, role: str, heights: list[Any]) -> list[Any]:
    import dask.array

    lazy = library_of(values) == "dask"
    if lazy and hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif lazy and np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    array = None if lazy else as_array(values, f"{role}=")
    shape = values.shape if array is None else array.shape
    if shape != (sum(heights),):
        raise InputError(
            f"`{role}` has shape {shape}, but {PLACE} has {sum(heights):,} rows. Give one value a row."
        )
    if array is None:
        return list(values.rechunk((tuple(heights),)).to_delayed())
    ends = np.cumsum(heights)
    reads = [array.plan((slice(end - height, end),)) for end, height in zip(ends, heights, strict=True)]
    return [dask.delayed(read)() for read in reads]


def _block_part(selection: Selection, batch_bytes: int, block: Any, given: Mapping[str, Any]) -> Any:
    if isinstance(block, list):  # a row of a Dask array's blocks
        join = np.ma.hstack if isinstance(block[0], np.ma.MaskedArray) else np.hstack
        block = block[0] if len(block) == 1 else join(block)
    return partial(_block_batches, block, selection, batch_bytes, given)


def _block_batches(
    block: Any, selection: Selection, batch_bytes: int, given: Mapping[str, Any]
) -> Iterator[Batch]:
    if len(block):
        for part in array_source(pick_data(block, selection, given), batch_bytes, PLACE).parts:
            yield from part()
