"""The centre stage: a rule proposes candidates, and those that found a cluster are kept."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.runtime.run import Folder, Run
from dpc_dask.stages.delta import Parents
from dpc_dask.stages.labels import CANDIDATE, Centers, label_regions
from dpc_dask.stages.regions import accept, owners, spread
from dpc_dask.stages.saddles import MergeTree
from dpc_dask.store.records import Record

_MOST_CANDIDATES = 2_000_000


def in_order(table: Record) -> np.ndarray:
    return np.arange(len(table["site"]))


@dataclass(frozen=True)
class Proposal:
    candidates: Record  # a table of `candidates`, which includes the densest site
    wanted: Callable[[Record], np.ndarray] = in_order  # those to keep, best first, given their regions too
    merges: MergeTree | None = None  # if peaks that are not kept join across their saddle
    review: Callable[[Record], Record] = lambda table: {}  # new columns, and single numbers for the summary


def choose_centers(
    run: Run,
    parents: Parents,
    depends_on: Sequence[Any],
    propose: Callable[[int], Proposal],
    count: int | None,
    min_size: int,
    noise_rho: float | None,
) -> Centers:
    """With a `count`, propose(breadth) must offer at least `breadth` candidates, or every site."""
    blocks = parents.blocks
    if count is not None and count > blocks.sites:
        raise InputError(
            f"centers.n_clusters is {count}, but the input has only {blocks.sites} distinct points. Lower it."
        )
    if count is not None and min_size > 1 and count * min_size > blocks.mass:
        raise _too_few(count, int(blocks.mass // min_size))
    densest = float(parents.density.block_rho.max())
    if noise_rho is not None and noise_rho > densest:
        raise InputError(
            f"assign.noise_rho is {noise_rho:g}, which makes all points noise: rho reaches {densest:g}."
        )

    def compute(folder: Folder) -> Record:
        breadth = (count or 0) + (1000 if min_size > 1 else 0)
        while True:
            proposal = propose(breadth)
            regions = spread(
                run, folder.scratch(f"regions{breadth}"), parents, proposal.candidates, proposal.merges
            )
            table = regions.table | dict(proposal.review(regions.table))
            wanted = proposal.wanted(table)
            if noise_rho is not None:
                wanted = wanted[table["rho"][wanted] >= noise_rho]
            kept = accept(table, wanted, count, min_size)
            if count is None or kept.sum() == count:
                break
            if len(kept) >= min(blocks.sites, _MOST_CANDIDATES):
                raise _too_few(count, int(kept.sum()))
            breadth = 8 * len(kept)

        centers = np.flatnonzero(kept)
        centers = centers[np.lexsort([table["row"][centers], -table["rho"][centers]])]
        label = np.empty(len(kept), np.int64)
        label[centers] = np.arange(len(centers))
        table["label"] = label[owners(table["host"], kept)]
        run.fill(folder, blocks.count, functools.partial(label_regions, regions, table["label"]))
        return {"kept": centers} | {CANDIDATE * np.ndim(value) + name: value for name, value in table.items()}

    return Centers(
        run.stage("centers", [parents.stage, *depends_on, count, min_size, noise_rho], compute), parents
    )


def _too_few(count: int, found: int) -> InputError:
    return InputError(
        f"centers.n_clusters is {count}, but only {found} clusters meet centers.min_size and "
        "assign.noise_rho. Lower one of them."
    )
