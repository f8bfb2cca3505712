"""The block store on a disk or an object store.

Each record is a Zarr v3 array of bytes with one plain chunk; its attributes list the fields and
their checksums. The two files are handled directly, because the zarr library reads a chunk whole and
through one event loop, while a search needs a few pages of many blocks, and a shuffle one slice.
"""

import functools
import itertools
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import google_crc32c
import numpy as np

from dpc_dask.errors import DamagedRecordError
from dpc_dask.store.cache import cached
from dpc_dask.store.files import GONE, files_at, is_url, same_system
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
        self.hidden: set[str] = set()  # damaged folders, which count as absent
        self._remote = is_url(root)
        self._epoch = uuid.uuid4().hex  # processes remember what they read only under this
        self._drops = 0  # and metadata under this too, since a dropped folder may be made again

    def forget(self) -> None:
        """Have every process read and check the records anew."""
        self._epoch = uuid.uuid4().hex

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
        data, record = self._bytes(key, entry["bytes"], once=True), {}
        for name, field in attributes["fields"].items():
            record[name] = _decode(data, field["dtype"], [entry["rows"], *field["shape"][1:]])
            data = data[record[name].nbytes + -record[name].nbytes % _ALIGNMENT :]
        return record

    def _attributes(self, key: str) -> dict[str, Any]:
        path = f"{self.root}/{key}/{METADATA}"
        try:
            if key.endswith(DONE):  # it tells whether a stage still stands
                return _parse_attributes(self.files.read(path))
            return _parse_attributes(cached((self._epoch, self._drops, path), lambda: self.files.read(path)))
        except FileNotFoundError:
            raise DamagedRecordError(self.root, key, "is missing") from None
        except (ValueError, KeyError, TypeError):
            raise DamagedRecordError(self.root, key, "has damaged metadata") from None

    def _bytes(self, key: str, span: list[int], once: bool = False) -> np.ndarray:
        path = f"{self.root}/{key}/{_CHUNK}"
        try:
            if once:
                return self._read_checked(key, *span)
            if self._remote:
                return cached((self._epoch, path, *span), lambda: self._read_checked(key, *span))
            status = os.stat(path)
            identity = hash((path, status.st_ino, status.st_size, status.st_mtime_ns, self._epoch, *span))
            if identity in _verified:
                return np.frombuffer(self.files.view(path, span[0], span[1]), np.uint8)
            data = self._read_checked(key, *span)
        except FileNotFoundError:
            raise DamagedRecordError(self.root, key, "is missing") from None
        if len(_verified) > _MOST_VERIFIED:
            _verified.clear()
        _verified.add(identity)
        return data

    def _read_checked(self, key: str, start: int, stop: int, checksum: int) -> np.ndarray:
        data = np.frombuffer(self.files.view(f"{self.root}/{key}/{_CHUNK}", start, stop), np.uint8)
        if len(data) != stop - start or google_crc32c.value(data) != checksum:
            raise DamagedRecordError(self.root, key, "fails its checksum")
        return data

    def is_whole(self, key: str) -> bool:
        try:
            attributes = self._attributes(key)
            for entry in attributes.get("slices") or attributes["fields"].values():
                self._bytes(key, entry["bytes"], once=True)
        except DamagedRecordError:
            return False
        return True

    def has(self, key: str) -> bool:
        return key.split("/")[0] not in self.hidden and self.files.exists(f"{self.root}/{key}/{METADATA}")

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
        self.files.discard(f"{self.root}/{folder}", f"{DONE}/{METADATA}")
        self._drops += 1

    def sweep(self) -> None:
        """Finish the drops of a run that was cut off."""
        for name in self.files.list(self.root):
            if name.endswith(GONE):
                self.files.remove(f"{self.root}/{name}")

    def clear(self) -> None:
        for folder in self.folders():
            self.files.remove_file(f"{self.root}/{folder}/{DONE}/{METADATA}")
        self.files.remove(self.root)

    def adopt(self, other: Store, folder: str) -> None:
        if not isinstance(other, ZarrStore) or not same_system(other.root, self.root):
            copy_folder(other, self, folder)
            return
        self.create(folder)
        names = other.names(folder)
        try:
            for batch, file in itertools.product([names[:-1], names[-1:]], [_CHUNK, METADATA]):
                paths = [f"{folder}/{name}/{file}" for name in batch]
                self.files.share([(f"{other.root}/{path}", f"{self.root}/{path}") for path in paths])
        except FileNotFoundError:
            raise DamagedRecordError(other.root, folder, "lacks a file") from None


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
