"""Rules that choose the cluster centres."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.methods import gamma_rules
from dpc_dask.methods.saddle_rule import propose_peaks
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.settings import MOST_CLUSTERS, Config
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.candidates import best_sites, gamma_scores, largest_gammas
from dpc_dask.stages.centers import Proposal, choose_centers
from dpc_dask.stages.delta import Parents
from dpc_dask.stages.labels import Centers
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class CenterRule:
    propose: Callable[[Run, Parents, Config, int], Proposal]  # the last is the `breadth` of `choose_centers`
    takes: tuple[str, ...]  # its settings, besides min_size
    needs_one: bool = False  # whether it cannot do without them


def _gamma(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    return Proposal(largest_gammas(run, parents, breadth))


def _threshold(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    least = [
        -np.inf if value is None else value for value in (config.centers.min_rho, config.centers.min_delta)
    ]
    table = best_sites(
        run, parents, functools.partial(_beyond, parents, least[0], least[1]), MOST_CLUSTERS + 1
    )
    if not 0 < len(table["site"]) <= MOST_CLUSTERS:
        rho = parents.density.stage.summary["rho_range"]
        delta = run.map(functools.partial(_delta_range, parents), parents.blocks.count)
        problem = f"More than {MOST_CLUSTERS:,} points meet" if len(table["site"]) else "No point meets"
        raise InputError(
            f"{problem} centers.min_rho and centers.min_delta. rho ranges from {rho[:, 0].min():g} to "
            f"{rho[:, 1].max():g}, and delta from {min(low for low, _ in delta):g} to "
            f"{max(high for _, high in delta):g}. The next run reuses both."
        )
    return Proposal(table)  # the densest site has the largest rho and delta, so it is among them


def _beyond(parents: Parents, min_rho: float, min_delta: float, block: int) -> tuple[np.ndarray, Record]:
    places = np.flatnonzero((parents.density.rho(block) > min_rho) & (parents.delta(block) > min_delta))
    return places, take(gamma_scores(parents, block)[1], places)


def _delta_range(parents: Parents, block: int) -> tuple[float, float]:
    delta = parents.delta(block)
    return delta.min(initial=np.inf), delta.max(initial=0.0)


def _rows(run: Run, parents: Parents, config: Config, breadth: int) -> Proposal:
    blocks, rows = parents.blocks, np.unique(config.centers.rows or ())
    if rows[-1] >= blocks.rows:
        raise InputError(f"centers.rows has row {rows[-1]}, but the input's rows are 0 to {blocks.rows - 1}.")
    originals = _originals(blocks, rows)
    found = run.reduce(functools.partial(_sites_of_rows, blocks, originals), blocks.count, concatenate)
    if len(lost := rows[~np.isin(originals, found["row"])]):
        raise InputError(f"centers.rows has row {lost[0]}, which is invalid or has no weight.")
    scorer = functools.partial(_picked, parents, np.unique(found["site"]))
    return Proposal(best_sites(run, parents, scorer, len(rows) + 1))


def _originals(blocks: Blocks, rows: np.ndarray) -> np.ndarray:
    """The rows that travelled to the blocks in place of the given ones."""
    originals, (chunks, places) = rows.copy(), np.divmod(rows, blocks.chunk_rows)
    for chunk in np.unique(chunks).tolist():
        if "copy" in (kept := blocks.chunk(chunk)):
            folded = (chunks == chunk) & np.isin(places, kept["copy"])
            originals[folded] += (
                kept["original"][np.searchsorted(kept["copy"], places[folded])] - places[folded]
            )
    return originals


def _sites_of_rows(blocks: Blocks, rows: np.ndarray, block: int) -> Record:
    record = blocks[block]
    row = np.concatenate([record["row"], record["copy_row"]])
    site = np.concatenate([np.arange(blocks.size(block)), record["copy_site"]])
    found = np.isin(row, rows) & (site < blocks.size(block))
    return {"row": row[found], "site": site[found] + blocks.offsets[block]}


def _picked(parents: Parents, sites: np.ndarray, block: int) -> tuple[np.ndarray, Record]:
    places = np.flatnonzero(
        np.isin(parents.blocks.numbers(block), sites) | (parents.stage[block]["parent"] < 0)
    )
    return places, take(gamma_scores(parents, block)[1], places)


CENTER_RULES = {
    "saddle": CenterRule(propose_peaks, ("n_clusters", "prominence")),
    "gamma": CenterRule(_gamma, ("n_clusters",), needs_one=True),
    "threshold": CenterRule(_threshold, ("min_rho", "min_delta"), needs_one=True),
    "rows": CenterRule(_rows, ("rows",), needs_one=True),
    "jump": CenterRule(gamma_rules.jump, ("max_clusters",)),
    "slope": CenterRule(gamma_rules.slope, ("max_clusters",)),
    "kl": CenterRule(gamma_rules.kl, ("max_clusters",)),
    "weight": CenterRule(gamma_rules.weight, ("max_clusters",)),
}


def find_centers(run: Run, parents: Parents, config: Config) -> Centers:
    settings = config.centers
    propose = functools.partial(CENTER_RULES[str(settings.rule)].propose, run, parents, config)
    return choose_centers(
        run,
        parents,
        [settings.model_dump()],
        propose,
        settings.n_clusters,
        settings.min_size,
        config.assign.noise_rho,
    )
