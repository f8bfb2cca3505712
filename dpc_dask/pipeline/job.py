"""A whole run."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dpc_dask.pipeline.inputs import InMemory, Input, open_input
from dpc_dask.pipeline.model import Model, fit, open_model
from dpc_dask.pipeline.outputs import write_arrays
from dpc_dask.pipeline.plan import Plan, make_plan
from dpc_dask.pipeline.workspace import Workspace, open_workspace
from dpc_dask.runtime.engine import PROCESS_BYTES, open_engine
from dpc_dask.runtime.progress import LogProgress, Progress
from dpc_dask.runtime.run import Run, Stage
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.partition import Sizes, partition
from dpc_dask.stages.scan import scan
from dpc_dask.store.results import FORMAT, FORMAT_VERSION, MemoryResult, StoredResult
from dpc_dask.version import __version__

# Further work on the published result, such as tables and the report, while the workers are still there.
Afterwards = Callable[[Run, StoredResult], None]


def execute(
    config: Config,
    data: InMemory | None = None,
    progress: Progress | None = None,
    afterwards: Afterwards | None = None,
) -> StoredResult:
    opened = open_input(config, data)
    with open_engine(config.compute) as engine:
        resources = engine.resources
        plan = make_plan(config, opened, resources)
        fits = resources.in_process and plan.stored_bytes <= (resources.memory_bytes - PROCESS_BYTES) // 2
        with open_workspace(config, fits) as workspace:
            earlier = workspace.earlier
            run = Run(workspace.store, engine, progress or LogProgress(), earlier.model if earlier else None)
            facts = {"input_key": opened.key, "columns": opened.source.columns}
            return _finish(
                run, config, _blocks(run, config, opened, plan, earlier), facts, workspace, afterwards
            )


def recluster(stored: StoredResult, config: Config, afterwards: Afterwards | None = None) -> StoredResult:
    """A new result from a finished one's sites, and its stages that `config` leaves unchanged."""
    blocks = open_model(stored).blocks
    facts = {name: stored.attributes()[name] for name in ("input_key", "columns")}
    with open_engine(config.compute) as engine:
        fits = engine.resources.in_process and isinstance(stored, MemoryResult)
        with open_workspace(config, fits) as workspace:
            workspace.store.adopt(stored.model, blocks.stage.name)
            blocks = replace(blocks, stage=Stage.open(workspace.store, blocks.stage.name))
            return _finish(
                Run(workspace.store, engine, earlier=stored.model),
                config,
                blocks,
                facts,
                workspace,
                afterwards,
            )


def _finish(
    run: Run,
    config: Config,
    blocks: Blocks,
    facts: dict[str, Any],
    workspace: Workspace,
    afterwards: Afterwards | None,
) -> StoredResult:
    model, draft = fit(run, config, blocks), workspace.draft()
    facts = facts | run.timed("write", lambda: write_arrays(run, model, draft))
    timings = run.timings | {"total": time.perf_counter() - run.started}
    draft.set_attributes(_attributes(model) | facts | {"timings": timings, "reused": run.reused})
    result = workspace.publish(draft)
    if afterwards is not None:
        afterwards(run, result)
    return result


def _blocks(run: Run, config: Config, opened: Input, plan: Plan, earlier: StoredResult | None) -> Blocks:
    sizes, skip_invalid = plan.sizes, config.input.invalid == "skip"
    if (
        earlier is not None
        and earlier.attributes()["input_key"] == opened.key
        and config.compute.block_rows is None
    ):
        # Its blocks serve as long as they fit, although this machine would have cut others.
        stored = Sizes(earlier.attributes()["block_rows"], earlier.attributes()["chunk_rows"])
        sizes = stored if stored.chunk_rows <= plan.largest_block_rows else sizes
    return partition(
        run,
        opened.key,
        lambda: scan(run, opened.source, [opened.key, opened.batch_bytes], skip_invalid, plan.sample_rate),
        opened.geometry,
        sizes,
        skip_invalid,
    )


def _attributes(model: Model) -> dict[str, Any]:
    blocks, density = model.blocks, model.density
    attributes = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "config": model.config.model_dump(mode="json"),
        "rows": blocks.rows,
        "sites": blocks.sites,
        "blocks": blocks.count,
        "block_rows": int(blocks.stage.summary["block_rows"]),
        "chunk_rows": blocks.chunk_rows,
        "stages": model.stages(),
    }
    if density.neighbours is None:
        attributes["dc"] = density.dc
    else:
        attributes["k"] = density.neighbours.k
    if "prominence" in model.centers.stage.summary:
        attributes["prominence"] = float(model.centers.stage.summary["prominence"])
    return attributes
