"""The functions that the command, the estimators and other programs call."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from dpc_dask.afterwards import afterwards_for, summarised
from dpc_dask.config import load_config
from dpc_dask.errors import InputError
from dpc_dask.pipeline.forecast import Forecast, forecast
from dpc_dask.pipeline.inputs import InMemory, open_input
from dpc_dask.pipeline.job import execute
from dpc_dask.pipeline.previous import check_previous
from dpc_dask.result import Prediction, Result, is_lazy
from dpc_dask.runtime.progress import Progress
from dpc_dask.settings import Config, Output
from dpc_dask.store.files import is_url
from dpc_dask.store.results import StoredResult, open_stored

_ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def run(
    config: _ConfigSource,
    changes: Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Run the job that a YAML file or a dict describes. `changes` are `section.key=value` texts."""

    def job() -> StoredResult:
        settings = _stored_job(config, changes)
        return _execute(settings, None, progress, _file_of(config))

    return Result(summarised(_summary_settings(config, changes), job, _file_of(config)), lazy=True)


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


def _summary_settings(config: _ConfigSource, changes: Sequence[str]) -> Config:
    """Read apart from all other settings, so that a mistake in those is reported in the summary too."""
    others = [name for name in Config.model_fields if name != "output"]
    others += [f"output.{name}" for name in Output.model_fields if name not in ("summary", "path")]
    try:
        return load_config(config, [*changes, *(f"{name}=null" for name in others)])
    except InputError:  # the job reports it
        return Config()


def cluster(points: Any, *, weight: Any = None, id: Any = None, truth: Any = None, **sections: Any) -> Result:
    """Cluster a NumPy, Dask or Zarr array or a data frame. Keywords are the config's sections.

    `weight`, `id` and `truth` are arrays with a value for each row. For a data frame, `input` can
    name columns instead.
    """
    data = InMemory(points, {"weight": weight, "id": id, "truth": truth})
    config = load_config(sections)
    return Result(summarised(config, lambda: _execute(config, data, None, None)), is_lazy(points))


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
    model = result if isinstance(result, Result) else open_result(result)
    return model.predict(points, output, id=id, input=input, compute=compute, progress=progress)


def open_result(path: str | os.PathLike[str]) -> Result:
    """Open a stored result. Its arrays are read when they are computed."""
    location = os.fspath(path)
    return Result(
        open_stored(location.rstrip("/") if is_url(location) else os.path.abspath(location)), lazy=True
    )
