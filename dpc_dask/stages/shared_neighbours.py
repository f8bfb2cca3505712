"""Densities that come from the neighbour graph, and the weighted delta of SNN-DPC.

The paper's K counts a site in its own list, so it is one more than a graph's k.
"""

import functools
from collections.abc import Callable

import numpy as np

from dpc_dask.kernels import weighted
from dpc_dask.kernels.lists import compare_lists, shorten_to_mutual
from dpc_dask.kernels.tree import node_ranges
from dpc_dask.runtime.run import Folder, Run, Stage
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.delta import Parents, parents_record
from dpc_dask.stages.density import Density, knn_rho, measure_density
from dpc_dask.stages.graph import Graph, find_graph, without_lists
from dpc_dask.stages.neighbours import Neighbours
from dpc_dask.stages.search import Queries, search_blocks
from dpc_dask.store.records import Record

MOST_ADAPTIVE_K = 32  # one far outlier would drive K up to the number of sites
_LEAST_WIDTH = 1e-150  # distinct sites can be at distance 0


def snn_density(run: Run, blocks: Blocks, size: int | None) -> Density:
    """For lists of `size` sites, or by default the shortest in which each has a mutual neighbour."""

    def find() -> tuple[Graph, Record]:
        found, capped = _adaptive_size(run, blocks) if size is None else (size, None)
        facts = {"fact.k": found} | ({} if capped is None else {"fact.k_capped": capped})
        return find_graph(run, blocks, max(found - 1, 1)), facts

    neighbours = without_lists(run, blocks, ["snn", size], find)

    def prepare(_: Folder) -> Callable[[int], np.ndarray]:
        graph = find_graph(run, blocks, neighbours.k)
        return functools.partial(_snn_rho, graph, find_overlaps(run, graph))

    return measure_density(run, blocks, ["snn"], prepare, neighbours=neighbours)


def _adaptive_size(run: Run, blocks: Blocks) -> tuple[int, bool]:
    """K, and whether the cap cut the search short."""
    if blocks.sites == 1:
        return 1, False
    graph = find_graph(run, blocks, min(MOST_ADAPTIVE_K, blocks.sites) - 1)
    length = max(run.map(functools.partial(_longest_needed, graph), blocks.count))
    return min(length, graph.k) + 1, length > graph.k


def _longest_needed(graph: Graph, block: int) -> int:
    length = np.full(graph.blocks.size(block), graph.k + 1)
    for far, _, _ in graph.far_ends(block):
        shorten_to_mutual(graph.head(block), far, length)
    return int(length.max(initial=1))


def find_overlaps(run: Run, graph: Graph) -> Stage:
    """A block's record holds each site's summed `similarity`, and whether each edge is `strong`."""
    task = functools.partial(_block_overlaps, graph)
    return run.stage("overlaps", [graph.stage], lambda folder: run.fill(folder, graph.blocks.count, task))


def _block_overlaps(graph: Graph, block: int) -> Record:
    head, distance = graph.head(block), graph.distance(block)
    strong, similarity = np.empty(head.shape, bool), np.empty(head.shape)
    known = np.zeros((graph.slots(block) + 1, 2))
    for far, other, places in graph.far_ends(block):
        far_distance = distance if other == block else graph.distance(other, places)
        compare_lists(head, distance, far, far_distance, known, strong, similarity)
    return {"strong": strong, "similarity": similarity.sum(axis=1)}


def _snn_rho(graph: Graph, overlaps: Stage, block: int) -> np.ndarray:
    """Mass counts as it does for the kNN kernel, whose rho is also an inverse distance."""
    blocks, rho = graph.blocks, overlaps[block]["similarity"]
    if blocks.unit_masses:
        return rho
    mass = graph.by_slot(lambda other: blocks.masses(other), block)
    mean_mass = (mass[: len(rho)] + mass[graph.head(block)].sum(axis=1)) / (graph.k + 1)
    return rho * mean_mass ** (1 / graph.lists.dimension(blocks.most_dimensions))


def relative_density(run: Run, blocks: Blocks, k: int) -> Density:
    """The kNN rho over the mean of that of the k neighbours."""
    neighbours = without_lists(run, blocks, k, lambda: (find_graph(run, blocks, k), {}))

    def prepare(folder: Folder) -> Callable[[int], np.ndarray]:
        plain = folder.scratch("plain")
        run.fill(plain, blocks.count, functools.partial(_plain_rho, blocks, neighbours))
        return functools.partial(_relative_rho, find_graph(run, blocks, k), plain)

    return measure_density(run, blocks, ["relative_knn"], prepare, neighbours=neighbours)


def _plain_rho(blocks: Blocks, neighbours: Neighbours, block: int) -> Record:
    return {"rho": knn_rho(blocks, neighbours, block)}


def _relative_rho(graph: Graph, plain: Folder, block: int) -> np.ndarray:
    if not graph.k:
        return np.ones(graph.blocks.size(block))
    rho = graph.by_slot(lambda other: plain[other]["rho"], block)
    return plain[block]["rho"] / rho[graph.head(block)].mean(axis=1)


def weighted_parents(run: Run, density: Density) -> Parents:
    """delta is the least distance to a denser site times the summed lengths of both sites' lists."""
    count = density.blocks.count

    def compute(folder: Folder) -> Record:
        widths = folder.scratch("widths")
        least = run.fill(widths, count, functools.partial(_widths, density))["least"].min()
        return run.fill(folder, count, functools.partial(_block_parents, density, widths, float(least)))

    return Parents(run.stage("delta", [density.stage, "weighted"], compute), density)


def _widths(density: Density, block: int) -> Record:
    assert density.neighbours is not None
    width = density.neighbours.stage[block]["mean_distance"] * density.neighbours.k
    width = np.maximum(width, _LEAST_WIDTH)
    node_width = node_ranges(density.blocks.tree(block), width)
    return {"width": width, "node_width": node_width, "@least": width.min(initial=np.inf)}


def _block_parents(density: Density, widths: Folder, least_width: float, block: int) -> Record:
    blocks, best = density.blocks, weighted.no_candidates(density.blocks.size(block))
    own = density.rho(block), blocks[block]["row"], widths[block]["width"]

    def make_search(other: int) -> weighted.CheapestDenser:
        rho, width = density.stage[other], widths[other]
        theirs = rho["rho"], blocks[other]["row"], width["width"], rho["node_rho"], width["node_width"]
        return weighted.CheapestDenser(
            best, *own, blocks.space, least_width, int(blocks.offsets[other]), *theirs
        )

    queries = Queries(blocks[block]["points"], best[weighted.RADIUS], own[0])
    search_blocks(blocks, queries, make_search, block, block_rho=density.block_rho)
    beyond_reach = best[weighted.RDIST] > density.reach(block, of_peaks=True)
    delta, site, row = best[weighted.COST], best[weighted.SITE], best[weighted.ROW]
    return parents_record(blocks, block, delta, site, row, beyond_reach)
