"""A result: named arrays, attributes and a model. It lives in memory or in a Zarr v3 group."""

import json
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.store.files import files_at
from dpc_dask.store.records import MemoryStore, Store
from dpc_dask.store.zarr_records import METADATA, ZarrStore

FORMAT = "dpc-dask"
FORMAT_VERSION = 1


class StoredResult(Protocol):
    """Array names are paths in the group, such as `labels` or `affinity/exemplars`."""

    @property
    def model(self) -> Store: ...

    def attributes(self, group: str = "") -> dict[str, Any]: ...

    def __contains__(self, name: str) -> bool: ...

    def array(self, name: str) -> Any:
        """An array that any worker can slice."""

    def create(self, name: str, rows: int, dtype: Any, chunk_rows: int, dimension: str) -> Any:
        """An array that any worker can write whole chunks of."""

    def set_attributes(self, attributes: dict[str, Any], group: str = "") -> None:
        """Those of the root come last: they complete the result."""


def put_array(result: StoredResult, name: str, values: np.ndarray, dimension: str) -> None:
    result.create(name, len(values), values.dtype, max(len(values), 1), dimension)[:] = values


@dataclass
class MemoryResult:
    model: Store = field(default_factory=MemoryStore)
    _arrays: dict[str, np.ndarray] = field(default_factory=dict)
    _attributes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def attributes(self, group: str = "") -> dict[str, Any]:
        return self._attributes[group]

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def array(self, name: str) -> Any:
        return self._arrays[name]

    def create(self, name: str, rows: int, dtype: Any, chunk_rows: int, dimension: str) -> Any:
        self._arrays[name] = np.empty(rows, dtype)
        return self._arrays[name]

    def set_attributes(self, attributes: dict[str, Any], group: str = "") -> None:
        self._attributes[group] = attributes


class ZarrResult:
    def __init__(self, path: str) -> None:
        self.path, self.files = path, files_at(path)
        self.model = ZarrStore(f"{path}/model")

    def _group_file(self, group: str) -> str:
        return "/".join(filter(None, [self.path, group, METADATA]))

    def attributes(self, group: str = "") -> dict[str, Any]:
        return json.loads(self.files.read(self._group_file(group)))["attributes"]

    def is_complete(self) -> bool:
        """Whether this is a finished result of ours."""
        try:
            return self.attributes().get("format") == FORMAT
        except (OSError, ValueError, KeyError):
            return False

    def __contains__(self, name: str) -> bool:
        return self.files.exists(f"{self.path}/{name}/{METADATA}")

    def array(self, name: str) -> Any:
        import zarr

        return zarr.open_array(f"{self.path}/{name}", mode="r", zarr_format=3)

    def create(self, name: str, rows: int, dtype: Any, chunk_rows: int, dimension: str) -> Any:
        import zarr
        from zarr.codecs import BloscCodec, Crc32cCodec

        packs_well = np.dtype(dtype).kind == "T" or np.dtype(dtype).itemsize <= 4
        array = zarr.create_array(
            f"{self.path}/{name}",  # by its full path, so that no root group appears before the end
            shape=(rows,),
            chunks=(max(min(chunk_rows, rows), 1),),
            dtype=str if np.dtype(dtype).kind == "T" else dtype,
            compressors=[*[BloscCodec(cname="lz4", clevel=1)] * packs_well, Crc32cCodec()],
            dimension_names=[dimension],
            overwrite=True,
        )
        return array.with_config({"write_empty_chunks": True})  # so that a missing chunk is always damage

    def set_attributes(self, attributes: dict[str, Any], group: str = "") -> None:
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self.files.write(self._group_file(group), [json.dumps(metadata, indent=1, allow_nan=False).encode()])


def open_stored(path: str) -> ZarrResult:
    result = ZarrResult(path)
    if not result.is_complete():
        raise InputError(f"{path} is not a finished dpc-dask result.")
    if result.attributes()["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer dpc-dask. Upgrade to read it.")
    return result
