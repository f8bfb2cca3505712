"""Opens stored data of any format as a source."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dpc_dask.errors import InputError
from dpc_dask.readers import fields
from dpc_dask.readers.arrays import array_source, pick
from dpc_dask.readers.batches import check_alike, concatenate
from dpc_dask.readers.files import File, fingerprint, list_files, reading, without_secrets
from dpc_dask.readers.formats import ZARR, Format, identify
from dpc_dask.readers.source import Selection, Source


def path_of(selection: Selection) -> str:
    if not selection.path:
        raise InputError("input.path is missing. Set it to the file, folder or URL of the data.")
    return selection.path


def open_source(selection: Selection, batch_bytes: int) -> Source:
    """Opens `selection.path`, reading only metadata or a head."""
    path = path_of(selection)
    entry, files = identify(path)
    if entry is ZARR:
        return _open_zarr(path, selection, batch_bytes)
    unused = ["missing_chunks", "array"] if entry.is_table else ["missing_chunks"]
    fields.refuse_settings(selection, unused, f"the input's format is {entry.name}")
    if entry.is_table:
        source = entry.load().open_table(files, selection, batch_bytes)
    else:
        source = _open_array_files(entry, files, selection, batch_bytes)
    return replace(source, fingerprint=partial(files_fingerprint, path))


def _open_zarr(path: str, selection: Selection, batch_bytes: int) -> Source:
    place, module = without_secrets(path), ZARR.load()
    with reading(path):
        node = module.open_node(path)
        picked = pick(module.contents(node), selection, place)
        members = [member for array in picked.arrays.values() for member in array.stored_in]
        if selection.missing_chunks == "error":
            module.check_chunks(node, members, place)
    return replace(
        array_source(picked, batch_bytes, place), fingerprint=partial(zarr_fingerprint, path, members)
    )


def _open_array_files(entry: Format, files: Sequence[File], selection: Selection, batch_bytes: int) -> Source:
    module, picks = entry.load(), []
    for file in files:
        with reading(str(file)):
            picks.append(pick(module.contents(file), selection, str(file)))
        check_alike(picks[0].choice, picks[-1].choice, files[0], file)
    return concatenate(
        [array_source(picked, batch_bytes, str(file)) for picked, file in zip(picks, files, strict=True)]
    )


def files_fingerprint(path: str) -> str:
    return fingerprint(identify(path)[1])


def zarr_fingerprint(path: str, members: Sequence[str]) -> str:
    """Covers only the arrays that are read, so that work elsewhere in the group leaves a run valid."""
    return fingerprint(file for member in members for file in list_files(path, member))
