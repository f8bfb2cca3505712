"""Votes of the neighbours in one block; `spreading` explains stamps.

A site is stamped one tick after the first time at which a label has a quorum in its list. When some
stamps change, only the sites that read them vote again, in the order of time.
"""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, kernel
from dpc_dask.kernels.spreading import LABEL, TICK, UNREACHED


class Election(NamedTuple):
    """Stamps up to the time `start` are final. None is given a time after `stop`."""

    quorum: int
    start: int
    stop: int


class Readers(NamedTuple):
    """The sites that list slot s are site[cuts[s] : cuts[s + 1]]."""

    cuts: np.ndarray
    site: np.ndarray


class _Agenda(NamedTuple):
    """A ring of sites for each time from the election's start. The rings' anchors follow the sites."""

    due: np.ndarray  # for each site, the anchor of its ring, or one past the last
    before: np.ndarray
    after: np.ndarray


def find_readers(head: np.ndarray, waiting: np.ndarray, slots: int) -> Readers:
    """Among the `waiting` sites."""
    readers = Readers(np.zeros(slots + 2, np.int64), np.empty(len(waiting) * head.shape[1], np.int32))
    _find_readers(head, waiting, *readers)
    return readers


@kernel
def _find_readers(head: np.ndarray, waiting: np.ndarray, cuts: np.ndarray, readers: np.ndarray) -> None:
    for site in waiting:
        for rank in range(head.shape[1]):
            cuts[np.uint32(head[site, rank] + 2)] += 1
    for slot in range(1, len(cuts)):
        cuts[slot] += cuts[slot - 1]
    for site in waiting:
        for rank in range(head.shape[1]):
            following = np.uint32(head[site, rank] + 1)
            readers[np.uint64(cuts[following])] = site
            cuts[following] += 1


def vote(
    head: np.ndarray,
    readers: Readers,
    election: Election,
    stamp: np.ndarray,
    foreign: np.ndarray,
    afresh: bool,
    labels: int,
) -> None:
    """Give the foreign slots new stamps, and bring the others up to date: `afresh` in a new election."""
    ring = np.arange(len(head) + election.stop - election.start, dtype=np.int32)
    agenda = _Agenda(np.full(len(head), len(ring), np.int32), ring, ring.copy())
    _vote(head, readers, election, stamp, foreign, afresh, agenda, np.zeros(labels, np.int32))


@kernel
def _vote(
    head: np.ndarray,
    readers: Readers,
    election: Election,
    stamp: np.ndarray,
    foreign: np.ndarray,
    afresh: bool,
    agenda: _Agenda,
    tally: np.ndarray,
) -> None:
    sites = len(head)
    for site in range(sites if afresh else 0):
        if stamp[site] == UNREACHED:
            _schedule(agenda, site, sites)
    for index in range(len(foreign)):
        _restamp(readers, election, stamp, agenda, sites + index, foreign[index])
    for time in range(election.start, election.stop):
        anchor = sites + time - election.start
        while agenda.after[anchor] != anchor:
            site = agenda.after[anchor]
            _schedule(agenda, site, len(agenda.after))
            found, next_time = _count(head, stamp, site, election.quorum, time, tally)
            if found == UNREACHED and next_time < election.stop:
                _schedule(agenda, site, anchor + next_time - time)
                if next_time < stamp[site] // TICK:  # the old stamp may yet be confirmed
                    continue
            _restamp(readers, election, stamp, agenda, site, found)


@inlined
def _schedule(agenda: _Agenda, site: int, anchor: int) -> None:
    """Move a site to another ring, or to none."""
    due, before, after = agenda
    if due[site] < len(after):
        after[before[site]], before[after[site]] = after[site], before[site]
    due[site] = anchor
    if anchor < len(after):
        last = before[anchor]
        before[site], after[site], after[last], before[anchor] = last, anchor, site, site


@inlined
def _restamp(
    readers: Readers, election: Election, stamp: np.ndarray, agenda: _Agenda, slot: int, new: int
) -> None:
    time, changed = max(min(stamp[slot], new) // TICK, election.start), stamp[slot] != new
    stamp[slot] = new
    if changed and time < election.stop:
        anchor = len(agenda.due) + time - election.start
        for at in range(readers.cuts[slot], readers.cuts[slot + 1]):
            reader = lanes.item(readers.site, at)
            if (lanes.item(stamp, reader) >= (time + 1) * TICK) & (anchor < lanes.item(agenda.due, reader)):
                _schedule(agenda, reader, anchor)


@inlined
def _count(
    head: np.ndarray, stamp: np.ndarray, site: int, quorum: int, time: int, tally: np.ndarray
) -> tuple[int, int]:
    """The stamp that a site earns at `time`, and when its next voter comes. Ties go to the nearest voter."""
    k, limit = head.shape[1], (time + 1) * TICK
    voters, coming, lowest, highest = 0, UNREACHED, LABEL, 0
    for edge in range(site * k, (site + 1) * k):
        voter = lanes.item(stamp, lanes.item(head, edge))
        absent = -1 * (voter >= limit)  # all bits or none, which spares a branch
        voters += 1 + absent
        coming = min(coming, (voter | ~absent) & UNREACHED)
        lowest, highest = min(lowest, (voter | absent) & LABEL), max(highest, voter & ~absent & LABEL)
    most, winner = voters, lowest
    if voters >= quorum and lowest != highest:
        most = 0
        for rank in range(k - 1, -1, -1):
            voter = stamp[head[site, rank]]
            if voter < limit:
                tally[voter & LABEL] += 1
                if tally[voter & LABEL] >= most:
                    most, winner = tally[voter & LABEL], voter & LABEL
        for rank in range(k):
            if stamp[head[site, rank]] < limit:
                tally[stamp[head[site, rank]] & LABEL] = 0
    return limit + winner if most >= quorum else UNREACHED, coming // TICK
