"""The block store's protocol, and its form in memory.

A record is a set of named arrays under a key such as `density-1a2b/17`. The key's first part is its
stage's folder. A record is written whole, by one task, and is never changed.
"""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from dpc_dask.errors import DamagedRecordError

Record: TypeAlias = Mapping[str, Any]  # the values are arrays, or scalars that are stored as 0-d arrays

DONE = "done"  # a folder's last record: its stage is finished


class Store(Protocol):
    root: str

    def put(self, key: str, record: Record, cuts: np.ndarray | None = None) -> None:
        """Store a record. With `cuts`, all its arrays are equally long and are read by `get_slice`."""

    def get(self, key: str) -> Record:
        """A record whose arrays the caller must not change. Raises DamagedRecordError."""

    def get_slice(self, key: str, index: int) -> Record:
        """The rows cuts[index] to cuts[index + 1] of each array."""

    def has(self, key: str) -> bool: ...

    def folders(self) -> list[str]: ...

    def names(self, folder: str) -> list[str]:
        """The records in a folder, the record DONE last."""

    def create(self, folder: str) -> None:
        """Make a folder. Only the driver does, so a task that sees another disk fails to write."""

    def drop(self, folder: str) -> None: ...

    def adopt(self, other: "Store", folder: str) -> None:
        """Take over a folder of another store, without copying bytes where that is possible."""


class MemoryStore:
    """Plain arrays, for runs that fit in one process."""

    def __init__(self) -> None:
        self.root = "memory"
        self._folders: dict[str, dict[str, tuple[Record, np.ndarray | None]]] = {}

    def put(self, key: str, record: Record, cuts: np.ndarray | None = None) -> None:
        folder, name = key.split("/")
        self._folders[folder][name] = {field: np.asarray(value) for field, value in record.items()}, cuts

    def _entry(self, key: str) -> tuple[Record, Any]:
        if not self.has(key):
            raise DamagedRecordError(self.root, key, "is missing")
        folder, name = key.split("/")
        return self._folders[folder][name]

    def get(self, key: str) -> Record:
        return self._entry(key)[0]

    def get_slice(self, key: str, index: int) -> Record:
        record, cuts = self._entry(key)
        return {field: array[cuts[index] : cuts[index + 1]] for field, array in record.items()}

    def has(self, key: str) -> bool:
        folder, name = key.split("/")
        return name in self._folders.get(folder, ())

    def folders(self) -> list[str]:
        return list(self._folders)

    def create(self, folder: str) -> None:
        self._folders.setdefault(folder, {})

    def drop(self, folder: str) -> None:
        self._folders.pop(folder, None)

    def names(self, folder: str) -> list[str]:
        return list(self._folders[folder])

    def adopt(self, other: Store, folder: str) -> None:
        copy_folder(other, self, folder)


def copy_folder(source: Store, target: Store, folder: str) -> None:
    target.create(folder)
    for name in source.names(folder):
        target.put(f"{folder}/{name}", source.get(f"{folder}/{name}"))
