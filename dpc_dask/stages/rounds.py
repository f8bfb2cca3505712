"""The one engine for values that settle across blocks.

In a round, each block that was woken settles by itself, given what the others held after the last
round. It wakes the blocks that its changes concern. The driver knows only which blocks are awake.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dpc_dask.runtime.run import Folder, Run, put_block
from dpc_dask.stages.graph import Graph
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class Rounds:
    """Each block's latest record. Every round has its own scratch folder."""

    scratch: Folder
    written: np.ndarray  # for each block, the last round that changed it, or 0
    number: int = 0

    def folder(self, number: int) -> Folder:
        return Folder(self.scratch.store, f"{self.scratch.name}~{number}")

    def __getitem__(self, block: int) -> Record:
        return self.folder(int(self.written[block]))[block]

    def value(self, block: int) -> np.ndarray:
        """For each slot of the block."""
        return self[block]["value"]


# Gives a block's new record, or None if nothing has changed, and the blocks to wake.
Visit = Callable[[Rounds, int], tuple[Record | None, Iterable[int]]]


def settle(run: Run, rounds: Rounds, visit: Visit, awake: Sequence[int]) -> tuple[Rounds, dict[int, Record]]:
    """Go on until no block is awake. Also gives the summary of each changed block's latest record."""
    summaries: dict[int, Record] = {}
    while len(awake):
        number, written = rounds.number + 1, rounds.written.copy()
        target = rounds.scratch.scratch(str(number))
        outcomes = run.map(functools.partial(_visit, rounds, visit, target), awake)
        for block, (summary, _) in zip(awake, outcomes, strict=True):
            if summary is not None:
                summaries[block], written[block] = summary, number
        for outdated in np.setdiff1d(np.append(rounds.written, number), np.append(written, 0)).tolist():
            rounds.folder(outdated).drop()
        rounds = Rounds(rounds.scratch, written, number)
        awake = sorted(set().union(*(woken for _, woken in outcomes)))
    return rounds, summaries


def _visit(rounds: Rounds, visit: Visit, target: Folder, block: int) -> tuple[Record | None, list[int]]:
    record, woken = visit(rounds, block)
    return None if record is None else put_block(target, block, record), list(woken)


# For a block: its slots' values before anything is offered, the sites that get a first offer, and those.
Begin = Callable[[int], tuple[np.ndarray, np.ndarray, np.ndarray]]
# relax(block, values, sites, offers) takes the offers that improve a value, and passes them along edges.
Relax = Callable[[int, np.ndarray, np.ndarray, np.ndarray], None]


def push(run: Run, scratch: Folder, graph: Graph, begin: Begin, relax: Relax) -> Rounds:
    """The least values that paths can bring to the sites. A minimum is the same in any order.

    A block's value for a foreign slot is its offer to that site.
    """
    rounds = Rounds(scratch, np.zeros(graph.blocks.count, np.int64))
    return settle(run, rounds, functools.partial(_push, graph, begin, relax), range(graph.blocks.count))[0]


def _push(
    graph: Graph, begin: Begin, relax: Relax, rounds: Rounds, block: int
) -> tuple[Record | None, list[int]]:
    if rounds.number:
        before, parts = rounds.value(block), []
        for reader in graph.readers(block):
            if rounds.written[reader] == rounds.number:
                slots, places = graph.slots_in(reader, block)
                parts.append((places, rounds.value(reader)[slots]))
        sites, offers = (np.concatenate(column) for column in zip(*parts, strict=True))
    else:
        before, sites, offers = begin(block)
    value, size = before.copy(), graph.blocks.size(block)
    relax(block, value, sites, offers)
    if rounds.number and (value[sites] == before[sites]).all():
        return None, []
    offered = graph.foreign(block)[np.nonzero(value[size:] != before[size:])[0]]
    return {"value": value}, np.unique(graph.blocks.block_of(offered)).tolist()
