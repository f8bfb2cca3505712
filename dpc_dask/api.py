"""The functions that the command, the estimators and other programs call."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from dpc_dask.config import load_config
from dpc_dask.errors import InputError
from dpc_dask.pipeline.inputs import InMemory
from dpc_dask.pipeline.job import execute
from dpc_dask.result import Result
from dpc_dask.runtime.progress import Progress
from dpc_dask.store.files import is_url
from dpc_dask.store.results import open_stored


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    changes: Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Run the job that a YAML file or a dict describes. `changes` are `section.key=value` texts."""
    settings = load_config(config, changes)
    if settings.output.path is None:
        raise InputError(
            "output.path is required." if settings.input.path else "input.path and output.path are required."
        )
    return Result(execute(settings, progress=progress), lazy=True)


def cluster(points: Any, *, weight: Any = None, id: Any = None, truth: Any = None, **sections: Any) -> Result:
    """Cluster a NumPy, Dask or Zarr array or a data frame. Keywords are the config's sections.

    `weight`, `id` and `truth` are arrays with a value for each row. For a data frame, `input` can
    name columns instead.
    """
    data = InMemory(points, {"weight": weight, "id": id, "truth": truth})
    lazy = hasattr(points, "__dask_graph__") or type(points).__module__.startswith("zarr")
    return Result(execute(load_config(sections), data), lazy)


def open_result(path: str | os.PathLike[str]) -> Result:
    """Open a stored result. Its arrays are read when they are computed."""
    location = os.fspath(path)
    return Result(
        open_stored(location.rstrip("/") if is_url(location) else os.path.abspath(location)), lazy=True
    )
