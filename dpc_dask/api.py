"""The functions that the command, the estimators and other programs call."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from dpc_dask.config import load_config
from dpc_dask.errors import InputError
from dpc_dask.pipeline.inputs import InMemory
from dpc_dask.pipeline.job import execute
from dpc_dask.pipeline.predict import predict as predict_stored
from dpc_dask.result import Result, _Arrays
from dpc_dask.runtime.progress import Progress
from dpc_dask.store.files import is_url
from dpc_dask.store.results import open_stored


class Prediction(_Arrays):
    """Arrays in the order of the new rows: NumPy for NumPy input, else lazy Dask arrays."""

    @functools.cached_property
    def labels(self) -> Any:
        """Each row's cluster; -1 if the row is invalid, or nearest to noise."""
        return self._per_point("labels")

    @functools.cached_property
    def affinity_labels(self) -> Any:
        """The index of each row's nearest exemplar, or None if the result has no exemplars."""
        return self._per_point("affinity/labels") if "affinity/labels" in self._stored else None

    @functools.cached_property
    def id(self) -> Any:
        """Each row's id, or None if the rows have none."""
        return self._per_point("id") if "id" in self._stored else None

    def __repr__(self) -> str:
        return f"<dpc_dask.Prediction: {self.attrs['rows']:,} rows>"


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
    return Result(execute(load_config(sections), data), _is_lazy(points))


def predict(
    result: Result | str | os.PathLike[str],
    points: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    id: Any = None,
    input: Mapping[str, Any] | None = None,
    compute: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Prediction:
    """Give each new point the label of its nearest point in `result`, with that result's scale and metric.

    `points` is a path, or anything that `cluster` takes. The result's `input` settings apply where they
    fit, and `input` overrides them. With `output`, the prediction is stored there as a Zarr group.
    """
    stored = (result if isinstance(result, Result) else open_result(result))._stored
    is_path = isinstance(points, str | os.PathLike)
    selection = {**(input or {}), "path": points if is_path else None}
    config = load_config({"input": selection, "output": {"path": output}, "compute": compute})
    if unused := config.input.given() & {"weight", "truth"}:
        raise InputError(f"input.{min(unused)} does not apply to a prediction. Leave it out.")
    if is_path and id is not None:
        raise InputError("`id` is for points in memory. Name the column of a stored table in input.id.")
    data = config.input if is_path else InMemory(points, {"id": id}, config.input)
    prediction = predict_stored(stored, data, config.output.path, config.compute, progress)
    return Prediction(prediction, lazy=is_path or _is_lazy(points))


def _is_lazy(points: Any) -> bool:
    return hasattr(points, "__dask_graph__") or type(points).__module__.startswith("zarr")


def open_result(path: str | os.PathLike[str]) -> Result:
    """Open a stored result. Its arrays are read when they are computed."""
    location = os.fspath(path)
    return Result(
        open_stored(location.rstrip("/") if is_url(location) else os.path.abspath(location)), lazy=True
    )
