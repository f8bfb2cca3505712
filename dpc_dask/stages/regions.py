"""Spread candidate centres over the sites, and decide which of them found a cluster.

Every site follows its chain of parents to a candidate; that makes the candidates' regions. A candidate
that is not kept gives its region to its host: the region in which its own chain would go on.
"""

import functools
from dataclasses import dataclass

import numpy as np

from dpc_dask.runtime.run import Folder, Run, add_up
from dpc_dask.stages.chains import Chains, follow_chains, tag_link
from dpc_dask.stages.delta import Parents
from dpc_dask.stages.saddles import MergeTree
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class Regions:
    chains: Chains  # tags are places in the table
    table: dict[str, np.ndarray]  # the candidates, also with `host` (-1 for the densest), `mass` and `sites`


def spread(
    run: Run, folder: Folder, parents: Parents, candidates: Record, merges: MergeTree | None = None
) -> Regions:
    """With `merges`, a peak's chain goes on across its saddle, and not through its parent."""
    order = np.argsort(candidates["site"])
    links = functools.partial(_links, parents, merges, candidates["site"][order], order)
    chains = follow_chains(run, parents.blocks, folder, links)
    sizes = run.reduce(functools.partial(_sizes, chains, len(order)), parents.blocks.count, add_up)
    onward = candidates["parent"]
    if "across" in candidates:
        onward = np.where(candidates["across"] >= 0, candidates["across"], onward)
    host = np.full(len(order), -1)
    host[onward >= 0] = chains.tags_of(onward[onward >= 0])
    return Regions(chains, {**candidates, **sizes, "host": host})


def _links(
    parents: Parents, merges: MergeTree | None, sites: np.ndarray, tags: np.ndarray, block: int
) -> np.ndarray:
    links = parents.stage[block]["parent"].copy()
    if merges is not None:
        peaks = merges.stage[block]
        joined = np.flatnonzero(peaks["across"] >= 0)
        links[peaks["site"][joined]] = peaks["across"][joined]
    offsets = parents.blocks.offsets[block : block + 2]
    here = slice(*np.searchsorted(sites, offsets))
    links[sites[here] - offsets[0]] = tag_link(tags[here])
    return links


def _sizes(chains: Chains, count: int, block: int) -> Record:
    tags = chains.end_tags(block)
    return {name: np.bincount(tags, sizes, count) for name, sizes in chains.end_sizes(block).items()}


def owners(host: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """For each candidate, the kept one whose cluster it belongs to."""
    owner = np.where(kept, np.arange(len(host)), host)
    while not kept[owner].all():
        owner = owner[owner]
    return owner


def subtree_sums(host: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each candidate, the sum over itself and all that lead to it."""
    sums, above = values.astype(np.float64), host
    while (alive := above >= 0).any():  # doubling: after r rounds a sum covers 2^r generations
        sums = sums + np.bincount(above[alive], sums[alive], len(host))
        above = np.where(alive, above[above], -1)
    return sums


def accept(table: Record, wanted: np.ndarray, limit: int | None, min_size: float) -> np.ndarray:
    """Take the `wanted` candidates in turn, up to `limit`, unless a cluster would fall under `min_size`.

    The densest site is always kept. Gives a mask over the table.
    """
    host = table["host"]
    kept = host < 0
    wanted = wanted[~kept[wanted]]
    limit = len(host) if limit is None else limit
    if min_size <= 1:
        kept[wanted[: limit - 1]] = True
        return kept
    # What each candidate would hold if it were taken next; for a kept one, its cluster's mass.
    holds, count = subtree_sums(host, table["mass"]), 1
    for candidate in wanted[holds[wanted] >= min_size].tolist():
        if count == limit:
            break
        path = [host[candidate]]
        while not kept[path[-1]]:
            path.append(host[path[-1]])
        if min(holds[candidate], holds[path[-1]] - holds[candidate]) >= min_size:
            kept[candidate] = True
            holds[path] -= holds[candidate]
            count += 1
    return kept
