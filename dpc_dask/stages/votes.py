"""Halving votes: label all sites whose list holds a quorum of one label, and halve it when there is none.

Blocks do not wait for each other at every tick. Each runs through a span of times, and mends its stamps
when its foreign slots turn out otherwise. Every round puts at least one more time right, so the span
bounds the rounds, even where two blocks keep confirming each other's outdated votes.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.spreading import LABEL, TICK, UNREACHED
from dpc_dask.kernels.votes import Election, Readers, find_readers, vote
from dpc_dask.runtime.run import Folder, Run
from dpc_dask.stages.graph import Graph
from dpc_dask.stages.rounds import Rounds, settle
from dpc_dask.store.records import Record

_FIRST_SPAN = 32


def halving_votes(
    run: Run, scratch: Folder, graph: Graph, stamps: Callable[[int], np.ndarray], labels: int
) -> tuple[Rounds, bool]:
    """The stamps after all votes, and whether any site is left unreached."""
    count, voters = graph.blocks.count, _Voters(graph, scratch.scratch("readers"), labels)
    rounds = Rounds(scratch, np.zeros(count, np.int64))
    rounds, latest = settle(run, rounds, functools.partial(voters.begin, stamps), range(count))
    quorum, start, span = (graph.k + 1) // 2, 0, _FIRST_SPAN
    while (waiting := [block for block in range(count) if latest[block]["waiting"]]) and quorum:
        visit = functools.partial(voters.visit, Election(quorum, start, start + span), rounds.number)
        rounds, changed = settle(run, rounds, visit, waiting)
        latest |= changed
        start += span
        if any(summary["last_time"] == start for summary in changed.values()):
            span *= 4
        else:
            quorum, span = quorum // 2, _FIRST_SPAN
    return rounds, bool(waiting)


@dataclass(frozen=True)
class _Voters:
    graph: Graph
    readers: Folder
    labels: int

    def begin(
        self, stamps: Callable[[int], np.ndarray], rounds: Rounds, block: int
    ) -> tuple[Record, list[int]]:
        given = stamps(block)[: self.graph.blocks.size(block)]
        stamp = np.full(self.graph.slots(block), UNREACHED)
        waiting = np.flatnonzero(given == UNREACHED)
        stamp[: len(given)] = given & LABEL
        stamp[waiting] = UNREACHED
        if len(waiting):
            self.readers.put(block, find_readers(self.graph.head(block), waiting, len(stamp))._asdict())
        return {"value": stamp, "@waiting": len(waiting) > 0, "@last_time": 0}, []

    def visit(
        self, election: Election, first_round: int, rounds: Rounds, block: int
    ) -> tuple[Record | None, list[int]]:
        graph, record, size = self.graph, rounds[block], self.graph.blocks.size(block)
        afresh, before = bool(rounds.written[block] <= first_round), record["value"]
        if afresh and not record["@waiting"]:
            return None, []
        foreign = graph.blocks.gather(rounds.value, graph.foreign(block))
        if not afresh and np.array_equal(foreign, before[size:]):
            return None, []
        stamp = before.copy()
        vote(graph.head(block), Readers(**self.readers[block]), election, stamp, foreign, afresh, self.labels)
        own, waiting = stamp[:size], stamp[:size] == UNREACHED
        summary = {"@waiting": waiting.any(), "@last_time": np.where(waiting, 0, own).max() // TICK}
        return {"value": stamp, **summary}, [] if np.array_equal(own, before[:size]) else graph.readers(block)
