"""The block store on a disk or an object store.

Each record is a Zarr v3 array of bytes with one plain chunk; its attributes list the fields and
their checksums. The two files are handled directly, because the zarr library reads a chunk whole and
through one event loop, while a search needs a few pages of many blocks, and a shuffle one slice.
"""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import google_crc32c
import numpy as np

from dpc_dask.errors import DamagedRecordError
from dpc_dask.store.files import files_at, is_url
from dpc_dask.store.records import DONE, Record, Store, copy_folder

METADATA, _CHUNK = "zarr.json", "c.0"
GROUP_METADATA = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": {}}).encode()
_ALIGNMENT = 64
_TEXT = "text"  # a field of strings is stored as a JSON list

# Fields that this process has checked, so that the neighbours of a block do not each read all of it.
_verified: set[Any] = set()
_MOST_VERIFIED = 100_000


class ZarrStore:
    def __init__(self, root: str) -> None:
        self.root, self.files = root, files_at(root)

    def put(self, key: str, record: Record, cuts: np.ndarray | None = None) -> None:
        arrays = {name: np.asarray(value, order="C") for name, value in record.items()}
        attributes: dict[str, Any] = {"fields": {}}
        pieces, size = [], 0
        for name, array in arrays.items():
            dtype = _TEXT if array.dtype.kind == "T" else array.dtype.str
            attributes["fields"][name] = {"dtype": dtype, "shape": array.shape}
        if cuts is None:
            groups = [([array], attributes["fields"][name]) for name, array in arrays.items()]
        else:
            attributes["slices"] = [{"rows": int(rows)} for rows in np.diff(cuts)]
            spans = zip(itertools.pairwise(cuts), attributes["slices"], strict=True)
            groups = [([array[a:b] for array in arrays.values()], entry) for (a, b), entry in spans]
        for members, entry in groups:
            start, checksum = size, 0
            for member in members:
                encoded = _encode(member)
                for piece in encoded, np.zeros(-len(encoded) % _ALIGNMENT, np.uint8):
                    pieces.append(piece)
                    checksum = google_crc32c.extend(checksum, piece)
                    size += len(piece)
            entry["bytes"] = start, size, checksum

        folder = f"{self.root}/{key}"
        self.files.make_folder(folder)
        self.files.write(f"{folder}/{_CHUNK}", [*pieces, bytes(_ALIGNMENT)])
        self.files.write(f"{folder}/{METADATA}", [_array_metadata(size + _ALIGNMENT, attributes)])

    def get(self, key: str) -> Record:
        return _LazyRecord(self, key, self._attributes(key)["fields"])

    def get_slice(self, key: str, index: int) -> Record:
        attributes = self._attributes(key)
        entry = attributes["slices"][index]
        data, record = self._bytes(key, entry["bytes"]), {}
        for name, field in attributes["fields"].items():
            record[name] = _decode(data, field["dtype"], [entry["rows"], *field["shape"][1:]])
            data = data[record[name].nbytes + -record[name].nbytes % _ALIGNMENT :]
        return record

    def _attributes(self, key: str) -> dict[str, Any]:
        try:
            return _parse_attributes(self.files.read(f"{self.root}/{key}/{METADATA}"))
        except FileNotFoundError:
            raise DamagedRecordError(self.root, key, "is missing") from None
        except (ValueError, KeyError):
            raise DamagedRecordError(self.root, key, "has damaged metadata") from None

    def _bytes(self, key: str, span: list[int]) -> np.ndarray:
        (start, stop, checksum), path = span, f"{self.root}/{key}/{_CHUNK}"
        try:
            version = self.files.version(path)
            data = np.frombuffer(self.files.view(path, start, stop), np.uint8)
        except FileNotFoundError:
            raise DamagedRecordError(self.root, key, "is missing") from None
        identity = hash((path, version, start, checksum))
        if version is None or identity not in _verified:
            if len(data) != stop - start or google_crc32c.value(data) != checksum:
                raise DamagedRecordError(self.root, key, "fails its checksum")
            if len(_verified) > _MOST_VERIFIED:
                _verified.clear()
            _verified.add(identity)
        return data

    def has(self, key: str) -> bool:
        return self.files.exists(f"{self.root}/{key}/{METADATA}")

    def folders(self) -> list[str]:
        return [name for name in self.files.list(self.root) if "." not in name]

    def names(self, folder: str) -> list[str]:
        names = [name for name in self.files.list(f"{self.root}/{folder}") if "." not in name]
        return sorted(names, key=lambda name: name == DONE)

    def create(self, folder: str) -> None:
        for group in self.root, f"{self.root}/{folder}":
            if not self.files.exists(f"{group}/{METADATA}"):
                self.files.make_folder(group)
                self.files.write(f"{group}/{METADATA}", [GROUP_METADATA])

    def drop(self, folder: str) -> None:
        self.files.remove(f"{self.root}/{folder}/{DONE}/{METADATA}")  # first, in case we are cut off
        self.files.remove(f"{self.root}/{folder}")

    def adopt(self, other: Store, folder: str) -> None:
        if not isinstance(other, ZarrStore) or _protocol(other.root) != _protocol(self.root):
            copy_folder(other, self, folder)
            return
        self.create(folder)
        for name in other.names(folder):
            key = f"{folder}/{name}"
            self.files.make_folder(f"{self.root}/{key}")
            try:
                for file in _CHUNK, METADATA:
                    self.files.share(f"{other.root}/{key}/{file}", f"{self.root}/{key}/{file}")
            except FileNotFoundError:
                raise DamagedRecordError(other.root, key, "is missing") from None


class _LazyRecord(Mapping[str, np.ndarray]):
    """Reads, and checks, each field when it is first asked for."""

    def __init__(self, store: ZarrStore, key: str, fields: dict[str, Any]) -> None:
        self._store, self._key, self._fields = store, key, fields
        self._loaded: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._loaded:
            field = self._fields[name]
            data = self._store._bytes(self._key, field["bytes"])
            self._loaded[name] = _decode(data, field["dtype"], field["shape"])
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def _protocol(path: str) -> str:
    return path.split("://")[0] if is_url(path) else ""


def _encode(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "T":
        return np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
    return array.reshape(-1).view(np.uint8)


def _decode(data: np.ndarray, dtype: str, shape: list[int]) -> np.ndarray:
    if dtype == _TEXT:
        return np.array(json.loads(data.tobytes().rstrip(b"\0")), np.dtypes.StringDType())
    return np.ndarray(shape, dtype, data)


@functools.lru_cache(256)  # a shuffle reads each source's list of slices once for every destination
def _parse_attributes(metadata: bytes) -> dict[str, Any]:
    attributes = json.loads(metadata)["attributes"]
    if google_crc32c.value(attributes["layout"].encode()) != attributes["checksum"]:
        raise ValueError("wrong checksum")
    return json.loads(attributes["layout"])


def _array_metadata(size: int, attributes: dict[str, Any]) -> bytes:
    layout = json.dumps(attributes, separators=(",", ":"))
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [size],
        "data_type": "uint8",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [size]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [{"name": "bytes"}],
        "attributes": {"layout": layout, "checksum": google_crc32c.value(layout.encode())},
    }
    return json.dumps(metadata).encode()
