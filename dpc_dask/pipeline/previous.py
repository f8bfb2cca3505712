"""Keep the cluster numbers of an earlier result: `output.previous`."""

from collections.abc import Sequence
from typing import Any

from dpc_dask.errors import InputError
from dpc_dask.methods.lineage import (
    LINEAGE_COLUMNS,
    Numbering,
    continue_numbering,
    first_numbering,
    fresh_numbering,
)
from dpc_dask.pipeline.model import Model, open_model
from dpc_dask.pipeline.paths import same_place
from dpc_dask.pipeline.selection import names_of
from dpc_dask.readers.fields import listing
from dpc_dask.readers.files import without_secrets
from dpc_dask.runtime.run import Run, digest
from dpc_dask.settings import Config
from dpc_dask.stages.overlap import Clustering, overlap
from dpc_dask.store.results import StoredResult, ZarrResult, open_stored


def _replaces_previous(config: Config) -> bool:
    return same_place(config.output.previous, config.output.path)


def _open_previous(config: Config) -> StoredResult | None:
    """None on the first night of a job that follows its own result."""
    path = config.output.previous
    if path is None or (_replaces_previous(config) and not ZarrResult(path).is_complete()):
        return None
    if not ZarrResult(path).is_complete():
        raise InputError(
            f"output.previous: {without_secrets(path)} is not a finished dpc-dask result. It may be "
            "absent only if it equals output.path."
        )
    return open_stored(path)


def check_previous(config: Config, columns: Sequence[str]) -> None:
    """Raises InputError unless points with these columns can be compared with the previous result's."""
    if config.output.previous is not None and config.metric == "precomputed":
        raise InputError("output.previous matches clusters by position, which precomputed distances lack.")
    if (previous := _open_previous(config)) is None:
        return
    attributes, way_out = previous.attributes(), "Leave it out to start new numbers."
    old_columns, old_metric = attributes["columns"], attributes["config"]["metric"]
    if old_metric != config.metric and {old_metric, config.metric} & {"cosine", "haversine", "precomputed"}:
        raise InputError(
            f"output.previous was made with metric: {old_metric}, whose positions cannot be compared with "
            f"those of {config.metric}. {way_out}"
        )
    names, old_names = names_of(columns) or (), names_of(old_columns) or ()
    moved = any(name in old_names and old_names.index(name) != place for place, name in enumerate(names))
    if moved or len(columns) != len(old_columns):
        raise InputError(
            f"output.previous was made from the columns {listing(old_columns)}, but the input has "
            f"{listing(columns)}. Make input.columns match. Or {way_out.lower()}"
        )


def _identity(stored: StoredResult) -> str:
    return digest(
        stored.attributes()["stages"]["labels"], stored.array("cluster")[:].tobytes(), _next_number(stored)
    )


def _next_number(stored: StoredResult) -> int:
    return stored.attributes().get("next_cluster", stored.attributes()["n_clusters"])


def numbers_are_current(config: Config, earlier: StoredResult) -> bool:
    """Whether a result of this same config and input still has the numbers that a new run would give."""
    if config.output.previous is None or _replaces_previous(config):
        return True
    previous = _open_previous(config)
    return previous is not None and earlier.attributes().get("previous_key") == _identity(previous)


def number_clusters(run: Run, model: Model, earlier: StoredResult | None) -> tuple[Numbering, dict[str, Any]]:
    """The numbers, and the attributes that record them. `earlier` is replaced, or gets new centres."""
    config, count = model.config, model.centers.count
    is_source = earlier is not None and not same_place(getattr(earlier, "path", None), config.output.path)
    inherited = earlier if is_source and earlier and "lineage/event" in earlier else None
    previous = _open_previous(config) or inherited
    if previous is None:
        return (first_numbering if config.output.previous else fresh_numbering)(count), {}
    old_model = open_model(previous)
    old = Numbering(previous.array("cluster")[:], _next_number(previous))
    is_rerun = _replaces_previous(config) and old_model.labels.stage.name == model.labels.stage.name
    if is_rerun and "lineage/event" in previous:  # so that a repeated job does not erase what it found
        lineage = {name: previous.array(f"lineage/{name}")[:] for name in LINEAGE_COLUMNS}
        numbering = Numbering(old.numbers, old.next_number, lineage)
    else:
        new, before = (Clustering(one.density, one.site_labels) for one in (model, old_model))
        overlaps = run.timed("previous", lambda: (overlap(run, new, before), overlap(run, before, new)))
        numbering = continue_numbering(old, count, *overlaps)
    return numbering, {"next_cluster": numbering.next_number, "previous_key": _identity(previous)}
