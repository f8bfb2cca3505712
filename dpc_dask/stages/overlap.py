"""How much of each cluster of one model lies in each cluster of another."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.rows import survey
from dpc_dask.runtime.run import Run, concatenate
from dpc_dask.stages.density import Density
from dpc_dask.stages.geometry import Geometry
from dpc_dask.stages.locate import Locator
from dpc_dask.store.records import Record

_LABEL_BITS = 32


@dataclass(frozen=True)
class Clustering:
    density: Density
    labels: Callable[[int], np.ndarray]  # of a block's sites; -1 is noise


def overlap(run: Run, guest: Clustering, host: Clustering) -> Record:
    """A table of the `mass` of the sites with each `guest` label whose nearest site has each `host` label.

    Sites beyond the reach of their nearest site have the `host` label -1.
    """
    task = functools.partial(_block_overlap, guest, host, Locator(host.density))
    table = run.reduce(task, guest.density.blocks.count, _merge)
    pair = table["pair"]
    return {"guest": (pair >> _LABEL_BITS) - 1, "host": pair % 2**_LABEL_BITS - 1, "mass": table["mass"]}


def _block_overlap(guest: Clustering, host: Clustering, locator: Locator, block: int) -> Record:
    own, other = guest.density.blocks, host.density.blocks
    if own.stage.name == other.stage.name:
        labels = host.labels(block)
    else:
        points = _carry_over(own.points(block), own.geometry, other.geometry)
        valid = np.ones(len(points), bool)
        survey(points, valid)
        sites, rdist = locator.nearest(points[valid])
        labels = np.full(len(points), -1)
        reached = rdist <= other.gather(host.density.reach, sites)
        labels[valid] = np.where(reached, other.gather(host.labels, sites), -1)
    pair = (guest.labels(block).astype(np.int64) + 1 << _LABEL_BITS) + labels + 1
    runs = np.flatnonzero(np.diff(pair, prepend=-1))  # in leaf order, few
    return _merge([{"pair": pair[runs], "mass": np.add.reduceat(own.masses(block), runs)}])


def _carry_over(points: np.ndarray, source: Geometry, target: Geometry) -> np.ndarray:
    if (
        not source.fitted
        and not target.fitted
        and (source.metric, source.period) == (target.metric, target.period)
    ):
        return np.require(points, requirements=["C", "W"])
    return target.transform(source.restore(points))


def _merge(tables: list[Record]) -> Record:
    table = concatenate(tables)
    pair, index = np.unique(table["pair"], return_inverse=True)
    return {"pair": pair, "mass": np.bincount(index, table["mass"], len(pair))}
