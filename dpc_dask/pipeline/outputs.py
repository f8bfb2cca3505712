"""Write a model's arrays and attributes into a result."""

import functools
from typing import Any

import numpy as np

from dpc_dask.methods.scores import agreement, silhouette
from dpc_dask.pipeline.model import Model
from dpc_dask.pipeline.previous import number_clusters
from dpc_dask.runtime.run import Run, Stage
from dpc_dask.stages.scratch import fresh_scratch
from dpc_dask.stages.tally import tally
from dpc_dask.stages.write_back import Column, write_back
from dpc_dask.store.results import StoredResult, put_array

# Stages that the model does not use itself, but that spare a later run with other centres some work.
_WORTH_KEEPING = ("distances-", "dc-", "saddles-")


def write_arrays(
    run: Run, model: Model, result: StoredResult, earlier: StoredResult | None = None
) -> dict[str, Any]:
    """Write all but the root's attributes. Gives those of them that describe the arrays.

    `earlier` is the result that is being replaced, or whose sites get new centres.
    """
    blocks, centers = model.blocks, model.centers
    numbering, facts = number_clusters(run, model, earlier)
    numbers = numbering.numbers
    targets = _write_points(run, model, numbers, result, earlier)
    halo = targets["halo"] if model.halo else None
    counts = tally(run, blocks, targets["labels"], halo, int(numbers.max()) + 1)
    table = {
        "cluster": numbers,
        "centers": centers.column("row"),
        "size": counts.size[numbers],
        "halo_size": counts.halo[numbers],
    }
    if "across" in centers.candidates:
        table["prominence"] = centers.column("score")
        _write_merge_tree(model, result)
    for name, values in table.items():
        put_array(result, name, values, "cluster")
    if numbering.lineage is not None:
        for name, values in numbering.lineage.items():
            put_array(result, f"lineage/{name}", values, "link")
        result.set_attributes({}, "lineage")
    if model.affinity is not None:
        _write_affinity(run, model, model.affinity, targets["affinity/labels"], result)
    for folder in {*model.stages().values(), *(name for name in run.used if name.startswith(_WORTH_KEEPING))}:
        result.model.adopt(run.store, folder)

    scores = agreement(counts.contingency) | silhouette(run, blocks, model.site_labels)
    return facts | {
        "n_clusters": centers.count,
        "noise": blocks.rows - int(counts.size.sum()),
        "scores": scores,
    }


def _write_points(
    run: Run, model: Model, numbers: np.ndarray, result: StoredResult, earlier: StoredResult | None
) -> dict[str, Any]:
    """Gives the arrays that had to be written."""
    blocks, columns = model.blocks, _point_columns(model, numbers)
    kinds = {name: column.dtype for name, column in columns.items()}
    if "id" in blocks.chunk(0):
        kinds["id"] = blocks.chunk(0)["id"].dtype
    if earlier is not None and earlier.attributes()["stages"]["parents"] == model.parents.stage.name:
        # write_back corrects the delta and the parent of copies together.
        for names in ["rho"], ["delta", "parent"], ["id"]:
            if all(name in kinds and result.adopt_array(earlier, name) for name in names):
                kinds = {name: kind for name, kind in kinds.items() if name not in names}
    targets = {
        name: result.create(name, blocks.rows, kind, blocks.chunk_rows, "point")
        for name, kind in kinds.items()
    }
    varying = targets.keys() - ({"halo"} if model.halo is None else set())
    columns = {name: column for name, column in columns.items() if name in varying}
    write_back(run, fresh_scratch(run, "write"), model.density, columns, targets)
    return targets


def _site_numbers(model: Model, numbers: np.ndarray, block: int) -> np.ndarray:
    return np.append(numbers, np.int32(-1)).take(model.site_labels(block))


def _point_columns(model: Model, numbers: np.ndarray) -> dict[str, Column]:
    parents, labels = model.parents, functools.partial(_site_numbers, model, numbers)
    columns = {
        "labels": Column(np.int32, -1, labels, int(numbers.max()) + 1),
        "rho": Column(np.float64, np.nan, model.density.rho),
        "delta": Column(np.float64, np.nan, parents.delta),
        "parent": Column(np.int64, -1, parents.parent_rows, model.blocks.rows),
        "halo": Column(np.bool_, False, model.site_halo),
    }
    if model.affinity is not None:
        from dpc_dask.affinity import nearest_exemplars

        of_sites = functools.partial(_field, model.affinity, "label")
        of_guests = functools.partial(nearest_exemplars, model.blocks, model.affinity)
        columns["affinity/labels"] = Column(np.int32, -1, of_sites, of_guests=of_guests)
    return columns


def _field(stage: Stage, name: str, block: int) -> np.ndarray:
    return stage[block][name]


def _write_merge_tree(model: Model, result: StoredResult) -> None:
    peaks = model.centers.candidates
    arrays = {
        "row": "row",
        "rho": "rho",
        "saddle_rho": "saddle_rho",
        "prominence": "score",
        "joins": "host",
        "mass": "mass",
    }
    for name, column in arrays.items():
        put_array(result, f"merge_tree/{name}", peaks[column], "peak")
    result.set_attributes({}, "merge_tree")


def _write_affinity(run: Run, model: Model, affinity: Stage, labels: Any, result: StoredResult) -> None:
    rows = affinity.summary["exemplar_row"]
    counts = tally(run, model.blocks, labels, None, len(rows))
    put_array(result, "affinity/exemplars", np.array(rows), "exemplar")
    put_array(result, "affinity/size", counts.size, "exemplar")
    facts = {name: value.item() for name, value in affinity.summary.items() if value.ndim == 0}
    result.set_attributes(facts | {"scores": agreement(counts.contingency)}, "affinity")
