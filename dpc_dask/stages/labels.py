"""Each site's cluster, and each cluster's halo.

A block's record holds `label`, and `node_label`, its range under each node of the tree. Labels count
from 0 by the falling density of their centres.
"""

import functools
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.borders import BorderDensity
from dpc_dask.kernels.tree import node_ranges
from dpc_dask.runtime.run import Run, Stage
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.delta import Parents
from dpc_dask.stages.regions import Regions
from dpc_dask.stages.search import search_blocks
from dpc_dask.store.records import Record

CANDIDATE = "candidate."  # prefix of the candidates' columns in the centre stage's summary


@dataclass(frozen=True)
class Centers:
    """The centre stage. Its records are the labels that follow from the parents."""

    stage: Stage
    parents: Parents

    @property
    def candidates(self) -> dict[str, np.ndarray]:
        """The table of `regions.Regions`, with the `label` of each candidate's region."""
        summary = self.stage.summary
        return {name.removeprefix(CANDIDATE): summary[name] for name in summary if name.startswith(CANDIDATE)}

    def column(self, name: str) -> np.ndarray:
        """A column of the candidates for the centres alone, by label."""
        return self.stage.summary[CANDIDATE + name][self.stage.summary["kept"]]

    @property
    def count(self) -> int:
        return len(self.stage.summary["kept"])


@dataclass(frozen=True)
class Labels:
    stage: Stage
    centers: Centers

    def label(self, block: int) -> np.ndarray:
        return self.stage[block]["label"]


def labels_record(blocks: Blocks, block: int, label: np.ndarray) -> Record:
    label = label.astype(np.int32, copy=False)
    return {"label": label, "node_label": node_ranges(blocks.tree(block), label)}


def label_regions(regions: Regions, label_of_region: np.ndarray, block: int) -> Record:
    chains = regions.chains
    label = chains.per_site(block, label_of_region[chains.end_tags(block)].astype(np.int32))
    return labels_record(chains.blocks, block, label)


def border_densities(run: Run, labels: Labels) -> Stage:
    """The summary's `border`: the rho under which each cluster's members are its halo."""

    def compute(_: object) -> Record:
        if labels.centers.count == 1:
            return {"border": np.array([-1.0])}
        task = functools.partial(_block_borders, labels)
        return {"border": run.reduce(task, labels.centers.parents.blocks.count, _highest)}

    return run.stage("halo", [labels.stage], compute)


def _highest(borders: list[np.ndarray]) -> np.ndarray:
    return np.max(borders, axis=0)


def _block_borders(labels: Labels, block: int) -> np.ndarray:
    density = labels.centers.parents.density
    border, queries = np.full(labels.centers.count, -1.0), density.queries(block)
    own = density.rho(block), labels.label(block), density.neighbours is None

    def make_search(other: int) -> BorderDensity:
        rho, label = density.stage[other], labels.stage[other]
        return BorderDensity(
            queries.radius, border, *own, rho["rho"], label["label"], rho["node_rho"], label["node_label"]
        )

    search_blocks(density.blocks, queries, make_search, block)
    return border
