"""Candidate centres: the best few sites by some score, reduced up a tree.

A table of candidates has the columns `site`, `row`, `rho`, `delta`, `parent` and `score`, and is
sorted by falling score, then by the density order.
"""

import functools
from collections.abc import Callable

import numpy as np

from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.stages.delta import Parents
from dpc_dask.store.records import Record

# For a block: the places of the sites that qualify (None for all), and columns for those, with `score`.
Scorer = Callable[[int], tuple[np.ndarray | None, Record]]


def best_sites(run: Run, parents: Parents, scorer: Scorer, count: int) -> dict[str, np.ndarray]:
    task = functools.partial(_best_in_block, parents, scorer, count)
    return run.reduce(task, parents.blocks.count, functools.partial(_best_of, count))


def largest_gammas(run: Run, parents: Parents, count: int) -> dict[str, np.ndarray]:
    """The score is gamma = rho * delta. The densest site comes first."""
    return best_sites(run, parents, functools.partial(gamma_scores, parents), count)


def gamma_scores(parents: Parents, block: int) -> tuple[None, Record]:
    return None, {"score": parents.density.rho(block) * parents.delta(block)}


def _contenders(score: np.ndarray, count: int) -> np.ndarray:
    if len(score) <= count:
        return np.arange(len(score))
    return np.flatnonzero(score >= np.partition(score, -count)[-count])


def _best_in_block(parents: Parents, scorer: Scorer, count: int, block: int) -> Record:
    places, columns = scorer(block)
    chosen = _contenders(columns["score"], count)
    places = chosen if places is None else places[chosen]
    table = {
        "site": places + parents.blocks.offsets[block],
        "row": parents.blocks[block]["row"][places],
        "rho": parents.density.rho(block)[places],
        "delta": parents.delta(block)[places],
        "parent": parents.stage[block]["parent"][places],
    }
    return _best_of(count, [table | take(columns, chosen)])


def _best_of(count: int, tables: list[Record]) -> dict[str, np.ndarray]:
    table = concatenate(tables)
    table = take(table, _contenders(table["score"], count))
    return take(table, np.lexsort([table["row"], -table["rho"], -table["score"]])[:count])
