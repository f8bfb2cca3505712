"""How large the blocks may be, and what a run will need."""

import math
from dataclasses import dataclass

from dpc_dask.errors import InputError
from dpc_dask.methods.assign import list_bytes
from dpc_dask.pipeline.inputs import Input
from dpc_dask.pipeline.workload import Quadratic, quadratic_work
from dpc_dask.readers import Source
from dpc_dask.runtime.engine import Resources
from dpc_dask.runtime.exchange import MOST_DIRECT
from dpc_dask.runtime.progress import log
from dpc_dask.settings import Config
from dpc_dask.stages.partition import Sizes
from dpc_dask.stages.scan import parts_at_once

MOST_BLOCKS = 50_000
_TASK_BYTES = 30_000_000  # that a task may hold whatever its block's size
_TILE_BYTES = 16  # for each pair of a block and a block, under precomputed distances
_QUICK_TILE_ROWS = 1500
_RECORD_BYTES = 120_000  # of a block's many small files
_PAIR_BYTES = 48  # a line of `i j distance`: as read, as mail, and in its tile
_OVERSIZE = 4 / 3  # blocks are cut on a sample, so they may exceed their aim
_QUICK_VALUES = 1_250_000  # beyond, a block falls out of the cache and searches slow down
_QUICK_WIDE_ROWS = 3000  # with fewer, preparing the search of a block costs more than the cache saves
_FEW_BLOCKS = 128  # beyond, shuffles cost more than the cache saves
_LEAST_VALUES = 50_000  # in a block that is worth a task


@dataclass(frozen=True)
class Plan:
    rows: int
    columns: int
    sizes: Sizes
    largest_block_rows: int  # that memory allows
    task_bytes: int  # that a task holds at most
    stored_bytes: int  # of the work store and the result together, at their peak
    quadratic: Quadratic | None

    @property
    def blocks(self) -> int:
        return max(-(-self.rows // self.sizes.block_rows), 1)

    @property
    def sample_rate(self) -> float:
        """Of the sample that blocks are cut on."""
        if self.blocks == 1 and self.rows < self.largest_block_rows // 8:
            return 1000 / self.largest_block_rows
        for_balance = min(20_000 // self.blocks, self.sizes.block_rows // 16)
        per_block = min(max(for_balance, 256), max(10**7 // (self.blocks * self.columns), 64))
        return min(per_block / self.sizes.block_rows, 1.0)


def make_plan(config: Config, opened: Input, resources: Resources) -> Plan:
    rows = max(opened.source.rows, 1)
    columns = len(opened.source.columns) + opened.geometry.metric.extra_columns
    lists, decode_bytes = list_bytes(config, rows, columns), opened.source.decode_bytes
    parts_at_once(opened.source, resources)  # refuses chunks that are too large
    site_bytes, has_tiles = 140 + 40 * columns + 2 * lists, config.metric == "precomputed"
    room = resources.task_bytes - _TASK_BYTES
    largest = int(room / site_bytes / _OVERSIZE)
    if has_tiles:
        largest = min(largest, int(math.sqrt(room / _TILE_BYTES) / _OVERSIZE))

    block_rows = config.compute.block_rows
    if block_rows is None:
        block_rows = _quick_block_rows(
            rows, columns, max(min(largest, _QUICK_TILE_ROWS) if has_tiles else largest, 1), resources.workers
        )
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
    held = min(int(block_rows * _OVERSIZE), rows)
    task_bytes = _TASK_BYTES + max(held * site_bytes + has_tiles * _TILE_BYTES * held**2, decode_bytes)
    quadratic = quadratic_work(config, opened, resources.workers)
    if quadratic is not None:
        log.info("%s", quadratic)
    return Plan(
        rows,
        columns,
        sizes,
        largest,
        task_bytes,
        _stored_bytes(opened, columns, lists, -(-rows // block_rows)),
        quadratic,
    )


def _stored_bytes(opened: Input, columns: int, lists: int, blocks: int) -> int:
    """The peak comes when the blocks are built or, with few columns, when the result is written."""
    relayed = blocks > MOST_DIRECT  # a shuffle then holds its rows twice
    building = 70 + 28 * columns + relayed * (20 + 8 * columns)
    writing = 165 + 13 * columns + lists + relayed * 45
    pairs = opened.pairs.rows * _PAIR_BYTES if opened.pairs else 0
    return (blocks + 3) * _RECORD_BYTES + opened.source.rows * max(building, writing) + pairs


def _quick_block_rows(rows: int, columns: int, largest: int, workers: int) -> int:
    """Two blocks or more for each worker, so that all end at about the same time."""
    for_balance = min(2 * workers, rows * columns // _LEAST_VALUES) if workers > 1 else 1
    for_cache = min(rows * columns // _QUICK_VALUES, rows // _QUICK_WIDE_ROWS, _FEW_BLOCKS)
    blocks = max(for_balance, for_cache, -(-rows // largest))
    if blocks == 1:
        return min(max(rows, _LEAST_VALUES), largest)  # the row count may be an estimate
    return -(-rows // (-(-blocks // workers) * workers))


def visitor_chunk_rows(source: Source, columns: int, resources: Resources) -> int:
    """The rows that a task of `predict` labels. It may get up to twice as many."""
    largest = max((resources.task_bytes - _TASK_BYTES) // (2 * (150 + 40 * columns)), 1)
    return _quick_block_rows(max(source.rows, 1), columns, largest, resources.workers)
