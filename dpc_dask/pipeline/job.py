"""A whole run."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dpc_dask.errors import DpcError, InputError
from dpc_dask.pipeline import layout
from dpc_dask.pipeline.inputs import InMemory, Input, open_input
from dpc_dask.pipeline.model import Model, fit, open_model
from dpc_dask.pipeline.outputs import write_arrays
from dpc_dask.pipeline.plan import make_plan
from dpc_dask.pipeline.previous import numbers_are_current
from dpc_dask.pipeline.repair import check_leftovers, repairing
from dpc_dask.pipeline.workspace import Workspace, open_workspace
from dpc_dask.readers.files import without_secrets
from dpc_dask.runtime.engine import PROCESS_BYTES, Engine, open_engine
from dpc_dask.runtime.progress import LogProgress, Progress, log
from dpc_dask.runtime.run import Run, Stage
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.store.files import files_at, is_url
from dpc_dask.store.results import FORMAT, FORMAT_VERSION, MemoryResult, StoredResult, ZarrResult
from dpc_dask.version import __version__

# Further work on the published result, such as tables and the report, while the workers are still there.
Afterwards = Callable[[Run, StoredResult], None]

_FACT = "fact."  # prefix of the density stages' summary values that become attributes


def execute(
    config: Config,
    data: InMemory | None = None,
    progress: Progress | None = None,
    afterwards: Afterwards | None = None,
) -> StoredResult:
    started, opened, progress = time.perf_counter(), open_input(config, data), progress or LogProgress()
    if config.output.path is None:  # the engine decides whether the work fits in memory
        with open_engine(config.compute) as engine:
            resources, plan = engine.resources, make_plan(config, opened, engine.resources)
            fits = resources.in_process and plan.stored_bytes <= (resources.memory_bytes - PROCESS_BYTES) // 2
            with open_workspace(config, fits) as workspace:
                run = _start(config, workspace, engine, progress)
                return _then(afterwards, run, _from_input(run, config, data, opened, workspace))

    with open_workspace(config, False) as workspace:  # first, so that a refusal starts no workers
        unchanged = _unchanged(config, opened, workspace.earlier, started)
        if unchanged is not None and afterwards is None:
            return unchanged
        with open_engine(config.compute) as engine:
            run = _start(config, workspace, engine, progress)
            return _then(afterwards, run, unchanged or _from_input(run, config, data, opened, workspace))


def recluster(stored: StoredResult, config: Config, afterwards: Afterwards | None = None) -> StoredResult:
    """A new result from a finished one's sites, and its stages that `config` leaves unchanged."""
    blocks = open_model(stored).blocks
    facts = {name: stored.attributes()[name] for name in ("input_key", "columns")}
    if isinstance(stored, ZarrResult) and stored.damage and blocks.stage.name in stored.model.hidden:
        raise DpcError(f"The sites stored in {stored.path} are damaged. Run its job again from the input.")
    distances = _distances_of(stored, config) if config.metric == "precomputed" else None
    with open_engine(config.compute) as engine:
        fits = engine.resources.in_process and isinstance(stored, MemoryResult)
        with open_workspace(config, fits) as workspace:
            engine.require(workspace.witnesses)
            run = Run(workspace.store, engine, earlier=stored.model)
            check_leftovers(run.store)

            def attempt(whole: bool) -> StoredResult:
                run.store.adopt(stored.model, blocks.stage.name)
                if stored.model.has(layout.RECORD):
                    run.store.adopt(stored.model, layout.FOLDER)
                sites = replace(blocks, stage=Stage.open(run.store, blocks.stage.name))
                if distances is not None:
                    matrix = distances.prepare(run).geometry.matrix
                    sites = replace(sites, geometry=replace(sites.geometry, matrix=matrix))
                return _draft(run, config, sites, facts, workspace, stored if whole else None)

            return _then(afterwards, run, workspace.publish(repairing(run, attempt)))


def _distances_of(stored: StoredResult, config: Config) -> Input:
    with contextlib.suppress(InputError):
        if (opened := open_input(config)).key == stored.attributes()["input_key"]:
            return opened
    raise InputError(
        "New centres need the precomputed distances, which a result does not keep. "
        "Cluster the matrix again with these settings."
    )


