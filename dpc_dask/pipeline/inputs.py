"""Open what a config, or a caller, gives as input."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dpc_dask import readers, settings
from dpc_dask.errors import InputError
from dpc_dask.methods.dc import check_truth
from dpc_dask.methods.metrics import METRICS
from dpc_dask.methods.scales import SCALES
from dpc_dask.readers import Source, fields
from dpc_dask.readers.matrix import is_pair_list
from dpc_dask.runtime.engine import memory_budget
from dpc_dask.runtime.run import Run, digest
from dpc_dask.settings import Config
from dpc_dask.stages.distances import Distances, check_distances
from dpc_dask.stages.geometry import Geometry
from dpc_dask.stages.pair_list import most_points, stage_pairs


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
    pairs: Source | None = None  # `i j distance` lines; until they are sorted, `source` is an estimate
    extras: Mapping[str, Any] = field(default_factory=dict)  # of a matrix in memory

    def prepare(self, run: Run) -> "Input":
        """Check precomputed distances. Equal rows then share a coordinate, and so become one site."""
        if self.pairs is not None:
            distances, originals = check_distances(run, stage_pairs(run, self.pairs, self.key), self.key, 1)
        elif self.geometry.matrix is not None:
            distances, originals = check_distances(run, self.geometry.matrix.square, self.key, 0)
        else:
            return self
        source = _row_numbers(originals, self.batch_bytes, self.extras)
        return replace(self, source=source, geometry=replace(self.geometry, matrix=distances))


def geometry_of(config: Config) -> Geometry:
    return Geometry(SCALES[config.scale], METRICS[config.metric], config.period, {})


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
    check_truth(config, config.input.truth is not None or bool(data and data.extras.get("truth") is not None))
    if config.metric == "precomputed":
        return _open_distances(config, data)
    source = open_points(config.input, config.compute, data)
    if config.period is not None and len(config.period) not in (1, len(source.columns)):
        raise InputError(
            f"period has {len(config.period)} sizes, but the input has {len(source.columns)} columns."
        )
    key = _key(config, source.fingerprint and source.fingerprint())
    return Input(source, geometry_of(config), key, _batch_bytes(config.compute))


def _key(config: Config, fingerprint: Any) -> str:
    selection = config.input.model_dump(exclude={"path"})
    return digest(fingerprint or uuid.uuid4().hex, selection, config.scale, config.metric, config.period)


def _open_distances(config: Config, data: InMemory | None) -> Input:
    if config.input.invalid == "skip":
        raise InputError("input.invalid does not apply: every pair needs a precomputed distance. Remove it.")
    if data is None and is_pair_list(config.input):
        return _open_pair_list(config)
    if data is not None:
        unused = "array", "columns", "missing_chunks", *fields.ROLES
        fields.refuse_settings(config.input, unused, "the data is a matrix of distances")
    matrix = readers.open_matrix(config.input) if data is None else readers.wrap_matrix(data.points)
    batch_bytes, extras = _batch_bytes(config.compute), data.extras if data else {}
    source = _row_numbers(np.arange(matrix.rows), batch_bytes, extras)
    geometry = replace(geometry_of(config), matrix=Distances(matrix))
    if not matrix.rows:
        raise InputError("The input has no rows.")
    return Input(source, geometry, _key(config, matrix.fingerprint()), batch_bytes, extras=extras)


def _open_pair_list(config: Config) -> Input:
    selection, batch_bytes = config.input, _batch_bytes(config.compute)
    fields.refuse_settings(selection, fields.ROLES, "the input is a list of distances")
    width = len(selection.columns or readers.describe(str(selection.path)).fields)
    if width != 3:
        raise InputError(
            f"A table of precomputed distances has the three columns `i j distance`; this has {width}. "
            "Name them in input.columns, or store a square matrix as .npy, Zarr or HDF5."
        )
    pairs = open_points(
        selection.model_copy(update={"columns": selection.columns or (0, 1, 2)}), config.compute
    )
    estimate = _row_numbers(np.arange(most_points(pairs.rows)), batch_bytes, {})
    source = replace(estimate, exact_rows=False, decode_bytes=pairs.decode_bytes)
    key = _key(config, pairs.fingerprint and pairs.fingerprint())
    return Input(source, geometry_of(config), key, batch_bytes, pairs)


def _row_numbers(rows: np.ndarray, batch_bytes: int, extras: Mapping[str, Any]) -> Source:
    """Under precomputed distances, a point's one coordinate is its row."""
    return readers.wrap(rows[:, None], settings.Input(), batch_bytes, **extras)
