"""All that the pictures and tables show, reduced from the blocks. Its size does not grow with the input."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.pipeline.model import Model, open_model
from dpc_dask.report.decision_graph import DecisionGraph, survey_graph
from dpc_dask.report.plane import Plane, lay_out
from dpc_dask.report.sample import draw_sample
from dpc_dask.report.tables import largest, outcomes
from dpc_dask.runtime.run import Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.store.records import Record
from dpc_dask.store.results import StoredResult

MOST_MARKED = 3000  # clusters, and exemplars, that are shown one by one
_LONGEST_ID = 60


@dataclass(frozen=True)
class Summary:
    attributes: dict[str, Any]
    outcomes: dict[str, str]
    # The largest clusters: `label` in the model, published `cluster`, `size`, `halo_size`, and the
    # centre's `site`, `row`, `rho` and `delta`. The plane's marks are their centres, then the exemplars.
    clusters: Record
    exemplar_rows: np.ndarray  # of the largest groups
    peaks: Record | None  # under the saddle rule, the centre stage's candidates, and whether each is `kept`
    graph: DecisionGraph
    sample: Record  # `label` and `halo`
    plane: Plane | None
    ids: dict[int, str]  # of the rows that are shown, if the input has ids


def summarise(run: Run, stored: StoredResult) -> Summary:
    model, attributes = open_model(stored), stored.attributes()
    clusters, sample = _largest_clusters(stored, model), draw_sample(run, model)
    graph = survey_graph(run, model, sample, clusters)
    exemplar_rows, marks = np.empty(0, np.int64), clusters["site"]
    if model.affinity is not None:
        shown = largest(stored.array("affinity/size")[:], MOST_MARKED)
        exemplar_rows = model.affinity.summary["exemplar_row"][shown]
        marks = np.concatenate([marks, model.affinity.summary["exemplar_site"][shown]])
    return Summary(
        attributes,
        outcomes(stored),
        clusters,
        exemplar_rows,
        _peaks(model),
        graph,
        {"label": sample["label"], "halo": sample["halo"]},
        lay_out(run, model, attributes, sample, marks),
        _ids(run, model.blocks, np.union1d(graph.listed["row"], exemplar_rows)) if "id" in stored else {},
    )


def _largest_clusters(stored: StoredResult, model: Model) -> Record:
    shown = largest(stored.array("size")[:], MOST_MARKED)
    counts = {name: stored.array(name)[:][shown] for name in ("cluster", "size", "halo_size")}
    centers = {name: model.centers.column(name)[shown] for name in ("site", "row", "rho", "delta")}
    return {"label": shown, **counts, **centers}


def _peaks(model: Model) -> Record | None:
    candidates = model.centers.candidates
    if "across" not in candidates:
        return None
    kept = np.zeros(len(candidates["row"]), bool)
    kept[model.centers.stage.summary["kept"]] = True
    return {name: candidates[name] for name in ("row", "rho", "saddle_rho", "score", "host", "label")} | {
        "kept": kept
    }


def _ids(run: Run, blocks: Blocks, rows: np.ndarray) -> dict[int, str]:
    """`rows` are sorted."""
    by_chunk = np.split(rows, np.flatnonzero(np.diff(rows // blocks.chunk_rows)) + 1)
    found = run.map(functools.partial(_chunk_ids, blocks), by_chunk)
    return dict(zip(rows.tolist(), (name for names in found for name in names), strict=True))


def _chunk_ids(blocks: Blocks, rows: np.ndarray) -> list[str]:
    ids = blocks.chunk(int(rows[0]) // blocks.chunk_rows)["id"][rows % blocks.chunk_rows]
    return [name if len(name) <= _LONGEST_ID else f"{name[:_LONGEST_ID]}…" for name in map(str, ids.tolist())]
