"""How the paths of a job relate."""

import os
from fnmatch import fnmatchcase

from dpc_dask.store.files import is_url


def _real(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def lies_in(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or is below it, also through links."""
    return f"{_real(path)}/".startswith(f"{_real(folder).rstrip('/')}/")


def is_read(path: str, pattern: str) -> bool:
    """Whether the input `pattern`, which may be a glob, takes in `path` or a folder above it."""
    parts, wanted = _real(path).split("/"), _real(pattern).split("/")
    if "**" in pattern:
        return fnmatchcase(_real(path), _real(pattern).replace("**/", "*"))
    return lies_in(path, pattern) or (len(parts) >= len(wanted) and all(map(fnmatchcase, parts, wanted)))


def same_place(path: str | None, other: str | None) -> bool:
    return path is not None and other is not None and _real(path) == _real(other)
