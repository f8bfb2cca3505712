"""Label new points from a finished result: each takes the label of its nearest site."""

import functools
import time
import uuid
from typing import Any

import numpy as np

from dpc_dask import settings
from dpc_dask.errors import InputError
from dpc_dask.pipeline.inputs import InMemory, open_points
from dpc_dask.pipeline.model import Model, open_model
from dpc_dask.pipeline.paths import lies_in
from dpc_dask.pipeline.plan import visitor_chunk_rows
from dpc_dask.pipeline.selection import fit_selection
from dpc_dask.pipeline.workspace import open_workspace
from dpc_dask.readers import Source
from dpc_dask.runtime.engine import PROCESS_BYTES, open_engine
from dpc_dask.runtime.progress import LogProgress, Progress
from dpc_dask.runtime.run import Run
from dpc_dask.stages.locate import Locator
from dpc_dask.stages.scan import scan
from dpc_dask.stages.visit import Visitors, label_visitors
from dpc_dask.store.records import Record
from dpc_dask.store.results import FORMAT, FORMAT_VERSION, StoredResult, ZarrResult
from dpc_dask.version import __version__

PREDICTION_FORMAT = f"{FORMAT}-prediction"
_ANYWHERE = settings.Compute()
_SAMPLE_OF_CHUNK = 128


def predict(
    stored: StoredResult,
    data: InMemory | settings.Input,
    output: str | None = None,
    compute: settings.Compute = _ANYWHERE,
    progress: Progress | None = None,
) -> StoredResult:
    """The arrays `labels`, `affinity/labels` if the model has exemplars, and `id` if the data has ids.

    Paths are absolute. Without `output`, the prediction is kept in memory or in a temporary folder.
    """
    model = open_model(stored)
    selection, source = _open(stored, model, data, compute)
    config = settings.Config(input=selection, output=settings.Output(path=output), compute=compute)
    if output is not None:
        _check_output(output, stored)
    with open_engine(compute) as engine:
        resources = engine.resources
        chunk_rows = visitor_chunk_rows(source, model.blocks.columns, resources)
        needed = source.rows * (40 + 16 * model.blocks.columns)
        fits = resources.in_process and needed <= (resources.memory_bytes - PROCESS_BYTES) // 2
        with open_workspace(config, fits, PREDICTION_FORMAT) as workspace:
            engine.require(workspace.witnesses)
            run = Run(workspace.store, engine, progress or LogProgress())
            skip_invalid = selection.invalid == "skip"
            found = scan(run, source, uuid.uuid4().hex, skip_invalid, min(_SAMPLE_OF_CHUNK / chunk_rows, 1))
            if check := model.blocks.geometry.metric.check:
                check(*found.stage.summary["box"])
            visitors, draft = Visitors(found, Locator(model.density), chunk_rows), workspace.draft()
            label = functools.partial(_labels, model, visitors.locator, stored.array("cluster")[:])
            targets = _create_arrays(draft, model, visitors)
            run.timed("predict", lambda: label_visitors(run, visitors, label, targets, skip_invalid))
            draft.set_attributes(_attributes(run, stored, visitors))
            return workspace.publish(draft)


def _open(
    stored: StoredResult, model: Model, data: InMemory | settings.Input, compute: settings.Compute
) -> tuple[settings.Input, Source]:
    if model.config.metric == "precomputed":
        raise InputError("A result from precomputed distances has no coordinates to compare new points with.")
    columns = stored.attributes()["columns"]
    if isinstance(data, InMemory):
        given = data.selection
        selection = fit_selection(model.config.input, columns, given, data.points)
        if data.extras.get("id") is not None and given.id is None:
            selection = selection.model_copy(update={"id": None})
        source = open_points(selection, compute, data)
    else:
        selection = fit_selection(model.config.input, columns, data)
        source = open_points(selection, compute)
    if len(source.columns) != len(columns):
        raise InputError(
            f"The new data has {len(source.columns)} columns, but the result was made from {len(columns)}. "
            "Choose the matching ones with input.columns."
        )
    return selection, source


def _check_output(output: str, stored: StoredResult) -> None:
    if ZarrResult(output).is_complete():
        raise InputError(
            f"{output} is a clustering result, which a prediction never replaces. Choose another."
        )
    if isinstance(stored, ZarrResult) and lies_in(output, stored.path):
        raise InputError(f"The prediction {output} would be written into the result. Choose another path.")


def _create_arrays(draft: StoredResult, model: Model, visitors: Visitors) -> dict[str, Any]:
    kinds: dict[str, Any] = {"labels": np.int32}
    if model.affinity is not None:
        kinds["affinity/labels"] = np.int32
    if "id" in visitors.found.batch(0):
        kinds["id"] = visitors.found.batch(0)["id"].dtype
    rows, chunk_rows = visitors.found.rows, visitors.chunk_rows
    targets = {name: draft.create(name, rows, kind, chunk_rows, "point") for name, kind in kinds.items()}
    if model.affinity is not None:
        draft.set_attributes({}, "affinity")
    return targets


def _labels(model: Model, locator: Locator, numbers: np.ndarray, points: np.ndarray) -> Record:
    places = model.blocks.gather(model.site_labels, locator.nearest(points)[0])
    labels = {"labels": np.append(numbers, np.int32(-1)).take(places)}
    if model.affinity is not None:
        from dpc_dask.affinity import nearest_exemplars

        labels["affinity/labels"] = nearest_exemplars(model.blocks, model.affinity, points).astype(np.int32)
    return labels


def _attributes(run: Run, stored: StoredResult, visitors: Visitors) -> dict[str, Any]:
    return {
        "format": PREDICTION_FORMAT,
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "rows": visitors.found.rows,
        "chunk_rows": visitors.chunk_rows,
        "model_stages": stored.attributes()["stages"],
        "timings": run.timings | {"total": time.perf_counter() - run.started},
    }
