"""The few file operations that the Zarr store needs, on a local disk and on an object store."""

import contextlib
import mmap
import os
import shutil
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dpc_dask.errors import DpcError, InputError

PARTIAL = ".partial"  # the suffix of a file that is still being written
GONE = ".gone"  # that of a folder that is being deleted
_AT_ONCE = 16  # operations that mostly wait: requests, and flushes to a disk
_LEAST_MAPPED_BYTES = 1 << 18

# A mapping holds a file descriptor, so only a share of those may go to them.
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

Listing = dict[str, tuple[int, str]]  # by relative path: the size, and a stamp that changes with a write


def is_url(path: str) -> bool:
    return "://" in path


def overlapped(operation: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(operation, items))


class LocalFiles:
    def write(self, path: str, pieces: Iterable[Any], final: bool = False) -> None:
        """Write whole or not at all. A missing folder is an error: it tells a task that its run is over.

        A `final` file starts for the disk at once, so that the flush before publishing finds less to do.
        """
        partial = f"{path}.{uuid.uuid4().hex}{PARTIAL}"
        try:
            with open(partial, "wb", buffering=_LEAST_MAPPED_BYTES) as file:
                file.writelines(pieces)
                if final and file.tell() >= _LEAST_MAPPED_BYTES and hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.replace(partial, path)
        except BaseException as error:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)
            if isinstance(error, OSError):
                raise OSError(error.errno, error.strerror, path) from None  # a full disk names no file
            raise

    def read(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.read()

    def view(self, path: str, start: int, stop: int) -> Any:
        """Writable bytes, which Numba wants. Mapped, so a search pays only for the pages it touches."""
        descriptor = os.open(path, os.O_RDONLY)  # fewer system calls, each of which hands over the GIL
        try:
            if stop - start < _LEAST_MAPPED_BYTES or len(_mappings) >= os.sysconf("SC_OPEN_MAX") // 2:
                buffer = bytearray(stop - start)
                return memoryview(buffer)[: os.preadv(descriptor, [buffer], start)]
            skipped = start % mmap.ALLOCATIONGRANULARITY
            size, offset = stop - start + skipped, start - skipped
            mapping = mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY, offset=offset)
        except ValueError:  # the file is too short
            return b""
        finally:
            os.close(descriptor)
        _mappings.add(mapping)
        return memoryview(mapping)[skipped:]

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def walk(self, path: str) -> Listing:
        """Every file under a folder. A link counts as a file."""
        found, pending = {}, [""] if os.path.isdir(path) else []
        while pending:
            folder = pending.pop()
            with os.scandir(f"{path}/{folder}") as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{folder}{entry.name}/")
                    else:
                        status = entry.stat(follow_symlinks=False)
                        found[folder + entry.name] = status.st_size, str(status.st_mtime_ns)
        return found

    def make_folder(self, path: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)

    def remove(self, path: str) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)  # a task that was given up may still add a file
            if os.path.exists(path):
                shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)

    def discard(self, folder: str, marker: str) -> None:
        """It vanishes at once. Its files go in the background, as freeing them can wait for the disk."""
        gone = f"{folder}.{uuid.uuid4().hex}{GONE}"
        with contextlib.suppress(FileNotFoundError):
            os.rename(folder, gone)
            threading.Thread(target=shutil.rmtree, args=[gone], kwargs={"ignore_errors": True}).start()

    def remove_file(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)

    def share(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Make each (source, target) pair's target a file with the content of its source."""
        for source, target in pairs:
            self.make_folder(os.path.dirname(target))
            self.remove_file(target)
            try:
                os.link(source, target)
            except OSError:  # another file system, or one without hard links
                self.write(target, [self.view(source, 0, os.path.getsize(source))])

    def list(self, path: str) -> list[str]:
        return sorted(os.listdir(path)) if os.path.isdir(path) else []


class RemoteFiles:
    """Any fsspec file system whose objects appear whole. Credentials come from each process's own setup."""

    def __init__(self, url: str) -> None:
        self.protocol = url.split("://")[0]

    @contextlib.contextmanager
    def _system(self, path: str) -> Iterator[Any]:
        import fsspec

        try:
            system = fsspec.filesystem(self.protocol, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot use {self.protocol}:// paths: {error}") from None
        try:
            yield system
        except (FileNotFoundError, FileExistsError):
            raise
        except Exception as error:  # each client library has error types of its own
            raise DpcError(f"Cannot access {path}: {error}") from None

    def write(self, path: str, pieces: Iterable[Any], final: bool = False) -> None:
        with self._system(path) as system:
            system.pipe_file(path, b"".join(pieces))

    def write_new(self, path: str, content: bytes) -> None:
        """Of several writers one succeeds; the others get FileExistsError."""
        with self._system(path) as system:
            system.pipe_file(path, content, mode="create")

    def read(self, path: str) -> bytes:
        with self._system(path) as system:
            return system.cat_file(path)

    def view(self, path: str, start: int, stop: int) -> Any:
        with self._system(path) as system:
            return bytearray(system.cat_file(path, start=start, end=stop) if stop > start else b"")

    def exists(self, path: str) -> bool:
        """Of a small file. One request, where the library's own check takes two."""
        try:
            self.read(path)
        except FileNotFoundError:
            return False
        return True

    def walk(self, path: str) -> Listing:
        with self._system(path) as system:
            prefix = f"{system._strip_protocol(path)}/"
            return {
                name.removeprefix(prefix): (info["size"], str(info.get("ETag", info.get("created"))))
                for name, info in system.find(path, detail=True).items()
                if name.startswith(prefix) and not name.endswith("/")
            }

    def make_folder(self, path: str) -> None:
        pass

    def remove(self, path: str) -> None:
        with self._system(path) as system:  # not `rm`, which would take brackets in a path for a glob
            overlapped(self.remove_file, system.find(path))

    def discard(self, folder: str, marker: str) -> None:
        """The file `marker` goes first, in case we are cut off."""
        self.remove_file(f"{folder}/{marker}")
        self.remove(folder)

    def remove_file(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._system(path) as system:
            system.rm_file(path)

    def share(self, pairs: Iterable[tuple[str, str]]) -> None:
        overlapped(self._copy, pairs)

    def _copy(self, pair: tuple[str, str]) -> None:
        with self._system(pair[1]) as system:
            system.cp_file(*pair)

    def list(self, path: str) -> list[str]:
        with contextlib.suppress(FileNotFoundError), self._system(path) as system:
            names = {entry.rsplit("/", 1)[-1] for entry in system.ls(path, detail=False)}
            return sorted(names - {""})
        return []


def files_at(path: str) -> LocalFiles | RemoteFiles:
    return RemoteFiles(path) if is_url(path) else LocalFiles()


def same_system(path: str, other: str) -> bool:
    """Whether files can be shared between two places."""
    return path.rpartition("://")[0] == other.rpartition("://")[0]
