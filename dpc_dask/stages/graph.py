"""The neighbour lists as a graph that each block can work on by itself.

A block's record holds `foreign`, the sorted sites of other blocks that its lists name, and `head`, the
lists as slots: the block's own sites, then the foreign ones. `border` are the sites with a foreign
neighbour. The graph is scratch, and does not stay with a result.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.lists import FarEnds, own_slots
from dpc_dask.kernels.spaces import distances
from dpc_dask.runtime.run import Folder, Run, Stage, concatenate
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.neighbours import Neighbours, find_neighbours
from dpc_dask.store.records import Record

LIST_BYTES = 26  # stored for each entry: its site, rdist, slot and reader, and two flags


@dataclass(frozen=True)
class Graph:
    stage: Stage
    blocks: Blocks
    lists: Neighbours

    @property
    def k(self) -> int:
        """The length of a list, which does not hold its own site. It is 0 if there is only one site."""
        return min(self.lists.k, self.blocks.sites - 1)

    def head(self, block: int) -> np.ndarray:
        return self.stage[block]["head"]

    def foreign(self, block: int) -> np.ndarray:
        return self.stage[block]["foreign"]

    def slots(self, block: int) -> int:
        return self.blocks.size(block) + len(self.foreign(block))

    def distance(self, block: int, places: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(sites, k): the length of each edge."""
        return distances(self.blocks.space, self.lists.stage[block]["rdist"][places, : self.k])

    def by_slot(self, values: Callable[[int], np.ndarray], block: int) -> np.ndarray:
        """The values of a block's slots, given the values of any block's sites."""
        own, foreign = values(block)[: self.blocks.size(block)], self.foreign(block)
        return np.concatenate([own, self.blocks.gather(values, foreign) if len(foreign) else own[:0]])

    def readers(self, block: int) -> list[int]:
        """The other blocks whose lists name sites of this one."""
        pairs = self.stage.summary["pairs"]
        return pairs[pairs[:, 1] == block, 0].tolist()

    def slots_in(self, reader: int, block: int) -> tuple[slice, np.ndarray]:
        """The reader's slots for sites of another block, and the places of those sites at home."""
        foreign, size = self.foreign(reader), self.blocks.size(reader)
        first, stop = np.searchsorted(foreign, self.blocks.offsets[block : block + 2]).tolist()
        return slice(size + first, size + stop), foreign[first:stop] - self.blocks.offsets[block]

    def far_ends(self, block: int) -> Iterator[tuple[FarEnds, int, np.ndarray | slice]]:
        """The lists at the edges' heads, their block, and their places there. The block itself is first."""
        yield FarEnds(np.arange(self.blocks.size(block)), 0, self.head(block)), block, slice(None)
        foreign, size = self.foreign(block), self.blocks.size(block)
        for other in np.unique(self.blocks.block_of(foreign)).tolist():
            slots, places = self.slots_in(block, other)
            site = self.lists.stage[other]["site"][places]
            own, at = site - self.blocks.offsets[block], np.searchsorted(foreign, site)
            at[foreign.take(at, mode="clip") != site] = len(foreign)
            head = np.where((own >= 0) & (own < size), own, size + at).astype(np.int32)
            yield FarEnds(np.array(self.stage[block]["border"]), slots.start, head), other, places


def find_graph(run: Run, blocks: Blocks, k: int) -> Graph:
    lists = find_neighbours(run, blocks, k, keep_lists=True)
    task = functools.partial(_block_graph, blocks, lists)
    stage = run.stage(
        "graph", [lists.stage], lambda folder: run.fill(folder, blocks.count, task, concatenate)
    )
    return Graph(stage, blocks, lists)


def _block_graph(blocks: Blocks, lists: Neighbours, block: int) -> Record:
    site = lists.stage[block]["site"]
    head = np.empty((len(site), min(lists.k, blocks.sites - 1)), np.int32)
    own_slots(site, int(blocks.offsets[block]), head)
    leaving = np.flatnonzero(head < 0)
    foreign, index = np.unique(site.ravel()[leaving], return_inverse=True)
    head.ravel()[leaving] = len(head) + index
    others = np.unique(blocks.block_of(foreign))
    return {
        "head": head,
        "foreign": foreign,
        "border": np.unique(leaving // lists.k),
        "@pairs": np.column_stack([np.full(len(others), block), others]),
    }


def without_lists(
    run: Run, blocks: Blocks, setting: object, find: Callable[[], tuple[Graph, Record]]
) -> Neighbours:
    """What a model keeps of the graph that `find` gives, with facts for the summary."""

    def compute(folder: Folder) -> Record:
        graph, facts = find()
        run.fill(folder, blocks.count, functools.partial(_shed, graph.lists))
        return {**graph.lists.stage.summary, **facts}

    return Neighbours(run.stage("reach", [blocks.stage, setting], compute))


def _shed(lists: Neighbours, block: int) -> Record:
    record = lists.stage[block]
    shed = () if lists.stage.summary["hints"] else ("rdist", "site")
    return {name: record[name] for name in record if name not in shed and name[0] != "@"}
