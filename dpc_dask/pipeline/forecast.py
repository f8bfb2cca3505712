"""What a job will need, found without writing anything or starting a worker: `dpc-dask plan`."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from dpc_dask.pipeline.inputs import open_input
from dpc_dask.pipeline.plan import make_plan
from dpc_dask.pipeline.previous import check_previous
from dpc_dask.runtime.engine import PROCESS_BYTES, local_resources
from dpc_dask.settings import Config
from dpc_dask.store.files import is_url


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
    memory = processes * PROCESS_BYTES + min(resources.workers, plan.blocks) * plan.task_bytes
    free = _free_bytes(compute.work_dir or str(config.output.path))

    notes = [str(plan.quadratic)] if plan.quadratic else []
    if free is not None and free < plan.stored_bytes:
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
        disk_bytes=plan.stored_bytes,
        free_disk_bytes=free,
        quadratic_seconds=plan.quadratic.seconds if plan.quadratic else None,
        notes=tuple(notes),
    )


def _free_bytes(path: str) -> int | None:
    if is_url(path):
        return None
    return shutil.disk_usage(next(filter(os.path.exists, [path, *Path(path).parents]))).free
