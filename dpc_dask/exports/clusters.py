"""The table with one line for each cluster."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dpc_dask.exports.points import ids_at
from dpc_dask.exports.tables import as_column, write_table
from dpc_dask.pipeline.model import Model, open_model
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.stages.geometry import Geometry, unchanged
from dpc_dask.store.records import Record
from dpc_dask.store.results import StoredResult

_RESTORED_DIGITS = 12


def write_cluster_table(run: Run, stored: StoredResult, path: str) -> None:
    model = open_model(stored)
    rows, size, halo = (stored.array(name)[:] for name in ("centers", "size", "halo_size"))
    table = {"cluster": stored.array("cluster")[:], "center_row": rows}
    if "id" in stored:
        table["center_id"] = ids_at(stored, rows)
    table |= {"size": size, "core_size": size - halo, "halo_size": halo}
    extents = run.timed(
        "export", lambda: run.reduce(functools.partial(_extents, model), model.blocks.count, _merge)
    )
    extents = take(extents, extents["label"] >= 0)
    table["weight"] = _by_label(extents, "mass", len(rows), 0.0)
    table |= {name: model.centers.column(name) for name in ("rho", "delta")}
    if model.config.metric != "precomputed":
        table |= _coordinates(model, extents, stored.attributes()["columns"])
    ordered = take(table, np.argsort(table["cluster"]))
    whole = pa.table({name: as_column(values) for name, values in ordered.items()})
    write_table(run, path, [whole].__getitem__, 1)


def _coordinates(model: Model, extents: Record, names: Sequence[str]) -> dict[str, np.ndarray]:
    geometry, count = model.blocks.geometry, model.centers.count
    values = {
        "center": geometry.restore(model.blocks.gather_points(model.centers.column("site"))),
        "min": _by_label(extents, "low", count, np.nan),
        "max": _by_label(extents, "high", count, np.nan),
    }
    if _restoring_rounds(geometry):  # so that 48.85 does not come back as 48.849999999999994
        largest = np.maximum(np.abs(extents["low"]), np.abs(extents["high"])).max(axis=0)
        digits = np.clip(_RESTORED_DIGITS - np.ceil(np.log10(largest + 1e-300)), 0, 300)
        values = {kind: np.rint(points * 10.0**digits) / 10.0**digits for kind, points in values.items()}
    headings = [f"column_{name}" if name in ("row", "id") else name for name in names]
    return {f"{kind}_{name}": values[kind][:, at] for kind in values for at, name in enumerate(headings)}


def _restoring_rounds(geometry: Geometry) -> bool:
    return geometry.scale.backward is not unchanged or geometry.metric.mapping.backward is not unchanged


def _by_label(extents: Record, name: str, count: int, empty: float) -> np.ndarray:
    values = np.full((count, *extents[name].shape[1:]), empty)
    values[extents["label"]] = extents[name]
    return values


def _extents(model: Model, block: int) -> Record:
    points = model.blocks.geometry.restore(model.blocks.points(block))
    sites = {
        "label": model.site_labels(block),
        "mass": model.blocks.masses(block),
        "low": points,
        "high": points,
    }
    return _merge([_fold_runs(sites)])


def _merge(tables: list[Record]) -> Record:
    table = concatenate(tables)
    return _fold_runs(take(table, np.argsort(table["label"], kind="stable")))


def _fold_runs(table: Record) -> Record:
    starts = np.flatnonzero(np.diff(table["label"], prepend=-2))
    folds = {"label": np.minimum, "mass": np.add, "low": np.minimum, "high": np.maximum}
    return {name: fold.reduceat(table[name], starts, axis=0) for name, fold in folds.items()}
