"""Exact density-peaks clustering for point sets too large for memory."""

import importlib
from typing import TYPE_CHECKING, Any

from dpc_dask.errors import DpcError, InputError
from dpc_dask.version import __version__

if TYPE_CHECKING:
    from dpc_dask.api import cluster, open_result, plan, predict, run
    from dpc_dask.estimators import DensityPeaks, SparseAffinityPropagation
    from dpc_dask.result import Prediction, Result

__all__ = [
    "DensityPeaks",
    "DpcError",
    "InputError",
    "Prediction",
    "Result",
    "SparseAffinityPropagation",
    "__version__",
    "cluster",
    "open_result",
    "plan",
    "predict",
    "run",
]

# Loaded at first use, so that `dpc-dask --help` and Dask workers import only what they need.
_HOMES = {
    **dict.fromkeys(["cluster", "open_result", "plan", "predict", "run"], "api"),
    **dict.fromkeys(["DensityPeaks", "SparseAffinityPropagation"], "estimators"),
    **dict.fromkeys(["Prediction", "Result"], "result"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
