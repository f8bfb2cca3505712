"""Data handed over in Python: NumPy, Zarr and Dask arrays, and data frames."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers import fields
from dpc_dask.readers.arrays import Array, Picked, Read, Region, array_source, pick, pick_array
from dpc_dask.readers.source import Selection, Source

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
    if values.dtype.kind == "O" and all(item is None or isinstance(item, Real) for item in values.flat):
        missing = np.equal(values, np.array(None))
        values = np.ma.masked_array(np.where(missing, 0, values).tolist(), missing)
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
        from dpc_dask.readers.dask_collections import wrap_dask

        return wrap_dask(data, selection, batch_bytes, given)
    picked = pick_data(data, selection, given)
    if library_of(data) == "zarr" and selection.missing_chunks == "error":
        from dpc_dask.readers import zarr_stores

        own = [array for array in picked.arrays.values() if array.name.removesuffix("=") not in given]
        zarr_stores.check_chunks(data, [member for array in own for member in array.stored_in], PLACE)
    return array_source(picked, batch_bytes, PLACE)
