"""How large the blocks may be, and what a run will need. Plain arithmetic: nothing is read."""

import math
from dataclasses import dataclass

from dpc_dask.errors import InputError
from dpc_dask.methods.kernels import KERNELS, default_k
from dpc_dask.pipeline.inputs import Input
from dpc_dask.readers import Source
from dpc_dask.runtime.engine import Resources
from dpc_dask.settings import Config
from dpc_dask.stages.neighbours import LISTED_FROM_COLUMNS
from dpc_dask.stages.partition import Sizes

MOST_BLOCKS = 50_000
_TASK_BYTES = 30_000_000  # that a task may hold whatever its block's size
_OVERSIZE = 4 / 3  # blocks are cut on a sample, so they may exceed their aim
_QUICK_ROWS = 250_000  # beyond, a block falls out of the cache and searches slow down
_FEW_BLOCKS = 128  # beyond, shuffles cost more than the cache saves
_LEAST_VALUES = 30_000  # in a block that is worth a task


@dataclass(frozen=True)
class Plan:
    rows: int
    columns: int
    sizes: Sizes
    largest_block_rows: int  # that memory allows
    site_bytes: int  # that a task holds for each site of its block
    stored_bytes: int  # of the work store and the result together, at their peak

    @property
    def blocks(self) -> int:
        return max(-(-self.rows // self.sizes.block_rows), 1)

    @property
    def sample_rate(self) -> float:
        """Of the sample that blocks are cut on."""
        if self.blocks == 1 and self.rows < self.largest_block_rows // 8:
            return 1000 / self.largest_block_rows
        per_block = min(max(20_000 // self.blocks, 256), max(10**7 // (self.blocks * self.columns), 64))
        return min(per_block / self.sizes.block_rows, 1.0)


def make_plan(config: Config, opened: Input, resources: Resources) -> Plan:
    rows, columns = max(opened.source.rows, 1), len(opened.source.columns) + (config.metric == "haversine")
    kernel, list_bytes = KERNELS[str(config.density.kernel)], 0
    if kernel.takes == "k":
        k = config.density.k if isinstance(config.density.k, int) else default_k(rows)
        list_bytes = k * max(kernel.list_bytes, 8 * (columns >= LISTED_FROM_COLUMNS))
    site_bytes = 140 + 40 * columns + 2 * list_bytes
    room = resources.task_bytes - _TASK_BYTES
    largest = int(room / site_bytes / _OVERSIZE)
    if opened.geometry.matrix is not None:  # a task holds two tiles of a block against a block
        largest = int(math.sqrt(room / 24) / _OVERSIZE)

    block_rows = config.compute.block_rows
    if block_rows is None:
        block_rows = _quick_block_rows(rows, columns, max(largest, 1), resources.workers)
    elif min(block_rows, rows) > largest * _OVERSIZE:
        raise InputError(
            f"compute.block_rows is {block_rows:,}, but compute.memory holds blocks of at most "
            f"{largest:,} rows for each of {resources.workers} worker(s). Lower it, or leave it out."
        )
    if rows > MOST_BLOCKS * block_rows:
        raise InputError(
            f"{rows:,} rows in blocks of {block_rows:,} are over the limit of {MOST_BLOCKS:,} blocks. "
            "Raise compute.memory or compute.block_rows."
        )
    sizes = Sizes(block_rows, max(block_rows, min(largest, 1024)))
    return Plan(rows, columns, sizes, largest, site_bytes, rows * (170 + 24 * columns + list_bytes))


def _quick_block_rows(rows: int, columns: int, largest: int, workers: int) -> int:
    """A few blocks for each worker, so that all end at about the same time."""
    for_balance = min(4 * workers, rows * columns // _LEAST_VALUES) if workers > 1 else 1
    blocks = max(for_balance, min(rows // _QUICK_ROWS, _FEW_BLOCKS), -(-rows // largest))
    if blocks == 1:
        return min(max(rows, _LEAST_VALUES), largest)  # the row count may be an estimate
    return -(-rows // (-(-blocks // workers) * workers))


def visitor_chunk_rows(source: Source, columns: int, resources: Resources) -> int:
    """The rows that a task of `predict` labels. It may get up to twice as many."""
    largest = max((resources.task_bytes - _TASK_BYTES) // (2 * (150 + 40 * columns)), 1)
    return _quick_block_rows(max(source.rows, 1), columns, largest, resources.workers)
