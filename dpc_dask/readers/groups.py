"""Finds the arrays of a Zarr or HDF5 group, and undoes the encodings of xarray, netCDF and AnnData."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dpc_dask.readers.arrays import Array, Read, Region


@dataclass(frozen=True)
class Tree:
    """How to walk one library's groups."""

    members: Callable[[Any], Iterable[tuple[str, Any]]]
    as_array: Callable[[Any, str], Array]  # takes a node that has a shape, and its name


def walk(group: Any, tree: Tree, prefix: str = "") -> Iterator[tuple[str, Array]]:
    for key, node in sorted(tree.members(group), key=lambda member: member[0]):
        name = prefix + key
        encoding = str(node.attrs.get("encoding-type", ""))
        if hasattr(node, "shape"):
            yield name, tree.as_array(node, name)
        elif encoding == "categorical":
            codes, categories = (
                tree.as_array(node[part], f"{name}/{part}") for part in ("codes", "categories")
            )
            yield name, _combined(name, codes, categories, _plan_categorical, categories.kind)
        elif encoding.startswith("nullable-"):
            values, mask = (tree.as_array(node[part], f"{name}/{part}") for part in ("values", "mask"))
            yield name, _combined(name, values, mask, _plan_nullable, values.kind)
        elif encoding.endswith("_matrix"):  # sparse: listed, so that choosing it gets a plain refusal
            yield (
                name,
                replace(tree.as_array(node["data"], name), kind="other", shape=tuple(node.attrs["shape"])),
            )
        else:
            yield from walk(node, tree, f"{name}/")


def _combined(name: str, main: Array, helper: Array, plan: Callable[..., Read], kind: Any) -> Array:
    stored_in = main.stored_in + helper.stored_in
    return replace(main, name=name, kind=kind, plan=partial(plan, main, helper), stored_in=stored_in)


def _plan_categorical(codes: Array, categories: Array, region: Region) -> Read:
    return partial(_read_categorical, codes.plan(region), categories.plan((slice(0, categories.shape[0]),)))


def _read_categorical(read_codes: Read, read_categories: Read) -> np.ndarray:
    codes = read_codes()
    return np.ma.masked_array(read_categories()[codes], codes < 0)


def _plan_nullable(values: Array, mask: Array, region: Region) -> Read:
    return partial(_read_nullable, values.plan(region), mask.plan(region))


def _read_nullable(read_values: Read, read_mask: Read) -> np.ndarray:
    return np.ma.masked_array(read_values(), read_mask())


def unpacked(array: Array, attributes: Mapping[str, Any]) -> Array:
    """Applies the CF conventions' packing and missing values, as xarray does on reading."""
    if not array.field.is_numeric:
        return array
    marks = [attributes.get(key) for key in ("_FillValue", "missing_value")]
    # JSON has no NaN, so xarray writes a float's mark to Zarr v3 as base64.
    if isinstance(marks[0], str) and marks[0].endswith("="):
        marks[0] = np.frombuffer(base64.b64decode(marks[0]), "<f8")
    numbers = [mark for mark in marks if not isinstance(mark, str | bytes | None)]
    missing = [value for mark in numbers for value in np.ravel(mark) if value == value]
    if missing:
        array = array.then(partial(_mask, missing), array.kind)
    if array.kind == "integer" and attributes.get("_Unsigned") == "true":
        array = array.then(_as_unsigned, "integer")
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = attributes.get("scale_factor", 1.0), attributes.get("add_offset", 0.0)
        array = array.then(partial(_rescale, scale, offset), "float")
    return array


def _mask(missing: list[Any], values: np.ndarray) -> np.ndarray:
    return np.ma.masked_array(values, np.isin(values, np.array(missing).astype(values.dtype)))


def _as_unsigned(values: np.ndarray) -> np.ndarray:
    return values.astype(f"u{values.itemsize}")


def _rescale(scale: float, offset: float, values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64) * scale + offset
