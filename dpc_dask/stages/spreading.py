"""Labels that spread from the centres over the neighbour graph.

A rule labels what it is sure of. Votes of the neighbours label the rest, and the islands that no vote
reaches follow their parents. On the way, centres are numbered by their rows, which settles ties.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels import spreading
from dpc_dask.kernels.spreading import LABEL, UNREACHED
from dpc_dask.runtime.run import Folder, Run, add_up
from dpc_dask.stages.chains import Chains, follow_chains, tag_link
from dpc_dask.stages.graph import Graph, find_graph
from dpc_dask.stages.labels import Centers, Labels, labels_record
from dpc_dask.stages.rounds import Rounds, push
from dpc_dask.stages.votes import halving_votes
from dpc_dask.store.records import Record

PerBlock = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Seeds:
    """The sites that start with a label."""

    centers: Centers
    whole: np.ndarray  # by label: whether all sites whose parents lead to the centre start with it

    @property
    def label_of_number(self) -> np.ndarray:
        return np.argsort(self.centers.column("row"))

    def of(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        """Their places in a block, and their centres' numbers."""
        blocks, label = self.centers.parents.blocks, self.centers.stage[block]["label"]
        places = self.centers.column("site") - blocks.offsets[block]
        places = places[(places >= 0) & (places < len(label))]
        if self.whole.any():
            places = np.union1d(places, np.flatnonzero(self.whole[label]))
        return places, np.argsort(self.label_of_number)[label[places]]


# A rule's own part: given a scratch folder, it gives each site's stamp, whose time does not matter.
FirstPhase = Callable[[Run, Folder, Graph, Seeds], PerBlock]


def spread_labels(run: Run, centers: Centers, k: int, rule: FirstPhase, min_size: int) -> Labels:
    """A cluster that ends under `min_size` starts again with all that its centre's descendants hold."""
    blocks = centers.parents.blocks
    if centers.count == 1:
        return Labels(centers.stage, centers)

    def compute(folder: Folder) -> Record:
        graph, seeds = find_graph(run, blocks, k), Seeds(centers, np.zeros(centers.count, bool))
        while True:
            scratch = folder.scratch(f"seeded{seeds.whole.sum()}")
            stamps = rule(run, scratch.scratch("rule"), graph, seeds)
            votes, islands = halving_votes(run, scratch.scratch("votes"), graph, stamps, centers.count)
            numbers: PerBlock = functools.partial(_voted, graph, votes)
            if islands:
                links = functools.partial(_island_links, centers, votes)
                numbers = follow_chains(run, blocks, scratch.scratch("islands"), links).tags
            labels = functools.partial(_labels, seeds, numbers)
            small = _too_small(run, centers, labels, min_size) & ~seeds.whole
            if not small.any():
                return run.fill(folder, blocks.count, functools.partial(_record, graph, labels))
            seeds = Seeds(centers, seeds.whole | small)

    return Labels(run.stage("labels", [centers.stage, rule.__name__, k], compute), centers)


def _voted(graph: Graph, votes: Rounds, block: int) -> np.ndarray:
    return votes.value(block)[: graph.blocks.size(block)] & LABEL


def _island_links(centers: Centers, votes: Rounds, block: int) -> np.ndarray:
    parent = centers.parents.stage[block]["parent"]
    stamp = votes.value(block)[: len(parent)]
    return np.where(stamp == UNREACHED, parent, tag_link(stamp & LABEL))


def _labels(seeds: Seeds, numbers: PerBlock, block: int) -> np.ndarray:
    return seeds.label_of_number[numbers(block)]


def _record(graph: Graph, labels: PerBlock, block: int) -> Record:
    return labels_record(graph.blocks, block, labels(block))


def _too_small(run: Run, centers: Centers, labels: PerBlock, min_size: int) -> np.ndarray:
    if min_size <= 1:
        return np.zeros(centers.count, bool)
    task = functools.partial(_masses, centers, labels)
    return run.reduce(task, centers.parents.blocks.count, add_up)["mass"] < min_size


def _masses(centers: Centers, labels: PerBlock, block: int) -> Record:
    return {"mass": np.bincount(labels(block), centers.parents.blocks.masses(block), centers.count)}


def flood(run: Run, scratch: Folder, graph: Graph, seeds: Seeds, kinds: PerBlock) -> PerBlock:
    """Breadth first: the fewest hops from a seed, then the lowest number. `kinds` are those of the edges."""
    edges = stored(run, scratch.scratch("edges"), graph, kinds)
    begin, relax = functools.partial(_seed_stamps, graph, seeds), functools.partial(_flood, graph, edges)
    return push(run, scratch, graph, begin, relax).value


def _seed_stamps(graph: Graph, seeds: Seeds, block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.full(graph.slots(block), UNREACHED), *seeds.of(block)


def _flood(graph: Graph, kinds: PerBlock, block: int, *values: np.ndarray) -> None:
    spreading.flood(graph.head(block), kinds(block), *values)


def grow_forest(run: Run, scratch: Folder, graph: Graph, seeds: Seeds, costs: PerBlock) -> PerBlock:
    """As if the cheapest edge from a labelled site to another were taken, again and again.

    In that order, all that a site's bottleneck opens up is labelled from that edge's tail.
    """
    edges = stored(run, scratch.scratch("edges"), graph, costs)
    begin, relax = functools.partial(_seed_bottlenecks, graph, seeds), functools.partial(_widen, graph, edges)
    links = functools.partial(_forest_links, graph, seeds, push(run, scratch, graph, begin, relax))
    return functools.partial(
        _forest_stamps, follow_chains(run, graph.blocks, scratch.scratch("trees"), links)
    )


def _seed_bottlenecks(graph: Graph, seeds: Seeds, block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    places = seeds.of(block)[0]
    return np.full((graph.slots(block), 3), np.inf), places, np.full((len(places), 3), -np.inf)


def _widen(graph: Graph, costs: PerBlock, block: int, *values: np.ndarray) -> None:
    home = graph.blocks[block]["row"], int(graph.blocks.offsets[block])
    spreading.widen(graph.head(block), costs(block), *home, *values)


def _forest_links(graph: Graph, seeds: Seeds, bottlenecks: Rounds, block: int) -> np.ndarray:
    tail = bottlenecks.value(block)[: graph.blocks.size(block), spreading.SITE]
    links = np.where(np.isfinite(tail), tail, tag_link(np.array(LABEL))).astype(np.int64)
    places, numbers = seeds.of(block)
    links[places] = tag_link(numbers)
    return links


def _forest_stamps(trees: Chains, block: int) -> np.ndarray:
    tags = trees.tags(block)
    return np.where(tags == LABEL, UNREACHED, tags)


def stored(run: Run, folder: Folder, graph: Graph, values: PerBlock) -> PerBlock:
    """Compute each block's values once."""
    run.fill(folder, graph.blocks.count, functools.partial(_as_record, values))
    return functools.partial(_from_record, folder)


def _as_record(values: PerBlock, block: int) -> Record:
    return {"value": values(block)}


def _from_record(folder: Folder, block: int) -> np.ndarray:
    return folder[block]["value"]
