"""The candidates, and the nodes that messages pass between: all the sites, or a group for each candidate."""

import functools
from dataclasses import dataclass

import numpy as np

from dpc_dask.affinity.passes import group_around
from dpc_dask.affinity.sizes import Sizes
from dpc_dask.affinity.targets import Targets
from dpc_dask.kernels.tree import leaf_order, pack
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.candidates import best_sites, gamma_scores
from dpc_dask.stages.labels import Labels
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class Nodes:
    """Node k belongs to candidate k. Sites that are no candidates follow, by input row."""

    blocks: Blocks
    candidates: Record  # `site`, `row` and `points`, the best first
    points: np.ndarray
    mass: np.ndarray
    cluster: np.ndarray  # of the density peaks

    @functools.cached_property
    def _arranged(self) -> tuple[np.ndarray, np.ndarray]:
        order = leaf_order(self.points)
        return order, pack(self.points, order)

    def nearest(self, exemplars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's place among the given candidates, and its squared distance from the nearest."""
        order, packed = self._arranged
        label, squares = np.empty(len(order), np.int32), np.empty(len(order))
        targets = Targets(self.blocks, self.candidates["points"][exemplars])
        label[order], squares[order] = targets.nearest(packed, len(order))
        label[exemplars] = np.arange(len(exemplars))
        return label, squares


def find_nodes(run: Run, labels: Labels, sizes: Sizes) -> Nodes:
    blocks, candidates = labels.centers.parents.blocks, _candidates(run, labels, sizes)
    if sizes.groups:
        mass, means = group_around(run, blocks, candidates)
        return Nodes(blocks, candidates, means, mass, candidates["cluster"])
    table = concatenate(run.map(functools.partial(_other_sites, labels, candidates["site"]), blocks.count))
    table = take(table, np.argsort(table["row"]))
    table = concatenate([{name: candidates[name] for name in table}, table])
    if sizes.copies and (table["mass"] % 1 == 0).all():
        # One heavy node has the same costs as its copies, but its messages can settle elsewhere.
        copies = np.repeat(np.arange(sizes.sites), table["mass"].astype(np.int64) - 1)
        table = concatenate([table, take(table, copies)]) | {"mass": np.ones(sizes.nodes)}
    return Nodes(blocks, candidates, table["points"], table["mass"], table["cluster"])


def _candidates(run: Run, labels: Labels, sizes: Sizes) -> Record:
    """The largest gammas, for the paper's matrix. Otherwise the largest deltas take turns with them.

    Gamma is near 0 in sparse regions, which would be left without a candidate.
    """
    parents = labels.centers.parents
    gammas = best_sites(run, parents, functools.partial(_scores, labels, False), sizes.candidates)
    if sizes.links is None and not sizes.groups:
        return gammas
    deltas = best_sites(run, parents, functools.partial(_scores, labels, True), sizes.candidates)
    turns = np.arange(2 * sizes.candidates).reshape(2, -1).T.ravel()
    both = concatenate([gammas, deltas])
    firsts = np.sort(np.unique(both["site"][turns], return_index=True)[1])
    return take(both, turns[firsts[: sizes.candidates]])


def _columns(labels: Labels, block: int) -> dict[str, np.ndarray]:
    blocks = labels.centers.parents.blocks
    return {"points": blocks.points(block), "mass": blocks.masses(block), "cluster": labels.label(block)}


def _scores(labels: Labels, by_delta: bool, block: int) -> tuple[None, Record]:
    parents = labels.centers.parents
    score = parents.delta(block) if by_delta else gamma_scores(parents, block)[1]["score"]
    return None, {"score": score, **_columns(labels, block)}


def _other_sites(labels: Labels, candidates: np.ndarray, block: int) -> Record:
    blocks = labels.centers.parents.blocks
    table = _columns(labels, block) | {"row": blocks[block]["row"]}
    return take(table, ~np.isin(blocks.numbers(block), candidates))
