"""Match the clusters of two runs, one to one, and tell what became of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.store.records import Record

EVENTS = "kept", "new", "merged", "split", "vanished"
LINEAGE_COLUMNS: dict[str, Any] = {
    "cluster": np.int32,
    "previous": np.int32,
    "event": np.dtypes.StringDType(),
    "share_of_cluster": np.float64,
    "share_of_previous": np.float64,
}
_LEAST_SHARE = 0.2  # of either cluster, for two to be related


@dataclass(frozen=True)
class Numbering:
    numbers: np.ndarray  # int32, by the model's own labels
    next_number: int  # the first that was never used
    lineage: Record | None = None


def fresh_numbering(count: int) -> Numbering:
    return Numbering(np.arange(count, dtype=np.int32), count)


def first_numbering(count: int) -> Numbering:
    """When there is nothing to continue yet."""
    lines = [(number, -1, "new", 0.0, 0.0) for number in range(count)]
    return Numbering(np.arange(count, dtype=np.int32), count, _table(lines))


def continue_numbering(old: Numbering, count: int, new_in_old: Record, old_in_new: Record) -> Numbering:
    """Numbers for `count` new clusters, given `stages.overlap` in both directions."""
    links = _links(new_in_old, old_in_new, count, len(old.numbers))
    old_numbers, heirs, ancestors = old.numbers.tolist(), {}, {}
    for label, old_label, *_ in links:
        if label not in ancestors and old_label not in heirs:
            ancestors[label], heirs[old_label] = old_label, label
    numbers = np.array(
        [old_numbers[ancestors[label]] if label in ancestors else -1 for label in range(count)]
    )
    unmatched = np.flatnonzero(numbers < 0)
    numbers[unmatched] = old.next_number + np.arange(len(unmatched))

    lines = []
    for label, old_label, share, old_share in links:
        if ancestors.get(label) == old_label or label not in ancestors or old_label not in heirs:
            event = "split" if label not in ancestors else "merged" if old_label not in heirs else "kept"
            lines.append((int(numbers[label]), old_numbers[old_label], event, share, old_share))
    related, old_related = {line[0] for line in lines}, {line[1] for line in lines}
    lines += [(number, -1, "new", 0.0, 0.0) for number in numbers.tolist() if number not in related]
    lines += [(-1, number, "vanished", 0.0, 0.0) for number in old_numbers if number not in old_related]
    return Numbering(numbers.astype(np.int32), old.next_number + len(unmatched), _table(lines))


def _links(
    new_in_old: Record, old_in_new: Record, count: int, old_count: int
) -> list[tuple[int, int, float, float]]:
    """(label, old label, the share of each that they have in common), from the greatest overlap.

    The overlap is the lesser of both directions. One alone would let a dense new cluster take the
    number of an old one in whose thin outskirts it arose.
    """
    mass, pairs, forward = _pairs(new_in_old, count, old_count, 1)
    old_mass, old_pairs, backward = _pairs(old_in_new, old_count, 1, old_count)
    pairs, here, there = np.intersect1d(pairs, old_pairs, return_indices=True)
    if not len(pairs):
        return []
    forward, backward = forward[here], backward[there]
    ratios, weights = forward / backward, np.minimum(forward / mass.sum(), backward / old_mass.sum())
    order = np.argsort(ratios, kind="stable")
    # The weighted median says by how much the data as a whole has grown.
    growth = ratios[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
    common, (label, old_label) = np.minimum(forward, backward * growth), np.divmod(pairs, old_count)
    share, old_share = common / mass[label], common / (old_mass[old_label] * growth)
    order = np.argsort(-common, kind="stable")
    order = order[np.maximum(share, old_share)[order] >= _LEAST_SHARE]
    return list(
        zip(*(column[order].tolist() for column in (label, old_label, share, old_share)), strict=True)
    )


def _pairs(table: Record, count: int, guest_step: int, host_step: int) -> tuple[np.ndarray, ...]:
    """The mass of each guest cluster, and a key and the mass for each pair of clusters."""
    guest, host, mass = table["guest"], table["host"], table["mass"]
    both = (guest >= 0) & (host >= 0)
    totals = np.bincount(guest + 1, mass, count + 1)[1:]
    return totals, guest[both] * guest_step + host[both] * host_step, mass[both]


def _table(lines: list[tuple[int, int, str, float, float]]) -> Record:
    lines = sorted(lines, key=lambda line: (line[0] < 0, line[0], EVENTS.index(line[2]), line[1]))
    columns = zip(LINEAGE_COLUMNS.items(), zip(*lines, strict=True), strict=True)
    return {name: np.array(values, dtype) for (name, dtype), values in columns}
