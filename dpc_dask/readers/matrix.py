"""Square matrices of precomputed distances, read tile by tile."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers import fields, memory
from dpc_dask.readers.arrays import Array
from dpc_dask.readers.batches import as_floats
from dpc_dask.readers.files import reading, without_secrets
from dpc_dask.readers.formats import ZARR, identify
from dpc_dask.readers.source import Selection
from dpc_dask.readers.stored import files_fingerprint, path_of, zarr_fingerprint


@dataclass(frozen=True)
class Matrix:
    """Picklable. Its values are not judged here."""

    _array: Array
    _place: str
    _fingerprint: Callable[[], str] | None = None

    def __post_init__(self) -> None:
        shape = self._array.shape
        if len(shape) != 2 or shape[0] != shape[1]:
            raise InputError(
                f"Precomputed distances must be a square matrix, but {self._place} has shape {shape}. If it "
                "holds points, choose another metric; if it is condensed, expand it with SciPy's squareform."
            )
        if not self._array.field.is_numeric:
            raise InputError(
                f"{self._place} does not hold a dense array of real numbers, as distances must be."
            )

    @property
    def rows(self) -> int:
        return self._array.shape[0]

    def tile(self, rows: slice, columns: slice) -> np.ndarray:
        """float64 in C order; it may be a view of a matrix in memory. The slices take no step."""
        region = tuple(slice(*span.indices(self.rows)[:2]) for span in (rows, columns))
        with reading(self._place):
            return as_floats(self._array.plan(region)())

    def fingerprint(self) -> str | None:
        """Changes whenever the stored data does. None for a matrix in memory."""
        return self._fingerprint() if self._fingerprint else None


def wrap_matrix(array: Any) -> Matrix:
    return Matrix(memory.as_array(array, "distances"), "the matrix")


def is_pair_list(selection: Selection) -> bool:
    """Whether the distances are a table of `i j distance` lines."""
    return identify(path_of(selection))[0].is_table


def open_matrix(selection: Selection) -> Matrix:
    path = path_of(selection)
    place, (entry, files) = without_secrets(path), identify(path)
    if entry.is_table or len(files) > 1:
        raise InputError(f"{place} is no matrix. Store it as one Zarr array, .npy file or HDF5 data set.")
    fields.refuse_settings(selection, ("columns", *fields.ROLES), "the input is a matrix of distances")
    module = entry.load()
    with reading(path):
        if entry is not ZARR:
            fields.refuse_settings(selection, ["missing_chunks"], f"the input's format is {entry.name}")
            array = _pick_matrix(module.contents(files[0]), selection, place)
            return Matrix(array, place, partial(files_fingerprint, path))
        node = module.open_node(path)
        array = _pick_matrix(module.contents(node), selection, place)
        matrix = Matrix(array, place, partial(zarr_fingerprint, path, array.stored_in))
        if selection.missing_chunks == "error":
            module.check_chunks(node, array.stored_in, place)
    return matrix


def _pick_matrix(contents: Array | Mapping[str, Array], selection: Selection, place: str) -> Array:
    if isinstance(contents, Array):
        fields.refuse_settings(selection, ["array"], f"{place} is a single array")
        return contents
    members = [array.field for array in contents.values()]
    if selection.array is not None:
        return contents[fields.find(members, selection.array.strip("/"), "array", place).name]
    square = [array for array in contents.values() if array.shape[:1] * 2 == array.shape != ()]
    if len(square) != 1:
        raise InputError(
            f"Name the square matrix with input.array. {place} holds: {fields.listing(members)}."
        )
    return square[0]
