"""Exact density-peaks clustering for point sets too large for memory."""

import importlib
from typing import TYPE_CHECKING, Any

from dpc_dask.errors import DpcError, InputError
from dpc_dask.version import __version__

if TYPE_CHECKING:
    from dpc_dask.api import cluster, open_result, run
    from dpc_dask.result import Result

__all__ = ["DpcError", "InputError", "Result", "__version__", "cluster", "open_result", "run"]

# Loaded at first use, so that `dpc-dask --help` and Dask workers import only what they need.
_HOMES = {"cluster": "api", "open_result": "api", "run": "api", "Result": "result"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
