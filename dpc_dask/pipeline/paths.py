"""How the paths of a job relate."""

import os

from dpc_dask.store.files import is_url


def _real(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def lies_in(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or is below it, also through links."""
    return f"{_real(path)}/".startswith(f"{_real(folder).rstrip('/')}/")


def same_place(path: str | None, other: str | None) -> bool:
    return path is not None and other is not None and _real(path) == _real(other)
