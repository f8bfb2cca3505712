"""The few file operations that the Zarr store needs, on a local disk and on an object store."""

import contextlib
import mmap
import os
import shutil
import uuid
from collections.abc import Iterable
from typing import Any


def is_url(path: str) -> bool:
    return "://" in path


class LocalFiles:
    def write(self, path: str, pieces: Iterable[Any]) -> None:
        """Write whole or not at all."""
        partial = f"{path}.{uuid.uuid4().hex}.partial"
        try:
            with open(partial, "wb") as file:
                file.writelines(pieces)
            os.replace(partial, path)
        except BaseException:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)
            raise

    def read(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def view(self, path: str, start: int, stop: int) -> Any:
        """Writable bytes, which Numba wants. Mapped, so a search pays only for the pages it touches."""
        with open(path, "rb", buffering=0) as file:
            if stop - start < 1 << 18:  # a mapping holds a file descriptor, and small ones gain nothing
                file.seek(start)
                buffer = bytearray(stop - start)
                return memoryview(buffer)[: file.readinto(buffer)]
            if os.fstat(file.fileno()).st_size < stop:
                return b""
            skipped = start % mmap.ALLOCATIONGRANULARITY
            size, offset = stop - start + skipped, start - skipped
            return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY, offset=offset))[
                skipped:
            ]

    def version(self, path: str) -> Any:
        """Something that changes when the file does, or None if every read must be checked."""
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def list(self, path: str) -> list[str]:
        return sorted(os.listdir(path)) if os.path.isdir(path) else []

    def make_folder(self, path: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)

    def remove(self, path: str) -> None:
        if os.path.isdir(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)

    def share(self, source: str, target: str) -> None:
        """Make `target` a file with the content of `source`."""
        self.remove(target)
        try:
            os.link(source, target)
        except OSError:  # another file system, or one without hard links
            self.write(target, [self.view(source, 0, os.path.getsize(source))])


class RemoteFiles:
    """Any fsspec file system whose objects appear whole. Credentials come from each process's own setup."""

    def __init__(self, url: str) -> None:
        self.protocol = url.split("://")[0]

    @property
    def _system(self) -> Any:
        import fsspec

        return fsspec.filesystem(self.protocol, use_listings_cache=False)

    def write(self, path: str, pieces: Iterable[Any]) -> None:
        self._system.pipe_file(path, b"".join(pieces))

    def read(self, path: str) -> bytes:
        return self._system.cat_file(path)

    def view(self, path: str, start: int, stop: int) -> Any:
        return bytearray(self._system.cat_file(path, start=start, end=stop) if stop > start else b"")

    def version(self, path: str) -> Any:
        return None

    def exists(self, path: str) -> bool:
        return self._system.exists(path)

    def list(self, path: str) -> list[str]:
        entries = self._system.ls(path, detail=False) if self.exists(path) else []
        return sorted(entry.rstrip("/").rsplit("/", 1)[-1] for entry in entries)

    def make_folder(self, path: str) -> None:
        pass

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._system.rm(path, recursive=True)

    def share(self, source: str, target: str) -> None:
        self._system.cp_file(source, target)


def files_at(path: str) -> LocalFiles | RemoteFiles:
    return RemoteFiles(path) if is_url(path) else LocalFiles()
