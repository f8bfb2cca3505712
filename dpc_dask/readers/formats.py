"""The table of stored formats, and which of them a path holds."""

import importlib
from dataclasses import dataclass
from types import ModuleType

import fsspec

from dpc_dask.errors import InputError
from dpc_dask.readers.fields import listing
from dpc_dask.readers.files import File, below_root, list_files, reading, without_secrets


@dataclass(frozen=True)
class Format:
    """A table's module has `open_table` and `outline`; any other has `contents`, which gives its arrays."""

    name: str
    module: str
    suffixes: tuple[str, ...] = ()
    is_table: bool = False
    extra: str | None = None  # the optional dependencies that it needs

    def load(self) -> ModuleType:
        try:
            return importlib.import_module(f"dpc_dask.readers.{self.module}")
        except ModuleNotFoundError as error:
            if self.extra is None:
                raise
            raise InputError(
                f"Reading {self.name} needs {error.name}. "
                f'In a checkout of dpc-dask, run: pip install ".[{self.extra}]"'
            ) from None


ZARR = Format("zarr", "zarr_stores")  # known by its metadata file, under any name
TEXT = Format("text", "text", (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".xyz"), is_table=True)
FORMATS = (
    ZARR,
    Format("npy", "npy", (".npy",)),
    Format("parquet", "parquet", (".parquet", ".parq", ".pq"), is_table=True),
    TEXT,
    Format("hdf5", "hdf5", (".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".nc"), extra="hdf5"),
)
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


def identify(path: str) -> tuple[Format, list[File]]:
    """The format at `path` and its data files, in row order. A Zarr store's files are not listed."""
    place = without_secrets(path)
    with reading(path):
        system, root = fsspec.url_to_fs(path)
        system.invalidate_cache()
        if not system.isfile(root) and any(system.isfile(f"{root}/{mark}") for mark in _ZARR_MARKS):
            return ZARR, []
    # Writers leave such files beside their data: _SUCCESS, _temporary/, .part-0.crc.
    files = [file for file in list_files(path) if not any(map(_is_hidden, below_root(file).parts))]
    if not files:
        raise InputError(f"input.path: there are no files at {place}. Check the path.")
    by_suffix = {suffix: entry for entry in FORMATS for suffix in entry.suffixes}
    known = [file for file in files if file.suffix in by_suffix]
    found = {by_suffix[file.suffix]: file for file in known}
    if not found:
        raise InputError(
            f"input.path: {place} is not one Zarr store (it has no zarr.json, .zarray or .zgroup), and no "
            f"file there ends in {listing(by_suffix)}. Save or rename the data as one of these."
        )
    if len(found) > 1:
        raise InputError(
            f"input.path: {place} holds several formats, such as {listing(found.values())}. "
            f"Choose one with a glob, such as *{known[0].suffix}."
        )
    (entry,) = found
    if entry is not TEXT and (packed := [file for file in known if file.compression]):
        raise InputError(f"{packed[0]} is compressed as a whole, so it cannot be read in parts. Unpack it.")
    return entry, known


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name
