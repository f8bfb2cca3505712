"""pandas data frames."""

from typing import Any

import numpy as np
import pandas as pd

from dpc_dask.errors import InputError
from dpc_dask.readers.fields import Field, Kind, kind_of


def frame_fields(frame: Any) -> list[Field]:
    columns = [field_of(str(name), column) for name, column in frame.items()]
    names = [field.name for field in columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The data frame has several columns named {twice!r}. Rename them.")
    return columns


def field_of(name: str, column: Any) -> Field:
    return Field(name, _kind(column))


def _kind(column: Any) -> Kind:
    dtype = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    if dtype == np.dtype(object):
        inferred = pd.api.types.infer_dtype(column)
        numbers: dict[str, Kind] = {"integer": "integer", "floating": "float", "mixed-integer-float": "float"}
        return numbers.get(inferred, "float" if inferred == "decimal" else "text")
    return kind_of(dtype)


def column_values(column: Any, field: Field) -> np.ndarray:
    if field.kind == "text":
        return (
            column.to_numpy(object, na_value=None)
            if column.dtype != "category"
            else np.asarray(column, object)
        )
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.to_numpy()
    missing = column.isna().to_numpy()
    present = column[~missing].to_numpy(np.float64 if field.kind == "float" else None)
    present = np.array(present.tolist()) if present.dtype.kind == "O" else present
    values = np.zeros(len(column), present.dtype)
    values[~missing] = present
    return np.ma.masked_array(values, missing)
