"""The functions that the command, the estimators and other programs call."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from dpc_dask.afterwards import afterwards_for
from dpc_dask.config import load_config
from dpc_dask.errors import InputError
from dpc_dask.exports.summary import summarising
from dpc_dask.exports.targets import check_target
from dpc_dask.pipeline.forecast import Forecast, forecast
from dpc_dask.pipeline.inputs import InMemory, open_input
from dpc_dask.pipeline.job import execute
from dpc_dask.pipeline.predict import predict as predict_stored
from dpc_dask.pipeline.previous import check_previous
from dpc_dask.result import Result, _Arrays
from dpc_dask.runtime.progress import Progress
from dpc_dask.settings import Config, Output
from dpc_dask.store.files import is_url
from dpc_dask.store.results import StoredResult, open_stored

_ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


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
    config: _ConfigSource,
    changes: Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Run the job that a YAML file or a dict describes. `changes` are `section.key=value` texts."""

    def job() -> StoredResult:
        settings = _stored_job(config, changes)
        return _execute(settings, None, progress, _file_of(config))

    return Result(summarising(_summary_path(config, changes), job), lazy=True)


def plan(config: _ConfigSource, changes: Sequence[str] = ()) -> Forecast:
    """Check a job and say what it needs, without writing anything."""
    settings = _stored_job(config, changes)
    afterwards_for(settings, _file_of(config))
    return forecast(settings)


def _stored_job(config: _ConfigSource, changes: Sequence[str]) -> Config:
    settings = load_config(config, changes)
    if settings.output.path is None:
        raise InputError(
            "output.path is required." if settings.input.path else "input.path and output.path are required."
        )
    return settings


def _execute(
    config: Config, data: InMemory | None, progress: Progress | None, file: str | None
) -> StoredResult:
    afterwards = afterwards_for(config, file)
    if config.output.previous is not None:
        check_previous(config, open_input(config, data).source.columns)
    return execute(config, data, progress, afterwards)


def _file_of(config: _ConfigSource) -> str | None:
    return None if isinstance(config, Mapping) else os.path.abspath(config)


def _summary_path(config: _ConfigSource, changes: Sequence[str]) -> str | None:
    """Read apart from all other settings, so that a mistake in those is reported in the summary too."""
    others = [name for name in Config.model_fields if name != "output"]
    others += [f"output.{name}" for name in Output.model_fields if name not in ("summary", "path")]
    try:
        settings = load_config(config, [*changes, *(f"{name}=null" for name in others)])
    except InputError:  # the job reports it
        return None
    if settings.output.summary is not None:
        check_target("summary", settings.output.summary, settings, _file_of(config))
    return settings.output.summary


def cluster(points: Any, *, weight: Any = None, id: Any = None, truth: Any = None, **sections: Any) -> Result:
    """Cluster a NumPy, Dask or Zarr array or a data frame. Keywords are the config's sections.

    `weight`, `id` and `truth` are arrays with a value for each row. For a data frame, `input` can
    name columns instead.
    """
    data = InMemory(points, {"weight": weight, "id": id, "truth": truth})
    config = load_config(sections)
    if config.output.summary is not None:
        check_target("summary", config.output.summary, config, None)
    stored = summarising(config.output.summary, lambda: _execute(config, data, None, None))
    return Result(stored, _is_lazy(points))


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
