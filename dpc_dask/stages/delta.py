"""Each site's parent, the nearest denser site, and delta, the distance to it.

Each block is searched at home first. The sites whose ball leaves it go on, and the other blocks are
shared out among a few tasks. Their candidates are the columns of a Dask array, which a tree
reduction merges.

A block's record holds `delta`, `parent` (a site, or -1) and `peak`: whether no denser site is within
reach. `foreign_row` has the input rows of the parents that lie outside the block.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from dpc_dask.kernels.denser import RDIST, ROW, SITE, better_candidates, no_candidates
from dpc_dask.kernels.spaces import distances
from dpc_dask.kernels.tree import pack, unpack
from dpc_dask.runtime.run import FAN_IN, Folder, Run, Stage, add_tasks, stack
from dpc_dask.stages.blocks import Blocks, store_chunk
from dpc_dask.stages.density import Density
from dpc_dask.stages.search import (
    Queries,
    blocks_in_reach,
    denser_search,
    members_of,
    other_blocks,
    search_block,
    search_blocks,
)
from dpc_dask.store.records import Record

_MOST_SHARES = 8


@dataclass(frozen=True)
class Parents:
    stage: Stage
    density: Density

    @property
    def blocks(self) -> Blocks:
        return self.density.blocks

    def delta(self, block: int) -> np.ndarray:
        """The densest site, which has no parent, takes the largest of the other deltas."""
        delta = self.stage[block]["delta"]
        if not self.stage.summary["has_top"][block]:
            return delta
        return np.where(self.stage[block]["parent"] < 0, self.stage.summary["largest_delta"].max(), delta)

    def parent_rows(self, block: int) -> np.ndarray:
        """Each site's parent as an input row, or -1."""
        record = self.stage[block]
        local = record["parent"] - self.blocks.offsets[block]
        rows = self.blocks[block]["row"].take(local, mode="clip")
        rows[_outside(local)] = record["foreign_row"]
        return rows


def _outside(local: np.ndarray) -> np.ndarray:
    return np.flatnonzero((local < 0) | (local >= len(local)))


class _Travellers(NamedTuple):
    """The sites of a block whose search goes on elsewhere."""

    points: np.ndarray
    rho: np.ndarray
    row: np.ndarray
    candidates: np.ndarray
    targets: np.ndarray  # the blocks that they may reach, nearest first


def find_parents(run: Run, density: Density) -> Parents:
    blocks = density.blocks

    def compute(folder: Folder) -> Record:
        todo = [block for block in range(blocks.count) if block not in folder]
        graph: dict[Any, Any] = {}
        at_home = add_tasks(graph, "delta", functools.partial(_search_home, density), todo)
        found: dict[int, list[Any]] = {
            block: [TaskRef(key)] for block, key in zip(todo, at_home, strict=True)
        }
        if todo and blocks.count > 1:
            abroad = _candidates_abroad(
                graph, density, at_home, _shares(blocks, run.engine.resources.workers)
            )
            graph = dict(abroad.__dask_graph__())
            for place, block in enumerate(todo):
                found[block].append(TaskRef((abroad.name, place, 0)))
        task = functools.partial(store_chunk, folder, functools.partial(_record, density))
        chunks = [(block, *found.get(block, [None])) for block in range(blocks.count)]
        return stack(run.compute(graph, add_tasks(graph, "store", task, chunks, spread=True)))

    return Parents(run.stage("delta", [density.stage], compute), density)


