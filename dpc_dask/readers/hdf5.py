"""HDF5 files, also those of netCDF-4 and AnnData."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import h5py
import numpy as np

from dpc_dask.readers import groups
from dpc_dask.readers.arrays import Array, Region, planned
from dpc_dask.readers.fields import kind_of
from dpc_dask.readers.files import File


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    if "://" in file.origin:
        with file.open() as stream, h5py.File(stream, "r") as root:
            yield root
    else:  # by name, so that links to other files resolve
        with h5py.File(file.path, "r") as root:
            yield root


def contents(file: File) -> Mapping[str, Array]:
    with _opened(file) as root:
        return dict(groups.walk(root, groups.Tree(_members, partial(_as_array, file))))


def _members(group: Any) -> list[tuple[str, Any]]:
    return [(key, node) for key, node in group.items() if isinstance(node, h5py.Group | h5py.Dataset)]


def _as_array(file: File, dataset: Any, name: str) -> Array:
    array = Array(
        name,
        dataset.shape or (),
        kind_of(dataset.dtype),
        planned(_read, file, dataset.name),
        chunk_rows=dataset.chunks[0] if dataset.chunks else 1,
        is_index=dataset.is_scale,
    )
    return groups.unpacked(array, dataset.attrs)


def _read(file: File, name: str, region: Region) -> np.ndarray:
    with _opened(file) as root:
        return root[name][region]
