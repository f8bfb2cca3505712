"""Finds the files behind a path, folder, glob or URL, and tells when they have changed."""

import glob
import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any

import fsspec

from dpc_dask.errors import DpcError, InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_READ_AHEAD_BYTES = 2**20  # the default for S3, 50 MB, would exceed a batch
_VERSION_KEYS = ("size", "mtime", "created", "ETag", "etag", "LastModified", "last_modified", "generation")


def without_secrets(text: str) -> str:
    """Drops the password and the query, which may hold a signature, from each URL in `text`."""
    return re.sub(r"(://[^\s?]*)\?\S*=\S*", r"\1", re.sub(r"://[^/\s]*@", "://", text))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Blames the input for a format library's failure; each library and codec has its own error types."""
    try:
        yield
    except (DpcError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        way_out = "Check that it is readable, complete and undamaged."
        if isinstance(error, ImportError):
            way_out = 'Install that package; for S3, run `pip install ".[s3]"` in a checkout of dpc-dask.'
        raise InputError(without_secrets(f"Cannot read {name}: {cause}. {way_out}")) from None


@dataclass(frozen=True)
class File:
    """A stored file. It holds no file system object, so that configured credentials are never pickled."""

    origin: str  # the path or URL that the user gave
    path: str  # within its file system
    size: int
    version: str

    def __str__(self) -> str:
        return without_secrets(self.path)

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(str(self)).suffix.lower())

    @property
    def suffix(self) -> str:
        """In lower case, and looking past a compression suffix."""
        name = PurePosixPath(str(self).lower())
        return (name.with_suffix("") if self.compression else name).suffix

    def open(self) -> IO[bytes]:
        system = fsspec.url_to_fs(self.origin)[0]
        return system.open(self.path, "rb", block_size=_READ_AHEAD_BYTES, compression=self.compression)


def list_files(origin: str, folder: str = "") -> list[File]:
    """A fresh listing of `origin`, or of a folder in it, in natural order: part-2 comes before part-10."""
    with reading(origin):
        system, path = fsspec.url_to_fs(origin)
        system.invalidate_cache()
        if system.isfile(path):
            found = {path: system.info(path)}
        elif glob.has_magic(path) and not system.exists(path):
            found = _expanded(system, system.glob(path, detail=True))
        else:
            found = _expanded(system, system.find(f"{path}/{folder}".rstrip("/"), detail=True))
    return [
        File(origin, name, info["size"], repr([info.get(key) for key in _VERSION_KEYS]))
        for name, info in sorted(found.items(), key=lambda item: _natural_order(item[0]))
    ]


def _expanded(system: Any, entries: dict[str, Any]) -> dict[str, Any]:
    """Replaces folders by their files, and describes a link by its target, which is what gets read."""
    files: dict[str, Any] = {}
    for name, entry in entries.items():
        info = system.info(name) if entry.get("islink") else entry
        is_folder = info["type"] == "directory"
        files |= _expanded(system, system.find(name, detail=True)) if is_folder else {name: info}
    return files


def _natural_order(name: str) -> tuple[list[Any], str]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def below_root(file: File) -> PurePosixPath:
    """The part of the file's path that the user did not spell out."""
    root = PurePosixPath(fsspec.url_to_fs(file.origin)[1]).parts
    parts = PurePosixPath(file.path).parts
    shared = next(
        (place for place, pair in enumerate(zip(root, parts, strict=False)) if len({*pair}) > 1), None
    )
    return PurePosixPath(*parts[len(root) if shared is None else shared :])


def fingerprint(files: Iterable[File]) -> str:
    return hashlib.sha256(repr([(file.path, file.version) for file in files]).encode()).hexdigest()
