"""The one shuffle: rows travel from sources to destinations through the store, and keep their order.

Each source writes one record, sorted by destination, and each destination reads its slices. With
many destinations that would be too many reads, so sources sort by groups of destinations instead, and
relays regroup. Reads then grow as the 1.5th power of the block count.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.grouping import moved, ranks
from dpc_dask.runtime.run import Folder, Run, concatenate, summary_of
from dpc_dask.store.records import Record

MOST_DIRECT = 160
_DESTINATION = "destination"

# Gives a source's rows as a table of numbers, each row's destination, and a record that the source keeps.
Sender = Callable[[int], tuple[Record, np.ndarray, Record]]


@dataclass(frozen=True)
class Mail:
    """Rows that wait for their destinations."""

    folder: Folder
    width: int  # destinations in a group
    holders: list[list[str]]  # for each group, the records that hold its rows; at least one
    sent: list[Record]  # the summary of the record that each source kept

    def pieces(self, destination: int) -> list[Record]:
        """A destination's rows as tables, in order."""
        index = destination % self.width if self.width > 1 else destination
        return _slices(self.folder, self.holders[destination // self.width], index)

    def receive(self, destination: int) -> dict[str, np.ndarray]:
        return concatenate(self.pieces(destination))


def narrowest(bound: int) -> np.dtype:
    """The smallest type for whole numbers from -1 to below `bound`. A shuffle's cost is mostly its bytes."""
    return np.min_scalar_type(-max(bound, 1))


def exchange(
    run: Run, folder: Folder, kept: Folder | None, sources: int, destinations: int, send: Sender
) -> Mail:
    """Shuffle through the scratch `folder`. The records that the sources keep go to `kept`, if any."""
    width = 1 if max(sources, destinations) <= MOST_DIRECT else max(math.isqrt(destinations), 2)
    groups = -(-destinations // width)
    sent = run.map(functools.partial(_send, folder, kept, send, width, groups), sources)
    counts = np.stack([source_counts for source_counts, _ in sent])
    senders = [
        np.flatnonzero(counts[:, index]) if counts[:, index].any() else np.array([0])
        for index in range(groups)
    ]
    summaries = [summary for _, summary in sent]
    if width == 1:
        return Mail(folder, width, [[str(source) for source in found] for found in senders], summaries)

    # A relay takes about as many rows as a source had, however unevenly they are spread.
    capacity = max(int(counts.sum(axis=1).max()), 1)
    relays, holders = [], []
    for index, found in enumerate(senders):
        loads = np.cumsum(counts[found, index]) // capacity
        batches = np.split(found, np.flatnonzero(np.diff(loads)) + 1)
        holders.append([f"{index}-{batch[0]}" for batch in batches])
        relays += [(name, index, batch) for name, batch in zip(holders[-1], batches, strict=True)]
    run.map(functools.partial(_relay, folder, width), relays)
    return Mail(folder, width, holders, summaries)


def _send(
    folder: Folder, kept: Folder | None, send: Sender, width: int, groups: int, source: int
) -> tuple[np.ndarray, Record]:
    if kept and f"counts-{source}" in folder:
        return np.array(folder[f"counts-{source}"]["counts"]), summary_of(kept[source])
    table, destination, record = send(source)
    if width > 1:
        destination, within = np.divmod(destination, width)
        table = {**table, _DESTINATION: within.astype(narrowest(width))}
    counts = _put_sorted(folder, str(source), table, destination, groups)
    if kept:
        kept.put(source, record)
        folder.put(f"counts-{source}", {"counts": counts})
    return counts, summary_of(record)


def _relay(folder: Folder, width: int, relay: tuple[str, int, np.ndarray]) -> None:
    name, index, sources = relay
    if name not in folder:
        table = concatenate(_slices(folder, [str(source) for source in sources], index))
        destination = table.pop(_DESTINATION)
        _put_sorted(folder, name, table, destination, width)


def _put_sorted(folder: Folder, name: str, table: Record, keys: np.ndarray, count: int) -> np.ndarray:
    places, cuts = ranks(keys, count)
    folder.put(name, {field: moved(column, places) for field, column in table.items()}, cuts)
    return np.diff(cuts)


def _slices(folder: Folder, names: list[str], index: int) -> list[Record]:
    return [folder.store.get_slice(folder.key(name), index) for name in names]
