"""What a job will need, found without writing anything or starting a worker: `dpc-dask plan`."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dpc_dask.affinity.sizes import choose_sizes
from dpc_dask.pipeline.inputs import open_input
from dpc_dask.pipeline.plan import Plan, make_plan
from dpc_dask.pipeline.previous import check_previous
from dpc_dask.readers import Source
from dpc_dask.runtime.engine import PROCESS_BYTES, local_resources
from dpc_dask.settings import Config
from dpc_dask.store.files import is_url

_COMPILER_BYTES = 40_000_000  # that a first run needs beyond PROCESS_BYTES
_LIBRARY_BYTES = {"table": 60_000_000, "report": 120_000_000}  # by the export that loads them


@dataclass(frozen=True)
class Forecast:
    """Memory and disk are upper bounds, for this machine's share of memory and cores."""

    rows: int
    exact_rows: bool  # the lines of a text file are estimated from its size
    columns: int
    blocks: int
    block_rows: int
    workers: int
    memory_bytes: int  # of all processes together
    memory_budget_bytes: int
    disk_bytes: int  # of scratch data and the result together, at their peak
    free_disk_bytes: int | None  # None on an object store
    quadratic_seconds: float | None  # a rough time, if the job is quadratic
    notes: tuple[str, ...]


def forecast(config: Config) -> Forecast:
    opened, compute = open_input(config), config.compute
    check_previous(config, opened.source.columns)
    is_remote = compute.scheduler not in (None, "threads", "processes")
    if is_remote:
        compute = compute.model_copy(update={"workers": None})
    resources = local_resources(compute, in_process=compute.scheduler != "processes")
    plan = make_plan(config, opened, resources)
    processes = 1 if resources.in_process else 1 + resources.workers
    memory = processes * PROCESS_BYTES + max(
        min(resources.workers, plan.blocks) * plan.task_bytes, _affinity_bytes(config, plan)
    )
    memory += _COMPILER_BYTES + sum(
        size for name, size in _LIBRARY_BYTES.items() if getattr(config.output, name)
    )
    disk = plan.stored_bytes + _carried_bytes(config, opened.source)
    free = _free_bytes(compute.work_dir or str(config.output.path))

    notes = [str(plan.quadratic)] if plan.quadratic else []
    if free is not None and free < disk:
        notes.append("The disk may be too small. compute.work_dir puts the scratch data on another.")
    if is_remote:
        notes.append(
            "These figures are for this machine. The run sizes its blocks from the cluster's workers."
        )
    return Forecast(
        rows=opened.source.rows,
        exact_rows=opened.source.exact_rows,
        columns=len(opened.source.columns),
        blocks=plan.blocks,
        block_rows=min(plan.sizes.block_rows, plan.rows),
        workers=resources.workers,
        memory_bytes=min(memory, resources.memory_bytes),
        memory_budget_bytes=resources.memory_bytes,
        disk_bytes=disk,
        free_disk_bytes=free,
        quadratic_seconds=plan.quadratic.seconds if plan.quadratic else None,
        notes=tuple(notes),
    )


def _affinity_bytes(config: Config, plan: Plan) -> int:
    """Of the graph, if all rows differ. No task runs while its messages pass."""
    if config.affinity is None:
        return 0
    blocks: Any = SimpleNamespace(sites=plan.rows, mass=plan.rows)
    return choose_sizes(config.affinity, blocks, 1).bytes_needed(plan.columns)


def _carried_bytes(config: Config, source: Source) -> int:
    """Of ids and reference labels, which are stored twice. The first rows tell how long their text is."""
    if config.input.id is None and config.input.truth is None:
        return 0
    head = next((batch for part in source.parts for batch in part() if len(batch.points)), None)
    carried = [] if head is None else [values for values in (head.id, head.truth) if values is not None]
    sizes = [
        len(json.dumps(values.tolist())) / len(values) + 6 if values.dtype.kind == "T" else 8
        for values in carried
    ]
    return int(2 * sum(sizes) * source.rows)


def _free_bytes(path: str) -> int | None:
    if is_url(path):
        return None
    return shutil.disk_usage(
        next(place for place in (Path(path), *Path(path).parents) if place.exists())
    ).free
