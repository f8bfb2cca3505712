"""The Zarr store under one array of a result.

Zarr's own stores read a missing chunk as zeros, bring a deleted folder back when a late task writes to
it, and carry credentials when they are pickled. This one does none of that.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

from zarr.abc.store import Store

from dpc_dask.errors import DamagedRecordError
from dpc_dask.store.contents import check_token, chunk_is_whole
from dpc_dask.store.files import files_at


class ArrayStore(Store):
    supports_writes = supports_listing = True
    supports_deletes = False

    def __init__(self, root: str, name: str, token: str | None, read_only: bool) -> None:
        """With a `token`, reads fail once another result stands at `root`."""
        super().__init__(read_only=read_only)
        self.root, self.name, self.token = root, name, token
        self.path, self.files = f"{root}/{name}", files_at(root)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayStore) and (self.path, self.token) == (other.path, other.token)

    def __str__(self) -> str:
        return self.path

    def _read(self, key: str) -> bytes | None:
        try:
            data = self.files.read(f"{self.path}/{key}")
        except FileNotFoundError:
            data = None
        check_token(self.root, self.token)  # after the read, so that no swap falls between the two
        if key.startswith("c/") and not (data and chunk_is_whole(data)):
            fault = "is missing" if data is None else "fails its checksum"
            raise DamagedRecordError(self.root, f"{self.name}/{key}", fault)
        return data

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if byte_range is not None:
            raise ValueError("A chunk is read whole, for its checksum.")
        data = await asyncio.to_thread(self._read, key)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[Any]) -> Any:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self.files.exists, f"{self.path}/{key}")

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()
        await asyncio.to_thread(self.files.write, f"{self.path}/{key}", [value.as_buffer_like()], final=True)

    async def delete(self, key: str) -> None:
        raise PermissionError("A result's chunks are never deleted one by one.")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await asyncio.to_thread(self.files.walk, self.path):
            if key.startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await asyncio.to_thread(self.files.list, f"{self.path}/{prefix}".rstrip("/")):
            yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")