def _shares(blocks: Blocks, workers: int) -> int:
    """Each costs tasks and prunes less, so there are more than two only to occupy spare workers."""
    return min(max(workers // blocks.count, 1 if blocks.count <= FAN_IN else 2), _MOST_SHARES)


def _candidates_abroad(graph: dict[Any, Any], density: Density, at_home: list[Any], shares: int) -> Any:
    """A (travellers, 4) Dask array of the best candidates, with a chunk for each search at home."""
    import dask.array as da

    leaving = add_tasks(graph, "travellers", _travellers_of, [TaskRef(key) for key in at_home])
    grid = [(TaskRef(key), share) for key in leaving for share in range(shares)]
    search = functools.partial(_search_share, density, shares)
    name = add_tasks(graph, "candidates", search, grid, spread=True, shape=(len(leaving), 1, shares))[0][0]
    chunks = ((math.nan,) * len(leaving), (4,), (1,) * shares)
    candidates = da.Array(graph, name, chunks, meta=np.empty((0, 0, 0)))
    return da.reduction(candidates, _best, _best, axis=2, split_every=2, dtype=float, meta=np.empty((0, 0)))


def _best(candidates: np.ndarray, axis: Any, keepdims: bool, computing_meta: bool = False) -> np.ndarray:
    best = functools.reduce(better_candidates, candidates.T).T if candidates.size else candidates.sum(axis=2)
    return best[:, :, None] if keepdims else best


def _search_home(density: Density, block: int) -> tuple[np.ndarray, np.ndarray, _Travellers]:
    """Candidates for all the block's sites, and the places of the travellers among them."""
    blocks = density.blocks
    points, rho, row = blocks[block]["points"], density.rho(block), blocks[block]["row"]
    listed = density.queries(block, denser_only=True)
    if listed.known is None:
        places, candidates = np.arange(len(rho)), no_candidates(np.full(len(rho), np.inf))
        pending = candidates
    else:  # the lists settle all but the peaks
        candidates = no_candidates(listed.radius)
        make_search = functools.partial(denser_search, blocks, density.stage, candidates, rho, row)
        queries = Queries(points, candidates[RDIST], rho, listed.known)
        search_blocks(blocks, queries, make_search, block, block_rho=density.block_rho)
        places = np.flatnonzero(candidates[SITE] < 0)
        points, rho, row = pack(unpack(points, places)), rho[places], row[places]
        pending = no_candidates(np.full(len(places), np.inf))

    queries = Queries(points, pending[RDIST], rho)
    search = denser_search(blocks, density.stage, pending, rho, row, block)
    search_block(blocks, block, queries, search, queries.packets)
    if pending is not candidates:
        candidates[:, places] = pending
    targets, packets = blocks_in_reach(
        blocks, queries, queries.packets, other_blocks(blocks, block), density.block_rho
    )
    leaving = members_of(packets, len(rho))
    return (
        candidates,
        places[leaving],
        _Travellers(points[packets], rho[leaving], row[leaving], pending[:, leaving], targets),
    )


def _travellers_of(at_home: tuple[np.ndarray, np.ndarray, _Travellers]) -> _Travellers:
    return at_home[2]


def _search_share(density: Density, shares: int, travellers: _Travellers, share: int) -> np.ndarray:
    blocks, candidates = density.blocks, travellers.candidates.copy()
    skipped = np.ones(blocks.count, bool)
    skipped[travellers.targets[share::shares]] = False
    make_search = functools.partial(
        denser_search, blocks, density.stage, candidates, travellers.rho, travellers.row
    )
    queries = Queries(travellers.points, candidates[RDIST], travellers.rho)
    search_blocks(blocks, queries, make_search, skipped=skipped, block_rho=density.block_rho)
    return candidates.T[:, :, None]


def _record(
    density: Density, block: int, at_home: tuple[np.ndarray, ...], abroad: np.ndarray | None = None
) -> Record:
    candidates, places = at_home[0], at_home[1]
    if abroad is not None:  # no other task reads these, and a repeated one writes the same values
        candidates = np.require(candidates, requirements="W")
        candidates[:, places] = abroad.T
    rdist, blocks = candidates[RDIST], density.blocks
    delta, beyond_reach = distances(blocks.space, rdist), rdist > density.reach(block, of_peaks=True)
    return parents_record(blocks, block, delta, candidates[SITE], candidates[ROW], beyond_reach)


def parents_record(
    blocks: Blocks, block: int, delta: np.ndarray, site: np.ndarray, row: np.ndarray, beyond_reach: np.ndarray
) -> Record:
    """`site` and `row` are the parents', as the floats that searches find."""
    parent = site.astype(np.int64)
    top = parent < 0
    delta = np.where(top, 0.0, delta)
    return {
        "delta": delta,
        "parent": parent,
        "foreign_row": row[_outside(parent - blocks.offsets[block])].astype(np.int64),
        "peak": beyond_reach | top,
        "@largest_delta": delta.max(initial=0.0),
        "@has_top": top.any(),
    }
