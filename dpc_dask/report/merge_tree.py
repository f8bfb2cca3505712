"""Lay the most prominent peaks out as a tree whose branches do not cross."""

from dataclasses import dataclass

import numpy as np

from dpc_dask.store.records import Record


@dataclass(frozen=True)
class Branches:
    peak: np.ndarray  # places in the table of peaks, from left to right
    joins: np.ndarray  # the branch that each meets at its saddle; -1 for an island


def arrange(peaks: Record, shown: np.ndarray) -> Branches:
    saddle, host = peaks["saddle_rho"], peaks["host"]
    children: dict[int, list[int]] = {peak: [] for peak in [-1, *shown.tolist()]}
    elder_of = {}
    for peak in shown[np.argsort(-saddle[shown], kind="stable")].tolist():
        elder = -1 if np.isnan(saddle[peak]) else int(host[peak])
        # A peak whose own saddle is higher has already merged into another.
        while elder >= 0 and (elder not in children or (saddle[elder] > saddle[peak] and host[elder] >= 0)):
            elder = int(host[elder])
        elder_of[peak] = elder
        children[elder].append(peak)

    order, waiting = [], children[-1][::-1]
    while waiting:
        order.append(waiting.pop())
        waiting += children[order[-1]][::-1]
    place = {peak: index for index, peak in enumerate(order)} | {-1: -1}
    return Branches(np.array(order), np.array([place[elder_of[peak]] for peak in order]))
