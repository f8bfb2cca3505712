"""A result: named arrays, attributes and a model. It lives in memory or in a Zarr v3 group."""

import functools
import json
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dpc_dask.errors import DamagedRecordError, InputError
from dpc_dask.store.contents import check_token, damaged_files, metadata_is_whole, seal
from dpc_dask.store.files import files_at, same_system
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

    def adopt_array(self, other: "StoredResult", name: str) -> bool:
        """Take over an array of another result without rewriting it, if it is whole and can be shared."""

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

    def adopt_array(self, other: StoredResult, name: str) -> bool:
        return False  # its owner may have changed the other's arrays in place

    def set_attributes(self, attributes: dict[str, Any], group: str = "") -> None:
        self._attributes[group] = attributes


class ZarrResult:
    """Once its attributes are read, it stands for that result, and not for a later one at the same path."""

    def __init__(self, path: str) -> None:
        self.path, self.files = path, files_at(path)
        self.model = ZarrStore(f"{path}/model")
        self._root: dict[str, Any] | None = None

    def _group_file(self, group: str) -> str:
        return "/".join(filter(None, [self.path, group, METADATA]))

    def attributes(self, group: str = "") -> dict[str, Any]:
        if not group and self._root is not None:
            return self._root
        try:
            attributes = json.loads(self.files.read(self._group_file(group)))["attributes"]
        finally:
            check_token(self.path, self._token)
        if not group:
            self._root = attributes
        return attributes

    @property
    def _token(self) -> str | None:
        return (self._root or {}).get("token")

    def is_complete(self, format: str = FORMAT) -> bool:
        """Whether this is a finished result of ours."""
        try:
            return self.attributes().get("format") == format
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return False

    def check_version(self) -> None:
        if self.attributes().get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer dpc-dask. Upgrade to use it.")

    @functools.cached_property
    def damage(self) -> list[str]:
        """The files that are missing or corrupt. Their stages are hidden from the model."""
        damaged = damaged_files(self.path, self.attributes())
        self.model.hidden |= {name.split("/")[1] for name in damaged if name.startswith("model/")}
        return damaged

    def __contains__(self, name: str) -> bool:
        if self._token is not None:
            return name in self.attributes()["members"]
        return self.files.exists(f"{self.path}/{name}/{METADATA}")

    def array(self, name: str) -> Any:
        import zarr

        from dpc_dask.store.array_store import ArrayStore

        if (
            self._token is not None
            and name in self
            and not metadata_is_whole(self.path, name, self.attributes())
        ):
            check_token(self.path, self._token)
            raise DamagedRecordError(self.path, name, "has missing or damaged metadata")
        return zarr.open_array(ArrayStore(self.path, name, self._token, True), mode="r", zarr_format=3)

    def _make_folders(self, name: str) -> None:
        parts = [*name.split("/"), "c"]
        for depth in range(1, len(parts) + 1):
            self.files.make_folder("/".join([self.path, *parts[:depth]]))

    def create(self, name: str, rows: int, dtype: Any, chunk_rows: int, dimension: str) -> Any:
        import zarr
        from zarr.codecs import BloscCodec, Crc32cCodec

        from dpc_dask.store.array_store import ArrayStore

        self._make_folders(name)
        array = zarr.create_array(
            ArrayStore(self.path, name, None, False),
            shape=(rows,),
            chunks=(max(min(chunk_rows, rows), 1),),
            dtype=str if np.dtype(dtype).kind == "T" else dtype,
            compressors=[BloscCodec(cname="lz4", clevel=1), Crc32cCodec()],
            dimension_names=[dimension],
        )
        return array.with_config({"write_empty_chunks": True})  # so that a missing chunk is always damage

    def adopt_array(self, other: StoredResult, name: str) -> bool:
        if not (isinstance(other, ZarrResult) and same_system(self.path, other.path) and name in other):
            return False
        if any(path.startswith(f"{name}/") for path in other.damage):
            return False
        self._make_folders(name)
        paths = [f"{name}/{METADATA}", *(f"{name}/c/{index}" for index in range(other.array(name).nchunks))]
        self.files.share([(f"{other.path}/{path}", f"{self.path}/{path}") for path in paths])
        check_token(other.path, other._token)
        return True

    def set_attributes(self, attributes: dict[str, Any], group: str = "") -> None:
        self._write_group(group, attributes=attributes)

    def _write_group(self, group: str, **fields: Any) -> None:
        metadata = {"zarr_format": 3, "node_type": "group", **fields}
        self.files.write(self._group_file(group), [json.dumps(metadata, indent=1, allow_nan=False).encode()])

    def seal(self) -> None:
        """Note what a finished draft consists of. xarray warns unless the metadata is consolidated."""
        attributes = self.attributes() | seal(self.path)
        members = {
            name: json.loads(self.files.read(self._group_file(name)))
            for name in [*attributes["members"], "model"]
        }
        consolidated = {"kind": "inline", "must_understand": False, "metadata": members}
        self._write_group("", attributes=attributes, consolidated_metadata=consolidated)


def open_stored(path: str) -> ZarrResult:
    result = ZarrResult(path)
    if not result.is_complete():
        raise InputError(f"{path} is not a finished dpc-dask result.")
    result.check_version()
    return result
