"""The default centre rule: keep the peaks that rise far enough above their saddle."""

import functools
import math

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.methods import prominence
from dpc_dask.methods.kernels import KERNELS
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.settings import MOST_CLUSTERS, Config
from dpc_dask.stages.candidates import best_sites, largest_gammas
from dpc_dask.stages.centers import Proposal
from dpc_dask.stages.delta import Parents
from dpc_dask.stages.regions import owners, subtree_sums
from dpc_dask.stages.saddles import MergeTree, find_merge_tree
from dpc_dask.store.records import Record

CANDIDATES = 50_000  # the most prominent peaks, which the threshold is fitted to
_CLUMP_FACTOR = 1.5


def propose_peaks(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    """Candidates also get `saddle_rho` and `across`; their `score` is the prominence."""
    noise, settings, density = KERNELS[str(config.density.kernel)].noise, config.centers, parents.density
    merges = find_merge_tree(run, parents)
    scorer, expected = functools.partial(_prominences, merges, noise), noise.expected(density)
    count, total = max(CANDIDATES, breadth), int(merges.stage.summary["peaks"].sum())
    while True:
        peaks = best_sites(run, parents, scorer, count)
        floor = float(peaks["score"][-1]) if total > count else 0.0  # of the peaks that are left out
        if total <= count or settings.n_clusters is not None:
            break
        # The list must reach down to the threshold, or else into the noise that the threshold is fitted to.
        in_noise = 2 * expected * (1 + math.log(total / count))
        if floor < (in_noise if settings.prominence is None else settings.prominence):
            break
        if count > MOST_CLUSTERS:
            if settings.prominence is None and floor < np.inf:
                break
            raise InputError(
                f"More than {MOST_CLUSTERS:,} peaks would each found a cluster, which is the limit. "
                "Raise centers.prominence, density.k or density.dc."
            )
        count = min(count * 4, MOST_CLUSTERS + 1)

    def review(table: Record) -> Record:
        score = table["score"].copy()
        score[: len(peaks["site"])] = noise.revise(run, density, _without_top_up(table, len(peaks["site"])))
        if settings.n_clusters is not None:
            return {"score": score}
        if settings.prominence is not None:
            return {"score": score, "prominence": settings.prominence}
        island, sites = np.isnan(table["saddle_rho"]), parents.blocks.sites
        # Chance alone makes clumps of about ln n sites, however far they rise.
        extent = subtree_sums(np.where(island, -1, table["host"]), table["sites"])
        clump = (extent < _CLUMP_FACTOR * math.log(sites)) & (table["host"] >= 0)
        least = prominence.threshold(score, island, floor, expected, sites)
        return {"score": np.where(clump, 0.0, score), "prominence": least}

    candidates = peaks if settings.n_clusters is None else _topped_up(run, parents, peaks, breadth)
    return Proposal(candidates, _wanted, merges, review)


def _prominences(merges: MergeTree, noise: prominence.Noise, block: int) -> tuple[np.ndarray, Record]:
    peaks, parents = merges.stage[block], merges.parents
    score = noise.prominence(parents.density, block, peaks["site"], peaks["saddle_rho"])
    score[parents.stage[block]["parent"][peaks["site"]] < 0] = np.inf
    return peaks["site"], {"score": score, "saddle_rho": peaks["saddle_rho"], "across": peaks["across"]}


def _topped_up(run: Run, parents: Parents, peaks: Record, breadth: int) -> Record:
    """Where there are too few peaks, the largest other gammas follow, with a prominence of 0."""
    if len(peaks["site"]) >= breadth:
        return peaks
    others = largest_gammas(run, parents, breadth + len(peaks["site"]))
    others = take(others, ~np.isin(others["site"], peaks["site"]))
    count = len(others["site"])
    others |= {"score": np.zeros(count), "saddle_rho": others["rho"], "across": np.full(count, -1)}
    return concatenate([peaks, others])


def _without_top_up(table: Record, peaks: int) -> Record:
    """The first `peaks` candidates, with the regions of the others given back."""
    owner = owners(table["host"], np.arange(len(table["host"])) < peaks)
    host = np.where(table["host"] < 0, -1, owner[table["host"]])
    return take({**table, "host": host, "mass": np.bincount(owner, table["mass"])}, slice(peaks))


def _wanted(table: Record) -> np.ndarray:
    """By prominence; of the islands whose prominence is infinite, the larger first."""
    island = np.isinf(table["score"])
    mass = np.bincount(owners(table["host"], island), table["mass"], len(island))
    ranked = np.lexsort([-mass, -table["score"]])
    return ranked[table["score"][ranked] >= table.get("prominence", 0.0)]
