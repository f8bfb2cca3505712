"""Open what a config, or a caller, gives as input."""

import functools
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dpc_dask import readers, settings
from dpc_dask.errors import InputError
from dpc_dask.methods.metrics import METRICS
from dpc_dask.methods.scales import SCALES
from dpc_dask.readers import Batch, Matrix, Source
from dpc_dask.runtime.engine import memory_budget
from dpc_dask.runtime.run import Run, digest
from dpc_dask.settings import Config
from dpc_dask.stages.geometry import Geometry


@dataclass(frozen=True)
class InMemory:
    """An array or data frame, and any of `weight`, `id` and `truth` as arrays of their own."""

    points: Any
    extras: Mapping[str, Any] = field(default_factory=dict)
    selection: settings.Input = field(default_factory=settings.Input)  # for `predict`, which has no config


@dataclass(frozen=True)
class Input:
    source: Source
    geometry: Geometry  # not yet fitted
    key: str  # stands for the content, and for every setting that the sites depend on
    batch_bytes: int

    def prepare(self, run: Run, block_rows: int) -> "Input":
        return self


def geometry_of(config: Config, matrix: Matrix | None = None) -> Geometry:
    return Geometry(SCALES[config.scale], METRICS[config.metric], config.period, {}, matrix)


def _batch_bytes(compute: settings.Compute) -> int:
    return 2**21 if memory_budget(compute) < 10**9 else 2**22


def open_points(selection: settings.Input, compute: settings.Compute, data: InMemory | None = None) -> Source:
    if data is None:
        return readers.open_source(selection, _batch_bytes(compute))
    return readers.wrap(data.points, selection, _batch_bytes(compute), **data.extras)


def open_input(config: Config, data: InMemory | None = None) -> Input:
    if data is None and config.input.path is None:
        raise InputError("input.path is required.")
    if data is not None and config.input.path is not None:
        raise InputError("input.path does not apply when the points are passed in.")
    batch_bytes = _batch_bytes(config.compute)
    matrix = None
    if config.metric == "precomputed":
        matrix = readers.open_matrix(config.input) if data is None else readers.wrap_matrix(data.points)
        source = _row_numbers(matrix, batch_bytes // 8, data)
    else:
        source = open_points(config.input, config.compute, data)
    if config.period is not None and len(config.period) not in (1, len(source.columns)):
        raise InputError(
            f"period has {len(config.period)} sizes, but the input has {len(source.columns)} columns."
        )
    content = source.fingerprint() if source.fingerprint else uuid.uuid4().hex
    key = digest(
        content, config.input.model_dump(exclude={"path"}), config.scale, config.metric, config.period
    )
    return Input(source, geometry_of(config, matrix), key, batch_bytes)


def _row_numbers(matrix: Matrix, step: int, data: InMemory | None) -> Source:
    """Under precomputed distances, a point's one coordinate is its row."""
    if data is not None and any(values is not None for values in data.extras.values()):
        raise InputError("Precomputed distances take no weights, ids or reference labels.")
    parts = [
        functools.partial(_numbers, at, min(at + step, matrix.rows)) for at in range(0, matrix.rows, step)
    ]
    return Source(
        ("row",), parts, matrix.rows, fingerprint=None if data else lambda: str(matrix.fingerprint())
    )


def _numbers(start: int, stop: int) -> Iterator[Batch]:
    yield Batch(np.arange(start, stop, dtype=np.float64)[:, None])