def _start(config: Config, workspace: Workspace, engine: Engine, progress: Progress) -> Run:
    source = config.input.path  # a worker without the input's disk would read a Zarr array as zeros
    on_disk = [source] if source and not is_url(source) and files_at(source).exists(source) else []
    engine.require([*workspace.witnesses, *on_disk])
    return Run(workspace.store, engine, progress, workspace.earlier.model if workspace.earlier else None)


def _then(afterwards: Afterwards | None, run: Run, result: StoredResult) -> StoredResult:
    if afterwards is not None:
        afterwards(run, result)
    return result


def _unchanged(
    config: Config, opened: Input, earlier: ZarrResult | None, started: float
) -> ZarrResult | None:
    """The earlier result, if it is whole and this run would write the same."""
    if earlier is None:
        return None
    if earlier.damage:
        log.warning("The earlier result is damaged (%s). What is lost is computed again.", earlier.damage[0])
        return None
    attributes, settings = earlier.attributes(), _settings(config)
    same = (
        (attributes["input_key"], attributes["version"]) == (opened.key, __version__)
        and _deciding(attributes["config"]) == _deciding(settings)
        and config.compute.block_rows in (None, attributes["block_rows"])
        and numbers_are_current(config, earlier)
    )
    if not same:
        return None
    log.info("The input and settings are unchanged, and the result is whole.")
    reused = [name.rpartition("-")[0] for name in attributes["stages"].values()]
    timings = {"total": time.perf_counter() - started}
    attributes.update(config=settings, unchanged=True, reused=reused, timings=timings)  # not stored
    return earlier


def _deciding(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide the arrays, besides those in the input's key."""
    return settings | {"input": None, "compute": None, "output": settings["output"]["previous"] is None}


def _from_input(
    run: Run, config: Config, data: InMemory | None, opened: Input, workspace: Workspace
) -> StoredResult:
    plan = make_plan(config, opened, run.engine.resources)
    facts = {"input_key": opened.key, "columns": opened.source.columns}
    check_leftovers(run.store)

    def check_input() -> None:
        if data is None and _outline(open_input(config)) != _outline(opened):
            for folder in run.store.folders():
                run.store.drop(folder)
            raise DpcError("The input changed while it was being read. Run again when it is complete.")

    def attempt(whole: bool) -> StoredResult:
        prepared = opened.prepare(run)
        blocks = layout.cut_blocks(run, config, prepared, plan, check_input)
        draft = _draft(run, config, blocks, facts, workspace, workspace.earlier if whole else None)
        if config.metric == "precomputed":  # distances may be read to the end
            check_input()
        return draft

    return workspace.publish(repairing(run, attempt))


def _outline(opened: Input) -> tuple[Any, ...]:
    """With the shape, since that was read a moment before the fingerprint."""
    return opened.key, opened.source.rows, opened.source.columns, len(opened.source.parts)


def _draft(
    run: Run,
    config: Config,
    blocks: Blocks,
    facts: dict[str, Any],
    workspace: Workspace,
    earlier: StoredResult | None,
) -> StoredResult:
    model, draft = fit(run, config, blocks), workspace.draft()
    facts = facts | run.timed("write", lambda: write_arrays(run, model, draft, earlier))
    if run.store.has(layout.RECORD):
        draft.model.adopt(run.store, layout.FOLDER)
    timings = run.timings | {"total": time.perf_counter() - run.started}
    draft.set_attributes(_attributes(model) | facts | {"timings": timings, "reused": run.reused})
    return draft


def _settings(config: Config) -> dict[str, Any]:
    """As they are stored: without the passwords and signatures that URLs may hold."""
    settings = config.model_dump(mode="json")
    for section in settings["input"], settings["output"], settings["compute"]:
        section.update({key: without_secrets(text) for key, text in section.items() if isinstance(text, str)})
    return settings


def _attributes(model: Model) -> dict[str, Any]:
    blocks, density = model.blocks, model.density
    attributes = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "config": _settings(model.config),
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
    summaries = {**density.stage.summary, **(density.neighbours.stage.summary if density.neighbours else {})}
    for name, value in summaries.items():
        if name.startswith(_FACT):
            attributes[name.removeprefix(_FACT)] = value.item()
    if "prominence" in model.centers.stage.summary:
        attributes["prominence"] = float(model.centers.stage.summary["prominence"])
    return attributes
