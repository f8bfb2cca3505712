"""How an input was cut into blocks. A later run cuts it the same way, so that finished stages still fit."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from dpc_dask.errors import DamagedRecordError
from dpc_dask.pipeline.inputs import Input
from dpc_dask.pipeline.plan import Plan
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.partition import Sizes, partition
from dpc_dask.stages.scan import Scan, scan
from dpc_dask.store.records import DONE, Store

FOLDER = "layout"  # in the work store, and in the model
RECORD = f"{FOLDER}/{DONE}"


@dataclass(frozen=True)
class Layout:
    """All that decides which block a row goes to. Memory and the worker count go into it."""

    input_key: str
    batch_bytes: int
    sample_rate: float
    block_rows: int
    chunk_rows: int
    stage: str = ""  # of the blocks, once they are finished


def cut_blocks(
    run: Run, config: Config, opened: Input, plan: Plan, check_input: Callable[[], None]
) -> Blocks:
    layout, skip_invalid = _choose(run, config, opened, plan), config.input.invalid == "skip"
    _remember(run.store, layout)

    def read() -> Scan:
        found = scan(run, opened.source, [opened.key, opened.batch_bytes], skip_invalid, layout.sample_rate)
        check_input()
        return found

    key = [layout.input_key, layout.batch_bytes, layout.sample_rate]
    sizes = Sizes(layout.block_rows, layout.chunk_rows)
    blocks = partition(run, key, read, opened.geometry, sizes, skip_invalid)
    _remember(run.store, replace(layout, stage=blocks.stage.name))
    return blocks


def _choose(run: Run, config: Config, opened: Input, plan: Plan) -> Layout:
    """An earlier layout serves as long as its blocks fit, although this machine would cut others."""
    stores = [store for store in (run.store, run.earlier) if store is not None]
    for layout in _remembered(stores):
        fits = layout.chunk_rows <= max(plan.largest_block_rows, plan.sizes.chunk_rows)
        wanted = layout.input_key == opened.key and config.compute.block_rows in (None, layout.block_rows)
        finished = bool(layout.stage) and any(store.has(f"{layout.stage}/{DONE}") for store in stores)
        if wanted and fits and (finished or layout.batch_bytes == opened.batch_bytes):
            return layout
    sizes = plan.sizes
    return Layout(opened.key, opened.batch_bytes, plan.sample_rate, sizes.block_rows, sizes.chunk_rows)


def _remembered(stores: list[Store]) -> Iterator[Layout]:
    for store in stores:
        with contextlib.suppress(DamagedRecordError):
            yield Layout(**json.loads(store.get(RECORD)["json"].tobytes()))


def _remember(store: Store, layout: Layout) -> None:
    store.drop(FOLDER)
    store.create(FOLDER)
    store.put(RECORD, {"json": np.frombuffer(json.dumps(asdict(layout)).encode(), np.uint8)})
