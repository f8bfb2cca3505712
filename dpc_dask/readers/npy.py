"""NumPy's .npy files, read in ranges: a mapping would count the whole file as the run's memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import IO, Any

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers.arrays import Array, Region, planned
from dpc_dask.readers.fields import kind_of
from dpc_dask.readers.files import File

_SKIP_BYTES = 16_384  # reading past a gap this long costs about as much as a seek


@dataclass(frozen=True)
class _Layout:
    file: File
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype
    offset: int

    def read(self, region: Region) -> np.ndarray:
        if len(self.shape) == 1:
            return self._read_lines(region[0], slice(0, 1), 1)[:, 0]
        if self.fortran_order:
            return self._read_lines(region[1], region[0], self.shape[0]).T
        return self._read_lines(region[0], region[1], self.shape[1])

    def _read_lines(self, lines: slice, within: slice, length: int) -> np.ndarray:
        """A line is `length` values that are stored together: a row in C order, a column in Fortran order."""
        count, wanted = lines.stop - lines.start, within.stop - within.start
        values = np.empty((count, wanted), self.dtype)
        with self.file.open() as stream:
            if wanted == length:
                self._fill(stream, lines.start * length, values)
            elif (length - wanted) * self.dtype.itemsize > _SKIP_BYTES:
                for line in range(count):
                    self._fill(stream, (lines.start + line) * length + within.start, values[line])
            else:
                step = max(1, 2**20 // (length * self.dtype.itemsize))
                for line in range(0, count, step):
                    whole = np.empty((min(step, count - line), length), self.dtype)
                    self._fill(stream, (lines.start + line) * length, whole)
                    values[line : line + step] = whole[:, within]
        return values

    def _fill(self, stream: Any, start: int, values: np.ndarray) -> None:
        stream.seek(self.offset + start * self.dtype.itemsize)
        if stream.readinto(values.reshape(-1).view(np.uint8)) != values.nbytes:
            raise OSError("the file ends early")


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def contents(file: File) -> Array | Mapping[str, Array]:
    with file.open() as stream:
        layout = _Layout(file, *_read_header(stream), stream.tell())
    dtype, shape = layout.dtype, layout.shape
    if dtype.hasobject:
        raise InputError(f"{file} holds pickled Python objects. Save an array of numbers instead.")
    if file.size < layout.offset + math.prod(shape) * dtype.itemsize:
        raise InputError(f"{file} is too short for its shape, {shape}. Copy or save it again.")
    array = Array("points", shape, kind_of(dtype), planned(layout.read))
    if dtype.names is None or len(shape) != 1:
        return array
    kinds = {name: kind_of(dtype[name]) for name in dtype.names}
    return {name: replace(array, name=name).then(itemgetter(name), kind) for name, kind in kinds.items()}
